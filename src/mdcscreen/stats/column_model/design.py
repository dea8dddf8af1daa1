"""The design of the column model: its independent units, and the terms of covariates and response.

| The response | A unit is | Subjects are |
|---|---|---|
| Without `subjects` | A row | |
| Constant within subjects | A subject | The replicates |
| Varies within subjects | A subject's rows with one value of the response | A fixed factor |
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mdcscreen.data.labels import encode_labels, encode_one_hot
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.scaling import standardize
from mdcscreen.numerics.splines import build_natural_spline_basis
from mdcscreen.stats.column_model.least_squares import LinearModel
from mdcscreen.stats.null_model.aggregation import aggregate_covariates, compute_subject_modes
from mdcscreen.stats.null_model.fitted import is_two_valued
from mdcscreen.stats.null_model.response import Response

# Heuristics. A numeric response's spline has this many terms, including the line. The spline, and a
# mean for each value, are tested only if they leave this fraction of the line's residual degrees of
# freedom. More means than this limit would add time, and have less power than the spline.
SPLINE_TERM_COUNT = 3
MIN_RESIDUAL_DF_FRACTION = 0.5
MAX_RESPONSE_LEVEL_COUNT = 32


@dataclass(frozen=True, eq=False)
class Design:
    """The linear model on the units, and its hypotheses.

    Attributes
    ----------
    unit_indices
        Each row's unit, or None if the rows are the units.
    model
        The covariates' terms come first, and the response's last.
    tested_terms
        For each of the nested tests, by its name, the response's terms that it includes.
    covariate_forms
        For each covariate, how it enters the model.
    is_paired
        Whether subjects are a factor of `model`.
    """

    unit_indices: Indices | None
    model: LinearModel
    tested_terms: Mapping[str, slice]
    covariate_forms: Mapping[str, str]
    is_paired: bool

    @property
    def unit_count(self) -> int:
        """The number of rows of `model`."""
        return len(self.model.terms)

    @property
    def is_testable(self) -> bool:
        """Whether the response is estimable, and leaves residual degrees of freedom."""
        first_test = next(iter(self.tested_terms.values()))
        return bool(self.model.is_estimable[first_test].any()) and self.model.residual_df > 0


def build_design(
    response: Response, covariates: Mapping[str, Array], subjects: Indices | None
) -> Design:
    """Build the design for the first response. For two classes, the last term marks the second."""
    y = response.observed[:, 0]
    unit_indices = None
    factors = []
    is_paired = False
    if subjects is not None:
        _, value_codes = encode_labels(y)
        cells, cell_indices = encode_labels(subjects * (value_codes.max() + 1) + value_codes)
        is_paired = len(cells) > int(subjects.max()) + 1
        if len(cells) < len(y):
            unit_indices = cell_indices
            y = compute_subject_modes(y, unit_indices)
            subjects = compute_subject_modes(subjects, unit_indices)
            covariates = aggregate_covariates(covariates, unit_indices)
        if is_paired:
            factors.append(subjects)

    covariate_terms = [np.empty((len(y), 0))]
    covariate_forms = {}
    for name, values in covariates.items():
        labels, codes = encode_labels(values)
        if len(labels) == 1 or _is_factor(labels, codes):
            factors.append(codes)
            covariate_forms[name] = f"{len(labels):,} level{'s' * (len(labels) > 1)}"
        else:
            covariate_terms.append(standardize(values)[:, None])
            covariate_forms[name] = "linear"
    level_codes, *other_factors = sorted(factors, key=np.max, reverse=True) or [
        np.zeros(len(y), np.intp)
    ]
    covariate_terms += map(_encode_contrasts, other_factors)
    null_model = LinearModel(level_codes, np.hstack(covariate_terms))
    model, tested_terms = _add_response_terms(null_model, y, bool(response.labels))
    return Design(unit_indices, model, tested_terms, covariate_forms, is_paired)


def _is_factor(labels: Array, codes: Indices) -> bool:
    """Return whether a covariate holds text, or the codes 0, 1, ... or 1, 2, ..., each repeated."""
    if labels.dtype == object:
        return True
    is_consecutive = labels[0] in (0, 1) and (np.diff(labels) == 1).all()
    return bool(is_consecutive and np.bincount(codes).min() > 1)


def _encode_contrasts(codes: Indices) -> Floats:
    """Return the indicator of every level but the first."""
    return encode_one_hot(codes, int(codes.max()) + 1)[:, 1:]


def _add_response_terms(
    null_model: LinearModel, y: Floats, are_classes: bool
) -> tuple[LinearModel, dict[str, slice]]:
    """Append the response's terms, and return the model with each test's terms."""

    def extend_model(model: LinearModel, terms: Floats) -> LinearModel:
        return LinearModel(model.level_codes, np.hstack([model.terms, terms]))

    first_index = null_model.terms.shape[1]
    levels, codes = encode_labels(y)
    if are_classes or is_two_valued(y):
        model = extend_model(null_model, _encode_contrasts(codes))
        return model, {"the class means": slice(first_index, None)}

    model = extend_model(null_model, standardize(y)[:, None])
    tested_terms = {"a line": slice(first_index, first_index + 1)}
    min_residual_df = max(MIN_RESIDUAL_DF_FRACTION * model.residual_df, 1)
    extensions = {}
    if len(levels) > SPLINE_TERM_COUNT + 1:
        # In ranks, a design such as 0, 1, 2, 10, 100 hours has equal resolution at every value.
        ranks = codes.astype(np.float64)
        extensions["a spline"] = build_natural_spline_basis(ranks, SPLINE_TERM_COUNT)[:, 1:]
    if len(levels) <= MAX_RESPONSE_LEVEL_COUNT:
        extensions["a mean for each value"] = _encode_contrasts(codes)
    for name, terms in extensions.items():
        extended_model = extend_model(model, terms)
        if min_residual_df <= extended_model.residual_df < model.residual_df:
            model = extended_model
            tested_terms[name] = slice(first_index, model.terms.shape[1])
    return model, tested_terms
