"""Two pretrained models at other loop counts than their own (chapter 21)."""

import re
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import pandas as pd
import torch

from latentloops.evaluation import evaluate
from latentloops.experiments.measurement import Materials, Measurement
from latentloops.models.retrofit import Retrofitted
from latentloops.objectives import LastStep
from latentloops.streams import between, stream
from latentloops.tasks.base import Episodes
from latentloops.tasks.source import CORPUS, Source, corpus
from latentloops.training import Recipe, fit

NEEDS = ("transformers", CORPUS)


def sentences(source: Source, split: str) -> list[str]:
    """The corpus's plain English, from its comments and docstrings: 6 to 40 words, and no code."""
    text = re.sub(r"[\s#]+", " ", corpus(source.package, source.digest)[split].decode())
    found = re.findall(r'(?<=[."])\s?([A-Z][a-z]*,?(?: [A-Za-z-]+,?){5,39}\.)[ "]', text)
    return [*dict.fromkeys(found)]


@dataclass(frozen=True)
class Prose(Source):
    """Those sentences, in the tokens of a pretrained model. The score is bits a token."""

    validation: ClassVar[int] = 4
    together: ClassVar[int] = 4

    context: int = 64
    tokenizer: str = "distilbert/distilgpt2"

    def load(self) -> dict[str, Episodes]:
        from transformers import AutoTokenizer

        encode, found = AutoTokenizer.from_pretrained(self.tokenizer), {}
        for split in ("train", "validation", "test"):
            tokens = encode(" ".join(sentences(self, split)), verbose=False).input_ids
            rows = torch.tensor(tokens).unfold(0, self.context + 1, self.context)
            found[split] = Episodes(query=rows[:, :-1], answer=rows[:, 1:])
        return found


@dataclass(frozen=True)
class MaskedWords(Measurement):
    """How many hidden tokens ALBERT restores after each count of steps. A sentence hides one."""

    packages: ClassVar[tuple[str, ...]] = NEEDS

    model: str = "albert/albert-base-v1"
    steps: tuple[int, ...] = (1, 2, 4, 6, 8, 10, 12, 14, 16, 20, 24, 32, 48)
    count: int = 200

    @torch.no_grad()
    def take(self, given: Materials) -> pd.DataFrame:
        from transformers import AutoModelForMaskedLM, AutoTokenizer

        encode, chance = AutoTokenizer.from_pretrained(self.model), stream("test")
        model: Any = AutoModelForMaskedLM.from_pretrained(self.model).to(given.device)
        model.config.num_hidden_layers = max(self.steps)  # all of them are the same layer
        # The checkpoint has zeros under the second name, and transformers 5 would use those.
        model.predictions.decoder.bias = model.predictions.bias
        right = []
        for sentence in sentences(Source(), "train")[: self.count]:
            tokens = encode(sentence, return_tensors="pt").input_ids.to(given.device)
            place = between(1, tokens.shape[1] - 3, chance)  # not the marks or the full stop
            answer, tokens[0, place] = int(tokens[0, place]), encode.mask_token_id
            states = model.albert(tokens, output_hidden_states=True).hidden_states
            logits = model.predictions(torch.stack([states[n][0, place] for n in self.steps]))
            right.append(logits.argmax(-1) == answer)
        hits = torch.stack(right).sum(0).tolist()
        return pd.DataFrame({"steps": self.steps, "right": hits, "sentences": len(right)})

    def spot(self) -> "MaskedWords":
        return replace(self, steps=(4, 12), count=8)


@dataclass(frozen=True)
class Retrofit(Measurement):
    """distilgpt2 with its middle two layers looped, after training with 1 to `trained` steps."""

    packages: ClassVar[tuple[str, ...]] = NEEDS
    trains = True

    trained: int = 0  # none at all
    steps: tuple[int, ...] = (1, 2, 4, 8)
    windows: int = 32
    recipe: Recipe = Recipe(1, 4, lr=1e-4, warmup=10, objective=LastStep(fewest=1))  # noqa: RUF009

    def take(self, given: Materials) -> pd.DataFrame:
        from transformers import AutoModelForCausalLM

        task = Prose()
        network: Any = AutoModelForCausalLM.from_pretrained(task.tokenizer).to(given.device)
        model = Retrofitted(network, network.transformer.h, slice(2, 4), self.trained or 1)
        if self.trained:
            fit(model, task, self.recipe, given.seed)
        return evaluate(model, task, self.steps, self.windows)[["steps", "bits"]].round(3)

    def spot(self) -> "Retrofit":
        return replace(self, trained=0, steps=(2,), windows=2)


MEASUREMENTS = {
    "pretrained/albert": MaskedWords(),
    "pretrained/before": Retrofit(),
    "pretrained/trained-once": Retrofit(trained=1),
    "pretrained/trained-looped": Retrofit(trained=4),
}
