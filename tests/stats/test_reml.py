"""REML against a direct maximization of the restricted likelihood."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

from mdcscreen.stats.covariance import reml
from mdcscreen.stats.covariance.factored import KinshipMixedModel
from mdcscreen.stats.covariance.kinship_matrix import DenseKinship
from mdcscreen.stats.covariance.random_effects import LowRankRandomEffects
from mdcscreen.stats.covariance.random_intercept import fit_random_intercept
from mdcscreen.stats.null_model.independent import fit_independent_model

STRUCTURES = ["dense", "subjects", "eigenvectors"]


def create_unscaled_kinship(G):
    kinship = DenseKinship(G)
    vars(kinship)["scale"] = 1.0
    return kinship


@pytest.fixture
def tight_convergence(monkeypatch):
    monkeypatch.setattr(reml, "CONVERGENCE_TOLERANCE", 1e-7)


def build_subject_covariance(subjects):
    return np.equal.outer(subjects, subjects) * 1.0


def compute_precision(V, Z):
    inverse = np.linalg.inv(V)
    return inverse - inverse @ Z @ np.linalg.solve(Z.T @ inverse @ Z, Z.T @ inverse)


def compute_deviance(ratio, G, Z, targets):
    """Compute -2 times the restricted log likelihood per target, with σ² profiled out."""
    V = np.eye(len(G)) + ratio * G
    log_determinant = np.linalg.slogdet(V)[1] + np.linalg.slogdet(Z.T @ np.linalg.solve(V, Z))[1]
    error_form = np.vdot(targets, compute_precision(V, Z) @ targets)
    return log_determinant + (len(G) - Z.shape[1]) * np.log(error_form)


def maximize_likelihood(G, Z, targets):
    solution = optimize.minimize_scalar(
        compute_deviance, bounds=(0, 100), args=(G, Z, targets), options={"xatol": 1e-9}
    )
    return solution.x


def estimate_ratio(structure, subjects, Z, targets):
    """Estimate τ for V = I + τ11' within subjects, through one representation of that matrix."""
    G = build_subject_covariance(subjects)
    if structure == "dense":
        return reml.fit_reml(
            KinshipMixedModel(create_unscaled_kinship(G), targets[:, 0], Z, np.ones(len(G)))
        ).ratio
    if structure == "subjects":
        return LowRankRandomEffects.from_subjects(subjects).fit_ratio(Z, targets).ratio
    kinship = DenseKinship(G)
    return LowRankRandomEffects.from_kinship(kinship).fit_ratio(Z, targets).ratio * kinship.scale


def simulate_subjects(rng, ratio, target_count=1):
    subjects = rng.permutation(np.repeat(np.arange(20), rng.integers(1, 9, 20)))
    covariates = rng.normal(size=(20, 2))[subjects] + [0, 1] * rng.normal(size=(len(subjects), 2))
    Z = np.column_stack([np.ones(len(subjects)), covariates])
    targets = np.sqrt(ratio) * rng.normal(size=(20, target_count))[subjects]
    targets += rng.normal(size=targets.shape) + Z.sum(axis=1, keepdims=True)
    return subjects, Z, targets


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("ratio", [0, 0.5, 20])
def test_ratio_maximizes_the_restricted_likelihood(tight_convergence, structure, ratio, rng):
    subjects, Z, targets = simulate_subjects(rng, ratio)
    expected = maximize_likelihood(build_subject_covariance(subjects), Z, targets)
    actual = estimate_ratio(structure, subjects, Z, targets)
    assert actual == pytest.approx(expected, rel=1e-4, abs=1e-6)


def test_several_targets_share_one_ratio(tight_convergence, rng):
    subjects, Z, targets = simulate_subjects(rng, 2, target_count=3)
    expected = maximize_likelihood(build_subject_covariance(subjects), Z, targets)
    assert estimate_ratio("subjects", subjects, Z, targets) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_default_tolerance_loses_negligible_likelihood(structure, rng):
    for ratio in 0, 0.1, 1, 10:
        subjects, Z, targets = simulate_subjects(rng, ratio)
        arguments = build_subject_covariance(subjects), Z, targets
        min_deviance = compute_deviance(maximize_likelihood(*arguments), *arguments)
        actual = estimate_ratio(structure, subjects, Z, targets)
        assert compute_deviance(actual, *arguments) < min_deviance + 0.01


def test_dense_precision_and_residuals_match_matrix_inversion(rng):
    subjects, Z, targets = simulate_subjects(rng, 2)
    G = build_subject_covariance(subjects)
    y = targets[:, 0]
    sqrt_weights = rng.uniform(0.5, 2, len(y))
    model = KinshipMixedModel(create_unscaled_kinship(G), y * sqrt_weights, Z, sqrt_weights)
    fit = reml.fit_reml(model)
    V = (np.eye(len(y)) + fit.ratio * G) / np.outer(sqrt_weights, sqrt_weights)
    P = compute_precision(V, Z)
    assert fit.ratio > 0
    assert fit.dispersion == pytest.approx(y @ P @ y / (len(y) - 3))
    assert_allclose(model.residuals, P @ y, atol=1e-10)
    assert_allclose(model.build_precision(2.0).multiply(np.eye(len(y))), 2 * P, atol=1e-10)


def test_random_intercept_equals_analysis_of_variance_for_equal_sizes(tight_convergence, rng):
    table = 2 * rng.normal(size=(15, 1)) + rng.normal(size=(15, 4))
    within_mean_square = table.var(axis=1, ddof=1).mean()
    between_mean_square = 4 * table.mean(axis=1).var(ddof=1)
    ratio = (between_mean_square / within_mean_square - 1) / 4
    (model,) = fit_independent_model({"y": table.ravel()}).residual_models
    fit = fit_random_intercept(model, 0, np.arange(60) // 4)
    assert fit.intraclass_correlation == pytest.approx(ratio / (1 + ratio))


@pytest.mark.parametrize("structure", STRUCTURES)
def test_degenerate_data_give_boundary_ratios(structure, rng):
    subjects = np.arange(40) // 4
    constant = np.ones((40, 1))
    subject_means = rng.normal(size=(10, 1))[subjects]
    contrasts = np.tile([-1.0, 1.0], 20)[:, None]
    indicators = np.eye(10)[subjects]
    assert estimate_ratio(structure, subjects, constant, subject_means) >= 0.99 * reml.MAX_RATIO
    assert estimate_ratio(structure, subjects, constant, contrasts) == 0
    assert estimate_ratio(structure, subjects, indicators, rng.normal(size=(40, 1))) == 0
    assert estimate_ratio(structure, subjects, constant, np.zeros((40, 1))) == 0
