"""The double saddlepoint approximation, against exact conditional distributions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from mdcscreen.stats.tails.skovgaard import BIN_COUNT, compute_skovgaard_log_tails


def approximate_sample_sum_tails(atoms, atom_counts, sample_size, totals, max_rate=np.inf):
    """Approximate the tails at `totals` of the sum of a sample drawn without replacement."""
    population = np.repeat(atoms, atom_counts)
    fraction = sample_size / len(population)
    scale = np.sqrt(sample_size * (1 - fraction) * population.var())
    error_counts, bin_weights = np.zeros((2, len(totals), 1, BIN_COUNT))
    error_counts[:, 0, [0, -1]] = [sample_size, len(population) - sample_size]
    bin_weights[:, 0, [0, -1]] = np.array([1 - fraction, -fraction]) / scale
    return compute_skovgaard_log_tails(
        error_counts,
        bin_weights,
        np.tile(atoms - population.mean(), (len(totals), 1, 1)),
        np.tile(atom_counts, (len(totals), 1, 1)) / len(population),
        (totals - sample_size * population.mean()) / scale,
        np.full(len(totals), max_rate),
    )


def test_binary_errors_give_the_hypergeometric_tails():
    """A continuous approximation at k ± 1/2 corresponds to the discrete tail at k."""
    exact = stats.hypergeom(1000, 200, 100)
    upper = np.array([28, 35, 45, 55])
    lower = np.array([6, 12])
    totals = np.r_[upper - 0.5, lower + 0.5]
    actual = np.exp(approximate_sample_sum_tails([0, 1], [800, 200], 100, totals))
    assert_allclose(actual, np.r_[exact.sf(upper - 1), exact.cdf(lower)], rtol=0.2)


def test_three_atoms_give_the_multivariate_hypergeometric_tail():
    """With three atoms, the errors' sum and sum of squares fix the count of each atom."""
    atom_counts = [600, 300, 100]
    ones, threes = np.indices((101, 101)).reshape(2, -1)
    samples = np.c_[100 - ones - threes, ones, threes][ones + threes <= 100]
    probabilities = stats.multivariate_hypergeom.pmf(samples, atom_counts, 100)
    totals = np.array([80, 95, 120])
    expected = [probabilities[samples @ [0, 1, 3] >= total].sum() for total in totals]
    actual = np.exp(approximate_sample_sum_tails([0, 1, 3], atom_counts, 100, totals - 0.5))
    assert expected[-1] < 1e-9
    assert_allclose(actual, expected, rtol=0.1)


@pytest.mark.parametrize("max_rate", [1, 5])
def test_early_stopping_gives_an_upper_bound(max_rate):
    totals = np.array([54.5])
    (bound,) = approximate_sample_sum_tails([0, 1], [800, 200], 100, totals, max_rate)
    assert stats.hypergeom(1000, 200, 100).logsf(54) < bound < -max_rate
