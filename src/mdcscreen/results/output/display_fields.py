"""The fields of a printed table: those of `to_dict`, with ratios and no redundant ones."""

import math
import sys
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from mdcscreen.methods.settings import Settings
from mdcscreen.numerics.arrays import Array, Indices
from mdcscreen.results.output.text import format_cell

# The header of exp(effect) and its interval, by `Result.effect_kind`.
RATIO_HEADERS = {
    "log_odds_ratio": "odds ratio (95% CI)",
    "log_hazard_ratio": "hazard ratio (95% CI)",
}
# The name of each field that holds a column's change between two classes.
CHANGE_LABELS = {"log2_fold_change": "log₂ fold change", "mean_difference": "mean difference"}
# The fields of the regression of the response on the column.
EFFECT_FIELDS = frozenset({"effect", "se", "ci_lower", "ci_upper", "estimator", "pvalue_linear"})
# Estimators that are not approximations, and so need no mark.
EXACT_ESTIMATORS = frozenset({"", "least_squares", "firth"})
# A ratio gets more significant digits than the minimum if its interval is narrow.
MIN_RATIO_DIGITS = 3
MAX_RATIO_DIGITS = 9


def select_display_fields(
    fields: dict[str, Array], effect_kind: str | None, contrasts: Array, is_compact: bool = False
) -> dict[str, Array]:
    """Prepare the `fields` of selected columns for reading.

    Parameters
    ----------
    fields
        Rows of a result's table.
    effect_kind
        As in `Result`. For a log ratio, the ratio with its interval replaces the log's interval.
    contrasts
        The output of `describe_contrasts` for those rows.
    is_compact
        Whether to drop the fields that others imply: a log ratio, and -log10 p unless p underflows.
    """
    fields = drop_empty_fields(fields)
    omitted_names = {"ci_lower", "ci_upper"}
    if EXACT_ESTIMATORS.issuperset(fields.get("estimator", ())):
        omitted_names.add("estimator")
    if is_compact and "pvalue" in fields and fields["pvalue"].min() > sys.float_info.min:
        omitted_names.add("neg_log10_p")
    if is_compact or np.array_equal(fields.get("pvalue_linear", ()), fields.get("pvalue", ())):
        omitted_names.add("pvalue_linear")

    interval_fields = {}
    if "ci_lower" in fields:
        estimates = zip(fields["effect"], fields["ci_lower"], fields["ci_upper"], strict=True)
        if effect_kind in RATIO_HEADERS:
            header = RATIO_HEADERS[effect_kind]
            cells = [format_ratio(*estimate) for estimate in estimates]
            omitted_names |= {"effect", "se"} if is_compact else set()
        else:
            header = "95% CI"
            cells = [_format_interval(lower, upper) for _, lower, upper in estimates]
        interval_fields = drop_empty_fields({header: np.array(cells, object), "levels": contrasts})

    display_fields = {}
    for name, values in fields.items():
        if name not in omitted_names:
            display_fields[name] = values
        if name == "se":
            display_fields |= interval_fields
    return display_fields


def drop_reverse_effects(fields: dict[str, Array], settings: Settings) -> dict[str, Array]:
    """Drop `EFFECT_FIELDS` if the method's test regresses the column on the response instead."""
    if not settings.screener.pools_variances:
        return fields
    return {name: cells for name, cells in fields.items() if name not in EFFECT_FIELDS}


def describe_change(field_names: Collection[str], classes: str) -> list[str]:
    """Return a line that says which `classes` the change among `field_names` compares, if any."""
    return [f"Change: {name} of {classes}" for name in CHANGE_LABELS if name in field_names]


def describe_contrasts(levels: Mapping[int, Sequence[str]], column_indices: Indices) -> Array:
    """Name each two-label column's level and its reference level. Other columns get ""."""
    column_labels = (levels.get(index, ()) for index in column_indices.tolist())
    texts = [f"{labels[1]} vs {labels[0]}" if len(labels) == 2 else "" for labels in column_labels]
    return np.array(texts, object)


def drop_empty_fields(fields: dict[str, Array]) -> dict[str, Array]:
    """Drop the field "selected", and every field whose cells are all NaN or ""."""
    return {
        name: cells
        for name, cells in fields.items()
        if name != "selected" and any(cell == cell and cell != "" for cell in cells.tolist())
    }


def format_ratio(log_ratio: float, log_lower: float, log_upper: float) -> str:
    """Format a ratio and its interval from their logs, with enough digits to tell them apart."""
    if not log_upper > log_lower:
        return ""
    digits = 1 - math.floor(math.log10(min(log_upper - log_lower, 1)))
    digits = min(max(digits, MIN_RATIO_DIGITS), MAX_RATIO_DIGITS)
    with np.errstate(over="ignore"):
        ratios = np.exp([log_ratio, log_lower, log_upper])
    ratio, lower, upper = (f"{value:#.{digits}g}".removesuffix(".") for value in ratios)
    return f"{ratio} ({lower} to {upper})"


def _format_interval(lower: float, upper: float) -> str:
    return "" if math.isnan(lower) else f"{format_cell(lower)} to {format_cell(upper)}"
