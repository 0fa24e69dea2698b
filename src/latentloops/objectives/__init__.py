"""Every loss, and every way of choosing how many steps an update runs."""

from latentloops.objectives.base import AtEquilibrium, LastStep, Objective
from latentloops.objectives.hints import SortingHints, hint
from latentloops.objectives.long_loops import (
    LateSteps,
    MostlyShort,
    ProgressiveLoss,
    StillnessPenalty,
    TruncatedBackprop,
    truncated_loss,
)
from latentloops.objectives.pondering import ACTLoss, PonderLoss, log_halting_distribution
from latentloops.objectives.rollouts import EveryBoard
from latentloops.objectives.segments import Segments
from latentloops.objectives.windows import GrowingWindows

__all__ = [
    "ACTLoss", "AtEquilibrium", "EveryBoard", "GrowingWindows", "LastStep", "LateSteps",
    "MostlyShort", "Objective", "PonderLoss", "ProgressiveLoss", "Segments", "SortingHints",
    "StillnessPenalty", "TruncatedBackprop", "hint", "log_halting_distribution", "truncated_loss",
]  # fmt: skip
