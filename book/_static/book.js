// A browser ignores `download` on a file:// link. There, each notebook also comes as a script,
// which may be loaded, and which hands its text to saveDownload.
window.saveDownload = (name, text) => {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "application/x-ipynb+json" }));
  link.download = name;
  link.click();
};

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  if (link?.protocol === "file:" && link.pathname.endsWith(".ipynb")) {
    event.preventDefault();
    document.head.append(Object.assign(document.createElement("script"), { src: `${link.href}.js` }));
  }
  // On a phone the table of contents is a drawer, which would stay over the chosen section.
  link?.closest("dialog[open]")?.close();
});

// On a phone the map's rows become cards, where each cell needs its column's name.
document.addEventListener("DOMContentLoaded", () => {
  for (const cell of document.querySelectorAll("#a-map-of-the-field td")) {
    cell.dataset.column = cell.closest("table").rows[0].cells[cell.cellIndex].textContent;
  }
});
