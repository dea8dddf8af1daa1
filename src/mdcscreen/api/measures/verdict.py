"""The result of a hypothesis test."""

from typing import NamedTuple


class Verdict(NamedTuple):
    """A test statistic, and the null probability of one at least as large."""

    statistic: float
    pvalue: float
