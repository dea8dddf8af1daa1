from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from naive_splines import (
    RESPONSES,
    build_linear_basis,
    compute_check_loss,
    compute_qasis,
    fit_quantile_spline,
    generate_difficult_columns,
    measure_incomplete_enrichment,
)

import mdcscreen as ms
from mdcscreen.errors import InputError
from mdcscreen.methods import qasis
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.simplex import ANCHOR_Y, allocate_simplex_workspace


def compute_scores(X, y, tau=0.75):
    return ms.screen(X, y, method="qasis", tau=tau).scores


def assert_minimum_loss(x, y, tau):
    """Read the solver's fit from its workspace, and compare its loss with that of SciPy's."""
    n = len(x)
    workspace = allocate_simplex_workspace(len(x))
    centered = y - np.quantile(y, tau)
    y_scale = np.median(np.abs(centered[centered != 0]))
    target = qasis.QuantileTarget(centered / y_scale, np.argsort(y), tau)
    scores = np.zeros((1, 8))
    assert qasis._fit_columns(
        Block.from_array(x[:, None]).sorted_tiles, target, workspace, scores, 200
    )
    fit = np.empty(n)
    fit[np.argsort(x)] = y_scale * workspace.cardinals[:, ANCHOR_Y] @ workspace.hats[:, :n]

    basis = build_linear_basis(x)
    reference_fit = fit_quantile_spline(x, centered, tau)
    in_span = basis @ np.linalg.lstsq(basis, fit)[0]
    np.testing.assert_allclose(fit, in_span, atol=1e-9 * np.abs(fit).max())
    min_loss = compute_check_loss(centered - reference_fit, tau)
    assert compute_check_loss(centered - fit, tau) <= min_loss * (1 + 1e-12) + 1e-11 * y_scale
    score = scores[0, 0] * y_scale**2
    assert score == pytest.approx(np.mean(fit**2), rel=1e-9)
    return score, np.mean(reference_fit**2)


def assert_matches_where_unique(scores, expected):
    is_unique = expected.notna()
    np.testing.assert_allclose(scores[is_unique], expected[is_unique], rtol=1e-9)


def test_matches_r(reference):
    data, expected = (pd.read_csv(reference / name) for name in ("small.csv", "small_scores.csv"))
    assert_matches_where_unique(
        compute_scores(data[expected["name"]], data["y"]), expected["qasis_75"]
    )


def test_matches_r_on_cardio(shared):
    data = pd.read_csv(shared / "data/cardio.csv")
    expected = pd.read_csv(shared / "reference/cardio_scores.csv")["qasis_75"]
    assert_matches_where_unique(compute_scores(data.iloc[:, 1:], data["Ro1"]), expected)


@pytest.mark.parametrize("response", RESPONSES)
@pytest.mark.parametrize(("n", "tau"), [(9, 0.5), (32, 0.75), (200, 0.5), (601, 0.05)])
def test_reaches_the_minimum_loss(rng, response, n, tau):
    y = RESPONSES[response](rng, n)
    for x in generate_difficult_columns(rng, n).T:
        assert_minimum_loss(x, y, tau)


@given(
    st.lists(st.tuples(st.integers(-4, 4), st.integers(-3, 3)), min_size=3, max_size=40),
    st.sampled_from([0.1, 0.25, 0.5, 2 / 3]),
)
def test_returns_the_optimal_fit_with_the_minimum_score(pairs, tau):
    score, reference_score = assert_minimum_loss(*np.array([(0, 0), (1, 1), *pairs], float).T, tau)
    assert score <= reference_score + 1e-9


def test_each_genotype_uses_its_median_nearest_to_the_overall_median(rng):
    x = np.arange(60) % 3
    y = rng.normal(size=60)
    middle_values = np.sort(y.reshape(20, 3), axis=0)[9:11] - np.median(y)
    assert compute_scores(x[:, None], y, 0.5)[0] == pytest.approx(
        np.mean(np.clip(0, *middle_values) ** 2)
    )


def test_thirds_that_differ_only_by_rounding_count_as_three_values(rng):
    x = np.arange(63.0) % 3
    y = rng.normal(size=63)
    perturbed = x[:, None] + 1e-13 * rng.normal(size=(63, 50))
    np.testing.assert_array_less(compute_scores(perturbed, y, 0.5), np.ptp(y) ** 2)
    np.testing.assert_allclose(
        compute_scores(perturbed, y, 0.5), compute_scores(-perturbed, y, 0.5), rtol=1e-6
    )


@pytest.mark.parametrize("response", RESPONSES)
def test_scores_are_invariant_to_row_order_sign_and_scale(rng, response):
    X = np.round(8 * generate_difficult_columns(rng, 120))
    y = RESPONSES[response](rng, 120)
    order = rng.permutation(120)
    expected = compute_scores(X, y, 0.5)
    np.testing.assert_array_equal(compute_scores(X[order], y[order], 0.5), expected)
    for arguments in [(-X, y), (X, -y), (X + 1e8, y), (X * 1e150, y), (X * 1e-150, y)]:
        np.testing.assert_allclose(compute_scores(*arguments, 0.5), expected, rtol=1e-8, atol=1e-20)


