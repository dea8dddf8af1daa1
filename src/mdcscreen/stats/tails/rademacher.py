"""The tail of the Rademacher wild bootstrap, computed without sampling.

Independent clusters contribute vectors cᵢ to a score S = Σ cᵢ. Under the null hypothesis, cᵢ and
-cᵢ are taken to be equally likely, whatever their variance. The reference distribution is that of
Σ sᵢcᵢ for independent random signs sᵢ, and V = Σ cᵢcᵢ' is its covariance.
"""

import math

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.buffers import allocate_pooled_array
from mdcscreen.numerics.simd.jit import compiled, inlined
from mdcscreen.numerics.special import compute_normal_log_sf
from mdcscreen.stats.tails.gamma_normal import GammaNormalDistribution

# The largest error skewness that `adjust_for_skewness` covers: that of exponential errors.
MAX_ERROR_SKEWNESS = 2
# Below this z score the saddlepoint tail is close to the normal one, and is skipped. A heuristic.
_MIN_SADDLEPOINT_Z = 1.5
# A standardized contribution below this magnitude is zero, so its sign has no effect.
_ZERO_TOLERANCE = 1e-10
_MAX_NEWTON_ITERATIONS = 60
# Newton's method stops when twice the remaining gain in the log tail falls below this.
_NEWTON_TOLERANCE = 1e-3
# Below this K''(t), z is at the end of its range and the remaining gain is unreliable.
_MIN_CURVATURE = 1e-9
# A running product is moved into its logarithm before it can overflow.
_MAX_PRODUCT = 1e200


@np.errstate(all="ignore")
def compute_rademacher_log_pvalues(contributions: Floats) -> tuple[Floats, Floats]:
    """Test [column, cluster, feature] `contributions`. Also return V's leading eigenvectors.

    The statistic is S'(V + λ/2)⁻¹S, where λ is the largest eigenvalue of V. Signs do not change V,
    so any weights that depend only on V are valid. |S|² would have little power for a U-shaped
    effect, whose large residuals at both ends inflate the variance of the linear feature.
    """
    by_feature = contributions.transpose(0, 2, 1)
    eigenvalues, eigenvectors = np.linalg.eigh(by_feature @ contributions)
    scales = 1 / np.sqrt(np.maximum(eigenvalues + eigenvalues[:, -1:] / 2, 1e-300))
    rotated = allocate_pooled_array(by_feature.shape, np.float64)
    np.matmul((eigenvectors * scales[:, None]).transpose(0, 2, 1), by_feature, out=rotated)
    variances = np.maximum(eigenvalues, 0) * scales * scales
    statistic, *moments, log_correction, min_log_pvalue = _compute_sign_moments(rotated, variances)
    log_pvalues = GammaNormalDistribution(*moments).compute_log_sf(statistic) + log_correction
    return np.clip(log_pvalues, min_log_pvalue, 0), eigenvectors[:, :, -1]


@compiled
def _compute_sign_moments(contributions: Floats, variances: Floats) -> Floats:
    """Describe |S|², given [column, axis, cluster] contributions along V's axes, the leading last.

    The leading axis is treated as normal, and then corrected by its saddlepoint tail. The others
    have their exact moments, which exclude the products of a cluster with itself.

    The rows of the result are |S|², the four fields of `GammaNormalDistribution`, the correction
    to the log p-value, and the smallest attainable log p-value.
    """
    column_count, axis_count, cluster_count = contributions.shape
    summary = np.empty((7, column_count))
    squared_norms = np.empty(cluster_count)  # cᵢ'cᵢ, without the leading axis
    weighted_norms = np.empty(cluster_count)  # cᵢ'Vcᵢ, likewise
    for j in range(column_count):
        statistic = score = axis_variance = 0.0
        trace = square_trace = cube_trace = fourth_power_trace = 0.0
        for i in range(cluster_count):
            squared_norms[i] = 0
            weighted_norms[i] = 0
        for axis in range(axis_count):
            terms = contributions[j, axis]
            axis_variance = variances[j, axis]
            score = 0.0
            for i in range(cluster_count):
                score += terms[i]
            for i in range(cluster_count if axis < axis_count - 1 else 0):
                squared_norms[i] += terms[i] ** 2
                weighted_norms[i] += terms[i] ** 2 * axis_variance
            statistic += score**2
            trace += axis_variance
            square_trace += axis_variance**2
            cube_trace += axis_variance**3
            fourth_power_trace += axis_variance**4
        diagonal_squares = diagonal_cubes = 0.0
        nonzero_count = 0
        for i in range(cluster_count):
            diagonal_squares += squared_norms[i] ** 2
            diagonal_cubes += squared_norms[i] * (3 * weighted_norms[i] - 2 * squared_norms[i] ** 2)
            nonzero_count += squared_norms[i] + contributions[j, -1, i] ** 2 > _ZERO_TOLERANCE**2
        variance = 2 * (square_trace - diagonal_squares)
        summary[0, j] = statistic
        summary[1, j] = trace
        summary[2, j] = variance
        summary[3, j] = 8 * (cube_trace - diagonal_cubes) / variance**1.5
        summary[4, j] = cube_trace**2 / (square_trace * fourth_power_trace)
        summary[5, j] = 0
        z = abs(score) / math.sqrt(axis_variance)  # of the leading axis
        if z > _MIN_SADDLEPOINT_Z:
            log_sf = _compute_signed_sum_log_sf(contributions[j, -1], axis_variance**-0.5, z)
            summary[5, j] = log_sf - compute_normal_log_sf(z)
        summary[6, j] = min(1 - nonzero_count, 0) * math.log(2)
    return summary


