"""Several sources concatenated by columns, such as one file for each chromosome."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mdcscreen.data.sources.base import Source
from mdcscreen.numerics.arrays import Floats, Indices


class ConcatenatedSource(Source):
    """The columns of `sources`, which have the same rows, in order."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources
        self._offsets = np.cumsum([0, *(source.shape[1] for source in sources)])
        self.shape = (sources[0].shape[0], int(self._offsets[-1]))
        self.is_io_bound = any(source.is_io_bound for source in sources)

    def read(self, start: int, stop: int) -> Any:
        source_index = int(np.searchsorted(self._offsets, start, side="right")) - 1
        offset, next_offset = self._offsets[source_index : source_index + 2].tolist()
        if stop > next_offset:
            return self.take(np.arange(start, stop))
        return self._sources[source_index].read(start - offset, stop - offset)

    def get_span_boundaries(self) -> Indices:
        boundaries = [
            source.get_span_boundaries() + offset
            for source, offset in zip(self._sources, self._offsets[:-1], strict=True)
        ]
        return np.unique(np.concatenate(boundaries))

    def take(self, column_indices: Indices) -> Floats:
        values = np.empty((self.shape[0], len(column_indices)), order="F")
        source_indices = np.searchsorted(self._offsets, column_indices, side="right") - 1
        for source_index in np.unique(source_indices):
            is_in_source = source_indices == source_index
            local_indices = column_indices[is_in_source] - self._offsets[source_index]
            values[:, is_in_source] = self._sources[source_index].take(local_indices)
        return values
