"""Alternatives to mdcscreen, each written to be as fast as is practical."""

import numpy as np
from scipy.interpolate import BSpline


def compute_numpy_mdc(X, y):
    """Compute the NumPy baseline: argsort, gather and cumsum on cache-sized transposed blocks."""
    n = len(y)
    centered_y = y - y.mean()
    left_counts = np.arange(1.0, n)
    block_width = max(2**16 // n, 1)
    scores = []
    for start in range(0, X.shape[1], block_width):
        block = np.ascontiguousarray(X[:, start : start + block_width].T)
        order = np.argsort(block, axis=1)
        gaps = np.diff(np.take_along_axis(block, order, axis=1), axis=1)
        partial_sums = np.cumsum(centered_y[order], axis=1)[:, :-1]
        weighted_gaps = gaps * left_counts**2
        distance_variance = (
            gaps * (n - left_counts) ** 2 * (2 * np.cumsum(weighted_gaps, axis=1) - weighted_gaps)
        ).sum(axis=1)
        scores.append(
            (gaps * partial_sums**2).sum(axis=1) / np.sqrt(distance_variance) / centered_y.var()
        )
    return np.concatenate(scores)


def compute_dcor_sis(X, y):
    """Compute DC-SIS with dcor's compiled row-wise O(n log n) routine, and y's variance once."""
    import dcor

    def compute_covariances(left, right):
        mode = dcor.CompileMode.COMPILE_PARALLEL
        return dcor.rowwise(dcor.distance_covariance_sqr, left, right, compile_mode=mode)

    columns = np.ascontiguousarray(X.T)
    variance_products = compute_covariances(columns, columns) * compute_covariances(
        y[None], y[None]
    )
    return compute_covariances(columns, np.tile(y, (len(columns), 1))) / np.sqrt(variance_products)


def compute_scipy_nis(X, y):
    """Compute NIS by a loop over SciPy's B-spline basis and least squares."""
    interval_count = int(len(y) ** 0.2)
    scores = []
    for x in X.T:
        interior_knots = np.quantile(x, np.arange(1, interval_count) / interval_count)
        basis = BSpline.design_matrix(
            x, np.r_[[x.min()] * 4, interior_knots, [x.max()] * 4], 3
        ).toarray()
        scores.append(np.var(basis @ np.linalg.lstsq(basis, y)[0]) / y.var())
    return np.array(scores)


def compute_bootstrap_pvalue(x, y, draw_count=999):
    """Run the wild bootstrap of MDD on the distance matrix, with all draws in one product."""
    centered_y = y - y.mean()
    distances = np.abs(x[:, None] - x)
    resampled_y = centered_y[:, None] * np.random.default_rng(0).choice(
        [-1.0, 1.0], (len(y), draw_count)
    )
    resampled_y -= resampled_y.mean(axis=0)
    exceedance_count = np.sum(
        -(resampled_y * (distances @ resampled_y)).sum(axis=0)
        >= -centered_y @ distances @ centered_y
    )
    return (1 + exceedance_count) / (1 + draw_count)
