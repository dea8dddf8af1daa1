"""Inflation factors for the columns whose noise an estimated kinship matrix K = SS' does not hold.

A mixed model's precision P cancels the sampling noise of K only for the columns of S. Consider
other null features u, whose covariance among the rows is A. Given the residuals r, their scores u'r
have the mean square r'Ar, which the model expects to be σ² tr PA. The ratio is the inflation factor
of genomic control (Devlin and Roeder 1999), but no column's own association enters it.
"""

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats
from mdcscreen.numerics.symmetric import SymmetricMatrix
from mdcscreen.stats.covariance.chromosomes import ChromosomeKinship
from mdcscreen.stats.regression.residual_model import ResidualModel

# The most axes of ancestry in the estimate of A. A heuristic: later axes add little to its trace.
_ANCESTRY_AXIS_COUNT = 16
_EIGENVALUE_TOLERANCE = 0.01
# The number of entries of A that are held at once.
_BATCH_VALUES = 2**20


def compute_nonlinear_inflation(
    matrix: Array, model: ResidualModel, precision: SymmetricMatrix
) -> float:
    """Compute the factor of nonlinear functions of a column, or 1 if that is smaller.

    The products u = sₐ∘sₑ of all pairs of columns have A = Σ uu' = K∘K. Nearly all of them are
    taken to be null, and every nonlinear feature is assumed to share their factor.
    """
    residuals = _standardize_residuals(model)
    observed = np.einsum("ik,ik,k->i", matrix, matrix, residuals) @ residuals
    expected = 2 * np.einsum("ik,ik,ik", matrix, matrix, precision.lower)
    return _bound_ratio(observed, expected)


def compute_left_out_inflation(
    kinship: ChromosomeKinship, model: ResidualModel, precision: SymmetricMatrix
) -> float:
    """Compute the factor of the columns of a left-out chromosome, or 1 if that is smaller.

    Their A is the relatedness that the whole genome shares, without the noise of K. If the
    response's causes are not among the columns, it does not share that noise either. REML then
    attenuates τ, as in a regression on a noisy predictor, and P removes too little of A.

    A is estimated as the leading axes of K, with their eigenvalues less the next one, plus the
    close relatives: the remaining entries above √(2 log n) standard deviations of the noise. That
    is the estimator of Fan, Liao and Mincheva (2013). Any noise that it retains moves the factor
    towards 1, since REML makes r'Kr equal to its expectation.
    """
    row_count = len(kinship.matrix)
    eigenvalues, axes = kinship.compute_leading_eigenpairs(
        _ANCESTRY_AXIS_COUNT + 1, _EIGENVALUE_TOLERANCE
    )
    loadings = (axes * np.sqrt(eigenvalues - eigenvalues[0])).astype(np.float32)
    noise_variance = max(kinship.relatedness.noise, 0) / row_count
    threshold = np.sqrt(2 * np.log(row_count) * noise_variance) / kinship.scale
    residuals = _standardize_residuals(model)
    observed = expected = 0.0
    batch_size = max(_BATCH_VALUES // row_count, 1)
    for start in range(0, row_count, batch_size):
        rows = slice(start, start + batch_size)
        ancestry = loadings[rows] @ loadings.T
        is_related = kinship.matrix[rows] - ancestry > threshold
        np.fill_diagonal(is_related[:, start:], True)
        relatedness = np.where(is_related, kinship.matrix[rows], ancestry).astype(np.float64)
        observed += residuals[rows] @ relatedness @ residuals
        expected += 2 * np.vdot(relatedness, precision.lower[rows])
    return _bound_ratio(observed, expected)


def _standardize_residuals(model: ResidualModel) -> Floats:
    return np.asarray(model.residuals[:, 0] / model.error_variance**0.5)


def _bound_ratio(observed: float, expected: float) -> float:
    return float(observed / expected) if observed > expected > 0 else 1.0
