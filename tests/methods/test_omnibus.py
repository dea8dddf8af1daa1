import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.polynomial.chebyshev import chebvander
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import mdcscreen as ms
from mdcscreen.methods.omnibus.components import build_components
from mdcscreen.methods.omnibus.normal_theory import NormalTheoryTest
from mdcscreen.methods.polynomials import NORMAL_SCORES
from mdcscreen.numerics.block import Block
from mdcscreen.stats.null_model.independent import fit_independent_model
from mdcscreen.stats.tails.combination import combine_pvalues_cauchy


def screen_omnibus(X, y, **options):
    return ms.screen(X, y, method="omnibus", **options)


def test_first_stage_matches_an_f_test_for_each_component(rng):
    row_count = 120
    y = rng.normal(size=120)
    X = np.column_stack([rng.lognormal(size=(row_count, 17)), rng.poisson(2, (row_count, 8))])
    components = build_components(fit_independent_model({"y": y}))
    first_stage = NormalTheoryTest(components)
    statistics, distinct_counts = first_stage.compute_statistics(Block.from_array(X))
    log_pvalues = first_stage.compute_log_pvalues(statistics, distinct_counts)
    assert len(components) == 9
    for column_index, x in enumerate(X.T):
        dense_ranks = stats.rankdata(x, "dense")
        scores = stats.norm.ppf((stats.rankdata(x) - 0.5) / row_count)
        cosines = np.cos(
            np.pi
            * np.floor(2 * row_count * (dense_ranks - 0.5) / dense_ranks.max() + 0.499)
            / (2 * row_count)
        )
        for component, actual, log_pvalue in zip(
            components, statistics[:, column_index], log_pvalues[:, column_index], strict=True
        ):
            term_count = min(component.degree, dense_ranks.max() - 1)
            targets = component.null_model.targets
            design_matrix = chebvander(
                scores if component.transform == NORMAL_SCORES else cosines, int(term_count)
            )
            expected = np.square(design_matrix @ np.linalg.lstsq(design_matrix, targets)[0]).sum()
            assert actual == pytest.approx(expected, rel=1e-6)
            df = term_count * targets.shape[1]
            expected_pvalue = stats.beta.sf(expected / row_count, df / 2, (row_count - 1 - df) / 2)
            assert np.exp(log_pvalue) == pytest.approx(expected_pvalue, rel=0.1)


def test_the_combination_is_a_mean_of_cauchy_variables(rng):
    pvalues = rng.uniform(0, 0.9, (5, 30)) ** 4
    is_applicable = rng.random((5, 30)) < 0.7
    is_applicable[0] = True
    expected = stats.cauchy.sf(np.mean(stats.cauchy.isf(pvalues), axis=0, where=is_applicable))
    assert_allclose(np.exp(combine_pvalues_cauchy(np.log(pvalues), is_applicable)), expected)
    far_tail = combine_pvalues_cauchy(np.array([[-5000.0], [0], [-3]]), np.full((3, 1), True))
    assert far_tail == pytest.approx(-5000 + np.log(3))


@pytest.mark.parametrize("adjustment", ["nothing", "covariates", "subjects", "kinship"])
def test_finds_effects_on_each_aspect(rng, adjustment):
    row_count = 800
    subject = np.arange(800) // 4
    X = rng.normal(size=(row_count, 24))
    z = rng.normal(size=row_count)
    subject_effects = rng.normal(size=200)[subject]
    y = (
        0.6 * X[:, 0] ** 2
        + np.sin(5 * X[:, 1])
        + np.exp(0.6 * X[:, 2]) * rng.normal(size=row_count)
    )
    X[:, 3] += 3 * (np.abs(stats.rankdata(y) / row_count - 0.6) < 0.05)
    kinship = 1.0 * (subject[:, None] == subject)
    options = {"covariates": z, "subjects": subject, "kinship": kinship}
    if adjustment != "nothing":
        y = y + (z if adjustment == "covariates" else subject_effects) / 2
    result = screen_omnibus(
        X,
        y,
        keep=ms.FDR(0.001),
        **({adjustment: options[adjustment]} if adjustment in options else {}),
    )
    # With kinship there are no rank harmonics, and only they reliably detect the peak.
    assert (
        {0, 1, 2} | ({3} if adjustment != "kinship" else set())
        <= set(result.selected)
        <= {0, 1, 2, 3}
    )
    assert_allclose(result.scores, -np.log10(result.pvalues), atol=1e-12)


