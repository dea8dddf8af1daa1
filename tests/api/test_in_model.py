"""`keep="in_model"` selects exactly the columns that a search chose."""

import numpy as np
import pytest

import mdcscreen as ms
from mdcscreen.sklearn import RegressionScreener
from mdcscreen.stats.cutoffs import suggest_stricter_keep

parametrize_search = pytest.mark.parametrize("options", [{"method": "adaptive"}, {"iterate": True}])


@pytest.fixture
def data(rng):
    X = rng.normal(size=(120, 60))
    return X, 2 * X[:, 3] + X[:, 8] + 0.3 * rng.normal(size=120)


@parametrize_search
def test_the_selection_is_the_model(options, data):
    padded = ms.screen(*data, **options)
    result = ms.screen(*data, keep="in_model", **options)
    member_indices = padded.ranking[padded.to_dict()["in_model"]]
    assert result.selected.tolist() == member_indices.tolist()
    assert result.selected[:2].tolist() == [3, 8]
    assert len(result.selected) < len(padded.selected)
    assert "the columns that the search chose" in repr(result)
    selector = RegressionScreener("in_model", **options).fit(*data)
    np.testing.assert_array_equal(selector.support_, result.is_selected)


@parametrize_search
def test_an_empty_model_selects_nothing(options):
    X = np.tile([[-1.0], [1.0]], (40, 1))
    result = ms.screen(X, np.repeat(np.arange(40.0), 2), keep="in_model", **options)
    assert result.selected_names == []


def test_stability_counts_model_members(data):
    frequencies = ms.stability(*data, draws=4, rng=0, method="adaptive", keep="in_model")
    assert frequencies[[3, 8]].tolist() == [1, 1]
    assert frequencies.sum() < 5


@pytest.mark.parametrize("options", [{}, {"method": "adaptive"}, {"iterate": True}])
def test_screen_each_refuses_it(options, data):
    with pytest.raises(ms.InputError, match="cannot be used with"):
        ms.screen_each(*data, keep="in_model", **options)


@pytest.mark.parametrize(
    ("tested_count", "model_size", "expected"),
    [(80, None, 10), (7, None, 3), (1, None, None), (80, 4, "in_model"), (4, 4, 2), (80, 0, 10)],
)
def test_a_suggested_cutoff_selects_fewer_columns(tested_count, model_size, expected):
    assert suggest_stricter_keep(tested_count, model_size) == expected
