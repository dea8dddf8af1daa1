"""NumPy arrays, masked or not."""

from typing import Any

import numpy as np

from mdcscreen.data.sources.base import Source, make_span_boundaries, to_dense
from mdcscreen.numerics.arrays import Floats, Indices, compute_packed_block_width


class ArraySource(Source):
    """The columns of a two-dimensional array, as views of it."""

    has_mergeable_spans = True

    def __init__(self, array: Any) -> None:
        self.array = array
        self.shape = (array.shape[0], array.shape[1])

    def read(self, start: int, stop: int) -> Any:
        return self.array[:, start:stop]

    def get_span_boundaries(self) -> Indices:
        boundaries = super().get_span_boundaries()
        if not isinstance(self.array, np.ndarray) or self.array.itemsize > 1:
            return boundaries
        # One-byte values may be genotypes, which are packed, so their spans are wider.
        row_count, column_count = self.shape
        quarter_width = column_count // 32 * 8  # in whole tiles of 8, so that threads can share
        packed_width = min(compute_packed_block_width(row_count), quarter_width)
        return make_span_boundaries(column_count, max(packed_width, int(boundaries[1])))

    def take(self, column_indices: Indices) -> Floats:
        # Fancy indexing traverses one column at a time, and so rereads a row-major array.
        if isinstance(self.array, np.ndarray) and self.array.flags.c_contiguous:
            values = self.array.take(column_indices, axis=1)
        else:
            values = self.array[:, column_indices]
        return np.asarray(to_dense(values), dtype=np.float64)
