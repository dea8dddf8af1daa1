"""In-memory copies of the candidate columns of X, which many responses share."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mdcscreen.data.dataset import Dataset
from mdcscreen.data.sources.base import Source
from mdcscreen.data.sources.copies import iter_column_copies
from mdcscreen.data.sources.memory import ArraySource
from mdcscreen.data.sources.sparse import create_sparse_source
from mdcscreen.numerics.arrays import Array, Indices

# The memory limit of one copy. A lower limit means more passes over the responses.
MAX_COPY_BYTES = 2**28


class CopiedColumns(NamedTuple):
    """Columns of X in their own dtype. Sparse columns stay sparse."""

    column_indices: Indices  # in X, ascending
    values: Any  # [row, column]
    levels: Mapping[int, Sequence[str]]  # of categorical columns, by index in X
    chromosomes: Array | None  # of every column of X

    def create_source(self) -> Source:
        """Wrap all copied columns."""
        is_sparse = hasattr(self.values, "nnz")
        return create_sparse_source(self.values) if is_sparse else ArraySource(self.values)

    def take_values(self, column_indices: Indices) -> Any:
        """Return the values of the copied columns that have these indices in X."""
        return self.values[:, self.column_indices.searchsorted(column_indices)]

    def to_dataset(self, column_indices: Indices, row_indices: Indices | None) -> Dataset:
        """Return these columns of X on `row_indices`, or on all rows if that is None."""
        values = self.take_values(column_indices)
        if row_indices is not None:
            values = values[row_indices]
        levels = {}
        if self.levels:
            levels = {
                position: self.levels[column_index]
                for position, column_index in enumerate(column_indices.tolist())
                if column_index in self.levels
            }
        annotations = {}
        if self.chromosomes is not None:
            annotations["chromosome"] = self.chromosomes[column_indices]
        return Dataset(ArraySource(values), levels=levels, annotations=annotations)


class CopiedColumnCache:
    """Copies columns of `data`, and retains the latest copy for later requests."""

    def __init__(self, data: Dataset) -> None:
        self.data = data
        self._latest_copy: CopiedColumns | None = None

    def iterate_copies(self, column_indices: Indices) -> Iterator[CopiedColumns]:
        """Yield copies that together hold the ascending `column_indices`, and possibly others."""
        if not len(column_indices):
            return
        if self._latest_copy and np.isin(column_indices, self._latest_copy.column_indices).all():
            yield self._latest_copy
            return
        chromosomes = self.data.annotations.get("chromosome")
        for indices, values in iter_column_copies(self.data.source, column_indices, MAX_COPY_BYTES):
            self._latest_copy = CopiedColumns(indices, values, self.data.levels, chromosomes)
            yield self._latest_copy
