"""Validation of `kinship`: a boolean, or a matrix that is aligned with the rows of X."""

from typing import Any

import numpy as np

from mdcscreen.data.alignment import (
    find_row_indices,
    format_labels,
    get_row_labels,
    is_default_index,
)
from mdcscreen.data.convert import to_dataset
from mdcscreen.data.dataset import Dataset
from mdcscreen.data.frames import is_frame
from mdcscreen.data.limits import KINSHIP_BLOCK_ENTRIES, KINSHIP_ROWS
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Floats, Indices

_BAND_SIZE = 512  # rows or columns processed at once, which avoids an n-by-n temporary
_SYMMETRY_TOLERANCE = 1e-5  # relative to the largest entry; text files store about six digits
# Up to this many rows a sparse matrix is made dense, which costs little and loses no structure.
_MAX_DENSIFIED_ROWS = 2_000


def validate_kinship(kinship: Any, data: Dataset, row_labels: Any, row_indices: Indices) -> Any:
    """Return `kinship` as None, a boolean, or the matrix of the rows in use.

    That matrix is a CSR array if `kinship` is large and sparse, and otherwise a NumPy array.

    Parameters
    ----------
    kinship
        As in `screen`. A matrix with sample IDs is matched by ID, and any other by position.
    data
        X, with all its rows.
    row_labels
        The labels of those rows, or None.
    row_indices
        The rows in use.
    """
    if kinship is None:
        return None
    if isinstance(kinship, bool | np.bool_):
        return bool(kinship)
    shape = tuple(kinship.shape) if hasattr(kinship, "shape") else np.shape(kinship)
    if len(shape) != 2 or shape[0] != shape[1]:
        raise InputError(f"`kinship` must be True, False or a square matrix, not of shape {shape}")
    table = to_dataset(kinship, "`kinship`")
    is_sparse = bool(shape[0]) and hasattr(table.source.read(0, 1), "nnz")
    if not is_sparse:
        KINSHIP_ROWS.check(len(row_indices), "`kinship`")
    if table.levels:
        column_name = table.get_column_name(min(table.levels))
        raise InputError(f"`kinship` contains text in the column {column_name!r}")
    has_default_columns = is_frame(kinship) and is_default_index(np.asarray(kinship.columns))
    if table.names is not None and not has_default_columns:
        matrix_rows, matrix_columns = _match_ids(kinship, table, data, row_labels, row_indices)
    elif has_default_columns and _is_ambiguous_order(kinship, row_labels):
        raise InputError(
            "`kinship` is labeled 0, 1, 2, ..., which may be sample IDs or pandas' default, and "
            "the labels of its rows or of X's are in another order; pass kinship.loc[X.index, "
            "X.index].to_numpy() to pair the rows by label, or kinship.to_numpy() to pair them by "
            "position"
        )
    elif shape[0] == data.shape[0]:
        matrix_rows = matrix_columns = row_indices
    else:
        raise InputError(
            f"`kinship` has {shape[0]:,} rows and no sample IDs, but X has {data.shape[0]:,} rows"
        )
    if is_sparse and len(row_indices) > _MAX_DENSIFIED_ROWS:
        return _read_sparse_submatrix(table, matrix_rows, matrix_columns)
    matrix = _read_submatrix(table, matrix_rows, matrix_columns)
    _check_finite_and_symmetric(matrix, _BAND_SIZE)
    return matrix


def find_kinship_blocks(matrix: Any) -> Indices:
    """Return the index of each row's connected component in the sparse `matrix`."""
    from scipy.sparse.csgraph import connected_components

    return np.asarray(connected_components(matrix, directed=False)[1], np.intp)


def count_block_entries(block_codes: Indices) -> int:
    """Count the entries in the blocks of a matrix, given each row's block."""
    return int(np.square(np.bincount(block_codes)).sum())


