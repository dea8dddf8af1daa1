"""The upper tail of a quadratic form Q, from its moments.

A weighted sum Σ λχ²₁ behaves like a gamma variable, for its large weights, plus a normal one, for
its many small ones. In standard units z = (Q - mean) / √variance, the gamma part has the fraction f
of the variance and the scale θ = skewness / 2f. The cumulant generating function is then

    K(t) = -f (log(1 - θt) + θt) / θ² + (1 - f) t² / 2.

With f = (Σ λ³)² / (Σ λ² Σ λ⁴), the fourth moment matches too, which sets the decay of the far tail.
"""

import math
from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.simd.jit import compiled, inlined

# The lower tail is at most exp(-z²/2) (Laurent and Massart 2000, Lemma 1), so below this z the
# upper tail is 1 in double precision.
_MIN_Z = -9.0
# Bounds that keep θ positive and finite, and both parts present. They also replace NaN. Heuristics.
_MIN_SKEWNESS = 0.05
_MIN_GAMMA_FRACTION = 0.1
_MAX_GAMMA_FRACTION = 0.999
# Keeps t away from the pole of K at 1 / θ.
_MIN_POLE_DISTANCE = 1e-15
# Caps the lower tail below the mean, so that the logarithm of its complement is finite.
_MAX_LOWER_TAIL = 0.999
# Σ λχ²₁ has the skewness √8 Σλ³ / (Σλ²)^1.5 ≤ √8, with equality for one weight. More comes only
# from a few extreme rows, and the gamma part then starts at mean - 2f SD / skewness, although Q
# starts at 0. So below the mean, the tail of mean × χ²₁ is used if it is larger. That assumes that
# the other rows give a normal score, with no more than the total variance.
_CHI_SQUARE_FALLBACK_SKEWNESS = 2.8
# The continued fraction converges quickly once x exceeds the shape by this much.
_CONTINUED_FRACTION_MARGIN = 4
_SERIES_TOLERANCE = 1e-12
# Both series need O(√shape) terms. `scipy.special.gammaincc` cannot replace them: it underflows.
_MAX_TERMS = 100_000


class GammaNormalDistribution(NamedTuple):
    """The sum of a gamma and a normal variable. `variance` is NaN if Q is constant."""

    mean: Floats
    variance: Floats
    skewness: Floats
    gamma_variance_fraction: Floats  # f, which is 1 if the nonzero weights λ are equal

    @staticmethod
    @np.errstate(all="ignore")
    def from_eigenvalue_power_sums(
        trace: Floats, square_trace: Floats, cube_trace: Floats, fourth_power_trace: Floats
    ) -> GammaNormalDistribution:
        """Approximate Σ λχ²₁, given Σ λ, Σ λ², Σ λ³ and Σ λ⁴."""
        skewness = cube_trace * (2 / square_trace) ** 1.5
        gamma_fraction = cube_trace**2 / (square_trace * fourth_power_trace)
        return GammaNormalDistribution(trace, 2 * square_trace, skewness, gamma_fraction)

    def compute_log_sf(self, statistic: Floats) -> Floats:
        """Compute log P(Q ≥ `statistic`), without underflow. It is 0 where z is not finite."""
        fields = np.array(np.broadcast_arrays(statistic, *self), np.float64)
        return _compute_log_sf(fields.reshape(len(fields), -1)).reshape(fields.shape[1:])


@compiled
def _compute_log_sf(fields: Floats) -> Floats:
    """Take the statistics, then the distribution's fields, as the rows of `fields`.

    The saddlepoint gives the exponent. The gamma distribution that matches K'' and K''' there gives
    the factor in front of it (Wood, Booth and Butler 1993), so a pure gamma tail is exact.
    """
    log_sf = np.zeros(fields.shape[1])
    for j in range(len(log_sf)):
        statistic = fields[0, j]
        mean = fields[1, j]
        z = (statistic - mean) / np.sqrt(fields[2, j])
        if not _MIN_Z < z < np.inf:
            continue
        skewness = fields[3, j] if fields[3, j] > _MIN_SKEWNESS else _MIN_SKEWNESS
        f = fields[4, j] if fields[4, j] > _MIN_GAMMA_FRACTION else _MIN_GAMMA_FRACTION
        f = min(f, _MAX_GAMMA_FRACTION)
        theta = skewness / (2 * f)

        # K'(t) = z is a quadratic equation in t, and `exponent` is K(t) - tz.
        linear_term = 1 + theta * z
        t = 2 * z / (linear_term + math.sqrt(linear_term * linear_term - 4 * (1 - f) * theta * z))
        pole_distance = max(1 - theta * t, _MIN_POLE_DISTANCE)
        gamma_exponent = f * (math.log(pole_distance) + theta * t) / theta**2
        exponent = (1 - f) * t * t / 2 - gamma_exponent - t * z
        curvature = f / pole_distance**2 + 1 - f
        matched_scale = f * theta / (pole_distance * pole_distance * pole_distance * curvature)
        shape = curvature / matched_scale**2
        x = shape * (1 + matched_scale * t)
        # Either tail of a gamma distribution is its Chernoff bound × the prefactor × a series.
        log_prefactor = shape * math.log(shape) - shape - math.lgamma(shape)
        if z <= 0:
            lower_tail = math.exp(exponent + log_prefactor) * _compute_lower_gamma(shape, x)
            log_sf[j] = math.log1p(-min(lower_tail, _MAX_LOWER_TAIL))
            if skewness > _CHI_SQUARE_FALLBACK_SKEWNESS and mean > 0:
                chi_square = max(statistic / mean, 0)
                log_sf[j] = max(log_sf[j], math.log(math.erfc(math.sqrt(chi_square / 2))))
        elif x < shape + _CONTINUED_FRACTION_MARGIN:
            log_chernoff_bound = shape * math.log(x / shape) + shape - x
            scaled_lower_tail = math.exp(log_prefactor) * _compute_lower_gamma(shape, x)
            log_sf[j] = exponent + math.log(math.exp(-log_chernoff_bound) - scaled_lower_tail)
        else:
            log_sf[j] = exponent + log_prefactor + math.log(_compute_upper_gamma(shape, x))
    return log_sf


@inlined
def _compute_lower_gamma(a: float, x: float) -> float:
    """Compute the scaled incomplete gamma function γ(a, x) eˣ / xᵃ, by its power series."""
    term = total = 1 / a
    for k in range(1, _MAX_TERMS):
        if not term > _SERIES_TOLERANCE * total:
            break
        term *= x / (a + k)
        total += term
    return total


@inlined
def _compute_upper_gamma(a: float, x: float) -> float:
    """Compute Γ(a, x) eˣ / xᵃ, by Legendre's continued fraction and Steed's algorithm."""
    denominator = x + 1 - a
    ratio = increment = total = 1 / denominator
    for k in range(1, _MAX_TERMS):
        if not abs(increment) > _SERIES_TOLERANCE * total:
            break
        denominator += 2
        ratio = 1 / (denominator - k * (k - a) * ratio)
        increment *= denominator * ratio - 1
        total += increment
    return total
