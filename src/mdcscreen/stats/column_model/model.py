"""Applying a design to blocks of columns: sums of squares, and changes between two classes."""

import math
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from mdcscreen.data.sources.base import to_dense
from mdcscreen.numerics.arrays import Array, Floats, compute_block_width
from mdcscreen.numerics.block import Block, SparseBlock
from mdcscreen.numerics.rounding import find_rounding_ranges
from mdcscreen.stats.column_model.design import Design
from mdcscreen.stats.column_model.prior import VariancePrior

# Sums of squares below this fraction of a column's squared range are rounding error.
MIN_RELATIVE_SQUARES = 1e-20
# Each class's total gets this many counts, so that a class without counts has a finite fold change.
PSEUDOCOUNT = 0.5


class ValueScale(Enum):
    """What X holds."""

    OTHER = auto()
    LOG_COUNTS = auto()  # log₂(count / size factor + 1)
    RAW_COUNTS = auto()


class SumsOfSquares(NamedTuple):
    """Each column's analysis of variance. The last axis of every field is the column."""

    means: Floats
    log_tested_squares: Floats  # [test, column]
    tested_df: Array  # [test, column]
    log_residual_squares: Floats
    residual_df: Array
    is_varying: Array  # whether the covariates leave any variation between the units


@dataclass(frozen=True, eq=False)
class ColumnModel:
    """What is needed to fit any column. Instances are picklable.

    Attributes
    ----------
    design
        None if only `mean_count` is needed.
    size_factors
        One for each row, for `ValueScale.RAW_COUNTS`.
    has_contrast
        Whether the design compares two classes.
    """

    design: Design | None
    scale: ValueScale = ValueScale.OTHER
    size_factors: Floats | None = None
    has_contrast: bool = False
    prior: VariancePrior = field(default_factory=VariancePrior)

    @np.errstate(all="ignore")
    def compute_sums_of_squares(self, block: Block) -> SumsOfSquares:
        """Fit the columns of `block`, which must not hold raw counts."""
        assert self.design
        unit_values = self._reduce_to_units(_get_matrix(block))
        batch_width = compute_block_width(self.design.unit_count)
        parts = [
            self._compute_batch_squares(to_dense(unit_values[:, start : start + batch_width]))
            for start in range(0, block.column_count, batch_width)
        ]
        return SumsOfSquares(*(np.concatenate(cells, -1) for cells in zip(*parts, strict=True)))

    @np.errstate(all="ignore")
    def compute_changes(self, block: Block) -> dict[str, Floats]:
        """Compute the table's fields for the columns of `block`, as second class against first."""
        matrix = _get_matrix(block)
        if self.scale is ValueScale.OTHER:
            return {"mean_difference": self._estimate_differences(self._reduce_to_units(matrix))}
        if self.scale is ValueScale.RAW_COUNTS:
            counts = self._reduce_to_units(matrix, self.size_factors)
        else:
            counts = self._reduce_to_units(np.expm1(matrix * math.log(2)))  # sparse stays sparse
        return {
            "log2_fold_change": self._estimate_log2_fold_changes(counts),
            "mean_count": _compute_column_means(counts),
        }

    def _estimate_differences(self, values: Any) -> Floats:
        if not self.has_contrast:
            return np.full(values.shape[1], np.nan)
        assert self.design
        model = self.design.model
        differences = np.asarray(model.last_coefficient_weights @ values)
        if isinstance(values, np.ndarray) and (is_incomplete := np.isnan(differences)).any():
            differences[is_incomplete] = model.fit_columns(
                values[:, is_incomplete]
            ).last_coefficients
        return differences

    def _estimate_log2_fold_changes(self, counts: Any) -> Floats:
        """Compute the log₂ ratio of the classes' weighted means of normalized `counts`.

        The least-squares difference w'x has weights that sum to 1 in the second class and to -1 in
        the first, and that balance the covariates. So a factor's multiplicative effects cancel from
        the ratio of the two sums, as in the Mantel-Haenszel rate ratio. A difference of mean logs
        would be biased towards 0 where counts are low.
        """
        if not self.has_contrast:
            return np.full(counts.shape[1], np.nan)
        assert self.design
        is_second = self.design.model.terms[:, -1:]
        first_means = self._estimate_differences(counts * (is_second - 1))
        second_means = self._estimate_differences(counts * is_second)
        # Both classes get the smaller one's offset, so that equal means give 0.
        smaller_fraction = min(is_second.mean(), 1 - is_second.mean())
        row_count = len(is_second if self.design.unit_indices is None else self.design.unit_indices)
        offset = PSEUDOCOUNT / (smaller_fraction * row_count)
        first_logs, second_logs = np.log2(np.maximum([first_means, second_means], 0) + offset)
        return np.asarray(second_logs - first_logs)

    def _compute_batch_squares(self, values: Floats) -> SumsOfSquares:
        assert self.design
        min_values = np.fmin.reduce(values)
        max_values = np.fmax.reduce(values)
        # Fitting values between 0 and 1 prevents overflow, and cancellation of a large offset.
        half_ranges = max_values / 2 - min_values / 2
        is_varying = (half_ranges > 0) & ~find_rounding_ranges(min_values, max_values)
        half_ranges[~is_varying] = 1
        scaled = (values / 2 - min_values / 2) / half_ranges
        fit = self.design.model.fit_columns(scaled)

        def unscale_log(squares: Floats) -> Floats:
            return np.asarray(np.log(squares) + 2 * np.log(half_ranges) + math.log(4))

        tests = self.design.tested_terms.values()
        tested_squares = np.array([fit.explained_squares[:, terms].sum(axis=1) for terms in tests])
        is_varying &= tested_squares[-1] + fit.residual_squares > MIN_RELATIVE_SQUARES
        return SumsOfSquares(
            means=2 * (min_values / 2 + half_ranges * _compute_column_means(scaled)),
            log_tested_squares=unscale_log(tested_squares),
            tested_df=np.array([fit.is_estimable[:, terms].sum(axis=1) for terms in tests]),
            log_residual_squares=unscale_log(np.fmax(fit.residual_squares, MIN_RELATIVE_SQUARES)),
            residual_df=fit.residual_df,
            is_varying=is_varying,
        )

    def _reduce_to_units(self, matrix: Any, row_sizes: Floats | None = None) -> Any:
        """Divide each unit's sum by the total of `row_sizes`, 1 by default, where observed."""
        unit_indices = self.design.unit_indices if self.design else None
        if unit_indices is None and row_sizes is None:
            return matrix
        from scipy.sparse import csc_array

        row_count = matrix.shape[0]
        row_sizes = np.ones(row_count) if row_sizes is None else row_sizes
        unit_indices = np.arange(row_count) if unit_indices is None else unit_indices

        def sum_rows(values: Any, weights: Floats) -> Any:
            return csc_array((weights, unit_indices, np.arange(row_count + 1))) @ values

        if not isinstance(matrix, np.ndarray):
            return sum_rows(matrix, 1 / np.bincount(unit_indices, row_sizes)[unit_indices])
        is_observed = ~np.isnan(matrix)
        sums = sum_rows(np.where(is_observed, matrix, 0), np.ones(row_count))
        return sums / sum_rows(is_observed, row_sizes)


def _get_matrix(block: Block) -> Any:
    """Return the block as a float64 [row, column] matrix, which is sparse if the block is."""
    if not isinstance(block, SparseBlock):
        return block.to_array().astype(np.float64, copy=False)
    from scipy.sparse import csc_array

    return csc_array(block.matrix, dtype=np.float64)


def _compute_column_means(matrix: Any) -> Floats:
    """Average the non-missing values of each column of a dense or sparse matrix."""
    means = np.asarray(matrix.mean(axis=0)).ravel()
    if (is_incomplete := np.isnan(means)).any():
        columns = matrix[:, is_incomplete]
        means[is_incomplete] = np.nansum(columns, axis=0) / (~np.isnan(columns)).sum(axis=0)
    return means
