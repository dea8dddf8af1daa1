"""Zarr stores that contain one array or AnnData."""

import base64
import math
import struct
from pathlib import Path
from typing import Any

import numpy as np

from mdcscreen.data.dataset import Dataset
from mdcscreen.data.messages import format_names
from mdcscreen.data.sources.base import Source
from mdcscreen.data.sources.chunked import ChunkedSource
from mdcscreen.data.sources.masked import MaskedSource
from mdcscreen.data.sources.scaled import ScaledSource
from mdcscreen.errors import InputError, import_optional_dependency
from mdcscreen.io.formats import anndata
from mdcscreen.io.options import ReadOptions

_METADATA_FILE_NAMES = ("zarr.json", ".zarray", ".zgroup")


def is_store(directory: Path) -> bool:
    """Return whether `directory` is a Zarr array or group, of version 2 or 3."""
    has_metadata = any((directory / name).exists() for name in _METADATA_FILE_NAMES)
    return directory.suffix == ".zarr" or has_metadata


def read_dataset(path: Path, options: ReadOptions) -> Dataset:
    """Open the store lazily."""
    zarr = import_optional_dependency("zarr", "zarr")
    try:
        node = zarr.open(path.resolve(), mode="r")
    except ValueError as error:  # Among the causes are an unknown codec and a disabled feature.
        raise InputError(f"Zarr cannot open the store: {' '.join(str(error).split())}") from None
    if isinstance(node, zarr.Array):
        return _read_array(node, options)
    if "obs" not in node:
        array_names = format_names(list(_list_arrays(node)))
        raise InputError(f"this is a group; give the path of one array in it: {array_names}")
    return anndata.read_group(node, options, _check_no_pickles)


def _read_array(array: Any, options: ReadOptions) -> Dataset:
    options.check_no_layer()
    _check_no_pickles(array)
    source = ChunkedSource(array, options.features_in_rows)
    decoded_source, notes = _decode_cf_attributes(source, array)
    return Dataset(decoded_source, notes=(*notes, *_format_absent_chunk_notes(array)))


def _decode_cf_attributes(source: Source, array: Any) -> tuple[Source, list[str]]:
    """Mask and unpack the values by the CF conventions (sections 2.5.1 and 8.1), as xarray does."""
    attributes = array.attrs
    if "_Unsigned" in attributes:
        raise InputError("the attribute _Unsigned is not supported; open the store with xarray")
    notes = []
    if missing_codes := _get_missing_codes(array):
        source = MaskedSource(source, missing_codes)
        codes = ", ".join(f"{code:g}" for code in missing_codes)
        notes.append(f"Read as missing, as the array declares: {codes}.")
    if "scale_factor" in attributes or "add_offset" in attributes:
        scale = float(attributes.get("scale_factor", 1))
        offset = float(attributes.get("add_offset", 0))
        source = ScaledSource(source, scale, offset)
        notes.append(f"Applied the array's scale_factor {scale:g} and add_offset {offset:g}.")
    return source, notes


def _get_missing_codes(array: Any) -> list[float]:
    """Return the numbers, other than NaN, that the array's metadata declares as missing."""
    attributes = array.attrs
    fill_value = attributes.get("_FillValue")
    if isinstance(fill_value, str):  # In version 3, xarray writes a float as Base64.
        (fill_value,) = struct.unpack("<d", base64.b64decode(fill_value))
    elif fill_value is None and "_ARRAY_DIMENSIONS" in attributes:  # xarray's version 2
        fill_value = array.fill_value
    codes = np.array([fill_value, *np.ravel(attributes.get("missing_value", []))], np.float64)
    return sorted(set(codes[~np.isnan(codes)].tolist()))


def _format_absent_chunk_notes(array: Any) -> list[str]:
    """Count the absent files. Zarr omits those of fill values, so a deleted one is no error."""
    file_shape = array.shards or array.chunks
    file_count = math.prod(
        -(-size // step) for size, step in zip(array.shape, file_shape, strict=True)
    )
    chunks_per_file = math.prod(file_shape) // math.prod(array.chunks)
    absent_count = file_count - array.nchunks_initialized // chunks_per_file
    unit = "shards" if array.shards else "chunks"
    note = (
        f"{absent_count:,} of {file_count:,} {unit} are not stored and read as {array.fill_value}."
    )
    return [note] if absent_count else []


def _list_arrays(group: Any) -> dict[str, Any]:
    """Return all arrays below `group`, by relative path."""
    return {name: node for name, node in group.members(max_depth=None) if anndata.is_array(node)}


def _check_no_pickles(node: Any) -> None:
    """Reject an array, or a group with any array, that is encoded with the pickle codec.

    Zarr's own check can be disabled by its configuration or by an environment variable.
    """
    if anndata.is_array(node):
        arrays = [node]
    else:
        # anndata reopens groups of version 0.7, which bypasses the root's consolidated metadata.
        zarr = import_optional_dependency("zarr", "zarr")
        reopened_group = zarr.open_group(node.store, mode="r", path=node.path)
        arrays = [*_list_arrays(node).values(), *_list_arrays(reopened_group).values()]
    for array in arrays:
        metadata = array.metadata.to_dict()
        if any("pickle" in str(metadata.get(key)) for key in ("filters", "compressor", "codecs")):
            raise InputError(
                "the store contains pickles, which can execute arbitrary code; save it as numbers"
            )
