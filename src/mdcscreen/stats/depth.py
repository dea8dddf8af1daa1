"""Whether the depth of a count table differs with the response.

Each response divides the rows into groups: its classes, its few distinct values, or its quartiles.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from mdcscreen.data.labels import encode_labels
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.ranks import compute_mid_ranks
from mdcscreen.stats.null_model.independent import fit_independent_model

_MAX_DISTINCT_VALUE_GROUPS = 10
_QUANTILE_GROUP_COUNT = 4

# After scaling, a low count still shifts by c standard deviations per unit of log depth, through
# its zeros and its variance. Its test then has a noncentrality of c² times the between-group sum of
# squares of log depth. With c below 1, this bound keeps that small. A heuristic.
_MAX_HARMLESS_SUM_OF_SQUARES = 0.5
# The usual rule for treating a Poisson count as continuous.
MIN_EXPECTED_COUNT = 5
# A group's depth is this quantile of its size factors, so that one failed sample does not set it.
_GROUP_DEPTH_QUANTILE = 0.25

# Totals are associated with a response if the ratio of the extreme groups' geometric means is at
# least the first number, with a p-value below the second. The second row serves small samples.
# Heuristics that trade missed confounding against needless refusals.
_ASSOCIATION_THRESHOLDS = ((1.1, 0.01), (1.5, 0.05))


class _GroupComparison(NamedTuple):
    """A one-way analysis of variance."""

    mean_range: float
    between_sum_of_squares: float
    within_sum_of_squares: float
    between_df: int
    within_df: int

    def compute_pvalue(self) -> float:
        from scipy.special import betainc

        if not (self.between_sum_of_squares and self.between_df and self.within_df):
            return 1.0
        total = self.between_sum_of_squares + self.within_sum_of_squares
        within_fraction = self.within_sum_of_squares / total
        return float(betainc(self.within_df / 2, self.between_df / 2, within_fraction))


def assign_response_groups(values: Array, are_classes: bool = False) -> Indices:
    """Return each row's group code, from 0, or -1 where `values` is missing."""
    levels, codes = encode_labels(values)
    is_observed = codes >= 0
    row_count = int(np.count_nonzero(is_observed))
    max_level_count = row_count // 2
    if not are_classes and values.dtype != object:
        max_level_count = min(max_level_count, _MAX_DISTINCT_VALUE_GROUPS)
    if len(levels) <= max(max_level_count, 2):
        return codes
    ranks = compute_mid_ranks(codes[is_observed])
    group_count = max(min(_QUANTILE_GROUP_COUNT, row_count // 3), 2)
    quantile_codes = (ranks - ranks.min()) * group_count // (np.ptp(ranks) + 1)
    codes[is_observed] = encode_labels(quantile_codes)[1]
    return codes


def compute_min_mean_count(size_factors: Floats, groupings: Iterable[Indices]) -> float:
    """Compute the mean normalized count below which a column would show the depth.

    It is 0 unless depth differs between the groups of one of `groupings`. Otherwise it gives an
    expected count of `MIN_EXPECTED_COUNT` in the shallowest group.
    """
    log_factors = np.log(size_factors)
    group_depths = [
        np.quantile(size_factors[codes == code], _GROUP_DEPTH_QUANTILE)
        for codes in groupings
        if _compare_groups(log_factors, codes).between_sum_of_squares > _MAX_HARMLESS_SUM_OF_SQUARES
        for code in range(codes.max() + 1)
    ]
    return float(MIN_EXPECTED_COUNT / min(group_depths, default=np.inf))


def find_depth_association(
    totals: Floats,
    groupings: Sequence[Indices],
    covariates: Mapping[str, Array],
    subjects: Indices | None,
) -> tuple[int, float] | None:
    """Find a grouping with which `totals` are associated, both alone and given `covariates`.

    Returns its index and the ratio of its extreme groups' totals, or None. P-values count
    `subjects`, and have Bonferroni's correction for the number of groupings.
    """
    log_totals = np.log1p(totals)
    get_residuals = cache(partial(_residualize_depth, log_totals, covariates))
    for index, codes in enumerate(groupings):
        comparison = _compare_groups(log_totals, codes, subjects)
        if not _is_associated(comparison, len(groupings)):
            continue
        if _is_associated(_compare_groups(get_residuals(), codes, subjects), len(groupings)):
            return index, float(np.exp(comparison.mean_range))
    return None


def _is_associated(comparison: _GroupComparison, test_count: int) -> bool:
    return any(
        comparison.mean_range >= np.log(min_ratio)
        and comparison.compute_pvalue() * test_count < alpha
        for min_ratio, alpha in _ASSOCIATION_THRESHOLDS
    )


def _residualize_depth(log_totals: Floats, covariates: Mapping[str, Array]) -> Floats:
    try:
        basis = fit_independent_model({"depth": log_totals}, covariates=covariates).basis
    except InputError:  # the covariates determine the depth
        return np.zeros(len(log_totals))
    return basis.residualize(log_totals) if basis else log_totals


def _compare_groups(
    values: Floats, codes: Indices, subjects: Indices | None = None
) -> _GroupComparison:
    """Compare `values` between groups. With `subjects`, use each subject's mean in each group."""
    is_observed = codes >= 0
    if not is_observed.any():
        return _GroupComparison(0, 0, 0, 0, 0)
    values = values[is_observed]
    codes = codes[is_observed]
    group_count = int(codes.max()) + 1
    if subjects is not None:
        units, unit_codes = encode_labels(subjects[is_observed] * group_count + codes)
        values = np.bincount(unit_codes, values) / np.bincount(unit_codes)
        codes = units % group_count
    means = np.bincount(codes, values) / np.bincount(codes)
    return _GroupComparison(
        mean_range=float(np.ptp(means)),
        between_sum_of_squares=float(np.sum((means[codes] - values.mean()) ** 2)),
        within_sum_of_squares=float(np.sum((values - means[codes]) ** 2)),
        between_df=group_count - 1,
        within_df=len(values) - group_count,
    )
