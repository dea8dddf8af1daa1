"""`null="mean"`: agreement with enumerated signs, and the error rate under unequal variances."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import mdcscreen as ms
from mdcscreen.stats.tails.rademacher import adjust_for_skewness, compute_rademacher_log_pvalues


def compute_pvalues(X, y, null="mean", **options):
    return ms.screen(X, y, pvalues=True, null=null, **options).pvalues


@pytest.mark.parametrize("feature_count", [1, 4])
def test_rademacher_tail_matches_enumeration(feature_count, rng):
    signs = np.array(list(product([-1.0, 1.0], repeat=14)))
    contributions = rng.normal(size=(40, 14, feature_count))
    contributions[:, :, 0] += np.linspace(0.3, 1.5, 40)[:, None]
    contributions /= np.arange(1, feature_count + 1)
    exact = []
    for column_contributions in contributions:
        covariance = column_contributions.T @ column_contributions
        sums = signs @ column_contributions
        values = (
            sums
            @ np.linalg.inv(
                covariance + np.linalg.eigvalsh(covariance)[-1] / 2 * np.eye(feature_count)
            )
            * sums
        )
        exact.append(np.mean(values.sum(axis=1) >= values[-1].sum() - 1e-9))
    ratios = np.exp(compute_rademacher_log_pvalues(contributions)[0]) / exact
    assert min(exact) < 1e-3
    assert 0.8 < np.median(ratios) < 1.6
    assert ratios.min() > 0.5


def test_unanimous_contributions_get_the_exact_probability(rng):
    contributions = np.r_[rng.uniform(1, 2, 9), np.zeros(5)][None, :, None]
    assert np.exp(compute_rademacher_log_pvalues(contributions)[0]) == pytest.approx(
        2 / 2**9, rel=0.01
    )


def test_skewness_bound_covers_exponential_errors_and_vanishes_for_balanced_weights(rng):
    errors = rng.standard_exponential((100_000, 100), np.float32) - 1
    z = errors.sum(axis=1) / np.sqrt(np.square(errors).sum(axis=1))
    normal_log_pvalue = np.log([0.0027])
    ones = np.ones((1, 100))
    bound = np.exp(adjust_for_skewness(normal_log_pvalue, ones, ones[0]))
    assert 0.0027 * 1.4 < np.mean(np.abs(z) > 3) < bound < 0.0027 * 3
    assert_allclose(
        adjust_for_skewness(normal_log_pvalue, ones * np.tile([1, -1], 50), ones[0]),
        normal_log_pvalue,
    )


@pytest.mark.parametrize("tau", [None, 0.75])
def test_variance_effect_does_not_inflate_the_error_rate(tau, rng):
    pvalues = []
    for _ in range(100):
        factor = rng.normal(size=100)
        errors = rng.exponential(size=100)
        X = factor[:, None] + rng.normal(size=(100, 8)) / 3
        y = np.exp(factor) * (errors - (np.log(4) if tau else 1))
        pvalues.append([compute_pvalues(X, y, null, tau=tau) for null in ("mean", "independence")])
    mean_null_rate, independence_null_rate = np.mean(np.array(pvalues) <= 0.01, axis=(0, 2))
    assert mean_null_rate < 0.025 < independence_null_rate


def test_covariate_with_small_levels_does_not_inflate_the_error_rate(rng):
    levels = (np.arange(120) // 3).astype(str)
    pvalues = []
    for _ in range(150):
        is_carrier = rng.random(120) < 0.2
        y = np.where(is_carrier, 8, 1) * (rng.exponential(size=120) - 1)
        pvalues.append(compute_pvalues(is_carrier[:, None], y, method="sis", covariates=levels))
    assert np.mean(np.array(pvalues) <= 0.05) < 0.04


@pytest.mark.parametrize("kind", ["responses", "covariate", "labels", "groups", "missing"])
def test_mean_effect_is_distinguished_from_variance_effect(kind, rng):
    X = rng.normal(size=(600, 4))
    options = {}
    y = 3 * X[:, 0] ** 2 + np.exp(1.5 * np.abs(X[:, 2])) * rng.normal(size=600) / 2
    if kind == "responses":
        y = np.column_stack([rng.normal(size=600), y])
    elif kind == "covariate":
        options = {"covariates": X[:, 1] + X[:, 0]}
    elif kind == "labels":
        X = pd.DataFrame(np.digitize(X, [-1.5, -0.5, 0.5, 1.5])).astype("category")
    elif kind == "groups":
        options = {"feature_groups": {"a": [0, 1], "b": [1, 3], "c": [2, 3]}}
    else:
        X[rng.random(X.shape) < 0.2] = np.nan
    pvalues = compute_pvalues(X, y, **options)
    assert pvalues[0] < 1e-3 < pvalues[2]
    assert (pvalues >= compute_pvalues(X, y, "independence", **options)).all()


def test_results_are_invariant_to_storage_and_row_order(rng):
    X = rng.binomial(2, 0.2, (150, 20))
    order = rng.permutation(150)
    y = X[:, :5].sum(axis=1) + rng.normal(size=150) * (1 + X[:, 5])
    expected = compute_pvalues(X * 1.0, y)
    for stored in X.astype(np.int8), sparse.csc_array(X):
        assert_allclose(compute_pvalues(stored, y), expected, rtol=1e-3)
    assert_allclose(compute_pvalues(X[order] * -1.0, y[order]), expected, rtol=1e-3)


def test_a_quantile_is_centered_on_the_side_with_the_larger_variance():
    """The rows just below the quantile have one extreme x, and those just above it the other."""
    y = np.arange(200.0)
    x = np.resize([-1.0, 1.0], 200)
    x[80:100] = -4
    x[100:120] = 4
    result = ms.screen(x[:, None], y, tau=0.5, method="sis", pvalues=True, null="mean")
    # Moving the median by 20 rows, under 3 standard errors, would remove half of the association.
    assert result.pvalues[0] > 1e-3
