"""The bytes of one package's Python source, and two tests of reasoning that look like it."""

import hashlib
import math
import random
import string
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from typing import ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from latentloops.limits import check_count, check_real
from latentloops.streams import between
from latentloops.tasks.base import IGNORED, Episodes, Task
from latentloops.tasks.splits import Dataset

CORPUS = "astropy"
OPENERS, CLOSERS = b"([{", b")]}"
MOST_HOPS, NAMES = 3, 20
PROGRAM = NAMES * len("a=7\n#a=7\n")  # bytes
SPLIT_OF_FILE = ("test", "validation", *["train"] * 18)  # 5%, 5% and 90% of the files


def python_files(name: str) -> dict[str, bytes]:
    """The `.py` files of an installed package, by path. The package is never imported."""
    paths = sorted(metadata.distribution(name).files or (), key=str)
    # A path that starts with `..` is a script, which names the interpreter that installed it.
    return {str(p): p.read_binary() for p in paths if p.suffix == ".py" and p.parts[0] != ".."}


@cache
def corpus(package: str, digest: str) -> dict[str, bytes]:
    """Each split's files, end to end. A file's contents decide its split, so copies share one."""
    name, _, wanted = package.partition("==")
    fix = f"run `pip install {package}`"
    try:
        found = metadata.version(name)
    except metadata.PackageNotFoundError:
        raise ValueError(f"the corpus is the source of {name}, which is missing; {fix}") from None
    if found != wanted:
        raise ValueError(f"the corpus is {package}, but version {found} is installed; {fix}")
    files = {hashlib.sha256(text).hexdigest(): text for text in python_files(name).values()}
    if (found := hashlib.sha256("".join(sorted(files)).encode()).hexdigest()[:16]) != digest:
        raise ValueError(
            f"the files of {package} have the digest {found!r}, and not {digest!r}; install it "
            "again, or give that digest to train on these files"
        )
    splits: dict[str, list[bytes]] = {split: [] for split in SPLIT_OF_FILE}
    for mark, text in sorted(files.items()):
        splits[SPLIT_OF_FILE[int(mark, 16) % len(SPLIT_OF_FILE)]].append(text)
    return {split: b"".join(texts) for split, texts in splits.items()}


def windows(text: bytes, context: int) -> Episodes:
    """The text cut into pieces of `context` bytes. Each byte's label is the next byte."""
    rows = torch.frombuffer(bytearray(text), dtype=torch.uint8).unfold(0, context + 1, context)
    return Episodes(query=rows[:, :-1], answer=rows[:, 1:].short())  # so that it can hold IGNORED


def labelled_mean(values: Tensor, answer: Tensor) -> Tensor:
    """Each episode's mean over the bytes that have a label."""
    labelled = answer != IGNORED
    return (values * labelled).sum(1) / labelled.sum(1)


@dataclass(frozen=True)
class Source(Dataset):
    """Windows of the source of `package`, split by file and scored in bits a byte.

    The share `drills` of the training windows is replaced by programs of `Assignments`.
    """

    metric: ClassVar[str] = "bits"
    together: ClassVar[int] = 16
    validation: ClassVar[int] = 8

    package: str = f"{CORPUS}==8.0.3"
    digest: str = "f06c87cc270e5c3e"  # of its files
    context: int = 256
    drills: float = 0.0

    def __post_init__(self) -> None:
        check_count("context", self.context, PROGRAM if self.drills else 2, 8192)
        check_real("drills", self.drills, 0, 1)

    def load(self) -> dict[str, Episodes]:
        texts = corpus(self.package, self.digest)
        return {split: windows(text, self.context) for split, text in texts.items()}

    def contents(self) -> dict[str, Episodes]:
        return {}  # `digest` stands for the files, so a stored run is found without them

    def augment(self, episodes: Episodes, generator: torch.Generator) -> Episodes:
        rows = torch.rand(len(episodes), generator=generator) < self.drills
        if rows.any():
            drills = Assignments(context=self.context).sample(int(rows.sum()), generator)
            episodes.query[rows], episodes.answer[rows] = drills.query, drills.answer
        return episodes

    def loss(self, output: Tensor, answer: Tensor) -> Tensor:
        logits = output.flatten(0, 1).float()  # (batch · tokens, 256)
        losses = F.cross_entropy(logits, answer.flatten().long(), reduction="none")
        return labelled_mean(losses.view_as(answer), answer)

    def score(self, output: Tensor, answer: Tensor) -> Tensor:
        return self.loss(output, answer) / math.log(2)


