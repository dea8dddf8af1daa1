"""The sums of marker columns within each class."""

from typing import NamedTuple

import numpy as np

from mdcscreen.data.sources.base import to_dense
from mdcscreen.engine.each.columns import CopiedColumns
from mdcscreen.engine.each.mapping import ResponseMapper
from mdcscreen.engine.each.responses import ResponseSet
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.simd.jit import compiled


class ClassSums(NamedTuple):
    """Sums as [column, class]. Totals and nonzero counts are NaN for categorical columns."""

    column_indices: Indices  # in X, ascending
    row_counts: Floats  # of non-missing values
    totals: Floats
    nonzero_counts: Floats

    @np.errstate(all="ignore")
    def compute_fields(
        self, class_indices: Array, column_indices: Array, has_reference: bool
    ) -> dict[str, Array]:
        """Return each pair's mean and nonzero fraction, inside and outside its class.

        With `has_reference`, the last class is the reference, and only it counts as outside.
        """
        positions = np.searchsorted(self.column_indices, column_indices)

        def split_sums(sums: Floats) -> Floats:
            inside = sums[positions, class_indices]
            if has_reference:
                return np.array([inside, sums[positions, -1]])
            return np.array([inside, sums.sum(axis=1)[positions] - inside])

        row_counts = split_sums(self.row_counts)
        fields = {}
        fields["mean_in"], fields["mean_out"] = split_sums(self.totals) / row_counts
        fields["nonzero_in"], fields["nonzero_out"] = split_sums(self.nonzero_counts) / row_counts
        return fields


def compute_class_sums(
    responses: ResponseSet, mapper: ResponseMapper, column_indices: Indices
) -> ClassSums:
    """Sum the ascending `column_indices` of X within each class that `responses` marks."""
    class_count = len(responses) + (responses.reference is not None)
    class_codes = responses.class_codes
    if class_codes is None:  # The rows in which no indicator is 1 are the reference class.
        is_member = responses.table.source.read(0, len(responses)) == 1
        class_codes = np.where(is_member.any(axis=1), is_member.argmax(axis=1), len(responses))
    sums = np.zeros((3, len(column_indices), class_count))
    sums[0] = np.bincount(class_codes)
    for copy in mapper.iterate_copies(column_indices):
        positions = np.flatnonzero(np.isin(column_indices, copy.column_indices))
        _add_class_sums(copy, column_indices, positions, class_codes, sums)
    row_counts, totals, nonzero_counts = sums
    is_categorical = np.isin(column_indices, responses.inputs.data.categorical_column_indices)
    totals[is_categorical] = np.nan
    nonzero_counts[is_categorical] = np.nan
    return ClassSums(column_indices, row_counts, totals, nonzero_counts)


def _add_class_sums(
    copy: CopiedColumns,
    column_indices: Indices,
    positions: Indices,
    class_codes: Indices,
    sums: Floats,
) -> None:
    """Update [sum, column, class] `sums` for the `column_indices` at `positions`."""
    copy_positions = copy.column_indices.searchsorted(column_indices[positions])
    values = copy.values
    if hasattr(values, "nnz"):
        for position, copy_position in zip(positions, copy_positions, strict=True):
            entries = slice(*values.indptr[copy_position : copy_position + 2])
            _add_values(
                values.data[entries], values.indices[entries], class_codes, sums[:, position]
            )
        return
    row_indices = np.arange(len(class_codes), dtype=np.int32)
    for position, copy_position in zip(positions, copy_positions, strict=True):
        column = to_dense(values[:, copy_position]).astype(np.float64)
        _add_values(column, row_indices, class_codes, sums[:, position])


@compiled
def _add_values(values: Array, row_indices: Array, class_codes: Indices, sums: Floats) -> None:
    """Subtract missing values from the row counts, and add to the other two [sum, class] `sums`."""
    for position in range(len(values)):
        class_index = np.uintp(class_codes[np.uintp(row_indices[position])])
        value = values[position]
        if value == value:
            sums[1, class_index] += value
            sums[2, class_index] += value != 0
        else:
            sums[0, class_index] -= 1
