import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import mdcscreen as ms
from mdcscreen.errors import InputError

both_searches = pytest.mark.parametrize("options", [{"iterate": True}, {"method": "adaptive"}])


def get_table_by_name(result):
    return result.to_frame().set_index("name").fillna({"like": ""})


def generate_masked_effect(rng, n=100, p=1000):
    """Column 3 matters most, yet is uncorrelated with y."""
    X = (rng.normal(size=(n, p)) + rng.normal(size=(n, 1))) / np.sqrt(2)
    return X, X[:, :4] @ [5, 5, 5, -7.5] + rng.normal(size=n)


def selects_all_active(result):
    return {0, 1, 2, 3} <= set(result.selected.tolist())


def test_a_masked_column_is_found_only_by_iterating(rng):
    samples = [generate_masked_effect(rng) for _ in range(20)]
    assert sum(selects_all_active(ms.screen(X, y)) for X, y in samples) == 0
    assert sum(selects_all_active(ms.screen(X, y, iterate=True)) for X, y in samples) >= 19


@pytest.mark.parametrize(
    ("method", "tau"), [("sis", None), ("nis", None), ("mdc", 0.5), ("adaptive", None)]
)
def test_other_methods_iterate_too(rng, method, tau):
    assert selects_all_active(
        ms.screen(*generate_masked_effect(rng), method=method, tau=tau, iterate=True)
    )


def test_nonmembers_are_scored_given_members_whose_scores_are_cumulative(rng):
    X = rng.normal(size=(150, 60))
    z = rng.normal(size=150)
    y = 4 * X[:, 7] + 2 * X[:, 2] + z + rng.normal(size=150)
    result = ms.screen(X, y, covariates=z, iterate=True)
    members = result.ranking[: get_table_by_name(result).in_model.sum()]
    assert members[:2].tolist() == [7, 2]
    marginal_scores = ms.screen(X, y, covariates=z).scores
    expected = ms.screen(X, y, covariates=np.column_stack([z, X[:, members]])).scores.copy()
    expected[members[::-1]] = expected.max() + np.cumsum(marginal_scores[members[::-1]])
    assert_allclose(result.scores, expected, rtol=1e-6)


@both_searches
@pytest.mark.parametrize("rho", [0.2, 0.6, 0.9])
def test_the_common_factor_of_all_the_columns_is_found(rng, options, rho):
    """The second simulation of Fan and Lv. No column is correlated with y but the first three."""
    success_count = 0
    for _ in range(4):
        factor = rng.normal(size=110)
        X = np.sqrt(rho) * factor[:, None] + np.sqrt(1 - rho) * rng.normal(size=(110, 1000))
        X[:, 3] = factor
        y = X[:, :4] @ [4, 4, 4, -12 * np.sqrt(rho)] + rng.normal(size=110)
        success_count += selects_all_active(ms.screen(X, y, **options))
    assert success_count == 4


@both_searches
@pytest.mark.parametrize("labels", [4, 80])
def test_a_categorical_cause_beats_its_numeric_proxy(rng, options, labels):
    group = rng.integers(labels, size=600)
    level = 4 * group / labels
    table = pd.DataFrame(rng.normal(size=(600, 20))).add_prefix("x")
    table = table.assign(proxy=level + 0.3 * rng.normal(size=600), g=[f"g{k}" for k in group])
    fields = get_table_by_name(ms.screen(table, 3 * level + rng.normal(size=600), **options))
    assert fields.index[0] == "g"
    assert fields.in_model["g"]
    assert (fields.in_model["proxy"], fields.like["proxy"]) == (False, "g")


@both_searches
def test_contract_leads_in_telco(shared, options):
    result = ms.screen(ms.read(shared / "data" / "telco.csv.gz"), "Churn", **options)
    assert result.selected_names[0] == "Contract"


@both_searches
def test_outliers_rank_no_noise_column_first(rng, options):
    """Each outlier's row is also the extreme row of a skewed noise column, which could fit it."""
    for size in 30, 1e9:
        X = np.hstack([rng.normal(size=(120, 3)), rng.lognormal(size=(120, 400))])
        y = X[:, :3].sum(axis=1) + 0.5 * rng.normal(size=120)
        y[X[:, 3:].max(axis=1).argsort()[-5:]] = size
        result = ms.screen(X, y, **options)
        assert set(result.ranking[:3].tolist()) == {0, 1, 2}


