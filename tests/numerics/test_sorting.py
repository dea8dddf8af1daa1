import numpy as np
import pytest
from hypothesis import given
from strategies import KINDS, tables

from mdcscreen.numerics import sorting
from mdcscreen.numerics.block import Block


def assert_sorted(X):
    block = Block.from_array(X)
    for column_index, x in enumerate(X.T):
        tile_index, lane = divmod(column_index, 8)
        row_indices = block.sorted_tiles.row_indices[tile_index, :, lane]
        values = block.sorted_tiles.values[tile_index, :, lane]
        assert (np.sort(row_indices) == np.arange(len(x))).all()
        np.testing.assert_array_equal(x[row_indices], np.sort(x))
        if not np.isnan(x).all():
            expected = np.fmin(np.sort(x), np.nanmax(x)) * block.tiles.scale[tile_index, lane]
            np.testing.assert_array_equal(values, expected)


@given(tables(600))
def test_edge_case_columns_are_sorted_exactly(table):
    assert_sorted(table[0])


def test_network_sorts_every_length(rng):
    for row_count in [*range(1, 300), 511, 513, 4095, 4097, 8200]:
        assert_sorted(rng.normal(size=(row_count, 3)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("row_count", [3000, 2**14, 2**14 + 1])
def test_long_columns_are_sorted_exactly(rng, row_count, kind):
    X = np.column_stack([KINDS[kind](rng, row_count) for _ in range(2)])
    X[::7, 1] = np.nan
    assert_sorted(X)


def test_long_keys_are_exact_at_the_maximum_row_count(rng):
    assert_sorted(KINDS["tight clusters"](rng, sorting.MAX_ROWS_FOR_LONG_KEYS)[:, None])


@given(tables())
def test_numpy_sorts_columns_too_long_for_any_key(table):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sorting, "MAX_ROWS_FOR_LONG_KEYS", 0)
        assert_sorted(table[0])


def test_extreme_values_and_signed_zeros():
    largest = np.finfo(float).max
    X = [[np.nan, 5e-324], [largest, -0.0], [-largest, 0.0], [0, -5e-324], [-largest, np.nan]]
    assert_sorted(np.array(X))


def test_tie_order_is_independent_of_other_columns(rng):
    x = rng.normal(size=900).round(1) * rng.choice([-1, 1], 900)
    two_columns = np.column_stack([x, KINDS["tight clusters"](rng, 900)])
    expected_order = Block.from_array(x[:, None]).sorted_tiles.row_indices[0, :, 0]
    assert (Block.from_array(two_columns).sorted_tiles.row_indices[0, :, 0] == expected_order).all()
