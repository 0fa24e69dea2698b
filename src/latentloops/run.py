"""A run: one seed of one experiment, trained, and its folder on disk."""

import hashlib
import json
import os
import platform
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from pkgutil import iter_modules
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from latentloops import __version__, checkpoints
from latentloops.evaluation import evaluate
from latentloops.experiment import Experiment
from latentloops.fast_paths import can_tape
from latentloops.models.base import Looped
from latentloops.settings import decode
from latentloops.training import Epoch, Trainer

FORMAT = 1
RECORD, WEIGHTS = "record.json", "weights.safetensors"
MAX_RECORD_BYTES = 50_000_000
_PLAIN = {"seed": int, "curves": list, "scores": list, "cpu_seconds": float, "versions": dict}


class BadRun(ValueError):
    """A saved run cannot be read."""


@dataclass(frozen=True)
class Run:
    experiment: Experiment
    seed: int
    curves: list[Epoch]  # one row for each epoch
    scores: list[dict[str, Any]]  # one row for each of the experiment's trials
    cpu_seconds: float
    versions: dict[str, str]
    weights: dict[str, Tensor] | None  # None where only the scores were kept

    @cached_property
    def model(self) -> Looped:
        """The trained model, on the CPU and in eval mode."""
        if self.weights is None:
            raise BadRun("this run kept scores but no weights; runs(experiment) trains them")
        model = self.experiment.build(self.seed)
        model.load_state_dict(self.weights)
        return model.eval()

    def save(self, folder: str | Path) -> None:
        """Write the run to a new folder, whole or not at all."""
        record: dict[str, Any] = {"format": FORMAT, "settings": self.experiment.settings()}
        record |= {name: getattr(self, name) for name in _PLAIN}
        with new_folder(Path(folder)) as draft:
            record["digest"] = None
            if self.weights is not None:
                data = safetensors.torch.save(self.weights)
                record["digest"] = _digest(record["settings"], data)
                (draft / WEIGHTS).write_bytes(data)
            (draft / RECORD).write_text(json.dumps(record) + "\n", encoding="utf-8")


def train(
    experiment: Experiment,
    seed: int = 0,
    device: str = "cpu",
    report: Callable[[Epoch], None] | None = None,
) -> Run:
    """Train one seed from nothing. Nothing is read from or written to disk."""
    each = None if report is None else lambda _, row: report(row)
    return train_together(experiment.vary(seeds=[seed]), device, each)[0]


def train_together(
    experiment: Experiment,
    device: str = "cpu",
    report: Callable[[int, Epoch], None] | None = None,
    checkpoint: Path | None = None,
) -> list[Run]:
    """Train the experiment's seeds as one stack, from `checkpoint`, which each epoch renews."""
    seeds = [int(seed) for seed in experiment.seeds]
    taped = device == "cpu" and can_tape(experiment)
    with one_thread():
        models = [experiment.build(seed).to(device) for seed in seeds]
        trainer = Trainer(models, experiment.task, experiment.recipe, seeds, taped)
        if checkpoint:
            checkpoints.restore(trainer, checkpoint)
        for rows in trainer.epochs():
            if checkpoint:
                checkpoints.save(trainer, checkpoint)
            for seed, row in zip(seeds, rows, strict=True):
                if report:
                    report(seed, row)
        return [
            _finish(experiment.vary(seeds=[seed]), model, curves, trainer.seconds / len(seeds))
            for seed, model, curves in zip(seeds, models, trainer.curves, strict=True)
        ]


def _finish(experiment: Experiment, model: Looped, curves: list[Epoch], seconds: float) -> Run:
    scores = []
    for (task, episodes), trials in groupby(experiment.trials, attrgetter("task", "episodes")):
        counts = [model.step_count(trial.steps) for trial in trials]  # these share one unroll
        scores += evaluate(model, task, counts, episodes).to_dict("records")
    weights = {name: w.cpu().contiguous().clone() for name, w in model.state_dict().items()}
    versions = {
        "latentloops": __version__,
        "torch": str(torch.__version__),
        "python": platform.python_version(),
    }
    return Run(experiment, experiment.seeds[0], curves, scores, seconds, versions, weights)


