"""Quantile regression on any basis, by the Frisch-Newton interior point method.

The coefficients β minimize Σ τu + (1 - τ)v, where u - v = y - Xβ and u, v ≥ 0. The dual problem
gives each row a rank score a in [0, 1], with X'a = (1 - τ)X'1. Newton steps with Mehrotra's
predictor-corrector drive av and (1 - a)u to zero together (Portnoy and Koenker 1997). Each step is
one weighted least-squares fit, and about twenty are enough.

If the minimizer is not unique, the analytic center of the minimizers is returned. It depends
neither on the order of the rows nor on the choice of basis.
"""

from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.basis import Basis

MAX_ITERATIONS = 500
# In median absolute deviations. Larger responses are clipped, since a fit that reached them would
# lose the other rows to rounding.
_MAX_RESPONSE = 1e12
_BOUNDARY_FRACTION = 0.999  # of the longest feasible step, so that iterates stay interior
_SIGNS = np.array([[1.0], [-1.0]])


class QuantileFit(NamedTuple):
    """A fit whose residuals are exactly zero at the rows that it interpolates."""

    coefficients: Floats
    residuals: Floats


def fit_quantile_regression(basis: Basis, y: Floats, tau: float) -> QuantileFit:
    """Fit the `tau` quantile of `y`. The columns of `basis` need similar scales, not full rank."""
    location = np.quantile(y, tau, method="nearest")
    centered = y - location
    ones = np.ones(len(y))
    intercept = basis.solve(_compute_ridged_gram(basis, ones), basis.multiply_transposed(ones))
    if not centered.any():
        return QuantileFit(location * intercept, centered)
    scale = np.median(np.abs(centered[centered != 0]))
    clipped = np.clip(centered, -_MAX_RESPONSE * scale, _MAX_RESPONSE * scale)
    fit = _run_interior_point(basis, clipped / scale, tau)
    coefficients, residuals = _move_to_analytic_center(basis, fit)
    return QuantileFit(
        location * intercept + scale * coefficients, scale * residuals + (centered - clipped)
    )


def _run_interior_point(basis: Basis, y: Floats, tau: float) -> QuantileFit:
    """Minimize the check loss. `duals` holds the rows a and 1 - a; `slacks` holds v and u."""
    coefficients = np.zeros(basis.rank)
    duals = np.outer([1 - tau, tau], np.ones(len(y)))
    slacks = np.maximum(-_SIGNS * y, 0) + 1
    rounding_error = 1e-13 * (1 + np.abs(y))
    for _ in range(MAX_ITERATIONS):
        residuals = y - basis.multiply(coefficients)
        duality_gap = np.mean(duals * slacks)
        residual_scale = max(np.median(np.abs(residuals)), 1e-4)
        if duality_gap < 1e-14 * residual_scale:
            # Residuals that converge to zero are now of the order of the gap. The others are not.
            is_zero = np.abs(residuals) < 1e-7 * residual_scale + 10 * rounding_error
            return QuantileFit(coefficients, np.where(is_zero, 0, residuals))
        # Recomputed residuals have new rounding errors, which would perturb tied rows.
        implied = slacks[1] - slacks[0]
        residuals = np.where(np.abs(residuals - implied) < rounding_error, implied, residuals)
        weights = 1 / (slacks / duals).sum(axis=0)
        gram = _compute_ridged_gram(basis, weights)
        target_slacks = np.zeros_like(slacks)
        for is_predictor in True, False:
            working_response = residuals + target_slacks[0] - target_slacks[1]
            gradient = basis.multiply_transposed(weights * working_response + duals[0] - (1 - tau))
            step = basis.solve(gram, gradient)
            dual_step = _SIGNS * (weights * (working_response - basis.multiply(step)))
            slack_step = target_slacks - slacks * (1 + dual_step / duals)
            primal_length = _compute_step_length(slacks, slack_step)
            next_duals = duals + _compute_step_length(duals, dual_step) * dual_step
            next_slacks = slacks + primal_length * slack_step
            if is_predictor:
                target_gap = duality_gap * (np.mean(next_duals * next_slacks) / duality_gap) ** 3
                target_slacks = (target_gap - dual_step * slack_step) / duals
        coefficients = coefficients + primal_length * step
        duals = next_duals
        slacks = next_slacks
    raise ArithmeticError(f"quantile regression did not converge in {MAX_ITERATIONS} iterations")


def _move_to_analytic_center(basis: Basis, fit: QuantileFit) -> QuantileFit:
    """Maximize Σ log|residual| by damped Newton steps that keep the zero residuals at zero."""
    coefficients, residuals = fit
    eigenvalues, eigenvectors = np.linalg.eigh(_compute_ridged_gram(basis, 1.0 * (residuals == 0)))
    null_space = eigenvectors[:, eigenvalues <= 1e-12 * eigenvalues[-1]]
    if not null_space.size or not residuals.any():
        return fit
    for _ in range(MAX_ITERATIONS):
        inverse_residuals = 1 / np.where(residuals, residuals, np.inf)
        hessian = null_space.T @ _compute_ridged_gram(basis, inverse_residuals**2) @ null_space
        gradient = basis.multiply_transposed(inverse_residuals) @ null_space
        step = null_space @ np.linalg.solve(hessian, gradient)
        relative_changes = basis.multiply(step) * inverse_residuals
        max_change = np.abs(relative_changes).max()
        coefficients = coefficients - step / (1 + max_change)
        residuals = residuals * (1 + relative_changes / (1 + max_change))
        if max_change < 1e-6:
            break
    return QuantileFit(coefficients, residuals)


def _compute_ridged_gram(basis: Basis, weights: Floats) -> Floats:
    """Compute X'WX, plus a ridge of the order of its rounding error."""
    gram = basis.compute_gram(weights)
    gram.flat[:: len(gram) + 1] += 1e-14 * gram.diagonal().max()
    return gram


def _compute_step_length(values: Floats, step: Floats) -> float:
    """Compute the fraction of `step`, at most 1, that keeps the positive `values` positive."""
    return 1 / max(-float(np.min(step / values)) / _BOUNDARY_FRACTION, 1)
