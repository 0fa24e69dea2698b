"""Networks with different priors learn one task in turn, and vote on its answer."""

import time
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from joblib import Parallel, cpu_count, delayed

from latentloops.arc.canvas import canvases
from latentloops.arc.files import Prompt
from latentloops.arc.fitting import Learner, Prior
from latentloops.tasks.grid import Grid
from latentloops.training.sweeps import one_thread

PRIORS = (
    Prior(("mirrors", "shapes")),
    Prior(("mirrors", "shapes", "counts"), gated=True, name_all=True, steps=3),
    Prior(("distances",), gated=True),
    Prior(("shapes", "counts"), steps=3),
)
QUORUM, AGREED = 3, 0.9  # so many networks, and such a share of their votes, end the training
HOPELESS = 2.5  # a loss of about a dozen wrong cells in each demonstration


class Ballot(NamedTuple):
    answers: list[list[Grid]]  # for each query: by the mean of the views, and then by each view
    loss: float  # over the last updates
    updates: int
    seconds: float = 0.0  # of one core; only reported


class Verdict(NamedTuple):
    attempts: list[tuple[Grid, Grid]]
    agreement: float  # the first attempt's share of the votes, for the query where that is least


@dataclass(frozen=True)
class Committee:
    priors: tuple[Prior, ...] = PRIORS
    work: int = 2000  # for each network, in about milliseconds of a server's core
    updates: int | None = None  # the most for all networks together
    seed: int = 0  # of the first network; the others count on from it

    def learn(self, prompt: Prompt, workers: int = 1) -> list[Ballot]:
        """Train networks until the matter is settled. More `workers` change only the time."""
        ballots: list[Ballot] = []
        jobs = [delayed(self.ballot)(prompt, *job) for job in enumerate(self.plan(prompt))]
        for first in range(0, len(jobs), workers):
            for ballot in Parallel(workers)(jobs[first : first + workers]):
                ballots.append(ballot)
                if settled(ballots):
                    return ballots
        return ballots

    def learn_all(self, prompts: Sequence[Prompt]) -> Iterator[tuple[int, list[Ballot]]]:
        """Each prompt's position and ballots, as they are finished, on all cores."""
        if len(prompts) == 1:
            # A small task is done before workers could start. A huge one needs the memory.
            shared = 100 <= max(query.size for query in prompts[0].queries) <= 1024
            yield 0, self.learn(prompts[0], min(cpu_count(), len(self.priors)) if shared else 1)
        elif prompts:
            pool = Parallel(
                min(cpu_count(), len(prompts)), return_as="generator_unordered", batch_size=1
            )
            # joblib replaces a worker that has grown, as one does on a large task. Nothing is lost.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "A worker stopped while some jobs")
                yield from pool(delayed(self._numbered)(*job) for job in enumerate(prompts))

    def _numbered(self, position: int, prompt: Prompt) -> tuple[int, list[Ballot]]:
        return position, self.learn(prompt)

    def learner(self, prompt: Prompt, member: int) -> Learner:
        options, seed = canvases(prompt), self.seed + member
        return Learner(prompt, options[member % len(options)], self.priors[member], seed)

    def ballot(self, prompt: Prompt, member: int, updates: int) -> Ballot:
        began = time.process_time()
        with one_thread(), torch.enable_grad():
            learner = self.learner(prompt, member)
            losses = list(learner.train(updates))
            answers = [learner.answers(n) for n in range(len(prompt.shown), len(learner.grids))]
        return Ballot(answers, fmean(losses[-24:]), updates, time.process_time() - began)

    def plan(self, prompt: Prompt) -> list[int]:
        """The updates for each network. Under a cap, a few train fully rather than all a little."""
        lengths: list[int] = []
        for member in range(len(self.priors) if canvases(prompt) else 0):
            length = self.length(self.learner(prompt, member))
            left = length if self.updates is None else self.updates - sum(lengths)
            if left < (length / 2 if lengths else 1):
                break
            lengths.append(min(length, left))
        return lengths

    def length(self, learner: Learner) -> int:
        """The updates that `work` pays for. No clock is read, so a task always gets the same."""
        steps = learner.prior.steps - learner.prior.spare / 2  # on average
        sites = learner.sites if learner.prior.symmetric else 3 * learner.cells
        milliseconds = 0.9 + 0.33 * steps + (0.0002 + 0.0006 * steps) * sites
        least = self.work // 9  # with fewer, a large grid is not fitted at all
        most = self.work // 5 if len(learner.views) == 2 else self.work
        return int(np.clip(self.work / milliseconds, least, most))


def settled(ballots: Sequence[Ballot]) -> bool:
    """Do the networks so far agree, or did none of them come near the demonstrations?"""
    if len(ballots) >= 2 and min(ballot.loss for ballot in ballots) > HOPELESS:
        return True
    return sure(ballots)


def sure(ballots: Sequence[Ballot]) -> bool:
    return len(ballots) >= QUORUM and count(ballots).agreement >= AGREED


def count(ballots: Sequence[Ballot]) -> Verdict:
    """Whole grids are voted on. A network has 12 votes: 8 for its views, 4 for their mean."""
    attempts, shares = [], []
    for answers in zip(*(ballot.answers for ballot in ballots), strict=True):
        votes: Counter[tuple[tuple[int, ...], bytes]] = Counter()
        for mean, *views in answers:
            for grid in 4 * [mean] + 8 // len(views) * views:
                votes[grid.shape, grid.tobytes()] += 1
        top = votes.most_common(2)
        grids = [np.frombuffer(cells, np.int8).reshape(shape).copy() for (shape, cells), _ in top]
        attempts.append((grids[0], grids[-1]))
        shares.append(top[0][1] / votes.total())
    return Verdict(attempts, min(shares))
