"""The aspects of a numeric response that the omnibus test and the adaptive method examine.

An aspect is a transformation of the response whose conditional mean is then tested.
"""

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats
from mdcscreen.numerics.ranks import compute_mid_ranks

# The normal scores, the untransformed values, the absolute errors, and cosines of the ranks.
RANK_LOCATION, LOCATION, DISPERSION, RANK_HARMONICS = range(4)


def compute_half_normal_scores(magnitudes: Array) -> Floats:
    """Replace each of `magnitudes` by the half-normal quantile at its mid-rank."""
    from scipy.special import ndtri

    return np.asarray(ndtri(0.5 + compute_mid_ranks(magnitudes) / (2 * len(magnitudes))))


def compute_rank_harmonics(values: Floats, harmonic_count: int) -> Floats:
    """Compute cos(kπ rank / n) of the mid-ranks for k = 1, ..., `harmonic_count`, as columns."""
    angles = np.pi * compute_mid_ranks(values) / len(values)
    return np.asarray(np.cos(np.outer(angles, np.arange(1, harmonic_count + 1))))
