"""AdamW, and Keller Jordan's Muon, which brings each singular value of an update close to one.

Neither is a `torch.optim.Optimizer`, whose first use takes seconds to import the compiler. They
have the attributes of one that the trainer and its checkpoints use.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class AdamW:
    """PyTorch's own update, fused where the device allows."""

    def __init__(
        self, weights: Sequence[Tensor], lr: float, beta2: float, weight_decay: float
    ) -> None:
        self.param_groups = [{"lr": lr, "beta2": beta2, "weight_decay": weight_decay}]
        self.fused = all(
            w.device.type in ("cpu", "cuda") and w.is_floating_point() for w in weights
        )
        self.state = {
            weight: {
                "mean": torch.zeros_like(weight),
                "square": torch.zeros_like(weight),
                "count": torch.zeros((), device=weight.device),
            }
            for weight in weights
        }

    @torch.no_grad()
    def step(self) -> None:
        used = [weight for weight in self.state if weight.grad is not None]
        means, squares, counts = (
            [self.state[weight][name] for weight in used] for name in ("mean", "square", "count")
        )
        gradients = [weight.grad for weight in used]
        fixed = {
            "beta1": 0.9,
            "eps": 1e-8,
            "amsgrad": False,
            "maximize": False,
            "fused": self.fused,
        }
        adamw(used, gradients, means, squares, [], counts, **fixed, **self.param_groups[0])  # type: ignore[arg-type]


def orthogonalise(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz rounds: the singular vectors stay, the values go to about 0.7 to 1.2."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if tall else matrix) / matrix.norm().clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.T if tall else x


class Muon:
    """`torch.optim.Muon` with updates scaled like AdamW's, but in single precision.

    PyTorch's works in bfloat16, which is several times slower on processors that lack that type.
    """

    def __init__(self, matrices: Sequence[Tensor], lr: float, weight_decay: float) -> None:
        self.param_groups = [{"lr": lr, "weight_decay": weight_decay, "momentum": 0.9}]
        self.state = {weight: {"mean": torch.zeros_like(weight)} for weight in matrices}

    @torch.no_grad()
    def step(self) -> None:
        [group] = self.param_groups
        for weight, state in self.state.items():
            if weight.grad is None:
                continue
            state["mean"].lerp_(weight.grad, 1 - group["momentum"])
            update = orthogonalise(weight.grad.lerp(state["mean"], group["momentum"]))
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(update, alpha=group["lr"] * 0.2 * max(weight.shape) ** 0.5)


Optimizer = AdamW | Muon | torch.optim.Optimizer
