"""Chapter 20's stored tables. They hold counts of steps, and none of the public puzzles."""

from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import ClassVar

import pandas as pd
import torch
from torch import Tensor

from latentloops.evaluation import held_out, inference
from latentloops.experiments import named, select
from latentloops.experiments.measurement import Materials, Measurement
from latentloops.sudoku.aids import GUESSING, Aids, run_loop
from latentloops.sudoku.files import ENCODING, read_puzzles
from latentloops.tasks.sudoku import Sudoku, as_grids, is_solution

FILES = {
    "17-clues": "puzzles2_17_clue",
    "top1465": "puzzles3_magictour_top1465",
    "hardest": "puzzles5_forum_hardest_1905_11+",
}
AIDS = {
    "plain": Aids(),
    "noise": Aids(noise=0.3),
    "guesses": replace(GUESSING, restart=False),
    "restarts": GUESSING,
}


@dataclass(frozen=True)
class Solved(Measurement):
    """A row for each generated test puzzle: whether the shipped model solved it, and when."""

    aids: str = "plain"
    steps: int = 256
    count: int = 300

    @property
    def experiments(self) -> tuple[str, ...]:
        return ("sudoku",)

    def spot(self) -> Measurement:
        return Solved(self.aids, 24, 2)

    def clues(self, data: Path | None) -> Tensor:
        return held_out(Sudoku(), self.count).query

    def take(self, given: Materials) -> pd.DataFrame:
        clues, [model] = self.clues(given.data).to(given.device), given.models["sudoku"].values()
        grids, used = run_loop(model, clues, self.steps, AIDS[self.aids])
        return pd.DataFrame({"solved": is_solution(grids, clues).tolist(), "steps": used.tolist()})

    def summary(self, table: pd.DataFrame) -> str:
        return f"{table.solved.sum()} of {len(table)} solved within {self.steps} steps"


@dataclass(frozen=True)
class Collection(Solved):
    """The same on a public collection, shuffled. Those after its first 1,000 served for tuning."""

    needs_data: ClassVar[str] = "tdoku's Sudoku collections"

    name: str = "17-clues"

    def check(self, data: Path | None) -> None:
        if not (data and (data / FILES[self.name]).is_file()):
            raise ValueError(f"{data} has no {FILES[self.name]}; give tdoku's unpacked data folder")

    def clues(self, data: Path | None) -> Tensor:
        self.check(data)
        with open(Path(data or "", FILES[self.name]), encoding=ENCODING) as lines:
            every = [puzzle.clues for puzzle in read_puzzles(lines)]
        order = torch.randperm(len(every), generator=torch.Generator().manual_seed(0))
        return as_grids([every[n] for n in order[: self.count]])


@dataclass(frozen=True)
class Switches(Measurement):
    """The share of test puzzles solved so far, and of blanks right, by calls of the network."""

    calls: int = 128
    count: int = 300
    seeds: int = 3

    @property
    def experiments(self) -> tuple[str, ...]:
        return tuple(select("sudoku-switches"))

    def spot(self) -> Measurement:
        return Switches(8, 1, 1)

    def take(self, given: Materials) -> pd.DataFrame:
        test, rows = held_out(Sudoku(), self.count).to(given.device), []
        for name, models in given.models.items():
            for seed, model in islice(models.items(), self.seeds):
                each = named(name).options.get("fast", 0) + 1  # calls in a step
                with inference(model):
                    parts = [
                        [model.decode(state).argmax(-1) == part.answer for state in states]
                        for part in test.split(Sudoku.together)
                        for states in [model.states(**part.prompt, steps=self.calls // each)]
                    ]
                solved = torch.zeros(len(test), dtype=torch.bool, device=given.device)
                for step, right in enumerate(map(torch.cat, zip(*parts, strict=True))):
                    solved |= right.all(1)
                    shares = [
                        round(x.float().mean().item(), 4) for x in (solved, right[test.query == 0])
                    ]
                    rows.append([name.partition("/")[2], seed, step * each, *shares])
        return pd.DataFrame(rows, columns=["variant", "seed", "calls", "accuracy", "blanks"])


MEASUREMENTS: dict[str, Measurement] = {
    "sudoku-scores/levels": Solved("plain", 256),
    "sudoku-scores/switches": Switches(),
    **{
        f"sudoku-collections/{name}-{aid}": Collection(aid, 2048 if on.restart else 256, 1000, name)
        for name in FILES
        for aid, on in AIDS.items()
    },
    **{f"sudoku-collections/{name}-long": Collection("plain", 2048, 200, name) for name in FILES},
}
