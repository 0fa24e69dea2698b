"""Where runs and tables are kept, and which of those places may be used."""

import json
import os
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from latentloops.fingerprints import PACKAGE
from latentloops.run import discard

SHIPPED = PACKAGE / "stored"
SEAL = SHIPPED / "seal.json"  # by name, the key of what each shipped run or table was checked with
MODES = ("auto", "shipped", "own", "retrain")
PATIENCE = 60  # the most CPU seconds that are ever spent unasked on what the book should ship


def mode() -> str:
    """`auto` prefers the book's runs, `shipped` insists on them, `own` and `retrain` skip them."""
    chosen = os.environ.get("LATENTLOOPS_RUNS") or "auto"
    if chosen not in MODES:
        raise ValueError(f"LATENTLOOPS_RUNS is {chosen!r}; use one of {', '.join(MODES)}")
    return chosen


def seed_shift() -> int:
    """What is added to every seed, to test whether a finding was luck."""
    shift = os.environ.get("LATENTLOOPS_SEED_SHIFT") or "0"
    if not shift.isdecimal():
        raise ValueError(f"LATENTLOOPS_SEED_SHIFT is {shift!r}; use a whole number, such as 100")
    return int(shift)


def cache_root() -> Path:
    return Path(os.environ.get("LATENTLOOPS_CACHE") or user_cache_path("latentloops")).expanduser()


def places(key: str, how: str) -> list[Path]:
    """The folders that may hold what has this key, in the order to try them."""
    shipped = [SHIPPED / name for name, sealed in seal().items() if sealed == key]
    return shipped * (how in ("auto", "shipped")) + [cache_root() / key] * (how in ("auto", "own"))


def keep(save: Callable[[Path], None], folder: Path) -> None:
    """Put something in the cache. If that cannot be done, the caller still has it."""
    try:
        discard(folder)
        save(folder)
    except FileExistsError:  # another process made the same thing first, and its copy will do
        pass
    except OSError as error:
        message = f"not cached, because of {error!r}; set LATENTLOOPS_CACHE to another folder"
        warnings.warn(message, stacklevel=1)


def stale(name: str, seconds: float) -> str:
    return (
        f"the book's {name} is stale, because code that it depends on has changed. Making it again "
        f"takes about {seconds / 60:.0f} CPU minutes: run `latentloops reproduce {name}`, or set "
        "LATENTLOOPS_RUNS=own to allow it here. In a clone, `make ship` keeps all that the change "
        "did not affect"
    )


@cache
def seal() -> dict[str, str]:
    return json.loads(SEAL.read_bytes())
