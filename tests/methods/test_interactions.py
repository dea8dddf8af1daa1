"""The interaction test: its statistics against direct computations, and the nulls it guards."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import mdcscreen as ms
from mdcscreen.methods.interactions import fits
from mdcscreen.methods.interactions.features import compute_numeric_features
from mdcscreen.methods.interactions.first_stage import FirstStage
from mdcscreen.methods.interactions.second_stage import PairBatch, SecondStage
from mdcscreen.numerics.block import Block
from mdcscreen.stats.null_model.independent import fit_independent_model


def compute_reference_features(x):
    is_observed = ~np.isnan(x)
    observed = x[is_observed]
    line = special.ndtri((stats.rankdata(observed) - 0.5) / len(observed)).clip(-1.6, 1.6)
    distinct_ranks = stats.rankdata(observed, "dense")
    parabola = ((2 * distinct_ranks - 1) / distinct_ranks.max() - 1) ** 2
    q, r = np.linalg.qr(np.column_stack([np.ones(len(line)), line, parabola]))
    features = np.zeros((2, len(x)))
    features[:, is_observed] = (q * np.sign(r.diagonal().round(6)))[:, 1:].T * len(x) ** 0.5
    return features


def compute_second_stage_pvalues(X, y, b, **options):
    stage = SecondStage(fit_independent_model({"y": y}, **options), is_straight=False)
    values = np.array(np.broadcast_arrays(X.T, b), float)
    return np.exp(stage.compute_log_pvalues(PairBatch(values, (False, False))))


def test_features_match_a_direct_computation(rng):
    X = np.column_stack([rng.lognormal(size=300), rng.binomial(2, 0.3, 300), rng.random(300) < 0.2])
    X = np.hstack([X, np.where(rng.random(X.shape) < 0.2, np.nan, X)])
    features = np.empty((6, 2, 300))
    compute_numeric_features(Block.from_array(X), features)
    expected = np.array(list(map(compute_reference_features, X.T)))
    assert_allclose(features[:2], expected[:2], atol=0.02)
    assert_allclose(features[3:5], expected[3:5], atol=0.05)
    assert_allclose(features[2::3], expected[2::3], atol=1e-9)


def test_first_stage_matches_a_direct_computation(rng):
    X = rng.normal(size=(200, 40))
    y = rng.normal(size=200)
    stage = FirstStage(fit_independent_model({"y": y}), is_straight=True, has_products=False)
    features = stage.compute_features(Block.from_array(X))
    actual = stage.compute_statistics(features, features, features.values * stage.residuals)
    u = np.array([compute_reference_features(x)[0] for x in X.T])
    r = stats.zscore(y)
    gains = 1 / (1 - (u @ r / 200) ** 2)
    expected = (u * r @ u.T) ** 2 * np.outer(gains, gains) * 195 / 200**2
    is_weak = (expected < 5.9) & (expected > 0.5)
    assert_allclose(actual[is_weak], expected[is_weak], rtol=2e-3)
    products = u[:, None] * u
    refined = -195 * np.log1p(-expected / products.var(axis=2) / 195)
    is_strong = (expected > 6.1) & (refined > 6)
    assert is_strong.any()
    assert_allclose(actual[is_strong], 1.25 * refined[is_strong] - 1.5, rtol=2e-3)


def test_effect_of_two_groups_is_the_difference_of_differences(rng):
    a, b = rng.random((2, 2000)) < [[0.3], [0.5]]
    y = 1000 * (0.3 * a * b + a + (1 + 2 * a) * rng.normal(size=2000))
    cells = [y[(a == i) & (b == j)] for i in (0, 1) for j in (0, 1)]
    row = ms.screen_interactions(10.0 * a[:, None], y, b).to_frame().iloc[0]
    assert row["effect"] == pytest.approx(np.dot([1, -1, -1, 1], list(map(np.mean, cells))) / 10)
    expected_se = sum(cell.var(ddof=1) / len(cell) for cell in cells) ** 0.5 / 10
    assert row["se"] == pytest.approx(expected_se, rel=0.03)
    assert row["score"] == pytest.approx(
        -np.log10(2 * stats.norm.sf(row["effect"] / expected_se)), rel=0.1
    )


@pytest.mark.parametrize("reference", [None, "True"])
def test_effect_of_two_classes_is_firths_log_ratio_of_odds_ratios(rng, reference):
    """In a saturated model, Firth's penalty adds a half to each count."""
    a, b = rng.random((2, 300)) < 0.5
    y = rng.random(300) < special.expit(1.5 * a * b - 1)
    counts = np.histogramdd(np.column_stack([a, b, y]), 2)[0] + 0.5
    expected = np.log(counts[..., 1] / counts[..., 0]).ravel() @ [1, -1, -1, 1]
    table = ms.screen_interactions(a[:, None], y, b, reference=reference).to_frame()
    assert table["effect"][0] == pytest.approx(-expected if reference else expected, rel=1e-3)


