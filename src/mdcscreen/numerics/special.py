"""Special functions for compiled code."""

import math

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.simd.jit import compiled, inlined
from mdcscreen.numerics.simd.lanes import Lanes, broadcast_scalar, maximum

# The Taylor coefficients of exp, from degree 11 down.
_EXP_COEFFICIENTS = tuple(1 / math.factorial(power) for power in range(11, -1, -1))
# erfc(z / √2) underflows near z = 38, so the asymptotic form takes over before that.
_MIN_ASYMPTOTIC_Z = 30
# Newton's method reaches double precision from z = √(-2 log p) in fewer steps.
_QUANTILE_STEP_COUNT = 8


@inlined
def exp(x: Lanes) -> Lanes:
    """Compute exp(x) for x ≤ 0 as exp(x / 64)⁶⁴, by a Taylor series. `x` is clipped at -64."""
    reduced = maximum(x, -64) * (1 / 64)
    total = broadcast_scalar(0)
    for coefficient in _EXP_COEFFICIENTS:
        total = total * reduced + coefficient
    for _ in range(6):
        total *= total
    return total


@inlined
def compute_normal_log_sf(z: float) -> float:
    """Compute log P(Z > `z`) for a standard normal Z, using φ(z) / z in the far tail."""
    if z < _MIN_ASYMPTOTIC_Z:
        return math.log(math.erfc(z / math.sqrt(2)) / 2)
    return -z * z / 2 - math.log(z * math.sqrt(2 * math.pi))


@compiled
def compute_chi_square_quantiles(log_pvalues: Floats) -> Floats:
    """Solve log P(χ²₁ ≥ z²) = `log_pvalues` for z², by Newton's method on the concave log tail."""
    chi_squares = np.empty(len(log_pvalues))
    for index in range(len(log_pvalues)):
        log_tail = min(log_pvalues[index], 0.0) - math.log(2)
        z = math.sqrt(-2 * log_tail)
        for _ in range(_QUANTILE_STEP_COUNT if z < np.inf else 0):
            log_sf = compute_normal_log_sf(z)
            hazard = math.exp(-z * z / 2 - log_sf) / math.sqrt(2 * math.pi)
            z += (log_sf - log_tail) / max(hazard, z)
        chi_squares[index] = z * z
    return chi_squares
