"""Arguments, containers and the result."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import zarr
from hypothesis import given
from strategies import tables

import mdcscreen as ms


@pytest.fixture
def data(rng):
    X = rng.normal(size=(50, 30))
    return X, X[:, 4] ** 2 + X[:, 9] + 0.1 * rng.normal(size=50)


@pytest.fixture
def columns(data):
    return {f"g{j}": x for j, x in enumerate(data[0].T)}


def test_the_default_keeps_n_over_log_n(data):
    result = ms.screen(*data)
    assert list(result.selected) == list(result.ranking[:12])
    assert (np.diff(result.scores[result.ranking]) <= 0).all()
    assert set(result.selected_names[:2]) == {"x4", "x9"}
    assert result.pvalues is result.qvalues is None


def test_the_result_is_immutable_and_pickles(data):
    result = ms.screen(*data, pvalues=True)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.scores = None
    copy = pickle.loads(pickle.dumps(result))
    assert str(copy) == str(result)
    for instance in result, copy:
        for array in instance.scores, instance.ranking, instance.selected, instance.qvalues:
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 1


def test_the_result_keeps_its_own_copies(data):
    X, y = data
    result = ms.screen(X, y)
    x4 = X[:, 4].copy()
    original = y.copy()
    X[:] = 0
    y[:] = 0
    assert (result.top_columns[4] == x4).all()
    assert (result.response.observed[:, 0] == original).all()


def test_to_frame(data):
    result = ms.screen(*data, keep=3, pvalues=True)
    frame = result.to_frame()
    assert list(frame)[:6] == ["rank", "name", "score", "selected", "pvalue", "qvalue"]
    assert list(frame["rank"]) == list(range(1, 31))
    assert list(frame["selected"]) == [True] * 3 + [False] * 27
    assert (frame.sort_index()["pvalue"] == result.pvalues).all()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_keep_their_names(data, columns, frame):
    expected = ms.screen(*data)
    table = frame({"y": data[1], **columns})
    for result in ms.screen(table, "y"), ms.screen(frame(columns), table["y"]):
        assert (result.scores == expected.scores).all()
        assert result.selected_names == [f"g{j}" for j in expected.selected]


def test_every_representation_of_missing_values(data):
    X = (data[0] * 10).round()
    y = data[1]
    is_missing = X % 7 == 0
    expected = ms.screen(np.where(is_missing, np.nan, X), y).scores
    with_nan = pd.DataFrame(np.where(is_missing, np.nan, X)).add_prefix("g")
    for container in [
        np.ma.masked_array(X.astype(int), is_missing),
        np.where(is_missing, None, X).tolist(),
        with_nan.astype("Int64"),
        with_nan.astype("float64[pyarrow]"),
        with_nan.astype(object),
        with_nan.astype({"g0": "Float32", "g3": "Int8"}),
        pl.from_pandas(with_nan).cast(pl.Int32),
        pl.from_pandas(with_nan).cast({"g0": pl.Decimal(9, 2), "g1": pl.Int8}),
        scipy.sparse.csr_array(np.where(is_missing, np.nan, X)),
    ]:
        np.testing.assert_allclose(ms.screen(container, y).scores, expected, rtol=1e-12)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_two_labels_score_as_zero_and_one(data, frame):
    flag = data[0][:, 9] > 0
    y = data[1]
    table = frame({"flag": flag, "text": np.where(flag, "a", "b"), "number": flag * 1.0})
    scores = ms.screen(table, y, method="dc").scores
    np.testing.assert_allclose(scores, scores[2])
    assert ms.screen(table, "flag").response.labels == ("False", "True")


def test_arrays_on_disk(data, tmp_path):
    X, y = data
    np.save(tmp_path / "X.npy", X)
    zarr_array = zarr.create_array(tmp_path / "X.zarr", data=X, chunks=(7, 4))
    for container in np.load(tmp_path / "X.npy", mmap_mode="r"), zarr_array:
        assert (ms.screen(container, y).scores == ms.screen(X, y).scores).all()


def test_threads_share_a_file_of_one_span(rng, tmp_path):
    X = rng.normal(size=(500, 3001))
    y = rng.normal(size=500)
    np.save(tmp_path / "X.npy", X)
    data = ms.read(tmp_path / "X.npy")
    assert len(data.source.get_span_boundaries()) == 2
    assert (ms.screen(data, y, n_jobs=3).scores == ms.screen(X, y).scores).all()


@pytest.mark.parametrize("method", ["mdc", "sis"])
@pytest.mark.parametrize("layout", [scipy.sparse.csc_array, scipy.sparse.csr_array])
@given(tables(200))
def test_sparse_matrices_score_as_dense_ones(method, layout, table):
    X = np.tile(table[0], 9)
    y = table[1]
    rng = np.random.default_rng(0)
    X[rng.random(X.shape) > rng.random(X.shape[1]) ** 2] = 0
    Y = np.column_stack([y, rng.random(len(y))])
    expected = None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mdcscreen.data.sources.sparse._compute_span_width", lambda *_: 40)
        result = ms.screen(layout(X), Y, method=method)
        expected = ms.screen(X, Y, method=method)
    np.testing.assert_allclose(result.scores, expected.scores, rtol=1e-9, atol=1e-13)
    for column, values in result.top_columns.items():
        np.testing.assert_array_equal(values, X[:, column])


def test_a_huge_sparse_matrix_is_never_made_dense(rng):
    n = p = 200_000
    X = scipy.sparse.csc_array((rng.random(p), (rng.integers(0, n, p), np.arange(p))), shape=(n, p))
    y = rng.normal(size=n)
    assert y[X.indices[ms.screen(X, y).ranking[0]]] == max(y[X.indices], key=abs)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": np.zeros(50)}, "reshape"),
        ({"X": np.zeros((50, 0))}, "no columns"),
        ({"X": np.zeros((50, 2), complex)}, "real numbers"),
        ({"X": [["a", "b"]] * 50}, "pass text in a data frame"),
        ({"X": "data.csv"}, "mdcscreen.read"),
        (
            {"X": pd.DataFrame({"g": [*map(str, range(49)), "oops"]})},
            "'oops' in 'g' is not a plain number",
        ),
        ({"y": np.arange(49)}, "`y` has 49 rows, but X has 50"),
        ({"y": None}, "`y` is needed"),
        ({"y": 3}, "`y` must be a column's name"),
        ({"y": "weight"}, "no column named 'weight'"),
        ({"y": np.full(50, np.nan)}, "only 0 rows have a value"),
        ({"y": [f"s{row}" for row in range(50)]}, "too many for classes"),
        ({"method": "MDC"}, "did you mean 'mdc'"),
        ({"method": "qasis"}, "needs `tau`"),
        *[({"tau": tau}, "`tau` must be") for tau in (0, 1.0, 75, np.nan, "half", [])],
        *[({"keep": keep}, "`keep` must be") for keep in (0, -1, 0.1, True, ms.FDR)],
        ({"null": "mean"}, "needs `pvalues`"),
        ({"null": "none", "pvalues": True}, "`null` must be"),
        ({"n_jobs": 0}, "`n_jobs` must be"),
        ({"rng": -1}, "`rng` must be"),
    ],
)
def test_invalid_arguments_are_named_in_the_error(data, change, message):
    with pytest.raises(ms.InputError, match=message):
        ms.screen(**{"X": data[0], "y": data[1]} | change)


def test_an_ambiguous_name_is_refused(data):
    with pytest.raises(ms.InputError, match="2 columns are named 'y'"):
        ms.screen(pd.DataFrame(data[0][:, :3], columns=["y", "y", "a"]), "y")


def test_progress_goes_to_standard_error(data, capsys):
    ms.screen(*data)
    assert capsys.readouterr() == ("", "")
    ms.screen(*data, progress=True)
    out, err = capsys.readouterr()
    assert out == ""
    assert "100%" in err
