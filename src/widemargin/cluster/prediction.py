"""Predictions for a Dask collection, chunk by chunk and only when they are computed."""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np

from widemargin.cluster.chunks import blank_row, chunks_of
from widemargin.machine.arrays import Array
from widemargin.machine.threads import threads


def lazily(model: Any, method: str, X: Any) -> Any:
    """A Dask array of `model.method(chunk)`. The model is one task, so each worker gets it, and packs it, once."""
    import dask
    import dask.array as da

    chunks = chunks_of(X)
    empty = getattr(model, method)(blank_row(X))[:0]  # which also checks the features now, and not on the workers
    shared = dask.delayed(copy.copy(model), traverse=False)  # a copy, since the model may be fitted again meanwhile
    heights = [math.nan] * len(chunks) if hasattr(X, "columns") else X.chunks[0]
    apply = dask.delayed(predicted, pure=False)
    return da.concatenate(
        [
            da.from_delayed(apply(shared, method, chunk, empty), (height, *empty.shape[1:]), meta=empty)
            for chunk, height in zip(chunks, heights, strict=True)
        ]
    )


def predicted(model: Any, method: str, chunk: Any, empty: Array) -> Array:
    if not chunk.shape[0]:
        return empty
    with threads(1):  # Dask runs a chunk on each of its own
        return np.asarray(getattr(model, method)(chunk))
