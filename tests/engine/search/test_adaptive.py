import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.polynomial.legendre import legvander
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm, rankdata

import mdcscreen as ms
from mdcscreen.engine.search.contrasts import CategoricalContrasts
from mdcscreen.engine.search.evidence import EFFECT_SIZE, WeightedFit
from mdcscreen.engine.search.model import ModelMember
from mdcscreen.engine.search.polynomials import CandidateColumns
from mdcscreen.errors import InputError
from mdcscreen.methods.polynomials import POLYNOMIAL_BASES
from mdcscreen.numerics.basis import Basis
from mdcscreen.numerics.block import Block
from mdcscreen.simulation import scenario
from mdcscreen.stats.covariance.kinship_matrix import DenseKinship
from mdcscreen.stats.covariance.random_effects import LowRankRandomEffects


def screen_adaptively(X, y, **options):
    return ms.screen(X, y, method="adaptive", **options)


def get_top_columns(result, count):
    return set(result.ranking[:count].tolist())


def compute_residual_sum_of_squares(design_matrix, target):
    return np.sum((target - design_matrix @ np.linalg.lstsq(design_matrix, target)[0]) ** 2)


def compute_bayes_factor(r_squared, terms, n, df_resid):
    g = EFFECT_SIZE * n / terms
    return (1 + g) ** (-terms / 2) * (1 - r_squared * g / (1 + g)) ** (-df_resid / 2)


def generate_mixed_columns(rng, n, p):
    """Normal, skewed, genotype, binary and mostly zero columns, in turn."""
    z = rng.normal(size=(n, p))
    kinds = [z, np.exp(z), np.digitize(z, [0, 1]), z > 0.3, np.maximum(z - 0.5, 0)]
    return np.choose(np.arange(p) % 5, kinds)


def compute_transforms(x, n):
    """Ranks are rounded to halves on the scale of all n rows."""
    level = rankdata(x, "dense")
    by_row = (rankdata(x) - 0.5) / len(x)
    by_value = (level - 0.5) / level.max()
    by_row, by_value = (
        np.floor(2 * n * fractions + 0.499) / (2 * n) for fractions in (by_row, by_value)
    )
    return x, norm.ppf(by_row), np.cos(np.pi * by_value)


def test_evidence_for_each_basis_matches_a_weighted_regression(rng):
    n = 90
    X = generate_mixed_columns(rng, n, 11)
    sqrt_weights = rng.uniform(0.3, 3, n)
    y = rng.normal(size=n)
    X[:, 5:][rng.random((n, 6)) < 0.2] = np.nan
    fit = WeightedFit(np.ones((n, 1)), y[:, None], sqrt_weights)
    actual = fit.compute_addition_evidence(
        CandidateColumns.from_block(Block.from_array(X))
    ).reshape(len(POLYNOMIAL_BASES), -1)
    residual = sqrt_weights * (y - np.average(y, weights=sqrt_weights**2))
    for j, column in enumerate(X.T):
        rows = ~np.isnan(column)
        for basis, evidence in zip(POLYNOMIAL_BASES, actual[:, j], strict=True):
            x = compute_transforms(column[rows], n)[basis.transform]
            terms = min(basis.degree, len(set(x)) - 1)
            design_matrix = (
                legvander(2 * (x - x.min()) / np.ptp(x) - 1, terms) * sqrt_weights[rows, None]
            )
            gain = compute_residual_sum_of_squares(
                design_matrix[:, :1], residual[rows]
            ) - compute_residual_sum_of_squares(design_matrix, residual[rows])
            expected = compute_bayes_factor(gain / (residual @ residual), terms, n, n - 1)
            assert np.exp(evidence) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("other_count", [1, 2, 5])
