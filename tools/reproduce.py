"""Retrain the runs behind each chapter from nothing, then check the chapter against them.

Runs and checkpoints go to `_build/reproduce`, so the same command resumes. A chapter that fails
does not stop the others. With `--under`, what takes longer to train stays as the book ships it.
"""

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from latentloops.experiments import catalogue
from latentloops.run import seed_folder
from latentloops.store.loading import shipped_seconds
from latentloops.store.places import SHIPPED
from latentloops.store.tables import Table
from latentloops.tables import measurements
from latentloops.training.sweeps import key
from tools.chapters import Chapter, chapters
from tools.notebooks import ROOT

CACHE = ROOT / "_build" / "reproduce"
NBVAL = ["pytest", "--nbval-lax", "--nbval-current-env", "--nbval-cell-timeout=3600", "-q"]


def parser() -> argparse.ArgumentParser:
    found = argparse.ArgumentParser(prog="python -m tools.reproduce", description=__doc__)
    numbers = {"--part": {c.part for c in chapters()}, "--chapter": {c.number for c in chapters()}}
    for flag, allowed in numbers.items():
        found.add_argument(flag, type=int, nargs="+", default=[], choices=sorted(allowed))
    found.add_argument("--shift", default="0", help="add this to every seed")
    found.add_argument("--under", type=float, metavar="MINUTES", help="retrain only shorter runs")
    found.add_argument("--data", metavar="PATH", help="the 1D-ARC folder")
    return found


def keep_shipped(minutes: float, shift: int, cache: Path) -> None:
    """Put the book's long runs and tables where their replacements would be found.

    A table that trains nothing goes there too. Its key holds weights, so new ones do not find it.
    """
    copies = {}
    for name, experiment in catalogue().items():
        if max(shipped_seconds(name)) >= 60 * minutes:
            folder = cache / key(experiment)
            for seed in experiment.seeds:
                copies[seed_folder(SHIPPED / name, seed)] = seed_folder(folder, seed + shift)
    for name, measurement in measurements().items():
        if not measurement.trains or max(shipped_seconds(name)) >= 60 * minutes:
            copies[SHIPPED / name] = cache / Table(measurement, seed=shift).key
    for shipped, copy in copies.items():
        shutil.copytree(shipped, copy, dirs_exist_ok=True)


def reproduce(chapter: Chapter, shift: str, data: str | None, cache: Path) -> str:
    """What came of one chapter."""
    settings = {"CACHE": str(cache), "RUNS": "own", "SEED_SHIFT": shift, "SOLUTIONS": "1"}
    env = {"PYTHONUTF8": "1", **os.environ, **{f"LATENTLOOPS_{k}": v for k, v in settings.items()}}

    def succeeds(*command: str) -> bool:
        return subprocess.run([sys.executable, "-m", *command], env=env).returncode == 0

    options = ["--data", data] if data else []
    if chapter.names and not succeeds("latentloops", "reproduce", *chapter.names, *options):
        return "training failed"
    return "held" if succeeds(*NBVAL, str(chapter.path)) else "checks failed"


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    if not arguments.shift.isdecimal():
        parser().error(f"the shift is {arguments.shift!r}; use a whole number, such as 100")
    chosen = [c for c in chapters() if c.part in arguments.part or c.number in arguments.chapter]
    cache, outcomes = CACHE, {}
    if arguments.under is not None:  # apart, so that a full run never takes the copies for its own
        cache = CACHE / f"under-{arguments.under:g}"
        keep_shipped(arguments.under, int(arguments.shift), cache)
    for chapter in chosen or chapters():
        print(f"\n{chapter.path.stem}: {chapter.minutes:.0f} CPU minutes from nothing", flush=True)
        outcomes[chapter.path.stem] = reproduce(chapter, arguments.shift, arguments.data, cache)
    print("", *(f"{name:28} {outcome}" for name, outcome in outcomes.items()), sep="\n")
    return int(set(outcomes.values()) != {"held"})


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
