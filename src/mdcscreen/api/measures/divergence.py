"""Martingale difference divergence and correlation (Shao and Zhang 2014), and the MDD matrix.

For n rows, A is the double-centered matrix of -|xᵢ - xₖ|, and B is the matrix of (yᵢ - ȳ)·(yₖ - ȳ).
With ⟨A, B⟩ = Σ Aᵢₖ Bᵢₖ / n², MDD² = ⟨A, B⟩ and MDC² = ⟨A, B⟩ / √(⟨A, A⟩ ⟨B, B⟩). The unbiased
estimates use U-centered matrices and the divisor n (n - 3) (Park, Shao and Yao 2015).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from mdcscreen.api.measures.variables import create_mdd_kernel, prepare_variables
from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.moments import compute_covariance_norm
from mdcscreen.stats.kernels.base import Kernel
from mdcscreen.stats.kernels.distance_matrix import compute_mean_distances
from mdcscreen.stats.kernels.groups import GroupKernel

# An unbiased product below this fraction of the biased one is rounding error (about 500 epsilons).
_ROUNDING_TOLERANCE = 1e-13


def mdd_sqr(x: Any, y: Any, *, unbiased: bool = False) -> float:
    """Return the squared martingale difference divergence of y given x.

    MDD² = -(1/n²) Σᵢ Σₖ (yᵢ - ȳ)·(yₖ - ȳ) |xᵢ - xₖ|. In the population it is zero exactly when
    the mean of y does not depend on x. One column of x takes time n log n; several take n², in
    memory proportional to n.

    Parameters
    ----------
    x, y
        Vectors, or matrices with one row per sample. Labels are encoded as indicators, and rows
        with a missing value are dropped.
    unbiased
        Use the U-centred estimate (Park, Shao and Yao 2015), which may be negative.

    Returns
    -------
    float
        In the units of x times those of y squared.

    See Also
    --------
    mdc_sqr : The scale-invariant form.
    mdd_test : Tests whether it is zero.

    Examples
    --------
    >>> x, y = [1, 2, 3, 4, 5], [1, 2, 9, 4, 4]
    >>> round(mdd_sqr(x, y), 6), round(mdd_sqr(x, y, unbiased=True), 6)
    (2.72, 1.6)
    """
    x, y = prepare_variables(x=x, y=y)
    products = _compute_inner_products(x.values, y.values, unbiased)
    return float(products.xy * y.scale * x.scale * y.scale)


def mdc_sqr(x: Any, y: Any, *, unbiased: bool = False) -> float:
    """Return the squared martingale difference correlation of y given x, the score of MDC-SIS.

    MDC² = MDD² / (var(y) dVar(x)). It lies in [0, 1], is 0 if either is constant, and does not
    depend on their units.

    Parameters
    ----------
    x, y, unbiased
        As for `mdd_sqr`.

    Returns
    -------
    float
        From 0 to 1; the unbiased estimate may be negative.

    See Also
    --------
    screen : This score for every column of a table.
    mdd_sqr : Its numerator.

    Examples
    --------
    >>> round(mdc_sqr([1, 2, 3, 4, 5], [1, 2, 9, 4, 4]), 6)
    0.324555
    """
    x, y = prepare_variables(x=x, y=y)
    return _compute_inner_products(x.values, y.values, unbiased).correlation


def mdd(x: Any, y: Any) -> float:
    """Return the martingale difference divergence of y given x, the square root of `mdd_sqr`.

    Parameters
    ----------
    x, y
        As for `mdd_sqr`.

    Returns
    -------
    float
        At least 0.

    See Also
    --------
    mdd_sqr : The formula, and the unbiased estimate.

    Examples
    --------
    >>> round(mdd([1, 2, 3, 4, 5], [1, 2, 9, 4, 4]), 6)
    1.649242
    """
    x, y = prepare_variables(x=x, y=y)
    products = _compute_inner_products(x.values, y.values, unbiased=False)
    return float(math.sqrt(products.xy * x.scale) * y.scale)


def mdc(x: Any, y: Any) -> float:
    """Return the martingale difference correlation of y given x, the square root of `mdc_sqr`.

    Parameters
    ----------
    x, y
        As for `mdd_sqr`.

    Returns
    -------
    float
        From 0 to 1.

    See Also
    --------
    mdc_sqr : The formula, and the unbiased estimate.

    Examples
    --------
    >>> round(mdc([1, 2, 3, 4, 5], [1, 2, 9, 4, 4]), 6)
    0.569697
    """
    return math.sqrt(mdc_sqr(x, y))


def mddm(x: Any, y: Any) -> Floats:
    """Return the martingale difference divergence matrix of y given x (Lee and Shao 2018).

    It is -C'AC / n², with C the centred y and A the distances of x. Its trace is `mdd_sqr`, and
    its leading eigenvectors are the linear combinations of y whose means depend most on x.

    Parameters
    ----------
    x, y
        As for `mdd_sqr`.

    Returns
    -------
    ndarray
        A symmetric matrix, with a row and a column for each column of y.

    See Also
    --------
    mdd_sqr : Its trace.

    Examples
    --------
    >>> mddm([1, 2, 3, 4, 5], [[1, 0], [2, 0], [9, 0], [4, 5], [4, 5]]).round(6).tolist()
    [[2.72, 2.08], [2.08, 5.2]]
    """
    x, y = prepare_variables(x=x, y=y)
    targets = y.values.T
    _, kernel, kernel_scale = create_mdd_kernel(x.values, targets)
    if isinstance(kernel, GroupKernel):
        forms = kernel.distances[0].multiply_kernel(targets) @ y.values
    else:
        forms = _compute_bilinear_forms(kernel, targets)
    scaled_matrix = (forms + forms.T) / (2 * kernel_scale * len(y.values) ** 2)
    return np.asarray(scaled_matrix * y.scale * x.scale * y.scale)


def _compute_bilinear_forms(kernel: Kernel, targets: Floats) -> Floats:
    """Compute u'Av for all rows u and v of `targets` by polarization: (Q(u+v) - Q(u-v)) / 4."""
    # Equal magnitudes keep a small target from being lost to cancellation beside a large one.
    magnitudes = np.maximum(np.abs(targets).max(axis=1, keepdims=True), np.finfo(float).tiny)
    normalized_targets = np.ascontiguousarray(targets / magnitudes)
    form_differences = []
    for target in normalized_targets:
        row_vectors = np.vstack([normalized_targets + target, normalized_targets - target])
        paired_kernel = kernel.replace_runs(kernel.runs._replace(sums=row_vectors))
        forms = paired_kernel.compute_statistic(len(row_vectors))[:, 0]
        sum_forms, difference_forms = forms.reshape(2, -1)
        form_differences.append(sum_forms - difference_forms)
    return np.asarray(np.array(form_differences) / 4 * magnitudes * magnitudes.T)


