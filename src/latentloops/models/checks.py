"""Refusing a prompt that a model would misread, with a message that names the cause."""

from contextvars import ContextVar

import torch
from torch import Tensor

# Set while seeds run under `vmap`, where code cannot branch on a tensor's values.
UNCHECKED = ContextVar("unchecked", default=False)


def check_shapes(pattern: str, **tensors: Tensor) -> None:
    """As in `check_shapes("batch shots 4, batch", keys=keys, query=query)`.

    A number is a size, and a name stands for the same size wherever it occurs. None may be 0.
    """
    wanted = [part.split() for part in pattern.split(",")]
    shapes = [tuple(tensor.shape) for tensor in tensors.values()]
    sizes: dict[str, int] = {}
    fits = [len(axes) == len(shape) for axes, shape in zip(wanted, shapes, strict=True)]
    for axes, shape in zip(wanted, shapes, strict=True):
        for axis, size in zip(axes, shape, strict=False):
            fits.append(0 < size == (int(axis) if axis.isdigit() else sizes.setdefault(axis, size)))
    if not all(fits):
        found = ", ".join(f"{name} {shape}" for name, shape in zip(tensors, shapes, strict=True))
        use = ", ".join(f"{n} ({', '.join(axes)})" for n, axes in zip(tensors, wanted, strict=True))
        raise ValueError(f"the shapes are {found}; use {use}, with at least 1 of each")


def check_symbols(low: int, high: int, **tensors: Tensor) -> None:
    """Refuse anything but whole numbers from `low` to `high`."""
    for name, tensor in tensors.items():
        if tensor.numel() and tensor.dtype != torch.int64:
            raise ValueError(f"{name} is {tensor.dtype}; use torch.int64")
        if tensor.numel() and not (torch.compiler.is_compiling() or UNCHECKED.get()):
            for end in map(int, tensor.aminmax()):
                if not low <= end <= high:
                    raise ValueError(
                        f"{name} holds the symbol {end}; use symbols from {low} to {high}"
                    )


def refuse_mask(mask: Tensor | None) -> None:
    if mask is not None:
        raise ValueError("a mask was given; this model reads unpadded prompts, so omit it")


def check_mask(mask: Tensor, shape: torch.Size) -> Tensor:
    """Refuse a mask that does not leave every row something to read. Use the one it returns."""
    if mask.dtype != torch.bool or mask.shape != shape:
        raise ValueError(
            f"mask is {mask.dtype} of shape {tuple(mask.shape)}; "
            f"use torch.bool of shape {tuple(shape)}, True on real entries"
        )
    if torch.compiler.is_compiling():  # a compiled graph can only raise from inside an operator
        return _filled_operator(mask)
    return mask if UNCHECKED.get() else _filled(mask)


def _filled(mask: Tensor) -> Tensor:
    if not (filled := mask.any(1)).all():
        raise ValueError(
            f"row {int(filled.int().argmin())} of the mask is all False; "
            "every row needs at least one True (True marks real entries, False padding)"
        )
    return mask.clone()


_filled_operator = torch.library.custom_op("latentloops::filled", _filled, mutates_args=())
_filled_operator.register_fake(lambda mask: torch.empty_like(mask))
