"""The reference score above which a column is unlikely to be noise, for plots and comparisons."""

import math
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

from mdcscreen.engine.noise_floor import (
    MIN_SIMULATED_COLUMNS,
    compute_sidak_level,
    estimate_noise_floor,
)
from mdcscreen.results.result import Result
from mdcscreen.stats.cutoffs import PValueRule

ESTIMATE_LABEL = "pure noise (estimated)"
# Heuristic: no estimate is made if it needs more values than this, and more than X has.
MAX_SIMULATED_VALUE_COUNT = 2**24

_cached_estimates: WeakKeyDictionary[Result, float] = WeakKeyDictionary()


class NoiseLevel(NamedTuple):
    """A reference score and its label in a legend."""

    score: float
    label: str


def estimate_noise_level(result: Result) -> NoiseLevel | None:
    """Return the result's noise floor, or else an estimate of it, or None if none applies.

    None applies under a `PValueRule`, which may correctly select columns below that level.
    """
    settings = result.settings
    if isinstance(settings.keep, PValueRule):
        return None
    if result.noise_floor is not None:
        return NoiseLevel(result.noise_floor, "noise floor")
    if settings.screener.score_is_log_pvalue:
        return NoiseLevel(-math.log10(compute_sidak_level(result.tested_count)), ESTIMATE_LABEL)
    if reference_score := settings.screener.reference_score:
        return NoiseLevel(*reference_score)
    is_too_slow = (
        result.n * MIN_SIMULATED_COLUMNS > MAX_SIMULATED_VALUE_COUNT
        and len(result.scores) < MIN_SIMULATED_COLUMNS
    )
    if settings.iterate or result.null_model.has_dependent_rows or is_too_slow:
        return None
    if result not in _cached_estimates:
        # Groups and categorical columns are scored on the scale of a numeric column.
        templates = [
            values
            for index, values in result.top_columns.items()
            if len(result.reading.levels.get(index, ())) <= 2
        ]
        scorer = replace(settings, null=None).create_scorer(result.null_model)
        estimate = estimate_noise_floor(scorer, templates, result.n, result.tested_count)
        _cached_estimates[result] = estimate
    return NoiseLevel(_cached_estimates[result], ESTIMATE_LABEL)
