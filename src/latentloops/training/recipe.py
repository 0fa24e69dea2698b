"""How a model is trained: the budget, the optimiser and its schedule, and the objective."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from latentloops.limits import check_count, check_real
from latentloops.objectives import LastStep, Objective
from latentloops.settings import Storable
from latentloops.training.optimizers import AdamW, Muon, Optimizer

EPOCH = 100  # updates


@dataclass(frozen=True)
class Recipe(Storable):
    epochs: int = 30
    batch_size: int = 128
    lr: float = 1e-2
    warmup: int = 50  # updates over which the learning rate rises from zero
    decay: float = 0.3  # the last fraction of training, over which it falls back
    clip: float | None = 1.0
    weight_decay: float = 0.01
    beta2: float = 0.98
    optimizer: str = "adamw"
    objective: Objective = field(default_factory=LastStep)
    bfloat16: bool = False  # multiply matrices in that type, where the processor is fast at it
    average: float = 0.0  # end on a moving average of the weights, which keeps this much an update

    def __post_init__(self) -> None:
        check_count("epochs", self.epochs, 1, 100_000)
        check_count("batch_size", self.batch_size, 1, 8192)
        check_real("lr", self.lr, 1e-12)
        check_count("warmup", self.warmup, 0, 100_000)
        check_real("decay", self.decay, 0, 1)
        check_real("average", self.average, 0, 0.99999)
        check_real("weight_decay", self.weight_decay, 0)
        if self.clip is not None:
            check_real("clip", self.clip, 1e-12)
        if self.optimizer not in ("adamw", "muon", "sgd"):
            raise ValueError(f"optimizer is {self.optimizer!r}; use 'adamw', 'muon' or 'sgd'")
        if isinstance(self.objective, type) or not callable(self.objective):
            raise ValueError(f"objective is {self.objective!r}; use an instance, as in LastStep()")

    def rate(self, update: int) -> float:
        """The learning rate of an update, counted from 0."""
        total = self.epochs * EPOCH
        rising = (update + 1) / max(self.warmup, 1)
        falling = (total - update) / max(self.decay * total, 1)
        return self.lr * min(1, rising, falling)

    def build_optimizers(self, weights: list[Tensor]) -> list[Optimizer]:
        """Muon takes only matrices, so AdamW goes with it for the other weights."""
        decay = self.weight_decay
        if self.optimizer == "sgd":
            return [torch.optim.SGD(weights, self.lr, weight_decay=decay)]
        matrices = [weight for weight in weights if self.optimizer == "muon" and weight.ndim == 2]
        rest = [weight for weight in weights if self.optimizer != "muon" or weight.ndim != 2]
        optimizers: list[Optimizer] = []
        if matrices:
            optimizers.append(Muon(matrices, self.lr, decay))
        if rest:
            optimizers.append(AdamW(rest, self.lr, self.beta2, decay))
        return optimizers
