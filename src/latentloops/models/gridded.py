"""What the models that read grids share."""

from typing import Any

import torch
from torch import Tensor

from latentloops.models.base import Looped
from latentloops.tasks.grid import COLOURS, OUTSIDE, check_grids


class Gridded(Looped):
    """A model whose keys, values and query are grids of colours."""

    def begin(
        self, keys: Tensor, values: Tensor, query: Tensor, mask: Tensor | None = None
    ) -> tuple[Tensor, Any]:
        check_grids(keys, values, query, mask)
        return super().begin(keys, values, query, mask)


def each_shot(grids: Tensor, mask: Tensor | None) -> Tensor:
    """`(batch × shots, height, width)`. A demonstration that `mask` hides becomes padding."""
    if mask is not None:
        grids = grids.masked_fill(~mask[..., None, None], OUTSIDE)
    return grids.flatten(0, 1)


def one_hot(grids: Tensor) -> Tensor:
    """A last axis of `COLOURS` entries. Padding has no colour."""
    return (grids[..., None] == torch.arange(COLOURS, device=grids.device)).float()
