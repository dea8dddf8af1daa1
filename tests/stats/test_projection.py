"""The eigenvalue moments of PA against dense n-by-n matrices."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mdcscreen.numerics.basis import Basis
from mdcscreen.numerics.block import Block
from mdcscreen.stats.kernels.distance import DistanceKernel
from mdcscreen.stats.kernels.features import LinearKernel
from mdcscreen.stats.null_model.independent import fit_independent_model
from mdcscreen.stats.null_model.response_models import fit_least_squares
from mdcscreen.stats.regression.residual_model import ResidualModel
from mdcscreen.stats.score_tests.projection import Projection
from mdcscreen.stats.score_tests.term_products import MAX_LEVELS_AS_ROW_VECTORS

ROW_COUNT = 200
CENTERING = np.eye(ROW_COUNT) - 1 / ROW_COUNT


def simulate_model(rng, family, level_count=1):
    """Return a residual model, its P computed from the definition, and one of its covariates."""
    covariates = rng.normal(size=(ROW_COUNT, 2))
    level_codes = np.arange(ROW_COUNT) % level_count
    basis = Basis.from_columns(covariates, level_codes).orthonormalize()
    residuals = rng.normal(size=(ROW_COUNT, 1))
    weights = np.ones(ROW_COUNT)
    if family == "binomial":
        probabilities = rng.uniform(0.1, 0.9, ROW_COUNT)
        weights = probabilities * (1 - probabilities)
        model = ResidualModel.from_counts("binomial", residuals, probabilities, basis)
    elif family == "weighted":
        weights = rng.uniform(0.5, 1.5, ROW_COUNT)
        model = fit_least_squares(residuals, basis, weights)
    else:
        model = fit_least_squares(residuals, basis)
    Z = np.column_stack([np.eye(level_count)[level_codes], covariates])
    D = np.diag(weights)
    P = D - D @ Z @ np.linalg.solve(Z.T @ D @ Z, Z.T @ D)
    if family == "binomial":
        P *= (ROW_COUNT - Z.shape[1]) / np.trace(P)
    return model, P, covariates[:, :1]


def project_columns(model, X, kernel_class):
    """Return the moments of PA as [moment, column], x'Px, and each column's scale factor."""
    null_model = replace(
        fit_independent_model({"y": model.residuals[:, 0]}),
        basis=model.directions,
        fitted_models=(model,),
    )
    projection = Projection(null_model)
    block = Block.from_array(X)
    runs = block.get_runs(np.vstack([model.residuals.T, projection.row_vectors]).copy())
    kernel = kernel_class(runs)
    spectrum, linear_form, *_ = projection.project(
        block, kernel, kernel.compute_sums(), model.residuals.T
    )
    moments = spectrum.trace, spectrum.centered_square_sum, spectrum.centered_cube_sum
    column_count = X.shape[1]
    scale = block.flatten_lanes(block.scale)
    return np.array(moments)[:, :column_count], linear_form[:column_count], scale


def compute_dense_moments(P, A, df_resid):
    eigenvalues = np.sort(np.linalg.eigvals(P @ A).real)[-df_resid:]
    deviations = eigenvalues - eigenvalues.mean()
    return eigenvalues.sum(), np.sum(deviations**2), np.sum(deviations**3)


@pytest.mark.parametrize("family", ["normal", "weighted", "binomial"])
@pytest.mark.parametrize("level_count", [1, 4, MAX_LEVELS_AS_ROW_VECTORS + 1])
def test_linear_kernel_is_projected_exactly(family, level_count, rng):
    model, P, covariate = simulate_model(rng, family, level_count)
    X = rng.normal(size=(ROW_COUNT, 3)) + [0, 1, 5] * covariate
    moments, linear_form, scale = project_columns(model, X, LinearKernel)
    columns = (CENTERING @ X * scale).T
    expected = [compute_dense_moments(P, np.outer(x, x), model.df_resid) for x in columns]
    assert_allclose(moments.T, expected, rtol=1e-6)
    assert_allclose(linear_form, [x @ P @ x for x in columns], rtol=1e-8)


@pytest.mark.parametrize("family", ["normal", "weighted", "binomial"])
def test_distance_kernel_is_projected_approximately(family, rng):
    model, P, covariate = simulate_model(rng, family)
    X = rng.normal(size=(ROW_COUNT, 3)) + [0, 1, 5] * covariate
    moments, linear_form, scale = project_columns(model, X, DistanceKernel)
    columns = (X * scale).T
    kernels = [-CENTERING @ abs(x - x[:, None]) @ CENTERING for x in columns]
    expected = [compute_dense_moments(P, A, model.df_resid) for A in kernels]
    assert_allclose(moments.T, expected, rtol=0.05)
    assert_allclose(linear_form, [x @ P @ x for x in columns], rtol=1e-6)


@pytest.mark.parametrize("family", ["normal", "weighted"])
@pytest.mark.parametrize("level_count", [1, 4, MAX_LEVELS_AS_ROW_VECTORS + 1])
def test_missing_values_are_projected_on_the_complete_rows(family, level_count, rng):
    model, _, covariate = simulate_model(rng, family, level_count)
    X = rng.normal(size=(ROW_COUNT, 3)) + covariate
    X[rng.random(X.shape) < 0.4] = np.nan
    moments, linear_form, scale = project_columns(model, X, LinearKernel)
    terms = model.whitened_terms.toarray()
    for x, actual in zip((X * scale).T * model.sqrt_weights, linear_form, strict=True):
        rows = ~np.isnan(x)
        residuals = x[rows] - terms[rows] @ np.linalg.lstsq(terms[rows], x[rows])[0]
        assert actual == pytest.approx(residuals @ residuals, rel=1e-8)
    assert_allclose(moments[0], linear_form)
