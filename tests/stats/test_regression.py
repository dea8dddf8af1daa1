"""The logistic and Cox fitters, with each penalty and each layout of the design matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

from mdcscreen.numerics.basis import Basis
from mdcscreen.stats.regression.cox import CoxRegression, compute_expected_events, fit_log_risks
from mdcscreen.stats.regression.logistic import LogisticRegression, fit_log_odds

ROW_COUNT = 91
parametrize_family = pytest.mark.parametrize("family", ["logistic", "cox"])
parametrize_penalty = pytest.mark.parametrize("firth", [False, True])


def draw_data(rng):
    """Return tied times, events, and a basis of three levels and two numeric terms."""
    z = rng.normal(size=(ROW_COUNT, 2))
    time = rng.exponential(np.exp(-z[:, 0])).round(1)
    event = 1.0 * (rng.random(ROW_COUNT) < special.expit(z[:, 0]))
    return time, event, Basis.from_columns(z, np.arange(ROW_COUNT) % 3)


def fit_predictors(family, time, event, terms, firth):
    """Return each fit's centered linear predictor, which does not depend on a Cox constant."""
    if family == "cox":
        regression = CoxRegression(time, event, terms, firth=firth)
    else:
        regression = LogisticRegression(event, terms, firth=firth)
    matrices = terms.toarray().T[None] if isinstance(terms, Basis) else np.nan_to_num(terms)
    predictors = np.vecmat(regression.fit().coefficients, matrices)
    return predictors - predictors[:, -1:]


@parametrize_family
def test_unpenalized_fit_matches_numerical_optimization(family, rng):
    time, event, basis = draw_data(rng)
    X = basis.toarray()

    def compute_loss(coefficients):
        predictor = X @ coefficients
        if family == "logistic":
            return np.logaddexp(0, predictor).sum() - event @ predictor
        return event @ (np.log((time >= time[:, None]) @ np.exp(predictor)) - predictor)

    expected = X @ optimize.minimize(compute_loss, np.zeros(basis.rank), jac="3-point").x
    (actual,) = fit_predictors(family, time, event, basis, firth=False)
    assert_allclose(actual, expected - expected[-1], atol=1e-4)


@parametrize_family
@parametrize_penalty
def test_factor_and_dense_layouts_agree(family, firth, rng):
    time, event, basis = draw_data(rng)
    # A Cox model is identifiable only if its terms do not span the constant.
    basis = basis.scale_rows(rng.uniform(0.5, 1.5, ROW_COUNT))
    expected = fit_predictors(family, time, event, basis.toarray().T[None], firth)
    assert_allclose(fit_predictors(family, time, event, basis, firth), expected, atol=1e-5)


@parametrize_family
@parametrize_penalty
def test_each_fit_of_a_batch_uses_its_own_complete_rows(family, firth, rng):
    time, event, _ = draw_data(rng)
    terms = rng.normal(size=(3, 2, ROW_COUNT))
    missing_counts = [0, 7, 40]
    for fit_terms, count in zip(terms, missing_counts, strict=True):
        fit_terms[-1, :count] = np.nan
    actual = fit_predictors(family, time, event, terms, firth)
    for j, count in enumerate(missing_counts):
        complete_data = (time[count:], event[count:], terms[[j], :, count:])
        (expected,) = fit_predictors(family, *complete_data, firth)
        assert_allclose(actual[j, count:], expected, atol=1e-5)


def test_level_without_events_gets_a_finite_negligible_mean(rng):
    time, event, basis = draw_data(rng)
    has_no_events = np.arange(ROW_COUNT) % 3 == 0
    event[has_no_events] = 0
    basis = basis.orthonormalize()
    probabilities = special.expit(fit_log_odds(event, basis))
    expected_events = compute_expected_events(time, event, fit_log_risks(time, event, basis))
    for means in probabilities, expected_events:
        assert 0 < means[has_no_events].sum() < 1e-4
        assert_allclose(basis.multiply_transposed(event - means), 0, atol=1e-5)


def test_logistic_fit_converges_under_complete_separation(rng):
    z = rng.lognormal(size=(2000, 4)) ** 2
    event = 1.0 * (z[:, 0] > np.median(z[:, 0]))
    basis = Basis.from_columns(z, np.arange(2000) % 250).orthonormalize()
    log_odds = fit_log_odds(event, basis)
    assert np.array_equal(log_odds > 0, event)
    assert_allclose(basis.multiply_transposed(event - special.expit(log_odds)), 0, atol=1e-5)