def test_addition_evidence_of_a_line_equals_its_retention_evidence(rng, other_count):
    n = 60
    X = rng.normal(size=(n, other_count + 1)) + rng.normal(size=(n, 1))
    y = X[:, :-1].sum(axis=1) + rng.normal(size=n)
    sqrt_weights = rng.uniform(0.5, 2, n)
    design_matrix = np.column_stack([np.ones(n), X])
    before, after = (
        compute_residual_sum_of_squares(d * sqrt_weights[:, None], y * sqrt_weights)
        for d in (design_matrix[:, :-1], design_matrix)
    )
    expected = np.log(compute_bayes_factor(1 - after / before, 1, n, n - other_count - 1))
    addition_evidence = WeightedFit(
        design_matrix[:, :-1], y[:, None], sqrt_weights
    ).compute_addition_evidence(CandidateColumns.from_block(Block.from_array(X[:, -1:])))
    retention_evidence = WeightedFit(
        design_matrix, y[:, None], sqrt_weights
    ).compute_retention_evidence(slice(-1, None))
    assert [addition_evidence[0, 0], retention_evidence] == pytest.approx([expected] * 2, rel=1e-4)


@pytest.mark.parametrize("count", [2, 7, 30])
def test_absorbed_levels_act_as_their_indicators(rng, count):
    n = 120
    codes = rng.permutation(120) % count
    X = generate_mixed_columns(rng, n, 11) + codes[:, None] % 3
    sqrt_weights = rng.uniform(0.3, 3, n)
    X[:, 5:][rng.random((n, 6)) < 0.2] = np.nan
    dense = rng.normal(size=(n, 2))
    y = (dense[:, 0] + np.sin(codes) + rng.normal(size=n))[:, None]
    absorbed = WeightedFit(
        dense, y, sqrt_weights, level_basis=Basis.from_columns(np.empty((n, 0)), codes)
    )
    explicit = WeightedFit(np.c_[dense, np.eye(count)[codes]], y, sqrt_weights)
    for get_output in (
        WeightedFit.compute_loo_residuals,
        lambda fit: fit.compute_addition_evidence(CandidateColumns.from_block(Block.from_array(X))),
        lambda fit: fit.compute_retention_evidence(slice(0, 1)),
        lambda fit: fit.compute_categorical_evidence(
            CategoricalContrasts(1.0 * (codes % 2 + 2 * (dense[:, 1] > 0)))
        ),
    ):
        assert_allclose(get_output(absorbed), get_output(explicit), rtol=1e-5, atol=1e-5)


def test_nonlinear_dispersion_and_masked_effects_are_found_and_labeled(rng):
    X = rng.normal(size=(300, 1000))
    X[:, 3] = (X[:, 0] + X[:, 3]) / np.sqrt(2)
    noise = np.exp(0.7 * X[:, 2]) * rng.normal(size=300)
    y = 4 * X[:, 0] + 2 * X[:, 1] ** 2 - 2 * np.sqrt(2) * X[:, 3] + noise
    result = screen_adaptively(X, y)
    assert get_top_columns(result, 4) == {0, 1, 2, 3}
    assert [result.reasons[j] for j in range(4)] == [
        "location, alone",
        "location, alone",
        "spread, given others",
        "location, given others",
    ]
    assert list(result.reasons) == result.selected.tolist()


@pytest.mark.parametrize("seed", range(3))
def test_strong_heteroscedasticity_gives_no_noise_column_a_high_score(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 2000))
    y = 4 * X[:, 0] + 2 * X[:, 1] ** 2 + np.exp(X[:, 2]) * rng.normal(size=300)
    assert screen_adaptively(X, y).scores[3:].max() < 8


def test_a_dispersion_only_effect_is_reported_as_such(rng):
    X = rng.normal(size=(200, 300))
    assert (
        screen_adaptively(X, np.exp(X[:, 7]) * rng.normal(size=200)).reasons[7] == "spread, alone"
    )


def test_a_proxy_is_removed_once_its_components_are_members(rng):
    X = rng.normal(size=(200, 500))
    X[:, 9] += X[:, :4].sum(axis=1)
    y = X[:, :4].sum(axis=1) + 0.3 * rng.normal(size=200)
    assert ms.screen(X, y).ranking[0] == 9
    scores = screen_adaptively(X, y).scores
    assert scores[9] < 1 < 10 < scores[:4].min()


@pytest.mark.parametrize(("name", "most"), [("2a", 5), ("4a", 11), ("hwh1a", 5), ("hwh1c", 5)])
def test_minimum_model_size_is_small_in_published_scenarios(name, most):
    model = scenario(name, p=500)
    sizes = [
        np.argsort(screen_adaptively(*model.sample(seed)).ranking)[list(model.active)].max() + 1
        for seed in range(5)
    ]
    assert np.median(sizes) <= most


