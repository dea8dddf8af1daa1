"""The moderated F test against slow, obvious computations."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special, stats
from scipy.optimize import brentq

import mdcscreen as ms
from mdcscreen import plots
from mdcscreen.stats.column_model.prior import fit_variance_prior
from mdcscreen.stats.tails.f_distribution import compute_f_log_sf

THREE_AGAINST_THREE = ["control"] * 3 + ["drug"] * 3


def screen_moderated(X, y, **options):
    return ms.screen(X, y, method="moderated", **options)


def get_field(result, name):
    return result.to_dict(np.arange(len(result.scores)))[name]


def fit_by_lstsq(x, terms):
    """Return the residual sum of squares, its degrees of freedom and the last coefficient."""
    is_observed = ~np.isnan(x)
    coefficients, _, rank, _ = np.linalg.lstsq(terms[is_observed], x[is_observed])
    residuals = x[is_observed] - terms[is_observed] @ coefficients
    return residuals @ residuals, is_observed.sum() - rank, coefficients[-1]


def compute_naive_pvalues(X, null_terms, response_terms):
    """Follow Smyth (2004) without a trend, which is the test for 10 to 29 columns."""
    null_squares, null_df, _ = np.transpose([fit_by_lstsq(x, null_terms) for x in X.T])
    terms = np.column_stack([null_terms, response_terms])
    squares, df, coefficients = np.transpose([fit_by_lstsq(x, terms) for x in X.T])
    logs = np.log(squares / df) - special.digamma(df / 2) + np.log(df / 2)
    excess = logs.var(ddof=1) - special.polygamma(1, df / 2).mean()
    prior_df = 2 * brentq(lambda x: special.polygamma(1, x) - excess, 1e-3, 1e6)
    prior_variance = np.exp(logs.mean() + special.digamma(prior_df / 2) - np.log(prior_df / 2))
    variances = (prior_df * prior_variance + squares) / (prior_df + df)
    f = (null_squares - squares) / (null_df - df) / variances
    return stats.f.sf(f, null_df - df, df + prior_df), coefficients


def draw_columns(rng, row_count, column_count=25):
    return rng.normal(size=(row_count, column_count)) * rng.lognormal(size=column_count)


def draw_counts(rng, log2_changes, is_treated, mean=200):
    depths = rng.uniform(0.8, 1.25, (len(is_treated), 1))
    return rng.poisson(mean * depths * 2 ** np.outer(is_treated, log2_changes))


@pytest.mark.parametrize("missing_fraction", [0, 0.1])
@pytest.mark.parametrize("class_count", [2, 3])
def test_classes_with_covariates_match_the_naive_test(rng, class_count, missing_fraction):
    X = draw_columns(rng, 24)
    X[rng.random(X.shape) < missing_fraction] = np.nan
    y = np.arange(24) % class_count
    covariates = pd.DataFrame(
        {"age": rng.normal(size=24), "site": np.repeat(list("abc"), 8), "batch": np.arange(24) // 6}
    )
    null_terms = pd.get_dummies(covariates, columns=["site", "batch"]).to_numpy(float)
    expected, differences = compute_naive_pvalues(X, null_terms, np.eye(class_count)[y, 1:])
    result = screen_moderated(X, y, classes=True, covariates=covariates)
    np.testing.assert_allclose(result.pvalues, expected, rtol=1e-8)
    np.testing.assert_allclose(result.scores, -np.log10(expected), atol=1e-8)
    expected_differences = differences if class_count == 2 else np.nan
    np.testing.assert_allclose(get_field(result, "mean_difference"), expected_differences)


def test_few_columns_get_the_ordinary_t_test(rng):
    X = draw_columns(rng, 6, 4)
    expected = stats.ttest_ind(X[:3], X[3:]).pvalue
    np.testing.assert_allclose(screen_moderated(X, THREE_AGAINST_THREE).pvalues, expected)


@pytest.mark.parametrize("is_paired", [False, True])
def test_subjects_are_averaged_and_paired(rng, is_paired):
    sizes = rng.integers(2, 6, 8)
    units = np.repeat(np.arange(8), sizes)
    unit_subjects = np.arange(8) // 2 if is_paired else np.arange(8)
    unit_classes = np.arange(8) % 2
    X = draw_columns(rng, len(units)) * (rng.random((len(units), 25)) < 0.9)
    means = pd.DataFrame(X).groupby(units).mean().to_numpy()
    null_terms = np.eye(4)[unit_subjects] if is_paired else np.ones((8, 1))
    expected, differences = compute_naive_pvalues(means, null_terms, unit_classes)
    for matrix in X, sparse.csc_array(X):
        result = screen_moderated(matrix, unit_classes[units], subjects=unit_subjects[units])
        np.testing.assert_allclose(result.pvalues, expected, rtol=1e-8)
        np.testing.assert_allclose(get_field(result, "mean_difference"), differences)


def test_prior_recovers_its_parameters_and_its_trend(rng):
    means = rng.uniform(0, 10, 20_000)
    variances = np.exp(-means / 3) * 6 / rng.chisquare(6, len(means))
    df = rng.integers(2, 6, len(means))
    prior = fit_variance_prior(means, np.log(variances * rng.chisquare(df)), df)
    assert prior.df == pytest.approx(6, rel=0.1)
    np.testing.assert_allclose(prior.log_variances, -prior.means / 3, atol=0.1)


def test_f_tail_is_finite_where_it_underflows():
    log_f = np.log([0.5, 30, 1e4, 1e40])
    df = np.array([[10], [400], [20_000]])
    expected = -df / 2 * np.log1p(2 * np.exp(log_f) / df)  # exact for a numerator of 2
    np.testing.assert_allclose(compute_f_log_sf(log_f, np.array(2), df), expected, rtol=1e-9)


def test_three_against_three_selects_the_changed_columns(rng):
    X = rng.normal(size=(6, 1000))
    X[3:, :20] += 6
    result = screen_moderated(X, THREE_AGAINST_THREE, keep=ms.FDR(0.05))
    assert set(range(20)) <= set(result.selected)
    assert len(result.selected) < 25
    assert "too small" not in repr(result)
    assert "Smyth GK (2004)" in result.describe_methods()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).scores, result.scores)


@pytest.mark.parametrize("screen", [ms.screen, ms.screen_each])
@pytest.mark.parametrize("options", [{"keep": ms.FDR(0.05)}, {"pvalues": True}])
def test_a_small_design_gets_the_suggestion(rng, screen, options):
    X = rng.normal(size=(6, 100))
    assert "method='moderated'" in repr(screen(X, THREE_AGAINST_THREE, **options))
    assert "moderated" not in repr(screen(X, THREE_AGAINST_THREE, null="mean", **options))


def test_a_covariate_that_separates_the_classes_is_accepted(rng):
    X = draw_columns(rng, 6)
    age = np.array([20, 31, 38, 45, 52, 70])
    expected, _ = compute_naive_pvalues(X, np.c_[np.ones(6), age], np.repeat([0, 1], 3))
    result = screen_moderated(X, THREE_AGAINST_THREE, covariates=age)
    assert np.isnan(get_field(result, "effect")).all()
    np.testing.assert_allclose(result.pvalues, expected, rtol=1e-8)


def test_a_time_course_finds_lines_curves_and_single_peaks(rng):
    minutes = np.repeat([0, 15, 30, 60, 120, 180], 3)
    X = rng.normal(size=(18, 500))
    X[:, 0] += minutes / 30
    X[:, 1] += ((minutes - 85) / 35) ** 2
    X[:, 2] += 6 * (minutes == 15)
    result = screen_moderated(X, minutes, keep=ms.FDR(0.01))
    assert sorted(result.selected) == [0, 1, 2]
    assert np.isnan(get_field(result, "mean_difference")).all()


def test_degenerate_columns_are_not_tested_and_units_do_not_matter(rng):
    batches = np.tile([0.0, 1.0], 6)
    y = np.repeat(["a", "b"], 6)
    X = np.c_[
        rng.normal(size=(12, 40)), np.ones(12), batches, np.where(y == "a", range(12), np.nan)
    ]
    result = screen_moderated(X, y, covariates=batches)
    assert result.reading.constant_columns == 3
    np.testing.assert_array_equal(result.pvalues[40:], 1)
    for transformed in X * 1e200, X * 1e-200, X + 1e6:
        pvalues = screen_moderated(transformed, y, covariates=batches).pvalues
        np.testing.assert_allclose(pvalues, result.pvalues, rtol=1e-6)


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        (list("aaabbb"), "`covariates` determine the response"),
        (
            pd.DataFrame({"a": list("abcabc"), "b": list("abccab")}),
            "no residual degrees of freedom",
        ),
    ],
)
def test_a_design_without_a_test_is_refused(rng, covariates, message):
    with pytest.raises(ms.InputError, match=message):
        screen_moderated(rng.normal(size=(6, 20)), THREE_AGAINST_THREE, covariates=covariates)


def test_the_reference_orients_the_change(rng):
    X = rng.normal(size=(6, 20))
    expected = X[3:].mean(axis=0) - X[:3].mean(axis=0)
    for labels, options, sign in [
        (THREE_AGAINST_THREE, {}, 1),
        (THREE_AGAINST_THREE, {"reference": "drug"}, -1),
        (["wt"] * 3 + ["ko"] * 3, {}, 1),
    ]:
        result = screen_moderated(X, labels, **options)
        np.testing.assert_allclose(get_field(result, "mean_difference"), sign * expected)


@pytest.mark.parametrize("keep", [3, ms.FDR(0.05)])
def test_markers_match_a_screen_of_each_class(rng, keep):
    labels = np.repeat(list("abc"), 3)
    X = rng.normal(size=(9, 200))
    X[:, :3] += 9 * (labels[:, None] == list("abc"))
    table = ms.screen_each(X, labels, method="moderated", keep=keep).to_frame()
    assert table.name[table["rank"] == 1].tolist() == ["x0", "x1", "x2"]
    for label, rows in table.groupby("response"):
        expected = screen_moderated(X, labels == label).to_frame().set_index("name").loc[rows.name]
        for name in "pvalue", "mean_difference":
            np.testing.assert_allclose(rows[name], expected[name])


def test_a_selector_uses_the_test(rng):
    from mdcscreen.sklearn import ClassificationScreener

    X = rng.normal(size=(6, 300))
    X[3:, 7] += 9
    selector = ClassificationScreener(ms.FDR(0.01), method="moderated").fit(X, THREE_AGAINST_THREE)
    assert selector.get_support(indices=True).tolist() == [7]


@pytest.mark.parametrize("method", ["moderated", "mdc"])
def test_counts_get_fold_changes_and_means(rng, method):
    is_treated = np.arange(12) % 2
    log2_changes = np.r_[2, -1, np.zeros(298)]
    X = draw_counts(rng, log2_changes, is_treated)
    result = ms.screen(X, is_treated, method=method, counts=True)
    np.testing.assert_allclose(get_field(result, "log2_fold_change"), log2_changes, atol=0.25)
    expected_means = X[:, 2:].mean() * (1 + 2**log2_changes) / 2
    np.testing.assert_allclose(get_field(result, "mean_count"), expected_means, rtol=0.1)
    markers = ms.screen_each(X, is_treated, method=method, classes=True, counts=True, keep=1)
    np.testing.assert_allclose(markers.to_dict()["log2_fold_change"], [1, 2], atol=0.25)


@pytest.mark.parametrize("method", ["moderated", "mdc"])
@pytest.mark.parametrize("subjects", [None, np.arange(1200) % 6])
def test_sparse_cells_get_unshrunken_fold_changes(rng, method, subjects):
    import anndata

    is_treated = np.arange(1200) % 2
    log2_changes = np.r_[2, -1, np.zeros(198)]
    cells = anndata.AnnData(sparse.csr_matrix(draw_counts(rng, log2_changes, is_treated, 0.4)))
    result = ms.screen(cells, is_treated, method=method, subjects=subjects)
    np.testing.assert_allclose(get_field(result, "log2_fold_change")[:2], [2, -1], atol=0.35)


def test_columns_with_too_few_counts_do_not_dilute_the_false_discovery_rate(rng):
    X = draw_counts(rng, np.r_[1, -1, np.zeros(98)], np.repeat([0, 1], 3))
    X = np.hstack([X, rng.poisson(0.3, (6, 900))])
    options = {"method": "moderated", "counts": True, "keep": ms.FDR(0.05)}
    result = ms.screen(X, THREE_AGAINST_THREE, **options)
    expected = np.r_[stats.false_discovery_control(result.pvalues[:100]), np.ones(900)]
    np.testing.assert_allclose(result.qvalues, expected)
    np.testing.assert_array_equal(result.is_selected, expected <= 0.05)
    np.testing.assert_allclose(get_field(result, "mean_count")[100:].mean(), 0.3, rtol=0.1)
    markers = ms.screen_each(X, THREE_AGAINST_THREE, **options)
    np.testing.assert_allclose(markers.qvalues, expected[markers.columns])


def test_an_unbalanced_batch_does_not_bias_the_fold_change(rng):
    is_treated = np.array([0, 0, 0, 1, 0, 1, 1, 1])
    batches = np.repeat(["a", "b"], 4)
    X = draw_counts(rng, np.r_[1, np.zeros(99)], is_treated, 5000)
    X[4:, 0] *= 10
    result = screen_moderated(X, is_treated, covariates=batches, counts=True)
    assert get_field(result, "log2_fold_change")[0] == pytest.approx(1, abs=0.06)


def test_volcano_plots_every_column_and_enters_the_report(rng, tmp_path):
    from matplotlib.figure import Figure

    X = rng.normal(size=(6, 100))
    X[3:, :2] += [9, -9]
    result = screen_moderated(X, THREE_AGAINST_THREE, keep=2)
    others, lower, higher = plots.volcano(result, Figure().add_subplot()).lines
    differences = get_field(result, "mean_difference")
    np.testing.assert_allclose(higher.get_xydata(), [[differences[0], result.scores[0]]])
    np.testing.assert_allclose(lower.get_xydata(), [[differences[1], result.scores[1]]])
    assert len(others.get_xdata()) == 98
    result.report(tmp_path / "report.html")
    assert "A volcano plot" in (tmp_path / "report.html").read_text("utf-8")
    with pytest.raises(ms.InputError, match="two classes"):
        plots.volcano(ms.screen(X, THREE_AGAINST_THREE, pvalues=True))
