"""Summing the counts of each subject, separately for each value of the response."""

from dataclasses import replace

import numpy as np

from mdcscreen.data.count_sums import sum_rows_by_group
from mdcscreen.data.inputs import Inputs
from mdcscreen.data.labels import encode_labels
from mdcscreen.data.sources.memory import ArraySource
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import MIN_ROW_COUNT
from mdcscreen.stats.null_model.aggregation import aggregate_covariates, compute_subject_modes


def sum_subjects(inputs: Inputs) -> Inputs | None:
    """Return `inputs` with one row for each subject and value of the responses.

    Covariates become means or proportions, and a categorical column takes its mode. Returns None
    if that would not halve the rows, as for a response that is measured in every cell.
    """
    assert inputs.subjects is not None
    unit_codes = inputs.subjects
    for values in inputs.responses.values():
        levels, codes = encode_labels(values)
        _, unit_codes = encode_labels(unit_codes * len(levels) + codes)
    _, first_rows = np.unique(unit_codes, return_index=True)
    if 2 * len(first_rows) > len(unit_codes):
        return None
    if len(first_rows) < MIN_ROW_COUNT:
        raise InputError(
            f"summing the counts within `subjects` leaves {len(first_rows)} rows, and screening "
            f"needs at least {MIN_ROW_COUNT}"
        )
    sums = sum_rows_by_group(inputs.data.source, unit_codes)
    for column_index in inputs.data.levels:
        label_codes = inputs.data.source.take(np.array([column_index]))[:, 0]
        modes = compute_subject_modes(np.nan_to_num(label_codes, nan=-1), unit_codes)
        sums[:, column_index] = np.where(modes < 0, np.nan, modes)
    summed = inputs.select_rows(first_rows)
    note = f"Summed the counts of {len(unit_codes):,} rows within subjects, to {len(sums):,} rows."
    return replace(
        summed,
        data=replace(summed.data, source=ArraySource(sums), total_counts=None),
        covariates=aggregate_covariates(inputs.covariates, unit_codes),
        notes=(*inputs.notes, note),
    )
