"""Classes, several responses, censored times and covariates."""

import naive
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.optimize import minimize

import mdcscreen as ms
from mdcscreen.numerics.basis import Basis
from mdcscreen.numerics.splines import build_spline_basis
from mdcscreen.stats.regression.cox import compute_expected_events, fit_log_risks


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("method", ["mdc", "sis"])
def test_classes_are_one_hot_encoded_for_any_labels(rng, method, classes):
    X = rng.normal(size=(45, 9))
    codes = rng.integers(0, classes, 45)
    X[rng.random(X.shape) < 0.05] = np.nan
    expected = naive.compute_scores(naive.STATISTICS[method], X, np.eye(classes)[codes])
    labels = np.array(["pear", "fig", "yam", "bean"])[codes]
    for y in labels, list(labels), pd.Categorical(codes), pl.Series(labels).cast(pl.Categorical):
        np.testing.assert_allclose(ms.screen(X, y, method=method).scores, expected)
    np.testing.assert_allclose(
        ms.screen(X, -(codes**3), method=method, classes=True).scores, expected
    )


def test_missing_labels_drop_their_rows(rng):
    labels = ["a", "b"] * 10 + [None, np.nan]
    for y in labels, pd.Series(labels), pd.Series(labels, dtype="string"), pd.Categorical(labels):
        result = ms.screen(rng.normal(size=(22, 3)), y)
        assert (result.n, result.response.labels) == (20, ("a", "b"))


def test_scores_are_invariant_to_the_units_of_several_responses(rng):
    X = rng.normal(size=(40, 9))
    Y = rng.normal(size=(40, 3))
    expected = naive.compute_scores(naive.compute_mdc, X, Y / Y.std(axis=0))
    np.testing.assert_allclose(ms.screen(X, Y * [1, 1e9, 1e-9]).scores, expected)
    frame = pd.DataFrame(np.c_[Y, X]).add_prefix("c")
    np.testing.assert_allclose(ms.screen(frame, ("c0", "c1", "c2")).scores, expected)


def test_censored_times_are_martingale_residuals(rng):
    X = rng.normal(size=(60, 9))
    time = rng.integers(0, 15, 60)
    event = rng.random(60) < 0.6
    expected = naive.compute_scores(
        naive.compute_mdc, X, naive.compute_martingale_residuals(time, event, np.ones(60))
    )
    for encoded_event in event, event * 1, event * 1.0:
        np.testing.assert_allclose(ms.screen(X, time, event=encoded_event).scores, expected)


def test_cox_fit_maximizes_the_partial_likelihood(rng):
    z = rng.normal(size=80)
    event = (rng.random(80) < 0.7) * 1.0
    time = (rng.exponential(size=80) * np.exp(z)).round(1)
    basis = np.linalg.qr(build_spline_basis(z, 2))[0]

    def compute_loss(beta):
        risk = np.exp(basis @ beta)
        return -event @ np.log(risk / ((time >= time[:, None]) @ risk))

    risk = np.exp(basis @ minimize(compute_loss, np.zeros(basis.shape[1]), tol=1e-9).x)
    expected = naive.compute_martingale_residuals(time, event, risk)
    log_risk = fit_log_risks(time, event, Basis.from_columns(basis))
    actual = event - compute_expected_events(time, event, log_risk)
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_a_group_without_events_does_not_break_the_cox_fit(rng):
    X = rng.normal(size=(80, 20))
    group = np.arange(80) % 4
    time = rng.exponential(size=80) * np.exp(2 * X[:, 3])
    assert ms.screen(X, time, event=group > 0, covariates=group).ranking[0] == 3


@pytest.mark.parametrize(
    ("event", "message"), [([1, 3] * 10, "contains '1', '3'"), ([0] * 20, "no observed time")]
)
def test_invalid_events_are_rejected(rng, event, message):
    with pytest.raises(ms.InputError, match=message):
        ms.screen(rng.normal(size=(20, 3)), np.arange(20), event=event)


def test_column_that_affects_only_censoring_is_not_preferred(rng):
    ranks = []
    for _ in range(100):
        X = rng.normal(size=(150, 100))
        time = rng.exponential(size=150)
        censoring_time = rng.exponential(size=150) * np.exp(X[:, 0])
        result = ms.screen(X, np.minimum(time, censoring_time), event=time <= censoring_time)
        ranks.append(list(result.ranking).index(0))
    assert np.mean(np.array(ranks) < 10) < 0.15


def test_dlbcl_agrees_with_the_cox_score_test(shared):
    table = pd.read_csv(shared / "data/dlbcl.csv.gz")
    X = table.to_numpy()[:, 2:]
    time = table["time"].to_numpy()
    died = table["event"].to_numpy() == 1
    at_risk = time >= time[died, None]
    weights = at_risk / at_risk.sum(axis=1, keepdims=True)
    cox = (X[died] - weights @ X).sum(0) ** 2 / (weights @ X**2 - (weights @ X) ** 2).sum(0)
    result = ms.screen(table, "time", event="event", method="sis")
    assert len(result.selected) == 43
    assert len(set(result.selected) & set(np.argsort(-cox)[:43])) >= 35
