"""What makes a stored result stale, and what does not."""

import ast
import importlib
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from functools import partial

import pytest
import torch

import latentloops as ll
from latentloops.fingerprints import PACKAGE, _digest, _syntax, fingerprint
from latentloops.training.sweeps import key

SOURCE = """
import functools, torch
from torch import relu as act
SCALE, TABLE = 2, {"a": lambda x: x + 1, "b": lambda x: x - 1}

@functools.cache
def helper(x, shift=1):
    return x * SCALE + shift

class Base:
    width = 3
    @property
    def half(self):
        return self.width / 2

class Mine(Base):
    @torch.no_grad()
    def step(self, x):
        return [act(helper(y)) for y in TABLE["a"](x)]

def unused():
    return 1
"""


def of(source):
    scope = {"__name__": "mine"}
    exec(source, scope)
    return fingerprint(scope["Mine"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("SCALE, TABLE = 2", "SCALE, TABLE = 3"),
        ("shift=1", "shift=2"),
        ("x * SCALE +", "x * SCALE -"),
        ("width = 3", "width = 4"),
        ("width / 2", "width / 3"),
        ("relu as", "tanh as"),
        ("act(helper(y))", "act(helper(-y))"),
        (
            '{"a": lambda x: x + 1, "b": lambda x: x - 1}',
            '{"a": lambda x: x - 1, "b": lambda x: x + 1}',
        ),
    ],
)
def test_a_change_of_behaviour_is_noticed(old, new):
    assert of(SOURCE.replace(old, new)) != of(SOURCE)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\nclass Base:", "\n# A comment.\n\n\nclass Base:"),
        ("(self, x):\n", '(self, x):\n        """A docstring."""\n'),
        ("return x * SCALE + shift", "return (\n        x * SCALE\n        + shift\n    )"),
        ("    return 1", "    return 2"),
    ],
)
def test_a_comment_or_unreached_code_is_not(old, new):
    assert old in SOURCE and of(SOURCE.replace(old, new)) == of(SOURCE)


def test_data_and_captured_values_count():
    def scaled(factor):
        return lambda x: factor * x

    makers = [scaled, lambda n: partial(max, n), lambda n: torch.full((2, 3), n), lambda n: {n}]
    for make in makers:
        assert fingerprint(make(1)) == fingerprint(make(1)) != fingerprint(make(2))


def test_a_log_does_not_count_unless_it_is_read():
    log = [0]
    writes, reads = lambda x: log.append(x), lambda x: log[-1] + x
    before = fingerprint(writes), fingerprint(reads)
    writes(1)
    assert (fingerprint(writes) == before[0], fingerprint(reads) == before[1]) == (True, False)


def test_training_changes_no_key():
    small = ll.named("chains").vary(epochs=1, batch_size=4, d_model=8, optimizer="muon")
    before = key(small)
    ll.train(small)
    assert key(small) == before


def test_the_file_behind_a_task_counts(tmp_path):
    @dataclass(frozen=True)
    class FromFile(ll.Task):
        def sample(self, count, generator):
            query = torch.rand(count, 2, generator=generator) * float((tmp_path / "x").read_text())
            return ll.Episodes(query=query, answer=torch.zeros(count, dtype=torch.int64))

    keys = []
    for text in "112":
        (tmp_path / "x").write_text(text)
        keys.append(key(ll.named("chains").vary(task=FromFile())))
    assert keys[0] == keys[1] != keys[2]


def test_a_reloaded_module_counts(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "reloaded.py").write_text(SOURCE)
    module = importlib.import_module("reloaded")
    before = fingerprint(module.Mine)
    (tmp_path / "reloaded.py").write_text(SOURCE.replace("x * SCALE +", "x ** SCALE +"))
    assert fingerprint(module.Mine) == before  # the file is not yet what runs
    assert fingerprint(importlib.reload(module).Mine) != before


@pytest.mark.parametrize(("gain", "fresh"), [("4", True), ("4.5", False)])
def test_the_books_runs_survive_comments_and_a_move_but_not_an_edit(gain, fresh, tmp_path):
    copy = shutil.copytree(
        PACKAGE, tmp_path / "latentloops", ignore=shutil.ignore_patterns("stored")
    )
    (copy / "limits.py").rename(copy / "bounds.py")
    for path in copy.rglob("*.py"):
        text = path.read_text("utf-8").replace("latentloops.limits", "latentloops.bounds")
        text = text.replace("d_model) * 4 /", f"d_model) * {gain} /").replace("; use ", "; try ")
        path.write_text("# A comment.\n" + text.replace("\n\n\n", "\n\n\n# Another.\n"), "utf-8")
    script = "import latentloops as ll, latentloops.training.sweeps as s;"
    script += "print(s.key(ll.named('chains')), s.key(ll.named('sudoku')))"  # it reads a file
    command, env = [sys.executable, "-c", script], os.environ | {"PYTHONPATH": str(tmp_path)}
    chains, sudoku = subprocess.check_output(command, env=env, text=True).split()
    assert (chains == key(ll.named("chains"))) == fresh
    assert sudoku == key(ll.named("sudoku"))


def test_everything_shipped_is_fresh_in_a_copy_of_the_package(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "latentloops")
    script = "import latentloops, tools.ship; print(latentloops.__file__, tools.ship.unsealed())"
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    command = [sys.executable, "-c", script]
    found = subprocess.check_output(command, env=env, cwd=PACKAGE.parent.parent, text=True)
    assert found.strip() == f"{tmp_path / 'latentloops' / '__init__.py'} []"


def test_bytes_and_imports_hash_as_they_do_on_python_3_13():
    """Colab runs that version, and the book's results must be fresh there too."""
    imports = ast.parse("import a\nfrom b import c").body
    assert _digest(_syntax(imports, defaultdict(set))) == "dd7c330427625d8c463d5a1b"
    assert fingerprint(b"([{") == "4e0344b0c1a77398ecf0bc7b"
