"""A cheap approximation of a mixed model's precision P, used to choose candidate columns.

Let D be the rows' weights, and let U span the covariates and the leading eigenvectors of the
kinship matrix, with U'DU = I. Then

    P ≈ DU (U'PU) U'D + γ (D - DUU'D).

The constant γ is measured on a sample of columns, as in GRAMMAR-Gamma (Svishcheva et al. 2012).
"""

from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.scaling import orthonormalize, residualize
from mdcscreen.stats.covariance.factors import Precision
from mdcscreen.stats.covariance.kinship_matrix import Kinship

# Each eigenvector costs as much as a covariate for every column, and each subspace iteration one
# product with the kinship matrix. More of either leaves fewer candidates. Both are heuristics.
_AXIS_COUNT = 14
_SUBSPACE_ITERATIONS = 4
# A sampled column with a smaller fraction of its variance outside U gives no estimate of γ.
_MIN_RESIDUAL_FRACTION = 1e-6
# Fewer varying columns than this would not represent the others.
MIN_SAMPLE_COLUMNS = 16


class GrammarGammaApproximation(NamedTuple):
    """The low-rank part of P, and three estimates of γ."""

    terms: Floats  # [term, row]: (DU)'
    term_precisions: Floats  # the diagonal matrix U'PU
    linear_gamma: float  # the median over the sampled columns
    nonlinear_gamma: float  # the median over their squares
    min_gamma: float  # the minimum over both


def fit_grammar_gamma(
    precision: Precision,
    kinship: Kinship,
    sample: Floats,
    terms: Floats,
    weights: Floats | None,
) -> GrammarGammaApproximation | None:
    """Approximate `precision`, or return None if U spans every sampled column.

    Parameters
    ----------
    precision, kinship
        P, and the kinship matrix that it was fitted with.
    sample
        An n-by-s matrix of centered columns.
    terms
        The n-by-q fixed terms.
    weights
        The diagonal of D, or None for the identity.
    """
    sqrt_weights = np.sqrt(np.ones(len(terms)) if weights is None else weights)[:, None]
    fixed_axes = orthonormalize(terms * sqrt_weights)
    # Sampled columns start the iteration, because random vectors would make the row order matter.
    # A block-diagonal matrix has no eigenvectors that stand out.
    axis_count = _AXIS_COUNT if kinship.is_dense else 0
    axes = sample[:, : 2 * axis_count]
    for _ in range(_SUBSPACE_ITERATIONS):
        image = kinship.multiply(axes * sqrt_weights) * sqrt_weights
        axes = orthonormalize(residualize(image, fixed_axes))
    axes = orthonormalize(residualize(axes, fixed_axes))
    directions = axes / sqrt_weights
    eigenvalues, rotation = np.linalg.eigh(directions.T @ precision.multiply(directions))
    axes = np.hstack([fixed_axes, axes @ rotation[:, :axis_count]])

    def measure_gammas(columns: Floats) -> Floats:
        weighted = columns * sqrt_weights
        residuals = residualize(weighted, axes)
        squared_norms = np.square(residuals).sum(axis=0)
        is_usable = squared_norms > _MIN_RESIDUAL_FRACTION * np.square(weighted).sum(axis=0)
        residuals = residuals[:, is_usable] / sqrt_weights
        forms = (residuals * precision.multiply(residuals)).sum(axis=0)
        return np.asarray(forms / squared_norms[is_usable])

    linear_gammas = measure_gammas(sample)
    if not len(linear_gammas):
        return None
    squares = sample**2
    squares -= sample * (sample * squares).sum(axis=0) / squares.sum(axis=0)
    nonlinear_gammas = measure_gammas(squares)
    if not len(nonlinear_gammas):
        nonlinear_gammas = linear_gammas
    return GrammarGammaApproximation(
        terms=(axes * sqrt_weights).T,
        term_precisions=np.r_[np.zeros(fixed_axes.shape[1]), eigenvalues[:axis_count]],
        linear_gamma=float(np.median(linear_gammas)),
        nonlinear_gamma=float(np.median(nonlinear_gammas)),
        min_gamma=min(linear_gammas.min(), nonlinear_gammas.min()),
    )
