"""A kernel whose rows lie on the workers.

The dual solver runs unchanged on the driver, over a few numbers for each row. In a round it asks for the tile of a
working set, whose rows are fetched, and then for the products with the rows that moved, which are sent to the workers.
Once the active rows are so few that asking would take longer than computing, they are fetched too.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from widemargin.cluster import products
from widemargin.cluster.parts import Parts
from widemargin.cluster.products import Moves, Recipe
from widemargin.kernels.base import Kernel, Spans, Tiles, running_total
from widemargin.kernels.encoding import choose
from widemargin.kernels.fused import FusedKernel
from widemargin.kernels.layouts import Packed
from widemargin.machine.arrays import Array, Matrix

LATENCY = 2e8  # processor cycles: about what a round's two exchanges with the workers cost
MOST_HELD, HELD_SHARE = 2**16, 0.25  # the rows that the driver may hold to finish alone, and their share of all
MESSAGE_VALUES = 2**19
TASK_SOURCES, TASK_CYCLES = 2**14, 2**32  # a task that is over both would keep Ctrl-C waiting


class Held(NamedTuple):
    """The driver's copy of some rows, in rising order."""

    rows: Array
    matrix: Matrix
    kernel: FusedKernel


class ClusterKernel(Kernel):
    reentrant = False

    def __init__(self, parts: Parts, like: FusedKernel) -> None:
        """`like` is the kernel of a sample, which includes the longest row."""
        self.parts, self.dtype = parts, like.dtype
        if (norms := self.encode(like)) is None:
            stored = choose(like.table, like.function, like.dtype.name, whole=False)
            norms = self.encode(like := FusedKernel(like.function, like.table, like.dtype.name, stored))
        assert norms is not None
        self.cycles, self.definite, self.scale = like.cycles, like.definite, like.function.scale(norms)
        # A product is rounded once more, for its journey.
        self.error = like.error_for(norms) + np.finfo(self.dtype).eps / 2 * self.scale * self.scale.max()
        self.message_rows = max(1, int(MESSAGE_VALUES / max(like.table.row_length, 1)))
        self.most_held = min(MOST_HELD, HELD_SHARE * len(norms), 64 * self.message_rows)
        self.place = np.full(len(norms), -1)
        """Where each row is among those held, or −1."""
        self.held = Held(np.empty(0, np.int64), None, like)

    def encode(self, like: FusedKernel) -> Array | None:
        """Have the workers store their rows as `like` does. Returns the rows' norms, or None if they cannot."""
        parts, self.recipe = self.parts, Recipe(like.function, like.dtype.name, like.encoding)
        self.stored = parts.keep(parts.map(products.encode, parts.futures, parts.for_each(self.recipe)))
        norms = parts.gather(products.norms, self.stored)
        if any(each is None for each in norms):
            self.stored.clear()
            return None
        return np.concatenate(norms)

    def holds(self, rows: Array) -> bool:
        return bool(self.place[rows].min(initial=0) >= 0)

    def hold(self, rows: Array) -> None:
        rows = np.unique(rows)
        matrix = self.parts.fetch(rows)
        self.place[self.held.rows] = -1
        self.place[rows] = np.arange(len(rows))
        self.held = Held(rows, matrix, self.recipe.kernel(matrix))

    def among_held(self, spans: Spans, adding: bool) -> Spans:
        """The same spans, as places among the held rows. If any is missing, they join those or replace them."""
        positions = spans.positions()
        if not self.holds(rows := spans.rows[positions]):
            self.hold(np.concatenate([rows, self.held.rows]) if adding else rows)
        places = np.empty(positions.max(initial=0) + 1, np.int64)
        places[positions] = self.place[rows]
        return spans._replace(rows=places)

    def pack(self, columns: Spans) -> Packed:
        columns = self.among_held(columns, adding=False)
        return self.held.kernel.pack(columns)

    def fill(self, rows: Spans, packed: Packed, tiles: Tiles) -> None:
        rows = self.among_held(rows, adding=True)
        self.held.kernel.fill(rows, packed, tiles)

    def add_products(self, targets: Spans, sources: Spans, weights: Array, out: Array) -> None:
        into, used = positions_of(targets), sources.positions()
        targets, offsets = Spans.between(targets.rows[into], running_total(targets.sizes)), running_total(sources.sizes)
        if not len(targets.rows):
            return
        step = min(self.message_rows, max(TASK_SOURCES, int(TASK_CYCLES / (targets.sizes.max() * self.cycles))))
        for first in range(0, len(used), step):
            some = used[first : first + step]
            moves = self.moves(sources.rows[some], np.clip(offsets - first, 0, len(some)), weights[some])
            out[into] += self.here(targets, moves) if self.is_small(targets, moves) else self.on_workers(targets, moves)

    def moves(self, rows: Array, offsets: Array, weights: Array) -> Moves:
        matrix = self.held.matrix[self.place[rows]] if self.holds(rows) else self.parts.rows(rows)
        if self.recipe.function.name != "linear":
            return Moves(self.recipe, matrix, offsets, weights)
        # Each job's rows add up to a single one, w.
        jobs, adding = len(offsets) - 1, sp.csr_array((weights, np.arange(len(rows)), offsets))
        return Moves(self.recipe, adding @ matrix, np.arange(jobs + 1), np.ones(jobs))

    def is_small(self, targets: Spans, moves: Moves) -> bool:
        if len(targets.rows) > self.most_held or targets.sizes @ np.diff(moves.offsets) * self.cycles > LATENCY:
            return False
        return bool(len(self.held.rows) + np.count_nonzero(self.place[targets.rows] < 0) <= self.most_held)

    def here(self, targets: Spans, moves: Moves) -> Array:
        targets = self.among_held(targets, adding=True)
        return moves.products(self.held.kernel.encoded, targets)

    def on_workers(self, targets: Spans, moves: Moves) -> Array:
        """A bit for each row goes out, and a number for each target comes back."""
        parts, by_job = self.parts, np.split(targets.rows, targets.start[1:])
        wanted = np.zeros((len(by_job), len(self.place)), bool)
        for mask, rows in zip(wanted, by_job, strict=True):
            mask[rows] = True
        masks = np.split(wanted, parts.offsets[1:-1], axis=1)
        busy = [p for p, mask in enumerate(masks) if mask.any()]
        bits = [np.packbits(masks[p], axis=1) for p in busy]
        results = parts.gather(products.products, [self.stored[p] for p in busy], [moves] * len(busy), bits)
        sums = np.empty(wanted.shape, self.dtype)
        for p, result in zip(busy, results, strict=True):
            sums[:, parts.offsets[p] : parts.offsets[p + 1]][masks[p]] = result
        return np.concatenate([line[rows] for line, rows in zip(sums, by_job, strict=True)])


def positions_of(spans: Spans) -> Array | slice:
    return slice(spans.start[0], spans.stop[0]) if len(spans.start) == 1 else spans.positions()
