import numpy as np
import pytest
import scipy.sparse

import mdcscreen as ms
from mdcscreen.numerics.block_splitting import COMPACT_BLOCKS, BlockFormat, split_into_blocks
from mdcscreen.numerics.counts import CountBlock


@pytest.mark.parametrize("convert", [np.float64, np.int8, scipy.sparse.csc_array])
def test_take_preserves_values_and_block_type(rng, convert):
    X = rng.binomial(2, 0.1, (30, 20))
    block_indices, block = next(split_into_blocks(convert(X), 0, COMPACT_BLOCKS))
    relative_indices = np.array([17, 2, 9]) % block.column_count
    subset = block.take(relative_indices)
    assert type(subset) is type(block)
    np.testing.assert_array_equal(subset.to_array(), X[:, block_indices][:, relative_indices])


@pytest.mark.parametrize(
    "options",
    [
        {"pvalues": True},
        {"pvalues": True, "covariates": np.sin(np.arange(9000))},
        {"pvalues": True, "subjects": np.arange(9000) // 90},
        {"method": "omnibus"},
    ],
    ids=["plain", "covariates", "subjects", "omnibus"],
)
def test_sparse_counts_of_any_density_match_dense_ones(rng, options):
    X = rng.poisson([0.001, 0.2, 3, 25, 150, 400, 3, 3, 3], (9000, 9)).astype(float)
    X[:, 2] += 1  # no zeros
    X[::50, 6] = np.nan
    X[0, 7] = 0.5
    X[:, 8] = 4
    y = 0.05 * X[:, 2] + 0.005 * X[:, 4] + rng.normal(size=9000)
    matrix = scipy.sparse.csc_array(X)
    blocks = split_into_blocks(matrix, 0, BlockFormat(is_compact=True, has_count_runs=True))
    counted = [indices for indices, block in blocks if isinstance(block, CountBlock)]
    assert sorted(np.concatenate(counted)) == [0, 1, 2, 3, 4, 8]
    result = ms.screen(matrix, y, **options)
    expected = ms.screen(X, y, **options)
    np.testing.assert_allclose(result.scores, expected.scores, rtol=1e-6, atol=1e-12)
    np.testing.assert_allclose(result.log_pvalues, expected.log_pvalues, rtol=1e-6, atol=1e-9)
