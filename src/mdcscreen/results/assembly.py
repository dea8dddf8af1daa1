"""From column scores to a `Result`: the cut-off, the column copies and remarks on the data."""

import numpy as np

from mdcscreen.data.inputs import Inputs
from mdcscreen.engine.column_model import compute_change_fields
from mdcscreen.engine.executor import Executor
from mdcscreen.methods.scorers.column_scores import CONSTANT, ColumnScores
from mdcscreen.methods.settings import Settings
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.results.column_effects import build_effect_table
from mdcscreen.results.input_summary import summarize_inputs
from mdcscreen.results.remarks import describe_informative_missingness, describe_response_copies
from mdcscreen.results.result import TOP_COLUMN_COUNT, Result
from mdcscreen.stats.credible_sets import select_set_columns
from mdcscreen.stats.cutoffs import CutoffInputs, NoiseFloor, TopK
from mdcscreen.stats.null_model.fitted import FittedNullModel

# The dtypes of a search's fields, other than `object`.
SEARCH_FIELD_DTYPES = {"in_model": bool, "credible_set": float, "inclusion_probability": float}


def select_columns(column_scores: ColumnScores, settings: Settings, row_count: int) -> Indices:
    """Return the indices of the columns that the cut-off selects, best first."""
    if column_scores.credible_sets is not None:
        return select_set_columns(column_scores.credible_sets, column_scores.scores)
    constant_count = int(np.count_nonzero(column_scores.states == CONSTANT))
    test_count = settings.count_fdr_tests(len(column_scores.states), constant_count)
    cutoff_inputs = _create_cutoff_inputs(column_scores)._replace(test_count=test_count)
    return settings.get_cutoff(row_count).select(cutoff_inputs)


def build_result(
    inputs: Inputs,
    null_model: FittedNullModel,
    column_scores: ColumnScores,
    settings: Settings,
    executor: Executor,
) -> Result:
    """Apply the cut-off, and copy the columns that the result's table and plots need."""
    selected = select_columns(column_scores, settings, len(inputs.row_indices))
    top_indices = selected[:TOP_COLUMN_COUNT]
    if column_scores.credible_sets:
        top_indices = np.array([indices[0] for indices, _ in column_scores.credible_sets])
    elif not len(selected):
        top_indices = TopK(TOP_COLUMN_COUNT).select(_create_cutoff_inputs(column_scores))
    effect_table, top_columns = build_effect_table(
        inputs, null_model, column_scores, selected, top_indices, settings, executor
    )

    noise_floor = None
    if isinstance(settings.keep, NoiseFloor):
        noise_floor = settings.keep.compute_floor(column_scores.max_permuted_scores)
    remarks = [
        *column_scores.remarks,
        *describe_response_copies(inputs, null_model.response, top_columns),
        *describe_informative_missingness(inputs, column_scores.missingness_log_pvalues),
    ]
    return Result(
        scores=column_scores.scores,
        selected=selected,
        log_pvalues=column_scores.log_pvalues,
        noise_floor=noise_floor,
        settings=settings,
        reading=summarize_inputs(inputs, column_scores.states, remarks),
        null_model=null_model,
        top_columns=top_columns,
        effect_table=effect_table,
        inflation_log_pvalues=_select_inflation_log_pvalues(column_scores),
        indexed_credible_sets=column_scores.credible_sets,
        conditional_fitters=column_scores.conditional_fitters,
        search_fields={
            name: _evaluate_search_field(column_scores, name, selected)
            for name in column_scores.extra_fields
        },
        change_fields=_compute_change_fields(inputs, null_model, executor),
        missingness_log_pvalues=column_scores.missingness_log_pvalues if settings.null else None,
    )


def _compute_change_fields(
    inputs: Inputs, null_model: FittedNullModel, executor: Executor
) -> dict[str, Floats]:
    """Compute every column's change. X reads as zero in the columns with low counts."""
    fields = compute_change_fields(null_model, inputs.data, executor)
    if fields and (counts := inputs.counts) and counts.is_low_count.any():
        fields["log2_fold_change"][counts.is_low_count] = np.nan
        fields["mean_count"][counts.is_low_count] = counts.mean_counts[counts.is_low_count]
    return fields


def _create_cutoff_inputs(column_scores: ColumnScores) -> CutoffInputs:
    """Give constant columns a score of -inf, so that no cut-off selects them."""
    scores = column_scores.scores
    is_constant = column_scores.states == CONSTANT
    if is_constant.any():
        scores = np.where(is_constant, -np.inf, scores)
    return CutoffInputs(
        scores,
        column_scores.log_pvalues,
        column_scores.max_permuted_scores,
        column_scores.extra_fields.get("in_model"),
    )


def _select_inflation_log_pvalues(column_scores: ColumnScores) -> Floats | None:
    """Return the non-constant columns' log p-values that are uniform under the null."""
    log_pvalues = column_scores.inflation_log_pvalues
    if log_pvalues is None:
        log_pvalues = column_scores.log_pvalues
    return None if log_pvalues is None else log_pvalues[column_scores.states != CONSTANT]


def _evaluate_search_field(column_scores: ColumnScores, name: str, selected: Indices) -> Array:
    """Evaluate a search's field for every column, or "reason" for the selected columns only."""
    get_cell = column_scores.extra_fields[name]
    column_count = len(column_scores.scores)
    if name != "reason":
        dtype = SEARCH_FIELD_DTYPES.get(name, object)
        return np.array(list(map(get_cell, range(column_count))), dtype)
    cells = np.full(column_count, "", object)
    cells[selected] = list(map(get_cell, selected.tolist()))
    return cells
