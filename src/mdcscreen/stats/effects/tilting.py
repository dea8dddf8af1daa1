"""Iterating a one-step log odds ratio or log hazard ratio of dependent rows to convergence.

The covariance structure gives b₁, the last term's effect after one Newton step from the null model,
and its standard error s₁. One step overshoots because of the curvature of the link function, which
does not depend on how the rows are related. So the independent-rows likelihood gets a linear term
θb, with θ chosen to make its own first step equal to b₁, and is then maximized.
"""

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.stats.regression.newton import Regression, RegressionFit


class TiltedRegression(Regression):
    """A Firth regression whose log likelihood gains `tilt` times the last coefficient."""

    def __init__(self, regression: Regression, tilt: Floats) -> None:
        super().__init__(regression.design_matrix, regression.firth)
        self._regression = regression
        self._tilt = tilt

    def evaluate(self, coefficients: Floats) -> RegressionFit:
        fit = self._regression.evaluate(coefficients)
        fit.gradient[:, -1] += self._tilt
        return fit._replace(
            log_likelihood=fit.log_likelihood + self._tilt * coefficients[:, -1],
            step=np.matvec(fit.covariance, fit.gradient),
        )


def fit_from_one_step(
    regression: Regression, start: Floats, one_step_effect: Floats, one_step_se: Floats
) -> RegressionFit:
    """Fit the tilted `regression`, and scale its covariance by the design effect.

    Parameters
    ----------
    regression
        Has Firth's penalty, and the tested column as its last term.
    start
        The coefficients of the null model, with zero for the last term.
    one_step_effect, one_step_se
        b₁ and s₁ for each fit.
    """
    null_fit = regression.evaluate(np.zeros(regression.design_matrix.coefficient_shape) + start)
    null_variance = null_fit.covariance[:, -1, -1]
    independent_effect = np.matvec(null_fit.covariance, null_fit.score)[:, -1]
    tilt = np.nan_to_num(one_step_effect - independent_effect) / null_variance
    fit = TiltedRegression(regression, tilt).fit(start)

    # A sandwich variance under the null hypothesis counts a strong effect as noise. So a design
    # effect above 1 applies only up to the variance at which the fit keeps the z score b₁ / s₁.
    design_effect = one_step_se**2 / null_variance
    equal_z_variance = np.square(one_step_se * fit.coefficients[:, -1])
    equal_z_variance /= one_step_effect**2 + 1e-300
    inflation = np.clip(
        equal_z_variance / fit.covariance[:, -1, -1], np.minimum(design_effect, 1), design_effect
    )
    return fit._replace(covariance=fit.covariance * inflation[:, None, None])
