"""The double saddlepoint approximation (Skovgaard 1987) for a weighted sum of discrete errors.

T = Σ uᵢeᵢ has variance 1. The errors eᵢ are independent with mean 0, and those of one stratum share
a distribution on a few atoms. Like a permutation, the tail of T is conditional on Σ eᵢ and Σ eᵢ²,
which are fixed at their means. K(t, a, b) is the cumulant generating function of (T, Σ e, Σ e²),
centered. At the tilt that maximizes rate = t × threshold - K,

    w = √(2 rate),    v² = t² det K'' / det K''₀,    tail probability ≈ 1 - Φ(w + log(v/w) / w),

where K''₀ is the Hessian of the two conditioning sums at zero tilt. Errors are binned by their
weights u. The variance that the binning loses is added back as a normal component.
"""

import math

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.simd.access import load, store
from mdcscreen.numerics.simd.jit import compiled, inlined
from mdcscreen.numerics.simd.lanes import LANES, any_lane, broadcast_scalar, maximum, reduce_sum
from mdcscreen.numerics.special import compute_normal_log_sf, exp

# Bins per stratum. A heuristic that trades time against the variance lost within bins.
BIN_COUNT = 3 * LANES
_MAX_NEWTON_ITERATIONS = 100
# Newton's method has converged when twice the remaining gain in the rate falls below this.
_NEWTON_TOLERANCE = 1e-8
_MIN_STEP_SIZE = 1e-9
# Keeps K'' invertible when Σ e² is not conditioned on.
_HESSIAN_RIDGE = 1e-9


def compute_skovgaard_log_tails(
    error_counts: Floats,
    bin_weights: Floats,
    atoms: Floats,
    probabilities: Floats,
    thresholds: Floats,
    max_rates: Floats,
) -> Floats:
    """Compute the log probability that each sum T lies beyond its threshold, away from zero.

    Where Newton's method does not converge, the result is -rate. That is a Chernoff bound at any
    tilt, and is exact at the end of T's range.

    Parameters
    ----------
    error_counts, bin_weights
        The number of errors and their weight u, as [sum, stratum, bin] with `BIN_COUNT` bins.
    atoms, probabilities
        The errors' distribution, as [sum, stratum, atom]. Atoms may have the probability 0.
    thresholds
        One per sum; negative for the lower tail.
    max_rates
        One per sum. The iteration stops early once the rate exceeds it.
    """
    log_tails = np.empty(len(thresholds))
    workspace = np.empty((7, LANES))
    _solve_saddlepoints(
        error_counts, bin_weights, atoms, probabilities, thresholds, max_rates, workspace, log_tails
    )
    return log_tails


@compiled
def _solve_saddlepoints(
    error_counts: Floats,
    bin_weights: Floats,
    atoms: Floats,
    probabilities: Floats,
    thresholds: Floats,
    max_rates: Floats,
    workspace: Floats,
    log_tails: Floats,
) -> None:
    """Maximize the rate by Newton's method with step halving, and write `log_tails`."""
    hessian = workspace[:3]
    gradient = workspace[3]
    tilt = workspace[4]
    step = workspace[5]
    scratch = workspace[6]
    for j in range(len(thresholds)):
        for k in range(3):
            tilt[k] = 0
        rate = -np.inf
        normal_variance = null_determinant = v_squared = 0.0
        step_size = 1.0
        for iteration in range(_MAX_NEWTON_ITERATIONS):
            cumulant = _evaluate_cumulant_function(
                error_counts[j],
                bin_weights[j],
                atoms[j],
                probabilities[j],
                tilt,
                gradient,
                hessian,
                scratch,
            )
            if iteration == 0:
                normal_variance = max(1 - hessian[0, 0], 0)
                null_determinant = hessian[1, 1] * hessian[2, 2] - hessian[1, 2] * hessian[1, 2]
            t = tilt[0]
            trial_rate = thresholds[j] * t - normal_variance * t * t / 2 - cumulant
            if trial_rate > rate:
                rate = trial_rate
                step_size = 1.0
                hessian[0, 0] += normal_variance
                gradient[0] += normal_variance * t - thresholds[j]
                determinant = _solve_symmetric_3x3(hessian, gradient, step)
                decrement = gradient[0] * step[0] + gradient[1] * step[1] + gradient[2] * step[2]
                if not decrement > _NEWTON_TOLERANCE:
                    v_squared = t * t * determinant / null_determinant
                    break
            else:  # undo half of the previous step
                step_size = -abs(step_size) / 2
            if rate > max_rates[j] or abs(step_size) < _MIN_STEP_SIZE:
                break
            for k in range(3):
                tilt[k] -= step_size * step[k]
        log_tails[j] = -rate
        if rate > 0 and v_squared > 0:
            w = math.sqrt(2 * rate)
            r_star = w + math.log(v_squared / (2 * rate)) / (2 * w)
            log_tails[j] = min(compute_normal_log_sf(r_star), -rate)


