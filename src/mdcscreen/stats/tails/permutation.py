"""Exact moments of Q = Σ Aᵢₖ Bᵢₖ = tr AB, for symmetric n-by-n matrices whose rows sum to zero.

A is a column's kernel and B = rr' holds the residuals. There are two null distributions:

    permutation   B's rows and columns are permuted together, uniformly (Mielke 1979)
    rotation      B becomes OBO', with O uniform on the orthogonal group of the residual space,
                  which is the conditional distribution for normal errors
"""

import math
from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.numerics.runs import Runs
from mdcscreen.numerics.simd.jit import compiled, inlined
from mdcscreen.numerics.simd.lanes import LANES
from mdcscreen.stats.kernels.base import KernelSums
from mdcscreen.stats.kernels.ramps import get_run_size_in_lane
from mdcscreen.stats.tails.gamma_normal import GammaNormalDistribution

# A variance below this fraction of the sums that it is the difference of is rounding error.
RELATIVE_VARIANCE_TOLERANCE = 1e-9
# `compute_min_log_pvalue` omits bounds below about 1/30!, which no cut-off reaches.
_MAX_DISTINCT_VALUE_COUNT = 30
_MIN_LOG_BOUND = -75
_ROW_COUNT_FIELD = KernelSums._fields.index("row_count")


class EigenvalueMoments(NamedTuple):
    """Moments of a matrix's eigenvalues λ in a space of `df_resid` dimensions."""

    df_resid: Floats
    trace: Floats  # Σ λ
    centered_square_sum: Floats  # Σ (λ - mean λ)²
    centered_cube_sum: Floats  # Σ (λ - mean λ)³
    gamma_variance_fraction: Floats  # (Σ λ³)² / (Σ λ² Σ λ⁴)

    @staticmethod
    def from_traces(traces: Floats | tuple[Floats, ...], df_resid: Floats) -> EigenvalueMoments:
        """Center the first four entries of `traces`, which are Σ λ, Σ λ², Σ λ³ and Σ λ⁴."""
        trace, square_trace, cube_trace, fourth_power_trace = traces[:4]
        mean = trace / df_resid
        square_sum = square_trace - mean * trace
        cube_sum = cube_trace - mean * (3 * square_sum + mean * trace)
        gamma_fraction = cube_trace * cube_trace / (square_trace * fourth_power_trace)
        return EigenvalueMoments(df_resid, trace, square_sum, cube_sum, gamma_fraction)


def compute_rotation_moments(
    kernel: EigenvalueMoments, residuals: EigenvalueMoments
) -> GammaNormalDistribution:
    """Compute Q's moments under rotation, from the eigenvalues of A (`kernel`) and B."""
    df = kernel.df_resid
    mean = kernel.trace * residuals.trace / df
    variance = 2 * kernel.centered_square_sum * residuals.centered_square_sum
    variance = variance / ((df - 1) * (df + 2))
    third_moment = 8 * df * kernel.centered_cube_sum * residuals.centered_cube_sum
    third_moment = third_moment / ((df - 2) * (df - 1) * (df + 2) * (df + 4))
    skewness = third_moment / (variance * np.sqrt(variance))
    gamma_fraction = kernel.gamma_variance_fraction * residuals.gamma_variance_fraction
    return GammaNormalDistribution(mean, variance, skewness, gamma_fraction)


def compute_permutation_moments(
    kernel_sums: KernelSums, residual_sums: KernelSums
) -> GammaNormalDistribution:
    """Compute Q's moments over all n! permutations. `residual_sums` may have a single entry."""
    moments = _compute_permutation_moments(np.array(kernel_sums), np.array(residual_sums))
    return GammaNormalDistribution(*moments)


@compiled
def _compute_permutation_moments(kernel_sums: Floats, residual_sums: Floats) -> Floats:
    """Return the fields of `GammaNormalDistribution`, given [field, column] arrays of sums.

    Q is its mean, plus D, a linear statistic in the two diagonals, plus U, the inner product of the
    U-centered matrices. Each moment sums over the patterns in which its indices can coincide: a sum
    over A, times the same sum over B, divided by the number of tuples of distinct indices.
    """
    moments = np.empty((4, kernel_sums.shape[1]))
    for j in range(kernel_sums.shape[1]):
        n = kernel_sums[_ROW_COUNT_FIELD, j]
        a = _decompose_sums(kernel_sums, j)
        b = _decompose_sums(residual_sums, min(j, residual_sums.shape[1] - 1))
        # The reciprocals of the numbers of tuples of 2, 3, ... distinct indices; 0 if none exists.
        per_2 = 1 / (n * (n - 1))
        per_3 = 1 / (n * (n - 1) * (n - 2))
        per_4 = per_3 / (n - 3)
        per_5 = per_3 / ((n - 3) * (n - 4))
        per_6 = per_5 / (n - 5) if n > 5 else 0.0
        d_factor = n / (n - 2)
        u_factor = 2 / (n * (n - 3))

        variance = d_factor**2 * a.dd * b.dd / (n - 1) + u_factor * a.uu * b.uu
        # E D³, E D²U, E DU² and E U³
        ddd = d_factor**3 * n * n * per_3 * a.ddd * b.ddd
        ddu = d_factor**2 * u_factor * a.dud * b.dud
        duu = d_factor * (4 * per_2 + 20 * per_3 + 52 * per_4 + 64 * per_5) * a.duu * b.duu
        uuu = (
            (4 * per_2 + 24 * per_3 + 56 * per_4) * a.uuu * b.uuu
            + 8 * per_3 * a.triangles * b.triangles
            + 24 * per_4 * (a.uuu - a.triangles) * (b.uuu - b.triangles)
            + (48 * per_5 + 64 * per_6) * (2 * a.uuu - a.triangles) * (2 * b.uuu - b.triangles)
        )
        min_variance = RELATIVE_VARIANCE_TOLERANCE * u_factor * a.square_trace * b.square_trace
        variance = variance if n > 4 and variance > min_variance else np.nan
        moments[0, j] = a.trace * b.trace / (n - 1)
        moments[1, j] = variance
        moments[2, j] = (ddd + 3 * ddu + 3 * duu + uuu) / (variance * math.sqrt(variance))
        moments[3, j] = a.gamma_variance_fraction * b.gamma_variance_fraction
    return moments


