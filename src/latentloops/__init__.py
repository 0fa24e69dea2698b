"""The library behind Thinking in Loops.

Names load on first use, so that `import latentloops` and `latentloops --help` need no torch.
"""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

_HOMES = {
    "arc.report": ["solve"],
    "diagnostics": ["diagnose"],
    "evaluation": ["evaluate", "evaluate_solver", "held_out"],
    "experiments": ["named"],
    "models.base": ["Looped", "Symbolic"],
    "models.layer": ["LoopedLayer"],
    "objectives": ["Objective"],
    "run": ["Run", "train"],
    "store": ["curves", "evaluate_runs", "load", "runs", "scores"],
    "sudoku.solving": ["solve_sudoku"],
    "tables": ["measured"],
    "tasks.base": ["Episodes", "Task"],
    "tasks.splits": ["Dataset"],
    "training": ["Experiment", "Recipe", "Trial", "fit", "on_cluster"],
}
_MODULE = {name: module for module, names in _HOMES.items() for name in names}
__all__ = list(_MODULE)


def __getattr__(name: str) -> Any:
    if name not in _MODULE:
        raise AttributeError(f"module 'latentloops' has no attribute {name!r}")
    return getattr(import_module(f"latentloops.{_MODULE[name]}"), name)


def __dir__() -> list[str]:
    return __all__
