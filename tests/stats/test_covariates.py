"""Covariates: term selection, and their projection out of the response and the kernel."""

import tracemalloc

import naive
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from scipy import sparse, stats
from strategies import tables

import mdcscreen as ms
from mdcscreen.methods import METHODS
from mdcscreen.numerics.basis import Basis
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.residuals import FlatBasis, residualize_block


def build_response_options(rng, y):
    return {
        "numbers": {"y": y},
        "quantile": {"y": y, "tau": 0.7},
        "two classes": {"y": y > np.median(y)},
        "classes": {"y": np.digitize(y, np.quantile(y, [0.3, 0.8])), "classes": True},
        "censored": {"y": np.exp(-y), "event": rng.random(len(y)) < 0.7},
        "several": {"y": np.c_[y, rng.normal(size=len(y))]},
    }


parametrize_response = pytest.mark.parametrize(
    "kind", build_response_options(np.random.default_rng(0), np.ones(5))
)


def compute_reference_score(A, r, M):
    df_resid = np.trace(M)
    projected = M @ A @ M
    z_score = (r @ A @ r / (r @ r / df_resid) - np.trace(projected)) / np.linalg.norm(projected)
    return max(z_score + np.trace(A) / np.linalg.norm(A), 0) / df_resid


@pytest.mark.parametrize("method", ["mdc", "sis"])
@pytest.mark.parametrize("values", ["genotypes", "continuous"])
def test_scores_are_those_of_the_projected_kernel(rng, method, values):
    group = np.arange(90) % 3
    X = rng.binomial(2, 0.2 + 0.2 * group[:, None], (90, 12)) * 1.0
    X += rng.normal(size=X.shape) * (values == "continuous")
    y = group + X[:, 0] + rng.uniform(size=90)
    result = ms.screen(X, y, covariates=np.array(list("abc"))[group], method=method)
    M = np.eye(90) - (group[:, None] == group) / 30
    matrices = (np.outer(x, x) if method == "sis" else -np.abs(x[:, None] - x) for x in X.T)
    expected = [compute_reference_score(naive.double_center(A), M @ y, M) for A in matrices]
    is_sketched = (method, values) == ("mdc", "continuous")
    assert_allclose(
        result.scores, expected, rtol=0.02 if is_sketched else 1e-9, atol=is_sketched / 2000
    )
    if method == "sis":
        assert_allclose(result.scores, np.corrcoef(M @ y, X.T @ M)[0, 1:] ** 2)


