"""Default covariates: variables that a file format requires every screen to adjust for."""

from collections.abc import Mapping

import numpy as np

from mdcscreen.data.dataset import Dataset
from mdcscreen.data.labels import encode_labels
from mdcscreen.data.variables import is_missing, to_labels
from mdcscreen.numerics.arrays import Array


def select_default_covariates(
    data: Dataset, responses: Mapping[str, Array], roles: Mapping[str, str]
) -> tuple[dict[str, Array], dict[str, str]]:
    """Return the `data.adjustments` that apply to `responses`, and their notes by name.

    `roles` gives the role of each name that the arguments refer to. Missing values of a default
    covariate become the level "unknown", so that it drops no rows.
    """
    covariates: dict[str, Array] = {}
    notes = {}
    for name, reason in data.adjustments.items():
        values = data.get_covariate(name)
        is_known = ~is_missing(values)
        filled = values if is_known.all() else np.where(is_known, to_labels(values), "unknown")
        if name in roles:
            if roles[name] == "covariates":
                covariates[name] = filled
        elif not is_known.any():
            notes[name] = f"Not adjusted for {name}, which is unknown, though {reason}."
        elif any(_is_determined_by(response, values) for response in responses.values()):
            notes[name] = f"Not adjusted for {name}, which determines the response."
        elif (filled != filled[0]).any():
            covariates[name] = filled
            notes[name] = f"Adjusted for {name}, as {reason}; exclude it to turn that off."
    return covariates, notes


def _is_determined_by(response: Array, covariate: Array) -> bool:
    """Return whether `response` is a non-constant monotone function of `covariate`.

    For class labels, which have no order, each class must be one interval of `covariate`.
    """
    is_complete = ~is_missing(covariate) & ~is_missing(response)
    _, covariate_codes = encode_labels(covariate[is_complete])
    _, response_codes = encode_labels(response[is_complete])
    order = np.argsort(covariate_codes, kind="stable")
    response_steps = np.diff(response_codes[order])
    is_covariate_tie = np.diff(covariate_codes[order]) == 0
    if not response_steps.any() or response_steps[is_covariate_tie].any():
        return False
    if response.dtype == object:
        return bool(np.count_nonzero(response_steps) == response_codes.max())
    return bool((response_steps >= 0).all() or (response_steps <= 0).all())
