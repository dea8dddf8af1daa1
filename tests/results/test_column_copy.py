"""A result copies the columns that it needs, and never reads X after `screen` returns."""

import gc
import pickle
import weakref

import dask.array
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import mdcscreen as ms
from mdcscreen.data.sources.memory import ArraySource
from mdcscreen.numerics.genotypes import pack_genotypes
from mdcscreen.results import column_copy
from mdcscreen.results.output.summary import format_selected_table
from mdcscreen.stats.effects.summaries import EffectSummarizer

COPY_LIMITS = {
    "float copy": {},
    "own dtype": {"MAX_DENSE_VALUE_LIMIT": 0, "VALUES_PER_TASK": 500},
    "fit at once": {"MAX_DENSE_VALUE_LIMIT": 0, "MAX_COPY_BYTES": 0},
}
CONVERTERS = {
    "row-major": np.array,
    "column-major": lambda X: np.array(X, order="F"),
    "int8": lambda X: X.astype("i1"),
    "masked": lambda X: np.ma.masked_equal(X, 7),
    "csc": sparse.csc_array,
    "csr": sparse.csr_array,
    "frame": lambda X: pd.DataFrame(X.copy()),
}


@pytest.fixture
def data(rng):
    X = rng.poisson(2.0, (120, 60)).astype(float)
    return X, X[:, 0] + rng.normal(size=120) > 2


def set_copy_limits(monkeypatch, strategy):
    for name, value in COPY_LIMITS[strategy].items():
        monkeypatch.setattr(column_copy, name, value)


def overwrite_with_ones(X):
    cells = X.data if sparse.issparse(X) else getattr(X, "iloc", X)
    cells[:] = 1


def test_table_is_full_for_many_selected_genotypes(rng):
    X = rng.binomial(2, 0.3, (8000, 1200)).astype("i1")
    y, covariate = rng.normal(size=(2, 8000))
    result = ms.screen(X, y, covariates=covariate, pvalues=True, keep=1000)
    table = result.to_frame().iloc[:1000]
    assert table.selected.all()
    assert table[["n", "effect", "se"]].notna().all(axis=None)
    assert (table.estimator == "least_squares").all()


@pytest.mark.parametrize("strategy", COPY_LIMITS)
@pytest.mark.parametrize("layout", CONVERTERS)
def test_overwriting_x_does_not_change_the_result(data, monkeypatch, layout, strategy):
    values, y = data
    expected = ms.screen(CONVERTERS[layout](values), y)
    set_copy_limits(monkeypatch, strategy)
    X = CONVERTERS[layout](values)
    result = ms.screen(X, y)
    overwrite_with_ones(X)
    y[:] = False
    pd.testing.assert_frame_equal(result.to_frame(), expected.to_frame())
    np.testing.assert_equal(result.top_columns, expected.top_columns)


@pytest.mark.parametrize("strategy", COPY_LIMITS)
@pytest.mark.parametrize(
    "options",
    [{"iterate": True}, {"pvalues": True, "covariates": "x1"}, {"feature_groups": range(60)}],
)
def test_result_holds_no_reference_to_x(data, monkeypatch, strategy, options):
    values, y = data
    expected = ms.screen(values, y, **options).to_frame()
    set_copy_limits(monkeypatch, strategy)
    X = values.copy()
    result = ms.screen(X, y, **options)
    reference = weakref.ref(X)
    del X
    gc.collect()
    assert reference() is None
    pd.testing.assert_frame_equal(result.to_frame(), expected)


@pytest.mark.parametrize("strategy", COPY_LIMITS)
def test_table_survives_file_deletion_and_pickling(data, tmp_path, monkeypatch, strategy):
    X, y = data
    expected = ms.screen(X, y).to_frame()
    set_copy_limits(monkeypatch, strategy)
    path = tmp_path / "X.npy"
    np.save(path, X)
    result = ms.screen(ms.read(path), y)
    path.unlink()
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(result)).to_frame(), expected)
    result.to_dict()["effect"][:] = 0
    pd.testing.assert_frame_equal(result.to_frame(), expected)


def test_dask_columns_are_copied(data, monkeypatch):
    X, y = data
    expected = ms.screen(X, y).to_frame()
    set_copy_limits(monkeypatch, "own dtype")
    result = ms.screen(dask.array.from_array(X, chunks=(60, 20)), y)
    pd.testing.assert_frame_equal(result.to_frame(), expected)


@pytest.mark.parametrize(("is_packed", "bytes_per_value"), [(False, 1), (True, 1 / 4)])
def test_copy_size_is_that_of_the_source_format(rng, monkeypatch, is_packed, bytes_per_value):
    counts = rng.binomial(2, 0.3, (4000, 300)).astype("i1")
    source = ArraySource(pack_genotypes(counts)[0] if is_packed else counts)
    top_indices = np.array([7, 1])
    other_indices = np.arange(0, 300, 2)
    copy_bytes = 4000 * 150 * bytes_per_value
    set_copy_limits(monkeypatch, "own dtype")

    monkeypatch.setattr(column_copy, "MAX_COPY_BYTES", copy_bytes)
    _, copy = column_copy.copy_columns(source, top_indices, other_indices, 2)
    requested = np.array([298, 7, 0, 150, 1])
    np.testing.assert_array_equal(copy.take(requested), counts[:, requested])

    monkeypatch.setattr(column_copy, "MAX_COPY_BYTES", copy_bytes - 1)
    assert column_copy.copy_columns(source, top_indices, other_indices, 2)[1] is None


def test_nothing_is_fitted_before_the_table_is_read(data, monkeypatch):
    monkeypatch.setattr(EffectSummarizer, "summarize_columns", lambda *_: 1 / 0)
    result = ms.screen(*data, keep=ms.FDR(0.1))
    assert result.selected_names[0] == "x0"
    with pytest.raises(ZeroDivisionError):
        result.to_dict()


def test_effects_do_not_depend_on_the_order_of_access(rng):
    X = rng.normal(size=(60, 27))
    y = X[:, 0] + rng.normal(size=60)
    expected = ms.screen(X, y, keep=27).to_dict()
    result = ms.screen(X, y, keep=27)
    for count in 1, 3, 15:
        result.to_dict(result.ranking[:count])
    np.testing.assert_equal(result.to_dict(), expected)


def test_long_printed_table_omits_effects_that_are_slow_to_fit(rng, monkeypatch):
    monkeypatch.setattr("mdcscreen.results.result.MAX_DISPLAY_VALUE_COUNT", 0)
    X = rng.normal(size=(60, 40))
    result = ms.screen(X, X[:, 0], keep=30)
    assert "rising" in repr(result)
    assert "shape" not in format_selected_table(result)
    assert result.to_frame().estimator.iloc[:30].all()
    assert "shape" in format_selected_table(result)
