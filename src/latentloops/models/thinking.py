"""One Transformer, and four ways to give it more passes before it answers.

A step is one pass through the layers. The first reads the prompt, and is the same for all four, so
any of them with `steps=1` answers directly.
"""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from latentloops.limits import MAX_SYMBOLS, MAX_WIDTH, check_count
from latentloops.models.base import Looped, Prompt
from latentloops.models.checks import check_shapes, check_symbols, refuse_mask
from latentloops.models.transformer import Block


class Pass(NamedTuple):
    hidden: Tensor  # the last layer's output for the newest tokens, (batch, tokens, d_model)
    cache: tuple[Tensor, ...] = ()  # for each layer, (batch, 2, heads, all tokens, features)


class Thinker(Looped):
    """A token for each link, then one for each symbol of `query`: any goals, and last the start."""

    def __init__(
        self, d_model: int = 48, heads: int = 1, layers: int = 2, steps: int = 1, symbols: int = 32
    ) -> None:
        super().__init__(steps)
        check_count("d_model", d_model, 1, MAX_WIDTH)
        check_count("layers", layers, 1, 64)
        check_count("symbols", symbols, 2, MAX_SYMBOLS)
        self.embed = nn.Embedding(symbols, d_model)
        self.key, self.value, self.word, self.goal, self.out = (
            nn.Linear(d_model, d_model) for _ in range(5)
        )
        self.blocks = nn.ModuleList(Block(d_model, heads) for _ in range(layers))
        self.norm = nn.LayerNorm(d_model)

    def checked(self, keys: Any, values: Any, query: Any, mask: Any) -> Prompt:
        keys, values, query, mask = super().checked(keys, values, query, mask)
        refuse_mask(mask)
        query = query[:, None] if query.ndim == 1 else query
        check_shapes("batch links, batch links, batch n", keys=keys, values=values, query=query)
        check_symbols(0, self.embed.num_embeddings - 1, keys=keys, values=values, query=query)
        return keys, values, query, None

    def write(self, keys: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
        return self.key(self.embed(keys)) + self.value(self.embed(values))

    def start(self, query: Tensor, memory: Tensor) -> tuple[Pass, Tensor]:
        goals, start = self.goal(self.embed(query[:, :-1])), self.words(query[:, -1:])
        prompt = torch.cat([memory, goals, start], 1)
        return Pass(torch.zeros_like(prompt)), prompt

    def step(self, state: Pass, inputs: Tensor, index: int) -> Pass:
        if index == 0:
            return self.read(inputs, outputs=1)
        return self.read(self.next_token(state.hidden, index), state.cache)

    def next_token(self, hidden: Tensor, index: int) -> Tensor:
        """What to append, given the last output. Both are `(batch, 1, d_model)`."""
        raise ValueError("a plain Thinker answers directly; use steps=1, or one of its subclasses")

    def decode(self, state: Pass) -> Tensor:
        return self.logits(state.hidden[:, -1])

    def words(self, symbols: Tensor) -> Tensor:
        return self.word(self.embed(symbols))

    def logits(self, hidden: Tensor) -> Tensor:
        return self.out(hidden) @ self.embed.weight.T / hidden.shape[-1] ** 0.5

    def read(self, x: Tensor, cache: tuple[Tensor, ...] = (), outputs: int | None = None) -> Pass:
        """One pass. A prompt's tokens all see each other, and later ones see only what precedes.

        If only a prompt's last `outputs` are wanted, the last layer just caches the other tokens.
        """
        new, visible, kept = x.shape[1], None, []
        if cache and new > 1:
            old = cache[0].shape[3]
            visible = torch.ones(new, old + new, dtype=torch.bool, device=x.device).tril(old)
        for layer, block in enumerate(self.blocks):
            assert isinstance(block, Block)
            q, k, v = block.split(x)  # each (batch, heads, new, features)
            if outputs and block is self.blocks[-1]:
                x, q = x[:, -outputs:], q[:, :, -outputs:]
            pairs = torch.stack([k, v], 1)
            kept.append(torch.cat([cache[layer], pairs], 3) if cache else pairs)
            found = F.scaled_dot_product_attention(
                q, kept[-1][:, 0], kept[-1][:, 1], attn_mask=visible
            )
            x = block.finish(x, found.transpose(1, 2).flatten(2))
        return Pass(self.norm(x), tuple(kept))


class Written(Thinker):
    """A chain of thought: choose the likeliest symbol, and read it back."""

    def next_token(self, hidden: Tensor, index: int) -> Tensor:
        return self.words(self.logits(hidden).argmax(-1))


class Continuous(Thinker):
    """Coconut: read back the output itself, without choosing."""

    def next_token(self, hidden: Tensor, index: int) -> Tensor:
        return hidden


class Filler(Thinker):
    """Learned tokens, the same for every prompt. Past the trained count, the last repeats."""

    def __init__(
        self, d_model: int = 48, heads: int = 1, layers: int = 2, steps: int = 4, symbols: int = 32
    ) -> None:
        super().__init__(d_model, heads, layers, steps, symbols)
        self.dots = nn.Parameter(torch.randn(steps, d_model))

    def next_token(self, hidden: Tensor, index: int) -> Tensor:
        return self.dots[min(index, self.steps - 1)].expand_as(hidden)

    def forward(
        self,
        keys: Any = None,
        values: Any = None,
        query: Any = None,
        steps: int | None = None,
        mask: Any = None,
    ) -> Tensor:
        """No filler waits for another, so one pass reads them all, with the same result."""
        state = self.step(*self.begin(keys, values, query, mask), 0)
        dots = [self.next_token(state.hidden, n) for n in range(1, self.step_count(steps))]
        return self.decode(self.read(torch.cat(dots, 1), state.cache) if dots else state)


class Looping(Thinker):
    """Append nothing: read the whole prompt again, with each token's last output added to it."""

    def step(self, state: Pass, inputs: Tensor, index: int) -> Pass:
        return self.read(inputs + state.hidden)
