"""Which of two classes is the reference, and which is the event whose odds an effect describes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from mdcscreen.data.reference import find_reference_index
from mdcscreen.data.variables import format_label
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Floats
from mdcscreen.stats.null_model.fitted import FittedNullModel, is_two_valued
from mdcscreen.stats.null_model.response import Response

# Labels that denote the reference class even if they sort last, in lower case and without
# punctuation.
_REFERENCE_LABELS = {
    *("control", "controls", "ctrl", "healthy", "normal", "unaffected"),
    *("untreated", "unexposed", "uninfected", "unstimulated"),
    *("dmso", "mock", "placebo", "sham", "vehicle"),
    *("noncarrier", "unmutated", "wildtype", "wt"),
}


class Contrast(NamedTuple):
    """The two classes that a log odds ratio compares."""

    event: str
    reference: str


def get_contrast(response: Response) -> Contrast | None:
    """Return the contrast of two classes or of numbers with two values, and otherwise None."""
    labels = _get_binary_labels(response)
    if not labels:
        return None
    first, second = labels
    return Contrast(first, second) if is_contrast_reversed(response) else Contrast(second, first)


def is_contrast_reversed(response: Response) -> bool:
    """Return whether the reference is the second class, or the larger of two numbers."""
    if response.reference_index is not None:
        return response.reference_index == 1
    if len(response.labels) != 2:
        return False
    return re.sub(r"[\W_]", "", response.labels[1].casefold()) in _REFERENCE_LABELS


def orient_effects(response: Response, effect: Floats) -> Floats:
    """Convert effects on the second of two classes to effects on the event class."""
    return -effect if is_contrast_reversed(response) else effect


def assign_reference(
    null_model: FittedNullModel, reference: object, ordered_levels: Sequence[str] = ()
) -> FittedNullModel:
    """Return `null_model` with the reference class of its response set.

    Parameters
    ----------
    null_model
        The fit, which does not depend on the reference.
    reference
        The user's option: the label of a class, or None.
    ordered_levels
        The levels of the response, if it is an ordered categorical. The first one that occurs is
        the default reference.
    """
    response = null_model.response
    if reference is None and not ordered_levels:
        return null_model
    labels = _get_binary_labels(response)
    if reference is None:
        reference = next((level for level in ordered_levels if level in labels), None)
        if reference is None:
            return null_model
    elif len(response.labels) > 2:
        raise InputError(
            f"`reference` needs two classes, but {response.names[0]!r} has {len(response.labels)}; "
            "use screen_each (--each) to compare each of the others with the reference"
        )
    elif not labels:
        raise InputError(
            f"`reference` names a class, but {response.names[0]!r} is not screened as two classes"
        )
    reference_index = find_reference_index(labels, reference, response.names[0])
    return replace(null_model, response=replace(response, reference_index=reference_index))


def _get_binary_labels(response: Response) -> tuple[str, ...]:
    """Return the labels of the lower and the upper observed value, or () unless they are two."""
    if response.labels:
        return response.labels if len(response.labels) == 2 else ()
    y = response.observed[:, 0]
    is_single_mean = len(response.names) == 1 and not response.tau and response.event is None
    if is_single_mean and is_two_valued(y):
        return format_label(float(y.min())), format_label(float(y.max()))
    return ()
