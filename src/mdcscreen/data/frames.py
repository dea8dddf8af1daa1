"""Data frames: pandas directly, and every other library through Narwhals."""

from dataclasses import replace
from typing import Any

import numpy as np

from mdcscreen.data.arrow_tables import is_arrow_table, split_arrow_table
from mdcscreen.data.dataset import Dataset
from mdcscreen.data.id_columns import find_id_names
from mdcscreen.data.labels import encode_categorical_column
from mdcscreen.data.messages import format_type_notes
from mdcscreen.data.numeric_text import find_numeric_text_error
from mdcscreen.data.sources.base import Source
from mdcscreen.data.sources.memory import ArraySource
from mdcscreen.data.sources.overlay import OverlaySource
from mdcscreen.data.variables import get_ordered_levels, is_library_instance, to_typed_variable
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Floats, Indices

# Selecting a column takes about as long as copying this many values, so a frame with fewer rows
# is copied to one array.
_MIN_ROWS_WITHOUT_COPY = 2048
_MAX_COPIED_VALUES = 2**26  # limits that copy to 512 MB of float64


class FrameSource(Source):
    """The numeric columns of a data frame.

    Parameters
    ----------
    indexer
        The frame, or pandas' `iloc`: an object that is indexed like an array.
    shape
        The shape of the frame.
    **to_numpy_options
        Arguments of the frame's `to_numpy`.
    """

    def __init__(self, indexer: Any, shape: tuple[int, int], **to_numpy_options: Any) -> None:
        self.shape = shape
        self._indexer = indexer
        self._to_numpy_options = to_numpy_options

    def read(self, start: int, stop: int) -> Any:
        return np.asarray(self._indexer[:, start:stop].to_numpy(**self._to_numpy_options))

    def take(self, column_indices: Indices) -> Floats:
        if not len(column_indices):
            return np.empty((self.shape[0], 0))
        columns = self._indexer[:, column_indices.tolist()]
        return np.array(columns.to_numpy(**self._to_numpy_options), float)


def is_frame(value: Any) -> bool:
    """Return whether `value` is a data frame or a table of any library, lazy or eager."""
    if not hasattr(type(value), "columns"):
        return False
    if _is_pandas(value) or _is_dask(value) or is_arrow_table(value):
        return True
    import narwhals.stable.v2 as nw

    return isinstance(nw.from_native(value, pass_through=True), nw.DataFrame | nw.LazyFrame)


def split_columns(frame: Any) -> list[tuple[str, Any]]:
    """Return the name of each column, and its values as a series of the frame's library."""
    frame, names, _ = _prepare_frame(frame)
    return [(name, _get_column(frame, column_index)) for column_index, name in enumerate(names)]


def convert_frame(frame: Any) -> Dataset:
    """Wrap `frame`. Text, categories and booleans become codes, and dates become days."""
    frame, names, row_labels = _prepare_frame(frame)
    if _is_pandas(frame):
        source, non_numeric_indices = _create_pandas_source(frame)
    else:
        source, non_numeric_indices = _create_narwhals_source(frame)
    converted_columns = {}
    levels = {}
    ordered_levels = {}
    date_names = []
    for column_index in non_numeric_indices:
        name = names[column_index]
        series = _get_column(frame, column_index)
        values, kind = to_typed_variable(series, f"the column {name!r}")
        ordered_levels[name] = get_ordered_levels(series)
        if values.dtype == object:
            levels[column_index], values = encode_categorical_column(values)
        if kind == "text":
            error = find_numeric_text_error(levels[column_index], name, len(values))
            if error:
                raise InputError(
                    f"{error}; convert the column to numbers or categories, or drop it"
                )
        elif kind == "days":
            date_names.append(name)
        converted_columns[column_index] = values
    if converted_columns:
        source = OverlaySource(source, converted_columns)
    dataset = Dataset(source, names, levels, sample_ids=row_labels, ordered_levels=ordered_levels)
    id_names = find_id_names(dataset, date_names)
    categorical_names = [names[index] for index in levels if names[index] not in id_names]
    return replace(
        dataset, id_names=id_names, notes=format_type_notes(categorical_names, date_names)
    )


