"""A subset of the rows and columns of another source, without a copy."""

from typing import Any

import numpy as np

from mdcscreen.data.sources.base import Source
from mdcscreen.numerics.arrays import Floats, Indices


class SubsetSource(Source):
    """The `row_indices`, in any order, and ascending `column_indices` of `base`. None is all."""

    def __init__(
        self, base: Source, row_indices: Indices | None, column_indices: Indices | None
    ) -> None:
        self._base = base
        self._row_indices = row_indices
        self._column_indices = (
            np.arange(base.shape[1]) if column_indices is None else column_indices
        )
        row_count = base.shape[0] if row_indices is None else len(row_indices)
        self.shape = (row_count, len(self._column_indices))
        self.is_io_bound = base.is_io_bound
        self.is_lazy = base.is_lazy

    def read(self, start: int, stop: int) -> Any:
        base_indices = self._column_indices[start:stop]
        span = self._base.read(int(base_indices[0]), int(base_indices[-1]) + 1)
        if span.shape[1] > len(base_indices):
            span = span[:, base_indices - base_indices[0]]
        return self._select_rows(span)

    def get_span_boundaries(self) -> Indices:
        return np.unique(np.searchsorted(self._column_indices, self._base.get_span_boundaries()))

    def take(self, column_indices: Indices) -> Floats:
        values: Floats = self._select_rows(self._base.take(self._column_indices[column_indices]))
        return values

    def _select_rows(self, values: Any) -> Any:
        return values if self._row_indices is None else values[self._row_indices]
