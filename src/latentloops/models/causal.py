"""Looped Transformers that predict the next token: the sequential design and the parallel one."""

from typing import Any

import torch
from torch import Tensor, nn

from latentloops.decoding import attend, shift
from latentloops.limits import MAX_STEPS, MAX_SYMBOLS, check_count
from latentloops.models.base import Looped, Prompt
from latentloops.models.checks import check_shapes, check_symbols, refuse_mask
from latentloops.models.transformer import Block

PERIODS = (4, 8, 16, 32)  # of the sinusoids that mark a token's position


class CausalLoop(Looped):
    """One causal block, applied `steps` times.

    Each demonstration, if there are any, is one token. `query`, `(batch, tokens)`, is the text
    after them, in the first `words` symbols. Every position gives logits for the next word.
    """

    pipelined = False  # which decoder it needs

    def __init__(
        self, d_model: int = 32, heads: int = 2, steps: int = 4, symbols: int = 18, words: int = 9
    ) -> None:
        super().__init__(steps)
        check_count("symbols", symbols, 2, MAX_SYMBOLS)
        check_count("words", words, 2, symbols)
        self.block = Block(d_model, heads)
        self.embed_key = nn.Embedding(symbols, d_model)
        self.embed_value = nn.Embedding(symbols, d_model)
        self.embed_word = nn.Embedding(words, d_model)
        self.place = nn.Linear(2 * len(PERIODS), d_model, bias=False)
        self.head = nn.Sequential(nn.LayerNorm(d_model), nn.Linear(d_model, words))
        self.size = d_model // heads
        self.embed_word.weight.data.copy_(self.embed_key.weight[:words])
        self.match_alike()

    def match_alike(self) -> None:
        """Start each head's keys equal to its queries, so that a word attends to its own link.

        From independent weights, training spends most of a short run finding the first lookup.
        """
        rows = self.block.qkv.get_parameter("1.weight").data.unflatten(0, (self.block.heads, -1))
        rows[:, : self.size] *= 2  # with the keys, this makes the first scores four times as sharp
        rows[:, self.size : 2 * self.size] = rows[:, : self.size]

    def checked(self, keys: Any, values: Any, query: Any, mask: Any) -> Prompt:
        keys, values, query, mask = super().checked(keys, values, query, mask)
        refuse_mask(mask)
        check_shapes("batch tokens", query=query)
        if keys.numel() or values.numel():
            check_shapes(f"{len(query)} shots, {len(query)} shots", keys=keys, values=values)
        check_symbols(0, self.embed_key.num_embeddings - 1, keys=keys, values=values)
        check_symbols(0, self.embed_word.num_embeddings - 1, query=query)
        return keys.long(), values.long(), query, None

    def write(self, keys: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
        return self.embed_key(keys) + self.embed_value(values)

    def start(self, query: Tensor, memory: Tensor) -> tuple[Tensor, Any]:
        x = self.tokens(query, memory)
        return x + self.positions(x.shape[1]), None

    def step(self, state: Tensor, inputs: Any, index: int) -> Tensor:
        """One layer on a whole text, `(batch, tokens, d_model)`."""
        q, kv, _ = self.project(state)  # (batch, heads, tokens, features)
        return self.finish(state, attend(q, kv, is_causal=True))

    def decode(self, state: Tensor) -> Tensor:
        return self.head(state)

    def tokens(self, query: Tensor, memory: Tensor) -> Tensor:
        """The embedded demonstrations and text, without their positions."""
        return torch.cat([memory, self.embed_word(query)], 1)

    def positions(self, count: int) -> Tensor:
        """The embeddings of the first `count` positions."""
        like = self.place.weight
        angles = 2 * torch.pi * torch.arange(count).to(like)[:, None] / like.new_tensor(PERIODS)
        return self.place(torch.cat([angles.sin(), angles.cos()], -1))

    def project(self, x: Tensor) -> tuple[Tensor, ...]:
        """The block up to attention: queries, keys beside values, and gate logits if it has any.

        Each is `(batch, heads, tokens, features)`.
        """
        heads = self.block.qkv(x).view(*x.shape[:2], self.block.heads, -1).transpose(1, 2)
        return heads.tensor_split((self.size, 3 * self.size), -1)

    def finish(self, x: Tensor, found: Tensor) -> Tensor:
        """The block after attention."""
        return self.block.finish(x, found.transpose(1, 2).flatten(2))


class ParallelLoop(CausalLoop):
    """Each step continues from the *previous* token's state, and only the first keeps a full cache.

    Later steps blend attention over the first step's keys and values with attention over their own
    last `window`.
    """

    pipelined = True

    def __init__(
        self,
        d_model: int = 32,
        heads: int = 2,
        steps: int = 4,
        symbols: int = 18,
        words: int = 9,
        window: int = 4,
    ) -> None:
        super().__init__(d_model, heads, steps, symbols, words)
        check_count("window", window, 1, MAX_STEPS)
        self.window = window
        self.gain = nn.Parameter(torch.full((d_model,), 0.5))
        self.block.qkv[1] = nn.Linear(d_model, 3 * d_model + heads)  # and a gate for each head
        self.match_alike()

    def start(self, query: Tensor, memory: Tensor) -> tuple[Tensor, Any]:
        embedded, _ = super().start(query, memory)
        return embedded, (embedded, self.project(embedded)[1])

    def step(self, state: Tensor, inputs: Any, index: int) -> Tensor:
        """One step on a whole text, `(batch, tokens, d_model)`."""
        embedded, shared = inputs  # x, and the first step's keys and values
        if index == 0:
            return super().step(embedded, None, index)
        x = embedded + self.gain * shift(state)  # token i gets token i − 1's state
        q, own, gate = self.project(x)  # (batch, heads, tokens, features)
        recent = self.window_mask(x)
        far = attend(q, shared, is_causal=True)
        near = attend(q, own, attn_mask=recent)
        return self.finish(x, near.lerp(far, gate.sigmoid()))  # g · far + (1 − g) · near

    def window_mask(self, x: Tensor) -> Tensor:
        """`(tokens, tokens)`: each token may read the last `window`, itself included."""
        return x.new_ones(x.shape[1], x.shape[1]).tril().triu(1 - self.window).bool()
