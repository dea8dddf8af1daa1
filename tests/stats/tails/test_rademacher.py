"""The far tail of a sum with random signs, against its exact distribution."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mdcscreen.stats.tails.rademacher import compute_rademacher_log_pvalues


@pytest.mark.parametrize("negative_count", [4, 10, 16])
def test_far_tail_of_one_feature_matches_convolution(negative_count, rng):
    magnitudes = rng.integers(1, 200, 60)
    probabilities = np.ones(1)  # of the sum of the magnitudes that get a negative sign
    for magnitude in magnitudes:
        unchanged = np.pad(probabilities, (0, magnitude))
        probabilities = (unchanged + np.roll(unchanged, magnitude)) / 2
    expected = 2 * probabilities[: magnitudes[:negative_count].sum() + 1].sum()
    contributions = np.where(np.arange(60) < negative_count, -1.0, 1.0) * magnitudes
    log_pvalues, _ = compute_rademacher_log_pvalues(contributions[None, :, None])
    assert np.exp(log_pvalues[0]) == pytest.approx(expected, rel=0.15)


def test_direction_is_the_leading_singular_vector(rng):
    contributions = rng.normal(size=(5, 30, 3)) * [1, 3, 2]
    _, directions = compute_rademacher_log_pvalues(contributions)
    expected = np.linalg.svd(contributions)[2][:, 0]
    assert_allclose(np.abs(np.vecdot(directions, expected)), 1)
