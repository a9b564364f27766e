"""`--scheduler`: the job of `train` and `tune`, with its rows left on the workers."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np

from widemargin.cli.learning.job import Job
from widemargin.machine.arrays import Matrix
from widemargin.persistence.features import Columns, Features, mean_and_spread
from widemargin.persistence.rows import Rows

SLAB_VALUES = 2**23
META = np.empty((0, 0))


class ClusterJob(Job):
    """`raw` is a Dask array."""

    @staticmethod
    def parse(features: Features, rows: Rows) -> Matrix:
        assert isinstance(features, Columns)
        table, width = rows.table, len(features.numbers) + len(features.categories)
        futures = table.client.map(features.parse, table.futures, pure=False)
        pairs = zip(futures, table.files, strict=True)
        return da.concatenate([da.from_delayed(future, (len(file), width), meta=META) for future, file in pairs])

    def in_memory(self) -> Job:
        return Job(**vars(replace(self, raw=self.raw.compute())))

    def fitted_features(self) -> Features:
        """Each task takes all the rows of a few columns."""
        assert isinstance(self.features, Columns)
        width = len(self.features.numbers)
        edges = [*range(0, max(width, 1), max(1, SLAB_VALUES // len(self.truth))), width]
        found = dask.compute(*(dask.delayed(mean_and_spread)(self.raw[:, a:b]) for a, b in pairwise(edges)))
        return self.features.with_moments(*np.concatenate(found, axis=1))

    def encoded(self, features: Features) -> Any:
        return self.raw.map_blocks(features.encode, chunks=(self.raw.chunks[0], (features.width,)), meta=META)
