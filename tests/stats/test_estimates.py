"""`effect` and `se` against reference fits and against PLINK."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from scipy import optimize, special, stats

import mdcscreen as ms


def evaluate_logistic(terms, event, _, beta):
    probability = special.expit(terms @ beta)
    return stats.bernoulli.logpmf(event, probability).sum(), terms.T * probability * (
        1 - probability
    ) @ terms


def evaluate_cox(terms, event, time, beta):
    risks = np.exp(terms @ beta) * (time >= time[event == 1, None])
    risk_fractions = risks / risks.sum(axis=1, keepdims=True)
    information = terms.T * risk_fractions.sum(axis=0) @ terms - (risk_fractions @ terms).T @ (
        risk_fractions @ terms
    )
    return np.log(risk_fractions[:, event == 1].diagonal()).sum(), information


def fit_firth_reference(x, basis, event, time=None):
    """Maximize the penalized likelihood with numerical derivatives."""
    rows = ~np.isnan(x)
    evaluate = evaluate_logistic if time is None else evaluate_cox
    shared_terms = np.ones((len(x), 1)) if basis is None else basis.toarray() * len(x) ** 0.5
    terms = np.column_stack([shared_terms[:, time is not None :], x])[rows]
    data = terms, event[rows], None if time is None else time[rows]

    def compute_loss(beta):
        likelihood, information = evaluate(*data, beta)
        return -likelihood - np.linalg.slogdet(information)[1] / 2

    beta = optimize.minimize(compute_loss, np.zeros(terms.shape[1]), jac="3-point").x
    return beta[-1], np.linalg.inv(evaluate(*data, beta)[1])[-1, -1] ** 0.5


def screen_to_frame(X, y, **options):
    result = ms.screen(X, y, **{"keep": X.shape[1], **options})
    return result, result.to_frame().sort_index()


@pytest.mark.parametrize("censored", [False, True])
@pytest.mark.parametrize("adjusted", [False, True])
def test_effects_maximize_the_firth_likelihood(rng, censored, adjusted):
    X = rng.normal(size=(80, 4))
    z = rng.normal(size=(80, 2))
    risk = X[:, 0] + z[:, 0]
    event = 1.0 * (rng.random(80) < (0.7 if censored else special.expit(risk)))
    time = rng.exponential(np.exp(-risk)).round(1) if censored else None
    X[:15, 1] = np.nan
    X[:, 2] = np.arange(80) == event.argmax()  # one carrier
    X[:, 3] = event  # complete separation
    options = {"event": event if censored else None, "covariates": z if adjusted else None}
    result, actual = screen_to_frame(X, time if censored else event, **options)
    expected = [fit_firth_reference(x, result.null_model.basis, event, time) for x in X.T]
    np.testing.assert_allclose(actual[["effect", "se"]], expected, rtol=1e-3, atol=1e-4)
    assert actual.n.tolist() == [80, 65, 80, 80]


def test_significant_unselected_column_gets_a_converged_odds_ratio(rng, monkeypatch):
    monkeypatch.setattr("mdcscreen.results.column_effects.REFIT_VALUE_COUNT", 0)
    y = np.arange(4000) < 40
    X = rng.binomial(2, 0.3, (4000, 4)).astype(float)
    X[:, 0] = y
    X[:, 1] = (np.arange(4000) >= 25) & (np.arange(4000) < 42)
    actual = screen_to_frame(X, y, keep=1, pvalues=True)[1]
    # With one 0/1 column, Firth's estimate adds a half to each cell.
    assert actual.effect[1] == pytest.approx(np.log(15.5 * 3958.5 / (2.5 * 25.5)), rel=1e-5)
    assert actual["shape"].tolist() == ["higher in True", "", "", ""]
    assert actual.se.notna().all()


@pytest.mark.parametrize("censored", [False, True])
@pytest.mark.parametrize("adjusted", [False, True])
@pytest.mark.parametrize("dtype", [np.float64, np.int8])
def test_effects_are_near_the_fit_and_independent_of_keep(
    rng, monkeypatch, censored, adjusted, dtype
):
    monkeypatch.setattr("mdcscreen.results.column_effects.REFIT_VALUE_COUNT", 0)
    X = rng.binomial(2, np.geomspace(0.01, 0.5, 60), (1500, 60)).astype(dtype)
    z = rng.normal(size=1500)
    event = rng.random(1500) < special.expit(z / 2 - 1.5 + X[:, 10] + 0.3 * X[:, 50])
    data = {"y": rng.exponential(size=1500), "event": event} if censored else {"y": event}
    data["covariates"] = z if adjusted else None
    exact = screen_to_frame(X, **data)[1]
    first, second = (screen_to_frame(X, **data, keep=k, pvalues=True)[1] for k in (1, 40))
    fields = ["effect", "se", "ci_lower", "estimator"]
    pd.testing.assert_frame_equal(first[fields], second[fields], rtol=1e-9)
    assert {"firth", "one_step"} <= set(first.estimator)
    tolerances = np.where(first.estimator == "firth", 1e-3, 0.1)
    assert (np.abs(first.effect - exact.effect) < tolerances * exact.se).all()


def test_small_data_is_always_fitted_to_convergence(rng):
    X = rng.normal(size=(100, 50))
    actual = screen_to_frame(X, np.arange(100) < 50, keep=1, pvalues=True)[1]
    assert (actual.estimator == "firth").all()


@pytest.mark.parametrize("censored", [False, True])
def test_reduced_nuisance_terms_approximate_the_exact_fit(rng, monkeypatch, censored):
    batch = rng.integers(0, 20, 1500)
    x = rng.normal(size=20)[batch] + rng.normal(size=1500)
    risk = x + rng.normal(size=20)[batch]
    event = rng.random(1500) < (0.7 if censored else special.expit(risk))
    data = {"y": rng.exponential(np.exp(-risk)), "event": event} if censored else {"y": event}
    exact = screen_to_frame(x[:, None], **data, covariates=batch.astype(str))[1]
    monkeypatch.setattr("mdcscreen.stats.effects.estimates.MAX_EXACT_FIT_COST", 0)
    actual = screen_to_frame(x[:, None], **data, covariates=batch.astype(str))[1]
    assert 0 < abs(actual.effect[0] - exact.effect[0]) < 0.03 * exact.effect[0]
    assert actual.se[0] == pytest.approx(exact.se[0], rel=0.05)
    assert (exact.estimator[0], actual.estimator[0]) == ("firth", "firth_reduced")


@pytest.mark.parametrize("related", ["subjects", "kinship"])
def test_odds_ratio_of_dependent_rows_does_not_overshoot(rng, related):
    family = np.arange(1000) // 5
    X = 1.0 * (rng.random((1000, 1)) < 0.04)
    y = rng.random(1000) < special.expit(-3.5 + 3 * X[:, 0] + rng.normal(size=200)[family])
    structure = family if related == "subjects" else 1.0 * (family == family[:, None])
    actual = screen_to_frame(X, y, **{related: structure})[1]
    independent = screen_to_frame(X, y)[1]
    assert actual.effect[0] == pytest.approx(independent.effect[0], abs=0.4)
    assert independent.se[0] * 0.7 < actual.se[0] < independent.se[0] * 2.5
    assert actual.estimator[0] == "firth_tilted"


def test_subject_level_classes_are_fitted_on_subject_means(rng):
    subject = np.arange(300) // 10
    is_case = np.arange(30) % 2 == 0
    X = rng.normal(size=(300, 2)) + (rng.normal(size=30) + is_case)[subject, None]
    actual = screen_to_frame(X, is_case[subject], subjects=subject)[1]
    means = screen_to_frame(X.reshape(30, 10, 2).mean(axis=1), is_case)[1]
    np.testing.assert_allclose(actual[["effect", "se"]], means[["effect", "se"]])
    assert actual.n.tolist() == [300, 300]


@pytest.mark.parametrize("row_count", [6, 17, 200])
@pytest.mark.parametrize("pvalues", [False, True])
def test_interval_of_a_slope_uses_the_t_distribution(rng, row_count, pvalues):
    x, y = rng.normal(size=(2, row_count))
    regression = stats.linregress(x, y)
    expected = stats.t.interval(0.95, row_count - 2, regression.slope, regression.stderr)
    actual = screen_to_frame(x[:, None], y, pvalues=pvalues)[1]
    np.testing.assert_allclose(actual[["ci_lower", "ci_upper"]], [expected], atol=1e-6)
    assert actual.estimator[0] == "least_squares"


def test_interval_within_subjects_counts_the_subjects(rng):
    x, y = rng.normal(size=(2, 80))
    actual = screen_to_frame(x[:, None], y, subjects=np.arange(80) // 10)[1]
    expected = stats.t.interval(0.95, 7, actual.effect[0], actual.se[0])
    np.testing.assert_allclose(actual[["ci_lower", "ci_upper"]], [expected])


def test_interval_of_an_odds_ratio_uses_the_normal_distribution(rng):
    actual = screen_to_frame(rng.normal(size=(50, 1)), np.arange(50) < 20)[1]
    expected = stats.norm.interval(0.95, actual.effect[0], actual.se[0])
    np.testing.assert_allclose(actual[["ci_lower", "ci_upper"]], [expected])


@pytest.mark.parametrize("pvalues", [False, True])
def test_case_is_the_event_although_control_sorts_last(rng, pvalues):
    X = rng.normal(size=(200, 9))
    is_case = X[:, 0] + rng.normal(size=200) > 0
    result, named = screen_to_frame(
        X, np.where(is_case, "case", "control"), pvalues=pvalues, keep=1
    )
    np.testing.assert_allclose(
        named.effect, screen_to_frame(X, is_case, pvalues=pvalues, keep=1)[1].effect
    )
    assert (named.effect[0] > 0, named["shape"][0]) == (True, "higher in case")
    assert "log odds ratio of 'case'" in repr(result)


@pytest.mark.parametrize(("unit", "offset"), [(1, 1e8), (1e-150, 0), (1e150, 0)])
@pytest.mark.parametrize("pvalues", [False, True])
def test_effects_are_in_the_units_of_the_data(rng, unit, offset, pvalues):
    x, y = rng.normal(size=(2, 60))
    x[:9], y = np.nan, 50 * (x + y)
    regression = stats.linregress(x[9:], y[9:])
    X = offset + unit * x[:, None]
    actual = screen_to_frame(X, y, pvalues=pvalues)[1][["effect", "se"]] * unit
    np.testing.assert_allclose(actual, [[regression.slope, regression.stderr]], rtol=1e-6)
    actual = screen_to_frame(X, y > 0, pvalues=pvalues)[1][["effect", "se"]] * unit
    np.testing.assert_allclose(actual, [fit_firth_reference(x, None, 1.0 * (y > 0))], rtol=1e-4)


@pytest.mark.parametrize("pvalues", [False, True])
@pytest.mark.parametrize("case", ["tau", "responses", "classes", "groups", "categorical"])
def test_effect_is_missing_without_a_single_slope(rng, case, pvalues):
    X = rng.normal(size=(60, 2))
    y = rng.normal(size=60)
    labels = rng.choice(list("abc"), 60)
    options = {
        "tau": {"tau": 0.5},
        "responses": {"y": X**2},
        "classes": {"y": labels},
        "groups": {"feature_groups": [0, 0]},
        "categorical": {"X": pd.DataFrame({"a": labels})},
    }[case]
    actual = screen_to_frame(**{"X": X, "y": y, **options}, pvalues=pvalues)[1]
    assert actual[["effect", "se"]].isna().all(axis=None)
    assert (actual.n == 60).all()


@pytest.mark.skipif(not shutil.which("plink2"), reason="there is no plink2 on PATH")
@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("adjusted", [False, True])
def test_effects_agree_with_plink(shared, tmp_path, binary, adjusted):
    data_directory = shared / "data" / "regenie_example"
    phenotype_path = data_directory / f"phenotype{'_bin' * binary}.txt"
    covariates = data_directory / "covariates.txt"
    command = [
        "plink2",
        "--bfile",
        data_directory / "example",
        "--pheno",
        phenotype_path,
        "--pheno-name",
        "Y1",
    ]
    command += ["--out", tmp_path / "out", "--threads", "1", "--memory", "1000", *["--1"] * binary]
    command += ["--glm", "hide-covar", "cols=+beta,+a1freq", *["firth"] * binary]
    command += ["--covar", covariates] if adjusted else ["allow-no-covars"]
    subprocess.run(command, check=True, capture_output=True)
    (path,) = tmp_path.glob("out.Y1.glm.*")
    expected = pd.read_csv(path, sep="\t", dtype={"A1": str})

    y, z = (
        pd.read_csv(file, sep=" ").iloc[:, 2:].to_numpy() for file in (phenotype_path, covariates)
    )
    options = {"keep": 1000} if binary else {"pvalues": True}
    actual = screen_to_frame(
        ms.read(data_directory / "example.bed"),
        y[:, 0],
        covariates=z if adjusted else None,
        **options,
    )[1]
    is_same_allele = actual.allele == expected.A1
    np.testing.assert_allclose(
        np.where(is_same_allele, actual.frequency, 1 - actual.frequency),
        expected.A1_FREQ,
        atol=1e-6,
    )
    error = np.abs(np.where(is_same_allele, actual.effect, -actual.effect) - expected.BETA)
    if adjusted:
        assert np.mean(error < 0.6 * expected.SE) >= 0.95
    else:
        assert error.max() < (1e-3 if binary else 1e-5)
        np.testing.assert_allclose(actual.se, expected.SE, rtol=0.1 if binary else 1e-5)


@pytest.mark.parametrize("covariate_effect", [0.6, 1.5])
def test_rare_variants_are_within_a_tenth_of_a_standard_error(rng, tmp_path, covariate_effect):
    genotypes = rng.binomial(2, np.geomspace(2e-4, 0.1, 500), (4000, 500))
    covariates = rng.normal(size=(4000, 2))
    y = rng.random(4000) < special.expit(-4 + covariate_effect * covariates[:, 0])
    to_bed(tmp_path / "set.bed", 1.0 * genotypes)
    data = ms.read(tmp_path / "set.bed")
    actual = screen_to_frame(data, y, covariates=covariates, keep=1, pvalues=True)[1]
    actual = actual[actual.estimator.isin(["firth_reduced", "one_step"])]
    exact = screen_to_frame(1.0 * genotypes[:, actual.index], y, covariates=covariates)[1]
    assert len(actual) > 0
    assert (np.abs(actual.effect.to_numpy() - exact.effect) / exact.se).max() < 0.1
