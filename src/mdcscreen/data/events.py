"""Censored times: the encoding of `event`, and checks for times that would be misinterpreted."""

from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from mdcscreen.data.dataset import Dataset
from mdcscreen.data.event_codings import (
    GENERIC_STATUS_NAMES,
    R_CODING,
    find_binary_coding,
    interpret_label,
    is_reversed_name,
    is_time_name,
    list_status_names,
    normalize_text,
)
from mdcscreen.data.messages import format_names
from mdcscreen.data.variables import is_missing, to_labels
from mdcscreen.errors import InputError, create_unknown_name_error
from mdcscreen.numerics.arrays import Array, Floats

# A status has at most this many values, counting competing events and reasons for censoring.
# The value is a heuristic.
_MAX_STATUS_COUNT = 6


def split_records(y: Any, event: Any) -> tuple[Any, Any]:
    """Split scikit-survival's structured array into (time, event). Other `y` passes through."""
    field_names = y.dtype.names if isinstance(y, np.ndarray) else None
    if not field_names:
        return y, event
    is_boolean = {name: y.dtype[name].kind == "b" for name in field_names}
    if sorted(is_boolean.values()) != [False, True]:
        raise InputError("records in `y` must have two fields: a boolean event and a time")
    if event is not None:
        raise InputError("`y` contains records of an event and a time, so omit `event`")
    time_field, event_field = sorted(field_names, key=is_boolean.__getitem__)
    return y[time_field], y[event_field]


def split_event_label(event: Any, known_names: Iterable[str]) -> tuple[Any, str | None]:
    """Split "name=label" into the column's name and its label for an observed time."""
    if not isinstance(event, str) or "=" not in event or event in known_names:
        return event, None
    name, _, label = event.partition("=")
    return name.strip(), label.strip()


def encode_event(
    variables: Mapping[str, Array], event_label: str | None, is_column: bool
) -> tuple[Floats, list[str]]:
    """Return the event indicator (1 observed, 0 censored, NaN missing) and notes on its coding.

    Parameters
    ----------
    variables
        The status, under its name.
    event_label
        The value that marks an observed time, if the user gave it. All others are censored.
    is_column
        Whether `event` was a column's name, and not values.
    """
    if len(variables) > 1:
        raise InputError("`event` must be one column")
    ((name, values),) = variables.items()
    row_labels = to_labels(values)
    labels = sorted(set(row_labels) - {None})
    if event_label is None:
        event_labels = _infer_event_labels(name, labels, is_column)
    elif event_label in labels:
        event_labels = [event_label]
    else:
        raise create_unknown_name_error(f"value of {name!r}", event_label, labels)
    event = np.where(is_missing(row_labels), np.nan, np.isin(row_labels, event_labels))
    if not event_labels or (name == "event" and not is_column and labels[-1] in ("1", "True")):
        return event, []
    note = f"Took {format_names(event_labels)} in {name!r} as the event"
    if censored_labels := [label for label in labels if label not in event_labels]:
        note += f" and {format_names(censored_labels)} as censored"
    is_r_coding = event_label is None and tuple(labels) == R_CODING
    return event, [f"{note}, as R does." if is_r_coding else f"{note}."]


def _infer_event_labels(name: str, labels: list[str], is_column: bool) -> list[str]:
    """Return those of `labels` that mark an observed time. Raise an error if that is unclear."""
    coding = find_binary_coding(labels)
    if coding and not is_reversed_name(name):
        return [label for label in labels if label.lower() == coding[1]]
    meanings = list(map(interpret_label, labels))
    event_labels = [label for label, is_event in zip(labels, meanings, strict=True) if is_event]
    # Several kinds of event may be competing risks, of which only one is of interest.
    if None not in meanings and len(set(map(normalize_text, event_labels))) <= 1:
        return event_labels
    if coding:
        problem = f"the name {name!r} suggests that {labels[-1]} marks a censored time"
        example = labels[0]
    else:
        problem = f"{name!r} contains {format_names(labels)}, so the event is unclear"
        example = "VALUE"
    remedy = (
        f"give the value that marks an observed time, as in `event` '{name}={example}'"
        if is_column
        else "pass `event` as a NumPy array with 1 for an observed time and 0 for a censored one"
    )
    raise InputError(f"{problem}; {remedy}")


