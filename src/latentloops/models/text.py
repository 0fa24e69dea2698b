"""A looped language model of bytes: a prelude, a core that repeats, and a coda."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from latentloops.decoding import attend, shift
from latentloops.limits import check_count, check_divides, check_real
from latentloops.looping import PerStep
from latentloops.models.base import Looped, Prompt
from latentloops.models.checks import check_shapes, check_symbols, refuse_mask

BYTES = 256
MAX_CONTEXT = 8192
LONGEST = 5  # bytes in the longest n-gram


def norm(x: Tensor) -> Tensor:
    """Scale each vector to a root mean square of 1."""
    return F.rms_norm(x, x.shape[-1:], eps=1e-6)


def rotate(x: Tensor, turns: Tensor) -> Tensor:
    """Turn each pair of features by its token's angle, so that q · k depends on their distance."""
    (a, b), (cos, sin) = x.chunk(2, -1), turns.to(x.dtype).chunk(2, -1)
    return torch.cat([a * cos - b * sin, a * sin + b * cos], -1)


class Grams(nn.Module):
    """A vector for each byte, from the 2, 3, 4 and 5 bytes that end there.

    There are too many such n-grams to give each a row, so each is hashed to one of `rows`.
    """

    def __init__(self, rows: int, d_model: int) -> None:
        super().__init__()
        self.table = nn.Embedding(rows, max(d_model // (LONGEST - 1), 1))
        self.mix = nn.Linear((LONGEST - 1) * self.table.embedding_dim, d_model, bias=False)
        nn.init.normal_(self.table.weight, std=0.05)  # small, so that updates soon outweigh it

    def forward(self, text: Tensor) -> Tensor:
        row, found = text, []  # (batch, tokens)
        for _ in range(LONGEST - 1):
            text = F.pad(text, (1, -1))  # one byte further back
            row = (row * 257 + text + 1) % self.table.num_embeddings
            found.append(self.table(row))
        return self.mix(torch.cat(found, -1))


class ByteLayer(nn.Module):
    """Causal attention and an MLP on `(batch, tokens, d_model)`. It starts as the identity."""

    def __init__(self, d_model: int, heads: int, sharpness: float) -> None:
        super().__init__()
        self.heads, self.sharpness = heads, sharpness
        self.qkv = nn.Linear(d_model, 3 * d_model, bias=False)
        self.out = nn.Linear(d_model, d_model, bias=False)
        self.up = nn.Linear(d_model, 3 * d_model, bias=False)
        self.down = nn.Linear(3 * d_model, d_model, bias=False)
        self.blend = nn.Parameter(torch.full((d_model,), 0.5))
        nn.init.zeros_(self.out.weight)
        nn.init.zeros_(self.down.weight)

    def forward(self, x: Tensor, turns: Tensor) -> Tensor:
        return self.finish(x, attend(*self.project(x, turns), is_causal=True))

    def project(self, x: Tensor, turns: Tensor) -> tuple[Tensor, Tensor]:
        """Queries, and keys beside values, each `(batch, heads, tokens, features)`."""
        q, k, v = self.qkv(norm(x)).chunk(3, -1)
        # A key that describes the byte before lets one layer find what followed this byte last.
        k = k + self.blend.to(k.dtype) * (shift(k) - k)
        q, k, v = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in (q, k, v))
        q, k = (rotate(norm(part).to(v.dtype), turns) for part in (q, k))
        return self.sharpness * q, torch.cat([k, v], -1)

    def finish(self, x: Tensor, found: Tensor) -> Tensor:
        x = x + self.out(found.transpose(1, 2).flatten(2))  # the heads side by side
        hidden = self.up(norm(x)).relu()
        return x + self.down(hidden * hidden)


class ByteLoop(Looped):
    """`query` is `(batch, tokens)` bytes, at most `context`. Each gives logits for the next byte.

    `prelude`, `core` and `coda` count layers. Unless it is `tied`, each step has its own core.
    With `inject`, each step gets the prelude's output again. With a `rank`, each step has an
    adapter of its own, a linear map through that many features. `grams` is the size of a table of
    n-grams, best a prime. `sharpness` multiplies the scores of attention. The slowest pair of
    features in a query or a key turns by one radian in `slowest` bytes.
    """

    pipelined = False  # which decoder it needs
    reach = LONGEST
    norm = staticmethod(norm)

    def __init__(
        self,
        d_model: int = 128,
        heads: int = 4,
        steps: int = 4,
        context: int = 256,
        prelude: int = 1,
        core: int = 1,
        coda: int = 1,
        tied: bool = True,
        inject: bool = True,
        rank: int = 0,
        grams: int = 0,
        sharpness: float = 1.0,
        slowest: float = 2000.0,
    ) -> None:
        super().__init__(steps)
        check_divides("heads", heads, d_model)
        if d_model // heads % 2:
            raise ValueError(f"d_model / heads is {d_model // heads}; features turn in pairs")
        check_count("context", context, 2, MAX_CONTEXT)
        check_count("rank", rank, 0, d_model)
        check_count("grams", grams, 0, 2**20)
        check_real("sharpness", sharpness, 1e-3)
        check_real("slowest", slowest, 1)
        self.context, self.inject, self.heads, self.size = context, inject, heads, d_model // heads

        def layers(name: str, count: int, fewest: int) -> nn.ModuleList:
            check_count(name, count, fewest, 64)
            return nn.ModuleList(ByteLayer(d_model, heads, sharpness) for _ in range(count))

        def adapter() -> nn.Module:
            narrow, wide = nn.Linear(d_model, rank), nn.Linear(rank, d_model)
            nn.init.zeros_(wide.weight)
            return nn.Sequential(narrow, wide)

        self.embed = nn.Embedding(BYTES, d_model)
        self.grams = Grams(grams, d_model) if grams else None
        self.prelude = layers("prelude", prelude, 0)
        self.cores = PerStep(lambda: layers("core", core, 1), steps, tied)
        self.adapters = PerStep(adapter, steps, tied=False) if rank else None
        self.coda = layers("coda", coda, 0)
        self.head = nn.Linear(d_model, BYTES)
        nn.init.zeros_(self.head.weight)
        speeds = slowest ** -torch.linspace(0, 1, self.size // 2)  # radians a byte
        angles = torch.arange(context)[:, None] * speeds
        self.turns: Tensor  # (context, size)
        self.register_buffer("turns", torch.cat([angles.cos(), angles.sin()], -1), persistent=False)

    def checked(self, keys: Any, values: Any, query: Any, mask: Any) -> Prompt:
        keys, values, query, mask = super().checked(keys, values, query, mask)
        refuse_mask(mask)
        check_shapes("batch tokens", query=query)
        why = "latentloops.language scores a longer text in windows"
        check_count("the number of bytes", query.shape[1], 1, self.context, why)
        query = query if query.is_floating_point() else query.long()
        check_symbols(0, BYTES - 1, query=query)
        return keys, values, query, None

    def start(self, query: Tensor, memory: None) -> tuple[Tensor, Tensor]:
        x = norm(self.through(self.prelude, self.embedded(query)))
        return x, x

    def step(self, state: Tensor, inputs: Tensor, index: int) -> Tensor:
        return self.through(self.cores.at(index), self.enter(state, inputs, index))

    def decode(self, state: Tensor) -> Tensor:
        return self.head(norm(self.through(self.coda, state)))

    def embedded(self, text: Tensor) -> Tensor:
        return self.embed(text) + (0 if self.grams is None else self.grams(text))

    def enter(self, state: Tensor, inputs: Tensor, index: int) -> Tensor:
        """What a step does before its layers. It treats each byte on its own."""
        x = norm(state + inputs) if self.inject else state
        return x if self.adapters is None else x + self.adapters.at(index)(norm(x))

    def through(self, layers: Any, x: Tensor) -> Tensor:
        for layer in layers:
            x = layer(x, self.positions(x.shape[1]))
        return x

    def positions(self, count: int) -> Tensor:
        """The cosines and sines by which the first `count` bytes are turned."""
        return self.turns[:count]
