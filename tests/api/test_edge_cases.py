"""Inputs that break other packages, for every method."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import mdcscreen as ms
from mdcscreen.methods import METHODS

METHOD_OPTIONS = {name: {"method": name} for name in METHODS} | {
    "qasis": {"method": "qasis", "tau": 0.75},
    "mdc-q": {"tau": 0.75},
    "sis-q": {"method": "sis", "tau": 0.75},
}


@pytest.fixture(params=METHOD_OPTIONS)
def screen(request):
    return lambda X, y, **options: ms.screen(X, y, **METHOD_OPTIONS[request.param], **options)


@pytest.fixture
def data(rng):
    X = rng.normal(size=(60, 21))
    return X, X[:, 3] + X[:, 5] ** 2 + 0.3 * rng.normal(size=60)


def assert_same_scores(result, expected, rtol=1e-7):
    assert expected.scores.max() > 0
    np.testing.assert_allclose(result.scores, expected.scores, rtol, 1e-10 * expected.scores.max())


@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_large_offsets(screen, dtype):
    x = np.arange(20, dtype=dtype)
    X = np.column_stack([x, x * 7 % 20])
    assert_same_scores(screen(X + 10**8, x + 3 * 10**9), screen(X, x))


@pytest.mark.parametrize("scale", [1e-300, 1e-150, 1e150, 1e300])
def test_extreme_column_scales(screen, data, scale):
    X, y = data
    assert_same_scores(screen(X * scale, y), screen(X, y))


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_extreme_response_scales(screen, data, scale):
    X, y = data
    assert (screen(X, y * scale).ranking == screen(X, y).ranking).all()


@pytest.mark.parametrize("dtype", ["i1", "u1", "?", "f2", "f4", "u8", ">f8", ">i2", "g", "O"])
def test_dtypes(screen, data, rng, dtype):
    X = rng.integers(-128, 128, data[0].shape)
    X = (X > 0 if dtype == "?" else X + 128 if "u" in dtype else X).astype(dtype)
    assert_same_scores(screen(X, data[1]), screen(X.astype(float), data[1]))


def test_memory_layouts_agree_and_inputs_are_not_modified(screen, data):
    X, y = data
    expected = screen(X, y)
    original = (X.copy(), y.copy())
    read_only = X.copy()
    read_only.flags.writeable = False
    for variant in read_only, np.asfortranarray(X), X.repeat(2, 1)[:, ::2], X[::-1].copy()[::-1]:
        assert (screen(variant, y).scores == expected.scores).all()
        assert (variant == original[0]).all()
    assert (y == original[1]).all()
    assert X.flags.writeable
    assert y.flags.writeable


def test_constant_columns(screen, data):
    X, y = data
    X[:, 0] = 0.1
    X[:, 1] = np.nan
    X[4:, 2] = np.nan
    result = screen(X, y, keep=99)
    assert (result.scores[:3] == 0).all()
    assert sorted(result.selected) == list(range(3, 21))
    assert "3 constant columns" in str(result)


def test_only_constant_columns(screen, data):
    result = screen(np.ones((60, 3)), data[1])
    assert len(result.selected) == 0
    assert "Kept 0 columns" in str(result)


def test_constant_response(screen, data):
    with pytest.raises(ms.InputError, match="'y' is constant"):
        screen(data[0], np.full(60, 0.1))


def test_constant_quantile_indicator(data):
    with pytest.raises(ms.InputError, match=r"above its 0\.75 quantile, because of ties"):
        ms.screen(data[0], np.minimum(data[1], 0), tau=0.75)


def test_shifted_response(screen, data):
    X, y = data
    assert_same_scores(screen(X, y + 1000), screen(X, y))


def test_row_order_with_ties(screen, data, rng):
    X = data[0].round(1)
    y = data[1].round()
    order = rng.permutation(60)
    assert_same_scores(screen(X[order], y[order]), screen(X, y))


def test_missing_responses_drop_their_rows(screen, data):
    X, y = data
    y[:4] = np.nan
    result = screen(X, y)
    assert_same_scores(result, screen(X[4:], y[4:]))
    assert result.n == 56
    assert "4 rows dropped" in str(result)


@pytest.mark.parametrize("sign", [1, -1])
def test_infinity(screen, data, sign):
    X, y = data
    y[0] = np.nan
    X[7, 12] = sign * np.inf
    with pytest.raises(ms.InputError, match="'x12' is infinite in row 7"):
        screen(X, y)
    y[9] = sign * np.inf
    with pytest.raises(ms.InputError, match="'y' is infinite in row 9"):
        screen(X, y)


def test_misaligned_pandas_index_is_rejected(data):
    X = pd.DataFrame(data[0])
    y = pd.Series(data[1])
    with pytest.raises(ms.InputError, match="index of `y` differs from that of X"):
        ms.screen(X, y[::-1])
    with pytest.raises(ms.InputError, match="index of `covariates` differs from that of y"):
        ms.screen(data[0], y, covariates=X[[0]][::-1])
    assert_same_scores(ms.screen(X.rename(index="s{}".format), y), ms.screen(*data))


def test_square_matrix_is_not_treated_as_distances(screen, rng):
    X = rng.normal(size=(30, 30))
    X = np.abs(X + X.T) * (1 - np.eye(30))
    assert screen(X, X[:, 4] + 0.01 * rng.normal(size=30)).ranking[0] == 4


def test_memory_is_linear_in_the_rows(screen, rng):
    X = rng.normal(size=(25_000, 3))
    y = X[:, 1] + rng.normal(size=25_000)
    screen(X, y)
    tracemalloc.start()
    top_column = screen(X, y).ranking[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert top_column == 1
    assert peak < 100e6


def test_minimal_shapes(screen, data):
    X, y = data
    assert list(screen(X[:, 3:4], y).selected) == [0]
    assert len(screen(X, y, keep=500).selected) == 21
    assert len(screen(X[:5], y[:5]).scores) == 21
    with pytest.raises(ms.InputError, match="3 rows, and screening needs at least 5"):
        screen(X[:3], y[:3])


def test_input_order_breaks_ties_between_duplicate_columns(screen, data):
    X, y = data
    X[:, [9, 17]] = X[:, [screen(X, y).ranking[0]]]
    result = screen(X, y, keep=1)
    assert result.selected[0] == result.ranking[0] < 9


def test_scores_do_not_depend_on_threads_or_block_size(screen, rng, monkeypatch):
    X = rng.normal(size=(40, 700))
    X[:, :300] = rng.integers(0, 3, (40, 300))
    X[rng.random(X.shape) < 0.001] = np.nan
    y = X[:, 650] + rng.normal(size=40)
    expected = screen(X, y, n_jobs=1)
    monkeypatch.setattr("mdcscreen.data.sources.base.BLOCK_VALUES", 2000)
    assert (screen(X, y, n_jobs=3).scores == expected.scores).all()


def test_noncanonical_sparse_matrices(screen, data, rng):
    values = rng.normal(size=400) * (rng.random(400) < 0.9)
    rows = rng.integers(0, 60, 400)
    indptr = np.r_[0, 0, np.sort(rng.integers(0, 400, 19)), 400]
    X = scipy.sparse.csc_array((values.copy(), rows.copy(), indptr), shape=(60, 21))
    for variant in X, X.tocsr(), X.tocoo(), scipy.sparse.csr_matrix(X):
        assert_same_scores(screen(variant, data[1]), screen(X.toarray(), data[1]))
    assert (X.indices == rows).all()
    assert (X.data == values).all()


def test_identifier_column_scores_zero(data):
    frame = pd.DataFrame(data[0]).assign(id=[f"s{row}" for row in range(60)])
    assert ms.screen(frame, data[1]).scores[-1] == 0


def test_repeated_names(data):
    result = ms.screen(pd.DataFrame(data[0][:, 2:6], columns=["a", "a", "a#2", "a"]), data[1])
    assert result.names == ["a", "a#3", "a#2", "a#4"]
    assert result.selected_names[0] in ("a#3", "a#4")


def test_copy_of_the_response_is_reported(screen, data):
    X, y = data
    X[:, 11] = y
    assert "'x11' is a copy of the response" in str(screen(X, y))


def test_no_writable_cache():
    # Root can write anywhere, so Numba is told to look only where an unset variable points.
    program = (
        "import numba, mdcscreen as ms\n"
        "numba.config.CACHE_DIR = ''\n"
        "numba.config.CACHE_LOCATOR_CLASSES = 'UserProvidedCacheLocator'\n"
        "result = ms.screen([[1], [2], [3], [4], [5]], [1, 2, 9, 4, 4], method='sis')\n"
        "print(round(result.scores[0], 4))\n"
        "from mdcscreen.numerics.tiles import _copy_tiles\n"
        "print(type(_copy_tiles._cache).__name__)"
    )
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [
        b"0.1684",
        b"NullCache",
    ]


def test_stability_of_noise_is_low_with_few_columns(rng):
    frequencies = ms.stability(rng.normal(size=(1000, 50)), rng.normal(size=1000), draws=40, rng=0)
    assert np.median(frequencies) < 0.2
    assert frequencies.max() < 1
