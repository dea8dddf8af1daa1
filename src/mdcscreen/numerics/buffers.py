"""A pool of aligned buffers, reused from one block to the next.

The allocator often returns a large array's pages to the system when it is freed, and on a Dask
worker it always does. The resulting page faults cost several times the computation on those pages.
"""

import math
import os
import weakref
from collections import deque
from typing import Any

import numpy as np

from mdcscreen.numerics.arrays import Array

CACHE_LINE_BYTES = 64
# Buffers of 64 kB to 16 MB are pooled. Smaller ones are cheap, and larger ones get huge pages.
_POOLED_CAPACITIES = [2**exponent for exponent in range(16, 25)]
_MAX_IDLE_BYTES_PER_CAPACITY = 2**24 * (os.cpu_count() or 1)
_idle_buffers = {
    capacity: deque[Array](maxlen=_MAX_IDLE_BYTES_PER_CAPACITY // capacity)
    for capacity in _POOLED_CAPACITIES
}


def allocate_pooled_array(shape: tuple[int, ...], dtype: Any) -> Array:
    """Allocate an uninitialized array that is aligned to a cache line.

    Its buffer returns to the pool when the array and all its views have been garbage collected.
    """
    item_count = math.prod(shape)
    byte_count = item_count * np.dtype(dtype).itemsize
    capacity = 1 << int(byte_count - 1).bit_length()
    if (pool := _idle_buffers.get(capacity)) is None:
        return np.asarray(allocate_aligned_bytes(byte_count).view(dtype)).reshape(shape)
    try:
        buffer = pool.pop()
    except IndexError:
        buffer = allocate_aligned_bytes(capacity)
    # The memoryview makes `array`, not `buffer`, the base of later views, which keep it alive.
    array = np.frombuffer(buffer.data, dtype, item_count)
    weakref.finalize(array, pool.append, buffer)
    return array.reshape(shape)


def release_idle_buffers() -> None:
    """Free all buffers that are in the pool."""
    for pool in _idle_buffers.values():
        pool.clear()


def allocate_aligned_bytes(byte_count: int) -> Array:
    """Allocate `byte_count` uninitialized bytes that are aligned to a cache line."""
    unaligned = np.empty(byte_count + CACHE_LINE_BYTES, np.uint8)
    offset = -unaligned.ctypes.data % CACHE_LINE_BYTES
    return unaligned[offset : offset + byte_count]