@dataclass(frozen=True)
class Brackets(Source):
    """Which of `)`, `]` and `}` comes next? Asked only where the last opener is of another kind."""

    metric: ClassVar[str] = "accuracy"

    def load(self) -> dict[str, Episodes]:
        found = super().load()
        for split in ("validation", "test"):
            asked = torch.tensor([far_closers(bytes(row)) for row in found[split].query.tolist()])
            asked = asked.roll(-1, 1)  # a byte is the label of the position before it
            answer = found[split].answer.masked_fill(~asked, IGNORED)
            found[split] = replace(found[split], answer=answer)[asked.any(1)]
        return found

    def score(self, output: Tensor, answer: Tensor) -> Tensor:
        return _right_among(CLOSERS, output, answer)


def far_closers(text: bytes) -> list[bool]:
    """True at each closing bracket that matches an earlier opener, but would not match the last."""
    unclosed, last, found = [], 0, []
    for byte in text:
        if byte in OPENERS:
            unclosed.append(last := CLOSERS[OPENERS.index(byte)])
        matched = byte in CLOSERS and bool(unclosed) and unclosed.pop() == byte
        found.append(matched and byte != last)
    return found


@dataclass(frozen=True)
class Assignments(Task):
    """Programs like `a=7`, `b=a`, `#b=7`, where `b` is one hop from its digit.

    Twenty names each get a digit or an earlier name, at most three hops from its digit. Then a
    comment gives each name's digit, and those are the labels. A later comment can be worked out
    from an earlier one. So with `hops` only the first is a label, and its name is that far away.
    """

    together: ClassVar[int] = 16

    hops: int | None = None
    context: int = PROGRAM

    def __post_init__(self) -> None:
        check_count("hops", 0 if self.hops is None else self.hops, 0, MOST_HOPS)
        check_count("context", self.context, PROGRAM, 8192)

    def sample(self, count: int, generator: torch.Generator) -> Episodes:
        chance = random.Random(between(0, 2**62, generator))
        texts, labels = [], torch.full((count, self.context), IGNORED, dtype=torch.int16).numpy()
        for row in labels:
            text, comments = _program(chance)
            while self.hops not in (None, comments[0].hops):
                text, comments = _program(chance)
            for comment in comments:
                text += f"#{comment.name}="
                if self.hops is None or comment is comments[0]:
                    row[len(text) - 1] = ord(comment.digit)
                text += f"{comment.digit}\n"
            texts.append(text.ljust(self.context, "\n"))
        query = torch.frombuffer(bytearray("".join(texts), "ascii"), dtype=torch.uint8)
        return Episodes(query=query.view(count, -1), answer=torch.from_numpy(labels))

    def loss(self, output: Tensor, answer: Tensor) -> Tensor:
        return Source().loss(output, answer)

    def score(self, output: Tensor, answer: Tensor) -> Tensor:
        return _right_among(string.digits.encode(), output, answer)


class _Variable(NamedTuple):
    name: str
    digit: str
    hops: int


def _program(chance: random.Random) -> tuple[str, list[_Variable]]:
    """The assignments, and their variables in a random order. The first four get digits."""
    text, known = "", list[_Variable]()
    for name in chance.sample(string.ascii_lowercase, NAMES):
        if len(known) >= 4 and chance.random() < 0.65:
            value, digit, hops = chance.choice([one for one in known if one.hops < MOST_HOPS])
            known.append(_Variable(name, digit, hops + 1))
        else:
            known.append(_Variable(name, value := chance.choice(string.digits), 0))
        text += f"{name}={value}\n"
    return text, chance.sample(known, NAMES)


def _right_among(choices: bytes, output: Tensor, answer: Tensor) -> Tensor:
    allowed = torch.tensor([*choices], device=output.device)
    return labelled_mean(allowed[output[..., allowed].argmax(-1)] == answer, answer)
