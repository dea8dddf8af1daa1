"""NumPy's .npy format, as a memory map."""

import math
from pathlib import Path

import numpy as np
from numpy.lib import format as npy_format

from mdcscreen.data.dataset import Dataset
from mdcscreen.data.sources.chunked import ChunkedSource
from mdcscreen.data.sources.disk import check_array_header
from mdcscreen.errors import InputError
from mdcscreen.io.options import ReadOptions


def read_dataset(path: Path, options: ReadOptions) -> Dataset:
    """Validate the header against the file size, and map the array."""
    with path.open("rb") as file:
        if npy_format.read_magic(file) == (1, 0):
            shape, _, dtype = npy_format.read_array_header_1_0(file)
        else:
            shape, _, dtype = npy_format.read_array_header_2_0(file)
        header_size = file.tell()
    check_array_header(shape, dtype)
    actual_size = path.stat().st_size
    expected_size = header_size + math.prod(shape) * dtype.itemsize
    if actual_size != expected_size:
        raise InputError(
            f"the file has {actual_size:,} bytes, but an array of shape {shape} needs "
            f"{expected_size:,}; it is truncated or contains several arrays"
        )
    return Dataset(ChunkedSource(np.load(path, mmap_mode="r"), options.features_in_rows))
