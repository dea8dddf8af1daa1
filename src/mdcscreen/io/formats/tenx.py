"""10x Genomics count matrices (features by cells): a Matrix Market directory or an HDF5 file."""

import re
from pathlib import Path
from typing import BinaryIO

from mdcscreen.data.dataset import Dataset
from mdcscreen.data.single_cell import add_cell_metadata
from mdcscreen.data.sources.base import Source
from mdcscreen.data.sources.compressed import CompressedSource
from mdcscreen.data.sources.disk import check_memory, wrap_file_errors
from mdcscreen.data.sources.handles import load_hdf5_filters
from mdcscreen.data.sources.sparse import create_sparse_source
from mdcscreen.data.variables import to_labels
from mdcscreen.errors import InputError
from mdcscreen.io.formats import anndata
from mdcscreen.io.options import ReadOptions
from mdcscreen.io.streams import open_text, remove_compression_suffix

# Peak memory per stored value, during the conversion from COO (16 bytes) to CSC (12 bytes).
_BYTES_PER_ENTRY = 28


def read_matrix_market(path: Path, options: ReadOptions) -> Dataset:
    """Read a directory, or its matrix file, with the adjacent feature and barcode lists."""
    matrix_path = _find_matrix_file(path) if path.is_dir() else path
    feature_path = _find_list_file(matrix_path, "features", "genes")
    barcode_path = _find_list_file(matrix_path, "barcodes")
    features = _read_list_file(feature_path, options.encoding)  # ID, optional name and type
    barcodes = _read_list_file(barcode_path, options.encoding)
    with wrap_file_errors(matrix_path):
        feature_count, cell_count = _read_matrix_shape(matrix_path)
        if (feature_count, cell_count) != (len(features), len(barcodes)):
            raise InputError(
                f"the file declares {feature_count:,} features by {cell_count:,} cells, but "
                f"{feature_path.name} lists {len(features):,} and {barcode_path.name} "
                f"{len(barcodes):,}"
            )
        source = _read_matrix(matrix_path)
    dataset = Dataset(
        source,
        names=[fields[1] if len(fields) > 1 else fields[0] for fields in features],
        sample_ids=[fields[0] for fields in barcodes],
        annotations={"gene_id": to_labels([fields[0] for fields in features])},
        paths=(matrix_path, feature_path, barcode_path),
    )
    has_types = min(map(len, features)) > 2
    feature_types = to_labels([fields[2] for fields in features]) if has_types else None
    return add_cell_metadata(dataset, {}, feature_types)


def read_hdf5(path: Path, options: ReadOptions) -> Dataset:
    """Open Cell Ranger's .h5 lazily. Before version 3 it has one group per genome."""
    root = anndata.open_hdf5(path)
    if "obs" in root:
        return anndata.read_group(root, options)
    options.check_no_layer()
    groups = [
        node
        for node in root.values()
        if not anndata.is_array(node) and {"barcodes", "data"} <= set(node)
    ]
    if len(groups) != 1:
        raise InputError(
            f"an HDF5 file must contain AnnData or one 10x matrix, and this has {len(groups)}; in "
            "Python, open it with h5py and pass the dataset to screen"
        )
    (group,) = groups
    load_hdf5_filters(group)
    keys = ("features/id", "features/name") if "features" in group else ("genes", "gene_names")
    gene_ids, names, barcodes = (to_labels(group[key][:]) for key in (*keys, "barcodes"))
    shape = tuple(group["shape"][:].tolist())
    if shape != (len(names), len(barcodes)):
        raise InputError(
            f"the file lists {len(names):,} features and {len(barcodes):,} cells, not {shape}"
        )
    dataset = Dataset(
        CompressedSource(group, (len(barcodes), len(names)), is_csr=True),
        names=[name or "" for name in names],
        sample_ids=[barcode or "" for barcode in barcodes],
        annotations={"gene_id": gene_ids},
    )
    type_node = group.get("features/feature_type")
    feature_types = None if type_node is None else to_labels(type_node[:])
    return add_cell_metadata(dataset, {}, feature_types)


def _read_matrix_shape(path: Path) -> tuple[int, int]:
    """Validate the Matrix Market header, and return the declared shape."""
    from scipy.io import mminfo

    row_count, column_count, entry_count, layout, value_type, _ = mminfo(path)
    if layout != "coordinate" or value_type == "complex":
        raise InputError(f"the matrix is {value_type} {layout}, not real in coordinate format")
    check_memory(_BYTES_PER_ENTRY * entry_count, f"{entry_count:,} entries", "convert it to .h5ad")
    return row_count, column_count


def _read_matrix(path: Path) -> Source:
    """Read the matrix, transposed to cells by features."""
    from scipy.io import mmread

    with open_text(path, "ascii") as stream:
        matrix = mmread(_ValidatingStream(stream.buffer), spmatrix=False)
    return create_sparse_source(matrix.T)


class _ValidatingStream:
    """Rejects a NUL byte or an unterminated last line, either of which can crash SciPy's parser."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._last_byte = b""

    def read(self, size: int) -> bytes:
        chunk = self._stream.read(size)
        self._last_byte = chunk[-1:] or self._last_byte
        if b"\0" in chunk or (len(chunk) < size and self._last_byte != b"\n"):
            raise InputError("a line is corrupt or unterminated; is the file truncated?")
        return chunk


def _find_matrix_file(directory: Path) -> Path:
    paths = sorted(directory.glob("*.mtx")) or sorted(directory.glob("*.mtx.gz"))
    if len(paths) != 1:
        raise InputError(
            "a directory must contain Zarr, a partitioned Parquet table or one 10x matrix.mtx "
            f"(this has {len(paths)}); give the path of a file"
        )
    return paths[0]


def _find_list_file(matrix_path: Path, *roles: str) -> Path:
    """Find the .tsv file named like `matrix_path`, with one of `roles` for "matrix"."""
    matrix_words = _split_file_name(matrix_path, "matrix")
    paths = sorted(matrix_path.parent.glob("*.tsv*"))
    for role in roles:
        for path in paths:
            is_list = role in path.name and remove_compression_suffix(path).suffix == ".tsv"
            if is_list and _split_file_name(path, role) == matrix_words:
                return path
    expected_name = "_".join([*matrix_words, f"{roles[0]}.tsv"])
    raise InputError(f"there is no {expected_name} beside {matrix_path.name}")


def _split_file_name(path: Path, role: str) -> list[str]:
    """Return the words of a file's name without its suffixes and its last occurrence of `role`."""
    stem = "_".join(remove_compression_suffix(path).stem.rsplit(role, maxsplit=1))
    return re.findall(r"[^_. -]+", stem)


def _read_list_file(path: Path, encoding: str) -> list[list[str]]:
    with wrap_file_errors(path), open_text(path, encoding) as lines:
        return [line.strip().split("\t") for line in lines if not line.isspace()]
