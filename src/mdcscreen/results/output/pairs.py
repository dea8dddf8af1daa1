"""The summary and the printed table of an `EachResult`."""

from typing import TYPE_CHECKING

import numpy as np

from mdcscreen.numerics.arrays import Indices
from mdcscreen.results.output.display_fields import (
    describe_change,
    describe_contrasts,
    drop_reverse_effects,
    select_display_fields,
)
from mdcscreen.results.output.html import format_html_block, format_html_table
from mdcscreen.results.output.small_designs import describe_small_design
from mdcscreen.results.output.summary import MODERATED_HYPOTHESIS, format_quantile_levels
from mdcscreen.results.output.text import (
    escape_control_characters,
    format_count,
    format_first_names,
    format_table,
    iterate_rows,
)
from mdcscreen.stats.cutoffs import FDR, PValue, Threshold
from mdcscreen.stats.null_model.fitted import NoteTopic

if TYPE_CHECKING:
    from mdcscreen.results.pairs import EachResult

MAX_OVERVIEW_ROWS = 24


def summarize_pairs(result: EachResult) -> list[str]:
    """Return the lines that describe the data and the analysis."""
    settings = result.settings
    title = settings.title + format_quantile_levels(settings.tau)
    lines = [
        f"{title}: n = {result.n:,} rows, p = {format_count(result.p, 'column')}",
        _describe_responses(result),
        *_describe_null_models(result),
        *_describe_missing_data(result),
        *result.reading.remarks,
    ]
    if result.class_variable:
        baseline = "the rest" if result.reference is None else repr(result.reference)
        lines.append(
            f"Each class is set against {baseline}; columns that are higher in it come first"
        )
        if not settings.screener.pools_variances:
            lines.append("Effect: log odds ratio of the class for one unit of the column")
        lines += describe_change(result.change_names, f"the class against {baseline}")
    if settings.screener.pools_variances:
        lines.append(MODERATED_HYPOTHESIS)
    elif settings.null:
        lines.append(f"P-values: null {settings.null!r}, two-sided")
    lines.append(_describe_cutoff(result))
    if result.min_log_pvalue is not None:
        lines += describe_small_design(
            settings, result.reading, result.min_log_pvalue, result.tests, len(result), "pair"
        )
    return list(map(escape_control_characters, lines))


def format_pair_table(result: EachResult, max_rows: int | None = None, html: bool = False) -> str:
    """Tabulate up to `max_rows` of the selected pairs, without fields that are empty for them."""
    pair_indices = _select_top_ranked_pairs(result, max_rows)
    if not len(pair_indices):
        return ""
    contrasts = describe_contrasts(result.reading.levels, result.columns[pair_indices])
    fields = drop_reverse_effects(result.to_dict(pair_indices), result.settings)
    fields = select_display_fields(fields, result.effect_kind, contrasts, html)
    omitted_count = len(result) - len(pair_indices)
    footer = f"... and {omitted_count:,} more" if omitted_count else ""
    if html:
        table = format_html_table(list(fields), list(iterate_rows(fields)))
        return f"{table}<p>{footer}</p>" if footer else table
    return f"{format_table(list(fields), iterate_rows(fields))}\n{footer}".rstrip()


def format_pair_overview(result: EachResult, html: bool = False) -> str:
    """Return the summary, followed by a table of the top-ranked pairs."""
    lines = result.summarize()
    table = format_pair_table(result, MAX_OVERVIEW_ROWS, html)
    return format_html_block(lines, table) if html else "\n".join([*lines, "", table]).rstrip()


def _describe_responses(result: EachResult) -> str:
    response_count = len(result.response_names)
    names = format_first_names(result.response_names)
    if result.class_variable:
        return f"Markers of the {response_count:,} classes of {result.class_variable}: {names}"
    if result.responses_are_columns:
        return "Responses: every column, against each of the others"
    return f"Responses: {response_count:,}, each screened separately: {names}"


def _describe_null_models(result: EachResult) -> list[str]:
    """Return the notes that all responses share, and general ones where theirs differ."""
    lines = list(result.common_notes.values())
    if result.reading.covariates and NoteTopic.COVARIATES not in result.common_notes:
        names = ", ".join(result.reading.covariates)
        lines.append(f"Covariates: {names}; each response has its own curves and variance model")
    if result.subject_count and NoteTopic.SUBJECTS not in result.common_notes:
        lines.append(f"Subjects: {result.subject_count:,}")
    return lines


def _describe_missing_data(result: EachResult) -> list[str]:
    """Count the rows, responses and columns that are incomplete or were not screened."""
    reading = result.reading
    missing_variable = "class or covariate" if result.class_variable else "covariate"
    incomplete_count = result.incomplete_response_count
    first_reason = result.skipped[0] if result.skipped else ""
    counts = [
        (reading.dropped_rows, "row", f"dropped for a missing {missing_variable}"),
        (incomplete_count, "response", "with missing values, screened on the other rows"),
        (len(result.skipped), "response", f"skipped; for example, {first_reason}"),
        (reading.unexplained_constant_columns, "constant column", "never kept"),
        (reading.incomplete_columns, "column", "with missing values"),
    ]
    return [f"{format_count(count, noun)} {text}" for count, noun, text in counts if count]


def _describe_cutoff(result: EachResult) -> str:
    cutoff = result.settings.keep
    if isinstance(cutoff, FDR):
        description = f"{cutoff} over all pairs"
    elif isinstance(cutoff, PValue | Threshold):
        description = str(cutoff)
    else:
        unit = "class" if result.class_variable else "response"
        description = f"{cutoff or 'the default count, n / log n,'} for each {unit}"
    return f"Kept {len(result):,} of {format_count(result.tests, 'pair')}; cut-off: {description}"


def _select_top_ranked_pairs(result: EachResult, max_count: int | None) -> Indices:
    """Return the ascending indices of the `max_count` pairs that are first by rank, then score."""
    if max_count is None or len(result) <= max_count:
        return np.arange(len(result))
    max_rank = np.partition(result.ranks, max_count)[max_count]
    pair_indices = np.flatnonzero(result.ranks <= max_rank)
    order = np.lexsort((-result.scores[pair_indices], result.ranks[pair_indices]))
    return np.asarray(np.sort(pair_indices[order[:max_count]]))
