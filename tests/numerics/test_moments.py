import numpy as np
import pytest

from mdcscreen.numerics.block import Block
from mdcscreen.numerics.moments import compute_covariance_norm


@pytest.mark.parametrize(("row_count", "target_count"), [(30, 3), (30, 400), (300, 120)])
def test_target_moments_match_numpy_on_observed_rows(rng, row_count, target_count):
    X = rng.normal(size=(row_count, 10))
    targets = rng.normal(size=(target_count, row_count))
    targets[:, :6] = targets[:, :1]
    targets -= targets.mean(axis=1, keepdims=True)
    X[rng.random(X.shape) < np.linspace(0, 0.5, 10)] = np.nan
    X[:6, 9] = 1
    X[6:, 9] = np.nan  # the targets are constant on this column's observed rows
    moments = Block.from_array(X).compute_target_moments(targets, compute_covariance_norm(targets))
    for column_index, is_observed in enumerate(~np.isnan(X.T)):
        tile_index, lane = divmod(column_index, 8)
        observed_targets = targets[:, is_observed]
        expected_norm = (
            np.linalg.norm(np.cov(observed_targets, bias=True)) if column_index < 9 else np.inf
        )
        assert moments.variance[tile_index, lane] == pytest.approx(expected_norm, rel=1e-11)
        np.testing.assert_allclose(
            moments.means[tile_index, :, lane], observed_targets.mean(axis=1), atol=1e-13
        )
