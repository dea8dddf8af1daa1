"""The table of options that exclude each other, and the errors that report a conflict.

Every entry point checks this table before it fits anything. A conflict is either between two
options (`CONFLICT_TABLE`) or between the method and an option that is not in its `capabilities`.
"""

from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from mdcscreen.errors import InputError
from mdcscreen.methods import METHODS, find_method
from mdcscreen.methods.capabilities import Capability


class Condition(Enum):
    """A property of the call or of the data that only `CONFLICT_TABLE` refers to."""

    EACH = auto()
    INTERACTIONS = auto()
    NO_INTERACTION_TEST = auto()
    INDEPENDENCE_NULL = auto()
    STABILITY = auto()
    SUMSTATS = auto()
    MANY_CLASSES = auto()
    NO_SLOPE_TESTS = auto()
    MULTI_PASS_METHOD = auto()
    SINGLE_PASS = auto()
    IN_MODEL = auto()
    WITHIN_SUBJECT_RESPONSE = auto()
    TOO_MANY_TARGETS = auto()
    ESTIMATED_SPARSE_KINSHIP = auto()
    TOO_MANY_ROWS_FOR_KINSHIP = auto()
    TOO_FEW_COLUMNS_FOR_KINSHIP = auto()
    TOO_MANY_ROWS_FOR_GROUP_DISTANCES = auto()


type Option = Capability | Condition
# The options of one call, each with the phrase that names it in a message.
type ActiveOptions = dict[Option, str]

# Options that are absent here are described with values from the data.
_DESCRIPTIONS: Mapping[Option, str] = {
    Capability.TAU: "`tau`",
    Capability.MULTIPLE_TAU: "several levels of `tau`",
    Capability.CLASSES: "class labels (`classes`)",
    Capability.MULTIPLE_RESPONSES: "several responses",
    Capability.EVENT: "`event`",
    Capability.COVARIATES: "`covariates`",
    Capability.FEATURE_GROUPS: "`feature_groups`",
    Capability.ITERATE: "`iterate`",
    Capability.NOISE_FLOOR: "a NoiseFloor cut-off",
    Capability.PVALUES: "`pvalues` or an FDR cut-off",
    Capability.MEAN_NULL: "`null` 'mean'",
    Capability.SUBJECTS: "`subjects`",
    Capability.KINSHIP: "`kinship`",
    Condition.IN_MODEL: "`keep` 'in_model'",
    Condition.EACH: "screen_each (--each)",
    Condition.INTERACTIONS: "screen_interactions (--interactions, --by)",
    Condition.INDEPENDENCE_NULL: "`null` 'independence'",
    Condition.STABILITY: "`stability`",
    Condition.SUMSTATS: "`sumstats`",
    Condition.MANY_CLASSES: "three or more classes",
    Condition.WITHIN_SUBJECT_RESPONSE: "a response that varies within `subjects` or families",
}


class ConflictRule(NamedTuple):
    """Two options that no method supports together, the reason, and what the user can do."""

    first: Option
    second: Option
    reason: str
    remedy: str


_USE_SCREEN = "call screen for one response at a time"
_USE_SUBJECTS = "use `subjects` instead of `kinship`"
_REDUCE_TARGETS = "merge some, or test each separately with screen_each (--each)"
_CUBIC_COST = "the cost of the null distribution is cubic in their number"
_SUMSTATS_REMEDIES: Mapping[Option, str] = {
    Condition.EACH: _USE_SCREEN,
    Condition.MANY_CLASSES: "compare two classes",
    Condition.NO_SLOPE_TESTS: "set `method` to 'mdc', 'sis' or 'omnibus'",
    Capability.MULTIPLE_RESPONSES: _USE_SCREEN,
    Capability.TAU: "omit `tau`",
    Capability.FEATURE_GROUPS: "omit `feature_groups`",
}
_ONE_MEAN = "it tests the mean, log odds or log hazard of one response"
_INDEPENDENT_ROWS = "its test assumes independent rows"
_TESTS_PAIRS = "it tests pairs of single columns in one pass"
_USE_UNRELATED_ROWS = "screen one row of each subject or family"
# The reason and the remedy for each option that `screen_interactions` refuses.
_INTERACTION_CONFLICTS: Mapping[Option, tuple[str, str]] = {
    Capability.TAU: (_ONE_MEAN, "omit `tau`"),
    Capability.MULTIPLE_RESPONSES: (_ONE_MEAN, "screen one response at a time"),
    Condition.MANY_CLASSES: (_ONE_MEAN, "compare two classes"),
    Condition.INDEPENDENCE_NULL: (_ONE_MEAN, "omit `null`"),
    Capability.SUBJECTS: (_INDEPENDENT_ROWS, _USE_UNRELATED_ROWS),
    Capability.KINSHIP: (_INDEPENDENT_ROWS, _USE_UNRELATED_ROWS),
    Capability.FEATURE_GROUPS: (_TESTS_PAIRS, "omit `feature_groups`"),
    Capability.ITERATE: (_TESTS_PAIRS, "omit `iterate`"),
    Condition.IN_MODEL: (_TESTS_PAIRS, "set `keep` to a count"),
    Condition.EACH: (_TESTS_PAIRS, "choose one of them"),
    Condition.STABILITY: (_TESTS_PAIRS, "omit `stability`"),
    Condition.SUMSTATS: ("the file has one effect per variant", "use `output`"),
    Capability.NOISE_FLOOR: ("a permutation would remove the main effects", "use an FDR cut-off"),
    Condition.NO_INTERACTION_TEST: (
        "it has a test of its own",
        "omit `method`, or set it to 'sis' for straight products only",
    ),
}

