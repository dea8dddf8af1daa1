"""Partial martingale difference divergence and correlation (Park, Shao and Yao 2015).

A, B and C are the U-centered matrices of the distances of (x, z), of |yᵢ - yₖ|² / 2, and of the
distances of z. With ⟨A, B⟩ = Σ Aᵢₖ Bᵢₖ / (n (n - 3)) and the residual R = B - C ⟨B, C⟩ / ⟨C, C⟩,
the partial MDD is ⟨A, R⟩ and the partial MDC is the cosine of A and R.
"""

from typing import Any

import numpy as np

from mdcscreen.api.measures.divergence import InnerProducts
from mdcscreen.api.measures.variables import prepare_variables
from mdcscreen.stats.kernels.distance_matrix import DistanceMatrix

# For values of magnitude 1, a squared norm below this, about (50 epsilons)², is rounding error.
_MIN_SQUARED_NORM = 1e-28
# ⟨R, R⟩ is a difference, and is rounding error below this fraction of ⟨B, B⟩.
_MIN_RESIDUAL_FRACTION = 1e-12


def partial_mdd(x: Any, y: Any, z: Any) -> float:
    """Return the partial martingale difference divergence of y given x, controlling for z.

    The U-centred matrix of |yᵢ - yₖ|²/2, less its projection on that of z's distances, is taken
    in inner product with that of the distances of (x, z). The result is on the scale of the
    unbiased `mdd_sqr` and may be negative. As x and z share one distance, their units matter.
    Time is proportional to n² and memory to n.

    Parameters
    ----------
    x, y, z
        Vectors, or matrices with one row per sample. Labels are encoded as indicators, and rows
        with a missing value are dropped.

    Returns
    -------
    float
        The estimate of Park, Shao and Yao (2015).

    See Also
    --------
    partial_mdc : The normalized form.
    screen : With `covariates`, tests what each column adds to them.

    Examples
    --------
    >>> round(partial_mdd([1, 2, 3, 4, 5, 6], [1, 2, 9, 4, 4, 7], [0, 1, 0, 1, 3, 0]), 4)
    0.8935
    """
    products, scale = _compute_partial_products(x, y, z)
    return products.xy * scale


def partial_mdc(x: Any, y: Any, z: Any) -> float:
    """Return `partial_mdd` divided by the norms of its two matrices, which lies in [-1, 1].

    Parameters
    ----------
    x, y, z
        As for `partial_mdd`.

    Returns
    -------
    float
        From -1 to 1.

    See Also
    --------
    partial_mdd : Its numerator.

    Examples
    --------
    >>> round(partial_mdc([1, 2, 3, 4, 5, 6], [1, 2, 9, 4, 4, 7], [0, 1, 0, 1, 3, 0]), 4)
    0.1117
    """
    products, _ = _compute_partial_products(x, y, z)
    return products.correlation


def _compute_partial_products(x: Any, y: Any, z: Any) -> tuple[InnerProducts, float]:
    """Return the inner products of A and R for scaled variables, and the scale of ⟨A, R⟩."""
    x, y, z = prepare_variables(x=x, y=y, z=z)
    n = len(x.values)
    joint_scale = max(x.scale, z.scale)
    joint_values = np.hstack(
        [x.values * (x.scale / joint_scale), z.values * (z.scale / joint_scale)]
    )
    matrices = [
        DistanceMatrix.from_points(joint_values),
        DistanceMatrix.from_points(y.values / np.sqrt(2), "sqeuclidean"),
        DistanceMatrix.from_points(z.values),
    ]
    gram = np.zeros((3, 3))
    for bands in zip(*(matrix.iterate_u_centered_bands() for matrix in matrices), strict=True):
        gram += [[np.vdot(first, second) for _, second in bands] for _, first in bands]
    gram /= n * (n - 3)
    is_nonzero = gram.diagonal() > _MIN_SQUARED_NORM
    gram *= np.outer(is_nonzero, is_nonzero)
    (aa, ab, ac), (_, bb, bc), (_, _, cc) = gram.tolist()
    coefficient = bc / cc if cc else 0.0
    ar = ab - coefficient * ac
    rr = bb - coefficient * bc
    products = InnerProducts(ar, aa, rr if rr > _MIN_RESIDUAL_FRACTION * bb else 0.0)
    return products, y.scale * joint_scale * y.scale
