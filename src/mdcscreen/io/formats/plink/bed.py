"""PLINK 1 genotypes (.bed, variant-major with two bits per sample) and variants (.bim)."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mdcscreen.data.dataset import Dataset
from mdcscreen.data.numeric_text import is_number
from mdcscreen.data.sources.base import Source, make_span_boundaries, to_dense
from mdcscreen.data.sources.disk import DiskSource, compute_span_width, wrap_file_errors
from mdcscreen.errors import InputError
from mdcscreen.io.streams import iterate_records, open_text
from mdcscreen.numerics.arrays import Array, Floats, Indices, compute_packed_block_width
from mdcscreen.numerics.genotypes import PackedGenotypes

_MAGIC_NUMBER = b"\x6c\x1b\x01"
_SAMPLES_PER_BYTE = 4
# A .bim has the chromosome, ID, centimorgans (optional in PLINK 2), position and two alleles.
_MIN_BIM_FIELD_COUNT = 5
_BIM_FIELD_COUNT = 6


def read_genotypes(bed_path: Path, bim_path: Path, sample_count: int, encoding: str) -> Dataset:
    """Open the genotypes lazily, with the variants' names and annotations."""
    with wrap_file_errors(bim_path):
        names, annotations = _read_variants(bim_path, encoding)
    with wrap_file_errors(bed_path):
        source = BedSource(bed_path, sample_count, len(names))
    return Dataset(source, names, annotations=annotations, paths=(bed_path, bim_path))


def _read_variants(path: Path, encoding: str) -> tuple[list[str], dict[str, Array]]:
    with open_text(path, encoding) as lines:
        _, first_fields = next(iterate_records(lines, _MIN_BIM_FIELD_COUNT, "##"))
    position_index = min(len(first_fields), _BIM_FIELD_COUNT) - 3
    field_indices = {
        "chromosome": 0,
        "position": position_index,
        "allele": position_index + 1,
        "other_allele": position_index + 2,
    }
    # Fixed-width strings parse twice as fast as objects. A field that fills its width may have
    # been truncated, and is read again below.
    widths = {0: len(first_fields[0]) + 2, position_index + 1: 2, position_index + 2: 2}
    dtypes = [f"U{widths.get(index, 1)}" for index in range(len(first_fields))]
    dtypes[1] = "O"
    dtypes[position_index] = "i8"

    def load(dtype: Any, ndmin: Any = 1, usecols: Any = None) -> Any:
        with open_text(path, encoding) as lines:
            # NumPy reads a path faster than a stream, but it does not decompress Zstandard.
            file: Any = lines if path.suffix == ".zst" else path
            return np.loadtxt(
                file, dtype, comments=None, encoding=encoding, ndmin=ndmin, usecols=usecols
            )

    try:
        records = load(",".join(dtypes))
    except ValueError:  # R writes the position 100000 as 1e+05.
        _check_positions(path, encoding, position_index)
        dtypes[position_index] = "f8"
        records = load(",".join(dtypes))
    columns = {index: records[f"f{index}"] for index in widths}
    truncated_indices = [
        index for index in widths if np.strings.str_len(columns[index]).max() == widths[index]
    ]
    if truncated_indices:
        full_columns = load(object, usecols=truncated_indices, ndmin=2).T
        columns |= zip(truncated_indices, full_columns, strict=True)
    columns[0][0] = first_fields[0]  # without a byte-order mark
    columns[position_index] = records[f"f{position_index}"].astype(np.int64)
    return records["f1"].tolist(), {name: columns[index] for name, index in field_indices.items()}


def _check_positions(path: Path, encoding: str, position_index: int) -> None:
    """Raise for the first line with a wrong field count or a non-numeric position."""
    with open_text(path, encoding) as lines:
        for line_number, fields in iterate_records(lines, _MIN_BIM_FIELD_COUNT, "##"):
            position = fields[position_index]
            if not is_number(position):
                raise InputError(f"line {line_number}: position {position!r} is not a number")


class BedSource(DiskSource):
    """Allele counts, of shape (sample_count, variant_count)."""

    def __init__(self, path: Path, sample_count: int, variant_count: int) -> None:
        super().__init__(path)
        self.shape = (sample_count, variant_count)
        self._absolute_path = path.resolve()
        self._bytes_per_variant = -(-sample_count // _SAMPLES_PER_BYTE)
        with path.open("rb") as file:
            if file.read(len(_MAGIC_NUMBER)) != _MAGIC_NUMBER:
                raise InputError("this is not a variant-major .bed file; use plink --make-bed")
        actual_size = path.stat().st_size
        expected_size = len(_MAGIC_NUMBER) + variant_count * self._bytes_per_variant
        if actual_size != expected_size:
            raise InputError(
                f"the file has {actual_size:,} bytes, but the {sample_count:,} samples in the .fam "
                f"and {variant_count:,} variants in the .bim need {expected_size:,}; it is "
                "truncated or belongs to another set"
            )

    def get_span_boundaries(self) -> Indices:
        span_width = compute_span_width(_SAMPLES_PER_BYTE * self._bytes_per_variant)
        block_width = compute_packed_block_width(self.shape[0])  # so that no span has a remainder
        return make_span_boundaries(self.shape[1], min(span_width, block_width))

    def read_span(self, start: int, stop: int) -> Any:
        byte_count = (stop - start) * self._bytes_per_variant
        with self._absolute_path.open("rb") as file:
            file.seek(len(_MAGIC_NUMBER) + start * self._bytes_per_variant)
            packed = np.frombuffer(file.read(byte_count), np.uint8)
        if len(packed) < byte_count:
            raise InputError("the file was truncated while it was being read")
        return PackedGenotypes(packed.reshape(stop - start, -1), np.arange(self.shape[0]))

    def take(self, column_indices: Indices) -> Floats:
        values = np.empty((self.shape[0], len(column_indices)), order="F")
        for output_index, column_index in enumerate(column_indices.tolist()):
            values[:, output_index] = to_dense(self.read(column_index, column_index + 1))[:, 0]
        return values

    def get_constructor(self) -> tuple[Callable[..., Source], tuple[Any, ...]]:
        return BedSource, (self._absolute_path, *self.shape)
