"""The option `counts`: decide whether X holds counts, and keep their depth out of the scores.

Bulk samples are scaled and log-transformed. Single cells keep their raw values, and the depth
becomes a covariate, because scaling cannot hide it in counts that are mostly 0 or 1.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mdcscreen.api.input_rules import has_error_rate
from mdcscreen.data.adjustments import select_default_covariates
from mdcscreen.data.count_detection import (
    are_bulk_samples,
    detect_counts,
    detect_possible_counts,
    find_categorical_columns,
    find_counted_columns,
    has_common_depth,
)
from mdcscreen.data.count_sums import compute_row_totals
from mdcscreen.data.counts import CountTable, estimate_size_factors, normalize_geometric_mean
from mdcscreen.data.dataset import Dataset
from mdcscreen.data.inputs import Inputs
from mdcscreen.data.single_cell import DEPTH_VARIABLE, attach_depth
from mdcscreen.engine.executor import Executor
from mdcscreen.engine.sentinels import check_no_sentinels
from mdcscreen.errors import InputError
from mdcscreen.methods.settings import Settings
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.stats.depth import (
    assign_response_groups,
    compute_min_mean_count,
    find_depth_association,
)
from mdcscreen.stats.null_model.pseudobulk import sum_subjects

# Depth is compared with at most this many of the responses of `screen_each`, evenly spaced.
MAX_COMPARED_RESPONSES = 64
# The moderated test omits columns with a smaller total, whose logs are far from normal and which
# only dilute the false discovery rate. A heuristic: 10 counts in each of three samples, which is
# about what edgeR's `filterByExpr` asks of three against three.
MIN_TESTED_TOTAL = 30

_HOW_TO_DISABLE = "--no-counts (counts=False) screens the values as they are"


def apply_counts(
    inputs: Inputs,
    settings: Settings,
    counts: bool | None,
    executor: Executor,
    response_table: Dataset | None = None,
) -> Inputs:
    """Return `inputs` with the values and covariates that `counts` and the data call for.

    `response_table` holds the responses of `screen_each`, if `inputs` has none.
    """
    if counts is not None and not isinstance(counts, bool | np.bool_):
        raise InputError(f"`counts` must be True, False or None, not {counts!r}")
    if counts is not None:
        inputs = replace(inputs, counts_argument=bool(counts))
        if not counts:
            return inputs.drop_default_covariate(DEPTH_VARIABLE)

    totals = _find_count_totals(inputs.data, is_declared=bool(counts))
    if totals is None:
        return _check_ambiguity(inputs, settings, response_table)

    needs_log_counts = settings.screener.needs_log_counts
    summed_inputs = None
    if needs_log_counts and inputs.subjects is not None and inputs.responses:
        summed_inputs = sum_subjects(inputs.drop_default_covariate(DEPTH_VARIABLE))
    if summed_inputs is None and not are_bulk_samples(inputs.data):
        return _adjust_cells(inputs, totals, needs_log_counts)
    if summed_inputs is None:
        check_no_sentinels(inputs.data, replace(executor, progress=False))
    bulk_inputs = summed_inputs or inputs.drop_default_covariate(DEPTH_VARIABLE)
    table = _create_bulk_table(bulk_inputs, is_summed=summed_inputs is not None)
    groupings = list(_group_by_responses(bulk_inputs, settings, response_table).values())
    if response_table and response_table.shape[1] > MAX_COMPARED_RESPONSES:
        # One of the other responses may follow the depth exactly.
        groupings.append(assign_response_groups(table.size_factors))
    return _scale_samples(bulk_inputs, table, groupings, settings.screener.pools_variances)


def _find_count_totals(data: Dataset, is_declared: bool) -> Floats | None:
    """Return the row totals if `data` is declared or detected to hold counts."""
    if data.total_counts is not None:
        return data.total_counts
    if is_declared:
        return _compute_declared_totals(data)
    row_totals = detect_counts(data)
    return row_totals.totals if row_totals else None


def _compute_declared_totals(data: Dataset) -> Floats:
    """Sum the rows of declared counts. These may be fractions, such as a quantifier's estimates."""
    if data.full_ids:
        raise InputError("`counts` cannot be used with a PLINK set, which holds genotypes; omit it")
    row_totals = compute_row_totals(data.source, find_counted_columns(data), allow_fractions=True)
    if row_totals:
        return row_totals.totals
    for _, first_column, chunk in data.source.iter_chunks():
        _, column_offsets = ((chunk < 0) + (chunk == np.inf)).nonzero()
        if len(column_offsets):
            name = data.get_column_name(first_column + int(column_offsets.min()))
            raise InputError(
                f"`counts` needs finite values of 0 or more, but the column {name!r} has a "
                "negative or infinite value; exclude that column, or omit `counts`"
            )
    raise InputError("`counts` needs finite row totals, but they overflow; omit `counts`")


def _create_bulk_table(inputs: Inputs, is_summed: bool) -> CountTable:
    data = inputs.data
    totals = _compute_declared_totals(data)
    if not totals.all():
        location = inputs.format_row_location(int(totals.argmin()))
        subject = f"the subject of {location}" if is_summed else location
        raise InputError(
            f"{subject} has no counts, so it has no size factor; remove it, or if the values are "
            "not counts, pass --no-counts (counts=False)"
        )
    return CountTable(
        data.source,
        estimate_size_factors(data.source, totals, find_counted_columns(data)),
        find_categorical_columns(data),
        is_low_count=np.full(data.shape[1], False),
        is_summed=is_summed,
    )


