"""A result as an HTML fragment, for a notebook or the report."""

from collections.abc import Iterable, Sequence
from html import escape
from numbers import Real

from mdcscreen.results.output.summary import (
    OVERVIEW_ROW_COUNT,
    get_selected_fields,
    summarize_result,
)
from mdcscreen.results.output.text import format_cell, iterate_rows, truncate_name
from mdcscreen.results.result import Result

MAX_CELL_LENGTH = 120


def format_html_overview(result: Result) -> str:
    """Format the summary and a table of the first selected columns."""
    table = format_html_selected_table(result, OVERVIEW_ROW_COUNT)
    return format_html_block(summarize_result(result), table)


def format_html_block(lines: Sequence[str], table: str) -> str:
    """Format lines of text, the first in bold, above the HTML `table`."""
    title, *details = map(escape, lines)
    text = "<br>".join([f"<strong>{title}</strong>", *details])
    # These classes keep MathJax 2 and 3 from reading dollar signs in names as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{text}</p>{table}</div>'


def format_html_selected_table(result: Result, max_rows: int) -> str:
    """Format a table of the first `max_rows` selected columns."""
    if not len(result.selected):
        return ""
    fields = get_selected_fields(result, max_rows, is_compact=True)
    table = format_html_table(list(fields), list(iterate_rows(fields)))
    return table + format_html_omitted_count(len(result.selected) - max_rows)


def format_html_omitted_count(omitted_count: int) -> str:
    """Format the note below a truncated table, or "" if no row was omitted."""
    return f"<p>… and {omitted_count:,} more</p>" if omitted_count > 0 else ""


def format_html_table(
    header: Sequence[str], rows: Sequence[Sequence[object]], max_cell_length: int = MAX_CELL_LENGTH
) -> str:
    """Format a table of at least one row, with numbers aligned right and text aligned left."""
    alignments = ["right" if isinstance(cell, Real) else "left" for cell in rows[0]]

    def format_row(tag: str, cells: Iterable[object]) -> str:
        texts = (escape(truncate_name(format_cell(cell), max_cell_length)) for cell in cells)
        elements = (
            f'<{tag} style="text-align:{alignment}">{text}</{tag}>'
            for text, alignment in zip(texts, alignments, strict=True)
        )
        return f"<tr>{''.join(elements)}</tr>"

    body = "\n".join(format_row("td", row) for row in rows)
    return f"<table><thead>{format_row('th', header)}</thead><tbody>\n{body}\n</tbody></table>"
