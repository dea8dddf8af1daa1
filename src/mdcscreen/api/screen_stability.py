"""A screen together with the stability of its selection, as `--stability` reports it."""

from dataclasses import replace
from typing import Any

from mdcscreen.api.screening import screen
from mdcscreen.api.stability import stability
from mdcscreen.results.result import Result


def screen_with_stability(X: Any, y: Any, draws: int, **options: Any) -> Result:
    """Return `screen`'s result with each column's selection frequency in `draws` half-samples.

    Half the rows have much less power, so an error-rate cut-off would select almost nothing. Each
    half-sample therefore selects as many columns as `keep` selected in the whole sample.
    """
    result = screen(X, y, **options)
    selected_count = len(result.selected) if options.get("keep") else 0
    options |= {"keep": selected_count or None, "pvalues": False, "null": None, "rng": result.seed}
    return replace(result, stability=stability(X, y, draws, **options))
