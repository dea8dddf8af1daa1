"""Variables: one value per sample, as floats with NaN if missing, or as labels with None."""

import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np

from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Array

# The kind of values that a column's type declares. Dates and durations are "days".
type ValueKind = Literal["numbers", "days", "text", "categories"]

_DAY = timedelta(days=1)
# The months, days and nanoseconds of an Arrow interval. The month is the Gregorian mean.
_DAYS_PER_INTERVAL_FIELD = np.array([365.2425 / 12, 1, 1e-9 / _DAY.total_seconds()])
_PANDAS_VECTOR_CLASSES = ("Series", "Index", "Categorical")


def is_library_instance(library: str, class_name: str, value: Any) -> bool:
    """Return whether `value` is a `library.class_name`, without importing `library`."""
    return isinstance(value, getattr(sys.modules.get(library), class_name, ()))


def to_variable(values: Any, name: str) -> Array:
    """Convert a vector or any library's series. Text, categories and booleans become labels."""
    return to_typed_variable(values, name)[0]


def to_typed_variable(values: Any, name: str) -> tuple[Array, ValueKind]:
    """Return the result of `to_variable`, and the kind of `values`. Errors refer to `name`."""
    if is_library_instance("dask.dataframe", "Series", values):
        values = values.compute()
    if any(is_library_instance("pandas", kind, values) for kind in _PANDAS_VECTOR_CLASSES):
        if values.dtype.kind in "iuf":
            return np.array(values.to_numpy(dtype=np.float64, na_value=np.nan)), "numbers"
        is_categorical = values.dtype.name.startswith(("category", "dictionary"))
        has_numpy_dtype = isinstance(values.dtype, np.dtype)
        values = np.asarray(values) if has_numpy_dtype else np.array(values, dtype=object)
        if is_categorical:
            return to_labels(_replace_missing_with_none(values.tolist())), "categories"
    elif hasattr(values, "to_pylist") or is_library_instance("polars", "Series", values):
        return _convert_series(values, name)
    # Without dtype=object, NumPy would convert a NaN in a list of text to the label "nan".
    array: Any = np.ma.asarray(values, dtype=None if hasattr(values, "dtype") else object)
    if array.dtype.kind in "iuf":
        return np.array(array.astype(np.float64).filled(np.nan)), "numbers"
    if array.dtype.kind in "mM":
        times = array.filled(np.array("NaT", array.dtype))
        durations = times - np.datetime64(0, "D") if array.dtype.kind == "M" else times
        return np.asarray(durations / np.timedelta64(1, "D")), "days"
    if array.dtype.kind not in "bOSTU":
        raise _create_type_error(name, array.dtype)
    return _convert_objects(_replace_missing_with_none(array.tolist()), name)


def _convert_series(values: Any, name: str) -> tuple[Array, ValueKind]:
    """Convert a Polars series or an Arrow array."""
    import narwhals.stable.v2 as nw

    if is_library_instance("pyarrow", "Array", values):
        values = sys.modules["pyarrow"].chunked_array([values])
    if getattr(getattr(values, "type", None), "extension_name", "").startswith("pandas."):
        return to_typed_variable(values.to_pandas(), name)  # periods and intervals
    series = nw.from_native(values, series_only=True)
    if series.dtype.is_nested():
        raise _create_type_error(name, series.dtype)
    if series.dtype in (nw.Categorical, nw.Enum):
        return to_labels(series.to_list()), "categories"
    wide_types = (nw.Int128, nw.UInt128, nw.Decimal)
    is_machine_number = series.dtype.is_numeric() and series.dtype not in wide_types
    has_numpy_dtype = is_machine_number or series.dtype in (nw.Datetime, nw.Duration)
    return to_typed_variable(np.asarray(values) if has_numpy_dtype else series.to_list(), name)


def _replace_missing_with_none(items: list[Any]) -> list[Any]:
    """Replace NaN, NaT and pandas' NA with None."""
    pandas_na = getattr(sys.modules.get("pandas"), "NA", None)
    return [
        None if item is pandas_na or (not isinstance(item, np.ndarray) and item != item) else item
        for item in items
    ]


def _convert_objects(items: list[Any], name: str) -> tuple[Array, ValueKind]:
    """Convert Python objects, with None for missing values, according to their types."""
    types = set(map(type, items)) - {type(None)}
    if types and types <= {bool, np.bool_}:
        return to_labels(items), "categories"
    if all(issubclass(item_type, Real | Decimal) for item_type in types):
        return np.array(items, dtype=np.float64), "numbers"
    if all(issubclass(item_type, date | time | timedelta) for item_type in types):
        return np.array([None if item is None else to_days(item) for item in items], float), "days"
    if types <= {np.datetime64} or types <= {np.timedelta64}:
        return to_typed_variable(np.array(items, dtype=types.pop()), name)
    if types == {getattr(sys.modules.get("pyarrow"), "MonthDayNano", None)}:
        intervals = np.array([item or (np.nan,) * 3 for item in items], float)
        return intervals @ _DAYS_PER_INTERVAL_FIELD, "days"
    if unsupported_types := types & {list, dict, set, np.ndarray, complex}:
        raise _create_type_error(name, unsupported_types.pop().__name__)
    if str in types and any(isinstance(item, float) and item % 1 for item in items):
        text = next(item for item in items if isinstance(item, str))
        raise InputError(
            f"{name} contains {text!r} among numbers; correct it, or mark it as missing"
        )
    return to_labels(items), "text"


def get_ordered_levels(values: Any) -> list[str]:
    """Return the levels of any library's ordered categorical, and [] for other `values`."""
    if getattr(getattr(values, "dtype", None), "ordered", False):  # pandas
        levels = values.dtype.categories.tolist()
    elif is_library_instance("polars", "Enum", getattr(values, "dtype", None)):
        levels = values.dtype.categories.to_list()
    elif getattr(getattr(values, "type", None), "ordered", False):  # an Arrow dictionary
        array = values.combine_chunks() if hasattr(values, "chunks") else values
        levels = array.dictionary.to_pylist()
    else:
        return []
    return list(map(format_label, levels))


def to_days(value: date | time | timedelta) -> float:
    """Return the days in a duration, since midnight for a time, or since 1970 for a date."""
    if isinstance(value, timedelta):
        return value / _DAY
    if isinstance(value, time):
        value = datetime.combine(date(1970, 1, 1), value)
    elif not isinstance(value, datetime):
        value = datetime.combine(value, time())
    return (value - datetime(1970, 1, 1, tzinfo=UTC if value.tzinfo else None)) / _DAY


def format_label(value: object) -> str:
    """Format `value` as a label: "3" for 3.0, and "" for a missing value."""
    if isinstance(value, float):
        # Adding 0.0 converts -0.0 to 0.0.
        return "" if value != value else str(value + 0.0).removesuffix(".0")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value)


def to_labels(values: Any) -> Array:
    """Return `values` as an object array of text, with None where they are missing or empty."""
    items = values.tolist() if isinstance(values, np.ndarray) else values
    return np.array([format_label(item) or None for item in items], dtype=object)


def is_missing(values: Array) -> Array:
    """Return the mask of a variable's missing values."""
    return np.asarray(values == None if values.dtype == object else np.isnan(values))  # noqa: E711


def _create_type_error(name: str, dtype: Any) -> InputError:
    return InputError(f"{name} has the type {dtype}; convert it to real numbers or to labels")
