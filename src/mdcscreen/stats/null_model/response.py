"""The observed response y, before any null model is fitted to it."""

from dataclasses import dataclass
from typing import Literal

from mdcscreen.numerics.arrays import Floats


@dataclass(frozen=True, eq=False)
class Response:
    """A response with no missing values.

    Attributes
    ----------
    names
        The names of the q responses.
    kind
        How the values are interpreted.
    observed
        The n-by-q values as given: numbers, times, or codes into `labels`.
    labels
        The class labels, if any.
    event
        1 where a time was observed, 0 where it is censored.
    tau
        The quantile levels, if any.
    reference_index
        For two classes or two values, the index of the reference. None selects the default.
    """

    names: tuple[str, ...]
    kind: Literal["numbers", "classes", "censored times"]
    observed: Floats
    labels: tuple[str, ...] = ()
    event: Floats | None = None
    tau: tuple[float, ...] = ()
    reference_index: int | None = None
