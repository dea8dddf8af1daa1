"""Detection of measurements stored as text, which as labels would silently score as noise."""

import re
from collections.abc import Sequence

from mdcscreen.data.identifiers import is_id_name

_NUMBER = r"[-+−(']?[$€£¥]?[-−\s]?\d[\d,.'’\s]*(?:[eE][-+]?\d+)?"
# 12%, $5, (1,234.50), but not the date 1.2.2024
_FORMATTED_NUMBER = re.compile(rf"(?!.*\.\d\d?\.){_NUMBER}[%$€£¥]?[-)]?")
# <0.5, 12.4 mg, 80kg, 5.1 ± 0.2
_QUALIFIED_NUMBER = re.compile(
    rf"(?P<limit>[<>≤≥~=]*)\s*(?P<number>{_NUMBER})(?P<unit>(?:[^\W\d_]|[°%*±]).{{0,11}})?"
)
# Up to this many distinct values, such as 10 mg and 20 mg, are taken as the levels of a factor,
# unless they are nearly as many as the rows. Both limits are heuristics.
_MAX_LEVEL_COUNT = 10
_MAX_LEVEL_FRACTION = 0.9


def is_number(text: str) -> bool:
    """Return whether `text` is a plain number. Unlike `float`, this rejects the label 1_3."""
    try:
        float(text.replace("_", "x"))
    except ValueError:
        return False
    return True


def are_formatted_numbers(labels: Sequence[str], name: str, row_count: int) -> bool:
    """Return whether the distinct `labels` of column `name` have a format, a limit or a unit."""
    if all(map(_FORMATTED_NUMBER.fullmatch, labels)):
        return bool(labels)
    min_label_count = min(_MAX_LEVEL_COUNT + 1, _MAX_LEVEL_FRACTION * row_count)
    if is_id_name(name) or len(labels) < min_label_count:
        return False
    matches = list(filter(None, map(_QUALIFIED_NUMBER.fullmatch, labels)))
    units = {match["unit"] for match in matches}
    if len(units) != 1 or None in units:
        # Integers with several suffixes, such as 12T and 12N, are names.
        matches = [
            match
            for match in matches
            if match["limit"] or (match["unit"] and not match["number"].isdigit())
        ]
    return 2 * len(matches) > len(labels)


def find_numeric_text_error(labels: Sequence[str], name: str, row_count: int) -> str:
    """Return why the distinct `labels` of the text column `name` are not categories, or ""."""
    if is_id_name(name):
        return ""
    non_numbers = [label for label in labels if not is_number(label)]
    number_count = len(labels) - len(non_numbers)
    is_mostly_numbers = number_count > max(_MAX_LEVEL_COUNT, len(labels) / 2)
    if not non_numbers:
        is_continuous = is_mostly_numbers and len(labels) > row_count / 2
        return f"the column {name!r} contains numbers as text" if is_continuous else ""
    if is_mostly_numbers or are_formatted_numbers(non_numbers, name, row_count):
        return f"{non_numbers[0]!r} in {name!r} is not a plain number"
    return ""
