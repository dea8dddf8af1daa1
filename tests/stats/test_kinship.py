"""`kinship`: agreement with a dense reference model, and the default for PLINK families."""

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from scipy import optimize, sparse, special, stats

import mdcscreen as ms
from mdcscreen.engine import kinship as kinship_estimation
from mdcscreen.engine import standardized
from mdcscreen.errors import InputError
from mdcscreen.stats.covariance import reml
from mdcscreen.stats.effects.one_step import estimate_one_step_effects

FAMILY = np.repeat(np.arange(31), 4)
N = len(FAMILY)
K = np.equal.outer(FAMILY, FAMILY) * 1.0


def simulate_families(seed=0, p=300):
    rng = np.random.default_rng(seed)
    X = (rng.random((31, p)) < 0.4)[FAMILY] * 1 + (rng.random((N, p)) < 0.3)
    return X.astype(np.int8), rng.normal(size=31)[FAMILY] + 0.7 * rng.normal(size=N), rng


def screen_kinship(X, y, kinship=True, method="sis", **options):
    return ms.screen(X, y, method=method, kinship=kinship, pvalues=True, **options)


def compute_precision(V, Z):
    inverse = np.linalg.inv(V)
    return inverse - inverse @ Z @ np.linalg.solve(Z.T @ inverse @ Z, Z.T @ inverse)


def fit_naive_precision(y, kinship, Z):
    """Return the P that maximizes the restricted likelihood."""

    def compute_deviance(h):
        V = h * kinship + (1 - h) * np.eye(N)
        determinants = np.linalg.slogdet(V)[1] + np.linalg.slogdet(Z.T @ np.linalg.solve(V, Z))[1]
        return determinants + (N - Z.shape[1]) * np.log(y @ compute_precision(V, Z) @ y)

    h = optimize.minimize_scalar(compute_deviance, bounds=(0, 0.999), options={"xatol": 1e-8}).x
    return compute_precision(h * kinship + (1 - h) * np.eye(N), Z)


@pytest.fixture
def tight_convergence(monkeypatch):
    monkeypatch.setattr(reml, "CONVERGENCE_TOLERANCE", 1e-7)


@pytest.fixture
def forced_approximation(monkeypatch):
    monkeypatch.setattr(kinship_estimation, "_MAX_EXACT_ROWS", 0)
    monkeypatch.setattr(kinship_estimation, "_MAX_EXACT_COST", 0)


