import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import latentloops as ll
from latentloops.models import bound, layer
from latentloops.models.lookup import Lookup
from latentloops.run import RECORD, WEIGHTS, BadRun, read_run
from latentloops.store.places import cache_root
from latentloops.training import sweeps

TINY = ll.named("chains").vary(epochs=1, batch_size=8, d_model=8, seeds=[0])
FORMAT_1 = Path(__file__).parent / "data" / "format-1"


@pytest.fixture(scope="module")
def run():
    return ll.train(TINY)


@pytest.fixture
def saved(run, tmp_path):
    run.save(tmp_path / "run")
    return tmp_path / "run"


@pytest.fixture
def trainings(monkeypatch, run):
    """Counts calls to train, and answers them at once."""
    calls = []

    def train(experiment, *_):
        (seed,) = experiment.seeds
        calls.append(seed)
        weights = experiment.build(seed).state_dict()
        return [(run.curves, [], 0.0, {}, weights)]

    monkeypatch.setattr(sweeps, "train_together", train)
    return calls


def test_a_saved_run_comes_back_whole(run, saved):
    back, batch = read_run(saved), ll.held_out(TINY.task, 8)
    assert (back.experiment, back.curves, back.versions) == (TINY, run.curves, run.versions)
    assert torch.equal(ll.load(saved)(**batch.prompt), run.model(**batch.prompt))
    assert not ll.load(str(saved)).training


def test_a_run_saved_in_format_1_still_opens():
    run, expected = (
        read_run(FORMAT_1 / "seed-0"),
        json.loads((FORMAT_1 / "logits.json").read_bytes()),
    )
    prompt = [torch.tensor(expected[name]) for name in ("keys", "values", "query")]
    assert torch.allclose(run.model(*prompt), torch.tensor(expected["logits"]), atol=1e-4)
    assert (run.seed, len(run.curves), run.experiment.recipe.batch_size) == (0, 1, 8)


@pytest.mark.filterwarnings("error")  # `load` warns if the saved outputs do not come again
def test_a_text_model_saved_without_the_later_options_still_opens():
    assert ll.load(FORMAT_1.with_name("format-1-text")).grams is None


def test_saving_never_overwrites(run, saved):
    before = (saved / RECORD).read_bytes()
    with pytest.raises(FileExistsError):
        ll.train(TINY, seed=1).save(saved)
    assert (saved / RECORD).read_bytes() == before and os.listdir(saved.parent) == ["run"]


def test_an_interrupted_save_leaves_nothing(run, tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "write_text", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run.save(tmp_path / "run")
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        (RECORD, lambda data: data[:100], "record.json is truncated"),
        (RECORD, lambda data: b"", "record.json is truncated"),
        (RECORD, lambda data: b'{"name": 1}', "record.json is not a latentloops record"),
        (RECORD, lambda data: b"[1]", "record.json is not a usable"),
        (RECORD, lambda data: b"\x80\x04\x95", "record.json is not a usable"),
        (RECORD, lambda data: data.replace(b'"format": 1', b'"format": 2'), "format 2.*upgrade"),
        (RECORD, lambda data: data.replace(b"Lookup", b"os.system"), "settings were edited"),
        (RECORD, lambda data: data.replace(b'"steps": 6', b'"steps": 3'), "settings were edited"),
        (WEIGHTS, lambda data: data[:-9], "weights.safetensors does not match.*truncated"),
    ],
)
def test_a_damaged_run_names_the_file_and_the_cause(saved, file, damage, message):
    (saved / file).write_bytes(damage((saved / file).read_bytes()))
    with pytest.raises(BadRun, match=message):
        ll.load(saved)


def test_a_record_resaved_by_a_windows_editor_opens(run, saved):
    text = json.dumps(json.loads((saved / RECORD).read_bytes()), indent=2).replace("\n", "\r\n")
    (saved / RECORD).write_bytes(text.encode("utf-8-sig"))
    assert read_run(saved).curves == run.curves


def test_missing_things_are_named(saved):
    with pytest.raises(BadRun, match=r"no seed 3; use one of \[0\]"):
        ll.load(saved, seed=3)
    with pytest.raises(BadRun, match=r"holds no run.*chains"):
        ll.load("chainz")
    (saved / WEIGHTS).unlink()
    with pytest.raises(BadRun, match=r"cannot read .*weights.safetensors"):
        ll.load(saved)


def test_a_folder_named_like_an_experiment_is_not_silently_ignored(saved, monkeypatch):
    monkeypatch.chdir(saved.parent)
    saved.rename("chains")
    with pytest.raises(ValueError, match=r"write \./chains"):
        ll.load("chains")
    assert ll.load("./chains").embed.embedding_dim == 8


def test_shipped_settings_load_and_changed_ones_train_once(trainings):
    ll.runs(ll.named("chains").vary(lr=ll.named("chains").recipe.lr))
    assert trainings == []
    for _ in range(2):
        ll.runs(TINY)
    assert trainings == [0]
    ll.runs(TINY, retrain=True)
    assert trainings == [0, 0]


