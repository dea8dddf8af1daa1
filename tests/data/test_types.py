"""The conversion of Python objects to columns and variables."""

from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from mdcscreen.data import frames
from mdcscreen.data.alignment import align_by_position
from mdcscreen.data.convert import to_dataset
from mdcscreen.data.inputs import validate_inputs
from mdcscreen.errors import InputError

TABLE = {
    "x": [0.5, None, 2.0],
    "price": [Decimal("1.25"), Decimal("2.00"), None],
    "day": [None, date(1970, 1, 3), date(1971, 1, 1)],
    "stay": [timedelta(hours=6), None, timedelta(3)],
    "site": ["b", None, "a"],
    "ok": [True, None, False],
    **{f"n{index}": [7, 8, 9] for index in range(6)},
}
NUMBERS = [[0.5, None, 2], [1.25, 2, None], [None, 2, 365], [0.25, None, 3], *[[1, None, 0]] * 2]


@pytest.mark.parametrize("min_rows_without_copy", [1, 100])
@pytest.mark.parametrize("create_frame", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table])
def test_every_library_gives_the_same_table(create_frame, min_rows_without_copy, monkeypatch):
    monkeypatch.setattr(frames, "_MIN_ROWS_WITHOUT_COPY", min_rows_without_copy)
    data = to_dataset(create_frame(TABLE))
    assert (data.names, data.levels) == (list(TABLE), {4: ["a", "b"], 5: ["False", "True"]})
    assert_array_equal(data.source.read(0, 7).T, np.array([*NUMBERS, [7, 8, 9]], float))
    assert_array_equal(data.source.read(6, 8).T, [[7, 8, 9]] * 2)


@pytest.mark.parametrize("create_frame", [pd.DataFrame, pl.DataFrame])
def test_numbers_as_text_are_rejected_unless_categorical(create_frame):
    with pytest.raises(InputError, match=r"'\$12\.50' in 'price' is not a plain number"):
        to_dataset(create_frame({"price": ["$12.50", "$3.00"] * 5}))
    with pytest.raises(InputError, match="'x' contains numbers as text"):
        to_dataset(create_frame({"x": [str(row / 4) for row in range(20)]}))
    labels = [*map(str, range(1, 13)), "other"]
    with pytest.raises(InputError, match="'other' in 'month'"):
        to_dataset(create_frame({"month": labels}))
    month = (
        pd.Categorical(labels)
        if create_frame is pd.DataFrame
        else pl.Series(labels, dtype=pl.Categorical)
    )
    assert to_dataset(create_frame({"month": month})).variable("month").tolist() == labels


@pytest.fixture
def X(rng):
    return rng.normal(size=(8, 4))


Y = np.array([3.0, 1, 4, 1, 5, 9, 2, 6])
OBSERVED = Y % 2 == 1


@pytest.mark.parametrize(
    "y", [pa.array(Y), pa.chunked_array([Y]), Y[:, None].view(np.matrix), list(map(Decimal, Y))]
)
def test_responses_in_other_containers(X, y):
    assert_array_equal(validate_inputs(X, y).responses["y"], Y)


def test_matrices_and_pandas_missing_value(X):
    objects = X.astype(object)
    y = Y.astype(object)
    objects[1, 2] = y[0] = pd.NA
    inputs = validate_inputs(objects, y)
    assert_array_equal(inputs.responses["y"], Y[1:])
    assert_array_equal(inputs.data.variable("x2"), [np.nan, *X[2:, 2]])
    assert type(validate_inputs(X.view(np.matrix), Y).data.source.read(0, 2)) is np.ndarray
    assert_array_equal(validate_inputs(X, X[:, :2] > 0).responses["y1"], X[:, 1] > 0)


def test_codings_of_events(X):
    records = np.rec.fromarrays([OBSERVED, Y], names="dead,days")
    for inputs in (validate_inputs(X, records), validate_inputs(X, Y, OBSERVED + 1)):
        assert_array_equal([inputs.event, inputs.responses["y"]], [OBSERVED, Y])


@pytest.mark.parametrize(
    ("columns", "event", "message"),
    [
        ({"t": Y, "Status": OBSERVED + 1}, None, "1/2 column 'Status'"),
        ({"OS.time": Y, "OS": OBSERVED}, None, "column 'OS' suggests"),
        ({"t": np.where(OBSERVED, Y, np.nan), "event": OBSERVED}, None, "'event' suggests"),
        ({"t": np.where(OBSERVED, Y, np.nan)}, OBSERVED, "missing in 3 of the 3 censored rows"),
        ({"t": Y - 2}, OBSERVED, "negative time -1"),
        ({"t": Y}, Y % 3, "contains '0', '1', '2'"),
    ],
)
def test_invalid_censored_times_are_rejected(X, columns, event, message):
    with pytest.raises(InputError, match=message):
        validate_inputs(pd.DataFrame(X).assign(**columns), next(iter(columns)), event)


def resolve_groups(X, groups):
    return {
        name: x.tolist() for name, x in validate_inputs(X, Y, feature_groups=groups).groups.items()
    }


def test_groups_are_matched_by_label(X):
    frame = pd.DataFrame(X, columns=[10, 20, 30, 40])
    expected = {"A": [1, 3], "B": [0]}
    mask = pd.Series([True, True, False], [40, 20, 10])
    for groups in (
        pd.Series(["A", "B", "A"], [40, 10, 20]),
        {"A": [20, 40], "B": 10},
        {"A": [1, 3], "B": 0},
        {"A": [False, True, False, True], "B": np.arange(4) == 0},
        {"A": mask, "B": ~mask},
    ):
        assert resolve_groups(frame, groups) == expected
    with pytest.raises(InputError, match="could be a column's name or its index"):
        resolve_groups(frame.set_axis([1, 2, 3, 4], axis=1), {"A": [1, 2]})


def test_pairing_by_position(X):
    frame = pd.DataFrame(X, index=np.arange(8)[::-1])
    y = pd.Series(Y, np.arange(8) + 5)
    assert_array_equal(validate_inputs(frame, align_by_position(y, frame)).responses["y"], Y)


def test_inexact_ids_and_text_among_numbers_are_rejected(X):
    with pytest.raises(InputError, match="float64 cannot represent exactly"):
        validate_inputs(X, Y, subjects=2**60 + np.arange(8))
    with pytest.raises(InputError, match="'dose' contains '<1' among numbers"):
        to_dataset(pd.DataFrame({"dose": [1.5, "<1", 2.5]}))