def test_scores_are_in_squared_units_of_y(rng):
    X = rng.normal(size=(50, 20))
    y = rng.integers(0, 999, 50) * 1.0
    for offset, factor in [(1000, 1), (3e9, 1), (0, 1e100), (0, 1e-100)]:
        np.testing.assert_allclose(
            compute_scores(X, y * factor + offset), compute_scores(X, y) * factor**2, 1e-10
        )
    with pytest.raises(InputError, match="rescale the response"):
        compute_scores(X, y * 1e-170)


@pytest.mark.parametrize("outlier", [1e12, -1e12, 1e300, -1e300])
def test_one_huge_value_of_x(rng, outlier):
    x, y = rng.normal(size=(2, 101))
    expected = compute_qasis(np.r_[np.sign(outlier) * 1e6, x[1:]], y, 0.75)
    assert compute_scores(np.r_[outlier, x[1:]][:, None], y)[0] == pytest.approx(expected, rel=1e-4)


def test_heavy_ties_in_long_columns_take_few_steps(rng, monkeypatch):
    monkeypatch.setattr(qasis, "MAX_SIMPLEX_STEPS", 80)
    X = generate_difficult_columns(rng, 30_000)
    np.testing.assert_array_less(
        compute_scores(X[:, 3:10], rng.integers(0, 3, len(X)) * 1.0, 0.5), 1e-20
    )
    assert compute_scores(X, np.round(X[:, 0] + rng.normal(size=len(X))))[0] > 0.5


def test_a_fit_that_does_not_converge_raises(rng, monkeypatch):
    monkeypatch.setattr(qasis, "MAX_SIMPLEX_STEPS", 2)
    with pytest.raises(ArithmeticError, match="did not converge"):
        compute_scores(rng.normal(size=(50, 3)), rng.normal(size=50))


def test_a_few_missing_values_barely_change_a_signal(rng):
    X = rng.normal(size=(401, 3))
    y = X[:, 0] + rng.normal(size=401)
    X[:10, 0] = np.nan
    X[:, 1] = np.nan
    X[4:, 2] = np.nan
    shrunk = compute_qasis(X[10:, 0], y[10:], 0.75) * 391 / 401
    scores = compute_scores(X, y)
    assert scores[0] == pytest.approx(shrunk, rel=0.15)
    assert not scores[1:].any()


def test_row_order_and_informative_missingness_add_no_signal(rng):
    X = np.round(8 * generate_difficult_columns(rng, 300))
    y = rng.poisson(30, 300) * 1.0
    X[rng.random(X.shape) < np.linspace(0, 0.99, X.shape[1])] = np.nan
    X[y < 30, 0] = np.nan
    order = rng.permutation(300)
    np.testing.assert_array_equal(compute_scores(X[order], y[order]), compute_scores(X, y))
    assert compute_scores(X, y, 0.5)[0] < 0.15 * y.var()


NOISE = {
    "normal": lambda rng, n: rng.normal(size=n),
    "lognormal": lambda rng, n: rng.lognormal(0, 1.5, n),
    "t": lambda rng, n: rng.standard_t(3, n),
    "small counts": lambda rng, n: rng.poisson(2, n) * 1.0,
    "larger counts": lambda rng, n: rng.poisson(10, n) * 1.0,
    "overdispersed": lambda rng, n: rng.negative_binomial(1, 0.2, n) * 1.0,
    "zero-inflated": lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.6),
    "five grades": lambda rng, n: rng.integers(1, 6, n) * 1.0,
}
COLUMNS = {"normal": lambda z: z, "skewed": np.exp, "genotype": lambda z: (z > 0) + 1.0 * (z > 1)}


@pytest.mark.parametrize(
    ("noise", "tau", "columns", "missing_rate"),
    [
        ("normal", 0.75, "normal", 0.6),
        ("lognormal", 0.75, "normal", 0.2),
        ("lognormal", 0.75, "normal", 0.6),
        ("t", 0.9, "skewed", 0.4),
        ("small counts", 0.5, "normal", 0.3),
        ("small counts", 0.5, "normal", 0.6),
        ("small counts", 0.75, "genotype", 0.6),
        ("larger counts", 0.25, "normal", 0.8),
        ("overdispersed", 0.75, "skewed", 0.6),
        ("zero-inflated", 0.5, "genotype", 0.4),
        ("five grades", 0.5, "normal", 0.6),
    ],
)
def test_missing_values_do_not_bias_the_ranking(rng, noise, tau, columns, missing_rate):
    scorer = partial(compute_scores, tau=tau)
    draw_y = partial(NOISE[noise], rng)
    assert (
        0.7
        < measure_incomplete_enrichment(scorer, draw_y, missing_rate, rng, COLUMNS[columns])
        < 1.5
    )
