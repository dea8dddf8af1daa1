"""Splitting the consecutive columns of a source into blocks of the type that suits each."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import (
    BLOCK_VALUES,
    Array,
    Indices,
    compute_block_width,
    compute_packed_block_width,
)
from mdcscreen.numerics.block import Block, GenotypeBlock, SparseBlock
from mdcscreen.numerics.counts import CountBlock, group_count_columns
from mdcscreen.numerics.genotypes import PackedGenotypes, pack_genotypes
from mdcscreen.numerics.simd.lanes import LANES

# A block, after the indices of its columns in the source.
type IndexedBlock = tuple[slice | Indices, Block]


class BlockFormat(NamedTuple):
    """The blocks that a function accepts."""

    is_compact: bool = False  # whether sparse columns stay sparse, and genotypes stay packed
    has_count_runs: bool = False  # whether sparse counts may be reduced to one run for each value
    size_factor: int = 1  # multiplies the usual size of a dense block, and of a span in memory


DENSE_BLOCKS = BlockFormat()
COMPACT_BLOCKS = BlockFormat(is_compact=True)


def split_into_blocks(
    span: Any, first_column: int = 0, block_format: BlockFormat = DENSE_BLOCKS
) -> Iterator[IndexedBlock]:
    """Split consecutive columns of a source into blocks, each with its column indices.

    Parameters
    ----------
    span
        A dense array, a SciPy sparse matrix or `PackedGenotypes`.
    first_column
        The index in the source of the first column of `span`.
    block_format
        The types and the size of the blocks.
    """
    if hasattr(span, "tocsc"):
        yield from _split_sparse(span.tocsc(), first_column, block_format)
        return
    compact = block_format.is_compact
    row_count, column_count = span.shape
    is_packed = isinstance(span, PackedGenotypes)
    try_packing = compact and not is_packed and span.itemsize == 1 and not hasattr(span, "mask")
    if try_packing or (compact and is_packed):
        width = compute_packed_block_width(row_count)
    else:
        width = compute_block_width(row_count, block_format.size_factor * BLOCK_VALUES)
    for start in range(0, column_count, width):
        columns = span[:, start : start + width]
        indices = slice(first_column + start, first_column + start + columns.shape[1])
        if is_packed:
            yield indices, GenotypeBlock(columns) if compact else Block.from_array(columns.unpack())
        elif try_packing:
            yield from _split_byte_columns(columns, indices)
        else:
            yield indices, Block.from_array(columns)


def _split_byte_columns(columns: Array, indices: slice) -> Iterator[IndexedBlock]:
    """Pack the one-byte columns that hold genotypes, and put the others into dense blocks."""
    genotypes, is_genotype = pack_genotypes(columns)
    if is_genotype.all():
        yield indices, GenotypeBlock(genotypes)
        return
    column_indices = np.arange(indices.start, indices.stop)
    if is_genotype.any():
        yield column_indices[is_genotype], GenotypeBlock(genotypes[:, is_genotype])
        columns = columns[:, ~is_genotype]
    for relative_indices, block in split_into_blocks(columns):
        yield column_indices[~is_genotype][relative_indices], block


def _split_sparse(
    span: Any, first_column: int, block_format: BlockFormat
) -> Iterator[IndexedBlock]:
    """Split a CSC matrix. Other than counts, a column over half full or with NaN is dense."""
    row_count, column_count = span.shape
    if not span.has_canonical_format:
        span = span.copy()
        span.sum_duplicates()
    stored_counts = np.diff(span.indptr)
    is_dense = stored_counts > (row_count // 2 if block_format.is_compact else -1)
    missing_positions = np.flatnonzero(np.isnan(span.data))
    is_dense[np.searchsorted(span.indptr, missing_positions, "right") - 1] = True
    is_remaining = np.full(column_count, True)
    for indices in group_count_columns(span) if block_format.has_count_runs else ():
        is_remaining[indices] = False
        yield first_column + indices, CountBlock(_take_columns(span, indices))
    dense_indices = np.flatnonzero(is_remaining & is_dense)
    width = compute_block_width(row_count)
    for start in range(0, len(dense_indices), width):
        indices = dense_indices[start : start + width]
        yield first_column + indices, Block.from_array(span[:, indices].toarray())
    for indices in _group_by_stored_count(np.flatnonzero(is_remaining & ~is_dense), stored_counts):
        yield first_column + indices, SparseBlock(_take_columns(span, indices))


def _take_columns(matrix: Any, ascending_indices: Indices) -> Any:
    return matrix if len(ascending_indices) == matrix.shape[1] else matrix[:, ascending_indices]


def _group_by_stored_count(column_indices: Indices, stored_counts: Indices) -> Iterator[Indices]:
    """Group sparse columns so that padding to the group's longest column at most doubles each."""
    remaining = column_indices[np.argsort(-stored_counts[column_indices], kind="stable")]
    while len(remaining):
        max_length = stored_counts[remaining[0]] + LANES
        candidates = remaining[: compute_block_width(max_length)]
        similar_count = np.count_nonzero(stored_counts[candidates] + LANES > max_length / 2)
        group_size = max(similar_count, LANES)
        yield np.sort(remaining[:group_size])
        remaining = remaining[group_size:]
