"""A source of counts that are divided by their rows' size factors."""

from typing import Any

import numpy as np

from mdcscreen.data.sources.base import Source, TransformedSource, to_dense
from mdcscreen.numerics.arrays import Array, Floats, Indices


class NormalizedSource(TransformedSource):
    """The columns of `base`, each row divided by its size factor. Sparse spans stay sparse.

    Parameters
    ----------
    base
        The counts.
    size_factors
        Shape (n,), positive.
    is_categorical
        Shape (p,). These columns hold codes, and are returned unchanged.
    """

    def __init__(self, base: Source, size_factors: Floats, is_categorical: Array) -> None:
        super().__init__(base)
        self.is_lazy = base.is_lazy
        self._size_factors = size_factors
        self._is_categorical = is_categorical

    def read(self, start: int, stop: int) -> Any:
        span = self._base.read(start, stop)
        if not hasattr(span, "nnz") or self._is_categorical[start:stop].any():
            values = span if self.is_lazy else to_dense(span)
            return self._transform_dense(values, np.arange(start, stop))
        span = span.astype(np.float64)  # a copy
        span.sum_duplicates()
        column_indices = np.repeat(np.arange(start, stop), np.diff(span.indptr))
        span.data = self._transform(span.data / self._size_factors[span.indices], column_indices)
        span.eliminate_zeros()
        return span

    def take(self, column_indices: Indices) -> Floats:
        values: Floats = self._transform_dense(self._base.take(column_indices), column_indices)
        return values

    def _transform_dense(self, counts: Any, column_indices: Indices) -> Any:
        values = self._transform(counts / self._size_factors[:, None], column_indices)
        is_categorical = self._is_categorical[column_indices]
        return np.where(is_categorical, counts, values) if is_categorical.any() else values

    def _transform(self, normalized_counts: Any, column_indices: Indices) -> Any:
        """Apply a function that maps 0 to 0. `column_indices` broadcasts against the counts."""
        return normalized_counts


class LogNormalizedSource(NormalizedSource):
    """log2(count / size factor + 1), and 0 throughout the columns where `is_zeroed` is true."""

    def __init__(
        self, base: Source, size_factors: Floats, is_categorical: Array, is_zeroed: Array
    ) -> None:
        super().__init__(base, size_factors, is_categorical)
        self._is_zeroed = is_zeroed

    def _transform(self, normalized_counts: Any, column_indices: Indices) -> Any:
        values = np.log2(normalized_counts + 1)
        is_zeroed = self._is_zeroed[column_indices]
        return np.where(is_zeroed, 0.0, values) if is_zeroed.any() else values
