"""Cox regression, with Breslow's treatment of ties.

Row i has the 0/1 event indicator δᵢ and the risk rᵢ = exp(xᵢ'β). At each distinct time t there are
dₜ events; the rows still at risk have the total risk Sₜ and the risk-weighted mean terms mₜ. The
hazard is hₜ = dₜ / Sₜ, and row i expects eᵢ = rᵢ Σ hₜ events, summed up to its own time. Then

    l = Σ δᵢ log rᵢ - Σ dₜ log Sₜ,    U = X'(δ - e),    I = X' diag(e) X - Σ dₜ mₜmₜ'.

δ - e are the martingale residuals.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.numerics.basis import Basis
from mdcscreen.numerics.cancellation import raise_if_cancelled
from mdcscreen.stats.regression.design_matrix import create_design_matrix, pad_rows
from mdcscreen.stats.regression.newton import (
    Regression,
    RegressionFit,
    add_firth_penalty,
    add_ridge_penalty,
)

# Keeps a coefficient finite under separation, such as a group without events. A heuristic, for
# terms whose mean square is 1.
_RIDGE = 1e-6
# Relative to the largest log risk. Keeps r and 1 / S within the range of float64.
_MIN_LOG_RISK = -600
# Stopping rules of conjugate gradients. Newton's method corrects the error of an inexact step.
_CG_RELATIVE_TOLERANCE = 1e-6
_CG_TOLERANCE_PER_ROW = 1e-12
_CG_MAX_ITERATIONS = 100


def sum_over_risk_sets(time_index: Indices, values: Floats) -> Floats:
    """Sum `values` over the rows at risk at each distinct time, given each row's `time_index`."""
    return np.cumsum(np.bincount(time_index, values)[::-1], dtype=np.float64)[::-1]


def compute_expected_events(time: Floats, event: Floats, log_risk: Floats) -> Floats:
    """Compute e, Breslow's estimate of each row's cumulative hazard."""
    time_index = np.unique(time, return_inverse=True)[1]
    risk = np.exp(log_risk)
    hazard = np.bincount(time_index, event) / sum_over_risk_sets(time_index, risk)
    return np.asarray(risk * np.cumsum(hazard)[time_index])


class _RiskSets(NamedTuple):
    """The quantities that depend on β, as [fit, row]."""

    risk: Floats  # r
    total_risk: Floats  # S
    hazard: Floats  # h
    expected_events: Floats  # e