@parametrize_response
@pytest.mark.parametrize("method", ["mdc", "sis"])
def test_genotype_results_do_not_depend_on_the_layout(rng, method, kind):
    z = rng.normal(size=(150, 2))
    G = rng.binomial(2, rng.uniform(0.02, 0.9, 40), (150, 40))
    options = build_response_options(
        rng, G[:, 0] + z[:, 0] + np.exp(z[:, 1] / 2) * rng.normal(size=150)
    )[kind]
    dense, *others = (
        ms.screen(X, covariates=z, method=method, pvalues=True, **options)
        for X in (G * 1.0, G.astype(np.int8), sparse.csc_array(G), sparse.csr_array(G))
    )
    for other in others:
        assert_allclose(other.scores, dense.scores, rtol=1e-7, atol=1e-12)
        assert_allclose(other.pvalues, dense.pvalues, rtol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_scores_with_ties_are_invariant_to_row_order(rng, method):
    z = rng.integers(0, 3, (120, 2)) * 0.7
    X = rng.integers(0, 4, (120, 30)) * 0.1
    y = (X[:, 0] * 5 + z[:, 0] + rng.integers(0, 4, 120)) * 0.3
    order = rng.permutation(120)
    options = {"method": method, "tau": 0.5 if method == "qasis" else None}
    expected = ms.screen(X, y, covariates=z, **options).scores
    actual = ms.screen(X[order], y[order], covariates=z[order], **options).scores
    assert_allclose(actual, expected, rtol=1e-5, atol=1e-10)


def test_irrelevant_covariate_preserves_the_pvalue_of_a_rare_allele(rng):
    carrier = np.arange(5030) < 30
    z = rng.normal(size=5030)
    case = np.r_[np.arange(30) < 15, np.arange(5000) < 100]
    plain, adjusted = (
        np.log10(ms.screen(carrier[:, None], case, covariates=covariates, pvalues=True).pvalues[0])
        for covariates in (None, z)
    )
    assert plain == pytest.approx(np.log10(stats.hypergeom.sf(14, 5030, 115, 30)), abs=1)
    assert adjusted == pytest.approx(plain, abs=1)


def test_irrelevant_covariates_cause_no_inflation(rng):
    X = rng.normal(size=(200, 20_000))
    y = rng.normal(size=200)
    z = rng.normal(size=(200, 10))
    assert ms.screen(X, y, covariates=z, pvalues=True).inflation == pytest.approx(1, abs=0.05)


def test_quadratic_effect_is_detected_given_a_correlated_covariate(rng):
    z, other, noise = rng.normal(size=(3, 600))
    x = 0.7 * z + 0.7 * other
    assert ms.screen(x[:, None], 0.4 * x * x + z + noise, covariates=z, pvalues=True).pvalues < 1e-6


@pytest.mark.parametrize("names", [np.arange(1, 25), np.arange(24) ** 2 + 100])
def test_integer_batch_codes_become_a_factor(rng, names):
    batch = np.arange(240) % 24
    shifts = rng.normal(size=24)
    X = rng.normal(size=(240, 500)) + np.outer(shifts[batch], rng.normal(size=500))
    y = shifts[batch] + rng.normal(size=240)
    z = pd.Series(names[batch], name="batch")
    result = ms.screen(X, y, covariates=z, keep=ms.FDR(0.01))
    assert not len(result.selected)
    assert "batch (24 levels)" in repr(result)


def test_age_in_years_is_a_curve(rng):
    age = pd.Series(rng.integers(20, 80, 100), name="age")
    result = ms.screen(rng.normal(size=(100, 5)), age / 20 + rng.normal(size=100), covariates=age)
    assert "age (a curve of 4 terms)" in repr(result)


@pytest.mark.parametrize("method", ["mdc", "sis", "nis"])
def test_heteroscedasticity_in_a_covariate_keeps_the_type_1_error_rate(rng, method):
    z = rng.random(400) < 0.2
    X = rng.normal(size=(400, 5000)) * np.where(z, 3, 1)[:, None]
    y = rng.normal(size=400) * np.where(z, 4, 1)
    result = ms.screen(X, y, covariates=z, method=method, pvalues=True)
    assert np.mean(result.pvalues < 0.01) < 0.015
    assert "variance depends on" in repr(result)


@pytest.mark.parametrize("method", ["mdc", "sis"])
def test_a_copy_of_a_covariate_is_constant(rng, method):
    X = rng.normal(size=(60, 5))
    group = np.array(list("abc") * 20)
    X[:, 4] = group == "b"
    z = pd.DataFrame({"group": group, "dose": 3 * X[:, 3] + 1})
    result = ms.screen(X, rng.normal(size=60), covariates=z, method=method, pvalues=True)
    assert list(result.scores[3:]) == [0, 0]
    assert list(result.pvalues[3:]) == [1, 1]


def test_covariates_are_supported_with_150_responses(rng):
    X = rng.normal(size=(80, 20))
    z = rng.normal(size=80)
    Y = X[:, [3]] + z[:, None] + rng.normal(size=(80, 150))
    X[:8, ::3] = np.nan
    assert ms.screen(X, Y, covariates=z).ranking[0] == 3


@parametrize_response
def test_noise_floor_holds_for_columns_correlated_with_a_covariate(rng, kind):
    z = rng.normal(size=150)
    X = rng.normal(size=(150, 40)) + z[:, None]
    false_selections = 0
    for seed in range(8):
        options = build_response_options(rng, z + 1.5 * X[:, 0] + rng.normal(size=150))[kind]
        selected = ms.screen(X, covariates=z, keep=ms.NoiseFloor(0.1), rng=seed, **options).selected
        assert 0 in selected
        false_selections += len(selected) - 1
    assert false_selections <= 3


@given(tables())
def test_adjustment_is_least_squares_on_the_complete_rows(table):
    X = table[0]
    rng = np.random.default_rng(0)
    codes = np.arange(len(X)) % (len(X) // 12 + 1)
    terms = Basis.from_columns(rng.normal(size=(len(X), len(X) // 8)), codes).orthonormalize()
    block = Block.from_array(X)
    basis = terms.toarray()
    adjusted = residualize_block(block, FlatBasis.from_basis(terms)).to_array()
    scales = block.flatten_lanes(block.tiles.scale)
    for x, actual, scale in zip(X.T, adjusted.T, scales, strict=True):
        rows = ~np.isnan(x)
        assert (np.isnan(actual) != rows).all()
        if rows.any():
            x = (x[rows] - x[rows].min()) * scale
            expected = x - basis[rows] @ np.linalg.lstsq(basis[rows], x)[0]
            np.testing.assert_allclose(actual[rows], expected, atol=1e-6 * x.max())


@pytest.mark.parametrize("kind", ["mean", "quantile", "classes", "censored"])
def test_confounded_columns_are_not_preferred(rng, kind):
    false_selections = []
    for _ in range(25):
        z = rng.normal(size=200)
        X = rng.normal(size=(200, 400))
        X[:, :40] += (z**2 + np.sin(2 * z))[:, None]
        y = z**2 + np.sin(2 * z) + rng.normal(size=200)
        response = {
            "mean": {"y": y},
            "quantile": {"y": y, "tau": 0.75},
            "classes": {"y": np.digitize(y, [0, 1.5]), "classes": True},
            "censored": {"y": rng.exponential(np.exp(-y / 2)), "event": rng.random(200) < 0.7},
        }[kind]
        false_selections.append(np.mean(ms.screen(X, covariates=z, **response).selected < 40))
    assert np.mean(false_selections) < 0.1 + 3 * np.std(false_selections) / 5


def test_active_column_correlated_with_a_covariate_is_selected(rng):
    is_selected = []
    for _ in range(20):
        z = rng.normal(size=200)
        X = rng.normal(size=(200, 1000))
        X[:, 0] = 0.9 * z + np.sqrt(0.19) * X[:, 0]
        is_selected.append(
            0 in ms.screen(X, z + X[:, 0] + rng.normal(size=200), covariates=z).selected
        )
    assert np.mean(is_selected) >= 0.9


def test_covariates_that_leave_no_residuals_are_rejected(rng):
    X = rng.normal(size=(30, 3))
    y = rng.normal(size=30)
    with pytest.raises(ms.InputError, match="explain the response in full"):
        ms.screen(X, y, covariates=2 * y)
    with pytest.raises(ms.InputError, match="too few of the 30 rows"):
        ms.screen(X, y, covariates=[f"s{row}" for row in range(30)])


@parametrize_response
@pytest.mark.parametrize("has_subjects", [False, True])
def test_sums_by_level_match_dense_indicator_terms(rng, monkeypatch, kind, has_subjects):
    batch = rng.permutation(600) % 70
    X = rng.normal(size=(600, 9)) + rng.normal(size=(70, 9))[batch] * np.arange(9) / 2
    options = build_response_options(
        rng, X[:, 0] / 2 + rng.normal(size=70)[batch] + rng.normal(size=600)
    )[kind]
    options |= {"covariates": batch.astype(str), "pvalues": True}
    options |= {"subjects": np.arange(600) // 5} if has_subjects else {}
    layouts = [np.where(X > 4, np.nan, X), (X > 1).astype(np.int8), sparse.csc_array(X * (X > 1))]
    by_level = [ms.screen(layout, **options) for layout in layouts]
    monkeypatch.setattr("mdcscreen.stats.score_tests.term_products.MAX_LEVELS_AS_ROW_VECTORS", 70)
    for layout, actual in zip(layouts, by_level, strict=True):
        expected = ms.screen(layout, **options)
        assert_allclose(actual.scores, expected.scores, rtol=1e-7, atol=1e-12)
        assert_allclose(actual.log_pvalues, expected.log_pvalues, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("kind", ["numbers", "quantile", "two classes", "censored"])
def test_many_levels_allocate_no_matrix_of_rows_by_levels(rng, kind):
    X = rng.normal(size=(12_000, 2))
    batch = (np.arange(12_000) % 300).astype(str)
    options = build_response_options(rng, X[:, 0] + rng.normal(size=12_000))[kind]
    ms.screen(X, covariates=batch, pvalues=True, **options).to_dict()  # compiles
    tracemalloc.start()
    table = ms.screen(X, covariates=batch, pvalues=True, **options).to_dict()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert table["name"][0] == "x0"
    assert peak < 12_000 * 300 * 8


@parametrize_response
@pytest.mark.parametrize("method", ["mdc", "sis"])
def test_sparse_counts_match_dense_results_in_any_block(rng, monkeypatch, method, kind):
    monkeypatch.setattr("mdcscreen.numerics.counts._MIN_STORED_VALUES_PER_RUN", 0)
    z = rng.normal(size=300)
    X = rng.poisson(np.exp(z[:, None] + np.linspace(-4, -0.5, 12))) * 1.0
    X[:, 3] *= 3
    X[:, 5] /= 2
    X[:, 7] *= 100
    options = build_response_options(rng, X[:, 10] + z + rng.normal(size=300))[kind]
    options |= {"method": method, "covariates": z, "pvalues": True}
    dense, actual = (ms.screen(layout(X), **options) for layout in (np.array, sparse.csc_array))
    assert_allclose(actual.scores, dense.scores, rtol=1e-8, atol=1e-12)
    assert_allclose(actual.log_pvalues, dense.log_pvalues, rtol=1e-6, atol=1e-9)
    for j in 0, 3, 11:
        assert ms.screen(sparse.csc_array(X[:, [j]]), **options).scores[0] == actual.scores[j]


@pytest.mark.parametrize(
    ("method", "null"),
    [("mdc", None), ("sis", None), ("nis", None), ("omnibus", None), ("mdc", "mean")],
)
@pytest.mark.parametrize("design", ["lead variant", "sex-linked", "batch"])
def test_a_column_that_the_covariates_determine_has_a_pvalue_of_1(design, method, null):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = rng.binomial(2, 0.3, (1000, 16)).astype(np.int8)
        covariate = X[:, 0]
        if design == "sex-linked":
            covariate = rng.choice(["female", "male"], 1000)
            X[:, 0] = 2 * (covariate == "male")
        elif design == "batch":
            batch = rng.integers(8, size=1000)
            covariate = batch.astype(str)
            X = X.astype(np.float64)
            X[:, 0] = rng.normal(size=8)[batch]
        y = X[:, 0] + rng.normal(size=1000)
        result = ms.screen(X, y, method=method, covariates=covariate, pvalues=True, null=null)
        assert result.pvalues[0] == 1
        assert (result.pvalues[1:] < 1).any()
