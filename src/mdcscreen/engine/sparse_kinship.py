"""Estimating a block-diagonal kinship matrix, for more rows than a dense one allows.

The blocks are the families of a PLINK file. Without those, they are the groups of close relatives
that a comparison of all pairs of rows finds. Each block is SS' for a few thousand common columns.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from mdcscreen.data.families import split_families
from mdcscreen.data.inputs import Inputs
from mdcscreen.data.kinship import count_block_entries, find_kinship_blocks
from mdcscreen.data.limits import KINSHIP_BLOCK_ENTRIES, RELATIVE_SEARCH_ROWS
from mdcscreen.engine.executor import Executor
from mdcscreen.engine.progress import ProgressBar
from mdcscreen.engine.standardized import (
    BATCH_VALUES,
    read_standardized,
    select_evenly,
    select_kinship_columns,
)
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.cancellation import raise_if_cancelled
from mdcscreen.stats.covariance.sparse_kinship import (
    SparseKinship,
    assemble_blocks,
    group_blocks_by_size,
)

# From m columns a relationship has the standard error 1 / √m. Within families 0.03 suffices, since
# the inflation that it causes is proportional to its square. A search tests every pair.
_FAMILY_COLUMNS = 1024
_SEARCH_COLUMNS = 2048
_MIN_COLUMNS = 50
# The kurtosis of a genotype is 1 / 2p(1 - p), so this admits allele frequencies p above about 0.03.
# Among so few columns, one rare allele would dominate the relationships of its carriers.
_MAX_KURTOSIS = 17
# Unrelated rows exceed this many standard errors with the probability 1e-9.
_MIN_RELATIVE_Z_SCORE = 6
# The leading principal components, which ancestry dominates, are removed before the search.
_ANCESTRY_AXES = 10
_TILE_ROWS = 2048
_MAD_TO_STANDARD_DEVIATION = 1.4826


def estimate_sparse_kinship(
    inputs: Inputs, executor: Executor, sample: Floats | None
) -> SparseKinship:
    """Estimate the relationships within families, or among close relatives. See `Kinship`."""
    block_codes = split_families(inputs.family_codes).family_codes
    scope = "within families"
    if block_codes is None:
        RELATIVE_SEARCH_ROWS.check(inputs.data.shape[0], "`kinship` without family IDs")
        batches = _iterate_common_columns(inputs, executor, _SEARCH_COLUMNS)
        standardized = _remove_ancestry(list(batches))
        block_codes, min_relationship = _find_relatives(standardized, executor)
        scope = f"among rows that are linked by relationships above {min_relationship:.2f}"
        batches = iter(np.array_split(standardized, -(-standardized.size // BATCH_VALUES), axis=1))
    else:
        batches = _iterate_common_columns(inputs, executor, _FAMILY_COLUMNS)
    KINSHIP_BLOCK_ENTRIES.check(count_block_entries(block_codes), "the estimated `kinship`")

    row_groups = group_blocks_by_size(block_codes)
    block_stacks = [np.zeros((*rows.shape, rows.shape[1])) for rows in row_groups]
    column_count = 0
    for batch in batches:
        column_count += batch.shape[1]
        for row_indices, blocks in zip(row_groups, block_stacks, strict=True):
            members = batch[row_indices]
            blocks += members @ members.mT
    note = (
        f"It is estimated {scope}; to allow for ancestry, give principal components as "
        "`covariates`."
    )
    return SparseKinship(assemble_blocks(row_groups, block_stacks), sample, column_count, note=note)


def _iterate_common_columns(inputs: Inputs, executor: Executor, max_count: int) -> Iterator[Array]:
    """Yield [row, column] batches of S, up to `max_count` columns. Each batch spans all of X."""
    row_count = inputs.data.shape[0]
    column_indices = select_kinship_columns(inputs.data)
    batch_width = min(max(BATCH_VALUES // row_count, 1), max_count)
    batch_count = -(-len(column_indices) // batch_width)
    # Offsets in the order of the golden ratio's multiples keep successive batches far apart.
    offsets = np.argsort(np.argsort(np.arange(batch_count) * (5**0.5 - 1) / 2 % 1))
    silent_executor = replace(executor, progress=False)
    used_count = 0
    for offset in offsets:
        batch = column_indices[offset::batch_count]
        standardized, _ = read_standardized(inputs, batch, silent_executor)
        squares = np.square(standardized)
        is_common = row_count * np.vecdot(squares, squares) <= _MAX_KURTOSIS
        common_indices = np.flatnonzero(is_common)[: max_count - used_count]
        used_count += len(common_indices)
        yield np.ascontiguousarray(standardized[common_indices].T)
        if used_count == max_count:
            return
    if used_count < _MIN_COLUMNS:
        raise InputError(
            f"a sparse `kinship` matrix needs {_MIN_COLUMNS} columns that vary in more than a few "
            f"percent of the rows, and X has {used_count}; give a matrix, or use `subjects`"
        )


def _remove_ancestry(batches: list[Array]) -> Array:
    """Join `batches`, subtract the leading components, and give SS' the mean diagonal 1."""
    standardized = np.hstack(batches)
    batches.clear()
    eigenvalues, eigenvectors = np.linalg.eigh(standardized.T @ standardized)
    axes = eigenvectors[:, -_ANCESTRY_AXES:]
    for start in range(0, len(standardized), _TILE_ROWS):
        tile = standardized[start : start + _TILE_ROWS]
        tile -= tile @ axes @ axes.T
    standardized *= np.sqrt(len(standardized) / eigenvalues[:-_ANCESTRY_AXES].sum())
    return standardized


def _find_relatives(standardized: Array, executor: Executor) -> tuple[Indices, float]:
    """Return each row's block, and the smallest relationship that links two rows."""
    row_count = len(standardized)
    spaced_rows = standardized[select_evenly(row_count, _TILE_ROWS)]
    standard_error = _MAD_TO_STANDARD_DEVIATION * np.median(np.abs(spaced_rows @ spaced_rows.T))
    threshold = float(_MIN_RELATIVE_Z_SCORE * standard_error)
    block_codes = np.arange(row_count)
    starts = range(0, row_count, _TILE_ROWS)
    with ProgressBar("Relatives", len(starts), executor.progress) as progress_bar:
        for start in starts:
            tile = standardized[start : start + _TILE_ROWS]
            links = []
            for other_start in range(0, start + 1, _TILE_ROWS):
                raise_if_cancelled()
                other_tile = standardized[other_start : other_start + _TILE_ROWS]
                rows, other_rows = np.nonzero(tile @ other_tile.T > threshold)
                links.append([block_codes[start + rows], block_codes[other_start + other_rows]])
            # Merging the blocks after each tile bounds the memory of the links.
            edges = tuple(np.hstack(links))
            graph = sparse.csr_array((np.ones(len(edges[0])), edges), (row_count, row_count))
            block_codes = find_kinship_blocks(graph)[block_codes]
            progress_bar.advance()
    return np.unique(block_codes, return_inverse=True)[1], threshold
