"""Scoring and continuing text with a model of bytes, and short replies from a pretrained model."""

import math
import re
from collections.abc import Iterator
from itertools import chain, islice, takewhile
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from latentloops.decoding import Decoder, attend
from latentloops.limits import MAX_STEPS, check_count, check_real
from latentloops.streams import stream

ByteLoop = Any  # the model of `models.text`
NEWLINE = 10  # stands before every text, so that its first byte is predicted too

# Common nouns, each one token for most tokenisers: a two-digit number would be two.
_NOUNS = """
ant bag bed bee bell bird boat book box bread bus cake car cat chair city cloud coat corn cow
cup desk dog door duck egg farm fire fish flag fox frog game gate goat gold hat hill horse house
ice key king lake lamp leaf lion map milk moon nest pen pig rain ring road rock salt ship snow
star sun tree wolf
"""
WORDS = _NOUNS.split()


def first_word(reply: str) -> str:
    found = re.search(r"\w+", reply)
    return found[0].lower() if found else ""


@torch.no_grad()
def continuations(model: Any, prompts: list[list[int]]) -> torch.Tensor:
    """Two greedy tokens for each prompt. The examples that all prompts share are read once."""
    columns = zip(*(prompt[:-1] for prompt in prompts), strict=False)
    shared = [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]
    cache = model(torch.tensor([shared], device=model.device), logits_to_keep=1).cache
    cache.batch_repeat_interleave(len(prompts))
    longest = max(map(len, prompts))
    padded = [[*shared, *[-1] * (longest - len(p)), *p[len(shared) :]] for p in prompts]
    tokens = torch.tensor(padded, device=model.device)
    output = model.generate(
        tokens.clamp(min=0),
        attention_mask=(tokens >= 0).long(),
        cache=cache,
        max_new_tokens=2,
        do_sample=False,
    )
    return output[:, longest:]


def bits_per_byte(model: ByteLoop, text: str, steps: int | None = None) -> float:
    """The mean of −log₂ p(byte) over the UTF-8 bytes of `text`, which may have any length."""
    total, count = 0.0, 0
    for bits in surprises(model, text, steps):
        total, count = total + bits.sum().item(), count + len(bits)
    if not count:
        raise ValueError("the text is empty, so it has no bits a byte; give at least one character")
    return total / count


