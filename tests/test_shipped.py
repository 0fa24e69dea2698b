"""The runs inside the package still belong to the code beside them."""

import json

import pytest

import latentloops as ll
from latentloops.experiments import catalogue, measurements
from latentloops.models import layer
from latentloops.run import read_run, seed_folder
from latentloops.store import SEAL, SHIPPED
from latentloops.tables import Table
from tools.ship import seal, staleness

SWEEPS = sorted({name.split("/")[0] for name, item in catalogue().items() if item.trials})


def test_the_source_is_sealed():
    assert json.loads(SEAL.read_bytes()) == seal(), "src/ changed; run `make ship`"


@pytest.mark.parametrize("name", catalogue())
def test_it_replays(name):
    assert staleness(name, ll.named(name)) is None


def test_a_changed_mechanism_does_not_replay(monkeypatch):
    read = layer.read
    monkeypatch.setattr(layer, "read", lambda *given: 0.9 * read(*given))
    assert "changed" in staleness("chains", ll.named("chains"))


def headline(run):
    return run.scores[0][run.experiment.trials[0].task.metric]


def spread(runs):
    return max(map(headline, runs)) - min(map(headline, runs))


@pytest.mark.parametrize("sweep", SWEEPS)
def test_the_cheapest_settled_point_of_each_sweep_comes_out_the_same(sweep):
    points = {n: e for n, e in catalogue().items() if n.split("/")[0] == sweep and e.trials}
    stored = [[read_run(seed_folder(SHIPPED / n, s)) for s in e.seeds] for n, e in points.items()]
    # Rounding differs between processors and grows with training, as if the seed had changed.
    # So a point whose seeds disagree, such as one that stops in mid-climb, would test little.
    seeds = min(stored, key=lambda runs: (spread(runs) > 0.05, runs[0].cpu_seconds))
    found = ll.train(seeds[0].experiment, seeds[0].seed)
    assert headline(found) == pytest.approx(headline(seeds[0]), abs=0.03 + spread(seeds))


@pytest.mark.parametrize("name", measurements())
def test_a_table_belongs_to_todays_settings_and_weights(name):
    assert Table(measurements()[name]).is_in(SHIPPED / name), f"run `python -m tools.ship {name}`"


def test_the_runs_fit_their_budget():
    assert sum(path.stat().st_size for path in SHIPPED.rglob("*") if path.is_file()) < 25e6


def test_the_shipped_grid_models_meet_bounds_that_other_seeds_can_miss():
    scores = ll.measured("ladders/grids/levels").groupby(["family", "level"]).accuracy
    assert scores.min()["propagation", 8] >= 0.99
    assert scores.min()["propagation", 12] >= 0.95
    assert scores.max()["ordering", 4] < 0.2
