"""Kinship matrix files: a labeled table, GEMMA's matrix, PLINK's .rel, GCTA's .grm.sp or .npy."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from mdcscreen.data.dataset import Dataset
from mdcscreen.data.sources.disk import wrap_file_errors
from mdcscreen.data.sources.memory import ArraySource
from mdcscreen.data.sources.sparse import create_sparse_source
from mdcscreen.errors import InputError
from mdcscreen.io.reading import read
from mdcscreen.io.streams import open_text, remove_compression_suffix
from mdcscreen.numerics.arrays import Floats

_BINARY_SUFFIXES = (".npy", ".parquet", ".xlsx")


def read_kinship(path: str | PathLike[str], encoding: str = "utf-8") -> Dataset:
    """Read a value for `kinship`. A matrix without sample IDs is in the row order of the data."""
    path = Path(path).expanduser()
    if remove_compression_suffix(path).suffix == ".sp":
        return _read_sparse_matrix(path, encoding)
    with wrap_file_errors(path):
        if path.suffix == ".bin":
            raise InputError("binary matrices are not supported; write text with plink2 --make-rel")
        is_text = path.suffix.lower() not in _BINARY_SUFFIXES
        matrix = _read_unlabeled_matrix(path, encoding) if is_text else None
    if matrix is None:
        return read(path, encoding=encoding)
    dataset = Dataset(ArraySource(matrix), paths=(path,))
    id_path = Path(f"{remove_compression_suffix(path)}.id")
    if not id_path.exists():
        return dataset
    records = _read_id_records(id_path, encoding)
    if len(records) != len(matrix):
        with wrap_file_errors(id_path):
            raise InputError(
                f"the file lists {len(records):,} samples, and the matrix has {len(matrix):,}"
            )
    return _add_sample_ids(dataset, records, id_path)


def _read_sparse_matrix(path: Path, encoding: str) -> Dataset:
    """Read GCTA's entries of one triangle: two indices from 0 into its .id file, and a value."""
    from scipy import sparse

    id_path = remove_compression_suffix(path).with_suffix(".id")
    records = _read_id_records(id_path, encoding)
    with wrap_file_errors(path), open_text(path, encoding) as lines:
        try:
            entries = [line.split() for line in lines if line.strip()]
            rows, columns, values = zip(*entries, strict=True)
            indices = np.array([rows, columns], np.intp)
            shape = len(records), len(records)
            triangle = sparse.csr_array((np.array(values, float), tuple(indices)), shape)
        except ValueError as error:
            raise InputError(
                f"each line must have two row indices from 0 to {len(records) - 1:,}, and a number"
            ) from error
        if sparse.triu(triangle, 1).nnz and sparse.tril(triangle, -1).nnz:
            raise InputError("the file must list the entries of one triangle of the matrix only")
    matrix = triangle + triangle.T - sparse.diags_array(triangle.diagonal())
    return _add_sample_ids(Dataset(create_sparse_source(matrix), paths=(path,)), records, id_path)


def _read_unlabeled_matrix(path: Path, encoding: str) -> Floats | None:
    """Read a square or lower triangular matrix. Return None for any other content."""
    with open_text(path, encoding) as lines:
        try:
            rows = [
                np.array(line.replace(",", " ").split(), float) for line in lines if line.strip()
            ]
        except ValueError:
            return None
    row_count = len(rows)
    row_lengths = list(map(len, rows))
    if row_lengths == [row_count] * row_count:
        return np.array(rows).reshape(row_count, row_count)
    if row_lengths != list(range(1, row_count + 1)):
        return None
    matrix = np.empty((row_count, row_count))
    for index, row in enumerate(rows):
        matrix[index, : index + 1] = row
        matrix[: index + 1, index] = row
    return matrix


def _read_id_records(id_path: Path, encoding: str) -> list[list[str]]:
    """Read an .id file of PLINK or GCTA, whose records are IID, or FID and IID."""
    with wrap_file_errors(id_path), open_text(id_path, encoding) as lines:
        return [line.split() for line in lines if line.strip() and not line.startswith("#")]


def _add_sample_ids(dataset: Dataset, records: list[list[str]], id_path: Path) -> Dataset:
    individual_ids = [fields[1] if len(fields) > 1 else fields[0] for fields in records]
    has_family_ids = min(map(len, records)) > 1
    full_ids = [(fields[0], fields[1]) for fields in records] if has_family_ids else None
    return replace(
        dataset, names=individual_ids, full_ids=full_ids, paths=(*dataset.paths, id_path)
    )
