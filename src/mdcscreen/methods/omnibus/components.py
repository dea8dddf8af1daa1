"""Choosing the components of the omnibus test for a response."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdcscreen.errors import InputError
from mdcscreen.methods.aspects import (
    DISPERSION,
    LOCATION,
    RANK_HARMONICS,
    RANK_LOCATION,
    compute_half_normal_scores,
    compute_rank_harmonics,
)
from mdcscreen.methods.polynomials import (
    POLYNOMIAL_BASES,
    RANK_COSINES,
    RAW_VALUES,
    PolynomialBasis,
)
from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.ranks import compute_mid_ranks, compute_normal_scores
from mdcscreen.numerics.scaling import round_residuals
from mdcscreen.stats.null_model.fitted import FittedNullModel, is_two_valued

# The three constants are heuristics. More harmonics of the response resolve narrower features, at
# the cost of degrees of freedom.
HARMONIC_COUNTS = (6, 14)
# A set of cosines, of the column or of the response, needs this many rows for each term.
MIN_ROWS_PER_TERM = 4
# The residuals of tied responses are ranked by the covariates alone. So with covariates, rank
# transforms are used only if no value occurs in more than this fraction of the rows.
MAX_TIED_FRACTION = 0.1


class OmnibusComponent(NamedTuple):
    """A test of the targets of `null_model` on the polynomials up to `degree` in `transform`."""

    aspect: int
    null_model: FittedNullModel
    transform: int
    degree: int
    min_distinct_values: int  # For a column with fewer, a simpler component is the same test.


def build_components(null_model: FittedNullModel) -> list[OmnibusComponent]:
    """Build the components that accompany the linear test of `null_model`."""
    row_count = len(null_model.targets)
    rank_bases = [basis for basis in POLYNOMIAL_BASES if basis.transform != RAW_VALUES]
    lower_degrees = [0, *(basis.degree for basis in rank_bases[:-1])]
    components = []
    for aspect, aspect_model in _fit_aspect_models(null_model):
        # On two distinct values, every polynomial repeats the linear test of the location.
        min_for_aspect = 3 if aspect == LOCATION else 2
        for basis, lower_degree in zip(rank_bases, lower_degrees, strict=True):
            if _is_tested(aspect, basis, row_count):
                min_distinct = max(lower_degree + 2, min_for_aspect)
                components.append(
                    OmnibusComponent(
                        aspect, aspect_model, basis.transform, basis.degree, min_distinct
                    )
                )
    return components


def balance_classes(null_model: FittedNullModel) -> FittedNullModel:
    """Weight class indicators as Pearson's chi-square does, so that a rare class has influence."""
    targets = null_model.targets
    if null_model.has_dependent_rows or not null_model.response.labels or targets.shape[1] == 1:
        return null_model
    variances = np.square(targets).mean(axis=0)
    class_codes = null_model.response.observed[:, 0].astype(np.intp)
    frequencies = np.bincount(class_codes) / len(targets)
    # An indicator with the frequency f has the variance f (1 - f), which is scaled to 1 - f. If the
    # covariates determine a class, it has no target, and the other targets are scaled to 1.
    scaled_variances = 1 - frequencies if len(frequencies) == len(variances) else 1
    scales = np.sqrt(scaled_variances / variances)
    fitted_models = tuple(
        replace(model, residuals=model.residuals * scale)
        for model, scale in zip(null_model.fitted_models, scales, strict=False)
    )
    return replace(null_model, targets=targets * scales, fitted_models=fitted_models)


def _is_tested(aspect: int, basis: PolynomialBasis, row_count: int) -> bool:
    if aspect == RANK_HARMONICS:
        return basis.degree == 1
    if basis.transform == RANK_COSINES:
        return aspect != DISPERSION and MIN_ROWS_PER_TERM * basis.degree <= row_count
    return True


def _fit_aspect_models(null_model: FittedNullModel) -> list[tuple[int, FittedNullModel]]:
    """Fit a null model to each aspect, with the same covariates and covariance structure."""
    aspect_models = []
    for aspect, responses in _iterate_aspects(null_model.working_model):
        if aspect == RANK_HARMONICS and null_model.covariance.option_name == "kinship":
            continue  # Each harmonic would need its own mixed model.
        with suppress(InputError):  # The aspect is constant, given the covariates.
            aspect_models.append((aspect, null_model.fit_derived_responses(responses)))
    return aspect_models or [(LOCATION, null_model)]


def _iterate_aspects(null_model: FittedNullModel) -> Iterator[tuple[int, list[Floats]]]:
    """Yield each aspect of a numeric response's standardized residuals, with its variables."""
    observed = null_model.response.observed
    row_count = len(null_model.targets)
    if null_model.response.kind != "numbers" or is_two_valued(observed):
        return
    tie_counts = [np.unique(y, return_counts=True)[1] for y in observed.T]
    if null_model.basis is None:
        errors = observed.T
    elif max(map(np.max, tie_counts)) <= MAX_TIED_FRACTION * row_count + 1:
        errors = round_residuals(null_model.residual_models[0].errors).T
    else:
        return
    yield RANK_LOCATION, list(map(compute_normal_scores, errors))
    rank_deviations = [np.abs(compute_mid_ranks(error) - row_count / 2) for error in errors]
    yield DISPERSION, list(map(compute_half_normal_scores, rank_deviations))
    distinct_count = len(tie_counts[0])
    for count in HARMONIC_COUNTS:
        if len(errors) == 1 and MIN_ROWS_PER_TERM * count <= row_count and count < distinct_count:
            yield RANK_HARMONICS, list(compute_rank_harmonics(errors[0], count).T)
