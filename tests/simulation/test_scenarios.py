import tracemalloc

import numpy as np
import pytest
from scipy import stats

from mdcscreen.errors import InputError
from mdcscreen.simulation import SCENARIOS, Model, autoregressive, equicorrelated, scenario


def compute_additive_mean(x, first, weights):
    a, b, c, d = (x[first + k] for k in range(4))
    sin = np.sin(2 * np.pi * d)
    cos = np.cos(2 * np.pi * d)
    return (
        weights[0] * a
        + weights[1] * (2 * b - 1) ** 2
        + weights[2] * np.sin(2 * np.pi * c) / (2 - np.sin(2 * np.pi * c))
        + weights[3] * (0.1 * sin + 0.2 * cos + 0.3 * sin**2 + 0.4 * cos**3 + 0.5 * sin**3)
    )


def compute_mean_and_scale(name, x):
    """The formulas as the paper writes them, with x[1] the first column."""
    four_term_model = compute_additive_mean(x, 1, [5, 3, 4, 6]), np.sqrt(1.74)
    twelve_term_mean = (
        compute_additive_mean(x, 1, [1] * 4)
        + compute_additive_mean(x, 5, [1.5] * 4)
        + compute_additive_mean(x, 9, [2] * 4)
    )
    tail = 0.4 * x[4] + 0.2 * x[5]
    scale = np.exp(x[20] + x[21] + x[22])
    wide_scale = np.exp(x[1] + x[2] + sum(x[j] for j in range(18, 31))) / 10
    return {
        "1": (5 * x[1] + 5 * x[2] + 5 * x[3], 1),
        "2a": four_term_model,
        "2b": (twelve_term_mean, np.sqrt(0.5184)),
        "4a": (x[1] + 0.8 * x[2] + 0.6 * x[3] + tail, scale),
        "4b": (x[1] + 0.8 * np.sin(abs(x[2])) + 0.6 * np.exp(abs(x[3])) + tail, scale),
        "4c": (x[1] * x[2] + 0.6 * x[3] + tail, scale),
        "hwh1a": four_term_model,
        "hwh1b": four_term_model,
        "hwh1c": four_term_model,
        "hwh2": (2 * (x[1] + 0.8 * x[2] + 0.6 * x[3] + tail), scale),
        "hwh3a": (2 * (x[1] ** 2 + x[2] ** 2), wide_scale),
        "hwh3b": (2 * ((x[1] + 1) ** 2 + (x[2] + 2) ** 2), wide_scale),
    }[name]


@pytest.mark.parametrize("name", SCENARIOS)
def test_standardized_residuals_have_the_stated_distribution(name):
    X, y = scenario(name, n=20_000, p=30).sample(1)
    mean, scale = compute_mean_and_scale(name, dict(enumerate(X.T, 1)))
    assert stats.kstest((y - mean) / scale, "cauchy" if name == "hwh1c" else "norm").pvalue > 1e-3


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_active_columns_are_those_in_the_formula(name, rng):
    x = dict(enumerate(rng.random(30), 1))
    before = np.array(compute_mean_and_scale(name, x))
    is_changed = np.array([compute_mean_and_scale(name, x | {j: x[j] + 0.1}) != before for j in x])
    model = scenario(name)
    for tau in (None, 0.75, (0.5, 0.75)):
        assert model.active_at(tau).tolist() == np.flatnonzero(is_changed.any(axis=1)).tolist()
    assert model.active_at(0.5).tolist() == np.flatnonzero(is_changed[:, 0]).tolist()


@pytest.mark.parametrize(
    ("name", "first_row"),
    [
        ("1", [1, 0.5, 0.5]),
        ("2b", [1, 0, 0]),
        ("4c", [1, 0.8, 0.64]),
        ("hwh1a", [1, 0, 0]),
        ("hwh1c", [1, 0.8, 0.64]),
        ("hwh2", [1, 0.8, 0.64]),
        ("hwh3b", [1, 0.8, 0.64]),
    ],
)
def test_default_correlations(name, first_row):
    X, _ = scenario(name, n=20_000, p=30).sample(2)
    np.testing.assert_allclose(np.corrcoef(X[:, :3].T)[0], first_row, atol=0.03)


def test_c_multiplies_the_whole_mean_and_snr_sets_the_coefficient():
    (X, weak), (_, strong) = (scenario("4b", n=9, p=30, c=c).sample(0) for c in (0.5, 2))
    mean, _ = compute_mean_and_scale("4b", dict(enumerate(X.T, 1)))
    np.testing.assert_allclose(strong - weak, 1.5 * mean)
    (X, weak), (_, strong) = (scenario("1", p=3, snr=snr).sample(0) for snr in (1, 27))
    np.testing.assert_allclose(strong - weak, (3 - 3**-0.5) * X.sum(axis=1))


@pytest.mark.parametrize("rho", [-0.6, 0, 0.8])
def test_the_recursion_is_the_cholesky_factor(rho):
    covariance = rho ** abs(np.subtract.outer(range(7), range(7)))
    expected = np.random.default_rng(3).standard_normal((5, 7)) @ np.linalg.cholesky(covariance).T
    np.testing.assert_allclose(autoregressive(5, 7, rho, rng=3), expected)


def test_equal_correlations():
    covariance = np.cov(equicorrelated(50_000, 4, 0.3, rng=0).T)
    np.testing.assert_allclose(covariance, 0.3 + 0.7 * np.eye(4), atol=0.02)


@pytest.mark.parametrize("name", ["1", "2a", "hwh3a"])
def test_drawing_needs_little_more_memory_than_the_data(name):
    scenario(name, p=30).sample(0)
    tracemalloc.start()
    X, _ = scenario(name, n=10, p=100_000).sample(0)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.2 * X.nbytes


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("3", {}, "no scenario named '3'"),
        ("2a", {"rho": 0.5}, "2a has no `rho`"),
        ("4a", {"snr": 2}, "4a has no `snr`"),
        ("4a", {"p": 21}, "`p` must be an integer, at least 22"),
        ("1", {"n": 4}, "`n` must be"),
        ("1", {"n": 50.5}, "`n` must be"),
        ("1", {"rho": -0.1}, "`rho` must be at least 0"),
        ("4a", {"rho": 1}, "`rho` must be above -1"),
        ("4a", {"rho": "high"}, "`rho` must be a number"),
        ("4a", {"c": 0}, "`c` must be a positive"),
        ("1", {"snr": np.nan}, "`snr` must be a positive"),
    ],
)
def test_bad_parameters(name, parameters, message):
    with pytest.raises(InputError, match=message):
        scenario(name, **parameters).sample(0)


@pytest.mark.parametrize("active", [[], [-1], ["X1"], [True, False], [0.5], 3])
def test_active_columns_must_be_indices(active):
    with pytest.raises(InputError, match="by index"):
        Model(lambda rng: None, active)
