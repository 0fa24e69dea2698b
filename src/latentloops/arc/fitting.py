"""Train one network, from nothing, on the demonstrations of one task."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from random import Random

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from latentloops.arc.canvas import CUT, Canvas, turn, turn_back
from latentloops.arc.files import Prompt
from latentloops.models.lattice.network import VIEWS, Flat, Lattice
from latentloops.models.lattice.senses import Scene, perceive
from latentloops.tasks.grid import COLOURS, Grid
from latentloops.training.optimizers import AdamW, Muon

KEPT_SITES = 600_000  # of scenes held for reuse, about 400 MB
WARM_UP = 10  # updates


@dataclass(frozen=True)
class Prior:
    """What one network can sense and how it is built, and so which rules it finds easy."""

    senses: tuple[str, ...] = ("mirrors", "shapes")
    name_all: bool = False  # or only the colours that are in every demonstration, or are new
    gated: bool = False
    steps: int = 5
    lr: float = 0.015
    tied: bool = True
    symmetric: bool = True

    @property
    def spare(self) -> int:
        """An update runs up to this many steps fewer, so that the answer comes early and stays."""
        return self.steps // 2 if self.tied else 0


class Learner:
    """A new network for `prompt`. Grids are numbered: the demonstrations, then the queries."""

    def __init__(self, prompt: Prompt, canvas: Canvas, prior: Prior, seed: int = 0) -> None:
        self.canvas, self.prior, self.random = canvas, prior, Random(seed)
        self.grids = [*(before for before, _ in prompt.shown), *prompt.queries]
        self.targets = [canvas.target(*pair) for pair in prompt.shown]
        pairs = [(_colours(a), _colours(b)) for a, b in zip(self.grids, self.targets, strict=False)]
        self.new = set().union(*(after - before for before, after in pairs))
        constant = set.intersection(*(before | after for before, after in pairs))
        self.commonest = int(sum(map(_tally, self.grids), np.zeros(COLOURS)).argmax())
        flat = any(all(grid.shape[n] == 1 for grid in self.grids + self.targets) for n in (0, 1))
        self.views = (0, 3) if flat else tuple(range(VIEWS))  # a line has only two ends

        sites = [t.size * len(a | self.new) for t, (a, _) in zip(self.targets, pairs, strict=True)]
        self.sites = sum(sites) / len(sites)
        self.cells = sum(target.size for target in self.targets) / len(sites)
        largest = max(canvas.layers(grid)[0].size for grid in self.grids) * (CUT + 1)
        self.scene = lru_cache(max(KEPT_SITES // largest, 1))(self._scene)
        width, hidden = (24, 32 if prior.gated else 40) if prior.symmetric else (64, 96)
        self.model = (Lattice if prior.symmetric else Flat)(
            self.scene(0, 0),
            range(CUT + 1) if prior.name_all else sorted(constant | self.new),
            torch.Generator().manual_seed(seed),
            steps=prior.steps,
            width=width,
            hidden=hidden,
            gated=prior.gated,
            tied=prior.tied,
        )

    def train(self, updates: int) -> Iterator[float]:
        """Yield the loss of each update, which sees one demonstration in one view."""
        optimizers = self.optimizers()
        for update in range(updates):
            shot, view = update % len(self.targets), self.random.choice(self.views)
            fewer = self.random.randint(0, self.prior.spare)
            scene = self.scene(shot, view)
            logits = self.model.train()(scene, view, self.prior.steps - fewer)
            target = torch.from_numpy(turn(self.targets[shot], view).astype(np.int64).ravel())
            wanted = torch.searchsorted(scene.colours, target)  # (cells,)
            loss = F.cross_entropy(logits[None], wanted[None], reduction="sum").log1p()
            self.descend(
                loss, optimizers, min((update + 1) / WARM_UP, 1, 2.03 - 2 * update / updates)
            )
            yield loss.item()

    def optimizers(self) -> list[Muon | AdamW]:
        """Muon for the matrices of the loop, and AdamW for the embeddings and the read-out."""
        inner = [self.model.inject, *self.model.layers.parameters()]
        outer = [p for p in self.model.parameters() if all(p is not other for other in inner)]
        return [
            Muon(inner, self.prior.lr, weight_decay=0.1),
            AdamW(outer, self.prior.lr, beta2=0.95, weight_decay=0.1),
        ]

    def descend(self, loss: Tensor, optimizers: list[Muon | AdamW], rate: float) -> None:
        weights = [weight for one in optimizers for weight in one.state]
        for weight, gradient in zip(
            weights, torch.autograd.grad(loss, weights, allow_unused=True), strict=True
        ):
            weight.grad = gradient
        torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = rate * self.prior.lr
            optimizer.step()

    @torch.no_grad()
    def answers(self, number: int, steps: int | None = None) -> list[Grid]:
        """The answer for that grid by the mean of all views, and then by each view."""
        shape, beliefs = self.canvas.layers(self.grids[number])[0], []
        for view in self.views:
            scene = self.scene(number, view)
            chances = self.model.eval()(scene, view, steps).softmax(0).numpy()
            beliefs.append(turn_back(chances.reshape(-1, *turn(shape, view).shape), view))
        colours = scene.colours.numpy().astype(np.int8)
        painted = [colours[belief.argmax(0)] for belief in (np.mean(beliefs, 0), *beliefs)]
        return [self.canvas.answer(self.grids[number], one) for one in painted]

    def _scene(self, number: int, view: int) -> Scene:
        grid = self.grids[number]
        tally = _tally(grid) / grid.size
        # The task's commonest colour is the background, unless this grid plainly has another.
        other = tally[self.commonest] < 0.15 and tally.max() > 0.5
        background = int(tally.argmax()) if other else self.commonest
        colours = np.array(sorted(_colours(grid) | self.new))
        scene = perceive(
            turn(self.canvas.layers(grid), view), colours, background, self.prior.senses
        )
        places = torch.from_numpy(turn(self.canvas.places(grid), view).astype(np.float32))
        places = 3 * places.flatten(1)[:, None].expand(-1, len(colours), -1)  # one of many is on
        return scene._replace(facts=torch.cat([scene.facts, places]))


def _colours(grid: Grid) -> set[int]:
    return set(grid.tobytes())


def _tally(grid: Grid) -> np.ndarray:
    return np.bincount(grid.ravel(), minlength=COLOURS)
