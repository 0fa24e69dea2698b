"""Execute the notebooks with nbval, then build the book from those outputs.

`python -m tools.build_book` executes them all, one to a core. Name some notebooks to execute only
those and keep the others' outputs from the last build.
"""

import io
import os
import shutil
import subprocess
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
import pytest
from joblib import Parallel, cpu_count, delayed
from nbformat import NotebookNode

from latentloops.store.loading import shipped_seconds
from latentloops.store.places import mode
from tools import findings, reference, ship, site
from tools.live import pages as live
from tools.notebooks import ROOT, as_shown, paths

BUILD = ROOT / "_build"
STAGE, HTML = BUILD / "stage", BUILD / "html"
MOST_KERNELS = 4  # each may take 2 GB
# Run after a chapter's last cell: each live slider must still draw, between its stored frames too.
DRAG = """
def _():
    import gc, ipywidgets

    for box in [found for found in gc.get_objects() if type(found) is ipywidgets.VBox]:
        handle, picture, _ = box.children
        for value in handle.min, (handle.min + 2 * handle.max) // 3, handle.max - 1:
            handle.value = value
            assert f"({handle.description}: {value})" in picture.value, picture.value[:300]

_()
"""


class KeepOutputs:
    """A pytest plugin that saves what nbval executed, which nbval itself throws away."""

    def __init__(self, target: Path) -> None:
        self.target = target

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if exitstatus != 0:
            return
        for item in session.items:
            item.cell.outputs = [_output(found) for found in item.test_outputs or []]
            item.cell.source = as_shown(item.cell)
        for file in {item.parent for item in session.items}:
            del file.nb.cells[-1]  # DRAG
            nbformat.write(file.nb, self.target)


def _output(found: dict[str, object]) -> NotebookNode:
    output = nbformat.from_dict(found)
    if output.output_type == "execute_result":
        output.execution_count = None
    return output


def execute(notebooks: list[Path]) -> None:
    """Run every notebook, even after one fails, and then name those that did."""
    workers = min(len(notebooks), cpu_count(), MOST_KERNELS)
    pool = Parallel(workers, batch_size=1, return_as="generator_unordered")
    failed = []
    for path, status, seconds in pool(delayed(_execute_one)(path) for path in notebooks):
        print(f"{'FAILED' if status else 'ok':6} {seconds:4.0f} s  {path.name}", flush=True)
        failed += [path.name] if status else []
    if failed:
        sys.exit(f"The book was not built, because these failed: {', '.join(sorted(failed))}")


def _execute_one(path: Path) -> tuple[Path, int, float]:
    options = ["--nbval-lax", "--nbval-current-env", "--nbval-cell-timeout=14400", "-q", "-x"]
    began = time.monotonic()
    notebook, target = nbformat.read(path, as_version=4), STAGE / path.relative_to(ROOT)
    notebook.cells.append(nbformat.v4.new_code_cell(DRAG))
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as folder, redirect_stdout(io.StringIO()) as report:
        nbformat.write(notebook, copy := Path(folder, path.name))
        status = pytest.main([*options, str(copy)], plugins=[KeepOutputs(target)])
    if status:
        print(report.getvalue(), flush=True)
    return path, status, time.monotonic() - began


def build() -> None:
    ignored = shutil.ignore_patterns("*.ipynb", ".*")
    shutil.copytree(ROOT / "book", STAGE / "book", ignore=ignored, dirs_exist_ok=True)
    for name in ("_config.yml", "_toc.yml"):
        shutil.copy(ROOT / name, STAGE)
    for path in paths():
        if not (staged := STAGE / path.relative_to(ROOT)).exists():
            print(f"{path.name} has not been executed, so its page has no outputs or findings")
            staged.parent.mkdir(exist_ok=True)
            shutil.copy(path, staged)
    wheel = build_wheel(BUILD / "wheel")
    generated = {
        "downloads": site.listing(wheel),
        "findings": findings.listing(STAGE),
        "reference": reference.listing(),
    }
    for name, text in generated.items():  # each is included by a page in book/
        (STAGE / "book" / f"{name}.txt").write_text(text, encoding="utf-8")
    shutil.rmtree(HTML, ignore_errors=True)
    command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()", "build"]
    strict = ["--warningiserror", "--nitpick", "--keep-going", "--all", "--quiet"]
    subprocess.run([*command, STAGE, "--path-output", ROOT, *strict], check=True)
    site.finish(HTML, wheel)


def build_wheel(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return next(folder.glob("*.whl"))


def main(names: list[str]) -> None:
    chosen = [Path(name).resolve() for name in names]
    if unknown := [str(path) for path in chosen if path not in paths()]:
        sys.exit(f"Not among the book's notebooks: {', '.join(unknown)}. Give a path in notebooks/")
    if mode() in ("auto", "shipped") and (stale := ship.unsealed()):
        minutes = sum(sum(shipped_seconds(name)) for name in stale) / 60
        sys.exit(
            f"Code has changed behind {len(stale)} stored results, such as {stale[0]}. `make ship` "
            "checks them in a few minutes and makes again only those that differ, in at most "
            f"{minutes:.0f} CPU minutes. LATENTLOOPS_RUNS=own trains every run anew in your cache."
        )
    if not names:
        shutil.rmtree(STAGE, ignore_errors=True)
    os.environ.setdefault("PYTHONUTF8", "1")
    os.environ["LATENTLOOPS_SOLUTIONS"] = "1"
    with live.added_to(HTML):
        execute(chosen or paths()[::-1])  # short chapters last, so that no core waits long
        build()


if __name__ == "__main__":
    main(sys.argv[1:])
