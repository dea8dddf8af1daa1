"""Parse dates and durations in text as numbers of days."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial

import numpy as np

from mdcscreen.data.variables import to_days
from mdcscreen.numerics.arrays import Floats

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_PATTERN = re.compile(
    r"(?P<date>\d{4}([-/.])\d\d?\2\d\d?"
    r"|\d\d?([-/.])\d\d?\3(?:\d\d){1,2}"
    rf"|\d\d?[- ]{_MONTH}[- ](?:\d\d){{1,2}}"
    rf"|{_MONTH} \d\d?,? \d{{4}})"
    r"(?:[T ](?P<time>\d\d?:.*))?",
    re.IGNORECASE,
)
_DURATION_PATTERN = re.compile(r"(?:(-?[\d.]+) days?,? ?\+?)?(?:(\d+):(\d\d):(\d\d(?:\.\d+)?))?")
# `strptime` formats, after all separators are replaced by spaces.
_DATE_FORMATS = ["%Y %m %d", "%y %m %d"] + [
    f"{day_and_month} {year}"
    for day_and_month in ("%d %m", "%m %d", "%d %b", "%d %B", "%b %d", "%B %d")
    for year in ("%Y", "%y")
]
# Indexed by the number of colons, plus 2 for a 12-hour clock.
_TIME_FORMATS = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]
# A format is tried on about this many values before it is applied to a whole column.
_PROBE_COUNT = 5
_SECONDS_PER_DAY = 86_400


def parse_days(texts: Sequence[str]) -> list[Floats]:
    """Return the interpretations of `texts` as days that leave the fewest values unparsed (NaN).

    The list is empty if most texts are not dates or durations. It has several entries if the order
    of day and month is ambiguous.
    """
    probes = texts[:: max(len(texts) // _PROBE_COUNT, 1)]
    match_count = sum(
        bool(_DATE_PATTERN.fullmatch(text) or _DURATION_PATTERN.fullmatch(text)) for text in probes
    )
    if 2 * match_count <= len(probes):
        return []
    unambiguous_parsers: list[Callable[[str], float]] = [_parse_iso_date, _parse_duration]
    format_parsers: list[Callable[[str], float]] = [
        partial(_parse_date, date_format) for date_format in _DATE_FORMATS
    ]
    candidates = []
    for parser in unambiguous_parsers + format_parsers:
        if 2 * _count_unparsed(_apply_parser(parser, probes)) >= len(probes):
            continue
        days = _apply_parser(parser, texts)
        if parser in unambiguous_parsers and not _count_unparsed(days):
            return [days]
        candidates.append(days)
    min_unparsed_count = min(map(_count_unparsed, candidates), default=0)
    best = [days for days in candidates if _count_unparsed(days) == min_unparsed_count]
    return best[:1] + [days for days in best if not np.array_equal(days, best[0], equal_nan=True)]


def find_two_digit_year(texts: Sequence[str]) -> str | None:
    """Return the first date among `texts` that lacks a century, or None."""
    matches = filter(None, map(_DATE_PATTERN.fullmatch, texts))
    return next((match[0] for match in matches if not re.search(r"\d{4}", match["date"])), None)


def _apply_parser(parser: Callable[[str], float], texts: Sequence[str]) -> Floats:
    days = np.full(len(texts), np.nan)
    for index, text in enumerate(texts):
        with suppress(ValueError):
            days[index] = parser(text)
    return days


def _count_unparsed(days: Floats) -> int:
    return int(np.isnan(days).sum())


def _parse_iso_date(text: str) -> float:
    return to_days(datetime.fromisoformat(text))


def _parse_duration(text: str) -> float:
    if not (match := _DURATION_PATTERN.fullmatch(text)):
        raise ValueError(text)
    days, hours, minutes, seconds = map(float, match.groups("0"))
    return days + (3600 * hours + 60 * minutes + seconds) / _SECONDS_PER_DAY


def _parse_date(date_format: str, text: str) -> float:
    if not (match := _DATE_PATTERN.fullmatch(text)):
        raise ValueError(text)
    date_text = re.sub("[-/., ]+", " ", match["date"])
    time_text = match["time"] or ""
    is_12_hour = time_text.upper().endswith("M")
    time_format = _TIME_FORMATS[min(time_text.count(":"), 2) + 2 * is_12_hour]
    return to_days(datetime.strptime(f"{date_text} {time_text}".strip(), date_format + time_format))
