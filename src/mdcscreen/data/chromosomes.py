"""What a chromosome label means in a species, by PLINK's conventions."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np

from mdcscreen.numerics.arrays import Array

HUMAN_AUTOSOME_COUNT = 22


class ChromosomeType(IntEnum):
    """With N autosomes, PLINK's numeric code of any other chromosome is N plus its value here."""

    AUTOSOME = 0
    X = 1
    Y = 2
    PSEUDOAUTOSOMAL = 3
    MITOCHONDRIAL = 4


_TYPE_BY_NAME = {
    **dict.fromkeys(["X", "0X"], ChromosomeType.X),
    **dict.fromkeys(["Y", "0Y"], ChromosomeType.Y),
    **dict.fromkeys(["XY", "PAR1", "PAR2"], ChromosomeType.PSEUDOAUTOSOMAL),
    **dict.fromkeys(["M", "MT", "0M"], ChromosomeType.MITOCHONDRIAL),
}


@dataclass(frozen=True)
class ChromosomeSet:
    """The chromosomes of a species, as PLINK's `--chr-set` describes them."""

    autosome_count: int = HUMAN_AUTOSOME_COUNT
    is_haploid: bool = False

    def classify_label(self, label: str) -> ChromosomeType:
        """Return the type of one label. Contigs and the unknown chromosome 0 count as autosomes."""
        name = normalize_label(label)
        if not name.isdecimal():
            return _TYPE_BY_NAME.get(name, ChromosomeType.AUTOSOME)
        offset = int(name) - self.autosome_count
        return ChromosomeType(offset) if offset in ChromosomeType else ChromosomeType.AUTOSOME

    def classify_labels(self, labels: Array) -> Array:
        """Return the `ChromosomeType` of each variant, given its chromosome label."""
        return map_labels(self.classify_label, labels, np.int8)

    def mark_autosomes(self, labels: Array) -> Array:
        """Return a mask of the variants that are on autosomes, given their chromosome labels."""
        return np.asarray(self.classify_labels(labels) == ChromosomeType.AUTOSOME)

    def compute_ploidies(self, labels: Array) -> Array:
        """Return each variant's largest allele count. On X it is 2, since males count 0 or 2."""
        haploid_types = [ChromosomeType.Y, ChromosomeType.MITOCHONDRIAL]
        is_haploid = np.isin(self.classify_labels(labels), haploid_types) | self.is_haploid
        return np.where(is_haploid, 1, 2)


def normalize_label(label: object) -> str:
    """Return a chromosome label in upper case, without the prefix "chr"."""
    return str(label).upper().removeprefix("CHR")


def map_labels(function: Callable[[Any], object], labels: Array, dtype: Any) -> Array:
    """Apply `function` once for each distinct label, and return a result for each of `labels`."""
    # Variants are usually sorted, so runs are much faster to find than distinct values.
    run_starts = np.flatnonzero(np.append(len(labels) > 0, labels[1:] != labels[:-1]))
    results = np.array(list(map(cache(function), labels[run_starts].tolist())), dtype)
    return np.repeat(results, np.diff(run_starts, append=len(labels)))