@inlined
def _evaluate_cumulant_function(
    error_counts: Floats,
    bin_weights: Floats,
    atoms: Floats,
    probabilities: Floats,
    tilt: Floats,
    gradient: Floats,
    hessian: Floats,
    scratch: Floats,
) -> float:
    """Return K at `tilt`, and write its `gradient` and the upper triangle of its `hessian`."""
    cumulant = g0 = g1 = g2 = h00 = h01 = h02 = h11 = h12 = h22 = broadcast_scalar(0)
    uses_squares = 0.0  # With two atoms Σ e determines Σ e², so the third coordinate is dropped.
    for stratum in range(len(error_counts)):
        e = atoms[stratum]
        null_variance = 0.0
        atom_count = 0
        for k in range(len(e)):
            null_variance += probabilities[stratum, k] * e[k] * e[k]
            atom_count += probabilities[stratum, k] > 0
        uses_squares = max(uses_squares, 1.0 * (atom_count > 2))
        for start in range(0, BIN_COUNT, LANES):
            count = load(error_counts, (stratum, start))
            if not any_lane(count > 0):
                continue
            u = load(bin_weights, (stratum, start))
            linear_tilt = tilt[0] * u + tilt[1]
            max_exponent = broadcast_scalar(-np.inf)
            for k in range(len(e)):
                if probabilities[stratum, k]:
                    max_exponent = maximum(max_exponent, e[k] * (linear_tilt + tilt[2] * e[k]))
            # mₖ becomes the k-th moment of the tilted distribution, and m0 its normalizer.
            m0 = m1 = m2 = m3 = m4 = broadcast_scalar(0)
            for k in range(len(e)):
                if not probabilities[stratum, k]:
                    continue
                exponent = e[k] * (linear_tilt + tilt[2] * e[k]) - max_exponent
                mass = probabilities[stratum, k] * exp(exponent)
                square = e[k] * e[k]
                m0 += mass
                m1 += mass * e[k]
                m2 += mass * square
                m3 += mass * (square * e[k])
                m4 += mass * (square * square)
            m1 = m1 / m0
            m2 = m2 / m0
            m3 = m3 / m0
            m4 = m4 / m0
            store(scratch, 0, m0)
            for lane in range(LANES):
                scratch[lane] = math.log(scratch[lane])
            cumulant += count * (load(scratch, 0) + max_exponent - tilt[2] * null_variance)
            g0 += count * u * m1
            g1 += count * m1
            g2 += count * (m2 - null_variance)
            variance = count * (m2 - m1 * m1)
            covariance = count * (m3 - m1 * m2)
            h00 += u * u * variance
            h01 += u * variance
            h02 += u * covariance
            h11 += variance
            h12 += covariance
            h22 += count * (m4 - m2 * m2)
    gradient[0] = reduce_sum(g0)
    gradient[1] = reduce_sum(g1)
    gradient[2] = uses_squares * reduce_sum(g2)
    hessian[0, 0] = reduce_sum(h00)
    hessian[0, 1] = reduce_sum(h01)
    hessian[0, 2] = uses_squares * reduce_sum(h02)
    hessian[1, 1] = reduce_sum(h11)
    hessian[1, 2] = uses_squares * reduce_sum(h12)
    hessian[2, 2] = uses_squares * reduce_sum(h22) + _HESSIAN_RIDGE
    return float(reduce_sum(cumulant))


@inlined
def _solve_symmetric_3x3(upper: Floats, right_side: Floats, solution: Floats) -> float:
    """Solve by cofactors, given the matrix's `upper` triangle, and return its determinant."""
    c00 = upper[1, 1] * upper[2, 2] - upper[1, 2] * upper[1, 2]
    c01 = upper[0, 2] * upper[1, 2] - upper[0, 1] * upper[2, 2]
    c02 = upper[0, 1] * upper[1, 2] - upper[0, 2] * upper[1, 1]
    c11 = upper[0, 0] * upper[2, 2] - upper[0, 2] * upper[0, 2]
    c12 = upper[0, 1] * upper[0, 2] - upper[0, 0] * upper[1, 2]
    c22 = upper[0, 0] * upper[1, 1] - upper[0, 1] * upper[0, 1]
    determinant = upper[0, 0] * c00 + upper[0, 1] * c01 + upper[0, 2] * c02
    solution[0] = (c00 * right_side[0] + c01 * right_side[1] + c02 * right_side[2]) / determinant
    solution[1] = (c01 * right_side[0] + c11 * right_side[1] + c12 * right_side[2]) / determinant
    solution[2] = (c02 * right_side[0] + c12 * right_side[1] + c22 * right_side[2]) / determinant
    return float(determinant)
