"""Checking the conflict table against the data, and the default model for PLINK families."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from mdcscreen.api.conflicts import (
    ActiveOptions,
    Condition,
    check_conflicts,
    describe_options,
)
from mdcscreen.api.families import HOW_TO_IGNORE_FAMILIES, add_site_intercepts, apply_family_default
from mdcscreen.api.options import describe_settings
from mdcscreen.api.size_limits import describe_method_limits
from mdcscreen.data.dataset import Dataset
from mdcscreen.data.inputs import Inputs
from mdcscreen.data.limits import SCREENED_PAIRS
from mdcscreen.data.messages import format_names
from mdcscreen.data.single_cell import DEPTH_VARIABLE
from mdcscreen.errors import InputError
from mdcscreen.methods.capabilities import Capability
from mdcscreen.methods.settings import Settings
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.stats.cutoffs import FDR, NoiseFloor
from mdcscreen.stats.null_model.independent import MAX_CLASSES

# The mixed model gives the p columns in the kinship estimate a mean z² of 1, so no z² can exceed p
# by much. The value is a heuristic: it leaves room for z = 10.
MIN_KINSHIP_COLUMNS = 100


def has_error_rate(settings: Settings) -> bool:
    """Return whether the screen has p-values, or a cut-off that controls an error rate."""
    return bool(settings.null) or isinstance(settings.keep, FDR | NoiseFloor)


def resolve_inputs(inputs: Inputs, settings: Settings) -> Inputs:
    """Refuse conflicts among `inputs` and `settings`, and apply the default for families."""
    return _resolve(inputs, settings, lambda variant: _describe_responses(variant, settings))


def resolve_each_inputs(inputs: Inputs, settings: Settings, responses: Dataset) -> Inputs:
    """Do as `resolve_inputs` does for `screen_each`, which screens `responses` one at a time.

    `responses` has the rows of `inputs`, and class labels are not yet expanded to indicators.
    """
    SCREENED_PAIRS.check(inputs.data.shape[1] * responses.shape[1], "screen_each (--each)")
    if settings.classes:
        check_conflicts(_describe_response_kind(responses.shape[1], has_classes=True))

    def describe_responses(variant: Inputs) -> ActiveOptions:
        options = _describe_response_kind(1, has_classes=bool(responses.levels))
        options |= _describe_size_limits(variant, settings, target_count=len(settings.tau) or 1)
        if settings.null == "mean" and (subjects := variant.subjects) is not None:
            is_within = any(
                _is_within_subject_response(values, subjects)
                for values in _iterate_targets(responses, settings)
            )
            options |= describe_options({Condition.WITHIN_SUBJECT_RESPONSE: is_within})
        return options

    return _resolve(inputs, settings, describe_responses)


def resolve_interaction_inputs(inputs: Inputs, settings: Settings) -> Inputs:
    """Do as `resolve_inputs` does for `screen_interactions`, which needs independent rows."""
    options = _describe_inputs(inputs, settings) | _describe_responses(inputs, settings)
    is_multiclass = Capability.CLASSES in options and any(
        _count_class_targets(labels) > 1 for labels in inputs.responses.values()
    )
    options |= describe_options(
        {Condition.INTERACTIONS: True, Condition.MANY_CLASSES: is_multiclass}
    )
    if inputs.kinship is None and inputs.family_codes is not None:
        options[Capability.KINSHIP] = f"repeated family IDs ({HOW_TO_IGNORE_FAMILIES})"
    check_conflicts(options)
    return resolve_inputs(inputs, settings)


def check_response_options(
    responses: Mapping[str, Array], tau: tuple[float, ...], classes: bool = False
) -> None:
    """Refuse conflicts among the kinds of response, for a test that has no screening method."""
    options = _describe_response_kind(len(responses), classes or _has_labels(responses))
    check_conflicts(options | describe_options({Capability.TAU: tau}))


def _resolve(
    inputs: Inputs, settings: Settings, describe_responses: Callable[[Inputs], ActiveOptions]
) -> Inputs:
    """Check `inputs`, and apply the default model for repeated family IDs.

    An error rate that assumes independent rows would be wrong for relatives, so only a plain
    ranking ignores the families.
    """

    def describe(variant: Inputs) -> ActiveOptions:
        options = describe_settings(settings) | _describe_inputs(variant, settings)
        return options | describe_responses(variant)

    options = describe(inputs)
    check_conflicts(options, settings.method)
    if Condition.ESTIMATED_SPARSE_KINSHIP in options:
        return add_site_intercepts(inputs) or inputs
    is_dependence_specified = inputs.kinship is not None or inputs.subjects is not None
    if is_dependence_specified or not has_error_rate(settings):
        return inputs
    if inputs.family_codes is None:
        _check_no_repeated_ids(inputs)
        return inputs
    return apply_family_default(inputs, settings.method, describe)


def _check_no_repeated_ids(inputs: Inputs) -> None:
    if not inputs.repeated_id_names:
        return
    how_to_ignore = "name it in `exclude`" if inputs.data.paths else "exclude it from X"
    raise InputError(
        f"the IDs in {format_names(inputs.repeated_id_names)} repeat, and the error rate assumes "
        "independent rows; pass the column that groups related rows as `subjects`, or "
        f"{how_to_ignore} if its rows are unrelated"
    )


def _describe_inputs(inputs: Inputs, settings: Settings) -> ActiveOptions:
    """Return the options that `inputs` turns on, apart from its responses."""
    options = describe_options(
        {
            Capability.EVENT: inputs.event is not None,
            Capability.COVARIATES: inputs.covariates,
            Capability.SUBJECTS: inputs.subjects is not None,
            Capability.KINSHIP: inputs.has_kinship,
            Capability.FEATURE_GROUPS: inputs.groups,
        }
    )
    if inputs.covariates and settings.null:
        defaults = "".join(
            f" (`counts` adds {name!r})"
            if name == DEPTH_VARIABLE
            else f" (the file adds {name!r}; see `exclude`)"
            for name in inputs.default_covariate_names
        )
        options[Capability.ADJUSTED_PVALUES] = (
            f"`covariates`{defaults} and `pvalues` or an FDR cut-off"
        )
    if not inputs.groups and len(categorical := inputs.data.categorical_column_indices):
        name = inputs.data.get_column_name(categorical[0])
        options[Capability.CATEGORICAL_COLUMNS] = (
            f"categorical columns such as {name!r} (see `exclude`)"
        )
    return options


def _describe_response_kind(response_count: int, has_classes: bool) -> ActiveOptions:
    return describe_options(
        {Capability.CLASSES: has_classes, Capability.MULTIPLE_RESPONSES: response_count > 1}
    )


def _describe_responses(inputs: Inputs, settings: Settings) -> ActiveOptions:
    """Return the options that the responses turn on when they are screened jointly."""
    has_classes = settings.classes or _has_labels(inputs.responses)
    options = _describe_response_kind(len(inputs.responses), has_classes)
    target_count = len(inputs.responses) * (len(settings.tau) or 1)
    if has_classes:
        target_count = _count_class_targets(next(iter(inputs.responses.values())))
    options |= _describe_size_limits(inputs, settings, target_count)
    if settings.null == "mean" and inputs.subjects is not None:
        from mdcscreen.stats.null_model.subjects import varies_within_subjects

        is_within = varies_within_subjects(inputs.responses, inputs.subjects, inputs.event)
        options |= describe_options({Condition.WITHIN_SUBJECT_RESPONSE: is_within})
    return options


def _describe_size_limits(inputs: Inputs, settings: Settings, target_count: int) -> ActiveOptions:
    """Return the limits on the numbers of targets, rows and columns that the call exceeds."""
    options = describe_method_limits(inputs, settings)
    # A multi-pass method scores categorical columns without the null distribution.
    if target_count > 1 and settings.single_pass_method:
        from mdcscreen.stats.score_tests.error_sums import MAX_TARGETS

        if target_count > MAX_TARGETS:
            options[Condition.TOO_MANY_TARGETS] = (
                f"{target_count:,} targets (at most {MAX_TARGETS} classes, or responses times "
                "levels of `tau`)"
            )
    if inputs.has_kinship:
        from mdcscreen.stats.null_model.kinship import compute_max_kinship_rows

        row_count, column_count = inputs.data.shape
        max_row_count = compute_max_kinship_rows(target_count)
        if row_count > max_row_count and inputs.kinship is True:
            options[Condition.ESTIMATED_SPARSE_KINSHIP] = f"`kinship` for {row_count:,} rows"
        elif row_count > max_row_count and isinstance(inputs.kinship, np.ndarray):
            scope = f" for {target_count} classes" if target_count > 1 else ""
            options[Condition.TOO_MANY_ROWS_FOR_KINSHIP] = (
                f"{row_count:,} rows (the limit is {max_row_count:,}{scope})"
            )
        if column_count < MIN_KINSHIP_COLUMNS and inputs.kinship is True:
            options[Condition.TOO_FEW_COLUMNS_FOR_KINSHIP] = (
                f"{column_count} columns (the minimum is {MIN_KINSHIP_COLUMNS})"
            )
    return options


def _has_labels(responses: Mapping[str, Array]) -> bool:
    return any(values.dtype == object for values in responses.values())


def _count_class_targets(labels: Array) -> int:
    """Return the number of indicators that encode `labels`. Two classes need one."""
    class_count = len(set(labels.tolist()))
    # The null model rejects labels that are too many to be classes, with a more useful message.
    is_valid = class_count <= min(MAX_CLASSES, len(labels) / 2)
    return class_count if is_valid and class_count > 2 else 1


def _iterate_targets(responses: Dataset, settings: Settings) -> Iterator[Floats]:
    """Yield what `screen_each` screens: each response, or each class indicator of a single one."""
    response_count = responses.shape[1]
    for response_index in range(response_count):
        values = responses.source.take(np.array([response_index]))[:, 0]
        if response_count == 1 and (settings.classes or responses.levels):
            yield from (1.0 * (values == level) for level in np.unique(values))
        else:
            yield values


def _is_within_subject_response(values: Floats, subjects: Indices) -> bool:
    from mdcscreen.stats.null_model.subjects import varies_within_subjects

    is_observed = ~np.isnan(values)
    if not is_observed.any():
        return False
    _, subject_codes = np.unique(subjects[is_observed], return_inverse=True)
    return varies_within_subjects({"y": values[is_observed]}, subject_codes, None)
