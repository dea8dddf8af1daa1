"""A data-generating model and its active columns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Indices, Seed


@dataclass(frozen=True)
class Model:
    """A model to screen: how to draw from it, and which columns are active.

    Parameters
    ----------
    draw
        Takes a NumPy generator, its only source of randomness, and returns ``(X, y)``.
        Several threads call it at once.
    active
        The indices, from 0, of the columns on which y depends.
    active_by_level
        The active columns at those quantile levels where they differ from `active`.
    name
        The title of a comparison.

    See Also
    --------
    scenario : The paper's models.
    compare : Measures methods on one.

    Examples
    --------
    >>> def draw(rng):
    ...     X = rng.standard_normal((100, 500))
    ...     return X, X[:, 0] + np.exp(X[:, 1]) * rng.standard_normal(100)
    >>> model = Model(draw, active=[0, 1], active_by_level={0.5: [0]})
    >>> model.active_at(0.5), model.active_at(0.75)
    (array([0]), array([0, 1]))
    """

    draw: Callable[[np.random.Generator], tuple[Any, Any]] = field(repr=False)
    active: Sequence[int]
    active_by_level: Mapping[float, Sequence[int]] = field(default_factory=dict)
    name: str = "model"

    def __post_init__(self) -> None:
        for indices in map(np.asarray, (self.active, *self.active_by_level.values())):
            is_index_list = indices.ndim == 1 and indices.size > 0 and indices.dtype.kind in "iu"
            if not is_index_list or indices.min() < 0:
                raise InputError(
                    "list a model's active columns by index, counting from 0, such as [0, 4]; "
                    f"not {np.array2string(indices, threshold=6, separator=', ')}"
                )

    def sample(self, rng: Seed = None) -> tuple[Any, Any]:
        """Draw one data set, ``(X, y)``, from a seed or a NumPy generator."""
        return self.draw(np.random.default_rng(rng))

    def active_at(self, tau: float | Sequence[float] | None = None) -> Indices:
        """Return the columns that a method must find at a quantile level, or at any of several."""
        levels = np.ravel(np.array(tau)).tolist()
        active_sets = [self.active_by_level.get(level, self.active) for level in levels]
        return np.unique(np.concatenate(active_sets)).astype(np.intp)
