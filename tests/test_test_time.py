"""Training on a task's demonstrations: canvases, the committee, and `solve`."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch

import latentloops as ll
from latentloops.arc.canvas import CUT, Cropped, canvases, turn, turn_back
from latentloops.arc.committee import PRIORS, Ballot, Committee, count, settled, sure
from latentloops.arc.files import Prompt, read_tasks, typed
from latentloops.arc.report import Interrupted
from latentloops.arc.solving import in_character
from latentloops.arc.trials import Learned
from latentloops.cli import main
from latentloops.experiments.measurement import Materials

# Each cell gives way to two of the other's colour, which the frozen model cannot follow.
SPLITTING = """
..3.....5....... -> .5.5...3.3......
....2......7.... -> ...7.7....2.2...
.8.......1...... -> 1.1.....8.8.....
...6........9... -> ?
"""


def noise(shape, seed=0):
    return np.random.default_rng(seed).integers(0, 5, shape, np.int8)


def task(rule, shapes):
    *train, test = [{"input": (x := noise(s, n)), "output": rule(x)} for n, s in enumerate(shapes)]
    return {"train": train, "test": [test]}


def prompt_of(data):
    return read_tasks(data)[0][0].prompt


def ballot(mean, *views, loss=0.0):
    return Ballot([[np.array([[cell]], np.int8) for cell in (mean, *views)]], loss, 1)


def test_the_eight_views_differ_and_can_be_undone():
    grid = np.arange(6).reshape(2, 3)
    assert len({str(turn(grid, view)) for view in range(8)}) == 8
    assert all(np.array_equal(turn_back(turn(grid, view), view), grid) for view in range(8))


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([(2, 6), (3, 9)], 33),
        ([(4, 2), (6, 3)], 5),
        ([(5, 3), (8, 3)], 3),
        ([(2, 4), (3, 5)], 13),
        ([(2, 4), (3, 9)], 121),
        ([(7, 3), (9, 4)], 5),
        ([(2, 5), (3, 4)], None),
        ([(1, 100)], None),  # beyond the limit on a side
    ],
)
def test_the_width_of_the_answer_follows_from_the_demonstrations(sizes, expected):
    shown = [(np.zeros((1, old), np.int8), np.ones((1, new), np.int8)) for old, new in sizes]
    query = np.zeros((1, 11), np.int8)
    found = [canvas.layers(query).shape[1:] for canvas in canvases(Prompt(shown, [query]))]
    assert found == ([(1, expected)] if expected else [])


def test_a_crop_is_painted_and_cut_out_again_despite_a_stray_cell():
    grid = np.arange(30, dtype=np.int8).reshape(5, 6) % 7
    painted = Cropped().target(grid, grid[:3, 1:5])
    assert (painted != CUT).sum() == 12
    painted[4, 0] = 1
    assert np.array_equal(Cropped().answer(grid, painted), grid[:3, 1:5])


def test_votes_go_to_whole_grids_and_sureness_needs_a_quorum():
    verdict = count([ballot(1, 1, 2), ballot(2, 2, 2), ballot(3, 3, 1)])  # 12, 16 and 8 votes
    assert [grid.item() for grid in verdict.attempts[0]] == [2, 1]
    assert verdict.agreement == 16 / 36
    agreed, lost = ballot(1, 1, 1), ballot(1, 1, 2, loss=4.0)
    assert [sure([agreed] * n) for n in (1, 2, 3)] == [False, False, True]
    assert not sure([agreed, agreed, ballot(2, 2, 2)])
    assert settled([lost, lost]) and not settled([lost]) and not settled([lost, agreed])


@pytest.mark.parametrize(
    "rule",
    [lambda x: np.hstack([x, x[:, ::-1]]), lambda x: x.repeat(2, 0).repeat(2, 1)],
    ids=["unfolded", "enlarged"],
)
def test_one_network_learns_a_rule_and_applies_it_to_another_size(rule):
    report = ll.solve(task(rule, [(4, 4), (5, 3), (4, 5), (6, 6)]), updates=200)
    [row] = report.table().itertuples()
    assert (row.model, row.networks, row.updates, row.sure, row.right) == (
        "trained",
        1,
        200,
        False,
        True,
    )


def test_a_new_rule_is_learned_and_marked_sure_unless_training_is_forbidden(capsys, tmp_path):
    (tmp_path / "split.json").write_text(json.dumps(typed(SPLITTING)))
    assert main(["solve", str(tmp_path / "split.json")]) == 0
    row = capsys.readouterr().out.splitlines()[1].split()
    assert (row[1], row[-4], row[-1]) == ("trained", "sure", "..9.9......6.6..")
    for options in {"updates": 0}, {"model": "rules"}:
        [found] = ll.solve(typed(SPLITTING), **options).table().itertuples()
        assert (found.model, found.updates, found.sure) == ("rules", 0, False)


def test_training_does_not_spend_seconds_on_importing_the_compiler():
    script = (
        "import sys, latentloops; from latentloops.arc.files import typed;"
        "assert latentloops.solve(typed(sys.argv[1]), updates=2).table().updates.item();"
        "assert 'torch._dynamo' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, SPLITTING], check=True)


@pytest.mark.parametrize("cap", [1, 150, 700, 1000, 10**6])
def test_the_cap_is_kept(cap):
    prompt = prompt_of(typed(SPLITTING))
    plan = Committee(updates=cap).plan(prompt)
    assert 0 < sum(plan) <= cap and plan[:-1] == Committee().plan(prompt)[: len(plan) - 1]


def test_an_answer_depends_on_its_own_demonstrations_and_nothing_else():
    one, other = (task(rule, [(4, 4)] * 4) for rule in (np.sort, np.flipud))
    alone = ll.solve({"one": one}, updates=25).attempts()["one"]
    assert alone[0]["attempt_1"] != one["test"][0]["input"].tolist()
    one["test"][0]["output"] = [[9]]
    with torch.no_grad():
        assert ll.solve({"other": other, "one": one}, updates=25).attempts()["one"] == alone
    committee, prompt = Committee(work=60), prompt_of(one)
    state = torch.get_rng_state()
    serial, shared = ([b.loss for b in committee.learn(prompt, workers)] for workers in (1, 2))
    assert serial == shared and torch.equal(state, torch.get_rng_state())


def test_an_interruption_keeps_the_finished_answers(monkeypatch, tmp_path, capsys):
    def one_then_stop(self, prompts):
        yield 1, [ballot(7, 7, 7)]
        raise KeyboardInterrupt

    monkeypatch.setattr(Committee, "learn_all", one_then_stop)
    (tmp_path / "two.json").write_text(json.dumps({"a": typed(SPLITTING), "b": typed(SPLITTING)}))
    assert main(["solve", str(tmp_path / "two.json"), "--json"]) == 130
    printed = capsys.readouterr()
    answers = json.loads(printed.out)
    assert answers["b"][0]["attempt_1"] == [[7]] and len(answers["a"][0]["attempt_1"][0]) == 16
    assert "Interrupted: 1" in printed.err
    with pytest.raises(Interrupted) as stop:
        ll.solve(tmp_path / "two.json")
    assert stop.value.report.attempts() == answers


def test_an_answer_from_context_must_keep_the_demonstrations_habits():
    prompt = prompt_of(typed("33.. -> .33.\n.5.. -> ..5.\n2.2. -> ?"))
    answers = [0, 2, 0, 2], [0, 2, 0, 0], [2, 0, 2, 0], [0, 2, 0, 4]
    kept = [in_character(prompt, [np.array([row], np.int8)]) for row in answers]
    assert kept == [True, False, False, False]


def test_an_answer_of_the_wrong_size_or_of_no_known_size_is_wrong_and_can_be_drawn(tmp_path):
    odd = task(lambda x: np.tile(x, 2), [(2, 2)] * 3)
    odd["test"][0]["output"] = [[1]]
    report = ll.solve({"odd": odd, "none": typed("12 -> 33333\n123 -> 3333\n1 -> ?")}, updates=2)
    assert report.table().model.tolist() == ["trained", "rules"]
    assert "wrong" in str(report) and "cannot express" in str(report)
    report.draw(tmp_path / "out")
    assert len(list((tmp_path / "out").iterdir())) == 2


@pytest.mark.parametrize("updates", [-1, 2.5, True])
def test_a_bad_cap_is_refused(updates):
    with pytest.raises(ValueError, match="updates is"):
        ll.solve(typed(SPLITTING), updates=updates)


def test_an_interrupted_scoring_resumes(monkeypatch):
    pytest.importorskip("arckit")
    asked = []

    def one_at_a_time(self, prompts):
        asked.append(len(prompts))
        yield 0, [ballot(7, 7, 7)]
        if len(prompts) > 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(Committee, "learn_all", one_at_a_time)
    measurement = Learned("training", "loop", sample=2)
    with pytest.raises(KeyboardInterrupt):
        measurement.take(Materials({}))
    assert len(measurement.take(Materials({}))) == 2 and asked == [2, 1]


def test_shifted_seeds_train_other_networks(monkeypatch):
    pytest.importorskip("arckit")
    monkeypatch.setattr("latentloops.arc.committee.cpu_count", lambda: 1)
    glance = Learned(control="one-step").spot()
    losses = ll.measured(glance).loss
    monkeypatch.setenv("LATENTLOOPS_SEED_SHIFT", "100")
    assert not ll.measured(glance).loss.equals(losses)


def test_the_stored_scoring_is_of_the_committee_that_solve_uses():
    pytest.importorskip("arckit")
    stored = ll.measured("test-time/evaluation")
    assert Learned().committee == Committee() and len(stored) == 400 * len(PRIORS)
    first = stored.query("networks == 1").set_index("task").updates
    for one in Learned().tasks()[:10]:
        assert sum(Committee().plan(one.prompt)[:1]) == first[one.id]
