"""The exact moments, against full enumeration and against simulation."""

from itertools import permutations

import numpy as np
import pytest
from naive import double_center
from numpy.testing import assert_allclose
from scipy.stats import skew

from mdcscreen.numerics.block import Block
from mdcscreen.stats.kernels.distance import DistanceKernel
from mdcscreen.stats.null_model.independent import fit_independent_model
from mdcscreen.stats.score_tests.error_sums import ErrorSums
from mdcscreen.stats.tails.permutation import (
    EigenvalueMoments,
    compute_min_log_pvalue,
    compute_permutation_moments,
    compute_rotation_moments,
)


@pytest.mark.parametrize("targets", [1, 2])
@pytest.mark.parametrize("n", [5, 6, 7])
def test_permutation_moments_match_enumeration_on_the_complete_rows(n, targets, rng):
    x = np.r_[[0, 0, 0.25, 1, 1, 1.5, 0][:n], np.nan, np.nan]
    null_model = fit_independent_model(
        dict(zip("ab", rng.exponential(size=(targets, n + 2)), strict=False))
    )
    block = Block.from_array(x[:, None])
    error_sums = ErrorSums(null_model)
    residuals = null_model.targets[:n]
    A = double_center(-np.abs(x[:n, None] - x[:n]))
    B = double_center(residuals @ residuals.T)
    row_orders = np.array(list(permutations(range(n))))
    statistics = (A * B[row_orders[:, :, None], row_orders[:, None]]).sum(axis=(1, 2))
    distribution = compute_permutation_moments(
        DistanceKernel(block.get_runs(error_sums.targets)).compute_sums(),
        error_sums.compute_sums(block),
    )
    assert_allclose(
        np.array(distribution)[:3, 0], [statistics.mean(), statistics.var(), skew(statistics)]
    )


def test_rotation_moments_match_simulation(rng):
    eigenvalues = np.array([3, 1, 0.5, 0, 0, 0, 0, 0])
    noise = rng.normal(size=(400_000, 8))
    statistics = noise**2 @ eigenvalues / np.sum(noise**2, axis=1)
    kernel_moments = EigenvalueMoments.from_traces(
        [np.sum(eigenvalues**k) for k in (1, 2, 3, 4)], 8
    )
    distribution = compute_rotation_moments(
        kernel_moments, EigenvalueMoments.from_traces(np.ones(4), 8)
    )
    assert_allclose(
        distribution[:3], [statistics.mean(), statistics.var(), skew(statistics)], rtol=0.02
    )


@pytest.mark.parametrize(
    "column",
    [[0, 0, 0, 0, 0, 1], [0.5, 2, 2, 0.5, 7, 2], [3, 1, 4, 1.5, 9, 2], [1, np.nan, 1, 2, 3]],
)
def test_min_pvalue_is_the_fraction_of_permutations_that_fix_the_column(column):
    x = np.array(column, np.float64)
    observed = x[~np.isnan(x)]
    expected = np.mean((np.array(list(permutations(observed))) == observed).all(axis=1))
    runs = Block.from_array(x[:, None]).get_runs(np.empty((0, len(x))))
    assert_allclose(np.exp(compute_min_log_pvalue(runs, np.arange(1))), expected)
