"""Dask arrays."""

from typing import Any

import numpy as np

from mdcscreen.data.sources.base import make_span_boundaries
from mdcscreen.data.sources.memory import ArraySource
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Indices

# A span contains every row, so the chunks of a tall array are split to bound a worker's memory.
_MAX_SPAN_BYTES = 2**28


class DaskSource(ArraySource):
    """The columns of a Dask array, which stay lazy until a worker needs them."""

    is_lazy = True
    has_mergeable_spans = False

    def __init__(self, array: Any) -> None:
        if np.isnan(array.shape).any():
            raise InputError(
                "the Dask array's shape is unknown; call X.compute_chunk_sizes() first"
            )
        super().__init__(array)

    def get_span_boundaries(self) -> Indices:
        row_count, column_count = self.shape
        max_width = max(_MAX_SPAN_BYTES // (row_count * self.array.dtype.itemsize), 1)
        chunk_boundaries = np.unique(np.cumsum([0, *self.array.chunks[1]]))
        if np.diff(chunk_boundaries).max() <= max_width:
            return chunk_boundaries
        return np.union1d(chunk_boundaries, make_span_boundaries(column_count, max_width))
