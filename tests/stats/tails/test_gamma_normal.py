"""The gamma-normal tail, against distributions that are known exactly."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import mdcscreen as ms
from mdcscreen.stats.tails.gamma_normal import GammaNormalDistribution


def approximate_chi_square_mixture(weights):
    """Approximate the distribution of Σ λ χ²₁."""
    return GammaNormalDistribution.from_eigenvalue_power_sums(
        *(np.sum(np.array(weights, float) ** k) for k in (1, 2, 3, 4))
    )


@pytest.mark.parametrize("df", [1, 4, 50])
def test_chi_square_tails_down_to_1e_30(df):
    probabilities = np.array([0.9, 0.5, 0.05, 1e-4, 1e-8, 1e-30])
    actual = approximate_chi_square_mixture([1] * df).compute_log_sf(
        special.chdtri(df, probabilities)
    )
    assert_allclose(np.exp(actual), probabilities, rtol=0.1)


@pytest.mark.parametrize(("small", "count"), [(0.25, 2), (0.1, 100)])
@pytest.mark.parametrize(("excess", "factor"), [(3, 1.1), (15, 1.4), (35, 3)])
def test_one_large_weight_matches_numerical_integration(small, count, excess, factor):
    value = 1 + small * count + excess

    def compute_integrand(z):
        return 2 * np.exp(-z * z / 2) * special.chdtrc(count, max(value - z * z, 0) / small)

    exact = integrate.quad(compute_integrand, 0, 12, epsabs=0)[0] / np.sqrt(2 * np.pi)
    actual = np.exp(
        approximate_chi_square_mixture([1] + [small] * count).compute_log_sf(np.array([value]))
    )
    assert 1 / factor < actual[0] / exact < factor


@pytest.mark.parametrize("weights", [[1], [1, 0.25, 0.1], [1] + [0.1] * 100, [1] * 5000])
def test_log_sf_is_monotone_and_finite(weights):
    log_tails = approximate_chi_square_mixture(weights).compute_log_sf(
        np.geomspace(1e-3, 1e7, 5000)
    )
    assert np.isfinite(log_tails).all()
    assert log_tails[0] > -0.1
    assert (np.diff(log_tails) <= 1e-12).all()
    assert log_tails[-1] < -1e6


@pytest.mark.parametrize("skewness", [0.0, 0.5, 3.0, 1e9, np.inf, np.nan])
def test_the_gamma_normal_tail_is_1_far_below_the_mean(skewness):
    distribution = GammaNormalDistribution(
        np.zeros(1), np.ones(1), np.array([skewness]), np.array([0.5])
    )
    assert distribution.compute_log_sf(-np.geomspace(9, 1e300, 200)) == pytest.approx(0, abs=1e-17)


@pytest.mark.parametrize("shape", [0.5, 3, 200])
def test_pure_gamma_tail_matches_scipy(shape):
    gamma = stats.gamma(shape)
    probabilities = np.array([0.7, 0.3, 0.01, 1e-6])
    distribution = GammaNormalDistribution(*gamma.stats("mvs"), 1.0)
    actual = np.exp(distribution.compute_log_sf(gamma.isf(probabilities)))
    assert_allclose(actual, probabilities, rtol=0.03)


def test_constant_statistic_has_a_tail_of_1():
    distribution = GammaNormalDistribution(1.0, np.nan, 1.0, 1.0)
    assert distribution.compute_log_sf(np.array([0.0, 1.0, 2.0])).tolist() == [0, 0, 0]


def test_moderate_pvalues_are_valid_if_a_few_rows_dominate(rng):
    draws = rng.lognormal(sigma=1.5, size=(10, 100, 501))
    pvalues = [
        ms.screen(data[:, 1:], data[:, 0], method="sis", pvalues=True).pvalues for data in draws
    ]
    assert np.mean(np.array(pvalues) <= 0.3) < 0.33
