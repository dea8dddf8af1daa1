"""The reference class: the option `reference`, and the level order of a categorical response."""

from collections.abc import Sequence
from typing import Any

from mdcscreen.data.inputs import Inputs
from mdcscreen.data.messages import format_names
from mdcscreen.data.numeric_text import is_number
from mdcscreen.data.variables import format_label, get_ordered_levels
from mdcscreen.errors import InputError


def find_reference_index(labels: Sequence[str], reference: object, response_name: str) -> int:
    """Return the index in `labels` of `reference`, matched as text or else as a number."""
    text = format_label(reference)
    if text in labels:
        return labels.index(text)
    for index, label in enumerate(labels):
        if is_number(text) and is_number(label) and float(text) == float(label):
            return index
    raise InputError(
        f"`reference` is {text!r}, but the classes of {response_name!r} are {format_names(labels)}"
    )


def get_response_levels(inputs: Inputs, y: Any) -> Sequence[str]:
    """Return the ordered levels of `y`, which is either a vector or names in `inputs.data`."""
    response_name = next(iter(inputs.responses))
    return get_ordered_levels(y) or inputs.data.ordered_levels.get(response_name, ())
