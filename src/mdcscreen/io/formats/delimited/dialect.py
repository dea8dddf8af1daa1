"""Detect the delimiter and the decimal separator from the first lines of a table."""

import re
from collections import Counter
from collections.abc import Sequence

from mdcscreen.errors import InputError
from mdcscreen.io.conventions import PLINK_HEADER_PREFIXES
from mdcscreen.io.tables.header import NumberedRow

# In order of preference, because a comma or a space can also occur within a value.
_DELIMITERS = "\t;,| "
_QUOTED_PATTERN = re.compile(r'"[^"]*"')
_DECIMAL_PATTERN = re.compile(r"\s*[-+−]?\d*(?P<separator>[.,])\d+([eE][-+]?\d+)?\s*")
_POSSIBLE_THOUSANDS_PATTERN = re.compile(r"\s*[-+−]?[1-9]\d{0,2}[.,]\d{3}\s*")
_SMALL_INTEGER_PATTERN = re.compile(r"\s*[-+−]?\d{1,3}\s*")
# These bound the time of detection: it stops after this many unambiguous numbers, and it inspects
# only this many columns of a file without commas.
_MAX_INSPECTED_NUMBERS = 200
_MAX_INSPECTED_COLUMNS = 2000


def detect_delimiter(lines: Sequence[str]) -> str:
    """Return the delimiter that splits the most lines into the same number of fields."""
    unquoted_lines = _QUOTED_PATTERN.sub("q", "".join(lines)).split("\n")
    data_lines = [line for line in unquoted_lines if line.strip() and not line.startswith("#")]

    def count_consistent_lines(delimiter: str) -> int:
        histogram = Counter(
            len(line.split()) - 1 if delimiter == " " else line.count(delimiter)
            for line in data_lines or unquoted_lines
        )
        del histogram[0]
        # One line may have one field fewer, as R's header does.
        line_counts = (histogram[count] + min(histogram[count - 1], 1) for count in histogram)
        return max(line_counts, default=0)

    return max(_DELIMITERS, key=count_consistent_lines)


def normalize_plink_header(lines: list[str], delimiter: str) -> None:
    """Separate a PLINK header by tabs, in place, if the rows are. PLINK accepts any whitespace."""
    if delimiter != "\t":
        return
    prefixes = (*PLINK_HEADER_PREFIXES, "FID", "IID")
    tab_count = max((line.count("\t") for line in lines[-2:]), default=0)
    for index, line in enumerate(lines):
        fields = line.split() if line.startswith(prefixes) else []
        if fields and fields[0] in prefixes and line.count("\t") < tab_count == len(fields) - 1:
            lines[index] = "\t".join(fields) + "\n"


def has_decimal_commas(rows: Sequence[NumberedRow], delimiter: str) -> bool:
    """Decide by majority among the numbers whose separator cannot be a thousands separator."""
    has_commas = delimiter == ";" or any("," in "".join(fields) for _, fields in rows)
    separator_counts: Counter[str] = Counter()
    ambiguous_fields: dict[int, tuple[int, str]] = {}
    for line_number, fields in rows:
        for index, field in enumerate(fields if has_commas else fields[:_MAX_INSPECTED_COLUMNS]):
            if not (match := _DECIMAL_PATTERN.fullmatch(field)):
                continue
            if _POSSIBLE_THOUSANDS_PATTERN.fullmatch(field):
                ambiguous_fields.setdefault(index, (line_number, field))
            elif has_commas:
                separator_counts[match["separator"]] += 1
            else:
                return False
        if separator_counts.total() > _MAX_INSPECTED_NUMBERS:
            break
    if not separator_counts:
        _check_no_thousands_separator(rows, ambiguous_fields, delimiter)
    return separator_counts[","] > separator_counts["."]


def _check_no_thousands_separator(
    rows: Sequence[NumberedRow], ambiguous_fields: dict[int, tuple[int, str]], delimiter: str
) -> None:
    """Reject a number such as 1.104 in a semicolon-delimited file, or in a column with 609.

    Without such an integer, both interpretations of the column differ only by a factor of 1,000.
    `ambiguous_fields` maps a column index to the line number and text of its first such number.
    """
    for index, (line_number, field) in ambiguous_fields.items():
        column = (fields[index] for _, fields in rows if index < len(fields))
        if delimiter == ";" or (
            "." in field and any(map(_SMALL_INTEGER_PATTERN.fullmatch, column))
        ):
            raise InputError(
                f"line {line_number}: the separator in {field!r} may be a decimal or a thousands "
                "separator; save the file without thousands separators, or with another number "
                "of decimals"
            )
