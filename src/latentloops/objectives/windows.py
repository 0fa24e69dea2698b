"""An objective for text, whose windows grow as training goes on."""

from dataclasses import dataclass

import torch
from torch import Tensor

from latentloops.limits import check_count
from latentloops.models.base import Looped
from latentloops.objectives.base import LastStep
from latentloops.streams import between
from latentloops.tasks.base import Episodes, Task


@dataclass(frozen=True)
class GrowingWindows(LastStep):
    """`LastStep` on a random stretch of each text, since attention is cheap on short ones.

    Each stage is its first update, the most texts that it keeps of a batch, and the most tokens
    that it keeps of a text. Before the first stage, the batch is whole.
    """

    stages: tuple[tuple[int, int, int], ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        for first, texts, tokens in self.stages:
            check_count("a stage's first update", first, 0, 10**7)
            check_count("a stage's texts", texts, 1, 10**6)
            check_count("a stage's tokens", tokens, 1, 10**6)

    def __call__(
        self, model: Looped, task: Task, batch: Episodes, depth: torch.Generator, update: int
    ) -> Tensor:
        if begun := [stage for stage in self.stages if stage[0] <= update]:
            _, texts, tokens = max(begun)
            first = between(0, max(batch.query.shape[1] - tokens, 0), depth)
            kept = slice(texts), slice(first, first + tokens)
            batch = Episodes(query=batch.query[kept], answer=batch.answer[kept])
        return super().__call__(model, task, batch, depth, update)
