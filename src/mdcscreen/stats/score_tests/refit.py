"""The second stage's regression of a candidate column, with terms of its own.

The score a'r of a function a of the column has the mean Σ E(a | z) E(r | z), where both factors are
what the model's terms leave of a mean given the covariates z. So it is centered if the terms fit
either mean (Shah and Peters 2020). The null model's terms were chosen for the response. The refit
adds terms for the column: if x = w(z) + noise, then E(a | z) is a function of w alone, so curves
in the fitted w suffice for every a. These terms do not depend on the response.
"""

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats
from mdcscreen.numerics.complete_cases import residualize_complete_cases
from mdcscreen.stats.regression.residual_model import ResidualModel
from mdcscreen.stats.score_tests.error_models import RefittedScore

# For jointly normal x and z with the correlation ρ, a polynomial of degree k in x has a correlation
# of at most ρᵏ with any function of z (Lancaster 1957), so its z score has a bias below ρᵏ√n.
# Degrees get a term while that bound exceeds this many standard errors,
_MAX_IGNORED_BIAS = 0.1
# up to this multiple of the root of the residual degrees of freedom, since each term costs power.
_TERMS_PER_ROOT_DF = 1 / 3
_MAX_TERM_COUNT = 16
# A vector that keeps less than this fraction of its squared norm is collinear with the terms.
_COLLINEARITY_TOLERANCE = 1e-9


def refit_candidates(
    model: ResidualModel, direction: Floats, residuals: Floats, values: Floats, is_observed: Array
) -> RefittedScore:
    """Regress each column's direction a and residuals r on the model's terms and its own.

    All arrays are [column, row]. `values` is the column x. It and `direction` are centered, with 0
    where `is_observed` is false.
    """
    vectors = np.empty((len(direction), 3, direction.shape[1]))
    np.multiply(direction, model.sqrt_weights, out=vectors[:, 0])
    np.multiply(residuals / model.sqrt_weights, is_observed, out=vectors[:, 1])
    np.multiply(values, model.sqrt_weights, out=vectors[:, 2])
    refitted, ranks = residualize_complete_cases(model.whitened_terms, is_observed, vectors)
    observed_counts = is_observed.sum(axis=1)
    df_resid = observed_counts - ranks

    unexplained = _sum_squares(refitted[:, 2]) / _sum_squares(vectors[:, 2])
    adjusted_r_squared = 1 - unexplained * (observed_counts - 1) / df_resid
    max_degrees = np.log(_MAX_IGNORED_BIAS**2 / observed_counts) / np.log(adjusted_r_squared)
    max_counts = np.minimum(_TERMS_PER_ROOT_DF * np.sqrt(df_resid), _MAX_TERM_COUNT)
    term_counts = np.floor(np.minimum(max_degrees - 1, max_counts))
    confounded = np.flatnonzero((term_counts > 0) & (ranks > 1))
    if len(confounded):
        fitted_values = (vectors[confounded, 2] - refitted[confounded, 2]) / model.sqrt_weights
        curves = _build_curves(fitted_values, is_observed[confounded], term_counts[confounded])
        curves *= (is_observed[confounded] * model.sqrt_weights)[:, None]
        refitted[confounded, :2], curve_ranks = _project_out_curves(
            model, curves, refitted[confounded, :2], is_observed[confounded]
        )
        df_resid[confounded] -= curve_ranks

    min_squares = _COLLINEARITY_TOLERANCE * _sum_squares(vectors[:, 0])
    refitted[_sum_squares(refitted[:, 0]) < min_squares, 0] = 0
    return RefittedScore(refitted[:, 0], refitted[:, 1], is_observed, df_resid)


def _build_curves(fitted_values: Floats, is_observed: Array, term_counts: Floats) -> Floats:
    """Build w², then cosines of rising frequency in the standardized w, as [column, term, row].

    For a normal w, c = tanh(1.25w) is close to -cos πΦ(w), so the Chebyshev polynomials in c are
    close to cosines in the rank of w. A column's terms beyond its count are 0.
    """
    observed_counts = is_observed.sum(axis=1, keepdims=True)
    w = fitted_values - is_observed * fitted_values.sum(axis=1, keepdims=True) / observed_counts
    w /= np.sqrt(_sum_squares(w)[:, None] / observed_counts)
    curves = np.polynomial.chebyshev.chebvander(np.tanh(1.25 * w), int(term_counts.max()) - 1).mT
    curves[:, 0] = w * w
    return np.multiply(
        curves, (np.arange(curves.shape[1]) < term_counts[:, None])[:, :, None], order="C"
    )


def _project_out_curves(
    model: ResidualModel, curves: Floats, vectors: Floats, is_observed: Array
) -> tuple[Floats, Floats]:
    """Regress `vectors`, which are free of the model's terms, on `curves`. Return the rank too."""
    terms, _ = residualize_complete_cases(model.whitened_terms, is_observed, curves)
    gram = terms @ terms.mT
    ridge = _COLLINEARITY_TOLERANCE * _sum_squares(curves).max(axis=1) + 1e-300
    inverse = np.linalg.inv(gram + ridge[:, None, None] * np.eye(curves.shape[1]))
    coefficients = vectors @ terms.mT @ inverse
    return vectors - coefficients @ terms, np.rint(np.einsum("jab,jba->j", gram, inverse))


def _sum_squares(vectors: Floats) -> Floats:
    return np.asarray(np.vecdot(vectors, vectors))