class _UCenteredSums(NamedTuple):
    """Sums over a matrix A, its centered diagonal d and its U-centered form U."""

    trace: float  # tr A
    square_trace: float  # tr A²
    gamma_variance_fraction: float
    dd: float  # Σ dᵢ²
    uu: float  # Σ Uᵢₖ²
    ddd: float  # Σ dᵢ³
    dud: float  # Σ dᵢ Uᵢₖ dₖ
    duu: float  # Σ dᵢ Uᵢₖ²
    uuu: float  # Σ Uᵢₖ³
    triangles: float  # tr U³


@inlined
def _decompose_sums(sums: Floats, column_index: int) -> _UCenteredSums:
    """Expand U = A - c H - s H diag(d) H, where H centers, c = tr A / (n-1) and s = n / (n-2)."""
    # The fields of `KernelSums`: tₖ = tr Aᵏ, and dₖ is the sum of the diagonal's k-th powers.
    t1, t2, t3, t4, d2, d3, weighted_squares, cubes, diagonal_form, n = sums[:, column_index]
    diagonal_mean = t1 / n
    c = t1 / (n - 1)
    s = n / (n - 2)
    dd = d2 - n * diagonal_mean**2
    ddd = d3 - diagonal_mean * (3 * dd + n * diagonal_mean**2)

    # The same sums for A - c H, whose trace is zero.
    square_trace = t2 - c * t1
    cube_trace = t3 - c * (3 * square_trace + c * t1)
    weighted_squares = weighted_squares - diagonal_mean * t2 - 2 * c * dd
    diagonal_form = diagonal_form - c * dd
    cubes += c * (3 * t2 / n - 3 * dd - c * c * (n - 1 / n))

    e = s / n
    ss = s * s
    triangle_terms = 3 * (ddd - diagonal_form / n) - s * (1 - 3 / n) * ddd
    return _UCenteredSums(
        t1,
        t2,
        t3 / t2 * t3 / t4,
        dd=dd,
        uu=square_trace - s * dd,
        ddd=ddd,
        dud=diagonal_form - s * ddd,
        duu=weighted_squares + 2 * e * diagonal_form + (n * e * e - ss) * ddd,
        uuu=cubes + 6 * e * (weighted_squares + e * diagonal_form) + s * (2 * e * e - ss) * ddd,
        triangles=cube_trace - 3 * s * weighted_squares + ss * triangle_terms,
    )


@compiled
def compute_min_log_pvalue(runs: Runs, column_indices: Indices) -> Floats:
    """Compute a lower bound on the log permutation p-value of each column in `column_indices`.

    Permuting tied values leaves Q unchanged, so for m non-missing values with tie counts
    t₁, ..., tₖ the p-value is at least t₁! ... tₖ! / m!. A negligible bound is returned as -∞.
    """
    log_bounds = np.empty(len(column_indices))
    for j in range(len(column_indices)):
        tile_index = column_indices[j] // LANES
        lane = column_indices[j] % LANES
        m = runs.observed_counts[tile_index, lane]
        log_bound = -math.lgamma(m + 1)
        tie_count = 0.0
        row_count = 0.0
        distinct_count = 0
        for i in range(runs.values.shape[1]):
            size = get_run_size_in_lane(runs.sizes, tile_index, i, lane)
            tie_count += size
            row_count += size
            value = runs.values[tile_index, i, lane]
            if row_count >= m or runs.values[tile_index, i + 1, lane] > value:
                log_bound += math.lgamma(tie_count + 1) if tie_count > 1 else 0.0
                distinct_count += tie_count > 0
                tie_count = 0.0
            if row_count >= m or distinct_count > _MAX_DISTINCT_VALUE_COUNT:
                break
        log_bounds[j] = log_bound if row_count >= m and log_bound > _MIN_LOG_BOUND else -np.inf
    return log_bounds
