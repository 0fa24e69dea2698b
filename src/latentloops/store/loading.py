"""Find a run among the book's, in the cache or in a folder, and train it if it is nowhere."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tqdm import tqdm

from latentloops.experiments import catalogue, named
from latentloops.models.base import Looped
from latentloops.run import RECORD, WEIGHTS, BadRun, Run, read_run, seed_folder, seed_folders
from latentloops.store.places import (
    PATIENCE,
    SHIPPED,
    cache_root,
    keep,
    mode,
    places,
    seed_shift,
    stale,
)
from latentloops.training import Experiment
from latentloops.training.sweeps import Job, key, train_all

Source = str | os.PathLike[str]


def runs(experiment: Experiment | Source, retrain: bool = False, device: str = "cpu") -> list[Run]:
    """One trained run for each seed: stored if these settings and this code are, else trained now.

    It also takes one of the book's names, or a folder of saved runs.
    """
    if not isinstance(experiment, Experiment):
        if not retrain:
            return open_runs(experiment, device=device)
        experiment = named(os.fspath(experiment))
    jobs = [(experiment, seed) for seed in experiment.seeds]
    return obtain(jobs, "retrain" if retrain else mode(), device=device)


def load(name_or_path: Source, seed: int | None = None) -> Looped:
    """A trained model in eval mode, by the book's name for it or from a saved run.

    `seed` defaults to 0, or to the only seed that a folder holds. A run with classes of your own
    opens once you have imported them. It warns if their code no longer gives the saved outputs.
    """
    return open_runs(name_or_path, None if seed is None else [seed], one=True)[0].model


def open_runs(
    source: Source, seeds: Sequence[int] | None = None, one: bool = False, device: str = "cpu"
) -> list[Run]:
    """The runs of a named experiment or in a folder: every seed, those given, or just `one`."""
    path = Path(source).expanduser()
    if source in catalogue():  # which also imports every class of the library that a run can name
        if seed_folders(path):
            raise ValueError(
                f"{source!r} is both a folder of runs and one of the book's experiments; "
                f"write ./{source} for the folder, or rename it to use the book's"
            )
        book = named(os.fspath(source))
        jobs = [(book, s) for s in book.vary(seeds=seeds or book.seeds[: 1 if one else None]).seeds]
        return obtain(jobs, mode(), device=device, asked=False)
    folders = seed_folders(path.parent if path.name in (RECORD, WEIGHTS) else path)
    if not folders:
        inside = [name for name in catalogue() if name.startswith(f"{source}/")]
        names = ", ".join(inside or [name for name in catalogue() if "/" not in name])
        raise BadRun(f"{path} holds no run; give a folder that `train` wrote, or one of {names}")
    only = read_run(folders[0]) if len(folders) == 1 else None
    available = [only.seed] if only else [int(f.name.removeprefix("seed-")) for f in folders]
    wanted = seeds or ([0] if one and not only else available)
    if missing := [seed for seed in wanted if seed not in available]:
        raise BadRun(f"{path} has no seed {missing[0]}; use one of {available}")
    return [only or read_run(seed_folder(path, seed)) for seed in wanted]


def obtain(
    jobs: Sequence[Job], how: str, weights: bool = True, device: str = "cpu", asked: bool = True
) -> list[Run]:
    """The run of each job. New runs are cached as they finish, and an interrupted call resumes.

    Unless they were `asked` for, seeds that the book does not ship train only if that is quick.
    """
    shift = seed_shift()
    jobs = [(experiment, seed + shift) for experiment, seed in jobs]
    keys = {number: key(one) for number, one in {id(one): one for one, _ in jobs}.items()}
    found = [_find(*job, places(keys[id(job[0])], how), weights) for job in jobs]
    if missing := [job for job, run in zip(jobs, found, strict=True) if run is None]:
        if how in ("auto", "shipped"):
            _check_cost(missing, PATIENCE if how == "auto" else -1, asked or shift > 0)
        done = [position for position, run in enumerate(found) if run]
        results = train_all(
            jobs, cache_root() / "checkpoints", device, None, done, how != "retrain"
        )
        for position, trained in tqdm(results, "training", len(missing), unit="run"):
            experiment, seed = jobs[position]
            found[position] = run = Run(experiment.vary(seeds=[seed]), seed, *trained)
            keep(run.save, seed_folder(cache_root() / keys[id(experiment)], seed))
    return [run for run in found if run is not None]


def shipped_seconds(name: str) -> list[float]:
    """The CPU seconds that each shipped run or table of that name or group took."""
    files = [f for kind in (RECORD, "table.json") for f in (SHIPPED / name).rglob(kind)]
    return [json.loads(file.read_bytes())["cpu_seconds"] for file in files]


def _find(experiment: Experiment, seed: int, folders: list[Path], weights: bool) -> Run | None:
    for folder in folders:
        with suppress(BadRun):  # the cache holds nothing that cannot be trained again
            run = read_run(seed_folder(folder, seed), experiment)
            if run.weights is not None or not weights:
                return run
    return None


def _check_cost(missing: Sequence[Job], patience: float, asked: bool) -> None:
    """Refuse to spend minutes on runs that a reader expects to find ready."""
    book = {json.dumps(known.settings()): name for name, known in catalogue().items()}
    costs: Counter[tuple[str, int | None]] = Counter()
    for experiment, seed in missing:
        if name := book.get(json.dumps(experiment.settings())):
            is_stale = seed in named(name).seeds and not places(key(experiment), "shipped")
            if is_stale or not asked:
                costs[name, None if is_stale else seed] += max(shipped_seconds(name), default=0)  # type: ignore[assignment]
    if costs.total() <= patience:
        return
    if not costs:
        raise BadRun(f"no shipped run matches\n{missing[0][0]}\nUnset LATENTLOOPS_RUNS to train it")
    (name, extra), _ = costs.most_common(1)[0]
    if extra is None:
        raise BadRun(stale(name if len(costs) == 1 else name.split("/")[0], costs.total()))
    raise BadRun(
        f"the book ships no weights for seed {extra} of {name}, and training takes about "
        f"{costs.total() / 60:.0f} CPU minutes: run "
        f"`latentloops train --task {name} --seed {extra}`"
    )
