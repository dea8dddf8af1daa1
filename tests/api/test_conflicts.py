"""Each pair of method and option works or is refused with both named, as the manual says."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mdcscreen as ms
from mdcscreen.api.conflicts import CONFLICT_TABLE, Condition, ConflictError, MethodConflict
from mdcscreen.methods import METHODS
from mdcscreen.methods.capabilities import Capability

_rng = np.random.default_rng(0)
X = pd.DataFrame(_rng.normal(size=(60, 6))).add_prefix("g")
Z = _rng.normal(size=60)
Y = np.exp(X["g2"].to_numpy() + 0.2 * Z)

# Each row of the table: the arguments that use it, and a pattern that its error message must match.
OPTIONS = {
    "`tau`": ({"tau": 0.5}, "`tau`"),
    "Several levels of `tau`": ({"tau": [0.3, 0.7]}, "`tau`"),
    "Classes": ({"y": np.digitize(Y, [0.6, 1.6]), "classes": True}, "class"),
    "Several responses": ({"y": np.c_[Y, np.exp(Z)]}, "several responses"),
    "`event`": ({"event": Z < 1}, "`event`"),
    "`covariates`": ({"covariates": Z}, "`covariates`"),
    "Categorical columns": ({"X": X.assign(site=list("abc") * 20)}, "categorical columns"),
    "`feature_groups`": ({"feature_groups": {"a": [0, 1], "g2": [2, 3]}}, "`feature_groups`"),
    "`iterate`": ({"iterate": True}, "`iterate`"),
    'P-values and `FDR`, `null="mean"`': (
        {"keep": ms.FDR(0.1), "null": "mean"},
        "`null`|`pvalues`",
    ),
    'P-values and `FDR`, `null="independence"`': (
        {"keep": ms.FDR(0.1), "null": "independence"},
        "`null`|`pvalues`",
    ),
    "`NoiseFloor`": ({"keep": ms.NoiseFloor(0.1), "rng": 0}, "NoiseFloor"),
}


def try_screen(method, *options):
    """Return the message of the refusal, or None if the true column came first."""
    arguments = {"X": X, "y": Y, "method": method, "tau": 0.5 if method == "qasis" else None}
    for option in options:
        arguments |= OPTIONS[option][0]
    try:
        result = ms.screen(**arguments)
    except ms.InputError as error:
        return str(error)
    assert result.names[result.ranking[0]] == "g2"
    return None


def test_the_manual_lists_the_supported_options():
    lines = [f"| | {' | '.join(f'`{method}`' for method in METHODS)} |"]
    lines.append("|---" * (len(METHODS) + 1) + "|")
    for option, (_, pattern) in OPTIONS.items():
        refusals = {method: try_screen(method, option) for method in METHODS}
        for method, message in refusals.items():
            assert message is None or (repr(method) in message and re.search(pattern, message))
        cells = ["" if refusal else "yes" for refusal in refusals.values()]
        lines.append(f"| {option} | {' | '.join(cells)} |")
    table = "\n".join(lines)
    assert table in (Path(__file__).parents[2] / "docs/choosing.md").read_text("utf-8"), table


@pytest.mark.parametrize("first", OPTIONS)
def test_two_options_work_together_or_are_both_named(first):
    for second in OPTIONS:
        if first < second and not OPTIONS[first][0].keys() & OPTIONS[second][0].keys():
            message = try_screen("mdc", first, second)
            assert message is None or all(
                re.search(OPTIONS[option][1], message) for option in (first, second)
            )


SUBJECTS = np.arange(60) // 6
LABELS = np.digitize(Y, [0.6, 1.6]).astype(str)
MANY_LEVELS = np.linspace(0.2, 0.8, 101)
# The arguments of `screen` that turn on each option of the conflict table.
ARGUMENTS = {
    Capability.TAU: {"tau": 0.5},
    Capability.CLASSES: {"classes": True},
    Capability.MULTIPLE_RESPONSES: {"y": np.c_[Y, np.exp(Z)]},
    Capability.EVENT: {"event": Z < 1},
    Capability.CATEGORICAL_COLUMNS: {"X": X.assign(site=list("abc") * 20)},
    Capability.FEATURE_GROUPS: {"feature_groups": list("aabbcc")},
    Capability.ITERATE: {"iterate": True},
    Capability.NOISE_FLOOR: {"keep": ms.NoiseFloor()},
    Capability.PVALUES: {"pvalues": True},
    Capability.MEAN_NULL: {"pvalues": True, "null": "mean"},
    Capability.SUBJECTS: {"subjects": SUBJECTS},
    Capability.KINSHIP: {"kinship": True},
    Condition.EACH: {},
    Condition.INTERACTIONS: {},
    Condition.MANY_CLASSES: {"y": LABELS},
    Condition.INDEPENDENCE_NULL: {"null": "independence"},
    Condition.NO_INTERACTION_TEST: {"method": "dc"},
    Condition.IN_MODEL: {"keep": "in_model"},
    Condition.SINGLE_PASS: {},
    Condition.TOO_MANY_ROWS_FOR_GROUP_DISTANCES: {
        "X": np.zeros((20_001, 6)),
        "y": np.arange(20_001),
    },
    Condition.MULTI_PASS_METHOD: {"method": "adaptive"},
    Condition.WITHIN_SUBJECT_RESPONSE: {"subjects": SUBJECTS},
    Condition.TOO_MANY_TARGETS: {"tau": MANY_LEVELS},
    Condition.TOO_MANY_ROWS_FOR_KINSHIP: {
        "X": np.zeros((2001, 1)),
        "y": (np.arange(2001) % 100).astype(str),  # 100 classes have a limit of 2,000 rows
        "kinship": np.eye(2001),
    },
    Condition.TOO_FEW_COLUMNS_FOR_KINSHIP: {},
}


@pytest.fixture
def forbid_fitting(monkeypatch):
    def fail(*args, **kwargs):
        pytest.fail("a null model was fitted before the conflict was reported")

    monkeypatch.setattr("mdcscreen.stats.null_model.response.Response.__init__", fail)


@pytest.mark.usefixtures("forbid_fitting")
@pytest.mark.parametrize(
    "rule",
    # Only the command line can combine two entry points, or has `sumstats`.
    [
        rule
        for rule in CONFLICT_TABLE
        if rule.first not in (Condition.STABILITY, Condition.SUMSTATS, Condition.EACH)
    ],
    ids=lambda rule: f"{rule.first.name}-{rule.second.name}",
)
def test_each_rule_is_reported_before_fitting(rule):
    arguments = {"X": X, "y": Y} | ARGUMENTS[rule.first] | ARGUMENTS[rule.second]
    functions = {Condition.EACH: ms.screen_each, Condition.INTERACTIONS: ms.screen_interactions}
    function = functions.get(rule.second, ms.screen)
    with pytest.raises(ConflictError) as error:
        function(arguments.pop("X"), arguments.pop("y"), **arguments)
    assert error.value.conflict.rule == rule
    assert str(error.value).endswith(rule.remedy)


@pytest.mark.usefixtures("forbid_fitting")
@pytest.mark.parametrize("function", [ms.screen, ms.screen_each, ms.compare, ms.stability])
@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (LABELS, {"tau": 0.5}, r"class labels \(`classes`\) cannot be used with `tau`"),
        (Y, {"subjects": SUBJECTS, "pvalues": True, "null": "mean"}, "varies within `subjects`"),
        (LABELS, {"subjects": SUBJECTS, "pvalues": True, "null": "mean"}, "varies within"),
        (Y, {"tau": MANY_LEVELS, "pvalues": True}, "101 targets"),
        (Y, {"kinship": True}, "`kinship` cannot be used with 6 columns"),
    ],
)
def test_every_entry_point_applies_the_table(function, y, options, message):
    with pytest.raises(ConflictError, match=message):
        function(X, y, **options)


def test_a_method_conflict_is_typed_and_picklable():
    with pytest.raises(ConflictError) as error:
        ms.screen(X, Y, method="dc", tau=0.5)
    restored = pickle.loads(pickle.dumps(error.value))
    assert restored.conflict == MethodConflict("dc", Capability.TAU, "`tau`")
    assert str(restored) == (
        "`method` 'dc' cannot be used with `tau`; set `method` to one of 'mdc', 'sis', 'qasis'"
    )
