"""The species' chromosome set, and what follows from it: ploidy, and the adjustment for sex.

A .pvar may declare the set. A .bim cannot, and numbers X, Y and MT after the last autosome: X is 23
in humans, 20 in mice and 30 in cattle. There the set is inferred from the heterozygous calls.
"""

import re
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from mdcscreen.data.chromosomes import (
    HUMAN_AUTOSOME_COUNT,
    ChromosomeSet,
    ChromosomeType,
    map_labels,
    normalize_label,
)
from mdcscreen.data.dataset import Dataset
from mdcscreen.data.sources.haploid import HaploidSource
from mdcscreen.io.streams import open_text
from mdcscreen.numerics.arrays import Array, Floats

_DECLARATION_PATTERN = re.compile(r"##chrSet=<.*?(autosomePairCt|haploidAutosomeCt)=(\d+)")
_HAPLOID_TYPES = (ChromosomeType.Y, ChromosomeType.MITOCHONDRIAL)
# Heuristics. This many variants of a chromosome are read. A group of samples is haploid there if it
# has under this fraction of the expected heterozygous calls, which allows for errors and for the
# pseudoautosomal regions. With fewer expected calls than the minimum, nothing is concluded.
_SAMPLED_VARIANT_COUNT = 32
_MAX_HAPLOID_HETEROZYGOSITY = 0.2
_MIN_EXPECTED_HETEROZYGOTES = 30
_MIN_SAMPLES_PER_SEX = 10


def read_chromosome_set(pvar_path: Path) -> ChromosomeSet | None:
    """Return the set that the header of a .pvar declares, if it declares one."""
    with open_text(pvar_path, "latin-1") as lines:
        for line in takewhile(lambda line: line.startswith("##"), lines):
            if match := _DECLARATION_PATTERN.match(line):
                return ChromosomeSet(int(match[2]), is_haploid=match[1] == "haploidAutosomeCt")
    return None


def apply_chromosome_set(dataset: Dataset) -> Dataset:
    """Count haploid variants as 0 or 1, drop females on Y, and adjust for sex if X or Y occurs."""
    sex_name = "SEX" if "SEX" in dataset.variables else "sex"
    sexes = dataset.variables[sex_name]
    notes = list(dataset.notes)
    chromosome_set = dataset.chromosome_set or _infer_chromosome_set(dataset, sexes)
    if dataset.chromosome_set is None and chromosome_set != ChromosomeSet():
        notes.append(
            f"Took chromosomes up to {chromosome_set.autosome_count} as the autosomes, as the "
            "codes or the calls are not human; a .pvar with ##chrSet declares the species."
        )
    labels = dataset.annotations["chromosome"]
    types = chromosome_set.classify_labels(labels)
    is_on_y = types == ChromosomeType.Y
    is_haploid = chromosome_set.compute_ploidies(labels) == 1
    source = dataset.source
    if is_haploid.any():
        source = HaploidSource(source, is_haploid, is_on_y, sexes == "female")
        omission = ", and females are left out on Y" * bool(is_on_y.any())
        notes.append(f"Haploid variants count 0 or 1{omission}: {np.count_nonzero(is_haploid):,}.")
    adjustments = {}
    if is_on_y.any() or (types == ChromosomeType.X).any():
        adjustments[sex_name] = "there are variants on X or Y"
    return replace(
        dataset,
        source=source,
        chromosome_set=chromosome_set,
        adjustments=adjustments,
        notes=tuple(notes),
    )


def _infer_chromosome_set(dataset: Dataset, sexes: Array) -> ChromosomeSet:
    """Assume the human set unless the numeric codes, or the calls on them, contradict it."""
    codes = map_labels(_parse_code, dataset.annotations["chromosome"], np.int64)
    present_codes = np.unique(codes[codes > 0]).tolist()
    max_code = max(present_codes, default=0)

    def sample_calls(code: int) -> Floats:
        indices = np.flatnonzero(codes == code)
        step = -(-len(indices) // _SAMPLED_VARIANT_COUNT)
        return dataset.source.take(indices[::step])

    is_male = sexes == "male"
    is_female = sexes == "female"
    if min(np.count_nonzero(is_male), np.count_nonzero(is_female)) >= _MIN_SAMPLES_PER_SEX:
        for code in present_codes:
            can_be_x = code > max(max_code - max(ChromosomeType), 1)
            if can_be_x and _is_haploid_in_males(sample_calls(code), is_male, is_female):
                return ChromosomeSet(code - ChromosomeType.X)
    human_haploid_codes = {HUMAN_AUTOSOME_COUNT + offset for offset in _HAPLOID_TYPES}
    if max_code > max(human_haploid_codes) or any(
        _is_diploid(sample_calls(code)[~is_female])
        for code in human_haploid_codes.intersection(present_codes)
    ):
        return ChromosomeSet(max_code)
    return ChromosomeSet()


def _parse_code(label: str) -> int:
    """Return the number in a label, or 0. A longer number than PLINK accepts names a contig."""
    name = normalize_label(label)
    return int(name) if name.isdecimal() and len(name) <= 2 else 0


def _count_heterozygotes(calls: Floats) -> tuple[Array, Array]:
    """Count each variant's heterozygous calls, and its calls that are not missing."""
    return (np.rint(calls) == 1).sum(axis=0), (~np.isnan(calls)).sum(axis=0)


def _is_haploid_in_males(calls: Floats, is_male: Array, is_female: Array) -> bool:
    """Return whether males lack the heterozygous calls that females have."""
    male_heterozygotes, male_counts = _count_heterozygotes(calls[is_male])
    female_heterozygotes, female_counts = _count_heterozygotes(calls[is_female])
    expected_count = male_counts @ (female_heterozygotes / np.maximum(female_counts, 1))
    is_deficient = male_heterozygotes.sum() < _MAX_HAPLOID_HETEROZYGOSITY * expected_count
    return bool(expected_count >= _MIN_EXPECTED_HETEROZYGOTES and is_deficient)


def _is_diploid(calls: Floats) -> bool:
    """Return whether there are at least half as many heterozygotes as Hardy-Weinberg predicts."""
    heterozygotes, call_counts = _count_heterozygotes(calls)
    frequencies = np.nansum(calls, axis=0) / np.maximum(2 * call_counts, 1)
    expected_count = call_counts @ (2 * frequencies * (1 - frequencies))
    return bool(_MIN_EXPECTED_HETEROZYGOTES <= expected_count <= 2 * heterozygotes.sum())