def test_detects_a_shift_in_a_rare_class(rng):
    y = np.repeat(list("abc"), [300, 290, 10])
    X = rng.normal(size=(600, 10))
    X[y == "c", 4] += 2.5
    assert screen_omnibus(X, y).pvalues[4] < 1e-6 < ms.screen(X, y, pvalues=True).pvalues[4]


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("covariates", [False, True])
def test_storage_and_order_change_no_pvalue(rng, monkeypatch, missing, covariates):
    monkeypatch.setattr("mdcscreen.numerics.counts._MIN_STORED_VALUES_PER_RUN", 0.6)
    row_count = 300
    rows = rng.permutation(300)
    X = rng.binomial(2, rng.uniform(0.01, 0.3, 200), (row_count, 200)).astype(float)
    y = X[:, 0] + rng.lognormal(size=row_count)
    z = rng.normal(size=row_count) if covariates else None
    matrices = [scipy.sparse.csc_array(X), X.astype(np.int8)]
    if missing:
        X[:, 100:150] *= rng.lognormal(size=(row_count, 50))
        X[:, 150:][rng.random((row_count, 50)) < 0.05] = np.nan
        matrices = [scipy.sparse.csc_array(X)]
    expected = screen_omnibus(X, y, covariates=z).scores
    for matrix in matrices:
        actual = screen_omnibus(matrix[rows], y[rows], covariates=z[rows] if covariates else None)
        assert_allclose(actual.scores, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("response", ["numbers", "counts", "classes", "censored"])
def test_type_i_error_of_columns_correlated_with_a_covariate(rng, response):
    """The covariate also sets the response's variance."""
    z = rng.uniform(-1, 1, 300)
    X = rng.normal(size=(300, 4000)) + z[:, None]
    y = z + np.exp(z) * rng.normal(size=300)
    data = {
        "numbers": {"y": y},
        "counts": {"y": rng.poisson(np.exp(z))},
        "classes": {"y": y > 1},
        "censored": {"y": rng.exponential(np.exp(z)), "event": rng.random(300) < 0.7},
    }
    assert 0.004 < np.mean(screen_omnibus(X, **data[response], covariates=z).pvalues < 0.01) < 0.016


def test_categorical_columns_are_tested_for_location_and_dispersion(rng):
    codes = rng.integers(4, size=(400, 3))
    y = (codes[:, 0] == 1) * 2 + np.where(codes[:, 1] == 2, 3, 1) * rng.normal(size=400)
    pvalues = screen_omnibus(pd.DataFrame(np.array(list("abcd"))[codes]), y).pvalues
    assert pvalues[:2].max() < 1e-6 < 1e-3 < pvalues[2]


def test_effects_and_inflation_factor_match_sis(rng):
    X = rng.normal(size=(100, 3000))
    y = rng.normal(size=100)
    omnibus = screen_omnibus(X, y)
    linear = ms.screen(X, y, method="sis", pvalues=True)
    assert omnibus.inflation == pytest.approx(linear.inflation)
    effects = [
        result.to_frame().set_index("name").sort_index().effect for result in (omnibus, linear)
    ]
    assert_allclose(*effects)


@pytest.mark.parametrize("row_count", [5, 6, 9, 30])
def test_tiny_tables_and_constant_columns(rng, row_count):
    X = np.column_stack(
        [
            np.arange(row_count),
            np.full(row_count, 0.1),
            np.arange(row_count) % 2,
            np.full(row_count, np.nan),
        ]
    )
    pvalues = screen_omnibus(X, np.arange(row_count) + 0.01 * rng.random(row_count)).pvalues
    assert_array_equal(pvalues[[1, 3]], 1)
    assert 0 < pvalues[0] < 0.1 < pvalues[2]


@pytest.mark.parametrize("option", [{"tau": 0.5}, {"null": "mean"}])
def test_unsupported_options_are_refused(rng, option):
    with pytest.raises(ms.InputError, match="'omnibus' cannot be used with"):
        screen_omnibus(rng.normal(size=(20, 3)), rng.normal(size=20), **option)


@pytest.mark.parametrize("has_covariates", [False, True])
def test_binned_columns_keep_their_evidence(rng, monkeypatch, has_covariates):
    X = rng.normal(size=(3000, 12))
    covariates = rng.normal(size=3000) if has_covariates else None
    y = 0.3 * np.sin(5 * X[:, 0]) + rng.normal(size=3000) * np.exp(0.15 * X[:, 1])
    X[::9, 0] = np.nan
    X[:, 2] = X[:, 2].round(1)
    expected = ms.screen(X, y, method="omnibus", covariates=covariates).scores
    monkeypatch.setattr("mdcscreen.methods.omnibus.binning.MAX_RUN_COUNT", 1000)
    monkeypatch.setattr("mdcscreen.methods.omnibus.binning.BIN_COUNT", 500)
    scores = ms.screen(X, y, method="omnibus", covariates=covariates).scores
    assert expected[:2].min() > 8
    assert scores == pytest.approx(expected, rel=0.03, abs=0.1)
    assert scores[0] != pytest.approx(expected[0], rel=1e-6)
    assert scores[2] == pytest.approx(expected[2], rel=1e-9)  # It has few distinct values.


def test_sparse_columns_are_binned_like_dense_ones(rng, monkeypatch):
    monkeypatch.setattr("mdcscreen.methods.omnibus.binning.MAX_RUN_COUNT", 200)
    monkeypatch.setattr("mdcscreen.methods.omnibus.binning.BIN_COUNT", 50)
    X = rng.normal(size=(1000, 10)) * (rng.random((1000, 10)) < np.linspace(0.02, 0.45, 10))
    y = X[:, 9] ** 2 + rng.normal(size=1000)
    sparse_scores = ms.screen(scipy.sparse.csc_array(X), y, method="omnibus").scores
    assert sparse_scores == pytest.approx(ms.screen(X, y, method="omnibus").scores, rel=1e-6)
