"""Newton's method for a batch of penalized likelihoods.

With log likelihood l(β), score U = ∇l and Fisher information I, a fit maximizes one of

    l(β) + log det I(β) / 2     Firth's penalty (Firth 1993; Heinze and Schemper 2001)
    l(β) - λ |β|² / 2           a ridge so small that it matters only under separation

Both keep β finite when a term separates the outcomes. Firth's penalty also removes the first-order
bias of β, but needs I⁻¹ in full, whereas the ridge only needs to solve a linear system.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.stats.regression.design_matrix import DesignMatrix

# Rejected steps count too. Under separation the ridge has a distant maximum, which can take a few
# hundred iterations to reach. Heuristics.
_MAX_FIRTH_ITERATIONS = 100
_MAX_RIDGE_ITERATIONS = 500
# A fit takes its last step from within this squared distance of the maximum, in standard errors.
CONVERGENCE_TOLERANCE = 1e-8
# The relative decrease of the objective that is attributed to rounding.
_OBJECTIVE_TOLERANCE = 1e-12
# Keeps I invertible when a term is constant on the rows that a fit includes.
_MIN_INFORMATION_EIGENVALUE = 1e-9
# Step control; heuristics that affect only the iteration count. The trust radius bounds the change
# of the linear predictor, since a long step could end where all weights and the gradient underflow.
_INITIAL_TRUST_RADIUS = 4.0
_MAX_TRUST_RADIUS = 1e20
_MAX_STEP_GROWTH = 4
_STEP_REDUCTION = 3


class RegressionFit(NamedTuple):
    """A penalized likelihood at `coefficients`. The first axis of each field is the fit."""

    coefficients: Floats  # NaN for a fit that did not converge
    log_likelihood: Floats  # including the penalty
    score: Floats  # U, excluding the penalty
    gradient: Floats  # of `log_likelihood`
    step: Floats  # the Newton step from `coefficients`
    covariance: Floats  # I⁻¹ under Firth's penalty; otherwise it has no entries


class Regression(ABC):
    """A likelihood on a design matrix, with Firth's penalty if `firth` and otherwise a ridge."""

    def __init__(self, design_matrix: DesignMatrix, firth: bool) -> None:
        self.design_matrix = design_matrix
        self.firth = firth

    @abstractmethod
    def evaluate(self, coefficients: Floats) -> RegressionFit:
        """Evaluate the penalized likelihood at [fit, term] `coefficients`."""

    def fit(
        self, start: Floats | float = 0.0, tolerance: float = CONVERGENCE_TOLERANCE
    ) -> RegressionFit:
        """Maximize the penalized likelihood to `tolerance`, from the coefficients `start`."""
        current = self.evaluate(np.zeros(self.design_matrix.coefficient_shape) + start)
        step_size = np.ones(len(current.step))
        trust_radius = np.full(len(current.step), _INITIAL_TRUST_RADIUS)
        for _ in range(_MAX_FIRTH_ITERATIONS if self.firth else _MAX_RIDGE_ITERATIONS):
            step = current.step
            slope = np.vecdot(step, current.gradient)
            is_active = slope > tolerance
            if not is_active.any():
                break
            predictor_change = self.design_matrix.bound_predictor(step) + 1e-9
            step_size = np.minimum(step_size, trust_radius / predictor_change)
            trial = self.evaluate(current.coefficients + (is_active * step_size)[:, None] * step)
            rounding_error = _OBJECTIVE_TOLERANCE * np.abs(current.log_likelihood)
            is_accepted = trial.log_likelihood >= current.log_likelihood - rounding_error

            trust_radius += is_accepted * step_size * predictor_change
            trust_radius = np.minimum(trust_radius, _MAX_TRUST_RADIUS)
            next_size = _estimate_step_size(step, step_size, slope, trial) if self.firth else 1.0
            next_size = np.where(is_accepted, next_size, step_size / _STEP_REDUCTION)
            step_size = np.where(is_active, next_size, step_size)  # as if fitted alone
            if not is_accepted.all():
                for trial_field, current_field in zip(trial, current, strict=True):
                    trial_field[~is_accepted] = current_field[~is_accepted]
            current = trial
        last_step_size = np.where(is_active, np.nan, np.minimum(step_size, 1))
        return current._replace(coefficients=current.coefficients + last_step_size[:, None] * step)


def _estimate_step_size(
    step: Floats, step_size: Floats, slope: Floats, trial: RegressionFit
) -> Floats:
    """Estimate the best multiple of a step, since I omits the curvature of Firth's penalty.

    This is the secant method on the directional derivative along `step`, which was `slope` before
    the move by `step_size` × `step` that led to `trial`.
    """
    linear_gain = step_size * slope
    slope_decrease = slope - np.vecdot(step, trial.gradient)
    min_decrease = linear_gain / _MAX_STEP_GROWTH + 1e-300
    return np.asarray(linear_gain / np.maximum(slope_decrease, min_decrease))


def add_firth_penalty(
    coefficients: Floats,
    log_likelihood: Floats,
    score: Floats,
    information: Floats,
    compute_penalty_gradient: Callable[[Floats], Floats],
) -> RegressionFit:
    """Add log det I / 2. `compute_penalty_gradient` maps I⁻¹ to tr(I⁻¹ ∂I/∂β) / 2."""
    eigenvalues, eigenvectors = np.linalg.eigh(information)
    eigenvalues = np.maximum(eigenvalues, _MIN_INFORMATION_EIGENVALUE)
    covariance = (eigenvectors / eigenvalues[:, None]) @ eigenvectors.mT
    penalty = np.log(eigenvalues).sum(axis=1) / 2
    gradient = score + compute_penalty_gradient(covariance)
    step = np.matvec(covariance, gradient)
    return RegressionFit(coefficients, log_likelihood + penalty, score, gradient, step, covariance)


def add_ridge_penalty(
    coefficients: Floats,
    log_likelihood: Floats,
    score: Floats,
    ridge: float,
    solve_information: Callable[[Floats], Floats],
) -> RegressionFit:
    """Subtract λ |β|² / 2, with λ = `ridge`. `solve_information` multiplies by (I + λ)⁻¹."""
    penalty = ridge * np.vecdot(coefficients, coefficients) / 2
    gradient = score - ridge * coefficients
    step = solve_information(gradient)
    covariance = np.empty((len(coefficients), 0, 0))
    return RegressionFit(coefficients, log_likelihood - penalty, score, gradient, step, covariance)
