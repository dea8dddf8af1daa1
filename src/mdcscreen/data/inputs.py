"""Validation of a screen's data: X and the per-sample variables, aligned by row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from mdcscreen.data.adjustments import select_default_covariates
from mdcscreen.data.alignment import check_alignment
from mdcscreen.data.arguments import (
    assign_roles,
    convert_binary_labels,
    convert_to_variables,
    expand_names,
    get_referenced_names,
    resolve_variables,
)
from mdcscreen.data.convert import to_dataset
from mdcscreen.data.counts import CountTable
from mdcscreen.data.dataset import Dataset
from mdcscreen.data.events import (
    check_censored_times_present,
    check_no_undeclared_event,
    check_nonnegative_times,
    encode_event,
    split_event_label,
    split_records,
)
from mdcscreen.data.groups import resolve_feature_groups
from mdcscreen.data.id_columns import find_repeated_ids, mask_id_columns
from mdcscreen.data.kinship import validate_kinship
from mdcscreen.data.labels import encode_indicators, encode_labels
from mdcscreen.data.limits import COVARIATE_TERMS, INDICATOR_LABELS
from mdcscreen.data.messages import format_names
from mdcscreen.data.sentinels import check_variable_sentinels
from mdcscreen.data.variables import is_missing, to_labels
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import MIN_ROW_COUNT, Array, Floats, Indices

# From this magnitude on, float64 cannot represent every integer, so distinct IDs could merge.
_MAX_EXACT_INTEGER = 2**53


@dataclass(frozen=True)
class Inputs:
    """The columns to score and the per-sample variables, on the rows where no variable is missing.

    Attributes
    ----------
    data
        The columns to score. Columns that an argument names are removed.
    responses, covariates
        Variables by name. `responses` is empty after `validate_predictors`.
    event
        1 for an observed time and 0 for a censored one.
    groups
        The indices into `data` of the columns of each feature group.
    row_indices
        The index in the user's X of each row.
    dropped_row_count
        The number of rows of X in which a variable is missing.
    notes
        Messages for the result's summary.
    subjects
        A subject code for each row. The codes are consecutive integers from 0.
    kinship
        A NumPy or CSR array aligned with the rows, True to estimate one, False, or None if unset.
    default_covariate_names
        The keys of `covariates` that come from `Dataset.adjustments`, not from an argument.
    default_covariate_notes
        The entry of `notes` for each of `Dataset.adjustments`, by name.
    repeated_id_names
        The IDs that repeat among the rows, and that no argument refers to.
    counts
        If the values are counts, their table. `data` may then hold transformed values.
    counts_argument
        The option `counts` as it was passed.
    by_name
        The key of `covariates` whose interaction with each column is tested, if there is one.
    """

    data: Dataset
    responses: Mapping[str, Array]
    event: Floats | None
    covariates: Mapping[str, Array]
    groups: Mapping[str, Indices] | None
    row_indices: Indices
    dropped_row_count: int
    notes: Sequence[str]
    subjects: Indices | None = None
    kinship: Any = None
    default_covariate_names: tuple[str, ...] = ()
    default_covariate_notes: Mapping[str, str] = field(default_factory=dict)
    repeated_id_names: tuple[str, ...] = ()
    counts: CountTable | None = None
    counts_argument: bool | None = None
    by_name: str | None = None

    @property
    def family_codes(self) -> Indices | None:
        """Codes like `subjects`, if PLINK's family IDs repeat and are not all equal."""
        return self.data.family_codes

    @property
    def has_kinship(self) -> bool:
        """Whether a mixed model is requested."""
        return self.kinship is not None and self.kinship is not False

    def select_rows(self, row_indices: Indices) -> Inputs:
        """Return the inputs restricted to `row_indices`, in that order."""
        subjects = self.subjects
        if subjects is not None:
            _, subjects = encode_labels(subjects[row_indices])
        kinship = self.kinship
        if not isinstance(kinship, bool | None):
            kinship = kinship[np.ix_(row_indices, row_indices)]
        return replace(
            self,
            data=self.data.select_rows(row_indices),
            responses=_select_rows(self.responses, row_indices),
            event=None if self.event is None else self.event[row_indices],
            covariates=_select_rows(self.covariates, row_indices),
            row_indices=self.row_indices[row_indices],
            subjects=subjects,
            kinship=kinship,
            counts=self.counts and self.counts.select_rows(row_indices),
        )

    def drop_default_covariate(self, name: str) -> Inputs:
        """Return the inputs without the covariate `name` and its note, unless it was passed."""
        covariates = dict(self.covariates)
        if name in self.default_covariate_names:
            del covariates[name]
        return replace(
            self,
            covariates=covariates,
            default_covariate_names=tuple(
                other for other in self.default_covariate_names if other != name
            ),
            notes=[note for note in self.notes if note != self.default_covariate_notes.get(name)],
        )

    def check_no_infinite_columns(self, column_indices: Indices) -> None:
        """Raise an error for the first of `column_indices`, which all contain an infinity."""
        if len(column_indices):
            values = self.data.source.take(column_indices[:1])[:, 0]
            self.check_not_infinite(self.data.get_column_name(column_indices[0]), values)

    def check_not_infinite(self, name: str, values: Array) -> None:
        """Raise an error that locates the first infinity in the column or variable `name`."""
        row_index = _find_first_infinity(values)
        if row_index is not None:
            raise _create_infinity_error(name, self.format_row_location(row_index))

    def format_row_location(self, row_index: int) -> str:
        """Name a row for an error message, by its ID or by its index in the user's X."""
        if self.data.sample_ids is not None:
            return f"the row {self.data.sample_ids[row_index]!r}"
        origin = 1 if self.data.paths else 0  # The rows of a file are numbered from 1.
        return f"row {self.row_indices[row_index] + origin} (counting from {origin})"


