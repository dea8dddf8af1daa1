"""A joint test of all columns (Zhang, Yao and Shao 2018).

G is the U-centered matrix of Σⱼ |xᵢⱼ - xₖⱼ|, B is that of |yᵢ - yₖ|², and W is their elementwise
product. The sum T = Σ Wᵢₖ is proportional to the sum of the columns' unbiased MDD². The statistic
is T (n - 3) / (n - 1) / √(2 Σ Wᵢₖ²). All matrices are computed in bands of rows.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from mdcscreen.api.input_rules import check_response_options
from mdcscreen.api.measures.summed_distances import compute_summed_distances
from mdcscreen.api.measures.variables import check_no_adjustments
from mdcscreen.api.measures.verdict import Verdict
from mdcscreen.api.options import check_settings
from mdcscreen.data.inputs import Inputs, validate_inputs
from mdcscreen.engine.executor import Executor
from mdcscreen.engine.sentinels import check_no_sentinels
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Floats
from mdcscreen.stats.kernels.base import KernelSums
from mdcscreen.stats.kernels.distance_matrix import DistanceMatrix
from mdcscreen.stats.kernels.groups import compute_band_sums, finalize_band_sums
from mdcscreen.stats.null_model.build import fit_null_model
from mdcscreen.stats.score_tests.wild_bootstrap import compute_quantile_neighbor_weights
from mdcscreen.stats.tails.gamma_normal import GammaNormalDistribution
from mdcscreen.stats.tails.permutation import compute_permutation_moments
from mdcscreen.stats.tails.rademacher import adjust_for_skewness

# Each band costs two passes over X and 32 MB per matrix. Up to 2,048 rows fit in one band.
_BAND_VALUES = 2**22
# Third moments cost cubic time, so they use only the pairs of rows within batches of this size.
_MOMENT_BATCH_ROWS = 512
# If the norm of W is below this fraction of the norm of B, then G is rounding error.
_ROUNDING_TOLERANCE = 1e-12


def joint_test(
    X: Any, y: Any, *, tau: float | Sequence[float] | None = None, classes: bool = False
) -> Verdict:
    """Test whether the conditional mean of y, or a quantile, depends on any column of X.

    The statistic is the sum of the columns' unbiased MDD² over a standard error that is robust to
    heteroscedasticity. It suits many weak effects; `screen` with `FDR` has more power for a few
    strong ones. Columns are not standardized. Time is proportional to n²p.

    The statistic is normal only for many columns that are not strongly correlated. So its p-value
    is the larger of two tails from its exact moments: under permutation, and under random signs.

    Parameters
    ----------
    X, y, tau, classes
        As for `screen`, but every column must be numeric. Each uses its own complete rows.

    Returns
    -------
    Verdict
        A named tuple of `statistic` and `pvalue`.

    See Also
    --------
    mdd_test : A test of one variable.
    screen : Identifies the individual columns.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 300))
    >>> joint_test(X, X[:, :100].sum(axis=1)).pvalue < 0.001
    True
    >>> joint_test(X, rng.normal(size=200)).pvalue < 0.05
    False
    """
    settings = check_settings(tau=tau, classes=classes)
    inputs = validate_inputs(X, y)
    check_no_adjustments(inputs)
    _check_numeric_columns(inputs)
    check_response_options(inputs.responses, settings.tau, settings.classes)
    check_no_sentinels(inputs.data, Executor(progress=False))
    null_model = fit_null_model(inputs, settings.tau, settings.classes)
    targets = null_model.targets
    n = len(targets)
    kernel_products, (g_sums, b_sums, w_sums) = _accumulate_sums(inputs, targets)
    w_norm = math.sqrt(w_sums.square_trace[0])
    if not w_norm > _ROUNDING_TOLERANCE * math.sqrt(b_sums.square_trace[0]):
        return Verdict(0.0, 1.0)

    # The rows of G sum to zero, so only the cross terms -2 yᵢ·yₖ of B contribute to T.
    target_totals = -2 * np.einsum("ik,ik->k", kernel_products, targets)
    total = target_totals.sum(keepdims=True)
    corrected_total = total * (n - 3) / (n - 1)
    permutation_log_pvalue = _compute_log_sf(compute_permutation_moments(g_sums, b_sums), total)

    # W has a zero diagonal, so its form in random signs is approximated by its form in normals.
    sign_distribution = GammaNormalDistribution.from_eigenvalue_power_sums(*w_sums[:4])
    sign_log_pvalue = _compute_log_sf(sign_distribution, corrected_total)
    # The remaining corrections use the linear statistic of the target that contributes most.
    target_index = target_totals.argmax()
    weights = kernel_products[:, target_index]
    residuals = targets[:, target_index]
    if settings.tau:
        # Estimating the quantile subtracts the mean weight of the rows near it. If that increases
        # the variance, the log p-value shrinks by the variance ratio.
        raw_variance = np.square(weights * residuals).sum()
        centers = compute_quantile_neighbor_weights(null_model)[target_index] @ weights
        weights = weights - centers[np.abs(centers).argmax()]
        centered_variance = np.square(weights * residuals).sum()
        sign_log_pvalue *= min(raw_variance / (centered_variance + 1e-300), 1)
    sign_log_pvalue = adjust_for_skewness(sign_log_pvalue, weights[None], residuals)

    statistic = float(corrected_total[0]) / w_norm / math.sqrt(2)
    return Verdict(statistic, math.exp(max(sign_log_pvalue[0], permutation_log_pvalue[0])))


def _check_numeric_columns(inputs: Inputs) -> None:
    if len(column_indices := inputs.data.categorical_column_indices):
        name = inputs.data.get_column_name(column_indices[0])
        raise InputError(
            f"the joint test requires numeric columns, and {name!r} is not numeric; see `exclude`"
        )


def _accumulate_sums(inputs: Inputs, targets: Floats) -> tuple[Floats, list[KernelSums]]:
    """Return G times `targets`, of shape (row_count, target_count), and the sums of G, B and W."""
    n = len(targets)
    x_distances = DistanceMatrix(partial(compute_summed_distances, inputs), n, _BAND_VALUES)
    y_distances = DistanceMatrix.from_points(targets, "sqeuclidean", _BAND_VALUES)
    x_scale = x_distances.row_means.max() or 1.0  # prevents overflow in the higher moments
    zero_diagonal = np.zeros(n)
    kernel_products = np.empty_like(targets)
    partial_sums = np.zeros((3, 1))
    for (row_indices, g_band), (_, b_band) in zip(
        x_distances.iterate_u_centered_bands(), y_distances.iterate_u_centered_bands(), strict=True
    ):
        g_band /= x_scale
        kernel_products[row_indices] = g_band @ targets
        batch_count = -(-len(row_indices) // _MOMENT_BATCH_ROWS)
        for batch in np.array_split(np.arange(len(row_indices)), batch_count):
            partial_sums = partial_sums + [
                compute_band_sums(row_indices[batch], band, zero_diagonal)
                for band in (g_band[batch], b_band[batch], g_band[batch] * b_band[batch])
            ]
    return kernel_products, list(map(finalize_band_sums, partial_sums))


def _compute_log_sf(distribution: GammaNormalDistribution, statistic: Floats) -> Floats:
    """Compute the log tail probability, with at least one degree of freedom in the gamma part.

    Negative eigenvalues cancel in tr A³, which understates the gamma part's variance fraction f. A
    chi-square with one degree of freedom has skewness √8, so f is at least (skewness² / 8)^(1/3).
    """
    min_fraction = np.cbrt(distribution.skewness**2 / 8)
    fraction = np.fmax(distribution.gamma_variance_fraction, min_fraction)
    return distribution._replace(gamma_variance_fraction=fraction).compute_log_sf(statistic)
