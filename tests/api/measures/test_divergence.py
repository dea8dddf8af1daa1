"""The measures, against R's values and their definitions."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import mdcscreen as ms


@pytest.fixture(scope="module")
def r_reference(reference):
    values = json.loads((reference / "small_measures.json").read_text())
    return pd.read_csv(reference / "small.csv"), values


def compute_squared_measures(x, y):
    return [
        measure(x, y, unbiased=unbiased)
        for unbiased in (False, True)
        for measure in (ms.mdd_sqr, ms.mdc_sqr)
    ]


def compute_by_definition(x, y):
    n = len(x)
    centered_y = y - y.mean(axis=0)
    a = np.linalg.norm(x[:, None] - x, axis=2)
    b = np.sum((y[:, None] - y) ** 2, axis=2) / 2
    biased = -np.sum(a * (centered_y @ centered_y.T)) / n**2
    centered = a - a.mean(axis=0) - a.mean(axis=1)[:, None] + a.mean()
    scale = np.linalg.norm(centered_y.T @ centered_y / n) * np.sqrt(np.mean(centered**2))
    for matrix in a, b:
        matrix += matrix.sum() / ((n - 1) * (n - 2)) - (
            matrix.sum(axis=0) + matrix.sum(axis=1)[:, None]
        ) / (n - 2)
        np.fill_diagonal(matrix, 0)
    norms = np.linalg.norm(a) * np.linalg.norm(b)
    unbiased = np.sum(a * b) / (n * (n - 3)), np.sum(a * b) / norms if norms > 1e-9 else 0
    return [biased, biased / scale if scale else 0, *unbiased]


@pytest.mark.parametrize(
    "key", ["y | x1", "y | x4", "y | x1,x2,x3", "y,y2 | x2", "y,y2 | x1,x2,x3"]
)
def test_mdd_and_mdc_match_r(r_reference, key):
    data, values = r_reference
    y, x = (data[names.split(",")] for names in key.split(" | "))
    assert_allclose(compute_squared_measures(x, y), list(values[key].values()), rtol=1e-9)
    assert_allclose([ms.mdd(x, y) ** 2, ms.mdc(x, y) ** 2], list(values[key].values())[:2])


def test_partial_forms_and_the_matrix_match_r(r_reference):
    data, values = r_reference
    actual = [measure(data.x1, data.y, data.z) for measure in (ms.partial_mdd, ms.partial_mdc)]
    assert_allclose(actual, list(values["y | x1 ; z"].values()), rtol=1e-9)
    matrix = ms.mddm(data[["x1", "x2", "x3"]], data[["y", "y2"]])
    assert_allclose(matrix, values["mddm y,y2 | x1,x2,x3"], rtol=1e-9)


@given(n=st.integers(5, 20), p=st.integers(1, 2), q=st.integers(1, 2), seed=st.integers(0, 999))
def test_tied_values_match_the_definitions(n, p, q, seed):
    rng = np.random.default_rng(seed)
    x = rng.poisson(0.5, (n, p)) * 1.0
    y = rng.poisson(1, (n, q)) * 1.0
    assert_allclose(compute_squared_measures(x, y), compute_by_definition(x, y), atol=1e-9)


def test_several_bands_match_the_definitions(rng):
    x = rng.normal(size=(500, 2))
    y = rng.normal(size=(500, 2))
    assert_allclose(compute_squared_measures(x, y), compute_by_definition(x, y), rtol=1e-9)
    assert ms.partial_mdd(x, y, np.zeros(500)) == pytest.approx(compute_by_definition(x, y)[2])


def test_the_matrix_of_one_column_keeps_small_entries_exact(rng):
    x = rng.normal(size=50)
    y = rng.normal(size=(50, 4)) * [1, 1e-9, 1e6, 0]
    centered_y = y - y.mean(axis=0)
    assert_allclose(
        ms.mddm(x, y), -centered_y.T @ np.abs(x[:, None] - x) @ centered_y / 50**2, rtol=1e-9
    )


@pytest.mark.parametrize("columns", [1, 2])
def test_measures_are_accurate_under_shift_and_scale(columns, rng):
    x = rng.integers(20, size=(20, columns))
    y = rng.integers(20, size=20)
    z = np.arange(20)
    expected = compute_squared_measures(x, y)
    assert_allclose(compute_squared_measures(x + 10**8, y + 3 * 10**9), expected, rtol=1e-12)
    assert_allclose(
        compute_squared_measures(x.astype(np.uint8), y.astype(np.float32)), expected, rtol=1e-12
    )
    for scale in 1e-150, 1e150:
        assert_allclose(compute_squared_measures(x * scale, y / scale)[1::2], expected[1::2])
        assert_allclose(ms.mdd_sqr(x * scale, y / scale) * scale, expected[0])
        assert_allclose(ms.partial_mdc(x * scale, y * scale, z * scale), ms.partial_mdc(x, y, z))


def test_constants_give_0(rng):
    constant = np.full(7, 0.1)
    varying = rng.normal(size=7)
    assert (
        compute_squared_measures(constant, varying)
        == compute_squared_measures(varying, constant)
        == [0] * 4
    )
    assert (
        ms.partial_mdc(varying, constant, varying**2)
        == ms.partial_mdd(constant, varying, constant)
        == 0
    )
    assert ms.partial_mdc(constant, varying, varying**2) == pytest.approx(0, abs=1e-12)


def test_incomplete_rows_are_dropped_without_modifying_inputs(rng):
    x, y = rng.normal(size=(2, 20))
    expected = ms.mdc(x[3:], y[3:])
    x[0] = np.nan
    y = pd.array([1, None, None, *y[3:]], dtype="Float64")
    x.flags.writeable = False
    assert ms.mdc(x, pd.Series(y)) == expected
    assert ms.mdc(np.ma.masked_array(np.nan_to_num(x), np.isnan(x)), pd.Series(y)) == expected


def test_input_is_read_as_screen_reads_it(rng):
    x = pd.Series(rng.normal(size=30))
    labels = rng.choice(list("abc"), 30)
    assert ms.mdc_sqr(x, labels) == pytest.approx(ms.screen(x.to_frame(), labels).scores[0])
    assert ms.mdd_test(x, labels, rng=0).statistic > 0
    named = pd.Series(rng.normal(size=30), index=[f"s{i}" for i in range(30)])
    assert ms.mdc_sqr(x, named) == pytest.approx(ms.screen(x.to_frame(), named).scores[0])


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.arange(5), "x has 5, y has 6"),
        ([1, 2, np.inf, 4, 5, 6], "'x' is infinite in row 2"),
        ([1, 2, 3, 4, np.nan, np.nan], "at least 5 complete rows"),
        (np.arange(6) * 1j, "convert it to real numbers"),
        (np.zeros((6, 2, 2)), "a value for each row"),
        (pd.Series(range(6), index=range(6)[::-1]), "index"),
    ],
)
def test_invalid_input_is_rejected(x, message):
    with pytest.raises(ms.InputError, match=message):
        ms.mdd(x, pd.Series(range(6)))


@pytest.mark.parametrize(("n", "columns"), [(100_000, 1), (3000, 2)])
def test_memory_is_linear(n, columns, rng):
    x = rng.normal(size=(n, columns))
    y = rng.normal(size=n)
    ms.mdc(x[:9], y[:9])
    tracemalloc.start()
    ms.mdc_sqr(x, y, unbiased=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2500 * n