RESPONSES = {
    "numbers": lambda signal, rng: {"y": signal},
    "skewed": lambda signal, rng: {"y": np.exp(2 * signal)},
    "counts": lambda signal, rng: {"y": rng.poisson(np.exp(signal / 2))},
    "mostly zero": lambda signal, rng: {"y": np.maximum(signal - 1, 0)},
    "outliers": lambda signal, rng: {"y": np.where(rng.random(len(signal)) < 0.05, 1e9, signal)},
    "binary": lambda signal, rng: {"y": 1.0 * (signal > 0)},
    "classes": lambda signal, rng: {"y": np.array(list("bca"))[np.digitize(signal, [-1, 1])]},
    "several": lambda signal, rng: {"y": np.column_stack([rng.normal(size=len(signal)), signal])},
    "censored": lambda signal, rng: {"y": np.exp(-signal), "event": rng.random(len(signal)) < 0.7},
    "covariates": lambda signal, rng: {
        "y": signal,
        "covariates": rng.integers(3, size=len(signal)),
    },
}


def screen_in_two_orders(rng, kind, missing):
    n = 250
    p = 300
    X = generate_mixed_columns(rng, n, p)
    active = X[:, [0, 2, 3]]
    signal = ((active - active.mean(axis=0)) / active.std(axis=0)).sum(axis=1)
    variables = RESPONSES[kind](signal + 0.5 * rng.normal(size=n), rng)
    X[rng.random((n, p)) < missing] = np.nan
    result = screen_adaptively(X, **variables)
    rows = rng.permutation(n)
    columns = rng.permutation(p)
    permuted = screen_adaptively(
        X[rows][:, columns], **{key: v[rows] for key, v in variables.items()}
    )
    assert_allclose(permuted.scores, result.scores[columns], rtol=1e-9)
    return result


@pytest.mark.parametrize("missing", [0, 0.05])
@pytest.mark.parametrize("kind", RESPONSES)
def test_every_response_type_is_supported_and_order_invariant(rng, kind, missing):
    assert get_top_columns(screen_in_two_orders(rng, kind, missing), 3) == {0, 2, 3}


@pytest.mark.parametrize(("kind", "seed"), [("skewed", 1), ("skewed", 17), ("outliers", 16)])
def test_order_changes_no_score_where_the_fits_magnify_rounding(kind, seed):
    assert get_top_columns(screen_in_two_orders(np.random.default_rng(seed), kind, 0.05), 5) >= {
        0,
        2,
        3,
    }


@pytest.mark.parametrize("options", [{"method": "adaptive"}, {"iterate": True}], ids=str)
@pytest.mark.parametrize("kind", ["numbers", "skewed", "counts", "binary", "covariates", "several"])
def test_negating_the_response_changes_no_score(rng, kind, options):
    """With an even number of rows, the two middle values of y exchange their ranks."""
    X = generate_mixed_columns(rng, 100, 200)
    variables = RESPONSES[kind](X[:, 0] + X[:, 5] ** 2 / 2 + rng.normal(size=100), rng)
    y = variables.pop("y")
    expected = ms.screen(X, y, **variables, **options)
    negated = ms.screen(X, -y, **variables, **options)
    assert_allclose(negated.scores, expected.scores, rtol=1e-6)
    assert_array_equal(negated.selected, expected.selected)


def test_negating_a_target_merges_the_same_levels(rng):
    contrasts = CategoricalContrasts(np.arange(400.0) % 80)
    targets = rng.normal(size=(400, 2))
    indicators = contrasts.build_indicators(targets)
    negated = contrasts.build_indicators(-targets)
    assert_array_equal(negated @ negated.T, indicators @ indicators.T)


