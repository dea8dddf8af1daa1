"""The target for a quantile level τ: W = τ - 1(y ≤ q), where q is the τ-quantile of y given z.

E(W | x) = 0 exactly when the column x does not change that quantile (Shao and Zhang 2014).
"""

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.basis import Basis
from mdcscreen.numerics.quantile_regression import fit_quantile_regression

# Keeps (n - 1)τ from being rounded to just below an integer.
_RANK_TOLERANCE = 1e-9


def compute_quantile_residuals(y: Floats, tau: float, basis: Basis | None) -> Floats:
    """Compute y - q, given the covariates' `basis` if any. W depends only on the signs."""
    if basis is None:
        # This order statistic gives the same W as the interpolated quantile, without its rounding.
        rank = int((len(y) - 1) * tau + _RANK_TOLERANCE)
        return np.asarray(y - np.partition(y, rank)[rank])
    return fit_quantile_regression(basis, y, tau).residuals
