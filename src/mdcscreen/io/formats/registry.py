"""The table of file formats, and format detection."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mdcscreen.data.dataset import Dataset
from mdcscreen.errors import InputError
from mdcscreen.io.formats import (
    anndata,
    delimited,
    excel,
    gct,
    geo,
    npy,
    parquet,
    plink,
    tenx,
    zarr,
)
from mdcscreen.io.options import ReadOptions
from mdcscreen.io.streams import STANDARD_INPUT, read_first_line, remove_compression_suffix
from mdcscreen.io.tables.table import ParsedTable


@dataclass(frozen=True)
class FileFormat:
    """A format's readers and properties.

    Attributes
    ----------
    suffixes
        The endings of the file name in lower case, before any compression suffix.
    read_dataset, read_table
        The readers for the data and, if the format can be one, for a sample sheet.
    is_text
        Whether a compressed file can be read as a stream.
    has_layers
        Whether a file can contain AnnData, so that `layer` may apply.
    signature
        A pattern for the first line, which identifies a text format whose suffix is not known.
    """

    suffixes: tuple[str, ...]
    read_dataset: Callable[[Path, ReadOptions], Dataset]
    read_table: Callable[[Path, ReadOptions], ParsedTable] | None = None
    is_text: bool = False
    has_layers: bool = False
    signature: str = ""


DELIMITED = FileFormat((), delimited.read_dataset, delimited.read_table, is_text=True)
MATRIX_MARKET = FileFormat((".mtx",), tenx.read_matrix_market, is_text=True)
PARQUET = FileFormat(parquet.SUFFIXES, parquet.read_dataset, parquet.read_table)
PLINK = FileFormat(plink.SUFFIXES, plink.read_dataset)
ZARR = FileFormat((".zarr",), zarr.read_dataset, has_layers=True)
# A file with none of these suffixes or signatures is delimited text.
FORMATS = (
    MATRIX_MARKET,
    PARQUET,
    PLINK,
    ZARR,
    FileFormat(excel.SUFFIXES, excel.read_dataset, excel.read_table),
    FileFormat((".npy",), npy.read_dataset),
    FileFormat((".h5ad",), anndata.read_dataset, has_layers=True),
    FileFormat((".h5", ".hdf5"), tenx.read_hdf5, has_layers=True),
    FileFormat(("series_matrix.txt",), geo.read_dataset, is_text=True, signature=r"!Series_.*"),
    FileFormat((), gct.read_dataset, is_text=True, signature=r"#1\.[23]"),
)

# The suffixes of unsupported formats, and how to convert each.
_PLINK_CONVERSION = "convert it with plink2 {} --make-pgen"
_CONVERSION_ADVICE = {
    (".vcf", ".vcf.bgz"): _PLINK_CONVERSION.format("--vcf FILE"),
    (".bcf",): _PLINK_CONVERSION.format("--bcf FILE"),
    (".bgen",): _PLINK_CONVERSION.format("--bgen FILE ref-first --sample SAMPLE_FILE"),
    (".ped",): _PLINK_CONVERSION.format("--pedmap PREFIX"),
    (".tped",): _PLINK_CONVERSION.format("--tfile PREFIX"),
    (".rds", ".rda", ".rdata"): "in R, save the table with write.csv",
    (".sav", ".dta", ".sas7bdat", ".xpt"): "in R, read it with haven and save it with write.csv",
    (".loom",): "convert it with anndata.io.read_loom(FILE).write_h5ad(NEW_FILE)",
    (".npz", ".mat"): "save the matrix alone with numpy.save",
    (".pkl", ".pickle", ".json", ".jsonl"): "load it in Python, and pass the table to screen",
    (".zip", ".tar", ".tgz", ".7z"): "extract it first",
}


def detect_format(path: Path) -> FileFormat:
    """Detect the format from a file's name or a directory's contents."""
    if path == STANDARD_INPUT:
        return DELIMITED
    if plink.is_prefix(path) or path.name.lower().endswith(plink.COMPRESSED_SUFFIXES):
        return PLINK
    if not path.is_dir():
        return _detect_file_format(path)
    if zarr.is_store(path):
        return ZARR
    has_matrix = any(path.glob("*.mtx*"))
    return PARQUET if not has_matrix and parquet.is_partitioned(path) else MATRIX_MARKET


def _detect_file_format(path: Path) -> FileFormat:
    path.stat()  # A missing file raises the same error for every format.
    name = remove_compression_suffix(path).name.lower()
    is_compressed = name != path.name.lower()
    if name.endswith(".bed") and plink.is_text_bed(path):
        return DELIMITED
    for file_format in FORMATS:
        if name.endswith(file_format.suffixes):
            if is_compressed and not file_format.is_text:
                raise InputError("only text formats can be read compressed; decompress it first")
            return file_format
    for suffixes, advice in _CONVERSION_ADVICE.items():
        if name.endswith(suffixes):
            raise InputError(f"{Path(name).suffix} files are not supported; {advice}")
    first_line = read_first_line(path) if path.is_file() else ""  # A pipe can be read only once.
    for file_format in FORMATS:
        if file_format.signature and re.fullmatch(file_format.signature, first_line.strip()):
            return file_format
    return DELIMITED