def test_no_member_gets_the_same_basis_twice(monkeypatch):
    rng = np.random.default_rng(0)
    added = []
    add = ModelMember.add_basis
    X = rng.lognormal(size=(2000, 20))
    y = np.log(X[:, 0]) ** 2 + rng.normal(size=2000)
    X[X < 0.2] = np.nan  # missing where the effect is largest, so lack of fit persists

    def record_basis(member, aspect, basis):
        added.append((member, aspect, basis))
        add(member, aspect, basis)

    monkeypatch.setattr(ModelMember, "add_basis", record_basis)
    assert screen_adaptively(X, y).ranking[0] == 0
    assert len(set(added)) == len(added) > 1


@pytest.fixture
def counts(rng):
    X = rng.poisson(0.7, size=(120, 150)).astype(float)
    return X, X[:, 3] - X[:, 4] + rng.integers(3, size=120)


@pytest.mark.parametrize(
    "change",
    [
        lambda X, y: (X + 1e8, y + 3e9),
        lambda X, y: (X * 1e-150, y * 1e150),
        lambda X, y: (X * 1e150, y * 1e-150),
        lambda X, y: (-X, -y),
        lambda X, y: (X.astype(np.int8), y.astype(np.int8)),
        lambda X, y: (np.asfortranarray(X).astype(">f4"), y),
        lambda X, y: (scipy.sparse.csr_array(X), y),
    ],
)
def test_units_and_storage_change_no_score(counts, change):
    assert_allclose(
        screen_adaptively(*change(*counts)).scores, screen_adaptively(*counts).scores, rtol=1e-5
    )


def test_the_names_of_classes_change_no_score(counts):
    X, y = counts
    codes = np.digitize(y, [0.5, 1.5])
    first, second = (
        screen_adaptively(X, np.array(list(names))[codes]).scores for names in ("abc", "cab")
    )
    assert_allclose(first, second, rtol=1e-6)


def test_strong_categorical_evidence_equals_that_of_a_saturated_polynomial(rng):
    codes = np.where(rng.random(80) < 0.1, np.nan, rng.integers(6, size=80))
    fit = WeightedFit(
        np.ones((80, 1)),
        rng.normal(size=(80, 2)) + (codes == 2)[:, None] * 3,
        rng.uniform(0.5, 2, 80),
    )
    curve = fit.compute_addition_evidence(
        CandidateColumns.from_block(Block.from_array(codes[:, None]))
    )[-1, 0]
    assert fit.compute_categorical_evidence(CategoricalContrasts(codes)) == pytest.approx(
        curve, rel=1e-5
    )


def test_categorical_evidence_is_exact_given_correlated_terms(rng):
    n = 90
    sqrt_weights = rng.uniform(0.5, 2, 90)
    codes = rng.integers(5, size=n)
    design_matrix = np.column_stack([np.ones(n), codes + rng.normal(size=n), codes == 1])
    y = 3 * np.sin(2 * codes) + rng.normal(size=n)
    both = np.column_stack([design_matrix, np.eye(5)[codes]])
    before, after = (
        compute_residual_sum_of_squares(d * sqrt_weights[:, None], y * sqrt_weights)
        for d in (design_matrix, both)
    )
    actual = WeightedFit(design_matrix, y[:, None], sqrt_weights).compute_categorical_evidence(
        CategoricalContrasts(1.0 * codes)
    )
    assert actual == pytest.approx(
        np.log(compute_bayes_factor(1 - after / before, 3, n, n - 3)), rel=1e-5
    )


def test_categorical_columns_are_scored_conditionally_and_independently_of_their_labels(
    counts, rng
):
    X, y = counts
    codes = rng.integers(4, size=120)
    y = y + 4 * X[:, 3] + (codes % 2)
    first, second = (
        screen_adaptively(
            pd.DataFrame(X).assign(id=[f"s{i}" for i in range(120)], site=labels[codes]), y
        )
        for labels in (np.array(list("abcd")), np.array(list("bdca")))
    )
    assert_allclose(first.scores, second.scores, rtol=1e-6)
    assert get_top_columns(first, 3) == {3, 4, 151}
    assert (first.reasons[151], first.scores[150]) == ("location, given others", 0)


def test_threads_and_a_file_on_disk_change_nothing(rng, tmp_path):
    X = rng.normal(size=(100, 12_000))
    y = X[:, 5] + X[:, -1] ** 2 + rng.normal(size=100)
    np.save(tmp_path / "X.npy", X)
    on_disk = screen_adaptively(np.load(tmp_path / "X.npy", mmap_mode="r"), y, n_jobs=3)
    assert_array_equal(on_disk.scores, screen_adaptively(X, y, n_jobs=1).scores)