def _read_sparse_submatrix(table: Dataset, row_indices: Indices, column_indices: Indices) -> Any:
    """Read a submatrix as a CSR array, or as a dense one if its blocks are too large for that."""
    from scipy.sparse import csr_array

    whole_matrix = csr_array(table.source.read(0, table.shape[1]), dtype=np.float64)
    matrix = whole_matrix[row_indices][:, column_indices]
    matrix.eliminate_zeros()
    _check_finite_and_symmetric(matrix, len(row_indices))
    entry_count = count_block_entries(find_kinship_blocks(matrix))
    if entry_count > KINSHIP_BLOCK_ENTRIES.max_size and len(row_indices) <= KINSHIP_ROWS.max_size:
        return matrix.toarray()
    KINSHIP_BLOCK_ENTRIES.check(entry_count, "`kinship`")
    return matrix


def _is_ambiguous_order(kinship: Any, row_labels: Any) -> bool:
    """Return whether pairing by the default column labels differs from pairing by position."""
    default_labels = list(map(str, range(kinship.shape[1])))
    for labels in (row_labels, get_row_labels(kinship)):
        texts = default_labels if labels is None else format_labels(labels)
        if texts != default_labels and set(texts) <= set(default_labels):
            return True
    return False


def _read_submatrix(table: Dataset, row_indices: Indices, column_indices: Indices) -> Floats:
    """Read a dense submatrix. A matrix with further samples is never dense as a whole."""
    if np.array_equal(row_indices, np.arange(table.shape[0])):
        return table.source.take(column_indices)
    matrix = np.empty((len(row_indices), len(column_indices)))
    for start in range(0, len(column_indices), _BAND_SIZE):
        band = slice(start, start + _BAND_SIZE)
        matrix[:, band] = table.source.take(column_indices[band])[row_indices]
    return matrix


def _match_ids(
    kinship: Any, table: Dataset, data: Dataset, row_labels: Any, row_indices: Indices
) -> tuple[Indices, Indices]:
    """Return each sample's row and column in `kinship`, whose conversion is `table`."""
    if row_labels is None:
        raise InputError(
            "`kinship` has sample IDs and X has none to match them with; give X an index, or "
            "pass an unlabeled matrix in the order of its rows"
        )
    sample_ids: Any = format_labels(row_labels)
    matrix_column_ids: Any = list(table.names or ())
    matrix_row_ids = matrix_column_ids
    index = get_row_labels(kinship)
    if table.full_ids and data.full_ids:
        sample_ids = data.full_ids
        matrix_row_ids = matrix_column_ids = table.full_ids
    elif index is not None and not is_default_index(index):
        matrix_row_ids = format_labels(index)
    requested_ids = [sample_ids[row_index] for row_index in row_indices]
    find_row_indices(requested_ids, requested_ids, "X")  # raises an error if an ID repeats
    matrix_rows = find_row_indices(requested_ids, matrix_row_ids, "`kinship`")
    matrix_columns = find_row_indices(requested_ids, matrix_column_ids, "`kinship`")
    unmatched = np.flatnonzero((matrix_rows < 0) | (matrix_columns < 0))
    if len(unmatched):
        raise InputError(
            f"`kinship` lacks a row or a column for {len(unmatched):,} of the samples, such as "
            f"{requested_ids[unmatched[0]]!r}; its IDs must match exactly"
        )
    return matrix_rows, matrix_columns


def _check_finite_and_symmetric(matrix: Any, band_size: int) -> None:
    max_magnitude = max(matrix.max(), -matrix.min())
    if not np.isfinite(max_magnitude):
        raise InputError("`kinship` has a missing or infinite value; every entry must be finite")
    for start in range(0, matrix.shape[0], band_size):
        rows = slice(start, start + band_size)
        if abs(matrix[rows] - matrix[:, rows].T).max() > _SYMMETRY_TOLERANCE * max_magnitude:
            raise InputError(
                "`kinship` is not symmetric; check that its rows and columns have the same order"
            )
