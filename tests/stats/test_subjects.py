"""`subjects`: agreement with subject-level and dense computations, and the type I error rate."""

import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import mdcscreen as ms
from mdcscreen.stats.null_model.subjects import fit_subject_model


@pytest.fixture
def subjects(rng):
    return rng.permutation(np.repeat(np.arange(24), rng.integers(3, 12, 24)))


def draw_clustered(rng, subjects, *shape):
    intercepts = rng.normal(size=(subjects.max() + 1, *shape))
    return intercepts[subjects] + rng.normal(size=(len(subjects), *shape))


def screen_subjects(X, y, subjects, **options):
    return ms.screen(X, y, subjects=subjects, pvalues=True, **options)


@pytest.mark.parametrize("kind", ["numbers", "classes", "quantile", "censored", "covariate"])
def test_constant_response_is_tested_on_subject_means(kind, rng):
    subjects = rng.permutation(np.repeat(np.arange(40), 5))
    y, z = rng.exponential(size=(2, 40))
    X = draw_clustered(rng, subjects, 10) + np.outer(y[subjects], np.linspace(0, 1, 10))
    arguments = {
        "numbers": {"y": y},
        "classes": {"y": np.digitize(y, [0.4, 1]).astype(str)},
        "quantile": {"y": y},
        "censored": {"y": y, "event": z < 1.5},
        "covariate": {"y": y + z, "covariates": z},
    }[kind]
    options = {"method": "sis", "pvalues": True, "tau": 0.7 if kind == "quantile" else None}
    expected = ms.screen(pd.DataFrame(X).groupby(subjects).mean(), **arguments, **options)
    row_arguments = {role: values[subjects] for role, values in arguments.items()}
    actual = ms.screen(X, **row_arguments, subjects=subjects, **options)
    assert_allclose(actual.pvalues, expected.pvalues, rtol=1e-4)
    if kind != "censored":  # whose scores account for each subject's time at risk
        assert_allclose(actual.scores, expected.scores, rtol=1e-4)
    if kind in ("numbers", "covariate"):
        assert_allclose(*(r.to_frame()[["effect", "se"]] for r in (actual, expected)), rtol=1e-5)


def test_varying_response_matches_sign_flips_of_gls_scores(rng):
    subjects = np.repeat(np.arange(12), rng.integers(4, 9, 12))
    z = np.sign(draw_clustered(rng, subjects))
    slopes = 1 + rng.normal(size=12)[subjects]
    x = draw_clustered(rng, subjects) + z
    y = 2 * draw_clustered(rng, subjects) + z + 2 * slopes * x
    null_model = fit_subject_model({"y": y}, subjects, covariates={"z": z})
    (intercept_fit,) = null_model.covariance.intercept_fits
    inverse = np.eye(len(y)) - (subjects[:, None] == subjects) * intercept_fit.shrinkage[subjects]
    inverse *= np.outer(intercept_fit.sqrt_weights, intercept_fit.sqrt_weights)
    terms = np.column_stack([np.ones(len(y)), z])
    residual_maker = np.eye(len(y)) - terms @ np.linalg.solve(
        terms.T @ inverse @ terms, terms.T @ inverse
    )
    contributions = np.bincount(subjects, residual_maker @ x * (inverse @ residual_maker @ y))
    signs = np.array(list(product([-1, 1], repeat=12)))
    actual = screen_subjects(x[:, None], y, subjects, method="sis", covariates=z).to_frame().iloc[0]
    information = x @ inverse @ residual_maker @ x
    assert intercept_fit.intraclass_correlation > 0.05
    assert actual.effect == pytest.approx(contributions.sum() / information)
    assert actual.se == pytest.approx(
        np.std(contributions, ddof=1) * 12**0.5 / information, rel=0.35
    )
    exact = np.mean(np.abs(signs @ contributions) >= abs(contributions.sum()) - 1e-9)
    assert actual.pvalue == pytest.approx(exact, rel=0.35)


@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize("method", ["mdc", "sis"])
def test_results_are_invariant_to_storage_and_row_order(
    method, is_constant, subjects, rng, monkeypatch
):
    X = rng.binomial(2, 1 / (1 + np.exp(2 - draw_clustered(rng, subjects, 20))))
    y = rng.normal(size=24)[subjects] if is_constant else draw_clustered(rng, subjects) + X[:, 0]
    z = draw_clustered(rng, subjects)
    order = rng.permutation(len(y))
    monkeypatch.setattr(
        "mdcscreen.stats.kernels.cluster_sums.MAX_SUMS_PER_FEATURE", 1
    )  # to split the blocks

    def compute_table(X, rows=slice(None)):
        result = screen_subjects(
            X[rows], y[rows], subjects[rows], method=method, covariates=z[rows]
        )
        return result.to_frame().sort_index()[["score", "pvalue", "n", "effect", "se"]]

    for other in (
        compute_table(X.astype(np.int8)),
        compute_table(sparse.csc_array(X)),
        compute_table(X + 1e6, order),
    ):
        assert_allclose(other, compute_table(X * 1.0), rtol=1e-3, atol=1e-9)