def test_copies_share_a_score_and_constants_get_none(counts):
    X, y = counts
    X[:, 140], X[:, 141], X[:, 0], X[4:, 1] = X[:, 3], X[:, 20], 0.1, np.nan
    result = screen_adaptively(X, y, keep=150)
    assert_array_equal(result.scores[[140, 141, 0, 1]], [*result.scores[[3, 20]], 0, 0])
    assert len(result.selected) == 148
    assert not len(screen_adaptively(np.ones((120, 3)), y).selected)


def test_an_exact_fit_leaves_nothing_to_explain(rng):
    X = rng.normal(size=(100, 200))
    scores = screen_adaptively(X, X[:, 0] - 2 * X[:, 1]).scores
    assert scores[2:].max() < 1 < 10 < scores[:2].min()


def test_refining_a_strong_curve_does_not_lower_its_evidence(rng):
    X = rng.normal(size=(50, 1000))
    assert screen_adaptively(X, np.exp(5 * X[:, 4])).scores[4] > 30


def test_infinity_is_refused_with_its_location(counts):
    X, y = counts
    X[5, 17] = -np.inf
    with pytest.raises(InputError, match=r"'x17' is infinite in row 5"):
        screen_adaptively(X, y)


@pytest.mark.parametrize("option", [{"pvalues": True}, {"keep": ms.NoiseFloor()}, {"tau": 0.5}])
def test_unsupported_options_are_refused(counts, option):
    with pytest.raises(InputError, match="'adaptive' cannot be used with"):
        screen_adaptively(*counts, **option)


def test_covariates_explain_their_proxies_but_not_a_true_neighbor(rng):
    X = rng.normal(size=(200, 400))
    z = rng.normal(size=200)
    X[:, 0], X[:, 1] = z**2 + 0.5 * X[:, 0], 0.9 * z + 0.44 * X[:, 1]
    y = 2 * z**2 + 2 * X[:, 1] + rng.normal(size=200)
    assert 0 in ms.screen(X, y).selected
    result = screen_adaptively(X, y, covariates=z)
    assert result.ranking[0] == 1
    assert result.scores[0] < 0.01


def test_noise_favors_no_kind_of_column(rng):
    selected = []
    for _ in range(20):
        X = generate_mixed_columns(rng, 100, 600)
        X[:, 300:][rng.random((100, 300)) < 0.4] = np.nan
        selected.extend(screen_adaptively(X, rng.exponential(size=100), keep=30).selected)
    assert np.mean(np.array(selected) >= 300) == pytest.approx(0.5, abs=0.1)
    assert np.bincount(np.array(selected) % 5).max() < 1.4 * len(selected) / 5


def test_noise_with_many_labels_is_not_favored(rng):
    labels = pd.DataFrame(rng.integers(24, size=(100, 40))).add_prefix("c").astype("category")
    table = labels.join(pd.DataFrame(rng.normal(size=(100, 160))).add_prefix("x"))
    selected = [screen_adaptively(table, rng.normal(size=100), keep=10).selected for _ in range(30)]
    assert 0.1 < np.mean(np.array(selected) < 40) < 0.2 * 1.3


def test_a_tall_table_needs_no_matrix_of_pairs(rng):
    X = rng.normal(size=(25_000, 4))
    assert screen_adaptively(X, 0.1 * np.abs(X[:, 2]) + rng.normal(size=25_000)).ranking[0] == 2


@given(st.data(), st.integers(5, 12), st.integers(1, 9))
def test_tiny_tables_get_finite_scores(data, n, p):
    cells = st.sampled_from([0, 1, 2, -1.5, 1e-9, 1e12])
    X = data.draw(arrays(float, (n, p), elements=cells | st.just(np.nan), fill=st.nothing()))
    y = data.draw(arrays(float, n, elements=cells, fill=st.nothing()).filter(np.ptp))
    scores = screen_adaptively(X, y).scores
    usable = [len(x) >= 5 and np.ptp(x) > 0 for x in (column[column == column] for column in X.T)]
    assert np.isfinite(scores).all()
    assert_array_equal(scores > 0, usable)


