"""Conversion of blocks from the rows of the data to the rows of the search's model."""

from dataclasses import dataclass

import numpy as np

from mdcscreen.engine.search.polynomials import CandidateColumns
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.block import Block

# Subject means are rounded to this many decimals of the column's range, so that subjects with the
# same values stay tied.
MEAN_DECIMALS = 10


@dataclass(frozen=True)
class RowArrangement:
    """Reorders rows by `row_order`, then aggregates them to one per subject. Either may be None."""

    row_order: Indices | None
    subjects: Indices | None

    def prepare_columns(
        self, block: Block, is_categorical: Array | bool, with_ranks: bool = True
    ) -> CandidateColumns:
        """Arrange the rows of `block`, and pass it to `CandidateColumns.from_block`."""
        if self.row_order is not None:
            values = block.tiles.values.take(self.row_order, 1)
            block = Block(block.tiles._replace(values=values), block.column_count)
        if self.subjects is not None:
            block = _aggregate_block(block, is_categorical, self.subjects)
        return CandidateColumns.from_block(block, is_categorical, with_ranks)


def _aggregate_block(block: Block, is_categorical: Array | bool, subjects: Indices) -> Block:
    """Give each subject its mean, or for a categorical column its most frequent level."""
    subject_count = int(subjects.max()) + 1
    categorical_mask = np.broadcast_to(is_categorical, block.column_count)
    aggregated_columns = []
    for column, has_levels in zip(block.to_array().T, categorical_mask, strict=True):
        aggregate = _find_modes if has_levels else _compute_scaled_means
        is_observed = ~np.isnan(column)
        aggregated = aggregate(column[is_observed], subjects[is_observed], subject_count)
        aggregated_columns.append(aggregated)
    return Block.from_array(np.transpose(aggregated_columns))


@np.errstate(invalid="ignore")
def _compute_scaled_means(values: Floats, subjects: Indices, subject_count: int) -> Floats:
    """Return each subject's mean of `values` scaled to [0, 1], or NaN if it has no rows."""
    halves = values / 2  # whose range cannot overflow
    if len(halves):
        halves = (halves - halves.min()) / (np.ptp(halves) or 1)
    sums = np.bincount(subjects, halves, subject_count)
    row_counts = np.bincount(subjects, minlength=subject_count)
    return np.asarray(np.round(sums / row_counts, MEAN_DECIMALS))


def _find_modes(codes: Floats, subjects: Indices, subject_count: int) -> Floats:
    (cell_subjects, cell_codes), counts = np.unique([subjects, codes], axis=1, return_counts=True)
    modes = np.full(subject_count, np.nan)
    order = np.argsort(counts, kind="stable")  # so that the most frequent code is assigned last
    modes[cell_subjects[order].astype(np.intp)] = cell_codes[order]
    return modes
