"""Logistic regression.

Row i has the 0/1 outcome yᵢ, log odds ηᵢ = offset + xᵢ'β, probability pᵢ = expit(ηᵢ) and weight
wᵢ = pᵢ(1 - pᵢ). Then

    l = Σ yᵢηᵢ - log(1 + exp ηᵢ),    U = X'(y - p),    I = X'WX,

and the gradient of Firth's penalty is Σ wᵢ (1/2 - pᵢ) (xᵢ'I⁻¹xᵢ) xᵢ (Firth 1993).
"""

import math
from functools import partial

import numpy as np

from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.basis import Basis
from mdcscreen.numerics.buffers import allocate_pooled_array
from mdcscreen.numerics.simd.access import load, store
from mdcscreen.numerics.simd.jit import compiled
from mdcscreen.numerics.simd.lanes import LANES, broadcast_scalar, maximum, reduce_sum, where
from mdcscreen.numerics.special import exp
from mdcscreen.stats.regression.design_matrix import create_design_matrix, pad_rows
from mdcscreen.stats.regression.newton import (
    Regression,
    RegressionFit,
    add_firth_penalty,
    add_ridge_penalty,
)

# Keeps a coefficient finite under separation, such as a batch without cases. A heuristic, for terms
# whose mean square is 1.
_RIDGE = 1e-7
# Rows per logarithm. A lane multiplies 512 probabilities of at least 1/2, which cannot underflow.
_PRODUCT_ROW_COUNT = 512 * LANES


def compute_expit(log_odds: Floats) -> Floats:
    """Convert `log_odds` to probabilities, without overflow."""
    smaller_odds = np.exp(-np.abs(log_odds))
    return np.asarray(np.where(log_odds > 0, 1, smaller_odds) / (1 + smaller_odds))


class LogisticRegression(Regression):
    """Models the 0/1 vector `event` by `terms`, a `Basis` or a [fit, term, row] array."""

    def __init__(
        self, event: Floats, terms: Basis | Floats, *, firth: bool, offset: float = 0.0
    ) -> None:
        super().__init__(create_design_matrix(terms), firth)
        self._event = pad_rows(event)
        self._offset = offset

    def evaluate(self, coefficients: Floats) -> RegressionFit:
        """Excluded rows are zero in X, so they add only a constant to the log likelihood."""
        matrix = self.design_matrix
        predictor = matrix.multiply(coefficients)
        residuals, weights, firth_weights = allocate_pooled_array((3, *predictor.shape), np.float64)
        log_likelihood = _evaluate_rows(
            self._event, predictor, self._offset, residuals, weights, firth_weights
        )
        score = matrix.multiply_transposed(residuals)
        if self.firth:
            information = matrix.compute_gram(weights)
            differentiate = partial(matrix.sum_weighted_cubes, firth_weights)
            return add_firth_penalty(
                coefficients, log_likelihood, score, information, differentiate
            )
        solve = partial(matrix.solve, matrix.compute_gram(weights, _RIDGE))
        return add_ridge_penalty(coefficients, log_likelihood, score, _RIDGE, solve)


def fit_log_odds(event: Floats, basis: Basis) -> Floats:
    """Fit each row's log odds by maximum likelihood, on an orthonormal `basis`."""
    terms = basis.scale_rows(np.sqrt(len(event)))
    offset = math.log(event.mean() / (1 - event.mean()))
    coefficients = LogisticRegression(event, terms, firth=False, offset=offset).fit().coefficients
    if np.isnan(coefficients).any():
        raise InputError("the logistic model of `covariates` does not converge; use fewer of them")
    return offset + terms.multiply(coefficients[0])


@compiled
def _evaluate_rows(
    event: Floats,
    predictor: Floats,
    offset: float,
    residuals: Floats,
    weights: Floats,
    firth_weights: Floats,
) -> Floats:
    """Return l for each fit, and write y - p, w and w (1/2 - p) to the last three arguments."""
    fit_count, row_count = predictor.shape
    log_likelihood = np.zeros(fit_count)
    lane_products = np.empty(LANES)
    for fit in range(fit_count):
        for start in range(0, row_count, _PRODUCT_ROW_COUNT):
            # l = Σ yη - max(η, 0) + log Π max(p, 1 - p)
            total = broadcast_scalar(0.0)
            product = broadcast_scalar(1.0)
            for i in range(start, min(start + _PRODUCT_ROW_COUNT, row_count), LANES):
                log_odds = load(predictor, (fit, i)) + offset
                smaller_odds = exp(-abs(log_odds))
                larger_probability = 1 / (1 + smaller_odds)
                smaller_probability = smaller_odds * larger_probability
                probability = where(log_odds > 0, larger_probability, smaller_probability)
                weight = smaller_probability * larger_probability
                store(residuals, (fit, i), load(event, i) - probability)
                store(weights, (fit, i), weight)
                store(firth_weights, (fit, i), weight * (0.5 - probability))
                total += load(event, i) * log_odds - maximum(log_odds, broadcast_scalar(0.0))
                product *= larger_probability
            store(lane_products, 0, product)
            log_likelihood[fit] += reduce_sum(total)
            for lane_product in lane_products:
                log_likelihood[fit] += math.log(lane_product)
    return log_likelihood