@torch.no_grad()
def surprises(model: ByteLoop, text: str, steps: int | None = None) -> Iterator[Tensor]:
    """The bits of each byte, a window at a time. Each window rereads half of the one before."""
    unread, window = _bytes_for(model, text), [NEWLINE]
    while fresh := [*islice(unread, model.context + 1 - len(window))]:
        known = model.tensor(window + fresh)
        logits = model(query=known[None, :-1], steps=steps)[0]  # (bytes, 256)
        nats = F.cross_entropy(logits.float(), known[1:], reduction="none")
        yield nats[-len(fresh) :] / math.log(2)
        window = (window + fresh)[-(model.context // 2 + 1) :]


def _bytes_for(model: ByteLoop, text: str) -> Iterator[int]:
    if not hasattr(model, "context"):
        raise ValueError(f'the model is a {type(model).__name__}; use one such as load("text")')
    if not isinstance(text, str):
        raise ValueError(f"text is of type {type(text).__name__}; use a str, as from read_text()")
    return chain.from_iterable(letter.encode("utf-8", "surrogatepass") for letter in text)


class ByteDecoder(Decoder):
    """Feeds a `ByteLoop` new bytes, with a cache for each layer of each step.

    A byte leaves the loop early once a step has moved its state by less than the share `settled`.
    Bytes that are fed together, as a prompt is, take one pass and leave together.
    """

    def __init__(self, model: ByteLoop, steps: int | None = None, settled: float = 0.0) -> None:
        check_real("settled", settled, 0)
        self.settled, self.taken = settled, 0  # `taken` counts the steps of all bytes so far
        self.text: list[int] = []
        super().__init__(model, 1, model.context, steps)

    def allocate(self, capacity: int) -> None:
        model = self.model
        self.stages = [model.prelude, *map(model.cores.at, range(self.steps)), model.coda]
        zeros, shape = self.places.new_zeros, (1, model.heads, capacity, 2 * model.size)
        self.caches = [zeros(len(layers), *shape) for layers in self.stages]
        # What each layer was given for the byte before, since a key is blended with that byte's.
        self.before = [zeros(len(layers), 1, 1, model.heads * model.size) for layers in self.stages]

    @torch.no_grad()
    def feed(self, *tokens: int) -> Tensor:  # type: ignore[override]
        """Take one byte or several, and return the 256 logits for the next."""
        model, new = self.model, slice(self.seen, self.seen + len(tokens))
        state = inputs = model.norm(self.through(0, self.admit(tokens)))
        for step in range(1, self.steps + 1):
            last, state = state, self.through(step, model.enter(state, inputs, step - 1))
            if self.settled and (state - last).norm() < self.settled * state.norm():
                break
        for skipped in range(step + 1, self.steps + 1):  # later bytes will look here
            self.caches[skipped][..., new, :] = self.caches[step][..., new, :]
            self.before[skipped].copy_(self.before[step])
        logits = model.head(model.norm(self.through(-1, state)))
        self.seen, self.taken = new.stop, self.taken + step * len(tokens)
        return logits[0, -1]

    def admit(self, tokens: tuple[int, ...]) -> Tensor:
        """Check and remember new bytes, and embed them. N-grams reach back into earlier ones."""
        if self.seen + len(tokens) > len(self.places):
            raise ValueError(f"the cache is full at {len(self.places)} bytes; feed a new decoder")
        check_count("the number of bytes", len(tokens), 1, len(self.places))
        for token in tokens:
            check_count("the byte", token, 0, 255)
        self.text = [*self.text[-self.model.reach :], *tokens]
        return self.model.embedded(self.model.tensor([self.text]))[:, -len(tokens) :]

    def through(self, stage: int, x: Tensor) -> Tensor:
        """Take new bytes, `(1, bytes, d_model)`, through the prelude, one step or the coda."""
        turns = F.pad(self.places[self.seen :][: x.shape[1]], (0, 0, 1, 0))  # a row for `before`
        parts = zip(self.stages[stage], self.caches[stage], self.before[stage], strict=True)
        for layer, cache, before in parts:
            q, kv = layer.project(torch.cat([before, x], 1), turns)
            before.copy_(x[:, -1:])
            x = layer.finish(x, self.read(cache, q[:, :, 1:], kv[:, :, 1:]))
        return x

    def read(self, cache: Tensor, q: Tensor, kv: Tensor) -> Tensor:
        if (count := q.shape[2]) == 1:
            return super().read(cache, q, kv)
        end = self.seen + count
        cache[:, :, self.seen : end] = kv
        visible = q.new_ones(count, end, dtype=torch.bool).tril(self.seen)
        return attend(q, cache[:, :, :end], attn_mask=visible)


def complete(
    model: ByteLoop,
    text: str,
    length: int = 200,
    steps: int | None = None,
    temperature: float = 0.0,
    seed: int = 0,
) -> str:
    """The next `length` bytes after `text`, each the likeliest unless there is a `temperature`.

    When the cache is full, it starts again from the last half of the context.
    """
    check_count("length", length, 1, MAX_STEPS)
    check_real("temperature", temperature, 0)
    noise, decoder = stream("noise", seed), ByteDecoder(model, steps)
    known = [NEWLINE, *_bytes_for(model, text)][-model.context :]
    unread = known.copy()
    for _ in range(length):
        if decoder.seen == model.context:
            decoder, unread = ByteDecoder(model, steps), known[-(model.context // 2) :]
        logits = decoder.feed(*unread).cpu()
        gumbel = -torch.empty(len(logits)).exponential_(generator=noise).log()
        unread = [int((logits + temperature * gumbel).argmax())]  # a draw from the softmax
        known += unread
    return bytes(known[-length:]).decode("utf-8", "replace")
