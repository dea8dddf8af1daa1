"""Regression of events with Firth's penalty: logistic, or Cox if the events have times."""

from mdcscreen.numerics.arrays import Floats
from mdcscreen.stats.regression.cox import CoxRegression
from mdcscreen.stats.regression.logistic import LogisticRegression
from mdcscreen.stats.regression.newton import Regression, RegressionFit


def create_event_regression(event: Floats, time: Floats | None, terms: Floats) -> Regression:
    """Model the log odds of the 0/1 `event`, or its log hazard if `time` is given.

    `terms` is [fit, term, row]. A fit excludes the rows where its last term is NaN.
    """
    if time is None:
        return LogisticRegression(event, terms, firth=True)
    return CoxRegression(time, event, terms, firth=True)


def fit_event_regression(event: Floats, time: Floats | None, terms: Floats) -> RegressionFit:
    """Fit the model of `create_event_regression`, starting from zero coefficients."""
    return create_event_regression(event, time, terms).fit()
