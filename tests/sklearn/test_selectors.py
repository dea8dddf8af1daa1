import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_selection import SelectFdr, SelectKBest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import mdcscreen as ms
from mdcscreen.engine.threads import resolve_thread_count
from mdcscreen.sklearn import (
    ClassificationScreener,
    RegressionScreener,
    mdc_classif,
    mdc_regression,
)


@pytest.fixture
def data(rng):
    X = rng.normal(size=(120, 40))
    return X, 2 * X[:, 3] + X[:, 8] + 0.1 * rng.normal(size=120)


@pytest.mark.parametrize("selector", [RegressionScreener(), ClassificationScreener()])
def test_estimator_checks(selector):
    checks = check_estimator(selector, on_skip=None)
    assert sum(check["status"] == "passed" for check in checks) > 35


def test_grid_search_tunes_the_screen(data):
    grid = {"keep": [1, 2], "method": ["mdc", "sis"], "tau": [None, 0.5]}
    search = GridSearchCV(
        make_pipeline(RegressionScreener(), LinearRegression()),
        {f"regressionscreener__{name}": values for name, values in grid.items()},
        cv=3,
        error_score="raise",
    ).fit(*data)
    assert list(search.best_estimator_[0].get_support(indices=True)) == [3, 8]


@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_names_and_set_output(data, output):
    frame = pd.DataFrame(data[0]).add_prefix("g")
    selector = RegressionScreener(2).set_output(transform=output).fit(frame, data[1])
    assert list(pickle.loads(pickle.dumps(selector)).transform(frame).columns) == ["g3", "g8"]
    assert selector.result_.selected_names == ["g3", "g8"]


def test_frame_with_text_column(data):
    frame = pd.DataFrame(data[0][:, :3]).add_prefix("g")
    frame["level"] = pd.cut(data[1], 4, labels=list("abcd")).astype(str)
    kept = RegressionScreener(1).set_output(transform="pandas").fit_transform(frame, data[1])
    assert kept.equals(frame[["level"]])


def test_sparse_input_and_missing_values_pass_through(data):
    X, y = data
    X[0, 3] = np.nan
    assert np.isnan(RegressionScreener(1).fit_transform(X, y)[0, 0])
    kept = RegressionScreener(2).fit_transform(scipy.sparse.csr_array(X), y)
    np.testing.assert_array_equal(kept.toarray(), X[:, [3, 8]])


def test_per_sample_arguments_are_passed_to_fit(data):
    X, y = data
    pipeline = make_pipeline(ClassificationScreener(1), LogisticRegression())
    pipeline.fit(X, np.digitize(y, [-1, 1]), classificationscreener__covariates=X[:, 3])
    assert list(pipeline[0].get_support(indices=True)) == [8]
    event = X[:, 0] > 0
    expected = ms.screen(X, np.exp(y), event=event).scores
    assert (RegressionScreener().fit(X, np.exp(y), event=event).scores_ == expected).all()


def test_column_names_as_arguments_are_rejected(data):
    with pytest.raises(ms.InputError, match="not as names"):
        RegressionScreener().fit(pd.DataFrame(data[0]).add_prefix("g"), data[1], covariates="g0")


def test_groups_keep_all_their_columns(data):
    selector = RegressionScreener(1, feature_groups=np.arange(40) // 4).fit(*data)
    assert list(selector.get_support(indices=True)) == [0, 1, 2, 3]


def test_rules_and_seeds_survive_cloning(data):
    selector = RegressionScreener(ms.NoiseFloor(0.1), random_state=np.random.RandomState(0))
    assert len({clone(selector).fit(*data).result_.noise_floor for _ in range(2)}) == 1


def test_score_functions(data):
    X, y = data
    assert list(SelectKBest(mdc_regression, k=2).fit(X, y).get_support(indices=True)) == [3, 8]
    expected = ms.screen(X, y > 0, keep=ms.FDR(0.05)).selected
    assert 3 in expected
    assert set(SelectFdr(mdc_classif).fit(X, y > 0).get_support(indices=True)) == set(expected)


def test_rows_are_paired_by_position_whatever_their_labels(rng):
    X = pd.DataFrame(rng.normal(size=(40, 6)), index=np.arange(40)[::-1]).add_prefix("g")
    y = pd.Series(X["g2"].to_numpy())
    z = pd.Series(rng.normal(size=40), index=np.arange(40) + 7)
    for table in X, X.to_numpy():
        assert RegressionScreener(keep=1).fit(table, y, covariates=z).support_[2]


def test_text_columns_reach_gradient_boosting(rng):
    district_codes = rng.integers(20, size=600)
    X = pd.DataFrame(rng.normal(size=(600, 20))).add_prefix("g")
    X["district"] = [f"d{code}" for code in district_codes]
    X["color"] = rng.choice(["red", "green", "blue", None], size=600)
    y = rng.normal(size=20)[district_codes] + 0.6 * X.g0 + 0.3 * rng.normal(size=600)
    X = X.astype({"district": "category", "color": "category"})
    selector = RegressionScreener(2).set_output(transform="pandas")
    pipeline = make_pipeline(selector, HistGradientBoostingRegressor(max_iter=30))
    pipeline.fit(X[:400], y[:400])
    assert selector.result_.selected_names == ["district", "g0"]
    assert pipeline[-1].is_categorical_.tolist() == [False, True]
    assert pipeline.score(X[400:], y[400:]) > 0.8


@pytest.mark.parametrize(("n_jobs", "expected"), [(-1, 4), (-2, 3), (-4, 1), (-9, 1)])
def test_negative_n_jobs_counts_as_in_joblib(n_jobs, expected, data, monkeypatch):
    monkeypatch.setattr("os.process_cpu_count", lambda: 4)
    assert resolve_thread_count(n_jobs) == expected
    assert RegressionScreener(1, n_jobs=n_jobs).fit(*data).support_[3]


def test_zero_jobs_are_refused(data):
    with pytest.raises(ms.InputError, match="`n_jobs` must be a nonzero integer"):
        RegressionScreener(n_jobs=0).fit(*data)


def test_reference_sets_the_sign_of_effects(data):
    X, y = data
    labels = np.where(y > 0, "high", "low")
    low, high = (
        ClassificationScreener(1, reference=label).fit(X, labels).result_.to_dict()["effect"][0]
        for label in ("low", "high")
    )
    assert low > 0 > high
