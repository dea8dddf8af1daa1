"""Haploid variants, which PLINK's files store as homozygous diploid calls."""

from typing import Any

import numpy as np

from mdcscreen.data.sources.base import Source, TransformedSource, to_dense
from mdcscreen.numerics.arrays import Array, Floats, Indices


class HaploidSource(TransformedSource):
    """The allele counts of `base`, halved where the column mask `is_haploid` is true.

    In the columns of the mask `is_on_y`, the rows of the mask `is_female` are missing.
    """

    def __init__(self, base: Source, is_haploid: Array, is_on_y: Array, is_female: Array) -> None:
        super().__init__(base)
        self._is_haploid = is_haploid
        self._is_on_y = is_on_y
        self._is_female = is_female

    def read(self, start: int, stop: int) -> Any:
        span = self._base.read(start, stop)
        if not self._is_haploid[start:stop].any():
            return span
        return self._convert_counts(to_dense(span), slice(start, stop))

    def get_span_boundaries(self) -> Indices:
        """Split the spans where the ploidy changes, so that diploid variants stay packed."""
        change_indices = np.flatnonzero(np.diff(self._is_haploid)) + 1
        return np.union1d(self._base.get_span_boundaries(), change_indices)

    def take(self, column_indices: Indices) -> Floats:
        return self._convert_counts(self._base.take(column_indices), column_indices)

    def _convert_counts(self, counts: Array, columns: slice | Indices) -> Array:
        converted = counts * np.where(self._is_haploid[columns], np.float32(0.5), np.float32(1))
        converted[np.ix_(self._is_female, self._is_on_y[columns])] = np.nan
        return np.asarray(converted)
