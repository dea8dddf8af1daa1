"""PLINK's family IDs, which may name families of relatives or a few large recruitment sites."""

from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Array, Indices

# An ID is a site if it has this many rows, and this fraction of all rows. Its intercept then costs
# at most one degree of freedom in 20, and there are at most 200 of them. Both are heuristics.
MIN_SITE_ROWS = 20
MIN_SITE_FRACTION = 0.005
# The label of the rows outside every site.
NO_SITE = "other"


class FamilySplit(NamedTuple):
    """The sites and the families among the family IDs. A field is None if there are none."""

    site_labels: Array | None  # for each row
    family_codes: Indices | None  # for each row; a row in a site is a family of one


def split_families(family_codes: Indices | None) -> FamilySplit:
    """Separate the sites from the families in `Dataset.family_codes`."""
    if family_codes is None:
        return FamilySplit(None, None)
    row_count = len(family_codes)
    sizes = np.bincount(family_codes)[family_codes]
    is_in_site = sizes >= max(MIN_SITE_ROWS, MIN_SITE_FRACTION * row_count)
    if not is_in_site.any():
        return FamilySplit(None, family_codes)
    site_labels = np.where(is_in_site, family_codes.astype(str), NO_SITE).astype(object)
    if (sizes[~is_in_site] == 1).all():
        return FamilySplit(site_labels, None)
    codes = np.where(is_in_site, row_count + np.arange(row_count), family_codes)
    return FamilySplit(site_labels, np.unique(codes, return_inverse=True)[1])
