"""Scores of categorical columns and groups, on the scale of numeric ones."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtri
from scipy.stats import zscore

import mdcscreen as ms
from mdcscreen.data.sources.memory import ArraySource

parametrize_method = pytest.mark.parametrize("method", ["mdc", "sis"])


def screen_as_group(X, y, **options):
    return ms.screen(X, y, feature_groups=[0] * X.shape[1], pvalues=True, **options)


def screen_as_categorical(codes, y, **options):
    labels = list(map(str, range(max(int(np.nanmax(codes)) + 1, 3))))
    data = ms.Dataset(ArraySource(codes), levels=dict.fromkeys(range(codes.shape[1]), labels))
    return ms.screen(data, y, pvalues=True, **options)


@parametrize_method
def test_group_of_one_normal_column_has_the_score_of_that_column(method, rng):
    x = ndtri((rng.permutation(100)[:, None] + 0.5) / 100)
    y = 0.4 * x[:, 0] + rng.normal(size=100)
    expected = ms.screen(x, y, method=method, pvalues=True, null="independence")
    actual = screen_as_group(x, y, method=method)
    assert_allclose(actual.scores, expected.scores, rtol=1e-3)
    assert_allclose(actual.pvalues, expected.pvalues)


@parametrize_method
def test_two_levels_have_the_pvalue_of_their_indicator(method, rng):
    codes = 1.0 * (rng.random((80, 20)) < 0.3)
    y = codes[:, 0] + rng.normal(size=80)
    expected = ms.screen(codes, y, method=method, pvalues=True, null="independence")
    actual = screen_as_categorical(codes, y, method=method)
    assert_allclose(actual.pvalues, expected.pvalues, rtol=1e-6)


@parametrize_method
def test_results_are_invariant_to_level_labels(method, rng):
    codes = rng.integers(12, size=(90, 20))
    y = codes[:, 0] % 3 + rng.exponential(size=90)
    z = rng.normal(size=90)
    original, relabeled = (
        screen_as_categorical(x, y, method=method, covariates=z)
        for x in (codes, rng.permutation(12)[codes])
    )
    assert_allclose(
        [original.scores, original.pvalues], [relabeled.scores, relabeled.pvalues], rtol=1e-6
    )


@parametrize_method
def test_very_strong_effects_stay_in_order_and_below_1(method, rng):
    codes = rng.integers(20, size=20_000)
    is_corrupted = rng.random((20_000, 1)) < [0.5, 0.1, 0.01, 0]
    columns = np.where(is_corrupted, rng.integers(20, size=(20_000, 1)), codes[:, None])
    scores = screen_as_categorical(columns, codes, method=method, classes=True).scores
    assert (np.diff([0, *scores, 1]) > 0).all()


@parametrize_method
def test_identifiers_and_empty_columns_score_0(method, rng):
    n = 100_000
    columns = np.column_stack([rng.permutation(n), np.zeros(n), np.full(n, np.nan)])
    actual = screen_as_categorical(columns, rng.lognormal(size=n), method=method)
    assert_array_equal([actual.scores, actual.pvalues], [[0] * 3, [1] * 3])


def test_a_group_ignores_units_constant_members_and_empty_rows(rng):
    columns = rng.normal(size=(60, 3))
    y = columns[:, 0] * columns[:, 1] + rng.normal(size=60)
    expected = screen_as_group(columns[5:], y[5:])
    columns[:5] = np.nan
    changed = np.column_stack([columns * [1e-150, 1e150, 1], np.full(60, 0.1)])
    assert_allclose(screen_as_group(changed, y).pvalues, expected.pvalues)
    assert screen_as_group(changed[:, 3:], y).pvalues[0] == 1


def draw_response(rng, signal, explained_fraction):
    """Return a response of which `signal` explains `explained_fraction` of the variance."""
    noise = rng.normal(size=len(signal))
    return zscore(signal) * explained_fraction**0.5 + noise * (1 - explained_fraction) ** 0.5


def compute_r_squared(design, y):
    design = np.column_stack([np.ones(len(y)), design])
    return 1 - np.var(y - design @ np.linalg.lstsq(design, y)[0]) / np.var(y)


def compute_level_r_squared(codes, y):
    return compute_r_squared(codes[:, None] == np.unique(codes), y)


def draw_unbalanced_codes(rng, level_count, row_count):
    frequencies = 1 / np.arange(1, level_count + 1)
    return rng.choice(level_count, row_count, p=frequencies / frequencies.sum())


@parametrize_method
@pytest.mark.parametrize("level_count", [4, 30])
@pytest.mark.parametrize("explained_fraction", [0.2, 0.5, 0.9])
def test_a_strong_categorical_column_scores_like_a_numeric_one(
    method, level_count, explained_fraction, rng
):
    codes = draw_unbalanced_codes(rng, level_count, 4000)
    y = draw_response(rng, rng.normal(size=level_count)[codes], explained_fraction)
    x = rng.normal(size=(4000, 1))
    expected = ms.screen(x, draw_response(rng, x[:, 0], explained_fraction), method=method)
    actual = screen_as_categorical(1.0 * codes[:, None], y, method=method)
    assert_allclose(actual.scores, expected.scores, atol=0.04)


@parametrize_method
@pytest.mark.parametrize("row_count", [200, 3000])
@pytest.mark.parametrize("is_outlier", [False, True])
def test_one_row_with_a_rare_level_changes_a_score_little(method, row_count, is_outlier, rng):
    codes = draw_unbalanced_codes(rng, 4, row_count)
    y = np.exp(0.6 * draw_response(rng, codes, 0.6))
    with_rare_level = codes.copy()
    with_rare_level[np.argsort(y)[-1 if is_outlier else row_count // 2]] = 4
    scores = screen_as_categorical(1.0 * np.c_[codes, with_rare_level], y, method=method).scores
    assert scores[0] > 0.35
    assert_allclose(scores[1], scores[0], rtol=0.1)


@parametrize_method
def test_a_strong_group_outranks_a_weaker_column(method, rng):
    X = rng.normal(size=(1000, 21))
    X[:, :10] += 3 * rng.normal(size=(1000, 1))  # a dominant component without an effect
    y = zscore(X[:, 10:20].sum(axis=1)) * 0.5**0.5 + X[:, 20] * 0.3**0.5
    y += rng.normal(size=1000) * 0.2**0.5
    scores = ms.screen(X, y, method=method, feature_groups=[0] * 20 + [1]).scores
    assert scores[0] > scores[1]
    assert_allclose(scores[0], compute_r_squared(X[:, :20], y), atol=0.07)


def test_strong_scores_are_partial_and_count_missing_rows(rng):
    codes = draw_unbalanced_codes(rng, 10, 4000)
    z = rng.normal(size=4000)
    residual = draw_response(rng, codes % 3, 0.5)
    columns = 1.0 * np.c_[codes, codes]
    columns[:1000, 1] = np.nan
    scores = screen_as_categorical(columns, residual + 2 * z, method="sis", covariates=z).scores
    expected = compute_level_r_squared(codes, residual)
    assert_allclose(scores, [expected, 0.75 * expected], atol=0.02)


@parametrize_method
@pytest.mark.parametrize("varies_within_subjects", [False, True])
def test_strong_scores_with_subjects_match_those_of_numbers(method, varies_within_subjects, rng):
    subjects = np.repeat(np.arange(600), 3)
    codes = rng.integers(6, size=600)[subjects]
    y = 0.6 * codes + rng.normal(size=600)[subjects]
    y += varies_within_subjects * 0.5 * rng.normal(size=1800)
    options = {"method": method, "subjects": subjects}
    expected = ms.screen(codes[:, None], y, **options).scores
    actual = screen_as_categorical(1.0 * codes[:, None], y, **options).scores
    assert_allclose(actual, expected, rtol=0.15)


@parametrize_method
def test_scores_increase_continuously_from_noise_to_a_strong_effect(method, rng):
    codes = draw_unbalanced_codes(rng, 12, 300)
    level_means = rng.normal(size=12)
    noise = rng.normal(size=300)
    noise -= (np.bincount(codes, noise) / np.bincount(codes))[codes]
    scores = [
        screen_as_categorical(
            1.0 * codes[:, None], size * zscore(level_means[codes]) + noise, method=method
        ).scores[0]
        for size in np.linspace(0.2, 0.8, 25)
    ]
    assert 0 < np.diff(scores).min() <= np.diff(scores).max() < 0.04


@parametrize_method
def test_noise_with_many_levels_does_not_lead_the_ranking(method, rng):
    columns = np.hstack([rng.normal(size=(200, 2000)), rng.integers(60, size=(200, 2000))])
    levels = dict.fromkeys(range(2000, 4000), tuple(map(str, range(60))))
    data = ms.Dataset(ArraySource(columns), levels=levels)
    ranking = ms.screen(data, rng.lognormal(size=200), method=method).ranking
    assert 0.25 < np.mean(ranking[:100] >= 2000) < 0.65


@parametrize_method
def test_ames_ranks_its_strong_categorical_columns_high(method, shared):
    frame = pd.read_csv(shared / "data/ames.csv.gz")
    ranks = []
    for rows in frame, frame[frame["Kitchen Qual"] != "Po"]:
        result = ms.screen(rows, "SalePrice", method=method)
        ranks.append(dict(zip(result.names, result.ranks, strict=True)))
    for name in "Neighborhood", "Bsmt Qual", "Kitchen Qual":
        assert ranks[0][name] < min(ranks[0]["Year Remod/Add"], 10)
        assert abs(ranks[0][name] - ranks[1][name]) <= 1


@parametrize_method
@pytest.mark.parametrize("design", ["covariate", "censoring", "classes", "missing", "kinship"])
def test_a_partly_hidden_effect_scores_like_its_numeric_coding(method, design, rng):
    row_count = 1000 if design == "kinship" else 3000
    codes = 1.0 * rng.integers(6, size=row_count)
    z = zscore(codes) + 0.6 * rng.normal(size=row_count)
    y = codes + z + rng.normal(size=row_count)
    options = {"method": method, "covariates": z}
    if design == "censoring":
        y = rng.exponential(np.exp(-0.7 * codes))
        options = {"method": method, "event": y < np.quantile(y, 0.9)}
    elif design == "classes":
        y = np.array(list("abc"))[np.digitize(3 * (codes > 2) + y - codes, [0, 3])]
    elif design == "missing":
        codes[:600] = np.nan
    elif design == "kinship":
        options["kinship"] = (np.eye(1000) + np.kron(np.eye(250), np.ones((4, 4)))) / 2
    numbers = 1.0 * (codes > 2) if design == "classes" else codes
    expected = ms.screen(numbers[:, None], y, **{**options, "method": "sis"}).scores
    actual = screen_as_categorical(codes[:, None], y, **options).scores
    assert_allclose(actual, expected * (0.89 if method == "mdc" else 1), rtol=0.1)
