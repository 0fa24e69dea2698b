"""Rays: each cell looks along its row and sees the nearest cell that chooses to stop the ray."""

import math
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor


def ray_weights(stops: Tensor) -> Tensor:
    """Where each ray ends: `(..., 2, length)` logits to `(..., 2, from, to)` probabilities.

    Of the two directions the first looks left and the second right. Cell j stops a ray with
    probability σ(stops[j]), so a ray from i ends at j if j stops it and no cell between them does.
    """
    passes = F.logsigmoid(-stops)
    through = passes.cumsum(-1)
    leftwards = (through - passes)[..., 0, :]
    rightwards = (through[..., -1:] - through)[..., 1, :]
    to_edge = torch.stack([leftwards, rightwards], -2)  # log chance of passing every cell that way
    log_weights = to_edge[..., :, None] + (stops - to_edge)[..., None, :]
    # The lower limit keeps subnormal numbers, which are slow, out of the products that follow.
    return log_weights.clamp(-30, 0).exp() * _ahead(stops.shape[-1], stops.device)


@cache
@torch.inference_mode(False)  # or a later backward pass could not use what is cached
def ruler(length: int, octaves: int, device: torch.device) -> Tensor:
    """A code for the distance between two cells, `(from, to, 1 + 2 × octaves)`.

    It holds a 1, which says that the ray hit something, then a cosine for each octave, from period
    2 up, a sine for each but the first, and a ramp. Distances beyond 2^octaves look alike.
    """
    place = torch.arange(length, device=device)
    distance = (place[:, None] - place).abs().clamp(max=2**octaves)[..., None].float()
    angles = math.pi * distance / 2 ** torch.arange(octaves + 1, device=device)
    waves = [angles[..., :-1].cos(), angles[..., 1:-1].sin()]
    ramp = [2 * distance / 2**octaves] if octaves else []
    return torch.cat([distance**0, *waves, *ramp], -1)


@cache
@torch.inference_mode(False)
def _ahead(length: int, device: torch.device) -> Tensor:
    left = torch.ones(length, length, device=device).tril(-1)
    return torch.stack([left, left.T])
