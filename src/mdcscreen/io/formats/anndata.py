"""AnnData in HDF5 or Zarr. The matrix stays on disk, and the anndata library decodes the tables."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mdcscreen.data.dataset import Dataset
from mdcscreen.data.labels import decode_labels
from mdcscreen.data.single_cell import add_cell_metadata, select_layer
from mdcscreen.data.sources.base import Source
from mdcscreen.data.sources.chunked import ChunkedSource
from mdcscreen.data.sources.compressed import CompressedSource
from mdcscreen.data.sources.disk import wrap_file_errors
from mdcscreen.data.sources.handles import get_file_name, load_hdf5_filters
from mdcscreen.data.variables import to_labels, to_variable
from mdcscreen.errors import InputError, import_optional_dependency
from mdcscreen.io.options import ReadOptions
from mdcscreen.numerics.arrays import Array

# Raises if an array or group is unsafe to decode.
NodeCheck = Callable[[Any], None]
# By name, a function that returns a table's column as a variable, or raises an `InputError`.
ColumnReaders = dict[str, Callable[[], Any]]


def open_hdf5(path: Path) -> Any:
    """Open an HDF5 file for reading, by an absolute path that other processes can reopen."""
    return import_optional_dependency("h5py", "anndata").File(path.resolve(), "r")


def is_array(node: Any) -> bool:
    """Return whether an HDF5 or Zarr node is an array and not a group."""
    return hasattr(node, "dtype")


def read_dataset(path: Path, options: ReadOptions) -> Dataset:
    """Open an .h5ad file lazily."""
    return read_group(open_hdf5(path), options)


def read_group(root: Any, options: ReadOptions, check_node: NodeCheck = lambda _: None) -> Dataset:
    """Open the matrix of `options.layer` in the group `root`, with `obs` and `var`.

    Every node is passed to `check_node` before it is decoded.
    """
    options.check_not_transposed("AnnData")
    for key in ("obs", "var"):
        if key not in root:
            raise InputError(f"this AnnData file has no {key}")

    def open_node(key: str) -> Any:
        check_node(root[key])
        return root[key]

    raw_prefix = "raw." if "raw.X" in root else "raw/"  # "raw." is from before version 0.7.
    has_raw = _has_matrix(root, f"{raw_prefix}X")
    layer_keys = _get_layer_keys(root["layers"], check_node) if "layers" in root else {}
    layer, is_raw, notes = select_layer(options.layer, _has_matrix(root, "X"), has_raw, layer_keys)
    if is_raw:
        matrix_key = f"{raw_prefix}X"
        var_key = f"{raw_prefix}var"
    else:
        matrix_key = f"layers/{layer_keys[layer]}" if layer else "X"
        var_key = "var"
    source = _create_source(open_node(matrix_key))
    has_legacy_tables = is_array(root["obs"]) or is_array(root[var_key])
    uns = open_node("uns") if has_legacy_tables and "uns" in root else {}
    sample_ids, obs = _read_table(open_node("obs"), uns)
    names, var = _read_table(open_node(var_key), uns)
    if source.shape != (len(sample_ids), len(names)):
        raise InputError(
            f"X has shape {source.shape}, but obs and var have {len(sample_ids):,} and "
            f"{len(names):,} rows"
        )
    feature_types = to_variable(var["feature_types"](), "var") if "feature_types" in var else None
    dataset = Dataset(source, names, sample_ids=sample_ids, notes=notes)
    return add_cell_metadata(dataset, obs, feature_types)


def _get_layer_keys(layers: Any, check_node: NodeCheck) -> dict[str, str]:
    """Return the key of each layer by its name. The layout of version 0.14 numbers the layers."""
    if layers.attrs.get("encoding-version") != "0.2.0":
        return {key: key for key in layers}
    if "keys" in layers:
        check_node(layers["keys"])
    names = _read_child_names(layers, "dict:keys", "keys")
    return {name: f"item_{number}" for number, name in enumerate(names)}


def _read_child_names(group: Any, attribute_name: str, array_key: str) -> list[str]:
    """Return the names of numbered children, which are stored in an attribute or in an array."""
    names = group.attrs.get(attribute_name)
    return list(map(str, _read_element(group[array_key]) if names is None else names))


def _has_matrix(root: Any, key: str) -> bool:
    return key in root and root[key].attrs.get("encoding-type") != "null"


def _create_source(node: Any) -> Source:
    """Wrap a dense or sparse matrix. The "h5sparse" attributes are from before version 0.7."""
    load_hdf5_filters(node)
    if is_array(node):
        return ChunkedSource(node)
    encoding = node.attrs.get("encoding-type") or node.attrs["h5sparse_format"]
    shape = node.attrs["shape" if "shape" in node.attrs else "h5sparse_shape"]
    row_count, column_count = map(int, shape)
    return CompressedSource(node, (row_count, column_count), is_csr="csr" in str(encoding))


def _read_table(node: Any, uns: Any) -> tuple[list[str], ColumnReaders]:
    """Return the row labels of `obs` or `var`, and its columns, each of which fails on its own."""
    if is_array(node):
        index, columns = _read_legacy_table(node[:], uns)
        readers = {name: partial(columns.get, name) for name in columns}
    else:
        index_key, keys_by_name = _get_column_keys(node)
        index = (
            _decode_column(node, index_key) if index_key else np.arange(node.attrs["df:shape"][0])
        )
        readers = {
            name: partial(_read_series, node, key, name) for name, key in keys_by_name.items()
        }
    return [label or "" for label in to_labels(to_variable(index, "the index"))], dict(readers)


def _get_column_keys(table: Any) -> tuple[str | None, dict[str, str]]:
    """Return the key of the index, if there is one, and the key of each column by its name."""
    if "column-order" in table.attrs:
        return table.attrs["_index"], {str(key): key for key in table.attrs["column-order"]}
    # The layout of version 0.14 numbers the columns, including the index.
    index_number = table.attrs.get("df:index")
    keys_by_name = {
        name: f"column_{number}"
        for number, name in enumerate(_read_child_names(table, "df:columns", "columns"))
        if number != index_number
    }
    return None if index_number is None else f"column_{index_number}", keys_by_name


def _read_series(table: Any, key: str, name: str) -> Any:
    with wrap_file_errors(f"{get_file_name(table)}: {name!r}"):
        return _decode_column(table, key)


def _read_element(node: Any) -> Any:
    anndata = import_optional_dependency("anndata", "anndata")
    load_hdf5_filters(node)
    with warnings.catch_warnings(action="ignore", category=anndata.OldFormatWarning):
        try:
            return anndata.io.read_elem(node)
        except Exception as error:
            if type(error).__name__ != "IORegistryError":  # anndata does not export this class.
                raise
            encoding = node.attrs.get("encoding-type")
            raise InputError(
                f"anndata cannot decode the encoding {encoding!r}; update it"
            ) from None


def _decode_column(table: Any, key: str) -> Any:
    """Decode a column of `table`. A group without encoding attributes is read as a dict."""
    node = table[key]
    values = _read_element(node)
    if "categories" in node.attrs:  # Version 0.7: a reference in HDF5, and a path in Zarr.
        values = {"codes": values, "categories": _read_element(table[node.attrs["categories"]])}
    if not isinstance(values, dict):
        return values
    if "codes" in values:
        return decode_labels(to_labels(values["categories"]), values["codes"])
    return np.ma.masked_array(values["values"].astype(object), values["mask"])


def _read_legacy_table(records: Array, uns: Any) -> tuple[Array, dict[str, Array]]:
    """Return the index and the columns of a table from before version 0.7.

    Such a table is a structured array with its categories in `uns`, which `read_elem` ignores.
    """
    index_name, *names = records.dtype.names or ()
    columns = {}
    for name in names:
        columns[name] = records[name]
        if (key := f"{name}_categories") in uns:
            columns[name] = decode_labels(to_labels(uns[key][:]), records[name])
    return records[index_name], columns
