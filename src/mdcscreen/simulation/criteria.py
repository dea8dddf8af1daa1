"""The paper's criteria: the minimum model size S and the proportions P_s and P_a."""

from dataclasses import dataclass

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats, Indices

SIZE_QUANTILE_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)


@dataclass(frozen=True, eq=False)
class Performance:
    """The performance of one method on one model.

    Attributes
    ----------
    active
        The columns that the method had to find.
    ranks
        The rank of each, from 1, with a row for each run.
    kept
        Whether each was selected, with a row for each run.
    counts
        The number of columns selected in each run.

    See Also
    --------
    compare : Gives one for each method.

    Examples
    --------
    >>> from mdcscreen.simulation import compare, scenario
    >>> performance = compare(scenario("1", p=50, rho=0), ["mdc"], runs=4, rng=0)["mdc"]
    >>> performance.ranks.shape, performance.p_all
    ((4, 3), 1.0)
    """

    active: Indices
    ranks: Indices
    kept: Array
    counts: Indices

    @property
    def sizes(self) -> Indices:
        """S in each run: the fewest top-ranked columns that include every active one."""
        return np.asarray(self.ranks.max(axis=1))

    @property
    def size_quantiles(self) -> Floats:
        """The 5%, 25%, 50%, 75% and 95% quantiles of S."""
        return np.quantile(self.sizes, SIZE_QUANTILE_LEVELS)

    @property
    def p_single(self) -> Floats:
        """P_s: for each active column, the fraction of runs that selected it."""
        return np.asarray(self.kept.mean(axis=0))

    @property
    def p_all(self) -> float:
        """P_a: the fraction of runs that selected every active column."""
        return float(self.kept.all(axis=1).mean())


# Models put their active columns first, so breaking ties by input order would make a method with
# constant scores look perfect. The functions below therefore resolve a tie against the column.


def compute_ranks(column_indices: Indices, scores: Floats) -> Indices:
    """Return, for each of `column_indices`, the number of columns that score at least as high."""
    return len(scores) - np.searchsorted(np.sort(scores), scores[column_indices])


def mark_selected(column_indices: Indices, scores: Floats, selected: Indices) -> Array:
    """Return which of `column_indices` are in `selected`, as are all columns of equal score."""
    rejected_scores = np.delete(scores, selected)
    return np.array([score not in rejected_scores for score in scores[column_indices]])
