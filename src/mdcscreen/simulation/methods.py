"""The methods in a comparison, and how each scores a data set."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdcscreen.api.method_options import MethodOptions, resolve_method_options
from mdcscreen.api.options import check_keep
from mdcscreen.api.screening import screen
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.stats.cutoffs import CutoffInputs, Threshold, TopK, compute_default_count

type ScoreFunction = Callable[[Any, Any], Any]
type MethodDescription = MethodOptions | ScoreFunction


@dataclass(frozen=True)
class SimulatedMethod:
    """`screen` with some options, or a user's function that returns a score for each column."""

    label: str
    options: Mapping[str, Any]
    function: ScoreFunction | None = None

    @classmethod
    def from_description(
        cls, label: str, description: MethodDescription, common_options: Mapping[str, Any]
    ) -> SimulatedMethod:
        """Parse a user's `description`, whose options override `common_options`."""
        if callable(description):
            return cls(label, common_options, description)
        return cls(label, resolve_method_options(description, common_options))

    def run(self, X: Any, y: Any, seed: int) -> tuple[Floats, Indices]:
        """Return the scores and the indices of the selected columns."""
        if self.function:
            scores = np.asarray(self.function(X, y), dtype=np.float64)
            return scores, self._select_columns(scores, np.shape(X))
        result = screen(X, y, **{"rng": seed, "n_jobs": 1, "progress": False, **self.options})
        return result.scores, result.selected

    def _select_columns(self, scores: Floats, shape: tuple[int, ...]) -> Indices:
        """Apply `keep` to the `scores` that the user's function gave a matrix of this `shape`."""
        if scores.shape != shape[1:] or np.isnan(scores).any():
            raise InputError(f"{self.label!r} must return {shape[1]:,} scores, none of them NaN")
        cutoff = check_keep(self.options.get("keep")) or TopK(compute_default_count(shape[0]))
        if not isinstance(cutoff, TopK | Threshold):
            raise InputError(f"{self.label!r} gives only scores, so `keep` cannot be {cutoff}")
        return cutoff.select(CutoffInputs(scores, None, np.empty(0)))
