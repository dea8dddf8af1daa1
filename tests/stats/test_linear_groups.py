"""The linear kernel of groups, against the n-by-n matrix of squared distances."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mdcscreen.numerics.block import Block
from mdcscreen.stats.kernels.groups import GroupKernel
from mdcscreen.stats.kernels.linear_groups import LinearGroupKernel


def draw_group(rng, row_count, column_count):
    """Return skewed points, a centered response, and runs that hold that response."""
    points = rng.exponential(size=(row_count, column_count))
    y = rng.normal(size=row_count)
    y -= y.mean()
    runs = Block.from_array(np.arange(row_count)[:, None]).get_runs(y[None])
    return points - points.mean(axis=0), y, runs


@pytest.mark.parametrize("column_count", [1, 4, 20, 90])
def test_sums_statistic_and_sketch_match_the_distances(rng, column_count):
    points, _, runs = draw_group(rng, 50, column_count)
    kernel = LinearGroupKernel(runs, [points])
    expected = GroupKernel(runs, [points / np.sqrt(2)], "sqeuclidean")
    assert_allclose(kernel.compute_sums(), expected.compute_sums())
    assert_allclose(kernel.compute_statistic(1), expected.compute_statistic(1))
    features = kernel.compute_features(np.arange(1))[0]
    assert_allclose(features @ features.T, points @ points.T, atol=1e-9)


def test_sampled_cubes_are_close_and_ignore_the_row_order(rng, monkeypatch):
    monkeypatch.setattr("mdcscreen.stats.kernels.linear_groups._MAX_CUBED_ROW_COUNT", 300)
    points, _, runs = draw_group(rng, 900, 30)
    cubes = LinearGroupKernel(runs, [points, rng.permutation(points)]).compute_sums().cubes
    assert_allclose(cubes[0], np.sum((points @ points.T) ** 3), rtol=0.1)
    assert_allclose(cubes[1], cubes[0])


def test_the_projection_gives_the_explained_sum_of_squares(rng):
    points, y, runs = draw_group(rng, 50, 5)
    points[:, 4] = points[:, 0] - points[:, 1]
    fitted = points @ np.linalg.lstsq(points, y)[0]
    kernel = LinearGroupKernel.create_projection(runs, [points])
    assert_allclose(kernel.compute_statistic(1)[0, 0], fitted @ fitted)
    assert_allclose(kernel.compute_sums().trace[0], 4)