CONFLICT_TABLE = (
    *(
        ConflictRule(option, Condition.INTERACTIONS, *explanation)
        for option, explanation in _INTERACTION_CONFLICTS.items()
    ),
    # The kinds of response
    ConflictRule(
        Capability.CLASSES,
        Capability.EVENT,
        "a censored response must be a time",
        "give times as the response, or omit `event`",
    ),
    ConflictRule(
        Capability.CLASSES,
        Capability.TAU,
        "labels have no quantiles",
        "give a numeric response, or omit `tau`",
    ),
    ConflictRule(
        Capability.EVENT,
        Capability.TAU,
        "quantiles of censored times are not estimated",
        "omit `tau`",
    ),
    ConflictRule(
        Capability.CLASSES,
        Capability.MULTIPLE_RESPONSES,
        "only one response can define the classes",
        _USE_SCREEN,
    ),
    ConflictRule(
        Capability.EVENT,
        Capability.MULTIPLE_RESPONSES,
        "`event` describes the censoring of one response",
        _USE_SCREEN,
    ),
    # The null distribution
    ConflictRule(
        Capability.MEAN_NULL,
        Condition.WITHIN_SUBJECT_RESPONSE,
        "the test for such a response already allows unequal variances",
        "omit `null`",
    ),
    ConflictRule(Capability.PVALUES, Condition.TOO_MANY_TARGETS, _CUBIC_COST, _REDUCE_TARGETS),
    ConflictRule(
        Capability.FEATURE_GROUPS, Condition.TOO_MANY_TARGETS, _CUBIC_COST, _REDUCE_TARGETS
    ),
    ConflictRule(
        Capability.CATEGORICAL_COLUMNS, Condition.TOO_MANY_TARGETS, _CUBIC_COST, _REDUCE_TARGETS
    ),
    # Row limits
    ConflictRule(
        Capability.FEATURE_GROUPS,
        Condition.TOO_MANY_ROWS_FOR_GROUP_DISTANCES,
        "the distances between rows take quadratic time",
        "set `method` to 'sis', which takes linear time, or screen a sample of the rows",
    ),
    # The search
    ConflictRule(
        Condition.IN_MODEL,
        Condition.SINGLE_PASS,
        "only a search chooses a model",
        "call screen with `method` 'adaptive' or with `iterate`, or set `keep` to a count",
    ),
    ConflictRule(
        Capability.ITERATE,
        Capability.PVALUES,
        "later passes depend on the columns that earlier passes selected",
        "omit `iterate`, or select by count or threshold without p-values",
    ),
    ConflictRule(
        Capability.ITERATE,
        Capability.NOISE_FLOOR,
        "later passes depend on the columns that earlier passes selected",
        "omit `iterate`, or select by count or threshold",
    ),
    ConflictRule(
        Capability.ITERATE,
        Capability.FEATURE_GROUPS,
        "the search adds single columns to its model",
        "omit one of them",
    ),
    # kinship
    ConflictRule(
        Capability.KINSHIP,
        Capability.SUBJECTS,
        "both define the covariance of the rows",
        "omit one of them",
    ),
    ConflictRule(
        Capability.KINSHIP, Capability.TAU, "the mixed model describes the mean", _USE_SUBJECTS
    ),
    ConflictRule(
        Capability.KINSHIP,
        Capability.EVENT,
        "the mixed model does not describe censored times",
        _USE_SUBJECTS,
    ),
    ConflictRule(
        Capability.KINSHIP,
        Capability.MEAN_NULL,
        "the mixed model assumes that the residual variance does not depend on the column",
        "omit `null`",
    ),
    ConflictRule(
        Capability.KINSHIP,
        Capability.ITERATE,
        "the mixed model already tests each column given the others",
        "omit `iterate`",
    ),
    ConflictRule(
        Capability.KINSHIP,
        Capability.NOISE_FLOOR,
        "related rows cannot be permuted",
        "use an FDR cut-off",
    ),
    ConflictRule(
        Capability.KINSHIP,
        Capability.MULTIPLE_RESPONSES,
        "each response has its own variance components",
        "use screen_each (--each)",
    ),
    ConflictRule(
        Capability.KINSHIP,
        Condition.TOO_MANY_ROWS_FOR_KINSHIP,
        "a dense matrix needs n-by-n factorizations",
        "pass a sparse matrix, or use `subjects`",
    ),
    ConflictRule(
        Capability.KINSHIP,
        Condition.TOO_FEW_COLUMNS_FOR_KINSHIP,
        "a matrix estimated from so few columns would absorb their effects",
        "give a kinship matrix, or use `subjects`",
    ),
    # Summary statistics
    *(
        ConflictRule(Condition.SUMSTATS, option, "the file has one effect per variant", remedy)
        for option, remedy in _SUMSTATS_REMEDIES.items()
    ),
    # screen_each
    ConflictRule(
        Capability.EVENT,
        Condition.EACH,
        "`event` describes the censoring of one response",
        _USE_SCREEN,
    ),
    ConflictRule(
        Capability.FEATURE_GROUPS, Condition.EACH, "it scores single columns", _USE_SCREEN
    ),
    ConflictRule(Capability.ITERATE, Condition.EACH, "it scores in one pass", _USE_SCREEN),
    ConflictRule(Condition.MULTI_PASS_METHOD, Condition.EACH, "it scores in one pass", _USE_SCREEN),
    ConflictRule(Capability.NOISE_FLOOR, Condition.EACH, "it draws no permutations", _USE_SCREEN),
    ConflictRule(
        Condition.STABILITY,
        Condition.EACH,
        "stability selection resamples the screen of one response",
        _USE_SCREEN,
    ),
)


