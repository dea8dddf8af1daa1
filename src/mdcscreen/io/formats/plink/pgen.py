"""PLINK 2 genotypes (.pgen) and variants (.pvar), decoded by pgenlib.

There is a column for each ALT allele, which counts that allele.
"""

from collections.abc import Callable, Iterable
from itertools import repeat
from os import fsencode
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from mdcscreen.data.dataset import Dataset
from mdcscreen.data.sources.base import Source, make_span_boundaries, to_dense
from mdcscreen.data.sources.disk import DiskSource, compute_span_width, wrap_file_errors
from mdcscreen.data.variables import format_label
from mdcscreen.errors import InputError, import_optional_dependency
from mdcscreen.numerics.arrays import Array, Floats, Genotypes, Indices

_PGENLIB_MISSING_VALUE = -9


def read_genotypes(pgen_path: Path, pvar_path: Path, sample_count: int) -> Dataset:
    """Open the genotypes lazily, with the variants' names and annotations."""
    with wrap_file_errors(pvar_path):
        variant_reader = _open_variant_reader(pvar_path)
        is_multiallelic = variant_reader.get_max_allele_ct() > 2
        names, annotations = _read_variants(variant_reader)
    if not is_multiallelic:
        del annotations["allele_number"]
    with wrap_file_errors(pgen_path):
        required_pvar_path = pvar_path if is_multiallelic else None
        source = PgenSource(pgen_path, sample_count, len(names), required_pvar_path)
    return Dataset(source, names, annotations=annotations, paths=(pgen_path, pvar_path))


def _list_alleles(reader: Any) -> tuple[Indices, Indices]:
    """Return each column's variant index, and the number of its ALT allele, from 1."""
    variant_indices = np.arange(reader.get_variant_ct())
    if reader.get_max_allele_ct() <= 2:
        return variant_indices, np.ones_like(variant_indices)
    alternative_counts = np.diff(reader.get_allele_idx_offsets()).astype(np.intp) - 1
    variant_indices = np.repeat(variant_indices, alternative_counts)
    first_columns = np.cumsum(alternative_counts) - alternative_counts
    return variant_indices, np.arange(len(variant_indices)) - first_columns[variant_indices] + 1


def _read_variants(reader: Any) -> tuple[list[str], dict[str, Array]]:
    variant_indices, allele_numbers = _list_alleles(reader)
    indices = variant_indices.tolist()

    def read_strings(getter: Callable[..., bytes], *arguments: Iterable[int]) -> Array:
        return np.array(
            list(map(bytes.decode, map(getter, indices, *arguments, strict=False))), dtype=object
        )

    annotations = {
        "chromosome": read_strings(reader.get_variant_chrom),
        "position": np.array(list(map(reader.get_variant_pos, indices))),
        "allele_number": allele_numbers,
        "allele": read_strings(reader.get_allele_code, allele_numbers.tolist()),
        "other_allele": read_strings(reader.get_allele_code, repeat(0)),
    }
    return read_strings(reader.get_variant_id).tolist(), annotations


def _open_variant_reader(path: Path) -> Any:
    path.stat()  # A missing file raises the same error for every format.
    return _open_reader("PvarReader", path)


def _open_reader(class_name: str, path: Path, *arguments: int, **options: Any) -> Any:
    """Construct a pgenlib reader, and convert its error to one line."""
    reader_class = getattr(import_optional_dependency("pgenlib", "pgen"), class_name)
    try:
        return reader_class(fsencode(path), *arguments, **options)
    except RuntimeError as error:
        raise InputError(" ".join(format_label(error.args[0]).split())) from None


def _has_dosages(path: Path) -> bool:
    """Return whether the storage mode in the .pgen header permits dosages."""
    with path.open("rb") as file:
        header = file.read(12)
    # Modes 1 and 2 store only hard calls, and so does mode 16 if record types take four bits.
    storage_mode = header[2]
    return not (storage_mode in (1, 2) or (storage_mode == 16 and header[11] & 15 < 4))


class PgenSource(DiskSource):
    """Dosages or hard calls. `pvar_path` is required if any variant is multiallelic."""

    def __init__(
        self, path: Path, sample_count: int, column_count: int, pvar_path: Path | None
    ) -> None:
        super().__init__(path)
        self.shape = (sample_count, column_count)
        self._lock = Lock()
        self._constructor_arguments = (
            path.resolve(),
            *self.shape,
            pvar_path and pvar_path.resolve(),
        )
        self._has_dosages = _has_dosages(path)
        self._variant_indices = np.arange(column_count)
        self._allele_numbers = np.ones(column_count, np.intp)
        variant_options: dict[str, Any] = {"variant_ct": column_count}
        if pvar_path:
            variant_options = {"pvar": _open_variant_reader(pvar_path)}
            self._variant_indices, self._allele_numbers = _list_alleles(variant_options["pvar"])
        self._reader = _open_reader("PgenReader", path, sample_count, **variant_options)

    def get_span_boundaries(self) -> Indices:
        sample_count, column_count = self.shape
        return make_span_boundaries(column_count, compute_span_width(4 * sample_count))

    def read_span(self, start: int, stop: int) -> Any:
        return self._read_columns(np.arange(start, stop))

    def take(self, column_indices: Indices) -> Floats:
        with wrap_file_errors(self.path):
            return np.asarray(to_dense(self._read_columns(column_indices)), dtype=np.float64)

    def get_constructor(self) -> tuple[Callable[..., Source], tuple[Any, ...]]:
        return PgenSource, self._constructor_arguments

    def _read_columns(self, column_indices: Indices) -> Array:
        has_dosages = self._has_dosages
        read_variants = self._reader.read_dosages_list if has_dosages else self._reader.read_list
        dtype = np.float32 if has_dosages else np.int8
        values = np.empty((len(column_indices), self.shape[0]), dtype)
        variant_indices = self._variant_indices[column_indices].astype(np.uint32)
        allele_numbers = self._allele_numbers[column_indices]
        with self._lock:
            if len(column_indices):
                read_variants(variant_indices, values)  # of the first ALT
            for position in np.flatnonzero(allele_numbers > 1):
                # The format has no multiallelic dosages, so these are hard calls.
                counts = np.empty(self.shape[0], np.int8)
                self._reader.read(variant_indices[position], counts, allele_numbers[position])
                values[position] = counts
        missing_value = np.nan if has_dosages else Genotypes.MISSING
        np.putmask(values, values == _PGENLIB_MISSING_VALUE, missing_value)
        return values.T if has_dosages else values.T.view(Genotypes)