@dataclass(frozen=True)
class _ResponseVariables:
    """The validated `y` and `event` on all rows of X. The default instance is no response."""

    responses: Mapping[str, Array] = field(default_factory=dict)
    event: Floats | None = None
    event_name: str = ""
    notes: Sequence[str] = ()


def validate_inputs(
    X: Any,
    y: Any,
    event: Any = None,
    covariates: Any = None,
    feature_groups: Any = None,
    subjects: Any = None,
    kinship: Any = None,
    by: Any = None,
) -> Inputs:
    """Validate the data arguments of a screen, and drop the rows in which a variable is missing."""
    data = _convert_predictors(X)
    y, event = split_records(data.default_target if y is None else y, event)
    event, event_label = split_event_label(event, chain(data.variables, data.names or ()))
    arguments = {"y": y, "event": event, "covariates": covariates, "subjects": subjects, "by": by}
    arguments = {role: expand_names(argument, data) for role, argument in arguments.items()}
    response = _validate_response(arguments["y"], arguments["event"], event_label, data)
    roles = assign_roles(arguments, data.shape[0])
    # Only a response that is stored beside the columns can have its event indicator among them.
    is_stored_response = data is X or "y" in roles.values()
    if response.event is None and is_stored_response:
        check_no_undeclared_event(data, response.responses, roles)
    inputs = _build_inputs(X, data, arguments, response, feature_groups, kinship)
    if inputs.event is not None:
        check_nonnegative_times(inputs.responses)
    check_variable_sentinels(data, inputs.responses)
    return inputs


def validate_predictors(
    X: Any,
    *,
    covariates: Any = None,
    subjects: Any = None,
    response_names: Sequence[str] = (),
) -> Inputs:
    """Validate X with its covariates and subjects, without a response.

    `response_names` are columns or variables of X that the caller uses as responses. They are not
    read, not scored, and not allowed in another role. The other parameters are as in `screen`.
    """
    data = _convert_predictors(X)
    arguments = {
        "y": tuple(response_names),
        "covariates": expand_names(covariates, data),
        "subjects": expand_names(subjects, data),
    }
    return _build_inputs(X, data, arguments, _ResponseVariables(), None, None)


def _convert_predictors(X: Any) -> Dataset:
    data = to_dataset(X)
    row_count = data.shape[0]
    if row_count < MIN_ROW_COUNT:
        raise InputError(f"X has {row_count} rows, and screening needs at least {MIN_ROW_COUNT}")
    return data