def check_censored_times_present(responses: Mapping[str, Array], event: Floats) -> None:
    """Raise an error if most censored times, but not most observed ones, are missing.

    Dropping those rows would leave only the samples that had the event.
    """
    for name, time in responses.items():
        is_censored_missing = is_missing(time[event == 0])
        is_observed_missing = is_missing(time[event == 1])
        missing_count = is_censored_missing.sum()
        censored_count = len(is_censored_missing)
        has_most_observed = 2 * is_observed_missing.sum() < len(is_observed_missing)
        if 2 * missing_count > censored_count and has_most_observed:
            raise InputError(
                f"{name!r} is missing in {missing_count:,} of the {censored_count:,} censored "
                "rows, which would all be dropped; give each the time of its last follow-up"
            )


def check_nonnegative_times(responses: Mapping[str, Array]) -> None:
    """Raise an error for a negative time, which is a missing-value code or a mistake."""
    for name, time in responses.items():
        if time.dtype != object and time.min() < 0:
            raise InputError(
                f"{name!r} contains the negative time {time.min():g}; "
                "correct it or mark it as missing"
            )


def check_no_undeclared_event(
    data: Dataset, responses: Mapping[str, Array], referenced_names: Container[str]
) -> None:
    """Raise an error if a column that no argument refers to looks like the status of the response.

    Examples are "status", "OS" beside the response "OS.time", and Dead and Alive beside "futime".
    """
    (response_name, time), *other_responses = responses.items()
    if other_responses or time.dtype == object or (time < 0).any():
        return
    for name, labels in _find_status_columns(data, response_name, referenced_names):
        if len(np.unique(time[~np.isnan(time)])) > 2:
            raise InputError(
                f"the {'/'.join(sorted(labels))} column {name!r} suggests that the response is "
                "a censored time; name it with `event`, or drop it with `exclude`"
            )


def _find_status_columns(
    data: Dataset, response_name: str, skipped_names: Container[str]
) -> Iterator[tuple[str, Collection[str]]]:
    """Yield the name and the distinct values of each possible status, the most probable first."""
    is_time = is_time_name(response_name)
    status_names = list_status_names(response_name) if is_time else set(GENERIC_STATUS_NAMES)
    # PLINK's columns are variants: numerous, and never events.
    column_names = () if data.full_ids else data.names or ()
    names = [name for name in (*data.variables, *column_names) if name.lower() in status_names]
    # Of several end points, prefer the one that shares the response's first word.
    first_word = normalize_text(response_name).split()[:1]
    names.sort(key=lambda name: normalize_text(name).split()[:1] != first_word)
    for name in names:
        if name in skipped_names:
            continue
        values = data.variables[name] if name in data.variables else data.variable(name)
        labels = set(to_labels(values)) - {None}
        if 1 < len(labels) <= _MAX_STATUS_COUNT and (is_time or find_binary_coding(labels)):
            yield name, labels
    if not is_time:
        return
    labels_by_name = {data.get_column_name(index): [*data.levels[index]] for index in data.levels}
    for name, values in data.variables.items():
        if values.dtype == object:
            labels_by_name[name] = list(set(values.tolist()) - {None})
    for name, texts in labels_by_name.items():
        is_candidate = name not in skipped_names and len(texts) <= _MAX_STATUS_COUNT
        # A number before the colon alone does not make a label a status: 0:FEMALE, 1:MALE.
        if is_candidate and {True, False} <= {interpret_label(t.split(":")[-1]) for t in texts}:
            yield name, texts
