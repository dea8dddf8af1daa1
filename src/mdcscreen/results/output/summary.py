"""The printed form of a `Result`: summary lines and a table of the selected columns."""

from mdcscreen.methods.capabilities import Capability
from mdcscreen.numerics.arrays import Array
from mdcscreen.results.output.display_fields import (
    describe_change,
    describe_contrasts,
    drop_reverse_effects,
    select_display_fields,
)
from mdcscreen.results.output.small_designs import describe_small_design, needs_size_check
from mdcscreen.results.output.text import (
    escape_control_characters,
    format_count,
    format_first_names,
    format_table,
    iterate_rows,
)
from mdcscreen.results.result import Result
from mdcscreen.stats.cutoffs import suggest_stricter_keep
from mdcscreen.stats.null_model.response import Response

OVERVIEW_ROW_COUNT = 10
MAX_PRINTED_ANNOTATION_COUNT = 6  # further annotations appear only in the full table
MODERATED_HYPOTHESIS = "P-values: null of equal means, assuming normal errors"
INFLATION_REMEDIES = {
    Capability.SUBJECTS: "`subjects` if they share a donor or site",
    Capability.KINSHIP: "`kinship` for relatives",
}


def format_overview(result: Result) -> str:
    """Format the summary and a table of the first selected columns."""
    table = format_selected_table(result, OVERVIEW_ROW_COUNT)
    return "\n".join([*summarize_result(result), "", table]).rstrip()


def summarize_result(result: Result) -> list[str]:
    """Return lines that describe the data, the effect, the tests and the cut-off."""
    lines = [
        *describe_data(result, result.settings.title),
        *_describe_effect(result),
        *_describe_tests(result),
        _describe_cutoff(result),
        *_describe_unreachable_cutoff(result),
        *_describe_complete_selection(result),
    ]
    return list(map(escape_control_characters, lines))


def describe_data(result: Result, title: str) -> list[str]:
    """Return the lines of the summary that do not depend on the method."""
    reading = result.reading
    unit = _get_unit_name(result)
    quantile_levels = format_quantile_levels(result.settings.tau)
    column_count = format_count(len(result.scores), unit)
    counts = [
        (reading.dropped_rows, "row", "dropped for a missing response or covariate"),
        (reading.unexplained_constant_columns, f"constant {unit}", "scored 0"),
        (reading.incomplete_columns, unit, "with missing values"),
    ]
    return [
        f"{title}{quantile_levels}: n = {result.n:,} rows, p = {column_count}",
        f"Response: {_describe_response(result.response)}",
        *result.null_model.notes,
        *(f"{format_count(count, noun)} {suffix}" for count, noun, suffix in counts if count),
        *reading.remarks,
    ]


def format_quantile_levels(tau: tuple[float, ...]) -> str:
    """Format the suffix of a method's title for the quantile levels `tau`, if there are any."""
    return f" at tau = {', '.join(f'{level:g}' for level in tau)}" if tau else ""


def get_selected_fields(
    result: Result, max_rows: int | None = None, is_compact: bool = False
) -> dict[str, Array]:
    """Return `select_display_fields` for the first `max_rows` selected columns, or for all."""
    column_indices = result.selected[:max_rows]
    contrasts = describe_contrasts(result.reading.levels, column_indices)
    fields = drop_reverse_effects(result.get_display_fields(column_indices), result.settings)
    for name in list(result.reading.annotations)[MAX_PRINTED_ANNOTATION_COUNT:]:
        renamed = f"annotation_{name}"  # if a result field has the same name
        fields.pop(renamed if renamed in fields else name, None)
    return select_display_fields(fields, result.effect_kind, contrasts, is_compact)


def format_selected_table(result: Result, max_rows: int | None = None) -> str:
    """Format a table of the first `max_rows` selected columns, or of all."""
    if not len(result.selected):
        return ""
    fields = get_selected_fields(result, max_rows)
    table = format_table(list(fields), iterate_rows(fields))
    omitted_count = len(result.selected) - len(fields["rank"])
    return f"{table}\n... and {omitted_count:,} more" if omitted_count else table


def _get_unit_name(result: Result) -> str:
    return "group" if result.reading.grouped else "column"


def _describe_response(response: Response) -> str:
    kind = str(response.kind)
    if response.labels:
        kind = f"{len(response.labels)} classes: {format_first_names(response.labels)}"
    elif response.event is not None:
        kind += f", {format_count(int(response.event.sum()), 'event')}"
    return f"{format_first_names(response.names)} ({kind})"


def _describe_effect(result: Result) -> list[str]:
    """Name the scale of the field `effect`, unless it is a least-squares slope."""
    change_lines = []
    if contrast := result.contrast:
        classes = f"{contrast.event!r} against {contrast.reference!r}"
        change_lines = describe_change(result.change_fields, classes)
        if result.settings.screener.pools_variances:
            return change_lines
        ratio = f"odds ratio of {classes}"
    elif result.effect_kind == "log_hazard_ratio":
        ratio = "hazard ratio"
    else:
        return []
    return [f"Effect: log {ratio} for one unit of the column", *change_lines]


def _describe_tests(result: Result) -> list[str]:
    """State the null hypothesis and the inflation factor, with advice if that is high."""
    if result.log_pvalues is None:
        return []
    line = "P-values: null 'independence' (the column and the response are independent)"
    if result.settings.null == "mean":
        parameter = "quantile" if result.settings.tau else "mean"
        line = f"P-values: null 'mean' (the {parameter} does not depend on the column)"
    elif result.settings.screener.pools_variances:
        line = MODERATED_HYPOTHESIS
    if not result.has_inflation:
        return [line]
    line += f"; inflation factor {result.inflation:.2f}"
    if not result.is_inflated:
        return [line]
    warning = f"That is high: many {_get_unit_name(result)}s have effects, or rows are related"
    if result.null_model.has_dependent_rows:
        return [line, f"{warning} in a way that the model omits."]
    remedies = [
        remedy
        for option, remedy in INFLATION_REMEDIES.items()
        if option in result.compatible_options
    ]
    advice = f" Use {', or '.join(remedies)}." if remedies else ""
    return [line, f"{warning}.{advice}"]


def _describe_cutoff(result: Result) -> str:
    cutoff = result.settings.keep or "the default count, n / log n"
    line = f"Kept {format_count(len(result.selected), _get_unit_name(result))}; cut-off: {cutoff}"
    if result.noise_floor is not None:
        line += f" ({result.noise_floor:.4g}; seed {result.seed})"
    if not len(result.selected) and result.qvalues is not None:
        line += f"; the smallest q-value is {result.qvalues.min():.3g}"
    return line


def _describe_complete_selection(result: Result) -> list[str]:
    """Say so if the cut-off excludes nothing, and suggest one that does."""
    if len(result.selected) < result.tested_count:
        return []
    in_model = result.search_fields.get("in_model")
    model_size = None if in_model is None else int(in_model.sum())
    if (keep := suggest_stricter_keep(result.tested_count, model_size)) is None:
        return []
    return [
        f"The cut-off selects every {_get_unit_name(result)}; keep={keep!r} (--keep {keep}) gives "
        "a shorter list."
    ]


def _describe_unreachable_cutoff(result: Result) -> list[str]:
    """Warn if the smallest attainable permutation p-value cannot pass the cut-off."""
    if not needs_size_check(result.settings) or result.settings.has_credible_sets:
        return []
    return describe_small_design(
        result.settings,
        result.reading,
        result.null_model.min_log_pvalue,
        len(result.scores),
        len(result.selected),
        _get_unit_name(result),
        has_multiple_responses=len(result.response.names) > 1,
    )