class OptionConflict(NamedTuple):
    """A rule of `CONFLICT_TABLE` that a call violates, with the descriptions of its options."""

    rule: ConflictRule
    first_description: str
    description: str  # of the second option

    def format_message(self) -> str:
        """Name both options, the reason and the remedy."""
        return (
            f"{self.first_description} cannot be used with {self.description}: "
            f"{self.rule.reason}; {self.rule.remedy}"
        )


class MethodConflict(NamedTuple):
    """A capability that a call needs and that `method` lacks."""

    method: str
    capability: Capability
    description: str

    def format_message(self) -> str:
        """Name the method, the option and the methods that support the option."""
        alternatives = ", ".join(
            repr(name) for name in METHODS if self.capability in find_method(name).capabilities
        )
        return (
            f"`method` {self.method!r} cannot be used with {self.description}; "
            f"set `method` to one of {alternatives}"
        )


type Conflict = OptionConflict | MethodConflict


class ConflictError(InputError):
    """An unsupported combination of options. Callers inspect `conflict`, not the message."""

    def __init__(self, conflict: Conflict) -> None:
        super().__init__(conflict)
        self.conflict = conflict

    def __str__(self) -> str:
        return self.conflict.format_message()


def describe_options(flags: Mapping[Option, object]) -> ActiveOptions:
    """Return the options whose value in `flags` is true, with their standard descriptions."""
    return {option: _DESCRIPTIONS[option] for option, is_active in flags.items() if is_active}


def find_conflict(options: ActiveOptions, method: str | None = None) -> Conflict | None:
    """Return the first conflict of `options` with `method`, if given, or else with each other."""
    if method is not None:
        capabilities = find_method(method).capabilities
        for capability in Capability:
            if capability in options and capability not in capabilities:
                return MethodConflict(method, capability, options[capability])
    for rule in CONFLICT_TABLE:
        if rule.first in options and rule.second in options:
            return OptionConflict(rule, options[rule.first], options[rule.second])
    return None


def check_conflicts(options: ActiveOptions, method: str | None = None) -> None:
    """Raise `ConflictError` if `find_conflict` finds a conflict."""
    if conflict := find_conflict(options, method):
        raise ConflictError(conflict)