@inlined
def _compute_signed_sum_log_sf(terms: Floats, scale: float, z: float) -> float:
    """Compute log P(Σ sᵢaᵢ ≥ z) for the unit vector a = `scale` × `terms`.

    This is Barndorff-Nielsen's r* saddlepoint approximation. The cumulant generating function
    K(t) = Σ log cosh(taᵢ) has a concave derivative, so Newton's steps never overshoot.
    """
    t = z
    rate = 0.0
    curvature = 1.0
    nonzero_count = 0
    for _ in range(_MAX_NEWTON_ITERATIONS):
        # K(t) = cumulant - log(product), K'(t) = slope and K''(t) = curvature.
        cumulant = 0.0
        product = 1.0
        slope = 0.0
        curvature = 1e-300
        nonzero_count = 0
        for term in terms:
            a = abs(term) * scale
            plus_probability = 1 / (1 + math.exp(-2 * t * a))
            cumulant += t * a
            slope += a * (2 * plus_probability - 1)
            curvature += 4 * a * a * plus_probability * (1 - plus_probability)
            product = product * 2 * plus_probability
            nonzero_count += a > _ZERO_TOLERANCE
            if product > _MAX_PRODUCT:
                cumulant -= math.log(product)
                product = 1.0
        step = (z - slope) / curvature
        rate = t * z - cumulant + math.log(product)
        if not step * (z - slope) > _NEWTON_TOLERANCE:
            rate += max(step * (z - slope) / 2, 0) if curvature > _MIN_CURVATURE else 0
            break
        t += step
    w = math.sqrt(2 * rate)
    log_sf = compute_normal_log_sf(w + math.log(t * math.sqrt(curvature) / w) / w)
    # A continuous approximation omits half of the probability of the observed signs. Chernoff's
    # bound is exact at the end of the range, where r* fails.
    return min(np.logaddexp(log_sf, -(nonzero_count + 1) * math.log(2)), -rate)


@np.errstate(all="ignore")
def adjust_for_skewness(log_pvalues: Floats, weights: Floats, residuals: Floats) -> Floats:
    """Increase the `log_pvalues` of sums Σ aᵢrᵢ for skewed errors; a is [column, row] `weights`.

    A sample that misses the long tail has a shifted mean and a small variance. By Cramér's
    expansion, a self-normalized sum with skewness γL has z² / (1 ± 2γLz/3) for z² on its two sides,
    where L = Σ (aσ)³ / (Σ (aσ)²)^1.5. γ is `MAX_ERROR_SKEWNESS`, since such a sample underestimates
    it, and σ is the mean absolute residual, separately for positive and negative a.
    """
    square_sum, cube_sum = np.zeros((2, len(log_pvalues)))
    for one_sided in np.maximum(weights, 0), np.minimum(weights, 0):
        squared_weights = one_sided * one_sided
        total = squared_weights.sum(axis=1)
        sigma = np.einsum("ji,i->j", squared_weights, np.abs(residuals)) / np.maximum(total, 1e-300)
        square_sum += sigma**2 * total
        cube_sum += sigma**3 * np.einsum("ji,ji->j", squared_weights, one_sided)
    # An approximate inverse of the two-sided normal tail.
    z = np.sqrt(np.maximum(-2 * log_pvalues - np.log1p(-np.pi * log_pvalues), 0))
    factor = 1 + np.fmax(2 / 3 * MAX_ERROR_SKEWNESS * z * np.abs(cube_sum) / square_sum**1.5, 0)
    return np.asarray(np.logaddexp(log_pvalues / factor, log_pvalues * factor) - math.log(2))
