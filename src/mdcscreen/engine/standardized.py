"""Reading columns of X as the rows of S': centered, of unit norm, and 0 where missing."""

import sys

import numpy as np

from mdcscreen.data.chromosomes import ChromosomeSet
from mdcscreen.data.convert import to_dataset
from mdcscreen.data.dataset import Dataset
from mdcscreen.data.inputs import Inputs
from mdcscreen.data.labels import encode_one_hot
from mdcscreen.data.sources.base import Source
from mdcscreen.data.sources.copies import iter_column_copies
from mdcscreen.data.sources.subset import SubsetSource
from mdcscreen.engine.executor import Executor
from mdcscreen.methods.scorers.column_scores import CONSTANT, INFINITE, compute_column_states
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.centering import compute_unit_rows
from mdcscreen.numerics.simd.lanes import LANES

# From m independent columns a relationship has the standard error 1 / √m. Here that is about 0.005,
# a third of the kinship coefficient of second cousins.
MAX_COLUMNS = 50_000
# The number of float32 values that are read at once, which bounds a batch at 64 MB.
BATCH_VALUES = 2**24


def select_kinship_columns(data: Dataset) -> Indices:
    """Return up to `MAX_COLUMNS` evenly spaced columns, from the autosomes if they are the most.

    The other chromosomes are not inherited alike, and make rows of one sex seem related.
    """
    column_indices = np.arange(data.shape[1])
    if (chromosomes := data.annotations.get("chromosome")) is not None:
        is_autosomal = (data.chromosome_set or ChromosomeSet()).mark_autosomes(chromosomes)
        if 2 * is_autosomal.sum() > len(is_autosomal):
            column_indices = column_indices[is_autosomal]
    return column_indices[select_evenly(len(column_indices), MAX_COLUMNS)]


def select_evenly(column_count: int, max_count: int) -> Indices:
    """Return at most `max_count` evenly spaced indices below `column_count`."""
    selected_count = min(column_count, max_count)
    return np.arange(selected_count) * column_count // selected_count


def read_standardized(
    inputs: Inputs, column_indices: Indices, executor: Executor
) -> tuple[Array, int]:
    """Return S' for the non-constant columns among `column_indices`, and their count."""
    source = inputs.data.source
    standardized = np.empty((len(column_indices), source.shape[0]), np.float32)
    states = np.empty(len(column_indices))
    subset: Source = SubsetSource(source, None, column_indices)
    is_scattered = len(column_indices) < LANES * (len(subset.get_span_boundaries()) - 1)
    if is_scattered and not source.is_lazy and not executor.client:
        # Each span would fill only part of a tile, so the columns are gathered first.
        ((_, values),) = iter_column_copies(source, column_indices, sys.maxsize)
        subset = to_dataset(values).source
    for positions, (block_values, block_states) in executor.map_blocks(_standardize_block, subset):
        standardized[positions] = block_values
        states[positions] = block_states
    inputs.check_no_infinite_columns(column_indices[states == INFINITE])

    is_varying = states != CONSTANT
    is_categorical = np.isin(column_indices, inputs.data.categorical_column_indices)
    standardized = standardized[is_varying & ~is_categorical]
    if is_categorical.any():
        codes = source.take(column_indices[is_varying & is_categorical])
        standardized = np.vstack([standardized, *map(_standardize_levels, codes.T)])
    return standardized, int(is_varying.sum())


def _standardize_block(block: Block) -> tuple[Array, Array]:
    standardized = compute_unit_rows(block.tiles)[: block.column_count]
    return standardized.astype(np.float32), compute_column_states(block)


def _standardize_levels(codes: Floats) -> Array:
    """Return a categorical column's centered indicators as [level, row], with a joint norm of 1."""
    is_observed = ~np.isnan(codes)
    level_count = int(codes[is_observed].max()) + 1
    indicators = encode_one_hot(np.where(is_observed, codes, -1).astype(np.intp), level_count)
    indicators[is_observed] -= indicators[is_observed].mean(axis=0)
    used_indicators = indicators.T[indicators.any(axis=0)]
    return np.asarray(used_indicators / np.linalg.norm(indicators), np.float32)
