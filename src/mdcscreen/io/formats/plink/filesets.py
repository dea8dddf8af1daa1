"""PLINK filesets: a genotype file (.bed or .pgen), a variant file and a sample file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mdcscreen.data.alignment import find_row_indices
from mdcscreen.data.dataset import Dataset
from mdcscreen.data.sources.concatenated import ConcatenatedSource
from mdcscreen.data.sources.disk import wrap_file_errors
from mdcscreen.errors import InputError
from mdcscreen.io.formats.plink import bed, pgen
from mdcscreen.io.formats.plink.chromosomes import apply_chromosome_set, read_chromosome_set
from mdcscreen.io.formats.plink.samples import read_samples
from mdcscreen.io.options import ReadOptions
from mdcscreen.io.streams import read_first_line
from mdcscreen.numerics.arrays import Array

_PLINK1_SUFFIXES = (".bed", ".bim", ".bim.zst", ".fam")
_PLINK2_SUFFIXES = (".pgen", ".pvar", ".pvar.zst", ".psam")
SUFFIXES = _PLINK1_SUFFIXES + _PLINK2_SUFFIXES
COMPRESSED_SUFFIXES = tuple(suffix for suffix in SUFFIXES if suffix.endswith(".zst"))


def is_prefix(path: Path) -> bool:
    """Return whether `path` is the common prefix of a fileset's paths."""
    genotype_paths = (Path(f"{path}{suffix}") for suffix in (".bed", ".pgen"))
    return not path.is_file() and any(map(Path.exists, genotype_paths))


def is_text_bed(path: Path) -> bool:
    """Return whether a .bed file is UCSC's text format, used for eQTL expression tables."""
    first_line = read_first_line(path)
    return "\t" in first_line and first_line.replace("\t", "").strip().isprintable()


def read_dataset(path: Path, options: ReadOptions) -> Dataset:
    """Open a fileset lazily, given any of its files or their common prefix.

    `concatenate_filesets` completes it, since the species may show only in another fileset.
    """
    options.check_not_transposed("PLINK")
    prefix, suffix = _split_suffix(path)
    bed_path = Path(f"{prefix}.bed")
    pgen_path = Path(f"{prefix}.pgen")
    has_only_pgen = pgen_path.exists() and not bed_path.exists()
    is_plink2 = suffix in _PLINK2_SUFFIXES or (suffix != ".bed" and has_only_pgen)
    sample_path = _find_member(prefix, (".psam", ".fam") if is_plink2 else (".fam",))
    with wrap_file_errors(sample_path):
        samples = read_samples(sample_path, options)
    sample_count = len(samples.sample_ids)
    if is_plink2:
        variant_path = _find_member(prefix, (".pvar", ".pvar.zst", ".bim", ".bim.zst"))
        dataset = pgen.read_genotypes(pgen_path, variant_path, sample_count)
        with wrap_file_errors(variant_path):
            dataset = replace(dataset, chromosome_set=read_chromosome_set(variant_path))
    else:
        variant_path = _find_member(prefix, (".bim", ".bim.zst"))
        dataset = bed.read_genotypes(bed_path, variant_path, sample_count, options.encoding)
    dataset = replace(dataset, **samples._asdict(), paths=(*dataset.paths, sample_path))
    return _drop_negative_positions(dataset, variant_path)


def concatenate_filesets(filesets: Sequence[Dataset]) -> Dataset:
    """Concatenate the variants of filesets that have the same samples, in any order."""
    return apply_chromosome_set(_concatenate_variants(filesets) if filesets[1:] else filesets[0])


def _concatenate_variants(filesets: Sequence[Dataset]) -> Dataset:
    chromosome_sets = {fileset.chromosome_set for fileset in filesets} - {None}
    if len(chromosome_sets) > 1:
        raise InputError("the PLINK sets declare different species in ##chrSet; give one species")
    prefixes = {fileset.paths[0].with_suffix("").resolve() for fileset in filesets}
    if len(prefixes) < len(filesets):
        raise InputError("a PLINK set is given twice; name one file of each")
    merged = filesets[0]
    aligned = [merged]
    for fileset in filesets[1:]:
        fileset = _align_samples(fileset, filesets[0])
        merged = merged.merge_variables(fileset.variables, fileset.caveats, fileset.paths[-1].name)
        aligned.append(fileset)
    return replace(
        merged,
        source=ConcatenatedSource([fileset.source for fileset in aligned]),
        names=[name for fileset in aligned for name in fileset.names or ()],
        annotations=_concatenate_annotations(aligned),
        chromosome_set=next(iter(chromosome_sets), None),
        notes=tuple(dict.fromkeys(note for fileset in aligned for note in fileset.notes)),
        paths=tuple(path for fileset in aligned for path in fileset.paths),
    )


def _concatenate_annotations(filesets: Sequence[Dataset]) -> dict[str, Array]:
    """Concatenate each annotation. A fileset lacks only "allele_number", where that is always 1."""
    names = dict.fromkeys(name for fileset in filesets for name in fileset.annotations)
    return {
        name: np.concatenate(
            [fileset.annotations.get(name, np.ones(fileset.shape[1], int)) for fileset in filesets]
        )
        for name in names
    }


def _align_samples(fileset: Dataset, reference: Dataset) -> Dataset:
    """Reorder the rows of `fileset` to match `reference`."""
    expected_ids = reference.full_ids or ()
    actual_ids = fileset.full_ids or ()
    if actual_ids == expected_ids:
        return fileset
    with wrap_file_errors(fileset.paths[-1]):
        if sorted(actual_ids) != sorted(expected_ids):
            raise InputError(f"its samples are not those of {reference.paths[-1]}")
        return fileset.select_rows(find_row_indices(expected_ids, actual_ids, "this file"))


def _split_suffix(path: Path) -> tuple[str, str]:
    """Return the fileset's prefix, and the lower-case suffix, which is empty if there is none."""
    text = str(path)
    if is_prefix(path):
        return text, ""
    suffix = next(filter(text.lower().endswith, SUFFIXES))
    return text[: -len(suffix)], suffix


def _find_member(prefix: str, suffixes: Sequence[str]) -> Path:
    """Return the first existing path with one of `suffixes`, or else the first path."""
    paths = [Path(prefix + suffix) for suffix in suffixes]
    return next(filter(Path.exists, paths), paths[0])


def _drop_negative_positions(dataset: Dataset, variant_path: Path) -> Dataset:
    """Drop the variants with a negative position, which PLINK treats as excluded."""
    column_indices = np.flatnonzero(dataset.annotations["position"] < 0).tolist()
    if not column_indices:
        return dataset
    if len(column_indices) == dataset.shape[1]:
        raise InputError("every variant has a negative position, which PLINK treats as excluded")
    note = (
        f"Variants excluded, as in PLINK, for a negative position in {variant_path.name}: "
        f"{len(column_indices):,}."
    )
    return replace(dataset, notes=(*dataset.notes, note)).drop_columns(column_indices)
