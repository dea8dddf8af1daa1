"""Invariances of p-values, and their agreement with resampling and exact tests."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import f_oneway, hypergeom

import mdcscreen as ms
from mdcscreen.api.options import check_settings
from mdcscreen.numerics.block import Block
from mdcscreen.stats.null_model.independent import fit_independent_model

SCORE_TEST_OPTIONS = [
    {"method": "mdc"},
    {"method": "mdc", "tau": (0.25, 0.75)},
    {"method": "mdc", "null": "mean"},
    {"method": "sis"},
    {"method": "dc"},
    {"method": "sirs"},
    {"method": "nis"},
]
parametrize_score_test = pytest.mark.parametrize(
    "options", SCORE_TEST_OPTIONS, ids=lambda o: " ".join(map(str, o.values()))
)


def compute_pvalues(X, y, **options):
    return ms.screen(X, y, pvalues=True, **options).pvalues


@pytest.fixture
def sample(rng):
    """Continuous, tied and incomplete columns, with effects from zero to strong."""
    y = rng.exponential(size=63)
    X = rng.normal(size=(63, 30)) + np.outer(y, np.linspace(0, 0.8, 30))
    X[:, ::3] = np.round(X[:, ::3])
    X[:, 1::4][rng.random((63, 8)) < 0.2] = np.nan
    return X, y


@parametrize_score_test
def test_pvalue_does_not_depend_on_other_columns(sample, options):
    X, y = sample
    single_column_pvalues = [compute_pvalues(X[:, [j]], y, **options)[0] for j in range(X.shape[1])]
    assert_array_equal(compute_pvalues(X, y, **options), single_column_pvalues)


@parametrize_score_test
def test_pvalues_are_invariant_to_units_and_row_order(sample, options, rng):
    X, y = sample
    expected = compute_pvalues(X, y, **options)
    order = rng.permutation(len(y))
    for other in (X[order], y[order]), (X * -1e150, y * 1e-150), (X * 1e-150, y * 1e150):
        assert_allclose(compute_pvalues(*other, **options), expected, rtol=1e-6)
    assert_allclose(compute_pvalues(X + 1e6, y + 1e6, **options), expected, rtol=1e-4)


@pytest.mark.parametrize("method", ["mdc", "sis", "dc", "sirs"])
def test_a_column_with_missing_values_is_tested_on_its_complete_rows(sample, method):
    X, y = sample
    is_complete = ~np.isnan(X[:, 9])
    options = {"method": method, "null": "independence"}
    expected = compute_pvalues(X[is_complete, 9:10], y[is_complete], **options)
    assert_allclose(compute_pvalues(X, y, **options)[9], expected)


@pytest.mark.parametrize("method", ["mdc", "sis", "dc", "sirs", "nis"])
def test_pvalues_match_the_permutation_distribution_of_the_score(method, rng):
    x = rng.normal(size=40)
    y = np.round(0.3 * x + rng.exponential(size=40), 1)
    X = np.column_stack([x, *rng.permuted(np.tile(x, (20_000, 1)), axis=1)])
    result = ms.screen(X, y, method=method, pvalues=True, null="independence")
    for rank in 200, 1000, 6000:
        assert result.pvalues[result.ranking[rank]] == pytest.approx(rank / 20_000, rel=0.25)


@parametrize_score_test
def test_uninformative_columns_have_a_pvalue_of_1(options, rng):
    y = np.r_[np.zeros(10), rng.normal(size=30)]
    X = np.full((40, 4), np.nan)
    X[:, 0] = 0.1
    X[10:14, 1] = y[10:14]
    X[:10, 2] = np.arange(10)
    assert_array_equal(compute_pvalues(X, y, **options), 1)


@parametrize_score_test
def test_strong_effects_have_distinct_pvalues_below_1e_8(options, rng):
    y = rng.normal(size=400)
    X = y[:, None] * [0.6, 1, 3] + rng.normal(size=(400, 1))
    weak, middle, strong = compute_pvalues(X, y, **options)
    assert 1e-8 > weak > middle > strong > 0


def test_variance_effect_rejects_only_the_independence_null(rng):
    X = rng.normal(size=(300, 1))
    y = np.exp(X[:, 0]) * rng.normal(size=300)
    assert compute_pvalues(X, y, null="mean")[0] > 0.05
    assert compute_pvalues(X, y, method="dc")[0] < 1e-8


@pytest.mark.parametrize("method", ["mdc", "sis", "dc", "sirs", "nis"])
def test_pvalue_of_a_single_carrier_is_at_least_1_over_n(method, rng):
    x = np.eye(200, 1)
    y = np.r_[50, rng.normal(size=199)]
    assert compute_pvalues(x, y, method=method, null="independence")[0] >= 0.999 / 200


def test_a_rare_allele_among_few_cases_gets_the_hypergeometric_tail():
    y = np.arange(2000) < 60
    case_carrier_counts = np.arange(5, 13)
    X = np.array([np.roll(np.arange(2000) < 20, 60 - k) for k in case_carrier_counts]).T
    exact = hypergeom(2000, 60, 20)
    assert exact.sf(case_carrier_counts[-1]) < 1e-14
    assert (compute_pvalues(X, y) > exact.sf(case_carrier_counts - 1) / 6).all()


def test_both_nulls_agree_for_a_binary_response(rng):
    X = rng.binomial(2, 0.05, (100, 50))
    y = rng.random(100) < 0.3
    assert_array_equal(compute_pvalues(X, y), compute_pvalues(X, y, null="mean"))


@pytest.mark.parametrize("method", ["mdc", "sis", "dc", "sirs", "nis"])
def test_scorer_can_be_pickled(sample, method):
    X, y = sample
    scorer = check_settings(method, pvalues=True).create_scorer(fit_independent_model({"y": y}))
    copy = pickle.loads(pickle.dumps(scorer))
    assert_array_equal(
        copy(Block.from_array(X)).log_pvalues, scorer(Block.from_array(X)).log_pvalues
    )


def test_too_many_classes_are_rejected(rng):
    with pytest.raises(ms.InputError, match="at most 100 classes"):
        compute_pvalues(rng.normal(size=(303, 2)), np.arange(303) // 3, classes=True)


def test_top_cardio_genes_are_significant(shared):
    result = ms.screen(ms.read(shared / "data/cardio.csv"), "Ro1", pvalues=True)
    assert (result.pvalues[result.ranking[:3]] < 1e-4).all()


def test_rare_allele_without_cases_is_not_significant():
    x = np.arange(5000) < 10
    y = np.arange(5000) >= 4988
    assert compute_pvalues(x[:, None], y)[0] > 0.8


def test_multiclass_pvalue_is_close_to_anova(rng):
    labels = np.arange(1000) % 10
    x = rng.normal(size=1000) + np.where(labels % 2, 0.3, -0.3)
    anova = f_oneway(*x.reshape(-1, 10).T).pvalue
    actual = compute_pvalues(x[:, None], labels, classes=True, method="sis")[0]
    assert np.log(actual) == pytest.approx(np.log(anova), rel=0.15)