class CoxRegression(Regression):
    """Models censored times by `terms`, a `Basis` or a [fit, term, row] array.

    Rows are sorted by descending time. A cumulative sum is then a sum over the risk set at the last
    row of each distinct time, which holds dₜ and hₜ; they are zero at all other rows.
    """

    def __init__(self, time: Floats, event: Floats, terms: Basis | Floats, *, firth: bool) -> None:
        row_order = np.argsort(-time)
        super().__init__(create_design_matrix(terms, row_order), firth)
        self._event = pad_rows(event[row_order]) * self.design_matrix.is_included
        (last_rows,) = np.nonzero(np.diff(time[row_order], append=-np.inf))
        cumulative_counts = self._event.cumsum(axis=1)[:, last_rows]
        self._event_counts = np.zeros_like(self._event)
        self._event_counts[:, last_rows] = np.diff(cumulative_counts, prepend=0)

    def evaluate(self, coefficients: Floats) -> RegressionFit:
        matrix = self.design_matrix
        log_risk = matrix.multiply(coefficients)
        log_risk -= log_risk.max(axis=1, keepdims=True)
        risk = matrix.is_included * np.exp(np.maximum(log_risk, _MIN_LOG_RISK))
        total_risk = risk.cumsum(axis=1) + 1e-300
        hazard = self._event_counts / total_risk
        risk_sets = _RiskSets(risk, total_risk, hazard, risk * _accumulate_over_time(hazard))
        log_likelihood = (self._event * log_risk - self._event_counts * np.log(total_risk)).sum(1)
        score = matrix.multiply_transposed(self._event - risk_sets.expected_events)
        if not self.firth:
            solve = partial(self._solve_information, risk_sets)
            return add_ridge_penalty(coefficients, log_likelihood, score, _RIDGE, solve)
        terms = matrix.to_array()
        means = (terms * risk[:, None]).cumsum(axis=2) / total_risk[:, None]
        information = (terms * risk_sets.expected_events[:, None]) @ terms.mT
        information -= (means * self._event_counts[:, None]) @ means.mT
        differentiate = partial(self._compute_firth_gradient, risk_sets, terms, means)
        return add_firth_penalty(coefficients, log_likelihood, score, information, differentiate)

    def _compute_firth_gradient(
        self, risk_sets: _RiskSets, terms: Floats, means: Floats, covariance: Floats
    ) -> Floats:
        """Contract each risk set's third central moments with C = I⁻¹.

        The gradient is Σ dₜ Eₜ[(x - mₜ) (x - mₜ)'C(x - mₜ)] / 2, where Eₜ is the risk-weighted
        mean. Expanded, it is a combination of the rows xᵢ plus a combination of the means mₜ.
        """
        risk, _, hazard, expected_events = risk_sets
        solved_terms = covariance @ terms
        row_forms = _dot_terms(terms, solved_terms)
        mean_forms = _dot_terms(means, covariance @ means)
        cross_forms = _dot_terms(solved_terms, _accumulate_over_time(means * hazard[:, None]))
        row_weights = expected_events * row_forms / 2 - risk * cross_forms
        time_weights = self._event_counts * mean_forms - hazard * (risk * row_forms).cumsum(1) / 2
        return np.asarray(np.matvec(terms, row_weights) + np.matvec(means, time_weights))

    def _solve_information(self, risk_sets: _RiskSets, gradient: Floats) -> Floats:
        """Solve by conjugate gradients, since forming I needs every term's mean at every time.

        The preconditioner is X' diag(e) X, the information of the corresponding Poisson model.
        """
        from scipy.sparse.linalg import LinearOperator, cg

        matrix = self.design_matrix
        risk, total_risk, hazard, expected_events = risk_sets
        poisson_information = matrix.compute_gram(expected_events, _RIDGE)

        def multiply_information(vector: Floats) -> Floats:
            raise_if_cancelled()
            direction = vector.reshape(gradient.shape)
            predictor = matrix.multiply(direction)
            mean_predictor = (risk * predictor).cumsum(axis=1) / total_risk
            centering = risk * _accumulate_over_time(hazard * mean_predictor)
            product = matrix.multiply_transposed(expected_events * predictor - centering)
            return np.ravel(product + _RIDGE * direction)

        def apply_preconditioner(vector: Floats) -> Floats:
            return matrix.solve(poisson_information, vector.reshape(gradient.shape)).ravel()

        shape = (gradient.size, gradient.size)
        solution, _ = cg(
            LinearOperator(shape, multiply_information, dtype=np.float64),
            gradient.ravel(),
            rtol=_CG_RELATIVE_TOLERANCE,
            atol=_CG_TOLERANCE_PER_ROW * risk.shape[1],
            maxiter=_CG_MAX_ITERATIONS,
            M=LinearOperator(shape, apply_preconditioner, dtype=np.float64),
        )
        return np.asarray(solution).reshape(gradient.shape)


def fit_log_risks(time: Floats, event: Floats, basis: Basis) -> Floats:
    """Fit each row's log risk, relative to the largest, on an orthonormal `basis`."""
    terms = basis.scale_rows(np.sqrt(len(time)))
    coefficients = CoxRegression(time, event, terms, firth=False).fit().coefficients
    if np.isnan(coefficients).any():
        raise InputError("the Cox model of `covariates` does not converge; use fewer of them")
    log_risk = terms.multiply(coefficients[0])
    return np.asarray(np.maximum(log_risk - log_risk.max(), _MIN_LOG_RISK))


def _accumulate_over_time(values: Floats) -> Floats:
    """Sum `values` from the earliest time, which is the last row, up to each row."""
    return values[..., ::-1].cumsum(axis=-1)[..., ::-1]


def _dot_terms(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("ftr,ftr->fr", left, right))