def _is_pandas(frame: Any) -> bool:
    return is_library_instance("pandas", "DataFrame", frame)


def _is_dask(frame: Any) -> bool:
    return is_library_instance("dask.dataframe", "DataFrame", frame)


def _prepare_frame(frame: Any) -> tuple[Any, list[str], list[str] | None]:
    """Return an eager frame, its column names, and the index that an Arrow table stores, if any."""
    if is_arrow_table(frame):
        table, names, row_labels = split_arrow_table(frame)
        return _to_eager_frame(table), names, row_labels
    frame = _to_eager_frame(frame)
    return frame, _get_column_names(frame), None


def _to_eager_frame(frame: Any) -> Any:
    """Return a pandas frame if `frame` is or computes to one, and otherwise a Narwhals frame."""
    if _is_pandas(frame):
        return frame
    if _is_dask(frame):
        return frame.compute()
    import narwhals.stable.v2 as nw

    frame = nw.from_native(frame)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    return frame.to_native() if _is_pandas(frame.to_native()) else frame


def _get_column_names(frame: Any) -> list[str]:
    if not _is_pandas(frame):
        names: list[str] = frame.columns
        return names
    labels: list[str] = frame.columns.tolist()
    return labels if frame.columns.inferred_type == "string" else list(map(str, labels))


def _get_column(frame: Any, column_index: int) -> Any:
    return frame.iloc[:, column_index] if _is_pandas(frame) else frame[:, column_index].to_native()


def _create_pandas_source(frame: Any) -> tuple[Source, list[int]]:
    """Return a source of the numeric columns, and the indices of the other columns."""
    dtypes = frame.dtypes.tolist()
    if all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in set(dtypes)):
        return FrameSource(frame.iloc, frame.shape), []
    non_numeric_indices = [index for index, dtype in enumerate(dtypes) if dtype.kind not in "iuf"]
    source = FrameSource(frame.iloc, frame.shape, dtype=np.float64, na_value=np.nan)
    return source, non_numeric_indices


def _create_narwhals_source(frame: Any) -> tuple[Source, list[int]]:
    """Return a source of the numeric columns, and the indices of the other columns."""
    import narwhals.stable.v2 as nw

    row_count, column_count = frame.shape
    non_numeric_names = _find_non_numeric_columns(frame)
    non_numeric_indices = []
    if non_numeric_names:
        non_numeric_indices = [
            index for index, name in enumerate(frame.columns) if name in non_numeric_names
        ]
    should_copy = (
        0 < row_count < _MIN_ROWS_WITHOUT_COPY
        and row_count * column_count <= _MAX_COPIED_VALUES
        and len(non_numeric_names) < column_count / 2
    )
    if not should_copy:
        indexer = frame.to_native() if frame.implementation.is_polars() else frame
        return FrameSource(indexer, (row_count, column_count)), non_numeric_indices
    if non_numeric_names:
        frame = frame.with_columns(nw.lit(0.0).alias(name) for name in non_numeric_names)
    return ArraySource(frame.to_numpy()), non_numeric_indices


def _find_non_numeric_columns(frame: Any) -> set[str]:
    """Return their names. This avoids the schema, which is slower to build than a wide screen."""
    import narwhals.stable.v2 as nw

    is_polars = frame.implementation.is_polars()
    first_row_types = {*map(type, frame.row(0))} if is_polars and len(frame) else None
    if first_row_types == {float}:
        return set()
    if first_row_types and first_row_types <= {float, int}:
        polars = nw.get_native_namespace(frame)
        wide_integers = polars.selectors.by_dtype(polars.Int128, polars.UInt128)
        return set(frame.to_native().select(wide_integers).columns)
    signed_types = (nw.Int8, nw.Int16, nw.Int32, nw.Int64)
    unsigned_types = (nw.UInt8, nw.UInt16, nw.UInt32, nw.UInt64)
    numeric = nw.selectors.by_dtype(nw.Float32, nw.Float64, *signed_types, *unsigned_types)
    return set(frame.select(~numeric).columns)
