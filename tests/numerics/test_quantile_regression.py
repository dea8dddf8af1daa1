import numpy as np
import pytest
from naive_splines import RESPONSES, compute_check_loss
from scipy.optimize import linprog

from mdcscreen.numerics import quantile_regression
from mdcscreen.numerics.basis import Basis
from mdcscreen.numerics.cancellation import JobCancelledError, set_failure_lists
from mdcscreen.numerics.quantile_regression import fit_quantile_regression
from mdcscreen.numerics.scaling import orthonormalize
from mdcscreen.numerics.splines import build_spline_basis

BASES = {
    "spline": lambda rng, row_count: Basis.from_columns(
        build_spline_basis(rng.lognormal(size=row_count), 4)[:, 1:]
    ),
    "levels": lambda rng, row_count: Basis.from_columns(
        np.empty((row_count, 0)), np.arange(row_count) % 10
    ),
    "both": lambda rng, row_count: Basis.from_columns(
        build_spline_basis(np.arange(row_count) // 9, 2), np.arange(row_count) % 5
    ),
}


def fit_on_matrix(matrix, y, tau, codes=None):
    return fit_quantile_regression(Basis.from_columns(matrix, codes), y, tau)


@pytest.mark.parametrize("response", RESPONSES)
@pytest.mark.parametrize("kind", BASES)
def test_loss_is_minimal_and_invariant_to_row_order_and_basis(rng, kind, response):
    for row_count, tau in [(40, 0.5), (200, 0.75), (601, 0.02)]:
        basis = BASES[kind](rng, row_count)
        y = RESPONSES[response](rng, row_count)
        order = rng.permutation(row_count)
        fit = fit_quantile_regression(basis, y, tau)
        matrix = basis.toarray()
        np.testing.assert_allclose(y - basis.multiply(fit.coefficients), fit.residuals, atol=1e-6)
        dual = linprog(-y, A_eq=matrix.T, b_eq=np.zeros(matrix.shape[1]), bounds=(tau - 1, tau))
        assert compute_check_loss(fit.residuals, tau) == pytest.approx(
            -dual.fun, rel=1e-8, abs=1e-8
        )
        permuted_residuals = fit_quantile_regression(
            basis.take(order).orthonormalize(), y[order], tau
        ).residuals
        np.testing.assert_array_equal(np.sign(permuted_residuals), np.sign(fit.residuals[order]))
        np.testing.assert_allclose(permuted_residuals, fit.residuals[order], rtol=1e-8, atol=1e-9)


def test_residual_signs_are_invariant_to_scale_offset_outliers_and_effects(rng):
    z = rng.normal(size=300)
    y = rng.integers(0, 1000, 300) * 1.0
    basis = orthonormalize(build_spline_basis(z, 3))
    signs = np.sign(fit_on_matrix(basis, y, 0.3).residuals)
    assert np.sum(signs == 0) == basis.shape[1]
    with_outlier = np.where(np.arange(300) == signs.argmax(), 1e300, y)
    for transformed in y * 1e150, y * 1e-150, y + 3e12, y + 1e9 * z, with_outlier:
        assert (np.sign(fit_on_matrix(basis, transformed, 0.3).residuals) == signs).all()


def test_constant_response_is_fitted_exactly():
    fit = fit_on_matrix(np.empty((3, 0)), np.full(3, 7.0), 0.5, np.array([0, 1, 1]))
    np.testing.assert_allclose(np.r_[fit], [7, 7, 0, 0, 0])


def test_large_sample_converges_in_few_iterations(rng, monkeypatch):
    monkeypatch.setattr(quantile_regression, "MAX_ITERATIONS", 50)
    z = rng.normal(size=20_000)
    y = z + rng.standard_cauchy(len(z))
    residuals = fit_on_matrix(build_spline_basis(z, 8), y, 0.9).residuals
    assert np.mean(residuals < 0) <= 0.9 <= np.mean(residuals <= 0)


def test_fit_stops_when_the_job_is_cancelled():
    with set_failure_lists((["failure"],)), pytest.raises(JobCancelledError):
        fit_on_matrix(np.ones((9, 1)), np.arange(9.0), 0.5)