def _validate_response(
    y: Any, event: Any, event_label: str | None, data: Dataset
) -> _ResponseVariables:
    responses = resolve_variables(y, "y", data)
    event_variables = resolve_variables(event, "event", data)
    if not responses:
        raise InputError("`y` is needed: pass the response's values or its column name")
    if len(responses) > 1:  # Multiple responses are numeric, never classes.
        responses = {name: convert_binary_labels(values) for name, values in responses.items()}
    if not event_variables:
        return _ResponseVariables(responses)
    is_column = bool(get_referenced_names(event, data.shape[0]))
    event_indicator, notes = encode_event(event_variables, event_label, is_column)
    check_censored_times_present(responses, event_indicator)
    return _ResponseVariables(responses, event_indicator, next(iter(event_variables)), notes)


def _validate_subjects(subjects: Any, data: Dataset) -> dict[str, Array]:
    """Return the subject IDs by their variable name: at most one entry."""
    variables = resolve_variables(subjects, "subjects", data)
    if len(variables) > 1:
        raise InputError("`subjects` must be one column")
    for name, ids in variables.items():
        if ids.dtype == object:
            continue
        if data.paths and get_referenced_names(subjects, len(ids)) and (ids % 1 > 0).any():
            raise InputError(
                f"`subjects` {name!r} was read as decimal numbers, which merges labels such as "
                "1.1 and 1.10; name it in `categorical`"
            )
        if (np.abs(ids) >= _MAX_EXACT_INTEGER).any():
            raise InputError(
                "`subjects` contains numbers that float64 cannot represent exactly; "
                "pass the IDs as text"
            )
    return variables


def _validate_covariates(covariates: Any, data: Dataset) -> dict[str, Array]:
    """Return the covariates by name. Each takes at least one term of the null model."""
    variables = resolve_variables(covariates, "covariates", data)
    row_count = data.shape[0]
    if len(variables) >= row_count:
        raise InputError(
            f"there are {len(variables):,} `covariates`, which leaves too few of the "
            f"{row_count:,} rows to screen on; {COVARIATE_TERMS.remedy}"
        )
    COVARIATE_TERMS.check(len(variables), "`covariates`")
    return variables


def _add_by_variable(by: Any, data: Dataset, covariates: dict[str, Array]) -> str | None:
    """Add the variable `by` to `covariates`, and return its name there."""
    variables = resolve_variables(by, "by", data)
    if not variables:
        return None
    if len(variables) > 1:
        raise InputError(f"`by` must be one variable, not {len(variables)}; screen each in turn")
    ((name, values),) = variables.items()
    if not np.array_equal(to_labels(covariates.setdefault(name, values)), to_labels(values)):
        raise InputError(f"`by` and one of `covariates` are both named {name!r}, but differ")
    return name


def _build_inputs(
    X: Any,
    data: Dataset,
    arguments: Mapping[str, Any],
    response: _ResponseVariables,
    feature_groups: Any,
    kinship: Any,
) -> Inputs:
    """Validate everything but the response, and restrict all of it to the complete rows.

    Parameters
    ----------
    X, data
        The user's X, which may have a pandas index, and its conversion.
    arguments
        The per-sample arguments by role, after `expand_names`.
    response
        The response, if there is one.
    feature_groups, kinship
        As in `screen`.
    """
    row_count, column_count = data.shape
    covariates = _validate_covariates(arguments["covariates"], data)
    by_name = _add_by_variable(arguments.get("by"), data, covariates)
    subject_variables = _validate_subjects(arguments["subjects"], data)
    row_labels = check_alignment({"X": X if data.sample_ids is None else data, **arguments})
    roles = assign_roles(arguments, row_count)
    unscored_indices = [
        data.find_column_index(name) for name in roles if name not in data.variables
    ]
    if len(unscored_indices) == column_count:
        raise InputError("X has no columns to score")

    groups = None
    notes: list[str] = []
    if feature_groups is not None:
        scored_indices = np.delete(np.arange(column_count), unscored_indices)
        groups, notes = resolve_feature_groups(feature_groups, data, scored_indices)
    assigned_names = set(roles)
    # Responses that are only named, not read, have no part in notes or default covariates.
    roles = {name: role for name, role in roles.items() if role != "y" or response.responses}
    notes += data.get_variable_notes(roles, response.responses)
    notes += response.notes

    default_covariates, covariate_notes = select_default_covariates(data, response.responses, roles)
    notes += covariate_notes.values()
    for name, values in default_covariates.items():
        if name in roles or name not in covariates:
            covariates[name] = values

    event_variables = {} if response.event is None else {response.event_name: response.event}
    variable_sets = [response.responses, event_variables, covariates, subject_variables]
    complete_rows = _find_complete_rows(variable_sets, row_count)
    inputs = Inputs(
        mask_id_columns(data.drop_columns(unscored_indices)),
        response.responses,
        response.event,
        covariates,
        groups,
        row_indices=np.arange(row_count),
        dropped_row_count=row_count - len(complete_rows),
        notes=notes,
        subjects=next((encode_labels(ids)[1] for ids in subject_variables.values()), None),
        default_covariate_names=tuple(name for name in default_covariates if name not in roles),
        default_covariate_notes=covariate_notes,
        repeated_id_names=find_repeated_ids(data, complete_rows, assigned_names),
        by_name=by_name,
    )
    if inputs.dropped_row_count:
        inputs = inputs.select_rows(complete_rows)
    for name, values in chain(inputs.responses.items(), inputs.covariates.items()):
        inputs.check_not_infinite(name, values)
    check_variable_sentinels(data, inputs.covariates)
    return replace(inputs, kinship=validate_kinship(kinship, data, row_labels, complete_rows))


