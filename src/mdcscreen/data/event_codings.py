"""The vocabulary of survival data: the labels of a status, and the names of its columns."""

import re
from collections.abc import Collection
from itertools import product

# Codings whose meaning depends on the column's name, each as (censored, observed) in lower case.
R_CODING = ("1", "2")
BINARY_CODINGS = (
    ("0", "1"),
    R_CODING,
    ("false", "true"),
    ("f", "t"),
    ("no", "yes"),
    ("n", "y"),
    ("control", "case"),
)

_EVENT_WORDS = (
    "dead|death|died|deceased|expired|event|observed|fail(ed|ure)|relapsed?|recurred|recurrence"
    "|progressed|progression|metastasis"
)
# Labels that state their meaning, after `normalize_text`. The value is whether it is the event.
_LABEL_PATTERNS = (
    (re.compile(rf"({_EVENT_WORDS})( (or )?({_EVENT_WORDS}))?|(un|not )censored"), True),
    (re.compile(r"alive|living|surviv(ed|or|ing)|(right )?censor(ed)?|lost to follow ?up"), False),
    (re.compile(rf"(no|not|non) ?({_EVENT_WORDS})|(disease|{_EVENT_WORDS}) ?free"), False),
)
_NUMBERED_LABEL = re.compile(r"(?P<code>[01]) ?[:=] ?(?P<text>.+)")  # cBioPortal's 1:DECEASED

# Under these names 1 may mean censored, as in CDISC's CNSR. It need not: some published data sets
# have a column "cens" in which 1 is the event.
_REVERSED_NAME = re.compile(
    r"(?<!un)(?<!not )(?<!non )(cens(or|\b)|cnsr)|alive|living|surviv(ed|or)|free$|\b(no|non) event"
)

_TIME_WORDS = "time|days|weeks|months|years"
_ENDPOINTS = ("os", "pfs", "dfs", "rfs", "dss", "efs", "dmfs", "pfi", "dfi")
# AVAL is CDISC's analysis value.
_TIME_NAME = re.compile(
    rf"(?!.*\bage\b).*(time\b|surv|follow ?up|\b({_TIME_WORDS}|duration|tte|aval)\b).*"
    rf"|({'|'.join(_ENDPOINTS)})({_TIME_WORDS})?"
)
_PREFIXED_TIME_NAME = re.compile(rf"(?P<prefix>.+?)[._ -]?({_TIME_WORDS})", re.IGNORECASE)
_MAX_ENDPOINT_LENGTH = 4  # letters in the abbreviation of a clinical end point: OS, PFS, DMFS

# Names of a status beside any response, and further ones beside a response named as a time.
GENERIC_STATUS_NAMES = ("event", "status", "censor", "censored")
_STATUS_WORDS = (
    *GENERIC_STATUS_NAMES,
    *("stat", "cens", "censoring", "cnsr", "dead", "death", "died", "deceased", "alive"),
    *("survived", "relapse", "recurrence", "progression", "failed", "failure", "churn", "churned"),
)
_STATUS_PREFIXES = (*_ENDPOINTS, "is", "fu", "vital", "surv", "survival", "death", "event", "right")
_STATUS_SUFFIXES = ("flag", "ind", "indicator", "observed", "status", "yn")
_SEPARATORS = ("", ".", "_", " ", "-")


def normalize_text(text: str) -> str:
    """Return the words of `text` in lower case, split at punctuation and in camelCase."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def interpret_label(label: str) -> bool | None:
    """Return whether `label` says that the event was observed, or None if it does not say."""
    numbered = _NUMBERED_LABEL.fullmatch(label)
    words = normalize_text(numbered["text"] if numbered else label)
    for pattern, is_event in _LABEL_PATTERNS:
        if pattern.fullmatch(words):
            return is_event
    return numbered["code"] == "1" if numbered else None


def find_binary_coding(labels: Collection[str]) -> tuple[str, str] | None:
    """Return the first of `BINARY_CODINGS` that includes all `labels`, in any letter case."""
    lower_case_labels = {label.lower() for label in labels}
    return next((coding for coding in BINARY_CODINGS if lower_case_labels <= set(coding)), None)


def is_reversed_name(name: str) -> bool:
    """Return whether 1 in a column called `name` may mean that the time is censored."""
    return _REVERSED_NAME.search(normalize_text(name)) is not None


def is_time_name(name: str) -> bool:
    """Return whether `name` is typical of a time to an event."""
    return _TIME_NAME.fullmatch(normalize_text(name)) is not None


def list_status_names(time_name: str) -> set[str]:
    """Return, in lower case, the usual names of the status that belongs to `time_name`."""
    names: set[str] = {*_STATUS_WORDS}
    prefixes: set[str] = {*_STATUS_PREFIXES}
    if match := _PREFIXED_TIME_NAME.fullmatch(time_name):
        prefix = match["prefix"].lower()
        prefixes.add(prefix)
        if len(prefix) <= _MAX_ENDPOINT_LENGTH:
            names.add(prefix)
    names.update(map("".join, product(prefixes, _SEPARATORS, _STATUS_WORDS)))
    names.update(map("".join, product(_STATUS_WORDS, _SEPARATORS, _STATUS_SUFFIXES)))
    return names