@pytest.mark.parametrize("kind", ["kinship", "subjects"])
def test_random_effects_give_generalized_least_squares(rng, kind):
    n = 60
    subjects = np.arange(60) % 12
    loadings = np.eye(12)[subjects] if kind == "subjects" else rng.normal(size=(n, 12))
    K = loadings @ loadings.T
    if kind == "subjects":
        random_effects = LowRankRandomEffects.from_subjects(subjects)
    else:
        random_effects = LowRankRandomEffects.from_kinship(DenseKinship(K))
        K = K * DenseKinship(K).scale
    x = rng.normal(size=n)
    design_matrix = np.column_stack([np.ones(n), rng.normal(size=n)])
    y = x + loadings @ rng.normal(size=12) + rng.normal(size=n)
    random_effects = random_effects.fit_ratio(design_matrix, y[:, None])
    assert random_effects.ratio > 0.2
    inverse = np.linalg.inv(np.eye(n) + random_effects.ratio * K)
    P = inverse - inverse @ design_matrix @ np.linalg.solve(
        design_matrix.T @ inverse @ design_matrix, design_matrix.T @ inverse
    )
    fit = WeightedFit(design_matrix, y[:, None], np.ones(n), random_effects)
    assert_allclose(fit.compute_loo_residuals(), P @ y / P.diagonal(), atol=1e-6)
    variance = x @ P @ x * (y @ P @ y)
    if kind == "subjects":
        robust = np.square(np.bincount(subjects, (x - x.mean()) * (P @ y))).sum() * (n - 2)
        variance = max(variance, robust)
    expected = np.log(compute_bayes_factor((x @ P @ y) ** 2 / variance, 1, n, n - 2))
    actual = fit.compute_addition_evidence(
        CandidateColumns.from_block(Block.from_array(x[:, None]))
    )[0, 0]
    assert actual == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("response", ["one a subject", "treated"])
def test_evidence_counts_subjects(rng, response):
    """Each subject has its own level in each column, and its own reaction to the treatment."""
    subject = np.arange(1800) // 30
    treated = np.arange(1800) % 2
    levels, reactions = rng.normal(size=(2, 60, 40))
    y = (subject % 2 if response == "one a subject" else treated).astype(bool)
    X = levels[subject] + reactions[subject] * treated[:, None] + rng.normal(size=(1800, 40))
    X[:, 0] += 3 * y
    site = np.where(
        treated, rng.choice(list("abc"), 60)[subject], rng.choice(list("abc"), 60)[subject]
    )
    table = pd.DataFrame(X).assign(site=site)
    assert np.sum(screen_adaptively(table, y).scores[1:] > 3) > 3
    scores = screen_adaptively(table, y, subjects=subject).scores
    assert scores[1:].max() < 3 < scores[0]
    assert ms.screen(table, y, subjects=subject, iterate=True).ranking[0] == 0


def test_kinship_separates_causes_from_columns_that_share_their_factors(rng):
    factors = rng.normal(size=(120, 30))
    X = factors @ rng.normal(size=(30, 800)) / 4 + rng.normal(size=(120, 800))
    y = X[:, 0] + np.abs(X[:, 1]) * 1.5 + factors.sum(axis=1) / 2 + 0.5 * rng.normal(size=120)
    result = screen_adaptively(X, y, kinship=True)
    rows = rng.permutation(120)
    assert get_top_columns(result, 2) == {0, 1}
    assert result.scores[2:].max() < 5
    assert_allclose(
        screen_adaptively(X[rows], y[rows], kinship=True).scores, result.scores, 1e-2, 1e-3
    )


def test_kinship_that_explains_nothing_changes_nothing(rng):
    X = rng.normal(size=(100, 50))
    pair = np.arange(100) // 2
    y = X[:, 0] + 3 * rng.normal(size=50)[pair] * (-1) ** np.arange(100)
    related = screen_adaptively(X, y, kinship=1.0 * (pair[:, None] == pair))
    assert_array_equal(related.scores, screen_adaptively(X, y).scores)
