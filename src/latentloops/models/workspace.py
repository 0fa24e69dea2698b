"""The grid model: a fixed-size memory, and a workspace of one vector for each cell."""

from collections.abc import Iterable
from typing import NamedTuple, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from latentloops.hebbian import read, write
from latentloops.limits import MAX_STEPS, MAX_WIDTH, check_count
from latentloops.models.cells import CellLayer, Sight, normalise
from latentloops.models.gridded import Gridded, each_shot, one_hot
from latentloops.tasks.grid import COLOURS, OUTSIDE

NEURONS, RECORD = 16, 12  # rows in each table of the memory, and features stored in a row


class Puzzle(NamedTuple):
    """What stays fixed during the loop."""

    memory: Tensor  # (batch, tables, NEURONS, RECORD + COLOURS + 1)
    given: Tensor  # (batch, height, width, d_model), the query's features
    nearby: Tensor  # (batch, height, width, window, COLOURS), the query's colours around each cell
    inside: Tensor  # (batch, height, width), False on padding


class GridReasoner(Gridded):
    """Grids in, logits `(batch, height, width, 10)` out. A `window` of one row suits 1D puzzles."""

    def __init__(
        self,
        d_model: int = 48,
        steps: int = 8,
        window: tuple[int, int] = (3, 3),
        rays: int = 2,
        octaves: int = 0,
        heads: int = 2,
        tables: int = 3,
        depth: int = 2,
        forget: int | None = None,
    ) -> None:
        super().__init__(steps)
        check_count("d_model", d_model, 2, MAX_WIDTH)
        check_count("octaves", octaves, 0, 10)
        for name, count in {"rays": rays, "heads": heads, "tables": tables, "depth": depth}.items():
            check_count(name, count, 1, 64)
        if len(window) != 2 or any(side < 1 or side % 2 == 0 for side in window):
            raise ValueError(f"window is {window!r}; use an odd height and width, such as (3, 3)")
        if forget is not None:
            check_count("forget", forget, 1, MAX_STEPS)
        self.forget = forget
        self.window, area, both = window, window[0] * window[1], tables + 2
        shape = (d_model, window, rays, octaves, heads)
        self.see_input = nn.Linear(3 * area, d_model)
        self.see_output = nn.Linear(4 * area, d_model)
        self.readers = nn.ModuleList(CellLayer(*shape) for _ in range(depth))
        self.address = nn.Linear(d_model, tables * NEURONS)
        self.record = nn.Linear(d_model, both * (1 + RECORD))
        self.layer = CellLayer(*shape, recalled=(both * (RECORD + 1), both))
        self.choose = nn.Linear(d_model, self.layer.colours + 1 + area + 1)
        nn.init.zeros_(self.choose.weight)
        nn.init.zeros_(self.choose.bias)

    def write(self, keys: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
        """Read each demonstration on its own, and add what its cells record to the memory."""
        batch, shots = keys.shape[:2]
        keys, values = each_shot(keys, mask), each_shot(values, mask)
        inside = keys != OUTSIDE
        given, before = self._see(keys)
        after = self._nearby(values)
        planes = torch.stack([_centre(before), _centre(after)], -2)
        changes = [(after @ planes.mT).flatten(-2), after[..., 0], _same(before, _centre(after))]
        cells = given = given + self.see_output(torch.cat(changes, -1))
        for layer in cast(Iterable[CellLayer], self.readers):
            sights = layer.look(normalise(cells), planes, inside)
            cells, _ = layer.update(normalise(cells), planes, inside, sights, given)
        records = self.record(cells).unflatten(-1, (-1, 1 + RECORD))
        strength = (3 * records[..., :1]).sigmoid() * inside[..., None, None]
        colour = F.pad(planes[..., 1:, :], (0, 1), value=1).expand(*records.shape[:-1], -1)
        codes = strength * self._codes(cells, planes, sights[0])
        entries = torch.cat([records[..., 1:], colour], -1)
        return write(*(_by_table(x.unflatten(0, (batch, shots))) for x in (codes, entries)))

    def start(self, query: Tensor, memory: Tensor) -> tuple[Tensor, Puzzle]:
        """The first draft of the answer is the query."""
        given, nearby = self._see(query)
        state = torch.cat([normalise(given), 5 * _centre(nearby)], -1)
        return state, Puzzle(memory, given, nearby, query != OUTSIDE)

    def step(self, state: Tensor, inputs: Puzzle, index: int) -> Tensor:
        """Look around, ask the memory, update the features, and choose a colour to copy."""
        memory, given, nearby, inside = inputs
        cells, draft = state[..., :-COLOURS], state[..., -COLOURS:].softmax(-1)
        if self.forget and index % self.forget == 0:
            cells = normalise(given)
        planes = torch.stack([_centre(nearby), draft], -2)
        sights = self.layer.look(cells, planes, inside)
        sights.append(recall(self._codes(cells, planes, sights[0]), memory))
        cells, colours = self.layer.update(cells, planes, inside, sights, given)
        colours = torch.cat([colours, nearby], -2)
        votes = 4 * self.choose(cells)
        logits = (votes[..., 1:, None] * colours).sum(-2) + F.pad(votes[..., :1], (0, COLOURS - 1))
        return torch.cat([cells, logits + 2 * _centre(nearby)], -1)

    def decode(self, state: Tensor) -> Tensor:
        return state[..., -COLOURS:]

    def _codes(self, cells: Tensor, planes: Tensor, attended: Sight) -> Tensor:
        """A cell's address in each table: by features, by its colour, by one it attends to."""
        by_features = (2 * self.address(cells)).unflatten(-1, (-1, NEURONS)).softmax(-1)
        by_colour = torch.stack([planes[..., 0, :], attended.colours[..., 0, :]], -2)
        return torch.cat([by_features, F.pad(by_colour, (0, NEURONS - COLOURS))], -2)

    def _see(self, grids: Tensor) -> tuple[Tensor, Tensor]:
        """Colour-blind features of each cell's window, and the window's colours."""
        nearby = self._nearby(grids)
        facts = [_same(nearby, _centre(nearby)), nearby[..., 0], 1 - nearby.sum(-1)]
        return self.see_input(torch.cat(facts, -1)), nearby

    def _nearby(self, grids: Tensor) -> Tensor:
        """One-hot colours of each cell's window. A place outside the grid has no colour."""
        high, wide = self.window
        padded = F.pad(grids, (wide // 2, wide // 2, high // 2, high // 2), value=OUTSIDE)
        return one_hot(padded.unfold(1, high, 1).unfold(2, wide, 1).flatten(-2))


def recall(codes: Tensor, memory: Tensor) -> Sight:
    """The mean of what was written at each cell's addresses. The last entry counts the writes."""
    found = read(_by_table(codes), memory).transpose(1, 2).unflatten(1, codes.shape[1:3])
    features, colours, seen = (found / (found[..., -1:] + 0.01)).split([RECORD, COLOURS, 1], -1)
    return Sight(torch.cat([features, seen], -1).flatten(3), colours)


def _by_table(x: Tensor) -> Tensor:
    """`(batch, ..., tables, n)` to `(batch, tables, cells, n)`."""
    return x.flatten(1, -3).transpose(1, 2)


def _centre(nearby: Tensor) -> Tensor:
    return nearby[..., nearby.shape[-2] // 2, :]


def _same(colours: Tensor, colour: Tensor) -> Tensor:
    return (colours * colour[..., None, :]).sum(-1)
