"""`solve` on one-row puzzles that the grammar of chapter 18 did not write."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from latentloops.arc.committee import Committee
from latentloops.arc.files import Source, read_tasks, typed
from latentloops.arc.report import Report, by_training, from_context
from latentloops.experiments.measurement import Materials, Measurement

# From `python -m tools.write_outside`: for each family, its tasks as `typed` reads them.
FAMILIES = json.loads(Path(__file__).with_name("outside.json").read_bytes())
HALVES = {"tuning": sorted(FAMILIES)[::2], "final": sorted(FAMILIES)[1::2]}


def outside_task(family: str, number: int) -> dict[str, Any]:
    *shown, asked = typed(FAMILIES[family][number] + "\n.")["train"]
    return {"train": shown, "test": [asked]}


@dataclass(frozen=True)
class Outside(Measurement):
    """The first `n` tasks of each family in one half, from context alone unless it `trains`."""

    experiment: str = "rules"
    half: str = "final"
    n: int = 10
    trains: bool = False
    families: int | None = None

    @property
    def experiments(self) -> tuple[str, ...]:
        return (self.experiment,)

    def spot(self) -> Measurement:
        return Outside(
            self.experiment, n=1, trains=self.trains, families=1 if self.trains else None
        )

    def source(self, data: Path | None) -> Source:
        names = HALVES[self.half][: self.families]
        return {f"{name}_{n}": outside_task(name, n) for name in names for n in range(self.n)}

    def take(self, given: Materials) -> pd.DataFrame:
        [model] = given.models[self.experiment].values()
        # The two stages of `solve`, which would itself bring the store's paths into the key.
        solved = from_context(model, self.experiment, read_tasks(self.source(given.data))[0])  # type: ignore[arg-type]
        doubtful = [one for one in solved.values() if self.trains and not one.answer.sure]
        solved |= {one.task.id: one for one in by_training(doubtful, Committee(seed=given.seed))}
        table = Report(list(solved.values()), []).table()
        table["family"] = table.task.str.rpartition("_")[0]
        return table[["family", "right", "right_in_two", "sure", "networks"]]

    def summary(self, table: pd.DataFrame) -> str:
        return f"{table.right.sum()}/{len(table)} right at first attempt"


@dataclass(frozen=True)
class AllOf1DArc(Outside):
    needs_data: ClassVar[str] = "1D-ARC"

    def check(self, data: Path) -> None:
        if (found := len(read_tasks(data)[0])) != 901:
            raise ValueError(f"there are {found} tasks under {data}; give all 901 of 1D-ARC")

    def source(self, data: Path | None) -> Source:
        assert data
        self.check(data)
        return data


MEASUREMENTS = {
    **{
        f"outside/{name}-{half}": Outside(name, half)
        for name in ("rules", "rows")
        for half in HALVES
    },
    "outside/with-training": Outside(n=2, trains=True),
    "1d-arc/all": AllOf1DArc(),
}
