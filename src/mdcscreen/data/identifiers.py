"""Identifiers: the column names that denote them, and the ways that programs rewrite them."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import NamedTuple

from mdcscreen.data.variables import format_label

type SampleKey = str | tuple[str, ...]  # an ID, or PLINK's ID fields

_SUBJECT_WORDS = "subject|patient|participant"
_OTHER_SUBJECT_WORDS = "donor|person|individual|animal|mouse|subj|usubj|pat|pt"
_ID_WORDS = r"(id|names?|number|no\.?|nr\.?)"
# Names that say that the column is an ID.
_EXPLICIT_ID_NAME = re.compile(
    r"(?i:(.*[_. -])?(uu)?id\.?|[fie]id|id_ref"
    rf"|({_SUBJECT_WORDS}|sample|row|obs|case|record)[_. ]?{_ID_WORDS}"
    rf"|({_OTHER_SUBJECT_WORDS})id)"
    r"|.*[a-z]I[Dd]"
)
# Names of either an ID or a factor: "patient" may be yes or no, and "sample" a tissue.
_AMBIGUOUS_ID_NAME = re.compile(rf"{_SUBJECT_WORDS}|sample|barcode|accession", re.IGNORECASE)
# Under an ambiguous name, fewer distinct values than this are a factor. The value is a heuristic.
_MIN_AMBIGUOUS_ID_COUNT = 5
_SUBJECT_ID_NAME = re.compile(
    rf"({_SUBJECT_WORDS}|{_OTHER_SUBJECT_WORDS})[_. ]?{_ID_WORDS}?", re.IGNORECASE
)

# Excel writes a number of 12 or more digits with an exponent, and keeps at most 15 digits.
_MIN_ROUNDED_DIGITS = 12
_ROUNDED_DIGIT_COUNTS = (2, 3, 4, 5, 6, 15)
_SCIENTIFIC_NUMBER = re.compile(r"\d(\.\d{1,20})?e\+?\d\d?", re.IGNORECASE)
_FIELD_SEPARATOR = re.compile(r"[\W_]")
_MAX_INSPECTED_IDS = 10_000  # on each side, which bounds the time for a biobank


def is_id_name(name: str) -> bool:
    """Return whether a column called `name` is likely to contain row identifiers."""
    return bool(_EXPLICIT_ID_NAME.fullmatch(name) or _AMBIGUOUS_ID_NAME.fullmatch(name))


def is_named_id(name: str, distinct_count: int) -> bool:
    """Return whether `distinct_count` labels or integers under `name` are IDs, even if repeated."""
    if _AMBIGUOUS_ID_NAME.fullmatch(name):
        return distinct_count >= _MIN_AMBIGUOUS_ID_COUNT
    return is_id_name(name)


def is_subject_id_name(name: str) -> bool:
    """Return whether `name` is that of the ID of a person or an animal, such as patient_id."""
    return is_id_name(name) and _SUBJECT_ID_NAME.fullmatch(name) is not None


class IdRewriting(NamedTuple):
    """A known change to IDs. `list_forms` returns what an ID may become, or may have been."""

    description: str
    list_forms: Callable[[str], list[str]]


def _list_r_names(id_: str) -> list[str]:
    """Apply R's `make.names`, which `read.table` applies to a header."""
    prefix = "" if re.match(r"[^\W\d_]|\.(?!\d)", id_) else "X"
    return [prefix + re.sub(r"[^\w.]", ".", id_)]


def _list_unpadded_forms(id_: str) -> list[str]:
    return [re.sub(r"(?<![\d.])0+(?=\d)", "", id_)]


def _list_numeric_forms(id_: str) -> list[str]:
    """Write an integer as pandas and R write a float, and as a spreadsheet rounds a long one."""
    if _SCIENTIFIC_NUMBER.fullmatch(id_):
        return [format_label(float(id_))]
    if not id_.isdecimal():
        return []
    forms = [f"{id_}.0"]
    if len(id_) >= _MIN_ROUNDED_DIGITS:
        rounded = [f"{float(id_):.{digit_count - 1}E}" for digit_count in _ROUNDED_DIGIT_COUNTS]
        forms += [*rounded, *(format_label(float(text)) for text in rounded)]
    return forms


def _list_simplified_forms(id_: str) -> list[str]:
    unpunctuated = _FIELD_SEPARATOR.sub("", id_)
    separated = [_FIELD_SEPARATOR.sub(separator, id_) for separator in "-_"]
    return [id_.lower(), id_.upper(), unpunctuated, *separated]


def _list_beginnings(id_: str) -> list[str]:
    return [id_[: separator.start()] for separator in _FIELD_SEPARATOR.finditer(id_)]


def _list_endings(id_: str) -> list[str]:
    endings = [id_[separator.end() :] for separator in _FIELD_SEPARATOR.finditer(id_)]
    return [*endings, re.sub(r"^[^\W\d_]+(?=\d)", "", id_)]


# Each description is completed by "{rewritten} ... {original}".
ID_REWRITINGS = (
    IdRewriting("is R's column name for", _list_r_names),
    IdRewriting("lacks the leading zeros of", _list_unpadded_forms),
    IdRewriting("is another numeric notation of", _list_numeric_forms),
    IdRewriting("differs only in letter case or punctuation from", _list_simplified_forms),
    IdRewriting("is only the beginning of", _list_beginnings),
    IdRewriting("lacks the prefix of", _list_endings),
)


def format_key(key: SampleKey) -> str:
    """Return a sample's ID as one string."""
    return key if isinstance(key, str) else " ".join(key)


def _rewrite_key(key: SampleKey, rewriting: IdRewriting) -> Iterable[SampleKey]:
    """Return the forms of `key`, in which any of its fields may be rewritten."""
    if isinstance(key, str):
        return rewriting.list_forms(key)
    return product(*({field, *rewriting.list_forms(field)} for field in key))


def describe_rewritten_id(
    unmatched_ids: tuple[Sequence[SampleKey], Sequence[SampleKey]], source_names: tuple[str, str]
) -> str:
    """Describe one pair of IDs, one from each source, that differ by a rewriting, or return ""."""
    for rewriting, (original_side, rewritten_side) in product(ID_REWRITINGS, ((0, 1), (1, 0))):
        rewritten_ids = set(unmatched_ids[rewritten_side]) - {""}
        for original_id in unmatched_ids[original_side][:_MAX_INSPECTED_IDS]:
            if matches := rewritten_ids.intersection(_rewrite_key(original_id, rewriting)):
                return (
                    f"{format_key(max(matches))!r} in {source_names[rewritten_side]} "
                    f"{rewriting.description} {format_key(original_id)!r} in "
                    f"{source_names[original_side]}"
                )
    return ""