@pytest.mark.parametrize("adjusted", [False, True])
def test_effects_and_pvalues_match_generalized_least_squares(tight_convergence, adjusted):
    X, y, rng = simulate_families()
    z = rng.permutation(N) % 2
    y = 100 + 3 * (y + z + 0.5 * X[:, 0])
    result = screen_kinship(X, y, K, covariates=z if adjusted else None, keep=300)
    Z = np.c_[np.ones(N), z][:, : 1 + adjusted]
    P = fit_naive_precision(y, K, Z)
    df_resid = N - Z.shape[1] - 1
    information = np.einsum("ij,ik,kj->j", X, P, X, optimize=True)
    effect = X.T @ P @ y / information
    se = np.sqrt((y @ P @ y - effect**2 * information) / df_resid / information)
    table = result.to_frame()
    order = [int(name[1:]) for name in table["name"]]
    np.testing.assert_allclose(table["effect"], effect[order], rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(table["se"], se[order], rtol=1e-4)
    expected = np.log(2 * stats.t.sf(abs(effect / se), df_resid))
    np.testing.assert_allclose(result.log_pvalues, expected, rtol=0.1, atol=0.1)


def test_classes_solve_the_penalized_quasi_likelihood_equations(tight_convergence):
    X, y, _ = simulate_families()
    null_model = screen_kinship(X, y > 0.3, K).null_model
    probabilities = null_model.residual_models[0].fitted_means
    effects = null_model.covariance.target_fits[0].ratio * null_model.covariance.kinship.scale * K
    r = (y > 0.3) - probabilities
    assert np.ptp(special.logit(probabilities) - effects @ r) < 1e-5
    P = compute_precision(
        np.diag(1 / (probabilities * (1 - probabilities))) + effects, np.ones((N, 1))
    )
    assert r @ K @ r == pytest.approx(np.trace(P @ K), rel=1e-4)
    linear_effects = estimate_one_step_effects(null_model, X)
    information = ((P @ X) * X).sum(axis=0)
    np.testing.assert_allclose(linear_effects.effect, X.T @ r / information, atol=1e-5)
    np.testing.assert_allclose(linear_effects.se, information**-0.5, rtol=1e-4)


def test_distance_kernel_pvalues_match_simulation():
    _, y, rng = simulate_families()
    X = rng.normal(size=(31, 30))[FAMILY] + 0.3 * rng.normal(size=(N, 30))
    eigenvalues, eigenvectors = np.linalg.eigh(P := fit_naive_precision(y, K, np.ones((N, 1))))
    draws = rng.normal(size=(4000, N - 1))
    draws *= np.sqrt(y @ P @ y / np.square(draws).sum(axis=1, keepdims=True))
    r = np.vstack([P @ y, draws * np.sqrt(eigenvalues[1:]) @ eigenvectors[:, 1:].T])
    forms = np.array([-((r @ abs(x - x[:, None])) * r).sum(axis=1) for x in X.T])
    expected = np.mean(forms[:, 1:] > forms[:, :1], axis=1)
    actual = screen_kinship(X, y, K, "mdc").pvalues
    is_small = (
        np.minimum(actual, expected) < 0.15
    )  # larger p-values depend on the sketch's remainder
    assert is_small.sum() > 4
    np.testing.assert_allclose(*stats.norm.isf([actual[is_small], expected[is_small]]), atol=0.25)


def test_estimated_matrix_is_the_gram_matrix_of_standardized_columns(monkeypatch):
    X, y, rng = simulate_families()
    X = np.where(rng.random(X.shape) < 0.1, np.nan, X)
    X[:, 4] = 1
    monkeypatch.setattr(standardized, "MAX_COLUMNS", 150)
    monkeypatch.setattr(kinship_estimation, "BATCH_VALUES", 5000)
    S = np.nan_to_num(X - np.nanmean(X, axis=0))[:, np.delete(np.arange(0, 300, 2), 2)]
    S /= np.linalg.norm(S, axis=0)
    result = screen_kinship(X, y)
    np.testing.assert_allclose(result.null_model.covariance.kinship.matrix, S @ S.T, atol=1e-5)
    assert "Kinship (from 149 columns) explains" in str(result)


@pytest.mark.parametrize("is_approximate", [False, True])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_results_are_invariant_to_storage_row_order_and_other_columns(
    request, is_approximate, classes
):
    if is_approximate:
        request.getfixturevalue("forced_approximation")
    X, y, rng = simulate_families()
    y = np.digitize(y, [0, 0.7][: classes - 1]).astype(str) if classes else y + X[:, 0]
    actual = screen_kinship(X, y, method="mdc", n_jobs=1)
    order = rng.permutation(N)
    assert (actual.null_model.covariance.target_fits[0].approximation is not None) == is_approximate
    for stored in sparse.csc_array(X), X * 1e9 + 1e12:
        np.testing.assert_allclose(
            screen_kinship(stored, y, method="mdc").pvalues, actual.pvalues, rtol=1e-3
        )
    permuted = screen_kinship(X[order], y[order], method="mdc")
    np.testing.assert_allclose(permuted.pvalues, actual.pvalues, rtol=1e-3)
    assert (screen_kinship(X, y, method="mdc", n_jobs=2).pvalues == actual.pvalues).all()
    if not is_approximate:
        assert (
            screen_kinship(X[:, 5:8], y, K).pvalues == screen_kinship(X, y, K).pvalues[5:8]
        ).all()


@pytest.mark.parametrize("method", ["sis", "mdc"])
def test_candidate_columns_are_exact_under_the_approximation(request, method):
    X, y, rng = simulate_families(p=2000)
    z = rng.normal(size=N)
    options = {"method": method, "covariates": z, "y": y + z + X[:, 0]}
    exact = screen_kinship(X, **options).log_pvalues
    request.getfixturevalue("forced_approximation")
    approximate = screen_kinship(X, **options).log_pvalues
    is_small = exact < np.log(0.01)
    assert is_small.sum() > 10
    assert (approximate != exact).mean() > 0.8
    np.testing.assert_allclose(approximate[is_small], exact[is_small], rtol=1e-9)
    assert np.corrcoef(approximate, exact)[0, 1] > 0.98


@pytest.mark.parametrize(
    ("response", "kinship"), [(np.exp, K), (np.exp, np.eye(N)), (lambda y: y > 0.5, K)]
)
def test_zero_variance_ratio_equals_the_screen_without_kinship(response, kinship):
    X, _, rng = simulate_families()
    y = response(np.tile([-1, -0.3, 0.3, 1], 31) + 0.1 * rng.normal(size=N))
    actual = screen_kinship(X, y, kinship, "mdc")
    independent = screen_kinship(X, y, None, "mdc")
    assert (actual.scores == independent.scores).all()
    assert (actual.pvalues == independent.pvalues).all()
    assert "explains none of the variance" in str(actual)


@pytest.mark.parametrize("seed", range(6))
def test_latent_factors_cause_no_false_discovery(seed):
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(120, 2))
    X = factors @ rng.normal(size=(2, 1500)) / 2 + rng.normal(size=(120, 1500))
    y = factors.sum(axis=1) + X[:, 0] + rng.normal(size=120)
    assert len(screen_kinship(X, y, None, keep=ms.FDR(0.001)).selected) > 20
    assert screen_kinship(X, y, keep=ms.FDR(0.001)).selected.tolist() == [0]