def validate_variables(**arguments: Any) -> list[dict[str, Array]]:
    """Validate the arguments of a dependence measure, and keep their complete rows.

    Each argument is returned as its columns by name: float arrays, or object arrays of labels.
    """
    variable_sets = [convert_to_variables(argument, role) for role, argument in arguments.items()]
    row_counts = [len(next(iter(variables.values()))) for variables in variable_sets]
    if len(set(row_counts)) > 1:
        counts_by_role = zip(arguments, row_counts, strict=True)
        description = ", ".join(f"{role} has {count:,}" for role, count in counts_by_role)
        raise InputError(f"the numbers of rows differ: {description}")
    check_alignment(arguments)
    complete_rows = _find_complete_rows(variable_sets, row_counts[0])
    variable_sets = [_select_rows(variables, complete_rows) for variables in variable_sets]
    for name, values in chain.from_iterable(map(dict.items, variable_sets)):
        row_index = _find_first_infinity(values)
        if row_index is not None:
            raise _create_infinity_error(name, f"row {complete_rows[row_index]} (counting from 0)")
    return variable_sets


def stack_variables(variables: Mapping[str, Array]) -> Floats:
    """Stack complete variables as the columns of a matrix, with labels as indicator columns."""

    def to_numeric(name: str, values: Array) -> Array:
        if values.dtype != object:
            return values
        labels, codes = encode_labels(values)
        INDICATOR_LABELS.check(len(labels), repr(name))
        return encode_indicators(codes, len(labels))

    return np.column_stack([to_numeric(name, values) for name, values in variables.items()])


def _select_rows(variables: Mapping[str, Array], row_indices: Indices) -> dict[str, Array]:
    return {name: values[row_indices] for name, values in variables.items()}


def _find_complete_rows(variable_sets: Sequence[Mapping[str, Array]], row_count: int) -> Indices:
    """Return the indices of the rows in which no variable is missing."""
    is_complete = np.full(row_count, True)
    for variables in variable_sets:
        for values in variables.values():
            is_complete &= ~is_missing(values)
    complete_rows = np.flatnonzero(is_complete)
    if len(complete_rows) < MIN_ROW_COUNT:
        names = format_names(list(chain.from_iterable(variable_sets)))
        raise InputError(
            f"only {len(complete_rows)} rows have a value for {names}, and at least "
            f"{MIN_ROW_COUNT} complete rows are needed"
        )
    return complete_rows


def _find_first_infinity(values: Array) -> int | None:
    if values.dtype == object:
        return None
    is_infinite = np.isinf(values)
    return int(is_infinite.argmax()) if is_infinite.any() else None


def _create_infinity_error(name: str, row_location: str) -> InputError:
    return InputError(
        f"{name!r} is infinite in {row_location}; replace it with a finite or a missing value"
    )