def read_run(folder: str | Path) -> Run:
    """Read one seed's folder, checking that its two files are whole and belong together."""
    path = Path(folder) / RECORD
    _register_library()
    try:
        if path.stat().st_size > MAX_RECORD_BYTES:
            raise ValueError(f"a record is at most {MAX_RECORD_BYTES:,} bytes")
        record = json.loads(path.read_bytes())
        if record["format"] != FORMAT:
            raise BadRun(
                f"{path} has format {record['format']!r}, and this latentloops reads format "
                f"{FORMAT}; upgrade latentloops to open it"
            )
        for name, kind in _PLAIN.items():
            if not isinstance(record[name], kind):
                raise ValueError(f"its {name!r} is not a {kind.__name__}")
        experiment = decode({**record["settings"], "seeds": [record["seed"]]})
        weights = None
        if record["digest"] is not None:
            data = (Path(folder) / WEIGHTS).read_bytes()
            if _digest(record["settings"], data) != record["digest"]:
                raise BadRun(
                    f"{path.with_name(WEIGHTS)} does not match {RECORD}: it is truncated or from "
                    "another run, or the settings were edited. Restore both files or train again"
                )
            weights = safetensors.torch.load(data)
        run = Run(experiment, weights=weights, **{name: record[name] for name in _PLAIN})
        if weights is not None:
            _ = run.model  # a misfit should fail here, where the message can name the file
        return run
    except BadRun:
        raise
    except OSError as error:
        problem = f"cannot read {error.filename}: {error.strerror}"
    except json.JSONDecodeError as error:
        problem = f"{path} is truncated or is not JSON ({error})"
    except KeyError as error:
        problem = f"{path} is not a latentloops record: it has no {error}"
    except (AttributeError, RuntimeError, TypeError, ValueError) as error:
        problem = f"{path} is not a usable latentloops record: {error}"
    raise BadRun(f"{problem}. Restore the run or train it again")


def seed_folder(folder: Path, seed: int) -> Path:
    return folder / f"seed-{seed}"


def seed_folders(folder: Path) -> list[Path]:
    """The runs at a path: its `seed-N` folders in order, or the folder itself if it is one run."""
    if (folder / RECORD).exists() or (folder / WEIGHTS).exists():
        return [folder]
    found = [path for path in folder.glob("seed-*") if path.name[5:].isdecimal()]
    return sorted(found, key=lambda path: int(path.name[5:]))


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Fill a hidden draft, then rename it, so that `folder` appears complete or not at all."""
    draft = _hidden(folder)
    draft.mkdir(parents=True)
    try:
        yield draft
        try:
            os.rename(draft, folder)  # refuses to replace a folder that holds anything
        except OSError:
            if folder.exists():
                raise FileExistsError(f"{folder} already exists; choose another folder") from None
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def discard(folder: Path) -> None:
    """Remove a run, if it is there, without anyone seeing half of it."""
    with suppress(FileNotFoundError):
        shutil.rmtree(folder.rename(_hidden(folder)))


@cache
def _register_library() -> None:
    """Import every library class that a record could name. Experiments bring in the objectives."""
    for package in ("tasks", "models", "experiments"):
        for found in iter_modules([str(Path(__file__).with_name(package))]):
            import_module(f"latentloops.{package}.{found.name}")


def _hidden(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.{uuid.uuid4().hex}")


@contextmanager
def one_thread() -> Iterator[None]:
    """Train on one thread, so that rounding does not depend on how many there are."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _digest(settings: dict[str, Any], weights: bytes) -> str:
    """Ties weights to their settings: shapes alone would not notice a changed step count."""
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode() + weights).hexdigest()
