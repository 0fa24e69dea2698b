"""Put a live model wherever a notebook's Markdown has `<!-- live NAME: Lead. Caption. -->`.

Jupyter and Colab show nothing for such a comment.
"""

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from importlib.util import find_spec
from pathlib import Path

import nbformat

from latentloops.book.page import inline
from tools.live import CACHE, COMPONENT, MODELS, TOOLS
from tools.live.export import packed
from tools.notebooks import ROOT, paths

MARK = re.compile(r"<!-- live (\S+): (.*?[.?]) (.*?) -->", re.DOTALL)
RUNTIME = Path(__file__).parent / "node_modules" / "onnxruntime-web" / "dist"
ABSENT = "<p><em>This copy of the book was built without the model that runs here.</em></p>"


def placed() -> dict[Path, list[str]]:
    """The models that each notebook asks for."""
    found = {}
    for path in paths():
        prose = [c.source for c in nbformat.read(path, 4).cells if c.cell_type == "markdown"]
        if names := [name for name, *_ in MARK.findall("\n".join(prose))]:
            found[path] = names
        if unknown := set(names) - set(MODELS):
            sys.exit(f"{path.name} asks for {unknown.pop()}; add it to book/live/models.toml")
    return found


def missing() -> list[str]:
    """What has to be installed for the live models, and how."""
    lacks = []
    if not all(map(find_spec, TOOLS)):
        lacks.append('the exporter: run `pip install --editable ".[live]"`')
    if not RUNTIME.is_dir():
        lacks.append("the runtime: install Node.js, and run `npm ci --prefix tools/live`")
    return lacks


@contextmanager
def added_to(html: Path) -> Iterator[None]:
    """Export while the block builds `html`, and then add the models."""
    wanted, lacks = placed(), missing()
    names = sorted({name for found in wanted.values() for name in found})
    if lacks:
        yield
        print("The pages keep their frames, and have no live models. These need")
        print(*(f"  {lack}" for lack in lacks), sep="\n")
    else:
        with subprocess.Popen([sys.executable, "-m", "tools.live.export", *names], cwd=ROOT) as job:
            yield
        if job.returncode:
            sys.exit("A live model could not be exported: see the error above.")
        copy_files(html / "live", names)
    for path in wanted:
        page = html / path.relative_to(ROOT).with_suffix(".html")
        page.write_text(with_models(page.read_text("utf-8"), live=not lacks), "utf-8")


def copy_files(folder: Path, names: list[str]) -> None:
    shutil.copytree(COMPONENT, folder, ignore=shutil.ignore_patterns("*.toml", "worker.js"))
    (folder / "models").mkdir()
    for name in names:
        shutil.copy(CACHE / f"{name}.js", folder / "models")
    # The first is the runtime's own script, which carries its copyright notice.
    scripts = RUNTIME / "ort.wasm.min.js", COMPONENT / "worker.js"
    parts = {
        "worker": "\n".join(script.read_text("utf-8") for script in scripts),
        "loader": (RUNTIME / "ort-wasm-simd-threaded.mjs").read_text("utf-8"),
        "wasm": packed((RUNTIME / "ort-wasm-simd-threaded.wasm").read_bytes()),
    }
    (folder / "runtime.js").write_text(f"LoopsLive.files.runtime = {json.dumps(parts)};\n", "utf-8")


def with_models(page: str, live: bool) -> str:
    """A page's HTML with each comment replaced. Every page is one folder below the site's root."""
    if not live:
        return MARK.sub(ABSENT, page)

    def component(mark: re.Match[str]) -> str:
        name, lead, caption = mark.groups()
        settings = escape(json.dumps(MODELS[name] | {"name": name}))
        words = f"<p><strong>{inline(lead)}</strong> {inline(caption)}</p>"
        return f'{words}<loops-live data-settings="{settings}"></loops-live>'

    forms = sorted({MODELS[name]["form"] for name, *_ in MARK.findall(page)})
    scripts = ["engine", "live", *(f"forms/{form}" for form in forms)]
    head = '<link rel="stylesheet" href="../live/live.css">'
    head += "".join(f'<script defer src="../live/{script}.js"></script>' for script in scripts)
    return MARK.sub(component, page).replace("</head>", f"{head}</head>", 1)
