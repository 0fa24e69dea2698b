"""A looped language model of Python source (chapter 21)."""

import lzma
import math
import time
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import ClassVar

import pandas as pd
import torch
import torch.nn.functional as F

from latentloops.evaluation import held_out
from latentloops.experiments.measurement import Materials, Measurement
from latentloops.language import ByteDecoder, bits_per_byte
from latentloops.models.text import ByteLoop
from latentloops.objectives import GrowingWindows, LastStep, LateSteps
from latentloops.streams import stream
from latentloops.tasks.source import (
    CLOSERS,
    CORPUS,
    MOST_HOPS,
    Assignments,
    Brackets,
    Source,
    labelled_mean,
    python_files,
)
from latentloops.training import Experiment, Recipe, Trial

TEXT = Experiment(
    Source(context=2048),
    ByteLoop,
    {"context": 2048, "heads": 2, "prelude": 2, "grams": 32749, "sharpness": 2.0, "slowest": 1e6},
    Recipe(
        epochs=49,
        batch_size=16,
        lr=6e-3,
        decay=0.6,
        weight_decay=0.1,
        beta2=0.95,
        optimizer="muon",
        objective=GrowingWindows(
            fewest=2, stages=((0, 16, 256), (1250, 8, 512), (3400, 3, 1024), (4500, 2, 2048))
        ),
    ),
    seeds=(0,),
)

_SOURCE, _BRACKETS = Source(context=192), Trial(Brackets(context=192))
_LOOP = Experiment(
    _SOURCE,
    ByteLoop,
    {**TEXT.options, "d_model": 64, "context": 192, "prelude": 1, "grams": 8191},
    replace(TEXT.recipe, epochs=8, batch_size=8, lr=1.2e-2, objective=LastStep()),
    seeds=(0, 1, 2),
    trials=(
        Trial(_SOURCE, episodes=1000),
        _BRACKETS,
        *(Trial(Assignments(hops), episodes=200) for hops in range(MOST_HOPS + 1)),
    ),
)
_THREE = {
    "once": _LOOP.vary(steps=1),
    "looped": _LOOP,
    "untied": _LOOP.vary(tied=False, inject=False),
}
_SMALL = {
    **{
        f"{name}-drilled": one.vary(
            drills=0.75, epochs=10, lr=1.5e-2, decay=0.3, trials=[*one.trials]
        )
        for name, one in _THREE.items()
    },
    **_THREE,
    "once-longer": _LOOP.vary(steps=1, epochs=13),  # within the time of the loop's 8
    "adapters": _LOOP.vary(rank=16),
    "every-step": _LOOP.vary(objective=LateSteps(4, 4, scored=4)),
}
EXPERIMENTS = {"text": TEXT} | {f"text-small/{name}": one for name, one in _SMALL.items()}


def passages(package: str, count: int, length: int) -> list[str]:
    """`length` characters from the middle of each of `count` files, chosen at random."""
    texts = [text.decode(errors="replace") for text in python_files(package).values()]
    texts = [text for text in texts if len(text) >= length]
    chosen = torch.randperm(len(texts), generator=stream("test"))[:count].tolist()
    return [texts[n][(len(texts[n]) - length) // 2 :][:length] for n in chosen]


@dataclass(frozen=True)
class OtherPackages(Measurement):
    """Bits a byte on packages of which the corpus bundles none, in the versions installed."""

    names: tuple[str, ...] = ("torch", "numpy", "pandas", "matplotlib", "sympy", "joblib")
    steps: tuple[int, ...] = (1, 2, 4, 8)
    files: int = 8
    length: int = 4000

    experiments: ClassVar[tuple[str, ...]] = ("text",)

    def take(self, given: Materials) -> pd.DataFrame:
        [model], rows = given.models["text"].values(), []
        for name in self.names:
            for file, text in enumerate(passages(name, self.files, self.length)):
                about = {"package": f"{name} {version(name).partition('+')[0]}", "file": file}
                about["xz"] = 8 * len(lzma.compress(text.encode())) / len(text.encode())
                for steps in self.steps:
                    rows.append(
                        {**about, "steps": steps, "bits": bits_per_byte(model, text, steps)}
                    )
        return pd.DataFrame(rows).round(3)

    def spot(self) -> "OtherPackages":
        return replace(self, names=("torch",), steps=(2,), files=1, length=1000)


@dataclass(frozen=True)
class EarlyExits(Measurement):
    """Cached decoding of passages of torch, with each of `settings`: the steps, and `settled`."""

    settings: tuple[tuple[int, float], ...] = (
        *((steps, 0.0) for steps in (1, 2, 3, 4)),
        *((4, settled) for settled in (0.1, 0.2, 0.3, 0.5)),
    )
    files: int = 12
    timed: bool = True

    experiments: ClassVar[tuple[str, ...]] = ("text",)

    def take(self, given: Materials) -> pd.DataFrame:
        [model], rows = given.models["text"].values(), []
        for text in passages("torch", self.files, 4000):
            known = [*text.encode()[:512]]
            for steps, settled in self.settings:  # in turn, so that a busy spell slows them all
                decoder, began = ByteDecoder(model, steps, settled), time.thread_time()
                logits = torch.stack([decoder.feed(byte) for byte in known[:-1]])
                ms = self.timed * 1000 * (time.thread_time() - began) / decoder.seen
                nats = F.cross_entropy(logits, model.tensor(known[1:])).item()
                rows.append((steps, settled, decoder.taken / decoder.seen, nats / math.log(2), ms))
        table = pd.DataFrame(rows, columns=["steps", "settled", "taken", "bits", "ms"])
        return table.groupby(["steps", "settled"], as_index=False).mean().round(3)

    def spot(self) -> "EarlyExits":
        return replace(self, settings=self.settings[-1:], files=1, timed=False)


@dataclass(frozen=True)
class AlwaysOneCloser(Measurement):
    """What a constant answer scores on the small models' test of brackets."""

    packages: ClassVar[tuple[str, ...]] = (CORPUS,)

    trial: Trial = _BRACKETS

    def take(self, given: Materials) -> pd.DataFrame:
        answer = held_out(self.trial.task, self.trial.episodes).answer
        shares = [labelled_mean(answer == byte, answer).mean().item() for byte in CLOSERS]
        return pd.DataFrame({"closer": [*CLOSERS.decode()], "accuracy": shares}).round(3)


MEASUREMENTS = {
    "text-scores/packages": OtherPackages(),
    "text-scores/exits": EarlyExits(),
    "closers/constant": AlwaysOneCloser(),
}
