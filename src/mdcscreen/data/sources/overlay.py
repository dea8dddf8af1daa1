"""A source with a few columns replaced, such as text columns by their codes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mdcscreen.data.sources.base import Source, TransformedSource
from mdcscreen.numerics.arrays import Floats, Indices


class OverlaySource(TransformedSource):
    """The columns of `base`, except at the keys of `replacements`, where `base` is never read."""

    def __init__(self, base: Source, replacements: Mapping[int, Floats]) -> None:
        super().__init__(base)
        self._replacements = replacements
        self._is_replaced = np.full(base.shape[1], False)
        self._is_replaced[list(replacements)] = True

    def read(self, start: int, stop: int) -> Any:
        if self._is_replaced[start:stop].any():
            return self.take(np.arange(start, stop))
        return self._base.read(start, stop)

    def take(self, column_indices: Indices) -> Floats:
        values = np.empty((self.shape[0], len(column_indices)), order="F")
        is_replaced = self._is_replaced[column_indices]
        values[:, ~is_replaced] = self._base.take(column_indices[~is_replaced])
        for output_index in np.flatnonzero(is_replaced):
            values[:, output_index] = self._replacements[column_indices[output_index]]
        return values
