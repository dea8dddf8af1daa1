"""Summary statistics in the GWAS Catalog's format, GWAS-SSF 1.1 (Hayhurst et al. 2022)."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mdcscreen.data.chromosomes import ChromosomeSet, ChromosomeType, map_labels, normalize_label
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Array, Indices
from mdcscreen.results.fields import ALLELE_FIELDS, compute_allele_frequencies
from mdcscreen.results.output.files import check_output_path
from mdcscreen.results.output.tables import TABLE_FORMATS, TSV, get_format_suffix, write_table_as
from mdcscreen.stats.cutoffs import to_pvalues

if TYPE_CHECKING:
    from mdcscreen.results.result import Result

_VARIANT_FIELDS = ("chromosome", "position", *ALLELE_FIELDS)
# The format numbers these after the autosomes, so that in humans X is 23, Y is 24 and MT is 25.
_OFFSET_BY_TYPE = {
    ChromosomeType.X: 1,
    ChromosomeType.PSEUDOAUTOSOMAL: 1,
    ChromosomeType.Y: 2,
    ChromosomeType.MITOCHONDRIAL: 3,
}
_RSID_PATTERN = re.compile(r"rs[0-9]+")
_MISSING_VALUE = "#NA"


def check_sumstats_path(path: str | os.PathLike[str], input_paths: Iterable[Path] = ()) -> None:
    """Raise unless `path` can be written, and has a suffix that suits tab-separated text."""
    check_output_path(path, input_paths)
    suffix = get_format_suffix(path)
    if suffix not in ("", ".txt") and TABLE_FORMATS.get(suffix, TSV) is not TSV:
        raise InputError(f"cannot write {path}: `sumstats` are tab-separated; use .tsv or .tsv.gz")


def check_variant_annotations(annotations: Mapping[str, Array]) -> None:
    """Raise unless `annotations` locate each column on a chromosome and name its alleles."""
    if not annotations.keys() >= set(_VARIANT_FIELDS):
        raise InputError(
            "`sumstats` need each column's chromosome, position and alleles; screen the single "
            "variants of a PLINK file, or use `output` (to_frame)"
        )


def write_sumstats(result: Result, path: str | os.PathLike[str]) -> None:
    """Write a row for each variant that has an effect, sorted by chromosome and position."""
    check_sumstats_path(path, map(Path, result.reading.files))
    annotations = result.reading.annotations
    check_variant_annotations(annotations)
    if result.effect_kind is None:
        raise InputError(
            "`sumstats` need one effect per variant, which `tau`, several responses and three or "
            "more classes do not have; screen one numeric, two-class or censored response"
        )
    if result.log_pvalues is None or result.settings.screener.pools_variances:
        raise InputError(
            "`sumstats` need every variant's effect and p-value; screen with `pvalues` and a "
            "`method` such as 'mdc', 'sis' or 'omnibus'"
        )
    effects = result.effect_table.get_fields(np.arange(len(result.scores)))
    chromosome_set = result.reading.chromosome_set
    frequencies = compute_allele_frequencies(effects["mean"], annotations, chromosome_set)
    chromosomes = map_labels(
        partial(_format_chromosome, chromosome_set or ChromosomeSet()),
        annotations["chromosome"],
        object,
    )
    names = np.array(result.reading.names or result.names, object)

    def get_fields(indices: Indices) -> dict[str, Array]:
        log_pvalues = effects["log_pvalue_linear"][indices]
        rsids = [
            name if _RSID_PATTERN.fullmatch(name) else _MISSING_VALUE for name in names[indices]
        ]
        return {
            "chromosome": chromosomes[indices],
            "base_pair_location": annotations["position"][indices],
            "effect_allele": annotations["allele"][indices],
            "other_allele": annotations["other_allele"][indices],
            "beta": effects["effect"][indices],
            "standard_error": effects["se"][indices],
            "effect_allele_frequency": frequencies[indices],
            "p_value": to_pvalues(log_pvalues),
            "neg_log_10_p_value": np.abs(log_pvalues) / math.log(10),
            "ci_upper": effects["ci_upper"][indices],
            "ci_lower": effects["ci_lower"][indices],
            "rsid": np.array(rsids, object),
            "n": effects["n"][indices],
            "name": names[indices],
        }

    order = np.lexsort((annotations["position"], _rank_chromosomes(chromosomes)))
    has_effect = np.isfinite(effects["effect"] + effects["se"] + effects["log_pvalue_linear"])
    write_table_as(TSV, path, get_fields, order[has_effect[order]])


def _format_chromosome(chromosome_set: ChromosomeSet, label: str) -> str:
    """Return the format's number for a chromosome, or the label of a contig, which has none."""
    if offset := _OFFSET_BY_TYPE.get(chromosome_set.classify_label(label)):
        return str(chromosome_set.autosome_count + offset)
    name = normalize_label(label)
    return str(int(name)) if name.isdecimal() else str(label)


def _rank_chromosomes(chromosomes: Array) -> Array:
    """Rank numbered chromosomes by their number, and then contigs by their label."""
    labels = sorted(set(chromosomes), key=lambda label: (not label.isdecimal(), label.zfill(9)))
    rank_by_label = {label: rank for rank, label in enumerate(labels)}
    return map_labels(rank_by_label.get, chromosomes, np.intp)