def test_effect_of_censored_times_is_the_log_hazard_ratio(rng):
    a, b = rng.normal(size=(2, 2000))
    times = rng.exponential(np.exp(-0.4 * a * b - a))
    row = ms.screen_interactions(a[:, None], np.minimum(times, 2), b, event=times < 2).to_frame()
    assert row["ci_lower"][0] < 0.4 < row["ci_upper"][0] < row["ci_lower"][0] + 0.15


@pytest.mark.parametrize(
    "draw_response",
    [
        lambda rng, b: 3 * np.sin(3 * b) + rng.normal(size=len(b)),
        lambda rng, b: np.exp(0.6 * b) * rng.normal(size=len(b)),
        lambda rng, b: rng.lognormal(size=len(b)),
        lambda rng, b: 1.0 * (rng.random(len(b)) < special.expit(2 * b - 1)),
    ],
    ids=["curved", "heteroscedastic", "skewed", "logistic"],
)
def test_second_stage_holds_its_level_for_correlated_pairs(rng, draw_response):
    pvalues = []
    for _ in range(4):
        b = rng.normal(size=300)
        X = b[:, None] + rng.normal(size=(300, 125))
        pvalues.append(compute_second_stage_pvalues(X, draw_response(rng, b), b))
    assert 0.005 < np.mean(np.concatenate(pvalues) < 0.05) < 0.08


def test_variance_of_a_small_group_counts_as_estimated(rng):
    """With 7 of 400 rows in a group, the test must be about as cautious as Welch's."""
    b = np.arange(400) < 7
    x = np.arange(400) % 2
    y = rng.normal(size=400)
    y[:7] = 4 * x[:7] + 0.5 * y[:7]
    (pvalue,) = compute_second_stage_pvalues(x[:, None], y, b)
    assert 1e-5 < pvalue < 0.05


def test_one_outlier_in_a_rare_cell_is_no_rarer_than_its_row(rng, monkeypatch):
    b = np.arange(1000) < 200
    x = 1.0 * (np.arange(1000) % 10 == 5)
    x[[0, 300, 400]] = 2
    y = rng.normal(size=1000)
    y[0] = 30
    assert compute_second_stage_pvalues(x[:, None], y, b) > 1e-4
    monkeypatch.setattr(fits, "_MAX_OUTLIER_COUNT", 0)
    assert compute_second_stage_pvalues(x[:, None], y, b) < 1e-5


def test_column_does_not_inherit_the_interaction_of_a_covariate(rng):
    z, noise, errors = rng.normal(size=(3, 400))
    is_treated = rng.random(400) < 0.5
    X = (z + noise)[:, None]
    y = 2 * z * is_treated + errors
    assert ms.screen_interactions(X, y, is_treated).pvalues < 1e-6
    assert ms.screen_interactions(X, y, is_treated, covariates=z).pvalues > 0.01


def test_third_column_does_not_pass_for_an_interaction(rng):
    X = rng.normal(size=(400, 10))
    X[:, 2] = X[:, 0] * X[:, 1] + rng.normal(size=400)
    y = X[:, 2] + rng.normal(size=400)
    assert ms.screen_interactions(X[:, :2], y).pvalues < 1e-6
    result = ms.screen_interactions(X, y, keep=ms.PValue(1e-4))
    assert result.main_effects == ["x2"]
    assert not len(result)
