"""The default model for a PLINK file whose family IDs repeat: kinship, sites or subjects."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mdcscreen.api.conflicts import (
    ActiveOptions,
    Condition,
    MethodConflict,
    check_conflicts,
    find_conflict,
)
from mdcscreen.data.families import NO_SITE, split_families
from mdcscreen.data.inputs import Inputs
from mdcscreen.methods.capabilities import Capability

# A larger group that is no site is unlikely to be a pedigree, and would make the blocks of a sparse
# kinship matrix costly. Such groups are numerous, so they suit `subjects`. A heuristic.
MAX_SPARSE_FAMILY_ROWS = 100

_SITE_COVARIATE = "site (FID)"
HOW_TO_IGNORE_FAMILIES = "--no-kinship (kinship=False) treats the samples as unrelated"


def apply_family_default(
    inputs: Inputs, method: str, describe: Callable[[Inputs], ActiveOptions]
) -> Inputs:
    """Model the families of `inputs`. `describe` returns the options of a variant of `inputs`.

    A dense kinship matrix is preferred. Otherwise each site gets an intercept, and the remaining
    families get a sparse kinship matrix, or else count as subjects.
    """
    options = describe(replace(inputs, kinship=True))
    conflict = find_conflict(options, method)
    if conflict is None and Condition.ESTIMATED_SPARSE_KINSHIP not in options:
        return _add_family_note(replace(inputs, kinship=True), "a mixed model allows for kinship")

    families = inputs.family_codes
    with_sites = add_site_intercepts(inputs)
    if with_sites and not find_conflict(describe(with_sites), method):
        inputs = with_sites
        families = split_families(families).family_codes
    if families is None:
        return _add_family_note(inputs, "rows are compared within sites")
    if conflict is None and np.bincount(families).max() <= MAX_SPARSE_FAMILY_ROWS:
        return _add_family_note(replace(inputs, kinship=True), "a mixed model allows for kinship")

    with_subjects = replace(inputs, subjects=families)
    options = describe(with_subjects)
    options[Capability.SUBJECTS] = (
        f"an error rate when family IDs repeat ({HOW_TO_IGNORE_FAMILIES})"
    )
    check_conflicts(options, method)
    obstacle = f"families of more than {MAX_SPARSE_FAMILY_ROWS} rows at this size"
    if conflict is not None:
        obstacle = repr(method) if isinstance(conflict, MethodConflict) else conflict.description
    return _add_family_note(
        with_subjects, f"families count as subjects (kinship cannot be used with {obstacle})"
    )


def add_site_intercepts(inputs: Inputs) -> Inputs | None:
    """Add the sites as a covariate. Return None if there are none, or if they fix the response."""
    from mdcscreen.stats.null_model.subjects import varies_within_subjects

    families = inputs.family_codes
    site_labels = split_families(families).site_labels
    if site_labels is None or families is None:
        return None
    if inputs.responses and not varies_within_subjects(inputs.responses, families, inputs.event):
        return None
    site_count = len(set(site_labels) - {NO_SITE})
    note = f"Family IDs with many rows count as sites ({site_count}), with an intercept each."
    covariates = {**inputs.covariates, _SITE_COVARIATE: site_labels}
    return replace(inputs, covariates=covariates, notes=(*inputs.notes, note))


def _add_family_note(inputs: Inputs, consequence: str) -> Inputs:
    note = f"Family IDs repeat, so {consequence}. {HOW_TO_IGNORE_FAMILIES}."
    return replace(inputs, notes=(*inputs.notes, note))
