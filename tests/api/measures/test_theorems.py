"""Theorems 3 to 6 of Shao and Zhang (2014), by simulation."""

import numpy as np
import pytest

import mdcscreen as ms


def test_theorem_3_the_estimates_converge(rng):
    # For x uniform on (0, 1) and y = x + noise, MDD² = 2 ∫ (u (1 - u) / 2)² du and dVar² = 2 / 45.
    mdd_sqr = 1 / 60
    truth = np.array([mdd_sqr, mdd_sqr / ((1 / 12 + 1 / 4) * np.sqrt(2 / 45))])

    def compute_relative_error(n):
        x = rng.random(n)
        y = x + rng.normal(scale=0.5, size=n)
        return np.abs([ms.mdd_sqr(x, y), ms.mdc_sqr(x, y)] / truth - 1)

    small, middle, large = (
        np.mean([compute_relative_error(n) for _ in range(20)], axis=0) for n in (50, 800, 12_800)
    )
    assert (middle < small / 2).all()
    assert (large < middle / 2).all()
    assert (large < 0.04).all()


def test_theorem_4_the_null_limit_is_a_quadratic_form_with_mean_1(rng):
    # For uniform x it is Σ 6 / (kπ)² χ²₁: six times the Cramér-von Mises limit.
    pairs = ((rng.random(200), rng.normal(size=200)) for _ in range(1000))
    statistics = np.array([ms.mdd_test(x, y, draws=1).statistic for x, y in pairs])
    assert statistics.mean() == pytest.approx(1, abs=0.08)
    for probability, quantile in (0.5, 0.11888), (0.1, 0.34730), (0.05, 0.46136):
        standard_error = np.sqrt(probability * (1 - probability) / 1000)
        assert np.mean(statistics > 6 * quantile) == pytest.approx(
            probability, abs=3 * standard_error
        )


def test_theorem_4_the_statistic_grows_with_n_under_dependence(rng):
    def compute_statistic(n):
        x = rng.normal(size=n)
        return ms.mdd_test(x, x * x + rng.normal(size=n), draws=1).statistic

    assert compute_statistic(20_000) / compute_statistic(2000) == pytest.approx(10, rel=0.3)


@pytest.mark.parametrize("tau", [None, 0.75], ids=["theorem 5", "theorem 6"])
def test_sure_screening_as_n_grows(tau, rng):
    def has_full_recall(n):
        X = rng.standard_normal((n, 500), dtype=np.float32)
        noise = rng.normal(size=n)
        y = X[:, 0] + X[:, 1] ** 2 + (2 * np.exp(X[:, 2]) * noise if tau else X[:, 2] + noise)
        return {0, 1, 2} <= set(ms.screen(X, y, tau=tau).selected)

    small, middle, large = (
        np.mean([has_full_recall(n) for _ in range(25)]) for n in (30, 100, 600)
    )
    assert small < middle < large == 1
