import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mdcscreen as ms
from mdcscreen import plots
from mdcscreen.sklearn import RegressionScreener


@pytest.fixture
def data(rng):
    X = rng.normal(size=(150, 60))
    return X, X[:, :18] * np.linspace(0, 2, 18) + rng.normal(size=(150, 18))


def test_screen_and_selector(data):
    X, Y = data
    pvalues = ms.screen(X, Y[:, 5], pvalues=True).pvalues
    alpha = np.sort(pvalues)[4]
    result = ms.screen(X, Y[:, 5], keep=ms.PValue(alpha))
    assert_array_equal(result.is_selected, pvalues <= alpha)
    selector = RegressionScreener(keep=ms.PValue(alpha)).fit(X, Y[:, 5])
    assert_array_equal(selector.get_support(), pvalues <= alpha)
    assert f"5 columns with p-values of at most {alpha:g}" in result.describe_methods()
    heights = np.concatenate([line.get_ydata()[:1] for line in plots.manhattan(result).lines])
    assert np.isclose(heights, -np.log10(alpha)).any()


@pytest.mark.parametrize("alpha", [0.3, 1e-4, 1e-20])
@pytest.mark.parametrize("method", ["mdc", "sis"])
def test_screen_each_matches_screen(data, method, alpha):
    X, Y = data
    options = {"method": method, "keep": ms.PValue(alpha)}
    table = ms.screen_each(X, Y, **options).to_dict()
    results = [ms.screen(X, y, **options) for y in Y.T]
    assert len(table["name"])
    assert table["name"].tolist() == [name for result in results for name in result.selected_names]
    for field in "pvalue", "pvalue_linear":
        expected = np.concatenate([result.to_dict(result.selected)[field] for result in results])
        assert_allclose(table[field], expected, rtol=1e-6)


@pytest.mark.parametrize("alpha", [0, 1, float("nan"), "0.05"])
def test_invalid_alpha(alpha):
    with pytest.raises(ms.InputError, match="`alpha` must lie between 0 and 1"):
        ms.PValue(alpha)


@pytest.mark.parametrize("options", [{"method": "adaptive"}, {"iterate": True}])
def test_searches_refuse_it(data, options):
    with pytest.raises(ms.InputError, match="a PValue cut-off"):
        ms.screen(data[0], data[1][:, 0], keep=ms.PValue(0.01), **options)


def test_an_unreachable_threshold_is_reported(data):
    result = ms.screen(data[0][:8], np.arange(8) < 4, keep=ms.PValue(5e-8))
    assert "The design is too small" in repr(result)