def test_random_slopes_do_not_inflate_the_error_rate(rng):
    subjects = np.repeat(np.arange(16), 40)
    treated = np.tile([False, True], 320)
    effects = rng.normal(size=(16, 3000))[subjects]
    X = draw_clustered(rng, subjects, 3000) + effects * (treated[:, None] - 0.5)
    X[:, 0] += 4 * treated
    result = screen_subjects(X, treated, subjects)
    assert 0.03 < np.mean(result.pvalues < 0.05) < 0.07
    assert result.pvalues[0] == pytest.approx(2 / 2**16, rel=0.2)
    assert np.mean(ms.screen(X, treated, pvalues=True).pvalues < 0.05) > 0.2


def test_small_subjects_in_one_class_do_not_inflate_the_error_rate(rng):
    subjects = np.repeat(np.arange(24), [2] * 6 + [30] * 18)
    X = rng.normal(size=(len(subjects), 2000))
    assert np.mean(screen_subjects(X, subjects < 6, subjects).pvalues < 0.05) < 0.07


@pytest.mark.parametrize(("large_count", "small_count"), [(15, 15), (6, 24)])
@pytest.mark.parametrize("method", ["mdc", "sis", "omnibus"])
def test_rare_counts_in_subjects_of_unequal_size_are_calibrated(
    method, large_count, small_count, rng
):
    sizes = np.repeat([100, 10], [large_count, small_count])
    subjects = np.repeat(np.arange(len(sizes)), sizes)
    X = sparse.csc_array(rng.poisson(0.007, (len(subjects), 1000)))
    pvalues = screen_subjects(X, subjects < large_count, subjects, method=method).pvalues
    assert np.mean(pvalues <= 0.01) < 0.013
    assert np.sum(pvalues <= 0.001) <= 3


def test_row_level_covariate_keeps_power_with_unequal_sizes(rng):
    subjects = np.repeat(np.arange(40), rng.integers(2, 12, 40))
    y = subjects % 2
    time = rng.normal(size=len(y))
    x = 10 * time + y + rng.normal(size=len(y))
    assert screen_subjects(x[:, None], y, subjects, method="sis", covariates=time).pvalues[0] < 0.01


def test_missingness_that_depends_on_the_response_does_not_inflate_the_error_rate(rng):
    subjects = np.repeat(np.arange(60), 8)
    z = draw_clustered(rng, subjects)
    y = z + draw_clustered(rng, subjects)
    X = 2 * z[:, None] + draw_clustered(rng, subjects, 400)
    X[(y > 0)[:, None] & (rng.random(X.shape) < 0.8)] = np.nan
    assert np.mean(screen_subjects(X, y, subjects, covariates=z).pvalues <= 0.05) < 0.07


def test_missing_values_equal_their_regression_on_the_covariates(subjects, rng):
    z = rng.integers(3, size=len(subjects)).astype(str)
    x = draw_clustered(rng, subjects) + 3 * (z == "1")
    y = draw_clustered(rng, subjects) + x / 2
    incomplete = pd.Series(np.where(rng.random(len(y)) < 0.3, np.nan, x))
    imputed = incomplete.fillna(incomplete.groupby(z).transform("mean"))
    X = np.column_stack([incomplete, imputed])
    pvalues = screen_subjects(X, y, subjects, method="sis", covariates=z).pvalues
    assert pvalues[0] == pytest.approx(pvalues[1])


def test_intervals_cover_if_few_subjects_dominate_the_score(rng):
    subjects = np.repeat(np.arange(100), 4)
    X = (rng.random((400, 300)) < 0.04) * 1.0
    y = np.exp(1.2 * draw_clustered(rng, subjects))
    table = screen_subjects(X, y, subjects, method="sis", keep=300).to_frame()
    assert np.mean(np.abs(table.effect) < 2 * table.se) > 0.93