class InnerProducts(NamedTuple):
    """The inner products ⟨A, B⟩, ⟨A, A⟩ and ⟨B, B⟩."""

    xy: float
    xx: float
    yy: float

    @property
    def correlation(self) -> float:
        """The cosine of A and B, or 0 if either is zero."""
        if min(self.xx, self.yy) <= 0:
            return 0.0
        return float(np.clip(self.xy / math.sqrt(self.xx) / math.sqrt(self.yy), -1, 1))


def _compute_inner_products(x: Floats, y: Floats, unbiased: bool) -> InnerProducts:
    """Compute the inner products for centered `x` and `y`, each with one row per sample."""
    if not x.any():
        return InnerProducts(0.0, 0.0, 0.0)
    n = len(x)
    _, kernel, kernel_scale = create_mdd_kernel(x, y.T)
    xy = float(kernel.compute_statistic(y.shape[1])[:, 0].sum()) / (kernel_scale * n * n)
    xx = float(kernel.compute_sums().square_trace[0]) / (kernel_scale * n) ** 2
    yy = compute_covariance_norm(y.T) ** 2
    if not unbiased:
        return InnerProducts(max(xy, 0.0), xx, yy)
    if isinstance(kernel, GroupKernel):
        mean_distances = kernel.distances[0].row_means
    else:
        mean_distances = compute_mean_distances(x)[:, 0]
    x_diagonal = 2 * mean_distances - mean_distances.mean()
    y_diagonal = np.square(y).sum(axis=1)
    return InnerProducts(
        _convert_to_unbiased(xy, x_diagonal, y_diagonal),
        _convert_to_unbiased(xx, x_diagonal, x_diagonal),
        _convert_to_unbiased(yy, y_diagonal, y_diagonal),
    )


def _convert_to_unbiased(product: float, diagonal: Floats, other_diagonal: Floats) -> float:
    """Convert the inner product of two double-centered matrices, given their diagonals."""
    n = len(diagonal)
    trace_term = diagonal.sum() * other_diagonal.sum() / (n - 1)
    diagonal_term = n / (n - 2) * ((diagonal - diagonal.mean()) @ other_diagonal)
    u_centered_sum = n * n * product - trace_term - diagonal_term
    # If only one row differs from the others, the U-centered matrix is exactly zero.
    if abs(u_centered_sum) > _ROUNDING_TOLERANCE * n * n * product:
        return float(u_centered_sum / (n * (n - 3)))
    return 0.0
