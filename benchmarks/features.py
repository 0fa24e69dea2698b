"""Each public feature at its usual size and at ten times that, by each way of reaching it."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import nbformat
import numpy as np
from nbclient import NotebookClient

import latentloops as ll
from benchmarks.timing import Rows, elapsed
from latentloops.tasks.grid import unpack
from latentloops.tasks.rows import Rows as Puzzles
from latentloops.tasks.sudoku import Sudoku

SETUP = """
import inspect, time, torch, latentloops as ll
from latentloops.book import plots, slider
from latentloops.decoding import generate
from latentloops.experiments import group
from latentloops.halting import run_until, settled
from latentloops.language import bits_per_byte, complete
from latentloops.tasks.chains import Chains
from latentloops.tasks.offset import Offset
from latentloops.tasks.shoves import Shoves

torch.set_num_threads(1)
names = ["chains", "offset", "chains-hebbian", "equilibrium/anderson", "world/looped"]
chains, offset, hebbian, deq, world = map(ll.load, names)
writer, text = map(ll.load, ["decoding/one-train/parallel-4", "text"])


def prompt(name, count):
    return ll.held_out(ll.named(name).task, count).prompt


def draw(steps):
    figure, axes = plots.panel()
    axes.plot(range(steps))
    return figure
"""


class Feature(NamedTuple):
    """`{n}` in the code and the command stands for the size, and `{folder}` for a scratch one."""

    name: str
    size: int
    unit: str
    code: str
    command: str = ""


FEATURES = [
    Feature(
        "train", 1, "epoch", "ll.train(ll.named('offset').vary(epochs={n}))",
        "train --epochs {n} --out {folder}/run-{n}",
    ),
    Feature(
        "evaluate", 2000, "episodes", "ll.evaluate(chains, Chains().conditions(), episodes={n})",
        "eval chains --seed 0 --episodes {n}",
    ),
    Feature(
        "evaluate", 6, "steps", "ll.evaluate(chains, Chains().conditions(), {n})",
        "eval chains --seed 0 --steps {n}",
    ),
    Feature(
        "evaluate", 6, "shots", "ll.evaluate(offset, Offset({n}))",
        "eval offset --seed 0 --shots {n}",
    ),
    Feature("solve", 18, "tasks", "ll.solve(r'{folder}/{n}.json')", "solve {folder}/{n}.json"),
    Feature(
        "solve by training", 1, "task", "ll.solve(r'{folder}/new-{n}.json')",
        "solve {folder}/new-{n}.json",
    ),
    Feature(
        "sudoku", 20, "puzzles", "list(ll.solve_sudoku(r'{folder}/{n}.txt'))",
        "sudoku {folder}/{n}.txt",
    ),
    Feature("bits a byte", 2000, "bytes", "bits_per_byte(text, inspect.getsource(inspect)[:{n}])"),
    Feature("complete", 40, "bytes", "complete(text, 'import ', {n})"),
    Feature("load", 5, "runs", "[ll.load('chains', seed % 5) for seed in range({n})]"),
    Feature(
        "scores", 3, "settings", "ll.scores(dict(list(group('tuning-chains').items())[:{n}]))"
    ),
    Feature(
        "diagnose", 6, "steps",
        "model = ll.load('chains'); model.steps = {n}; ll.diagnose(model, Chains())",
    ),
    Feature("forward", 1000, "episodes", "with torch.no_grad(): chains(**prompt('chains', {n}))"),
    Feature(
        "halting", 1000, "episodes",
        "with torch.no_grad(): "
        "run_until(chains.step, *chains.begin(**prompt('chains', {n})), settled(0.5), 64)",
    ),
    Feature(
        "fixed point", 100, "episodes",
        "with torch.no_grad(): deq(**prompt('equilibrium/anderson', {n}))",
    ),
    Feature(
        "generate", 30, "words",
        "p = prompt('decoding/one-train/parallel-4', 8); "
        "generate(writer, p['keys'], p['values'], p['query'][:, :1], {n})",
    ),
    Feature(
        "imagine", 10, "actions",
        "e = ll.held_out(Shoves(horizon={n}), 50)\n"
        "with torch.no_grad(): list(world.imagine(e.keys, e.query))",
    ),
    Feature(
        "Hebbian memory", 1000, "shots",
        "k = torch.randint(64, (8, {n}))\nwith torch.no_grad(): hebbian(k, k, k[:, 0])",
    ),
    Feature("slider", 4, "frames", "slider(draw, range({n}), finding='A line.', alt='A line')"),
]  # fmt: skip


def features(full: bool) -> Rows:
    with TemporaryDirectory() as folder:
        sized = [(f, n) for f in FEATURES for n in (f.size, 10 * f.size)]
        for feature, n in sized:
            if feature.name in INPUTS:
                name, write = INPUTS[feature.name]
                Path(folder, name.format(n)).write_text(write(n), encoding="utf-8")
        codes = [f.code.format(n=n, folder=folder) for f, n in sized]
        ways = {
            "Library": _in_library(codes),
            "Notebook": _in_notebook(codes),
            "Command": [
                elapsed("latentloops", *(w.format(n=n, folder=folder) for w in f.command.split()))
                if f.command
                else None
                for f, n in sized
            ],
        }
    rows = []
    for index, feature in enumerate(FEATURES):
        pairs = {way: seconds[2 * index : 2 * index + 2] for way, seconds in ways.items()}
        cells = {w: "–" if a is None else f"{_two(a)} → {_two(b)}" for w, (a, b) in pairs.items()}
        rows.append({"Feature": f"{feature.name}, {feature.size:,} {feature.unit}", **cells})
    helped = min(elapsed("latentloops", "--help") for _ in range(3))
    return [*rows, {"Feature": "`--help`", **dict.fromkeys(ways, "–"), "Command": _two(helped)}]


def _two(seconds: float) -> str:
    """Two figures, and never an exponent."""
    return np.format_float_positional(seconds, 2, fractional=False, trim="-")


def _timed(code: str) -> str:
    return f"began = time.perf_counter()\n{code}\nseconds.append(time.perf_counter() - began)"


def _in_library(codes: list[str]) -> list[float]:
    scope: dict = {"seconds": []}
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        for source in (SETUP, *map(_timed, codes)):
            exec(source, scope)
    return scope["seconds"]


def _in_notebook(codes: list[str]) -> list[float]:
    sources = [SETUP, "seconds = []", *map(_timed, codes), "print(seconds)"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    NotebookClient(notebook).execute()
    return json.loads(notebook.cells[-1].outputs[0].text)


def _known_rules(count: int) -> str:
    def pair(before: object, after: object) -> dict[str, list]:
        return {"input": unpack(before).tolist(), "output": unpack(after).tolist()}

    drawn = ll.held_out(Puzzles(), count)
    tasks = {
        str(n): {
            "train": list(map(pair, drawn.keys[n], drawn.values[n])),
            "test": [pair(drawn.query[n], drawn.answer[n])],
        }
        for n in range(count)
    }
    return json.dumps(tasks)


def _new_rules(count: int) -> str:
    """Grids of 10×10 to turn upside down, which no frozen model does."""
    tasks = {}
    for n, grids in enumerate(np.random.default_rng(0).integers(4, size=(count, 4, 10, 10))):
        *shown, asked = [{"input": one.tolist(), "output": one[::-1].tolist()} for one in grids]
        tasks[str(n)] = {"train": shown, "test": [asked]}
    return json.dumps(tasks)


def _sudokus(count: int) -> str:
    return "\n".join("".join(map(str, row)) for row in ll.held_out(Sudoku(), count).query.tolist())


INPUTS = {
    "solve": ("{}.json", _known_rules),
    "solve by training": ("new-{}.json", _new_rules),
    "sudoku": ("{}.txt", _sudokus),
}
