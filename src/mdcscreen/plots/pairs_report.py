"""The HTML report of an `EachResult`."""

import os
from pathlib import Path

import numpy as np

from mdcscreen.plots.pages import (
    MAX_TABLE_ROWS,
    format_command,
    render_plot,
    use_report_style,
    write_page,
)
from mdcscreen.plots.pairs import compute_figure_size, dot_plot, heat_map
from mdcscreen.results.output.files import check_report_path
from mdcscreen.results.output.html import format_html_omitted_count, format_html_table
from mdcscreen.results.output.methods_text import build_pair_methods_text
from mdcscreen.results.output.pairs import format_pair_table
from mdcscreen.results.pairs import EachResult

MAX_NAMES_PER_RESPONSE = 8


def write_report(
    result: EachResult, path: str | os.PathLike[str], command: str | None = None
) -> None:
    """Write the report. It quotes `command`, or else the Python call that reproduces `result`."""
    check_report_path(path, map(Path, result.reading.files))
    draw = dot_plot if result.class_variable else heat_map
    with use_report_style():
        figure = render_plot(draw, result, compute_figure_size(result))
    write_page(
        "pairs.html.jinja",
        result,
        path,
        format_command(result, command, "screen_each(X, Y"),
        summary=result.summarize(),
        methods=build_pair_methods_text(result),
        figure=figure,
        response_table=_format_response_table(result),
        table=format_pair_table(result, MAX_TABLE_ROWS, html=True),
    )


def _format_response_table(result: EachResult) -> str:
    """Format a table with a row for every class, or for the responses with the best scores."""
    response_count = len(result.response_names)
    pair_starts = np.searchsorted(result.responses, np.arange(response_count + 1))
    if result.class_variable:
        header = ["class", "markers", "higher", "lower"]
        response_indices = np.arange(response_count)
    else:
        header = ["response", "best", "kept"]
        response_indices = np.flatnonzero(np.diff(pair_starts))
        best_scores = result.scores[pair_starts[response_indices]]
        response_indices = response_indices[np.argsort(-best_scores, kind="stable")]
    rows = []
    for response_index in response_indices[:MAX_TABLE_ROWS].tolist():
        pairs = slice(pair_starts[response_index], pair_starts[response_index + 1])
        is_lower = result.is_lower[pairs]
        column_indices = result.columns[pairs][~is_lower]
        names = ", ".join(result.names[index] for index in column_indices[:MAX_NAMES_PER_RESPONSE])
        row = [result.response_names[response_index], names, len(column_indices)]
        if result.class_variable:
            row.append(int(is_lower.sum()))
        rows.append(row)
    if not rows:
        return ""
    return format_html_table(header, rows) + format_html_omitted_count(
        len(response_indices) - len(rows)
    )