def _scale_samples(
    inputs: Inputs, table: CountTable, groupings: list[Indices], omits_rare_columns: bool
) -> Inputs:
    """Replace the values by log counts, without the low counts if depth differs between groups."""
    size_factors = table.size_factors
    notes = [
        f"Counts: divided by size factors of {size_factors.min():.2g} to {size_factors.max():.2g}, "
        "then log2(x + 1)."
    ]
    if inputs.counts_argument is None:
        notes[0] += f" {_HOW_TO_DISABLE}."
    if min_mean_count := compute_min_mean_count(size_factors, groupings):
        means = table.mean_counts
        if not (means >= min_mean_count).any():
            raise InputError(
                "depth differs with the response, and no column has the mean count of "
                f"{min_mean_count:.3g} that scaling then needs; pass --no-counts (counts=False), "
                "with the log of the row totals among `covariates`"
            )
        table = replace(table, is_low_count=(means > 0) & (means < min_mean_count))
        if low_count := np.count_nonzero(table.is_low_count):
            notes.append(
                f"Depth differs with the response, so columns with a mean count under "
                f"{min_mean_count:.3g} are not tested: {low_count:,}."
            )
    if omits_rare_columns:
        totals = table.mean_counts * len(size_factors)
        is_rare = (totals > 0) & (totals < MIN_TESTED_TOTAL) & ~table.is_low_count
        if is_rare.any() and (totals >= MIN_TESTED_TOTAL).any():
            table = replace(table, is_low_count=table.is_low_count | is_rare)
            notes.append(
                f"Columns with under {MIN_TESTED_TOTAL} counts in all are not tested: "
                f"{np.count_nonzero(is_rare):,}."
            )
    return _attach_table(replace(inputs, notes=(*inputs.notes, *notes)), table)


def _adjust_cells(inputs: Inputs, totals: Floats, is_log_scaled: bool) -> Inputs:
    """Make the depth a default covariate, unless the reader has already done so."""
    if inputs.data.total_counts is None:
        data = attach_depth(inputs.data, totals)
        defaults, _ = select_default_covariates(data, inputs.responses, {})
        inputs = replace(inputs, data=data)
        if DEPTH_VARIABLE in defaults and DEPTH_VARIABLE not in inputs.covariates:
            note = f"Counts: adjusted for {DEPTH_VARIABLE}, as they are too low to scale."
            if inputs.counts_argument is None:
                note += f" {_HOW_TO_DISABLE}."
            inputs = replace(
                inputs,
                covariates={**inputs.covariates, DEPTH_VARIABLE: defaults[DEPTH_VARIABLE]},
                default_covariate_names=(*inputs.default_covariate_names, DEPTH_VARIABLE),
                notes=(*inputs.notes, note),
            )
    table = CountTable(
        inputs.data.source,
        normalize_geometric_mean(np.maximum(totals, 1)),
        find_categorical_columns(inputs.data),
        is_low_count=np.full(inputs.data.shape[1], False),
        is_log_scaled=is_log_scaled,
        has_depth_covariate=True,
    )
    return _attach_table(inputs, table)


def _attach_table(inputs: Inputs, table: CountTable) -> Inputs:
    data = inputs.data
    if table.is_log_scaled:
        data = replace(data, source=table.log_source, allows_sentinels=True)
    return replace(inputs, data=data, counts=table)


def _check_ambiguity(inputs: Inputs, settings: Settings, response_table: Dataset | None) -> Inputs:
    """Refuse an error rate if X may hold counts whose totals confound the response.

    Markers have p-values even if none are requested, and then get a note instead.
    """
    are_markers = response_table and (settings.classes or response_table.levels)
    if not (has_error_rate(settings) or are_markers):
        return inputs
    row_totals = detect_possible_counts(inputs.data)
    if row_totals is None:
        return inputs
    groupings = _group_by_responses(inputs, settings, response_table)
    association = find_depth_association(
        row_totals.totals, list(groupings.values()), inputs.covariates, inputs.subjects
    )
    if not association or not has_common_depth(inputs.data, row_totals.totals):
        return inputs
    response_index, ratio = association
    message = (
        f"X is ambiguous: it holds whole numbers whose row totals differ {ratio:.1f}-fold with "
        f"{list(groupings)[response_index]!r}; pass --counts (counts=True) if the totals are "
        "arbitrary, like sequencing depth, or --no-counts (counts=False) if they are meaningful"
    )
    if has_error_rate(settings):
        raise InputError(message)
    return replace(inputs, notes=(*inputs.notes, f"{message}."))


def _group_by_responses(
    inputs: Inputs, settings: Settings, response_table: Dataset | None
) -> dict[str, Indices]:
    """Return the groups into which each response, and any `event`, divides the rows."""
    responses: Mapping[str, Array] = inputs.responses
    if not responses and response_table:
        response_count = response_table.shape[1]
        indices = np.arange(0, response_count, -(-response_count // MAX_COMPARED_RESPONSES))
        names = map(response_table.get_column_name, indices.tolist())
        responses = dict(zip(names, response_table.source.take(indices).T, strict=True))
    if inputs.event is not None:
        responses = {"event": inputs.event, **responses}
    return {
        name: assign_response_groups(values, settings.classes) for name, values in responses.items()
    }
