"""The table of linear effects that every effect estimator returns."""

from enum import StrEnum, auto
from typing import NamedTuple

from mdcscreen.numerics.arrays import Floats


class Estimator(StrEnum):
    """The values of the field `estimator`."""

    LEAST_SQUARES = auto()
    FIRTH = auto()
    FIRTH_REDUCED = auto()  # the covariates' coefficients vary along a few directions only
    FIRTH_TILTED = auto()  # continued from the score of a model of dependent rows
    ONE_STEP = auto()  # one Newton step from the null model


class LinearEffects(NamedTuple):
    """Each column's linear effect on the response, in the units of the input data."""

    n: Floats  # the count of non-missing rows
    mean: Floats
    effect: Floats  # NaN where no single slope describes the effect
    se: Floats
    step_error: Floats  # a one-step estimate's distance from the fit, over `se`; 0 after a fit
