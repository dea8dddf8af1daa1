import numpy as np
import pytest
from numpy.testing import assert_allclose

from mdcscreen.stats.credible_sets import SamplerSteps, find_credible_sets


def create_steps(probabilities):
    """Create steps in which no column is in another component."""
    probabilities = np.array(probabilities, float)
    return SamplerSteps(probabilities, np.full(probabilities.shape, False))


def find_sets(steps, r_squared=None, q=0.1):
    column_count = steps.probabilities.shape[2]
    r_squared = np.ones((column_count, column_count)) if r_squared is None else np.array(r_squared)
    credible_sets = find_credible_sets(steps, r_squared.__getitem__, q)
    return [(indices.tolist(), round(probability, 6)) for indices, probability in credible_sets]


@pytest.mark.parametrize(
    ("probabilities", "q", "expected"),
    [
        ([0.03, 0.6, 0.36, 0.01], 0.1, [([1, 2], 0.96)]),
        ([0.03, 0.6, 0.36, 0.01], 0.04, [([1, 2, 0], 0.99)]),
        ([0.91, 0.01, 0, 0], 0.1, [([0], 0.91)]),
        ([0.6, 0.25, 0, 0], 0.1, []),
        ([0.6, 0.25, 0, 0], 0.2, [([0, 1], 0.85)]),
        ([0.94, 0.02, 0.02, 0.01], 0.1, [([0, 1, 2], 0.98)]),
        ([0, 0, 0, 0], 0.99, []),
    ],
)
def test_set_is_the_shortest_credible_prefix_without_a_split_tie(probabilities, q, expected):
    assert find_sets(create_steps([[probabilities]]), q=q) == expected


def test_every_pair_in_a_set_is_correlated():
    steps = create_steps([[[0.5, 0.42, 0.08]]])
    assert find_sets(steps, [[1, 0.3, 0.3], [0.3, 1, 0.2], [0.3, 0.2, 1]]) == [([0, 1], 0.92)]
    assert find_sets(steps, np.eye(3)) == []


def test_components_may_exchange_columns():
    first, second = [0.5, 0.5, 0, 0], [0, 0, 0.7, 0.3]
    steps = create_steps([[first, second], [second, first]])
    assert find_sets(steps) == [([2, 3], 1), ([0, 1], 1)]
    assert_allclose(steps.compute_inclusion_probabilities(), [0.5, 0.5, 0.7, 0.3])


def test_set_is_met_while_another_component_holds_its_column():
    steps = create_steps([[[0.5, 0.5]], [[0.5, 0.5]], [[0.01, 0]]])
    assert find_sets(steps) == []
    steps.is_in_other_component[2, 0, 1] = True
    assert find_sets(steps) == [([0, 1], 1)]
