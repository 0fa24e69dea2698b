"""Find a measurement's table among the book's or in the cache, and take it if it is in neither."""

import json
import warnings
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd
import psutil

from latentloops.experiments import named
from latentloops.experiments.measurement import Materials, Measurement
from latentloops.fingerprints import fingerprint
from latentloops.run import FORMAT, BadRun, Run, new_folder
from latentloops.settings import encode
from latentloops.store.loading import obtain, shipped_seconds
from latentloops.store.places import PATIENCE, SHIPPED, cache_root, keep, places, seed_shift, stale
from latentloops.training.sweeps import one_thread

FILE = "table.json"


@dataclass(frozen=True)
class Table:
    """A measurement with the weights that `how` selects, but the reader's own for `retrained`."""

    measurement: Measurement
    name: str | None = None  # if the book ships it
    data: Path | None = None
    how: str = "shipped"
    retrained: Collection[str] = ()
    device: str = "cpu"
    seed: int = field(default_factory=seed_shift)

    def get(self, how: str) -> pd.DataFrame:
        """`how` is a mode of the store. Data that is given is always read."""
        given = self.data and self.measurement.needs_data
        for folder in [] if given else places(self.key, how):
            with suppress(OSError, ValueError):
                return read_table(folder)
        lack, seconds = self.lacks(), sum(shipped_seconds(self.name)) if self.name else 0
        if how == "shipped" and not given:
            raise BadRun(f"no shipped table matches {self.measurement}; run `make ship`")
        if lack and self.name:
            message = f"These are the book's results, and not your own: {self.name} needs {lack}"
            warnings.warn(message, stacklevel=3)
            return read_table(SHIPPED / self.name)
        if lack:
            raise ValueError(f"{self.measurement} needs {lack}")
        if how == "auto" and not given and seconds > PATIENCE:
            raise BadRun(stale(str(self.name), seconds))
        record = self.take()
        keep(partial(write_table, record), cache_root() / self.key)
        return pd.DataFrame(**record["table"])

    def lacks(self) -> str | None:
        """What is needed to take the measurement and is not here."""
        if missing := [name for name in self.measurement.packages if find_spec(name) is None]:
            return f"`pip install {' '.join(missing)}`"
        if self.measurement.needs_data and self.data is None:
            return f"`--data PATH`, the folder that holds {self.measurement.needs_data}"
        return None

    def take(self) -> dict[str, Any]:
        """Measure now, and give the record that a folder would hold."""
        models = {
            name: {run.seed: run.model.to(self.device) for run in runs}
            for name, runs in self.runs.items()
        }
        began = _cpu_seconds()
        with one_thread():
            rows = self.measurement.take(Materials(models, self.data, self.device, self.seed))
        return {
            "format": FORMAT,
            "settings": encode(self.measurement),
            "versions": {name: version(name) for name in ("torch", *self.measurement.packages)},
            "cpu_seconds": round(_cpu_seconds() - began, 1),
            "table": json.loads(rows.to_json(orient="split", index=False)),
        }

    @cached_property
    def key(self) -> str:
        """It changes with the settings, the weights, and the code of the scoring and the models."""
        used = [run for runs in self.runs.values() for run in runs]
        models = [
            (r.experiment.model, r.experiment.options, sorted((r.weights or {}).items()))
            for r in used
        ]
        return fingerprint(self.measurement, models, self.seed * self.measurement.trains)

    @cached_property
    def runs(self) -> dict[str, list[Run]]:
        how = self.how.replace("retrain", "own")  # the chapter has just retrained and cached them
        return {
            name: obtain(
                [(named(name), seed) for seed in named(name).seeds],
                "own" if name in self.retrained else how,
                device=self.device,
            )
            for name in self.measurement.experiments
        }


def read_table(folder: Path) -> pd.DataFrame:
    return pd.DataFrame(**json.loads((folder / FILE).read_bytes())["table"])


def write_table(record: dict[str, Any], folder: Path) -> None:
    with new_folder(folder) as draft:
        (draft / FILE).write_text(json.dumps(record, separators=(",", ":")) + "\n", "utf-8")


def _cpu_seconds() -> float:
    """Of this process and its workers, including those that have ended."""
    own = psutil.Process()
    return sum(sum(process.cpu_times()[:4]) for process in (own, *own.children(recursive=True)))
