"""A source in which given numbers, such as -999, denote missing values."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from mdcscreen.data.sources.base import Source, TransformedSource, to_dense
from mdcscreen.numerics.arrays import Array, Floats, Indices


def find_missing_codes(values: Array, missing_codes: Collection[float]) -> Array:
    """Return the mask of `values` that equal a code in double or in single precision."""
    codes = np.array(list(missing_codes), np.float64)
    with np.errstate(over="ignore"):
        rounded_codes = codes.astype(np.float32)
    return np.isin(values, np.union1d(codes, rounded_codes[np.isfinite(rounded_codes)]))


class MaskedSource(TransformedSource):
    """The columns of `base` with NaN for `missing_codes`, except those at `exempt_indices`."""

    def __init__(
        self, base: Source, missing_codes: Collection[float], exempt_indices: Iterable[int] = ()
    ) -> None:
        super().__init__(base)
        self._missing_codes = missing_codes
        self._is_masked = np.full(base.shape[1], True)
        self._is_masked[list(exempt_indices)] = False

    def read(self, start: int, stop: int) -> Any:
        span = self._base.read(start, stop)
        is_masked = self._is_masked[start:stop]
        if not hasattr(span, "nnz") or 0 in self._missing_codes or not is_masked.all():
            return self._mask(to_dense(span), is_masked)
        masked_span = span.copy()
        masked_span.sum_duplicates()
        masked_span.data = self._mask(masked_span.data, True)
        return masked_span

    def take(self, column_indices: Indices) -> Floats:
        return self._mask(self._base.take(column_indices), self._is_masked[column_indices])

    def _mask(self, values: Array, is_masked: Array | bool) -> Array:
        is_missing = find_missing_codes(values, self._missing_codes) & is_masked
        return np.where(is_missing, np.float32("nan"), values) if is_missing.any() else values
