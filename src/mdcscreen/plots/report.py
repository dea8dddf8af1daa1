"""The HTML report of a `Result`."""

import os
from pathlib import Path

from mdcscreen import plots
from mdcscreen.plots.effect_grid import create_panel_grid, draw_panels
from mdcscreen.plots.pages import (
    MAX_TABLE_ROWS,
    create_report_figure,
    format_command,
    render_figure,
    render_plot,
    use_report_style,
    write_page,
)
from mdcscreen.plots.panels import PanelElement
from mdcscreen.plots.volcano_plot import get_change_name
from mdcscreen.results.noise_level import estimate_noise_level
from mdcscreen.results.output.credible_sets import format_html_set_table
from mdcscreen.results.output.display_fields import describe_contrasts
from mdcscreen.results.output.files import check_report_path
from mdcscreen.results.output.html import format_html_selected_table
from mdcscreen.results.output.methods_text import build_methods_text
from mdcscreen.results.output.summary import summarize_result
from mdcscreen.results.result import Result

MIN_COLUMNS_FOR_ORDER_PLOT = 20
CAPTIONS = {
    PanelElement.TERTILE_SURVIVAL: "A numeric column has a Kaplan–Meier curve for each third.",
    PanelElement.LEVEL_SURVIVAL: "A column of few values has a Kaplan–Meier curve for each level.",
    PanelElement.RISK_TABLE: "The numbers at risk are below each panel.",
    PanelElement.HAZARD_CURVE: "Log hazard ratios are relative to the column's average.",
    PanelElement.OUTCOME_RUG: "Ticks mark the rows with that outcome above, and the others below.",
    PanelElement.CLASS_PROPORTIONS: "A cell's shade is the class's fraction of that level's rows.",
    PanelElement.LEVEL_COUNTS: "The number in brackets after a level counts its rows.",
    PanelElement.CONDITIONING: (
        "A “partial” effect comes from a joint fit with the other columns that the search chose."
    ),
    PanelElement.ADJUSTMENT: (
        "“Adjusted” effects come from a joint fit of the column and the covariates."
    ),
}


def write_report(result: Result, path: str | os.PathLike[str], command: str | None = None) -> None:
    """Write the report. It quotes `command`, or else the Python call that reproduces `result`."""
    check_report_path(path, map(Path, result.reading.files))
    contrasts = describe_contrasts(result.reading.levels, result.selected[:MAX_TABLE_ROWS])
    write_page(
        "page.html.jinja",
        result,
        path,
        format_command(result, command),
        summary=summarize_result(result),
        table=format_html_selected_table(result, MAX_TABLE_ROWS),
        set_table=format_html_set_table(result),
        has_contrasts=result.effect_kind and any(contrasts),
        figures=_render_figures(result),
        effects=_render_effects(result) if result.top_columns else None,
        methods=build_methods_text(result),
        noise_level=estimate_noise_level(result),
    )


def _render_effects(result: Result) -> dict[str, str]:
    """Render the panels of the top columns, with a caption for the elements that they have."""
    with use_report_style():
        figure = create_report_figure()
        panels = draw_panels(result, create_panel_grid(figure, result))
        image = render_figure(figure)
    elements = {element for panel in panels for element in panel.elements}
    caption = " ".join(text for element, text in CAPTIONS.items() if element in elements)
    return {"image": image, "caption": caption}


def _render_figures(result: Result) -> dict[str, str]:
    """Render every other plot that applies to `result`, by its name in the template."""
    has_pvalues = result.log_pvalues is not None
    with use_report_style():
        figures = {"ranked": render_plot(plots.ranked_scores, result, (10, 3.6))}
        if has_pvalues and "chromosome" in result.reading.annotations:
            figures["manhattan"] = render_plot(plots.manhattan, result, (10, 3.2))
        elif len(result.scores) >= MIN_COLUMNS_FOR_ORDER_PLOT:
            figures["order"] = render_plot(plots.scores_in_order, result, (10, 3.2))
        if has_pvalues and get_change_name(result):
            figures["volcano"] = render_plot(plots.volcano, result, (6.4, 4.6))
        if has_pvalues:
            figures["pvalues"] = render_plot(plots.pvalue_quantiles, result, (4.4, 4))
    return figures
