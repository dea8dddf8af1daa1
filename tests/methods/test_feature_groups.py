"""Reading `feature_groups`. Their scores are tested with the null distributions."""

import numpy as np
import pandas as pd
import pytest

import mdcscreen as ms


@pytest.fixture
def table(rng):
    table = pd.DataFrame(rng.normal(size=(80, 6)), columns=list("abcdef"))
    table.insert(0, "y", table["c"] * table["d"] + table["c"])
    return table


def test_labels_names_and_indices_agree(table):
    expected = ms.screen(table, "y", feature_groups={"A": ["a", "b"], "B": ["c", "d"], "C": "e"})
    assert expected.selected_names[0] == "B"
    labels = ["A", "A", "B", "B", "C", None]
    for groups in labels, [None, *labels], {"A": [1, 2], "B": np.array([3, 4]), "C": 5}:
        result = ms.screen(table, "y", feature_groups=groups)
        assert result.names == ["A", "B", "C"]
        assert (result.scores == expected.scores).all()


def test_groups_may_overlap_and_name_absent_columns(table):
    groups = {"A": ["c", "d", "TP53"], "B": ["d", "c"], "C": ["BRCA1"], "D": ["a", "y"]}
    result = ms.screen(table, "y", feature_groups=groups)
    assert result.names == ["A", "B", "D"]
    assert result.scores[0] == result.scores[1] > result.scores[2]
    assert "not in the data: 2, such as 'TP53'" in str(result)
    assert "contain no column: 1" in str(result)


def test_a_constant_group_is_never_kept(table):
    result = ms.screen(table.assign(a=1, b=0.1), "y", feature_groups=list("AABBCC"), pvalues=True)
    assert (result.scores[0], result.pvalues[0]) == (0, 1)
    assert "A" not in result.selected_names


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (["A", "B"], "2 labels for 7 columns"),
        ({"A": [99]}, "contains column 99"),
        ({"A": ["x"]}, "no group"),
        ({"A": ["a", "site"]}, "cannot contain categorical columns.*'site'"),
        ({"A": ["a", "f"]}, "'f' is infinite in row 2"),
    ],
)
def test_invalid_groups_are_refused(table, groups, message):
    table["site"] = list("pqrs") * 20
    table.loc[2, "f"] = np.inf
    with pytest.raises(ms.InputError, match=message):
        ms.screen(table, "y", feature_groups=groups)


@pytest.mark.parametrize("adjusted", [False, True])
def test_a_group_score_does_not_depend_on_other_groups(rng, adjusted):
    X = rng.normal(size=(41, 120))
    y = rng.normal(size=41)
    X[:6, :4], X[:, 8:12], X[:, 13] = np.nan, 1, X[:, 12]
    groups = {
        str(group_index): range(4 * group_index, 4 * group_index + 4 - (group_index % 7 == 6))
        for group_index in range(30)
    }
    options = {"pvalues": True, "covariates": X[:, 50] + X[:, 90] if adjusted else None}
    repeated_groups = {
        f"{name}.{copy}": group for copy in range(12) for name, group in groups.items()
    }
    joint_result = ms.screen(X, y, feature_groups=repeated_groups, **options)
    for group_index, (name, group) in enumerate(groups.items()):
        single_result = ms.screen(X, y, feature_groups={name: group}, **options)
        assert (joint_result.scores[group_index::30] == single_result.scores).all()
        assert (joint_result.pvalues[group_index::30] == single_result.pvalues).all()
