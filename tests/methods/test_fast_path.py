"""The fast path, which scores columns in place, must be bit-identical to scoring blocks."""

import numpy as np
import pytest
from hypothesis import given
from strategies import tables

from mdcscreen.methods import find_method
from mdcscreen.numerics.block import Block
from mdcscreen.stats.null_model.independent import fit_independent_model

pytestmark = pytest.mark.parametrize("method_name", ["mdc", "sis"])


def check_fast_path(method_name, X, y):
    """Compare the fast path with `score_block`, and return the number of columns it scored."""
    method = find_method(method_name)(fit_independent_model({"y": y}))
    fast_scores = method.score_leading_columns(X)
    block = Block.from_array(X)
    block_scores = np.where(block.min_values == block.max_values, np.nan, method.score_block(block))
    np.testing.assert_array_equal(fast_scores, block_scores.ravel()[: len(fast_scores)])
    return len(fast_scores)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("n", "p"), [(5, 1), (31, 47), (200, 530)])
def test_scores_finite_columns_in_any_layout(rng, method_name, dtype, n, p):
    X = rng.lognormal(size=(n, p)).astype(dtype)
    y = rng.normal(size=n)
    X[:, 3::20] = 0
    X[:, 4::20] = 0.1
    for view in X, np.asfortranarray(X), X[::-1, ::-1], np.repeat(X, 2, axis=1)[:, ::2]:
        assert check_fast_path(method_name, view, y) == p


def test_scores_non_integers_with_integer_bounds(rng, method_name):
    X = rng.normal(size=(60, 100)).round(1).clip(-1, 1)
    assert check_fast_path(method_name, X, rng.normal(size=60)) == 100


@pytest.mark.parametrize("row", [0, 8, 29])
@pytest.mark.parametrize("non_finite", [np.nan, np.inf, -np.inf])
def test_stops_before_a_value_that_is_not_finite(rng, method_name, row, non_finite):
    X = rng.normal(size=(30, 1200))
    y = rng.normal(size=30)
    X[row, 700] = non_finite
    method = find_method(method_name)(fit_independent_model({"y": y}))
    assert 500 < len(method.score_leading_columns(X)) <= 700


@given(table=tables())
def test_difficult_columns_are_scored_identically_or_skipped(method_name, table):
    X, y = table[:2]
    for x in X.T:
        for scale in 1, 1e-170, 1e120:
            with np.errstate(over="ignore"):
                if not np.isinf(x * scale).any():
                    check_fast_path(method_name, x[:, None] * scale, y)
