"""Arrow, Polars and Dask objects, and labeled kinship matrices, are read as pandas frames are."""

import warnings

import numpy as np
import pandas as pd
import pytest

import mdcscreen as ms
from mdcscreen.data.convert import to_dataset

pa = pytest.importorskip("pyarrow")
ROW_COUNT = 30


@pytest.fixture
def frame():
    values = np.random.default_rng(0).normal(size=(ROW_COUNT, 3))
    return pd.DataFrame(values, columns=["a", "b", "y"]).sample(frac=1, random_state=0)


def assert_same_result(result, expected):
    assert result.selected_names == expected.selected_names
    np.testing.assert_allclose(result.scores, expected.scores)


@pytest.mark.parametrize("convert", [pa.table, pa.RecordBatch.from_pandas])
def test_arrow_index_labels_the_rows(frame, convert):
    assert_same_result(ms.screen(convert(frame), "y"), ms.screen(frame, "y"))
    assert_same_result(ms.screen(convert(frame), frame.y), ms.screen(frame, frame.y))
    with pytest.raises(ms.InputError, match="another order"):
        ms.screen(convert(frame), frame.y.sort_index())


def test_arrow_names_may_repeat(frame):
    frame = frame.assign(label=["u", "v", "w"] * 10).set_axis(["a", "a", "y", "a"], axis=1)
    table = pa.table([values.tolist() for _, values in frame.items()], names=list(frame))
    assert_same_result(ms.screen(table, "y"), ms.screen(frame, "y"))


def test_arrow_interval_counts_days():
    intervals = pa.array([(0, 2, 0), (12, 0, 0), None], pa.month_day_nano_interval())
    data = to_dataset(pa.table({"gap": intervals}))
    np.testing.assert_allclose(data.variable("gap"), [2, 365.2425, np.nan])


def test_pandas_interval_in_arrow_has_the_same_labels():
    frame = pd.DataFrame({"bin": pd.interval_range(0, 3)})
    assert to_dataset(pa.table(frame)).levels == to_dataset(frame).levels


@pytest.mark.parametrize("dtype_name", ["Int128", "UInt128"])
@pytest.mark.parametrize("first", [0, None])
def test_polars_wide_integers_are_numbers(frame, dtype_name, first):
    pl = pytest.importorskip("polars")
    counts = pl.Series("n", [first, *range(1, ROW_COUNT)], getattr(pl, dtype_name))
    X = pl.DataFrame({"a": frame.a.to_numpy(), "n": counts})
    floats = X.cast(pl.Float64)
    assert_same_result(ms.screen(X, counts), ms.screen(floats, floats["n"]))


def test_dask_frame_is_read_without_a_warning(frame):
    dd = pytest.importorskip("dask.dataframe")
    lazy_frame = dd.from_pandas(frame, npartitions=2)
    with warnings.catch_warnings(action="error"):
        assert_same_result(ms.screen(lazy_frame, "y"), ms.screen(frame, "y"))


def create_kinship(size):
    factors = np.random.default_rng(1).normal(size=(size, 50))
    return factors @ factors.T / 50


def test_default_kinship_labels_are_ambiguous_for_shuffled_rows(frame):
    kinship = pd.DataFrame(create_kinship(ROW_COUNT))
    with pytest.raises(ms.InputError, match="may be sample IDs or pandas' default"):
        ms.screen(frame, "y", kinship=kinship)
    ordered = frame.sort_index()
    expected = ms.screen(ordered, "y", kinship=kinship.to_numpy())
    assert_same_result(ms.screen(ordered, "y", kinship=kinship), expected)


@pytest.mark.parametrize("Y", [("y", "b"), "y"])
def test_screen_each_matches_kinship_by_label(frame, Y):
    ids = [f"s{index}" for index in range(ROW_COUNT + 5)]
    kinship = pd.DataFrame(create_kinship(len(ids)), ids, ids)
    frame = frame.rename(index="s{}".format)
    aligned = kinship.loc[frame.index, frame.index].to_numpy()
    result = ms.screen_each(frame, Y, kinship=kinship).to_frame()
    pd.testing.assert_frame_equal(result, ms.screen_each(frame, Y, kinship=aligned).to_frame())