@pytest.mark.parametrize("is_estimated", [True, False])
def test_summary_counts_duplicated_rows(is_estimated):
    X, y, _ = simulate_families()
    assert "identical" not in str(screen_kinship(X, y, is_estimated or K))
    rows = np.r_[:N, 3, 3, 50]
    result = screen_kinship(X[rows], y[rows], is_estimated or K[np.ix_(rows, rows)])
    assert "3 rows are identical" in " ".join(str(result).split())


@pytest.mark.parametrize("method", ["mdc", "sis"])
def test_missingness_that_depends_on_the_response_does_not_inflate_the_error_rate(method):
    _, errors, rng = simulate_families()
    z = rng.normal(size=N)
    y = z + errors
    X = 3 * z[:, None] + rng.normal(size=(N, 500))
    X[:, 0] += 2 * errors
    X[(y > 0)[:, None] & (rng.random(X.shape) < 0.8)] = np.nan
    pvalues = screen_kinship(X, y, K, method, covariates=z).pvalues
    assert pvalues[0] < 0.001
    assert np.mean(pvalues <= 0.05) < 0.07


def simulate_random_walks(seed, p):
    walks = np.random.default_rng(seed).normal(size=(100, p + 1)).cumsum(axis=0)
    return walks[:, 1:], walks[:, 0]


def test_estimated_kinship_does_not_inflate_nonlinear_tests():
    actual = [
        screen_kinship(*simulate_random_walks(seed, 150), method="mdc").pvalues
        for seed in range(20)
    ]
    assert 0.02 < np.mean(np.array(actual) < 0.05) < 0.07


def test_columns_omitted_from_the_estimate_are_calibrated(monkeypatch):
    monkeypatch.setattr(standardized, "MAX_COLUMNS", 250)
    actual = [screen_kinship(*simulate_random_walks(seed, 2000)).pvalues for seed in range(10)]
    assert 0.035 < np.mean(np.array(actual) < 0.05) < 0.065


def test_categorical_columns_and_groups_are_calibrated():
    X, y, _ = simulate_families()
    labels = pd.DataFrame(X[:, :120]).astype("category")
    assert np.mean(screen_kinship(labels, y, None).pvalues < 0.05) > 0.15
    actual = screen_kinship(labels, y + 1.5 * (X[:, 7] == 1))
    assert actual.selected[0] == 7
    assert np.mean(actual.pvalues < 0.05) < 0.1
    groups = {"feature_groups": np.arange(300) // 3, "method": "mdc"}
    assert np.mean(screen_kinship(X, y, None, **groups).pvalues < 0.05) > 0.25
    assert np.mean(screen_kinship(X, y, **groups).pvalues < 0.05) < 0.1


def test_stability_refits_each_half_sample():
    X, y, _ = simulate_families()
    frequencies = ms.stability(
        X, y + 1.5 * X[:, 3], draws=6, rng=0, kinship=True, keep=ms.FDR(0.01)
    )
    assert frequencies[3] > 0.8
    assert np.delete(frequencies, 3).sum() < 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tau": 0.5}, "`tau`"),
        ({"event": np.arange(N) % 2}, "`event`"),
        ({"iterate": True}, "`iterate`"),
        ({"keep": ms.NoiseFloor()}, "NoiseFloor"),
        ({"null": "mean", "pvalues": True}, "'mean'"),
        ({"subjects": FAMILY}, "`subjects`"),
        ({"method": "dc"}, "'dc'"),
        ({"y": np.c_[FAMILY, FAMILY**2]}, "several responses"),
        ({"X": simulate_families(p=20)[0]}, "20 columns"),
        ({"X": sparse.csc_array((20_001, 200)), "y": np.arange(20_001)}, "needs 50 columns"),
        ({"kinship": 1 - K}, "distances"),
        ({"kinship": 4 * K - 3 * np.eye(N)}, "negative eigenvalues"),
    ],
)
def test_conflict_messages_name_both_options(options, message):
    X, y, _ = simulate_families()
    with pytest.raises(InputError, match=message) as error_info:
        ms.screen(**{"X": X, "y": np.exp(y), "kinship": True} | options)
    assert "`kinship`" in str(error_info.value)