def test_rare_carriers_and_rare_cases_do_not_inflate_the_error_rate(rng):
    subjects = np.repeat(np.arange(100), 4)
    X = (rng.random((100, 1000)) < 0.15)[subjects] & (rng.random((400, 1000)) < 0.4)
    y = rng.permutation(400) < 12
    assert np.mean(screen_subjects(X, y, subjects).pvalues < 0.01) < 0.015


def test_column_constant_within_subjects_is_tested_on_subject_means(rng):
    subjects = np.repeat(np.arange(24), 4)
    genotypes = rng.binomial(2, 0.4, (24, 5)) * 1.0
    y = draw_clustered(rng, subjects) + 2 * genotypes[subjects, 0]
    means = pd.Series(y).groupby(subjects).mean().to_numpy()
    expected = ms.screen(genotypes, means, method="sis", pvalues=True).pvalues
    actual = screen_subjects(genotypes[subjects], y, subjects, method="sis").pvalues
    assert_allclose(actual, expected, rtol=1e-4)


@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize("kind", ["labels", "groups", "missing", "classes", "quantile", "censored"])
def test_true_column_ranks_first_for_each_data_type(kind, is_constant, rng):
    subjects = np.repeat(np.arange(60), 6)
    y = rng.normal(size=60)[subjects] if is_constant else draw_clustered(rng, subjects)
    X = draw_clustered(rng, subjects, 40)
    options = {}
    X[:, 0] += 2 * y
    if kind == "labels":
        X = pd.DataFrame(np.digitize(X, [-1, 0, 1])).astype("category")
    elif kind == "groups":
        options = {"feature_groups": np.arange(40) // 2}
    elif kind == "missing":
        X[(rng.random(X.shape) < 0.2) | (subjects == 3)[:, None]] = np.nan
    elif kind == "classes":
        y = np.digitize(y, [-0.5, 0.5]).astype(str)
        options = {"covariates": X[:, 1] ** 2}
    else:
        options = {"tau": [0.3, 0.6]} if kind == "quantile" else {"event": subjects % 4 > 0}
        y = np.exp(y)
    result = screen_subjects(X, y, subjects, **options)
    assert result.ranking[0] == 0
    assert result.pvalues[0] < 1e-4 < result.pvalues[1:].min()
    assert 0.25 < np.median(result.pvalues) < 0.85


@pytest.mark.parametrize("is_constant", [True, False])
def test_permutations_and_half_samples_resample_subjects(is_constant, rng):
    subjects = np.repeat(np.arange(30), 20)
    y = rng.normal(size=30)[subjects] if is_constant else draw_clustered(rng, subjects)
    X = draw_clustered(rng, subjects, 200)
    X[:, 7] += 2 * y
    assert len(ms.screen(X, y, keep=ms.NoiseFloor(), rng=0).selected) > 20
    assert ms.screen(X, y, subjects=subjects, keep=ms.NoiseFloor(), rng=0).selected.tolist() == [7]
    row_indices = fit_subject_model({"y": y}, subjects).sample_half(rng)
    assert sorted(np.bincount(subjects[row_indices], minlength=30)) == [0] * 15 + [20] * 15
    assert ms.stability(X, y, draws=4, rng=0, subjects=subjects, keep=1)[7] == 1


def test_subject_level_covariate_does_not_absorb_a_true_effect(rng):
    subjects = np.repeat(np.arange(12), 400)
    age, x = rng.normal(size=(2, 12))[:, subjects]
    y = age + 3 * x + draw_clustered(rng, subjects)
    assert screen_subjects(x[:, None], y, subjects, covariates=age).pvalues[0] < 0.01


def test_one_mislabeled_row_is_replaced_by_the_subject_mode(rng):
    subjects = np.repeat(np.arange(20), 50)
    y = subjects < 10
    X = draw_clustered(rng, subjects, 3) + 4 * y[:, None]
    expected = screen_subjects(X, y, subjects).pvalues
    y[0] = False
    assert_allclose(screen_subjects(X, y, subjects).pvalues, expected)
    assert "except 1" in str(screen_subjects(X, y, subjects))


@pytest.mark.parametrize("zero_fraction", [0, 0.6])
def test_response_that_varies_in_few_large_subjects_is_not_replaced(zero_fraction, rng):
    subjects = np.repeat(np.arange(9), [100] * 4 + [1] * 5)
    y = rng.normal(size=len(subjects)) * (rng.random(len(subjects)) >= zero_fraction)
    X = rng.normal(size=(len(y), 200))
    X[:, 0] += 2 * y
    result = screen_subjects(X, y, subjects)
    assert result.ranking[0] == 0
    assert_allclose(screen_subjects(X, -y, subjects).pvalues, result.pvalues, rtol=1e-6)


def test_tie_within_one_subject_is_not_broken(rng):
    subjects = np.repeat(np.arange(20), 2)
    y = rng.normal(size=20)[subjects]
    y[0] += 1
    X = draw_clustered(rng, subjects, 20)
    expected = screen_subjects(X, y, subjects).pvalues
    assert_allclose(screen_subjects(X, -y, subjects).pvalues, expected, rtol=1e-6)


def test_class_found_in_four_subjects_is_calibrated(rng):
    subjects = np.repeat(np.arange(20), 50)
    y = (subjects < 4) & (rng.random(len(subjects)) < 0.3)
    pvalues = screen_subjects(draw_clustered(rng, subjects, 2000), y, subjects).pvalues
    assert 0 < np.mean(pvalues <= 0.05) < 0.065


@pytest.mark.parametrize("y", [np.arange(60) // 10 % 2 == 0, np.arange(60) % 10 * 1.0])
def test_column_without_a_testable_contrast_has_pvalue_one(y):
    rows = np.arange(60)
    x = 0.1 * (rows % 10) if y.dtype == bool else 0.1 * (rows // 10)
    result = screen_subjects(x[:, None], y, rows // 10)
    assert (result.scores[0], result.pvalues[0]) == (0, 1)


def test_min_pvalue_depends_on_the_subject_count():
    subjects = np.repeat(np.arange(8), 10)
    for y, min_pvalue in (subjects < 4, 2 / 70), (np.arange(80) % 2 == 0, 2 / 2**8):
        null_model = fit_subject_model({"y": y.astype(str).astype(object)}, subjects)
        assert np.exp(null_model.min_log_pvalue) == pytest.approx(min_pvalue)
        x = y + np.random.default_rng(0).normal(size=80) / 100
        result = ms.screen(x[:, None], y, subjects=subjects, keep=ms.FDR(0.005))
        assert min_pvalue <= result.pvalues[0] * 1.001 < 2 * min_pvalue
        assert "Subjects: 8" in str(result)


def test_alleles_private_to_singleton_subjects_do_not_inflate_the_error_rate(rng):
    subjects = np.repeat(np.arange(400), [1] * 100 + [8] * 300)
    X = (rng.random((len(subjects), 500)) < 0.1) & (subjects < 100)[:, None]
    assert np.mean(screen_subjects(X, rng.normal(size=len(X)), subjects).pvalues < 0.05) < 0.12


@pytest.mark.parametrize("is_constant", [True, False])
def test_empty_and_constant_columns_have_pvalue_one(is_constant, subjects, rng):
    X = draw_clustered(rng, subjects, 4)
    X[:, 0] = np.nan
    X[:, 1] = 0.1
    X[subjects > 0, 2] = np.nan
    result = screen_subjects(
        X, subjects % 2 if is_constant else draw_clustered(rng, subjects), subjects
    )
    assert result.scores[:2].tolist() == [0, 0]
    assert result.pvalues[:3] == pytest.approx(1)
    assert np.isfinite(result.scores).all()


def test_one_row_per_subject_equals_independent_rows(rng):
    X = rng.normal(size=(30, 5))
    y = rng.normal(size=30)
    assert_allclose(
        screen_subjects(X, y, np.arange(30)).pvalues, screen_subjects(X, y, None).pvalues
    )


def test_memory_is_linear_in_the_number_of_pairs(rng):
    subjects = np.arange(20_000) // 2
    X = sparse.random_array((20_000, 100), density=0.002, rng=rng)
    y = draw_clustered(rng, subjects)
    screen_subjects(X.tocsr()[:2000], y[:2000], subjects[:2000])
    tracemalloc.start()
    screen_subjects(X, y, subjects, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * len(y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subjects": np.zeros(40)}, "one subject"),
        ({"y": np.arange(40) < 20, "subjects": np.arange(40) // 10}, "at least 5 of them"),
        ({"null": "mean"}, "`null` 'mean' cannot be used with a response that varies"),
        ({"method": "dc"}, "`subjects`"),
        (
            {"y": np.arange(40) // 4, "covariates": (np.arange(40) // 4).astype(str)},
            "10 `subjects`",
        ),
    ],
)
def test_invalid_subject_options_raise_input_error(options, message, rng):
    arguments = {"y": rng.normal(size=40), "subjects": np.arange(40) // 4} | options
    with pytest.raises(ms.InputError, match=message):
        screen_subjects(rng.normal(size=(40, 3)), **arguments)