def test_editing_a_mechanism_retrains(trainings, monkeypatch):
    shipped = ll.named("chains").vary(seeds=[0])
    ll.runs(TINY)
    monkeypatch.setattr(bound.Bind, "forward", lambda self, keys, values: keys)
    ll.runs(shipped), ll.runs(TINY)
    assert len(trainings) == 1
    monkeypatch.setattr(layer, "attend", lambda question, memory, reads: memory.bias[..., None])
    ll.runs(shipped), ll.runs(TINY)
    assert len(trainings) == 3


def test_a_readers_own_class_is_cached_until_it_changes(trainings):
    class Mine(Lookup):
        pass

    for _ in range(2):
        ll.runs(TINY.vary(model=Mine))
    assert trainings == [0]
    Mine.decode = lambda self, state: -Lookup.decode(self, state)
    ll.runs(TINY.vary(model=Mine))
    assert trainings == [0, 0]


def test_minutes_are_not_spent_unasked(trainings, monkeypatch):
    with pytest.raises(
        BadRun, match="15 CPU minutes: run `latentloops train --task rows --seed 1`"
    ):
        ll.load("rows", seed=1)
    monkeypatch.setattr(layer.BlockMLP, "forward", lambda self, a, b: a)
    with pytest.raises(
        BadRun, match=r"stale.* CPU minutes: run `latentloops reproduce offset-noisy`"
    ):
        ll.runs(ll.named("offset-noisy"))
    assert trainings == []
    ll.load("chains", seed=7), ll.runs(ll.named("rows").vary(seeds=[1]))  # quick, and asked for
    assert trainings == [7, 1]


def test_a_cache_that_cannot_be_written_loses_no_run(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("LATENTLOOPS_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.warns(UserWarning, match="LATENTLOOPS_CACHE"):
        assert len(ll.runs(TINY)[0].curves) == 1


def test_a_failed_save_names_its_folder(run, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match=r"cannot save .*file.mine: Not a directory"):
        run.save(tmp_path / "file" / "mine")


def test_a_model_that_was_trained_further_is_the_one_saved(tmp_path):
    run = ll.train(TINY.vary(trials=[ll.Trial(TINY.task)]))
    ll.fit(run.model, TINY.task, TINY.recipe, seed=1)
    run.save(tmp_path / "tuned")
    [back] = ll.runs(tmp_path / "tuned")
    torch.testing.assert_close(back.weights, run.model.state_dict(), rtol=0, atol=0)
    assert run.scores and not back.scores


def test_runs_and_curves_take_a_saved_folder(run, saved):
    assert ll.runs(str(saved))[0].curves == run.curves
    assert ll.curves(saved).loss.tolist() == [run.curves[0]["loss"]]
    assert ll.curves({"saved": saved, "new": TINY}).variant.tolist() == ["saved", "new"]


def test_the_mode_decides_what_counts_as_stored(trainings, monkeypatch):
    monkeypatch.setenv("LATENTLOOPS_RUNS", "shipped")
    with pytest.raises(BadRun, match="no shipped run"):
        ll.runs(TINY)
    monkeypatch.setenv("LATENTLOOPS_RUNS", "own")
    ll.load("chains"), ll.load("chains")
    assert trainings == [0]
    monkeypatch.setenv("LATENTLOOPS_RUNS", "retrain")
    ll.load("chains")
    assert trainings == [0, 0]


def test_a_damaged_cache_entry_is_trained_again(trainings):
    ll.runs(TINY)
    ((cache_root() / sweeps.key(TINY) / "seed-0") / WEIGHTS).write_bytes(b"")
    ll.runs(TINY), ll.runs(TINY)
    assert trainings == [0, 0]


def test_two_processes_training_one_experiment_leave_one_good_run(tmp_path):
    # Each waits until both have found the cache empty, so both train and both save.
    script = f"""
import os, pathlib, time, latentloops as ll
from latentloops.training import sweeps
gate, real = pathlib.Path({str(tmp_path)!r}), sweeps.train_together
def train(*given):
    (gate / f"ready-{{os.getpid()}}").touch()
    while len(list(gate.glob("ready-*"))) < 2:
        time.sleep(0.01)
    return real(*given)
sweeps.train_together = train
ll.runs(ll.named("chains").vary(epochs=1, batch_size=8, d_model=8, seeds=[0]))
"""
    processes = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(2)]
    try:
        assert [process.wait(180) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    folder = cache_root() / sweeps.key(TINY) / "seed-0"
    assert os.listdir(folder.parent) == ["seed-0"] and read_run(folder).experiment == TINY


def test_a_copied_run_opens_in_a_process_that_imported_nothing_else(saved):
    copy = shutil.copytree(saved, saved.with_name("a copy é"))
    script = (
        "import pathlib, sys, latentloops; assert 'torch' not in sys.modules;"
        "latentloops.load(pathlib.Path(sys.argv[1]));"
        "assert not {'matplotlib', 'IPython', 'ipywidgets'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, copy], check=True)
