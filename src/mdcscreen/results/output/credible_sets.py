"""The table of a result's credible sets, for the report."""

import numpy as np

from mdcscreen.numerics.arrays import Indices
from mdcscreen.results.output.display_fields import describe_contrasts, select_display_fields
from mdcscreen.results.output.html import format_html_table
from mdcscreen.results.output.text import iterate_rows, truncate_name
from mdcscreen.results.result import Result

# The table of kept columns has the others.
MAX_LISTED_COLUMNS = 12
MAX_NAME_LENGTH = 40
LEAD_FIELDS = ("effect", "se", "ci_lower", "ci_upper", "shape")


def format_html_set_table(result: Result) -> str:
    """Format a row for each set, with the effect of its lead column; or "" if there is no set."""
    credible_sets = result.indexed_credible_sets
    if not credible_sets:
        return ""
    lead_indices = np.array([indices[0] for indices, _ in credible_sets])
    lead_fields = result.to_dict(lead_indices)
    fields = {
        "set": np.arange(1, len(credible_sets) + 1),
        "columns": np.array([_format_columns(result, indices) for indices, _ in credible_sets]),
        "size": np.array([len(indices) for indices, _ in credible_sets]),
        "probability": np.array([_format_probability(value) for _, value in credible_sets]),
        **{name: lead_fields[name] for name in LEAD_FIELDS},
    }
    contrasts = describe_contrasts(result.reading.levels, lead_indices)
    fields = select_display_fields(fields, result.effect_kind, contrasts, is_compact=True)
    return format_html_table(list(fields), list(iterate_rows(fields)), max_cell_length=1000)


def _format_columns(result: Result, column_indices: Indices) -> str:
    listed_indices = column_indices[:MAX_LISTED_COLUMNS]
    probabilities = result.search_fields["inclusion_probability"][listed_indices]
    text = ", ".join(
        f"{truncate_name(name, MAX_NAME_LENGTH)} ({_format_probability(value)})"
        for name, value in zip(result.get_names(listed_indices), probabilities, strict=True)
    )
    omitted_count = len(column_indices) - len(listed_indices)
    return f"{text}, and {omitted_count:,} more" if omitted_count else text


def _format_probability(probability: float) -> str:
    """Format two decimals, without rounding to certainty."""
    if probability > 0.99:
        return ">0.99"
    return "<0.01" if probability < 0.01 else f"{probability:.2f}"
