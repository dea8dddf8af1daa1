"""The HTML report of an `InteractionResult`."""

import math
import os
from pathlib import Path

from mdcscreen.plots.interactions import interaction
from mdcscreen.plots.pages import (
    MAX_TABLE_ROWS,
    create_report_figure,
    format_command,
    render_figure,
    use_report_style,
    write_page,
)
from mdcscreen.results.interactions import InteractionResult
from mdcscreen.results.output.files import check_report_path
from mdcscreen.results.output.interactions import SCALES, build_interaction_methods_text
from mdcscreen.results.output.pairs import format_pair_table

MAX_PANEL_COUNT = 6
PANELS_PER_ROW = 3
PANEL_SIZE = (3.7, 3.4)  # inches


def write_report(
    result: InteractionResult, path: str | os.PathLike[str], command: str | None = None
) -> None:
    """Write the report. It quotes `command`, or else the Python call that reproduces `result`."""
    check_report_path(path, map(Path, result.reading.files))
    with use_report_style():
        figure = _render_best_pairs(result) if len(result) else ""
    write_page(
        "interactions.html.jinja",
        result,
        path,
        format_command(result, command, "screen_interactions(X, y"),
        summary=result.summarize(),
        methods=build_interaction_methods_text(result),
        scale=SCALES[result.effect_kind],
        figure=figure,
        table=format_pair_table(result, MAX_TABLE_ROWS, html=True),
    )


def _render_best_pairs(result: InteractionResult) -> str:
    panel_count = min(len(result), MAX_PANEL_COUNT)
    column_count = min(panel_count, PANELS_PER_ROW)
    row_count = math.ceil(panel_count / column_count)
    figure = create_report_figure((PANEL_SIZE[0] * column_count, PANEL_SIZE[1] * row_count))
    for pair_index in range(panel_count):
        interaction(result, pair_index, figure.add_subplot(row_count, column_count, pair_index + 1))
    return render_figure(figure)
