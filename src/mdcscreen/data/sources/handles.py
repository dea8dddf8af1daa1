"""Picklable handles that reopen an array on disk in another process."""

import mmap
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from mdcscreen.errors import InputError, import_optional_dependency
from mdcscreen.numerics.arrays import Array


def find_base_memmap(array: Any) -> Any:
    """Return the memory map that `array` views, unless it is anonymous or copy-on-write."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
            return array if array.filename and array.mode != "c" else None
        array = array.base
    return None


def get_file_name(node: Any) -> str:
    """Return the file name of a memory map, an HDF5 node or a Zarr node."""
    if _is_hdf5(node):
        return str(node.file.filename)
    if hasattr(node, "store"):
        return str(getattr(node.store, "root", node.store))
    return str(getattr(node, "filename", None) or "the array")


def make_opener(node: Any) -> Callable[[], Any]:
    """Return a function that reopens `node`, and that pickles without the data."""
    if _is_hdf5(node):
        return partial(_open_hdf5, Path(node.file.filename).resolve(), node.name)
    if (memmap := find_base_memmap(node)) is not None:
        # A view inherits its base's `offset` attribute, so the true one comes from the addresses.
        offset = memmap.offset + node.ctypes.data - memmap.ctypes.data
        return partial(_open_memmap, memmap.filename, node.shape, node.dtype, offset, node.strides)
    return partial(_return_node, node)  # Zarr pickles its store's address.


def load_hdf5_filters(node: Any) -> None:
    """Register hdf5plugin's compression filters, such as Zstandard, if an HDF5 `node` needs any."""
    if not _is_hdf5(node):
        return
    if not hasattr(node, "dtype"):
        for child in node.values():
            load_hdf5_filters(child)
        return
    h5py = import_module("h5py")
    if all(map(h5py.h5z.filter_avail, node.filter_ids)):
        return
    try:
        import_module("hdf5plugin")
    except ModuleNotFoundError:
        raise InputError(
            f"{node.name} is compressed with a filter that h5py lacks, such as zstd or Blosc; "
            "install the package hdf5plugin"
        ) from None


def _is_hdf5(node: Any) -> bool:
    return type(node).__module__.startswith("h5py")


def _open_hdf5(path: Path, name: str) -> Any:
    node = import_optional_dependency("h5py", "anndata").File(path, "r")[name]
    load_hdf5_filters(node)
    return node


def _open_memmap(
    path: Any, shape: tuple[int, ...], dtype: Any, offset: int, strides: tuple[int, ...]
) -> Array:
    return np.ndarray(shape, dtype, np.memmap(path, mode="r"), offset, strides)


def _return_node(node: Any) -> Any:
    return node
