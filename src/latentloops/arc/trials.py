"""Training at test time as a measurement, on either split of ARC-AGI-1."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from tqdm import auto as bars  # as a module: its class has another name in a notebook

from latentloops.arc.canvas import canvases
from latentloops.arc.committee import Ballot, Committee, count, sure
from latentloops.arc.files import ArcTask, read_tasks
from latentloops.arc.fitting import Prior
from latentloops.arc.solving import resizes
from latentloops.experiments.measurement import Materials, Measurement
from latentloops.fingerprints import fingerprint
from latentloops.store.places import cache_root

CONTROLS = {
    "loop": Prior(),
    "one-step": Prior(steps=1),
    "untied": Prior(tied=False),
    "no-symmetry": Prior(symmetric=False),
}


def arc_agi(split: str) -> list[ArcTask]:
    """The 400 tasks of the "training" or the "evaluation" split, from arckit."""
    from arckit import load_data

    found = {
        task.id: {
            part: [{"input": before, "output": after} for before, after in pairs]
            for part, pairs in {"train": task.train, "test": task.test}.items()
        }
        for task in load_data("arcagi1")[("training", "evaluation").index(split)]
    }
    return read_tasks(found)[0]


@dataclass(frozen=True)
class Learned(Measurement):
    """The committee of `solve`, or one network of `CONTROLS`. An interrupted scoring resumes.

    `sample` keeps only the first so many tasks that do not change size.
    """

    packages: ClassVar[tuple[str, ...]] = ("arckit",)
    trains = True

    split: str = "evaluation"
    control: str | None = None
    sample: int | None = None
    work: int = Committee.work
    timed: bool = True

    @property
    def committee(self) -> Committee:
        priors = (CONTROLS[self.control],) if self.control else Committee.priors
        return Committee(priors, self.work)

    def tasks(self) -> list[ArcTask]:
        tasks = arc_agi(self.split)
        return [t for t in tasks if not resizes(t.prompt)][: self.sample] if self.sample else tasks

    def spot(self) -> "Learned":
        return Glance("training", self.control, work=100, timed=False)

    def take(self, given: Materials) -> pd.DataFrame:
        folder = cache_root() / "checkpoints" / fingerprint(self, given.seed)
        folder.mkdir(parents=True, exist_ok=True)
        files = [(task, folder / f"{task.id}.json") for task in self.tasks()]
        due = [(task, file) for task, file in files if not file.exists()]
        committee = replace(self.committee, seed=given.seed)
        found = committee.learn_all([task.prompt for task, _ in due])
        for position, ballots in bars.tqdm(found, total=len(due), leave=False, disable=None):
            task, file = due[position]
            draft = file.with_suffix(".draft")
            draft.write_text(json.dumps(self.rows(task, ballots)))
            draft.replace(file)
        table = pd.DataFrame([row for _, file in files for row in json.loads(file.read_text())])
        for _, file in files:
            file.unlink()
        return table if self.timed else table.drop(columns="seconds")

    def rows(self, task: ArcTask, ballots: Sequence[Ballot]) -> list[dict[str, Any]]:
        """The verdict as it stood with each limit on the number of networks."""
        kinds = "+".join(type(canvas).__name__ for canvas in canvases(task.prompt))
        rows = []
        for limit in range(1, len(self.committee.priors) + 1):
            cast = ballots[:limit]
            attempts = count(cast).attempts if cast else []
            hits = [
                [np.array_equal(grid, np.asarray(output)) for grid in tries]
                for tries, output in zip(attempts, task.outputs, strict=False)
            ]
            rows.append(
                {
                    "task": task.id,
                    "canvas": kinds,
                    "networks": limit,
                    "outputs": len(task.outputs),
                    "first": sum(first for first, _ in hits),
                    "either": sum(map(any, hits)),
                    "sure": sure(cast),
                    "loss": round(min(ballot.loss for ballot in cast), 2) if cast else None,
                    "updates": sum(ballot.updates for ballot in cast),
                    "seconds": round(sum(ballot.seconds for ballot in cast), 2),
                }
            )
        return rows

    def summary(self, table: pd.DataFrame) -> str:
        final = table.query("networks == networks.max()")
        return f"{(final.either == final.outputs).sum()}/{len(final)} right in two attempts"


@dataclass(frozen=True)
class Glance(Learned):
    """One small task for each canvas."""

    def tasks(self) -> list[ArcTask]:
        return [t for t in super().tasks() if t.id in ("007bbfb7", "1cf80156", "25ff71a9")]
