"""A table of results too slow to compute in a chapter, or that needs what the book cannot ship."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

import pandas as pd

from latentloops.models.base import Looped
from latentloops.settings import Storable


class Materials(NamedTuple):
    models: Mapping[str, Mapping[int, Looped]]  # by experiment and seed, already on the device
    data: Path | None = None  # the folder given as `--data`
    device: str = "cpu"
    seed: int = 0  # for a measurement that `trains`


@dataclass(frozen=True)
class Measurement(Storable):
    """Subclass this as a frozen dataclass, whose fields are its settings, and write `take`.

    A module of `experiments` ships one by naming it in `MEASUREMENTS`.
    """

    packages: ClassVar[tuple[str, ...]] = ()  # beyond the library's own dependencies
    needs_data: ClassVar[str] = ""  # what `--data` must point to, if anything
    trains = False  # does it train networks of its own, so that another seed gives another table?

    @property
    def experiments(self) -> tuple[str, ...]:
        """The names of the experiments whose weights it uses."""
        return ()

    def take(self, given: Materials) -> pd.DataFrame:
        raise NotImplementedError

    def summary(self, table: pd.DataFrame) -> str:
        """What `latentloops reproduce` prints."""
        return f"{len(table)} rows in the cache"

    def check(self, data: Path) -> None:
        """Refuse the wrong folder now, and not after hours of training."""

    def spot(self) -> "Measurement":
        """A part that takes seconds. After a change to the code, `make ship` takes it again, and
        keeps the book's table if it comes out the same."""
        return self