@both_searches
def test_the_table_marks_members_and_their_near_copies(rng, options):
    X = rng.normal(size=(300, 50))
    X[:, 10], X[:, 11], X[:, 12] = -X[:, 0], X[:, 1] + 0.3 * X[:, 11], X[:, 1] + X[:, 12]
    fields = get_table_by_name(
        ms.screen(X, 3 * X[:, 0] + 3 * X[:, 1] + rng.normal(size=300), **options)
    )
    assert fields.in_model[["x0", "x1", "x10", "x11"]].tolist() == [True, True, False, False]
    assert fields.like[fields.like != ""].to_dict() == {"x10": "x0", "x11": "x1"}


def test_noise_is_not_conditioned_on(rng):
    X = rng.normal(size=(100, 500))
    y = rng.normal(size=100)
    assert_array_equal(ms.screen(X, y, iterate=True).scores, ms.screen(X, y).scores)


def test_near_copies_rank_below_a_weaker_effect(rng):
    X = rng.normal(size=(100, 300))
    X[:, 1:40] = X[:, [0]] + 0.05 * X[:, 1:40]
    y = 2 * X[:, 0] + X[:, 99] + rng.normal(size=100)
    assert 99 not in ms.screen(X, y).selected
    assert ms.screen(X, y, iterate=True).ranking[1] == 99


@pytest.mark.parametrize("method", ["mdc", "adaptive"])
def test_gasoline_selection_spans_more_bands(shared, method):
    table = np.loadtxt(shared / "data" / "gasoline.csv", delimiter=",", skiprows=1)
    X = table[:, 1:]
    y = table[:, 0]

    def count_distinct_columns(**options):
        selected = X[:, ms.screen(X, y, **options).selected]
        return np.sum(np.abs(np.tril(np.corrcoef(selected.T), -1)).max(axis=1) < 0.9)

    assert count_distinct_columns(method=method, iterate=True) > count_distinct_columns()


def test_it_stops_when_the_response_is_explained_in_full(rng):
    X = rng.normal(size=(100, 50))
    result = ms.screen(X, 3 * X[:, 4] + X[:, 9], iterate=True)
    assert result.ranking[:2].tolist() == [4, 9]
    assert result.reading.constant_columns == 0


def test_missing_values_classes_and_censored_times(rng):
    X, y = generate_masked_effect(rng, n=300, p=200)
    X[rng.random(X.shape) < 0.03] = np.nan
    assert selects_all_active(ms.screen(X, y, iterate=True, keep=6))
    assert selects_all_active(ms.screen(X, y > 0, iterate=True, keep=6))
    event = rng.random(300) < 0.8
    assert selects_all_active(ms.screen(X, np.exp(y / 10), event=event, iterate=True, keep=6))


def test_categorical_columns_are_scored_given_the_members(rng):
    X = rng.normal(size=(100, 200))
    site = rng.choice(list("abc"), 100)
    table = pd.DataFrame(X).assign(site=site)
    y = 9 * X[:, 0] + (site == "b") + rng.normal(0, 0.3, 100)
    assert ms.screen(table, y).ranking[1] != 200
    assert 200 in ms.screen(table, y, iterate=True, keep=2).selected


def test_order_and_storage_change_no_score(rng):
    X, y = generate_masked_effect(rng, p=300)
    X[np.abs(X) < 0.5] = 0
    rows = rng.permutation(100)
    columns = rng.permutation(300)
    permuted = ms.screen(scipy.sparse.csc_array(X[rows][:, columns]), y[rows], iterate=True)
    assert_allclose(permuted.scores, ms.screen(X, y, iterate=True).scores[columns], rtol=1e-7)


@pytest.mark.parametrize(("n", "p"), [(5, 1), (5, 20), (7, 3), (40, 1)])
def test_tiny_tables(rng, n, p):
    X = rng.normal(size=(n, p))
    assert ms.screen(X, X[:, 0] + 0.01 * rng.normal(size=n), iterate=True).ranking[0] == 0


@pytest.mark.parametrize("option", [{"pvalues": True}, {"keep": ms.NoiseFloor()}])
def test_error_rates_are_refused(rng, option):
    with pytest.raises(InputError, match="`iterate` cannot be used with"):
        ms.screen(*generate_masked_effect(rng, p=10), iterate=True, **option)
