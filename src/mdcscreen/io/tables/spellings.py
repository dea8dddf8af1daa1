"""Merge spelling variants of a label."""

import re
import unicodedata
from collections.abc import Sequence

_BOOLEAN_LABELS = {"true": "True", "false": "False"}
# In the genotypes AA, Aa and aa, letter case is significant.
_GENOTYPE_PATTERN = re.compile(r"(([a-z])/?\2)+")


def find_canonical_spellings(labels: Sequence[str], counts: Sequence[int]) -> dict[str, str]:
    """Map each label to its most frequent variant in case, Unicode form or trailing period."""
    keys = {
        label: unicodedata.normalize("NFKC", label).casefold().removesuffix(".") for label in labels
    }
    # If merging would leave a single label, as with the alleles A and a, case is significant.
    has_single_key = len(set(keys.values())) == 1
    canonical_by_key = dict(_BOOLEAN_LABELS)
    spellings = {}
    for _, label in sorted((-count, label) for count, label in zip(counts, labels, strict=True)):
        key = keys[label]
        if key not in _BOOLEAN_LABELS and (has_single_key or _GENOTYPE_PATTERN.fullmatch(key)):
            spellings[label] = label
        else:
            spellings[label] = canonical_by_key.setdefault(key, label)
    return spellings
