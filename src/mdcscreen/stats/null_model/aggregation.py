"""Reducing variables to one value per subject. `subjects` holds each row's code, from 0."""

from collections.abc import Mapping

import numpy as np

from mdcscreen.data.labels import encode_labels
from mdcscreen.numerics.arrays import Array, Indices

# Subject means whose range is below this fraction of the rows' range differ only by rounding.
_MIN_RELATIVE_RANGE = 1e-9


def find_varying_subjects(values: Array, subjects: Indices) -> Array:
    """Return a mask of the subjects within which `values` is not constant."""
    subject_values = np.empty(subjects.max() + 1, values.dtype)
    subject_values[subjects] = values
    return np.bincount(subjects, values != subject_values[subjects]) > 0


def compute_subject_modes(values: Array, subjects: Indices) -> Array:
    """Compute each subject's most frequent value. The last in sorted order wins a tie."""
    levels, codes = encode_labels(values)
    cells, row_indices, counts = np.unique(
        subjects * len(levels) + codes, return_index=True, return_counts=True
    )
    cell_subjects = cells // len(levels)
    by_subject_and_count = np.lexsort([counts, cell_subjects])
    last_positions = np.bincount(cell_subjects).cumsum() - 1
    return np.asarray(values[row_indices[by_subject_and_count[last_positions]]])


def aggregate_covariates(covariates: Mapping[str, Array], subjects: Indices) -> dict[str, Array]:
    """Reduce each covariate to the subject's own value, its mean, or its label proportions.

    A mean or proportion that is equal for all subjects is omitted.
    """
    aggregated = {}
    sizes = np.bincount(subjects)
    for name, values in covariates.items():
        if not find_varying_subjects(values, subjects).any():
            aggregated[name] = compute_subject_modes(values, subjects)
            continue
        variables = {f"mean {name}": values}
        if values.dtype == object:
            labels, codes = encode_labels(values)
            variables = {
                f"proportion of {name} {labels[code]}": 1.0 * (codes == code)
                for code in range(1, len(labels))
            }
        for mean_name, row_values in variables.items():
            means = np.bincount(subjects, row_values) / sizes
            if np.ptp(means) > _MIN_RELATIVE_RANGE * np.ptp(row_values):
                aggregated[mean_name] = means
    return aggregated
