"""Every method against R's values and against its definition."""

import naive
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from strategies import KINDS, tables

import mdcscreen as ms

COLUMNS_FROM_R = {
    "mdc": {},
    "mdcq_75": {"tau": 0.75},
    "sis": {"method": "sis"},
    "sisq_75": {"method": "sis", "tau": 0.75},
    "dc": {"method": "dc"},
    "sirs": {"method": "sirs"},
    "nis": {"method": "nis"},
}


@pytest.mark.parametrize("column", COLUMNS_FROM_R)
def test_small_data_matches_r(reference, column):
    data, expected = (pd.read_csv(reference / name) for name in ("small.csv", "small_scores.csv"))
    scores = ms.screen(data[expected["name"]], data["y"], **COLUMNS_FROM_R[column]).scores
    np.testing.assert_allclose(scores, expected[column], rtol=1e-9)


@pytest.mark.parametrize("column", COLUMNS_FROM_R)
def test_cardio_matches_r(shared, column):
    expected = pd.read_csv(shared / "reference/cardio_scores.csv")
    result = ms.screen(ms.read(shared / "data/cardio.csv"), "Ro1", **COLUMNS_FROM_R[column])
    assert result.names == list(expected["name"])
    np.testing.assert_allclose(result.scores, expected[column], rtol=1e-9, atol=1e-18)


def test_worked_example():
    x = np.arange(1, 6)[:, None]
    y = [1, 2, 9, 4, 4]
    assert ms.screen(x, y).scores[0] == pytest.approx(0.3245551645229, rel=1e-12)
    assert ms.screen(x, y, method="dc").scores[0] == pytest.approx(0.5816750507471, rel=1e-12)


@pytest.mark.parametrize("method", ["mdc", "sis", "dc", "sirs"])
@given(tables())
def test_scores_follow_the_definition(method, table):
    X, y = table
    expected = naive.compute_scores(naive.STATISTICS[method], X, y)
    np.testing.assert_allclose(
        ms.screen(X, y, method=method).scores, expected, rtol=1e-9, atol=1e-13
    )


@pytest.mark.parametrize("method", ["mdc", "sis"])
@given(tables(), st.lists(st.sampled_from([0.1, 0.5, 0.7, 0.9]), min_size=1, unique=True))
def test_quantile_levels_form_one_target(method, table, levels):
    X, y = table
    indicators = np.column_stack([naive.compute_quantile_indicator(y, level) for level in levels])
    assume(np.ptp(indicators, axis=0).all())
    expected = naive.compute_scores(
        naive.STATISTICS[method], X, indicators / indicators.std(axis=0)
    )
    scores = ms.screen(X, y, method=method, tau=levels).scores
    np.testing.assert_allclose(scores, expected, rtol=1e-9, atol=1e-13)


@pytest.mark.parametrize("method", ["mdc", "dc"])
@pytest.mark.parametrize("kind", ["normal", "one outlier", "tied"])
def test_columns_with_many_rows(rng, method, kind):
    x = KINDS[kind](rng, 701)
    X = np.column_stack([x, -x])
    y = np.cos(x) + rng.normal(size=701)
    expected = naive.STATISTICS[method](x, y)
    np.testing.assert_allclose(ms.screen(X, y, method=method).scores, expected, rtol=1e-10)


def test_the_quantile_is_an_order_statistic(rng):
    X = rng.normal(size=(91, 4))
    y = np.arange(91.0)
    # 90 * 0.7 falls just short of 63 in floating point.
    np.testing.assert_allclose(
        ms.screen(X, y, tau=0.7).scores, naive.compute_scores(naive.compute_mdc, X, y > 63)
    )


@pytest.mark.parametrize("offset", [0, -1, 10**8])
@pytest.mark.parametrize("level_count", [2, 3, 5, 6])
def test_counting_agrees_with_the_definition(rng, offset, level_count):
    X = offset + rng.integers(0, level_count, (40, 11)) * 1.0
    Y = rng.normal(size=(40, 2))
    X[rng.random(X.shape) < 0.1] = np.nan
    for _ in range(2):
        expected = naive.compute_scores(naive.compute_mdc, X, Y / Y.std(axis=0))
        np.testing.assert_allclose(ms.screen(X, Y).scores, expected, rtol=1e-10)
        X[3, 9] = offset + 0.5  # no longer all integers, although the minimum and maximum are
