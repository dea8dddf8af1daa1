"""Which of the options that a summary may suggest the conflict table would accept."""

from dataclasses import replace

import numpy as np

from mdcscreen.api.conflicts import ConflictError
from mdcscreen.api.input_rules import resolve_inputs
from mdcscreen.data.inputs import Inputs
from mdcscreen.methods.capabilities import Capability
from mdcscreen.results.result import Result


def add_compatible_options(result: Result, inputs: Inputs) -> Result:
    """Return `result` with the remedies for inflated p-values that could be added to its call."""
    if not result.has_inflation or result.null_model.has_dependent_rows:
        return result
    # The true subjects are unknown. Pairs of rows are the strictest case, since the response is
    # likely to vary within them.
    row_pairs = np.arange(len(inputs.row_indices)) // 2
    variants = {
        Capability.SUBJECTS: replace(inputs, subjects=row_pairs),
        Capability.KINSHIP: replace(inputs, kinship=True),
    }
    compatible_options = set(variants)
    for option, variant in variants.items():
        try:
            resolve_inputs(variant, result.settings)
        except ConflictError:
            compatible_options.remove(option)
    return replace(result, compatible_options=frozenset(compatible_options))
