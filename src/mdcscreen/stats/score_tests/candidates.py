"""Which columns get the second stage: those whose first-stage p-value may be too small.

| Column | Refitted below |
|---|---|
| Any | 0.001 |
| The errors' variance depends on the covariates, or these explain enough to bias the score | 0.01 |
| A few rows dominate Q, or the covariates explain much of the column | 0.05 |

The thresholds trade time against the level of moderate p-values, which the `misspecified` and
`level` tables of `make calibration` measure.
"""

import numpy as np

from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.stats.null_model.fitted import FittedNullModel
from mdcscreen.stats.score_tests.forms import QuadraticForm
from mdcscreen.stats.score_tests.moments import MAX_CORRECTED_LOG_PVALUE

_FAR_TAIL_LOG_PVALUE = np.log(0.001)
_NEAR_TAIL_LOG_PVALUE = np.log(0.01)
# An excess kurtosis of this size changes a normal tail probability of 0.001 by about a tenth.
_MAX_TRUSTED_KURTOSIS = 0.02
# A bound on the bias of z, in standard errors (see `refit`). It is reached only if the residuals
# consist of misfit alone; half of it raises a tail probability of 0.01 by a fifth.
_MAX_TRUSTED_BIAS = 0.5
# The adjusted R² of an unrelated column on q terms has the standard deviation √(2q) / n.
_MIN_R_SQUARED_Z_SCORE = 3
_MAX_TRUSTED_R_SQUARED = 0.15


def compute_candidate_thresholds(
    null_model: FittedNullModel, form: QuadraticForm, column_indices: Indices
) -> Floats:
    """Compute the log p-value below which each of the columns `column_indices` is a candidate."""
    is_weighted = any(model.error_scale is not None for model in null_model.fitted_models)
    threshold = _NEAR_TAIL_LOG_PVALUE if is_weighted else _FAR_TAIL_LOG_PVALUE
    thresholds = np.full(len(column_indices), threshold)
    if null_model.basis and form.projected and form.projected.explained_fractions is not None:
        r_squared = form.projected.explained_fractions[column_indices]
        row_counts = form.kernel_sums.row_count[column_indices]
        standard_errors = np.sqrt(2 * null_model.basis.rank) / row_counts
        is_related = r_squared > _MIN_R_SQUARED_Z_SCORE * standard_errors
        may_be_biased = r_squared * np.sqrt(row_counts) > _MAX_TRUSTED_BIAS
        thresholds[is_related & may_be_biased] = _NEAR_TAIL_LOG_PVALUE
        thresholds[is_related & (r_squared > _MAX_TRUSTED_R_SQUARED)] = MAX_CORRECTED_LOG_PVALUE
    is_heavy_tailed = _bound_excess_kurtosis(form, column_indices) > _MAX_TRUSTED_KURTOSIS
    thresholds[is_heavy_tailed] = MAX_CORRECTED_LOG_PVALUE
    return thresholds


def _bound_excess_kurtosis(form: QuadraticForm, column_indices: Indices) -> Floats:
    """Bound the excess kurtosis of the linear statistics in Q, beyond that for a normal column."""
    kernel_sums = form.kernel_sums.take_columns(column_indices)
    residual_sums = form.residual_sums.take_columns(column_indices)
    trace = kernel_sums.trace
    if form.projected is not None:
        trace = form.projected.spectrum.trace[column_indices]
    column_excess = kernel_sums.diagonal_squares / trace**2 - 3 / kernel_sums.row_count
    squared_trace = residual_sums.trace**2
    error_kurtosis = residual_sums.row_count * residual_sums.diagonal_squares / squared_trace
    normal_kurtosis = 1 + 2 * residual_sums.square_trace / squared_trace
    return np.asarray(column_excess * np.abs(error_kurtosis - normal_kurtosis))