def test_infinite_value_error_names_the_location():
    X, y, _ = simulate_families()
    X = X.astype(float)
    X[3, 9] = np.inf
    with pytest.raises(InputError, match="'x9' is infinite in row 3"):
        screen_kinship(X, y)


def test_slightly_negative_eigenvalues_bound_the_ratio():
    X, _, rng = simulate_families()
    y = rng.normal(size=31)[FAMILY] + 0.01 * rng.normal(size=N)
    assert (
        5
        < screen_kinship(X, y, K - 0.02 * np.eye(N)).null_model.covariance.target_fits[0].ratio
        < 50
    )


def write_plink(directory, family=FAMILY):
    X, y, _ = simulate_families()
    properties = {"fid": (family + 1).astype(str), "pheno": y.astype(str)}
    to_bed(directory / "set.bed", X, properties=properties)
    return ms.read(directory / "set.bed")


@pytest.mark.parametrize(
    ("options", "option_name"),
    [
        ({}, None),
        ({"pvalues": True}, "kinship"),
        ({"keep": ms.FDR(0.05)}, "kinship"),
        ({"keep": ms.FDR(0.05), "kinship": False}, None),
        ({"keep": ms.FDR(0.05), "subjects": FAMILY // 2}, "subjects"),
        ({"keep": ms.FDR(0.05), "tau": 0.5}, "subjects"),
        ({"keep": ms.NoiseFloor()}, "subjects"),
        ({"pvalues": True, "method": "dc", "kinship": False}, None),
    ],
)
def test_plink_families_set_the_default_covariance(tmp_path, options, option_name):
    result = ms.screen(write_plink(tmp_path), "phenotype", **options)
    assert result.null_model.covariance.option_name == option_name
    assert ("--no-kinship" in str(result)) == (bool(option_name) and "subjects" not in options)


def test_method_without_a_family_model_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"'dc'.*--no-kinship"):
        ms.screen(write_plink(tmp_path), "phenotype", method="dc", pvalues=True)


@pytest.mark.parametrize("family", [np.arange(N), np.zeros(N, int)])
def test_plink_file_without_families_has_independent_rows(tmp_path, family):
    assert (
        screen_kinship(
            write_plink(tmp_path, family), "phenotype", None
        ).null_model.covariance.option_name
        is None
    )


def test_mouse_pvalues_agree_with_gemma(shared):
    data = ms.read(shared / "data" / "plink" / "mouse_hs1940.bed")
    result = screen_kinship(data, "phenotype", None)
    log_pvalues = result.log_pvalues
    reference = pd.read_csv(shared / "reference" / "mouse_gemma_loco.csv", index_col="name")
    assert np.log(reference["pvalue"]).corr(pd.Series(log_pvalues, data.names)) > 0.975
    assert data.annotations["chromosome"][log_pvalues.argmin()] == "17"
    # GEMMA has no factor for the resemblance of relatives that the kinship leaves in the residuals.
    (fit,) = result.null_model.covariance.target_fits
    assert 1 < fit.left_out_inflation < 1.4
    chi_squares = stats.chi2.isf(reference["pvalue"], 1) / fit.left_out_inflation
    expected_count = np.sum(chi_squares > stats.chi2.isf(5e-8, 1))
    assert np.sum(log_pvalues < np.log(5e-8)) == pytest.approx(expected_count, rel=0.1)
