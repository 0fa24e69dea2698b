"""`make reproduce`, on a chapter made for the purpose."""

import nbformat
import pytest

import latentloops as ll
from latentloops.cli import main
from latentloops.experiments import catalogue
from latentloops.store.places import SHIPPED
from latentloops.store.tables import Table
from latentloops.tables import measurements
from latentloops.training import sweeps
from tools import reproduce
from tools.chapters import Chapter, chapters


def test_every_stored_name_belongs_to_a_chapter():
    names = {name.split("/")[0] for name in (*catalogue(), *measurements())}
    assert names == {name for chapter in chapters() for name in chapter.names}


def test_chapters_are_checked_on_new_runs_and_a_failure_stops_none(tmp_path, monkeypatch, capfd):
    def chapter(number, part, code, *names):
        path = tmp_path / f"{number}.ipynb"
        nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)]), path)
        return Chapter(number, part, path, names)

    name = "tuning-chains/narrow=1"  # the quickest to train
    seeds = f"import latentloops as ll; assert ll.runs({name!r})[0].seed == 100"
    book = [chapter(1, 1, "assert False"), chapter(2, 1, seeds, name), chapter(3, 2, "")]
    monkeypatch.setattr(reproduce, "chapters", lambda: book)
    monkeypatch.setattr(reproduce, "CACHE", tmp_path / "reproduced")
    assert reproduce.main(["--part", "1", "--shift", "100"]) == 1
    summary = [line.split(None, 1) for line in capfd.readouterr().out.splitlines()[-2:]]
    assert summary == [["1", "checks failed"], ["2", "held"]]
    cached = sorted(path.name for path in (tmp_path / "reproduced").glob("*/seed-*"))
    assert cached == ["seed-100", "seed-101", "seed-102"]


def test_long_runs_and_their_tables_stay_as_shipped_and_short_ones_do_not(tmp_path, monkeypatch):
    shipped = ll.measured("sudoku-scores/levels"), ll.measured("test-time/evaluation")
    reproduce.keep_shipped(10, 100, tmp_path)
    for name, value in {"CACHE": str(tmp_path), "RUNS": "own", "SEED_SHIFT": "100"}.items():
        monkeypatch.setenv(f"LATENTLOOPS_{name}", value)
    monkeypatch.setattr(Table, "take", lambda table: {"table": {"data": [["taken again"]]}})
    assert [run.seed for run in ll.runs("sudoku")] == [0]
    assert ll.measured("sudoku-scores/levels").equals(shipped[0])
    assert ll.measured("test-time/evaluation").equals(shipped[1])
    assert ll.measured("test-time/loop").squeeze() == "taken again"
    assert not (tmp_path / sweeps.key(ll.named("sudoku-switches/base"))).exists()


@pytest.mark.parametrize("options", [["--part", "9"], ["--shift", "-1"]])
def test_a_wrong_option_stops_it_at_once(options):
    with pytest.raises(SystemExit):
        reproduce.main(options)


def test_retraining_leaves_the_shipped_runs_alone(monkeypatch):
    def untrained(experiment, *_):
        (seed,) = experiment.seeds
        return [([], [], 0.0, {}, experiment.build(seed).state_dict())]

    def shipped():
        return {path: path.read_bytes() for path in (SHIPPED / "chains").rglob("*.*")}

    monkeypatch.setattr(sweeps, "train_together", untrained)
    monkeypatch.setattr(sweeps, "cpu_count", lambda: 1)
    before = shipped()
    assert main(["reproduce", "chains", "--fresh"]) == 0
    assert not ll.runs("chains", retrain=True)[0].curves
    assert shipped() == before and ll.runs("chains")[0].curves
