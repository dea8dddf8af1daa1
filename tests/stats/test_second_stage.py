"""P-values and effects when the null model is wrong. Each test needs one part of the method."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import mdcscreen as ms
from mdcscreen.numerics.block import Block, LabelBlock
from mdcscreen.stats.kernels.categorical import CategoricalKernel
from mdcscreen.stats.null_model.covariates import build_covariate_terms
from mdcscreen.stats.null_model.independent import fit_independent_model
from mdcscreen.stats.null_model.term_selection import TermSelection
from mdcscreen.stats.regression.residual_model import ResidualModel
from mdcscreen.stats.score_tests.factory import create_score_test

METHODS = ["sis", "mdc", "nis", "omnibus"]


def compute_rejection_ratio(level, run_count, draw_data, **options):
    runs = [ms.screen(**draw_data(), **options, pvalues=True).pvalues for _ in range(run_count)]
    return np.mean(np.array(runs) <= level) / level


def compute_median_log_pvalue_ratio(draw_data):
    """Divide the log p-values of SIS by those of least squares. `draw_data` returns x, y and z."""
    ratios = []
    for _ in range(15):
        x, y, z = draw_data()
        terms = np.c_[np.ones(len(z)), z]
        residuals = np.c_[x, y] - terms @ np.linalg.lstsq(terms, np.c_[x, y])[0]
        result = ms.screen(x[:, None], y, covariates=z, method="sis", pvalues=True)
        ratios.append(result.log_pvalues[0] / np.log(stats.pearsonr(*residuals.T).pvalue))
    return np.median(ratios)


@pytest.mark.parametrize("method", ["mdc", "omnibus"])
def test_a_columns_own_curves_absorb_what_the_null_model_omits(method, rng):
    def draw_data():
        Z = rng.normal(size=(1000, 3))
        index = Z.sum(axis=1, keepdims=True)
        y = 2 * np.abs(index[:, 0]) + rng.normal(size=1000) / 2
        return {"X": index + rng.normal(size=(1000, 200)) / 2, "y": y, "covariates": Z}

    assert compute_rejection_ratio(0.01, 3, draw_data, method=method) < 3


@pytest.mark.parametrize("method", METHODS)
def test_columns_do_not_inherit_an_interaction_of_covariates(method, rng):
    age = rng.normal(size=300)
    sex = rng.choice(["female", "male"], 300)
    product = age * np.where(sex == "male", 1, -1)
    X = product[:, None] + rng.normal(size=(300, 500))
    covariates = pd.DataFrame({"age": age, "sex": sex})
    y = product + rng.normal(size=300)
    result = ms.screen(X, y, covariates=covariates, method=method, keep=ms.FDR(0.01))
    assert not len(result.selected)
    assert "age × sex" in repr(result)


def test_errors_are_drawn_from_their_stratum(rng):
    """Errors are skewed in a fifth of the rows, which hold all carriers, and uniform elsewhere."""

    def draw_data():
        is_skewed = np.arange(1000) < 200
        errors = np.where(is_skewed, rng.gamma(0.25, 2, 1000) - 0.5, rng.uniform(-1.7, 1.7, 1000))
        X = (rng.random((1000, 3000)) < 0.05 * is_skewed[:, None]).astype(np.int8)
        return {"X": X, "y": 3 * is_skewed + errors, "covariates": is_skewed}

    assert compute_rejection_ratio(0.001, 8, draw_data, method="sis") < 1.8


@pytest.mark.parametrize("method", METHODS)
def test_missingness_that_depends_on_the_response_is_no_discovery(method, rng):
    z = rng.normal(size=1000)
    y = z + rng.normal(size=1000)
    X = z[:, None] + rng.normal(size=(1000, 500))
    X[rng.random(X.shape) < np.where(y > 0.5, 0.5, 0.05)[:, None]] = np.nan
    result = ms.screen(X, y, covariates=z, method=method, keep=ms.FDR(0.01))
    assert not len(result.selected)
    assert result.inflation == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("pvalues", [False, True])
def test_effects_with_missing_values_are_complete_case_least_squares(method, pvalues, rng):
    group = np.arange(120) % 4
    X = 2 * group[:, None] + rng.normal(size=(120, 5))
    y = group + X[:, 0] / 2 + rng.uniform(-1, 1, 120)
    X[rng.random(X.shape) < 0.1 * group[:, None]] = np.nan
    X[group == 3, 4] = np.nan
    result = ms.screen(X, y, covariates=group.astype(str), method=method, pvalues=pvalues)
    table = result.to_dict(np.arange(5))
    for index, x in enumerate(X.T):
        rows = ~np.isnan(x)
        terms = np.c_[x[rows], group[rows, None] == np.unique(group[rows])]
        coefficients, (squares,), rank, _ = np.linalg.lstsq(terms, y[rows])
        variance = squares / (rows.sum() - rank) * np.linalg.inv(terms.T @ terms)[0, 0]
        actual = table["effect"][index], table["se"][index]
        assert_allclose(actual, [coefficients[0], np.sqrt(variance)], rtol=1e-8)


def test_rows_without_variance_do_not_take_all_the_weight(rng):
    def draw_data():
        z, x, noise = rng.normal(size=(3, 400))
        return x, z + (z > 0) * (0.6 * x + noise), z

    # The effect is absent where the weights are largest, so any weighting loses to least squares.
    assert compute_median_log_pvalue_ratio(draw_data) > 0.4


@pytest.mark.parametrize("sign", [1, -1])
def test_a_count_response_keeps_the_power_of_least_squares(sign, rng):
    def draw_data():
        z, x = rng.normal(size=(2, 1000))
        return x, 1000.0 + sign * rng.poisson(np.exp(0.8 * z + 0.2 * x)), z

    assert compute_median_log_pvalue_ratio(draw_data) > 0.9


@pytest.mark.parametrize("method", METHODS)
def test_a_near_copy_of_the_response_is_a_discovery_in_13_rows(method, rng):
    X = rng.normal(size=(13, 15_000))
    y = X[:, 7] + rng.normal(size=13) / 10
    assert 7 in ms.screen(X, y, method=method, keep=ms.FDR(0.05)).selected


def test_the_omnibus_test_holds_its_level_for_few_carriers(rng):
    """Neighbors in y agree in all harmonics at once, so the tail needs their combination."""
    X = np.zeros((1000, 40_000), np.int8)
    X[rng.integers(1000, size=(4, 40_000)), np.arange(40_000)] = 1
    pvalues = ms.screen(X, rng.normal(size=1000), method="omnibus").pvalues
    assert np.mean(pvalues <= 0.001) < 0.0015


def test_first_stage_moments_allow_for_errors_that_are_not_normal(rng):
    """For a single carrier, z² is a squared error, which for uniform errors is below 3."""
    X = np.eye(400)[:, :200] + rng.normal(size=(400, 200)) / 1000
    y = rng.choice([-1, 1], 400) + rng.normal(size=400) / 10
    z = rng.normal(size=400)
    plain, adjusted = (ms.screen(X, y, covariates=given, pvalues=True) for given in (None, z))
    assert adjusted.pvalues.std() == pytest.approx(plain.pvalues.std(), rel=0.3)


def test_bounded_variances_leave_unrelated_columns_calibrated(rng):
    z = rng.normal(size=400)
    y = (z > 0) * rng.normal(size=400)
    result = ms.screen(rng.normal(size=(400, 5000)), y, covariates=z, method="sis", pvalues=True)
    assert result.inflation == pytest.approx(1, abs=0.1)


def test_one_case_where_none_is_expected_does_not_make_a_covariate_a_factor(rng):
    age = np.repeat(np.arange(40) + 0.5, 25)
    probabilities = special.expit(age / 3 - 12)
    is_case = rng.random(1000) < probabilities
    is_case[250] = True
    terms = TermSelection(build_covariate_terms({"age": age}, 4))
    model = ResidualModel.from_counts(
        "binomial", (is_case - probabilities)[:, None], probabilities, terms.basis
    )
    terms.add_significant_terms(model.residuals, model.weights, model.known_variance)
    assert not terms.factor_names


def test_several_directions_in_a_small_sample_get_the_f_test(rng):
    labels = np.arange(100) % 25
    ranks = stats.rankdata(labels / 7 + rng.normal(size=100))
    y = stats.norm.ppf((ranks - 0.5) / 100)
    null_model = fit_independent_model({"y": y})
    score_test = create_score_test(null_model, "independence")
    block = LabelBlock(Block.from_array(1.0 * labels[:, None]).tiles, 1)
    kernel = CategoricalKernel(block.get_runs(score_test.form_builder.row_vectors), as_means=True)
    form = score_test.form_builder.compute_form(block, kernel)
    with np.errstate(all="ignore"):  # which `compute_log_pvalues` sets
        actual = score_test.refine_log_pvalues(form, np.full(8, -100.0))[0]
    expected = stats.f_oneway(*(y[labels == label] for label in range(25))).pvalue
    assert actual == pytest.approx(np.log(expected), rel=0.1)


def test_rows_with_leverage_count_as_their_degrees_of_freedom(rng):
    """Half of the rows are alone in their level, so their residuals are 0 and say nothing."""
    levels = np.r_[np.zeros(100, int), np.arange(1, 101)].astype(str)
    x = rng.normal(size=200)
    y = 0.5 * x + rng.normal(size=200)
    (actual,) = ms.screen(x[:, None], y, covariates=levels, method="sis", pvalues=True).log_pvalues
    assert actual == pytest.approx(np.log(stats.pearsonr(x[:100], y[:100]).pvalue), rel=0.05)


def test_relatives_count_as_fewer_rows_in_the_far_tail(rng):
    """One family of 8 carries the allele, and its shared effect is extreme but not impossible."""
    family = np.repeat(np.arange(100), 8)
    family_effects = stats.lognorm(0.7).ppf((np.arange(100) + 0.5) / 100)
    y = family_effects[family] * rng.lognormal(sigma=0.4, size=800)
    kinship = 1.0 * (family[:, None] == family)
    result = ms.screen(1.0 * (family == 99)[:, None], y, kinship=kinship, pvalues=True)
    assert result.pvalues[0] > 0.1 / 100
