"""Conversion of every supported type of X to a `Dataset`."""

import sys
from typing import Any

import numpy as np

from mdcscreen.data.dataset import Dataset
from mdcscreen.data.frames import convert_frame, is_frame
from mdcscreen.data.single_cell import add_depth_if_counts, build_anndata_dataset
from mdcscreen.data.sources.base import Source
from mdcscreen.data.sources.chunked import ChunkedSource
from mdcscreen.data.sources.compressed import CompressedSource
from mdcscreen.data.sources.dask import DaskSource
from mdcscreen.data.sources.memory import ArraySource
from mdcscreen.data.sources.sparse import create_sparse_source
from mdcscreen.data.variables import is_library_instance, to_typed_variable
from mdcscreen.errors import InputError


def to_dataset(X: Any, role: str = "X") -> Dataset:
    """Wrap X without modifying it. Error messages refer to it as `role`."""
    if isinstance(X, Dataset):
        return X
    if is_frame(X):
        return convert_frame(X)
    if is_anndata(X):
        return add_depth_if_counts(convert_anndata(X))
    if isinstance(X, str) or hasattr(X, "__fspath__"):
        raise InputError(f"{role} is the path {str(X)!r}; open it with mdcscreen.read first")
    return Dataset(_create_source(X, role))


def is_anndata(value: Any) -> bool:
    """Return whether `value` is an AnnData object."""
    return is_library_instance("anndata", "AnnData", value)


def convert_anndata(adata: Any, layer: str | None = None) -> Dataset:
    """Wrap one `layer` of an AnnData object, with its `var_names` and its `obs` variables."""
    return build_anndata_dataset(adata, _create_source, layer)


def _create_source(X: Any, role: str = "X") -> Source:
    if hasattr(X, "group") and hasattr(X, "format"):  # AnnData's sparse matrix on disk
        return CompressedSource(X.group, X.shape, is_csr=X.format == "csr")
    dtype = getattr(X, "dtype", None)
    if not isinstance(dtype, np.dtype) or dtype.kind == "O" or hasattr(X, "to_numpy"):
        X = _convert_nested_values(X, role)
    if len(X.shape) != 2:
        raise InputError(
            f"{role} must have a row for each sample and a column for each variable, but its "
            f"shape is {X.shape}; a single variable is x.reshape(-1, 1)"
        )
    if X.dtype.kind not in "biuf":
        raise InputError(
            f"{role} must contain real numbers, not {X.dtype}; pass text in a data frame"
        )
    scipy_sparse = sys.modules.get("scipy.sparse")
    if scipy_sparse and scipy_sparse.issparse(X):
        return create_sparse_source(X)
    if is_library_instance("dask.array", "Array", X):
        return DaskSource(X)
    if isinstance(X, np.ndarray) and not (isinstance(X, np.memmap) and X.filename):
        return ArraySource(np.asarray(X) if isinstance(X, np.matrix) else X)
    return ChunkedSource(X)


def _convert_nested_values(values: Any, role: str) -> Any:
    try:
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        if isinstance(error, TypeError) and np.ndim(values) == 2:  # for example, pandas' NA
            flat_values, kind = to_typed_variable(np.asarray(values).ravel(), role)
            if kind == "numbers":
                return flat_values.reshape(np.shape(values))
        raise InputError(
            f"{role} is not a table of numbers ({error}); pass text in a data frame"
        ) from error
