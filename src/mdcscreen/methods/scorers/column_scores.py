"""The output of scoring: one entry for each column."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import MIN_ROW_COUNT, Array, Floats, Indices
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.buffers import allocate_pooled_array
from mdcscreen.numerics.rounding import find_rounding_ranges
from mdcscreen.stats.effects.linear import LinearEffects

if TYPE_CHECKING:
    from mdcscreen.stats.credible_sets import CredibleSet
    from mdcscreen.stats.null_model.fitted import FittedNullModel

# The states of a column. A group takes the maximum over its non-constant columns.
COMPLETE, INCOMPLETE, CONSTANT, INFINITE = range(4)


class ColumnScores(NamedTuple):
    """The scores of some columns, and the statistics computed with them.

    Attributes
    ----------
    scores, states, log_pvalues
        One entry for each column.
    max_permuted_scores
        The maximum score over the columns under each permutation of the response.
    extra_fields
        Further fields of the result's table, as functions of the column index.
    remarks
        Lines for the summary.
    linear_effects
        One-step effect estimates, computed along with p-values.
    linear_log_pvalues
        The test of those effects; NaN for a column without one.
    missingness_log_pvalues
        The test of each column's missingness indicator; NaN for a column without missing values.
    inflation_log_pvalues
        The log p-values for the inflation factor, if `log_pvalues` are not uniform under the null.
    credible_sets
        The sets that a search reports under `FDR`, most probable first.
    conditional_fitters
        By the index of a column that a search chose, or of an allele, a function that fits the null
        model given the other chosen columns, or the variant's other alleles.
    min_values, max_values
        The range of each numeric column, for the check for sentinels.
    """

    scores: Floats
    states: Array
    log_pvalues: Floats | None = None
    max_permuted_scores: Floats = np.empty(0)
    extra_fields: Mapping[str, Callable[[int], object]] = {}
    remarks: tuple[str, ...] = ()
    linear_effects: LinearEffects | None = None
    linear_log_pvalues: Floats | None = None
    missingness_log_pvalues: Floats | None = None
    inflation_log_pvalues: Floats | None = None
    min_values: Floats | None = None
    max_values: Floats | None = None
    credible_sets: tuple[CredibleSet, ...] | None = None
    conditional_fitters: Mapping[int, Callable[[], FittedNullModel]] = {}


# Each field's value for the columns of a part that lacks the field.
_PER_COLUMN_DEFAULTS = {
    "scores": 0,
    "states": 0,
    "log_pvalues": 0,
    "linear_log_pvalues": np.nan,
    "missingness_log_pvalues": np.nan,
    "inflation_log_pvalues": 0,
    "min_values": 0,
    "max_values": 0,
}


def compute_column_states(block: Block) -> Array:
    """Compute each column's state.

    A column is CONSTANT also if it varies only by rounding error, or has under `MIN_ROW_COUNT`
    non-missing rows.
    """
    states = (block.observed_counts < block.row_count).astype(np.int8)
    is_constant = find_rounding_ranges(block.min_values, block.max_values)
    states[is_constant | (block.observed_counts < MIN_ROW_COUNT)] = CONSTANT
    states[(block.min_values == -np.inf) | (block.max_values == np.inf)] = INFINITE
    return block.flatten_lanes(states)


def merge_column_scores(
    parts: Sequence[tuple[slice | Indices, ColumnScores]], column_count: int
) -> ColumnScores:
    """Merge `parts`, each the indices and the scores of some of `column_count` columns."""
    fields: dict[str, Any] = {
        "scores": np.empty(column_count),
        "states": np.empty(column_count, np.int8),
    }
    effect_table = None
    maxima = np.empty(0)
    for column_indices, part in parts:
        for name, default in _PER_COLUMN_DEFAULTS.items():
            if (values := getattr(part, name)) is not None:
                if name not in fields:
                    fields[name] = allocate_pooled_array((column_count,), np.float64)
                    fields[name][:] = default
                fields[name][column_indices] = values
        if part.linear_effects is not None:
            if effect_table is None:
                effect_table = np.full((len(LinearEffects._fields), column_count), np.nan)
            effect_table[:, column_indices] = part.linear_effects
        if len(part_maxima := part.max_permuted_scores):
            maxima = np.maximum(maxima, part_maxima) if len(maxima) else part_maxima
    linear_effects = None if effect_table is None else LinearEffects(*effect_table)
    return ColumnScores(**fields, max_permuted_scores=maxima, linear_effects=linear_effects)
