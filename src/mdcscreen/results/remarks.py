"""Remarks on columns that reveal the response: as a copy of it, or by their missing values."""

import math
from collections.abc import Mapping

import numpy as np

from mdcscreen.data.inputs import Inputs
from mdcscreen.data.messages import format_names
from mdcscreen.methods.scorers.missingness import MISSINGNESS_ALPHA
from mdcscreen.numerics.arrays import Floats
from mdcscreen.stats.null_model.response import Response

# A monotone copy is reported if chance alone would produce one with less than this probability.
COPY_ALPHA = 0.01
# Heuristic: a copy that was rounded keeps at least this fraction of the distinct values.
MIN_DISTINCT_FRACTION = 0.9
# So many rows are compared first, which rules out almost every column without a full sort.
_PRECHECK_ROW_COUNT = 64


def describe_response_copies(
    inputs: Inputs, response: Response, top_columns: Mapping[int, Floats]
) -> list[str]:
    """Return a remark for each of `top_columns` that is an exact or monotone copy of a response."""
    remarks = []
    max_log_probability = math.log(COPY_ALPHA / 2 / inputs.data.shape[1])
    for index, x in top_columns.items():
        is_unordered = index in inputs.data.levels and bool(response.labels)
        qualifier = None
        candidates = response.observed if is_unordered else _select_candidates(x, response.observed)
        for y in candidates.T:
            if x[0] == y[0] and np.array_equal(x, y):
                qualifier = ""
                break
            if _is_recoding(x, y, is_unordered) and _compute_log_chance(x) < max_log_probability:
                qualifier = " under other labels" if is_unordered else " on a monotone scale"
        if qualifier is not None:
            name = inputs.data.get_column_name(index)
            remarks.append(
                f"The column {name!r} is a copy of the response{qualifier}; "
                "consider leaving it out."
            )
    return remarks


def describe_informative_missingness(inputs: Inputs, log_pvalues: Floats | None) -> list[str]:
    """Name the columns whose missingness is significant after Bonferroni's correction."""
    if log_pvalues is None:
        return []
    test_count = np.count_nonzero(~np.isnan(log_pvalues))
    column_indices = np.flatnonzero(log_pvalues < math.log(MISSINGNESS_ALPHA / test_count))
    if not len(column_indices):
        return []
    column_indices = column_indices[np.argsort(log_pvalues[column_indices], kind="stable")]
    names = format_names([inputs.data.get_column_name(index) for index in column_indices.tolist()])
    return [f"Missing values are tied to the response, which no score shows, in {names}."]


def _select_candidates(x: Floats, responses: Floats) -> Floats:
    """Return the columns of `responses` that do not both rise and fall with x in the first rows."""
    order = np.argsort(x[:_PRECHECK_ROW_COUNT])
    is_step = x[order[1:]] > x[order[:-1]]
    lower = responses[order[:-1][is_step]]
    upper = responses[order[1:][is_step]]
    has_both_directions = (upper > lower).any(axis=0) & (upper < lower).any(axis=0)
    return responses[:, ~has_both_directions]


def _is_recoding(x: Floats, y: Floats, is_unordered: bool) -> bool:
    """Return whether x is a monotone or, if `is_unordered`, any one-to-one function of y."""
    is_observed = ~np.isnan(x)
    x = x[is_observed]
    y = y[is_observed]
    fewer_count, more_count = sorted([len(np.unique(x)), len(np.unique(y))])
    if is_unordered:
        return len(np.unique(x * (y.max() + 1) + y)) == fewer_count
    return fewer_count >= MIN_DISTINCT_FRACTION * more_count and _is_monotone(x, y)


def _is_monotone(x: Floats, y: Floats) -> bool:
    """Return whether no two rows are ordered differently by y and by x, or by y and by -x."""
    for signed_x in x, -x:
        sorted_x = signed_x[np.lexsort([signed_x, y])]
        if not (sorted_x < np.fmax.accumulate(sorted_x)).any():
            return True
    return False


def _compute_log_chance(x: Floats) -> float:
    """Compute the log probability that a random order of x's non-missing values is sorted.

    For m values with the tie counts t_1, ..., t_k that is t_1! ... t_k! / m!.
    """
    _, tie_counts = np.unique(x[~np.isnan(x)], return_counts=True)
    log_tie_orders = sum(map(math.lgamma, (tie_counts[tie_counts > 1] + 1).tolist()))
    return log_tie_orders - math.lgamma(tie_counts.sum() + 1)
