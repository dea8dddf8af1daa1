"""The null model of rows that are clustered in subjects, which are the independent units.

A response that is constant within subjects is fitted with one row per subject. One that varies
within subjects is fitted on all rows, and its residuals are reweighted by a random intercept.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import MIN_ROW_COUNT, Array, Floats, Indices
from mdcscreen.stats.covariance.random_effects import LowRankRandomEffects
from mdcscreen.stats.covariance.random_intercept import RandomInterceptFit, fit_random_intercept
from mdcscreen.stats.null_model.aggregation import (
    aggregate_covariates,
    compute_subject_modes,
    find_varying_subjects,
)
from mdcscreen.stats.null_model.covariates import CovariateTerms, build_covariate_terms
from mdcscreen.stats.null_model.fitted import Covariance, FittedNullModel, NoteTopic
from mdcscreen.stats.null_model.independent import fit_independent_model

# A subject's residuals are zero but for rounding below this fraction of the largest subject's.
_MIN_RELATIVE_RESIDUAL = 1e-9
# Subject totals are equal but for rounding below this fraction of the range of the residuals.
_MIN_RELATIVE_TOTAL_RANGE = 1e-6
# Up to this fraction of all rows may be replaced by their subject's majority value, as mislabeled.
# A heuristic: more replaced rows lose more of the response, and fewer lose power to a few typos.
_MAX_REPLACED_FRACTION = 0.1


@dataclass(frozen=True, eq=False)
class SubjectCovariance(Covariance):
    """Rows that depend on each other within subjects. `subjects` has each row's code, from 0."""

    option_name = "subjects"

    subjects: Indices

    @property
    def adjusts_scores(self) -> bool:
        return True

    def fit_derived_responses(
        self, null_model: FittedNullModel, responses: Mapping[str, Floats]
    ) -> FittedNullModel:
        if (indices := self.aggregation_indices) is not None:
            responses = {name: values[indices] for name, values in responses.items()}
        return fit_subject_model(responses, self.subjects, covariates=null_model.covariates)

    def sample_half(self, null_model: FittedNullModel, rng: np.random.Generator) -> Indices:
        subject_count = self.subjects.max() + 1
        return np.flatnonzero(rng.permutation(subject_count)[self.subjects] < subject_count // 2)


@dataclass(frozen=True, eq=False)
class ClusterMeansCovariance(SubjectCovariance):
    """A response that is constant within subjects. `subject_model` has one row per subject."""

    subject_model: FittedNullModel

    @property
    def aggregation_indices(self) -> Indices:
        return self.subjects

    def get_working_model(self, null_model: FittedNullModel) -> FittedNullModel:
        return self.subject_model

    def compute_min_log_pvalue(self, null_model: FittedNullModel) -> float:
        return self.subject_model.min_log_pvalue

    def permute(self, null_model: FittedNullModel, rng: np.random.Generator) -> FittedNullModel:
        """Permute the responses among the subjects."""
        permuted_model = self.subject_model.permute(rng)
        return _expand_to_rows(permuted_model, self.subjects, null_model.covariates)


@dataclass(frozen=True, eq=False)
class RandomInterceptCovariance(SubjectCovariance):
    """A response that varies within subjects.

    Attributes
    ----------
    independent_model
        The fit that ignores the subjects.
    intercept_fits
        The random intercept of each target.
    totals_model
        The null model of the subjects' residual totals, for columns that are constant within
        subjects. None if there are too few subjects, or no variance between them.
    """

    independent_model: FittedNullModel
    intercept_fits: tuple[RandomInterceptFit, ...]
    totals_model: FittedNullModel | None

    @property
    def sandwich_df(self) -> int:
        """The number of subjects less one."""
        return int(self.subjects.max())

    def create_random_effects(self) -> LowRankRandomEffects:
        return LowRankRandomEffects.from_subjects(self.subjects)

    def get_working_model(self, null_model: FittedNullModel) -> FittedNullModel:
        return self.independent_model

    def compute_min_log_pvalue(self, null_model: FittedNullModel) -> float:
        """Two of the 2^m sign patterns of m informative subjects give the observed statistic."""
        norms = np.bincount(self.subjects, np.abs(null_model.targets).sum(axis=1))
        informative_count = np.count_nonzero(norms > _MIN_RELATIVE_RESIDUAL * norms.max())
        return (1 - informative_count) * math.log(2)

    def permute(self, null_model: FittedNullModel, rng: np.random.Generator) -> FittedNullModel:
        """Multiply each subject's residuals by a random sign."""
        signs = rng.choice(np.array([-1.0, 1.0]), self.subjects.max() + 1)
        targets = np.column_stack([fit.flip_residuals(signs) for fit in self.intercept_fits])
        return replace(null_model, targets=targets)


def varies_within_subjects(
    responses: Mapping[str, Array], subjects: Indices, event: Floats | None
) -> bool:
    """Return whether the response must be fitted on all rows, and not with one row per subject.

    Contrasts within only a few subjects would outweigh all other rows, and could not reach
    significance. So those subjects take their majority value, if each response allows that.
    """
    varying_count = _count_varying_subjects(responses, subjects, event)
    if not varying_count:
        return False
    if event is not None or varying_count >= min(MIN_ROW_COUNT, (int(subjects.max()) + 1) / 2):
        return True
    return not all(_allows_majority_values(values, subjects) for values in responses.values())


def _allows_majority_values(values: Array, subjects: Indices) -> bool:
    """Return whether each subject has a majority value, few rows differ, and the subjects vary."""
    modes = compute_subject_modes(values, subjects)
    is_replaced = values != modes[subjects]
    has_majority = 2 * np.bincount(subjects, is_replaced) < np.bincount(subjects)
    replaces_few_rows = is_replaced.mean() <= _MAX_REPLACED_FRACTION
    return bool(has_majority.all() and replaces_few_rows and (modes != modes[0]).any())


def fit_subject_model(
    responses: Mapping[str, Array],
    subjects: Indices,
    *,
    tau: tuple[float, ...] = (),
    classes: bool = False,
    event: Floats | None = None,
    covariates: Mapping[str, Array] | None = None,
) -> FittedNullModel:
    """Fit the null model given each row's subject code, from 0.

    The other parameters are those of `fit_independent_model`.
    """
    fit_model = partial(fit_independent_model, tau=tau, classes=classes)
    subject_count = int(subjects.max()) + 1
    covariates = covariates or {}
    if subject_count == len(subjects):
        null_model = fit_model(responses, event=event, covariates=covariates)
        return null_model.add_note(NoteTopic.SUBJECTS, "Subjects: each has one row.")
    if subject_count == 1:
        raise InputError("`subjects` is the same in every row; one subject is not enough to test")
    if varies_within_subjects(responses, subjects, event):
        subject_covariates = {
            name: compute_subject_modes(values, subjects)
            for name, values in covariates.items()
            if not find_varying_subjects(values, subjects).any()
        }
        row_covariates = {**covariates, **_build_subject_terms(subject_covariates, subjects)}
        null_model = fit_model(responses, event=event, covariates=row_covariates)
        null_model = replace(null_model, covariates=covariates)
        return _add_random_intercepts(null_model, subjects, subject_covariates)

    if subject_count < MIN_ROW_COUNT:
        raise InputError(
            f"the response is constant within `subjects`, so at least {MIN_ROW_COUNT} of them are "
            f"needed, not {subject_count}"
        )
    try:
        subject_model = fit_model(
            {name: compute_subject_modes(values, subjects) for name, values in responses.items()},
            event=None if event is None else compute_subject_modes(event, subjects),
            covariates=aggregate_covariates(covariates, subjects),
        )
    except InputError as error:
        message = f"with one row for each of the {subject_count:,} `subjects`, {error}"
        raise InputError(message) from None
    exception = ""
    if varying_count := _count_varying_subjects(responses, subjects, event):
        exception = f" (except {varying_count}, which take their majority value)"
    note = (
        f"Subjects: {subject_count:,}. The response is constant within them{exception}, so "
        "p-values and effects are those of their means."
    )
    return _expand_to_rows(subject_model, subjects, covariates).add_note(NoteTopic.SUBJECTS, note)


def _count_varying_subjects(
    responses: Mapping[str, Array], subjects: Indices, event: Floats | None
) -> int:
    variables = [*responses.values(), *([] if event is None else [event])]
    is_varying = np.any([find_varying_subjects(values, subjects) for values in variables], axis=0)
    return int(np.count_nonzero(is_varying))


def _expand_to_rows(
    subject_model: FittedNullModel, subjects: Indices, covariates: Mapping[str, Array]
) -> FittedNullModel:
    """Repeat each row of `subject_model`, with targets scaled so that subjects weigh equally."""
    response = subject_model.response
    event = None if response.event is None else response.event[subjects]
    sizes = np.bincount(subjects)[:, None]
    return FittedNullModel(
        response=replace(response, observed=response.observed[subjects], event=event),
        values=subject_model.values[subjects],
        targets=(subject_model.targets * sizes.mean() / sizes)[subjects],
        covariance=ClusterMeansCovariance(subjects, subject_model),
        basis=subject_model.basis and subject_model.basis.take(subjects).orthonormalize(),
        covariates=covariates,
        notes_by_topic=subject_model.notes_by_topic,
    )


def _build_subject_terms(
    subject_covariates: Mapping[str, Array], subjects: Indices
) -> dict[str, Any]:
    """Build the terms of subject-level covariates, and repeat them for each row.

    The number of subjects, and not the number of rows, limits how many terms they support.
    """
    if not subject_covariates:
        return {}
    terms_by_name = build_covariate_terms(subject_covariates, int(subjects.max()) + 1)
    return {name: _take_term_rows(terms, subjects) for name, terms in terms_by_name.items()}


def _take_term_rows(terms: CovariateTerms, row_indices: Indices) -> CovariateTerms:
    codes = None if terms.codes is None else terms.codes[row_indices]
    return replace(
        terms,
        curves=terms.curves[row_indices],
        codes=codes,
        main_effects=terms.main_effects[row_indices],
    )


def _add_random_intercepts(
    independent_model: FittedNullModel, subjects: Indices, subject_covariates: Mapping[str, Array]
) -> FittedNullModel:
    """Reweight each target of `independent_model` by its own random intercept."""
    subject_count = int(subjects.max()) + 1
    fits = tuple(
        fit_random_intercept(model, target_index, subjects)
        for model in independent_model.residual_models
        for target_index in range(model.residuals.shape[1])
    )
    varying_totals = {}
    for target_index, fit in enumerate(fits):
        totals = fit.compute_standardized_totals()
        if np.ptp(totals) > _MIN_RELATIVE_TOTAL_RANGE * np.ptp(fit.residuals):
            varying_totals[str(target_index)] = totals
    totals_model = None
    if varying_totals and subject_count >= MIN_ROW_COUNT:
        with suppress(InputError):  # the covariates explain all variance between subjects
            totals_model = fit_independent_model(varying_totals, covariates=subject_covariates)

    null_model = replace(
        independent_model,
        targets=np.column_stack([fit.residuals for fit in fits]),
        covariance=RandomInterceptCovariance(subjects, independent_model, fits, totals_model),
        fitted_models=independent_model.residual_models,
    )
    variance_fraction = np.mean([fit.intraclass_correlation for fit in fits])
    note = (
        f"Subjects: {subject_count:,}, which explain {variance_fraction:.0%} of the response's "
        "variance. P-values test whether an effect is consistent across subjects."
    )
    return null_model.add_note(NoteTopic.SUBJECTS, note)
