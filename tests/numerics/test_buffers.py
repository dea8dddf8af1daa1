import numpy as np
import pytest

from mdcscreen.numerics.block import Block
from mdcscreen.numerics.buffers import allocate_pooled_array


@pytest.mark.parametrize("row_count", [0, 5, 2**14, 2**14 + 1, 2**22])
def test_arrays_are_aligned_to_a_cache_line(row_count):
    array = allocate_pooled_array((row_count, 2), np.float32)
    assert (array.shape, array.dtype, array.flags.writeable) == ((row_count, 2), np.float32, True)
    assert not row_count or array.ctypes.data % 64 == 0


def test_buffer_is_reused_only_after_its_last_view_is_deleted():
    view = allocate_pooled_array((300, 100), np.float64)[:5].T.view(np.int64)
    address = view.ctypes.data
    other = allocate_pooled_array((300, 100), np.float64)
    assert other.ctypes.data != address
    del view
    assert allocate_pooled_array((290, 100), np.float64).ctypes.data == address


def test_later_blocks_do_not_overwrite_a_retained_array(rng):
    retained = Block.from_array(rng.normal(size=(100, 400))).sorted_tiles.values[3:]
    expected = retained.copy()
    for _ in range(3):
        later_block = Block.from_array(rng.normal(size=(100, 400)))
        assert not np.shares_memory(later_block.sorted_tiles.values, retained)
        del later_block  # returns its buffers to the pool
    np.testing.assert_array_equal(retained, expected)
