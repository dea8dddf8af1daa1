"""PLINK 1 and 2 filesets (genotypes, variants and samples), and their sample sheets."""

from mdcscreen.io.formats.plink.filesets import (
    COMPRESSED_SUFFIXES,
    SUFFIXES,
    concatenate_filesets,
    is_prefix,
    is_text_bed,
    read_dataset,
)

__all__ = [
    "COMPRESSED_SUFFIXES",
    "SUFFIXES",
    "concatenate_filesets",
    "is_prefix",
    "is_text_bed",
    "read_dataset",
]
