"""A source whose stored values are packed by a scale and an offset."""

from typing import Any

import numpy as np

from mdcscreen.data.sources.base import Source, TransformedSource, to_dense
from mdcscreen.numerics.arrays import Floats, Indices


class ScaledSource(TransformedSource):
    """The columns of `base`, times `scale`, plus `offset`."""

    def __init__(self, base: Source, scale: float, offset: float) -> None:
        super().__init__(base)
        self._scale = np.float64(scale)
        self._offset = np.float64(offset)

    def read(self, start: int, stop: int) -> Any:
        return to_dense(self._base.read(start, stop)) * self._scale + self._offset

    def take(self, column_indices: Indices) -> Floats:
        return self._base.take(column_indices) * self._scale + self._offset
