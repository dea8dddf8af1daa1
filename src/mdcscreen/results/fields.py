"""Operations on the fields of a table that all result types share."""

from collections.abc import Mapping, Sequence

import numpy as np

from mdcscreen.data.chromosomes import ChromosomeSet
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.stats.cutoffs import to_pvalues

ALLELE_FIELDS = ("allele", "other_allele")
# These fields end a table, in this order.
TRAILING_FIELDS = (
    "ci_lower",
    "ci_upper",
    "estimator",
    "credible_set",
    "inclusion_probability",
    "log2_fold_change",
    "mean_count",
    "mean_difference",
    "pvalue_linear",
    "pvalue_nonlinear",
    "pvalue_dispersion",
    "pvalue_missing",
)


def merge_fields(
    score_fields: Mapping[str, Array],
    effect_fields: Mapping[str, Array],
    extra_fields: Mapping[str, Array],
    annotations: Mapping[str, Array],
    column_indices: Indices,
    chromosome_set: ChromosomeSet | None = None,
) -> dict[str, Array]:
    """Merge the parts of a table in the documented order of its fields.

    Parameters
    ----------
    score_fields, effect_fields, extra_fields
        Fields with one cell per table row. The effect field "mean" is dropped, or becomes
        "frequency" if the annotations name alleles. Log p-values become p-values.
    annotations
        Fields with one cell per column of X. They follow `score_fields`, with the prefix
        "annotation_" where a name is already in use.
    column_indices
        The column of X for each table row.
    chromosome_set
        For a genotype file, what gives each variant's ploidy.
    """
    annotation_fields = {name: cells[column_indices] for name, cells in annotations.items()}
    effect_fields = dict(effect_fields)
    for name in [name for name in effect_fields if name.startswith("log_pvalue_")]:
        effect_fields[name.removeprefix("log_")] = to_pvalues(effect_fields.pop(name))
    mean = effect_fields.pop("mean", None)
    if mean is not None and all(name in annotation_fields for name in ALLELE_FIELDS):
        effect_fields |= {name: annotation_fields.pop(name) for name in ALLELE_FIELDS}
        effect_fields["frequency"] = compute_allele_frequencies(
            mean, annotation_fields, chromosome_set
        )
    reserved_names = {*score_fields, *effect_fields, *extra_fields}
    annotation_fields = {
        f"annotation_{name}" if name in reserved_names else name: cells
        for name, cells in annotation_fields.items()
    }
    fields = {**score_fields, **annotation_fields, **effect_fields, **extra_fields}
    trailing_fields = {name: fields.pop(name) for name in TRAILING_FIELDS if name in reserved_names}
    return fields | trailing_fields


def compute_allele_frequencies(
    mean_counts: Floats, annotations: Mapping[str, Array], chromosome_set: ChromosomeSet | None
) -> Floats:
    """Divide each variant's mean allele count by its ploidy, which is 2 outside genotype files."""
    if chromosome_set is None:
        return mean_counts / 2
    return np.asarray(mean_counts / chromosome_set.compute_ploidies(annotations["chromosome"]))


def make_read_only(array: Array) -> Array:
    """Clear the array's writeable flag, and return it."""
    array.flags.writeable = False
    return array


def deduplicate_names(names: Sequence[str]) -> Sequence[str]:
    """Append #2, #3, ... to each repeated name, skipping suffixes that other names have."""
    hashes = np.sort(np.fromiter(map(hash, names), np.int64, len(names)))  # faster than a set
    if (hashes[1:] != hashes[:-1]).all():
        return names
    used_names = set(names)
    last_suffixes = dict[str, int]()
    unique_names = []
    for name in names:
        unique_name = name
        while name in last_suffixes and unique_name in used_names:
            last_suffixes[name] += 1
            unique_name = f"{name}#{last_suffixes[name]}"
        last_suffixes.setdefault(name, 1)
        used_names.add(unique_name)
        unique_names.append(unique_name)
    return unique_names
