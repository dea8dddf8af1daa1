"""Cut-off rules, which select columns from their scores and p-values without reading the data.

With m columns, `FDR` is the Benjamini-Hochberg step-up procedure on their p-values. `NoiseFloor` is
the single-step max-T procedure: with B permutations of the response, of which b have a maximum
score of at least a column's, that column's adjusted p-value is (1 + b) / (1 + B).
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Literal, NamedTuple

import numpy as np

from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Array, Floats, Indices

_ROUNDING_TOLERANCE = 1e-9
# Heuristics that trade Monte Carlo error against time. The noise floor is at least about the tenth
# largest maximum, of at least 100 counting the observed response.
_NOISE_FLOOR_RANK = 10
_MIN_PERMUTATION_SAMPLE = 100
_MIN_NOISE_FLOOR_ALPHA = 0.001  # which needs 9,999 permutations
_SUGGESTED_COUNT = 10

type Keep = int | Literal["in_model"] | CutoffRule | None  # the values of the option `keep`


class CutoffInputs(NamedTuple):
    """The statistics that a rule may use."""

    scores: Floats  # -inf for a constant column, which no rule selects
    log_pvalues: Floats | None
    max_permuted_scores: Floats  # the maximum over columns, for each permutation of the response
    is_in_model: Callable[[int], object] | None = None  # by column index, after a search
    test_count: int | None = None  # for `FDR`, if fewer than all columns were tested


class CutoffRule(ABC):
    """The base class of cut-offs. A subclass implements `compute_mask`."""

    @property
    def permutation_count(self) -> int:
        """The number of permuted responses that must be scored."""
        return 0

    @abstractmethod
    def compute_mask(self, inputs: CutoffInputs) -> Array:
        """Compute the mask of the columns that pass the cut-off."""

    def select(self, inputs: CutoffInputs) -> Indices:
        """Return the indices of the selected columns, in descending order of score."""
        selected = np.flatnonzero(self.compute_mask(inputs) & (inputs.scores > -np.inf))
        return selected[np.argsort(-inputs.scores[selected], kind="stable")]


@dataclass(frozen=True)
class TopK(CutoffRule):
    """Keep the `count` columns with the highest scores. Ties go to the lower column index."""

    count: int

    def compute_mask(self, inputs: CutoffInputs) -> Array:
        scores = inputs.scores
        count = min(self.count, len(scores))
        # The smallest maximum of `count` disjoint segments bounds the threshold from below, so few
        # scores need to be copied and partitioned.
        lower_bound = scores[len(scores) % count :].reshape(count, -1).max(axis=1).min()
        threshold = np.partition(scores[scores >= lower_bound], -count)[-count]
        mask = scores > threshold
        tied_indices = np.flatnonzero(scores == threshold)
        mask[tied_indices[: count - np.count_nonzero(mask)]] = True
        return np.asarray(mask)

    def __str__(self) -> str:
        return f"the top {self.count:,}"


@dataclass(frozen=True)
class InModel(CutoffRule):
    """`keep="in_model"`: keep the columns that a multi-pass search chose for its model."""

    def compute_mask(self, inputs: CutoffInputs) -> Array:
        assert inputs.is_in_model
        return np.fromiter(map(inputs.is_in_model, range(len(inputs.scores))), bool)

    def __str__(self) -> str:
        return "the columns that the search chose"


@dataclass(frozen=True)
class Threshold(CutoffRule):
    """Keep the columns whose score is at least `t`. This controls no error rate.

    Parameters
    ----------
    t
        The minimum score, on the scale of `Result.scores`.

    See Also
    --------
    NoiseFloor : Finds a threshold that controls an error rate.

    Examples
    --------
    >>> import mdcscreen as ms
    >>> X = [[1, 5], [2, 1], [3, 2], [4, 4], [5, 3]]
    >>> ms.screen(X, [1, 2, 3, 4, 5], keep=ms.Threshold(0.5)).selected
    array([0])
    """

    t: float

    def __post_init__(self) -> None:
        if not isinstance(self.t, Real) or not math.isfinite(self.t):
            raise InputError(f"the threshold `t` must be a finite number, not {self.t!r}")

    def compute_mask(self, inputs: CutoffInputs) -> Array:
        return inputs.scores >= self.t

    def __str__(self) -> str:
        return f"scores of at least {self.t:g}"


class PValueRule(CutoffRule):
    """The base class of the cut-offs that select by p-value."""

    @abstractmethod
    def compute_pvalue_threshold(self, discovery_count: int, test_count: int) -> float:
        """Compute the critical p-value for `discovery_count` discoveries, or for one if it is 0."""

    @abstractmethod
    def compute_min_discoveries(self, min_pvalue: float, test_count: int) -> int:
        """Compute how many columns must attain `min_pvalue` for any of them to be selected."""

    @property
    @abstractmethod
    def label(self) -> str:
        """A short description, for a plot's legend."""


@dataclass(frozen=True)
class PValue(PValueRule):
    """Keep the columns whose p-value is at most `alpha`, which is not adjusted for their number.

    Of m columns that satisfy the null hypothesis, at most `alpha` m are expected to be selected.

    Parameters
    ----------
    alpha
        The largest p-value, such as 5e-8 for genome-wide significance.

    See Also
    --------
    FDR : Finds the threshold from the p-values.

    Examples
    --------
    >>> import numpy as np, mdcscreen as ms
    >>> X = np.random.default_rng(0).normal(size=(200, 500))
    >>> ms.screen(X, X[:, 7] ** 2, keep=ms.PValue(5e-8)).selected
    array([7])
    """

    alpha: float

    def __post_init__(self) -> None:
        if not isinstance(self.alpha, Real) or not 0 < float(self.alpha) < 1:
            raise InputError(
                f"the largest p-value `alpha` must lie between 0 and 1, not {self.alpha!r}"
            )

    def compute_mask(self, inputs: CutoffInputs) -> Array:
        assert inputs.log_pvalues is not None
        return np.exp(inputs.log_pvalues) <= self.alpha

    def compute_pvalue_threshold(self, discovery_count: int, test_count: int) -> float:
        return self.alpha

    def compute_min_discoveries(self, min_pvalue: float, test_count: int) -> int:
        return 1 if min_pvalue <= self.alpha else test_count + 1

    @property
    def label(self) -> str:
        return f"p ≤ {self.alpha:g}"

    def __str__(self) -> str:
        return f"p-values of at most {self.alpha:g}"


@dataclass(frozen=True)
class FDR(PValueRule):
    """Keep the columns whose q-value is at most `q` (Benjamini and Hochberg 1995).

    The expected fraction of selected columns that satisfy the null hypothesis is at most `q`. A
    column that is only correlated with a true cause violates the null hypothesis, and counts as a
    true discovery.

    Parameters
    ----------
    q
        The false discovery rate. Of m sorted p-values, the first k are kept, for the largest k
        whose p-value is at most qk/m.

    See Also
    --------
    NoiseFloor : Limits the probability of any false discovery.

    Examples
    --------
    >>> import numpy as np, mdcscreen as ms
    >>> X = np.random.default_rng(0).normal(size=(200, 500))
    >>> ms.screen(X, X[:, 7] ** 2, keep=ms.FDR(0.01)).selected
    array([7])
    """

    q: float

    def __post_init__(self) -> None:
        if not isinstance(self.q, Real) or not 0 < float(self.q) < 1:
            raise InputError(
                f"the false discovery rate `q` must lie between 0 and 1, not {self.q!r}"
            )

    def compute_mask(self, inputs: CutoffInputs) -> Array:
        assert inputs.log_pvalues is not None
        pvalues = to_pvalues(inputs.log_pvalues)
        mask = pvalues <= self.q  # no other column can pass, so only these are sorted
        mask[mask] = compute_qvalues(pvalues[mask], inputs.test_count or len(pvalues)) <= self.q
        return mask

    def compute_pvalue_threshold(self, discovery_count: int, test_count: int) -> float:
        return self.q * max(discovery_count, 1) / test_count

    def compute_min_discoveries(self, min_pvalue: float, test_count: int) -> int:
        return math.ceil(min_pvalue * test_count / self.q - _ROUNDING_TOLERANCE)

    @property
    def label(self) -> str:
        return f"FDR {self.q:g}"

    def __str__(self) -> str:
        return f"a false discovery rate of {self.q:g}"


@dataclass(frozen=True)
class NoiseFloor(CutoffRule):
    """Keep the columns that exceed the 1 - `alpha` quantile of the permuted maximum score.

    If the response is independent of all columns, the probability of selecting any is at most
    `alpha`.

    Parameters
    ----------
    alpha
        The family-wise error rate, as in Westfall and Young's (1993) max-T procedure.

    See Also
    --------
    FDR : Keeps more columns, of which a stated fraction may be false.

    Examples
    --------
    >>> import numpy as np, mdcscreen as ms
    >>> X = np.random.default_rng(0).normal(size=(200, 500))
    >>> ms.screen(X, X[:, 7] ** 2, keep=ms.NoiseFloor(), rng=0).selected
    array([7])
    """

    alpha: float = 0.05

    def __post_init__(self) -> None:
        if not isinstance(self.alpha, Real) or not _MIN_NOISE_FLOOR_ALPHA <= float(self.alpha) < 1:
            raise InputError(
                f"the noise floor's level `alpha` must lie in [{_MIN_NOISE_FLOOR_ALPHA}, 1), "
                f"not {self.alpha!r}"
            )

    @property
    def permutation_count(self) -> int:
        return max(math.ceil(_NOISE_FLOOR_RANK / self.alpha), _MIN_PERMUTATION_SAMPLE) - 1

    def compute_floor(self, max_permuted_scores: Floats) -> float:
        """Compute the score above which the adjusted p-value is at most `alpha`."""
        rank = int(self.alpha * (len(max_permuted_scores) + 1) + _ROUNDING_TOLERANCE)
        return float(np.sort(max_permuted_scores)[-rank])

    def compute_mask(self, inputs: CutoffInputs) -> Array:
        # A score that differs from the floor only by rounding error is a tie, and is not selected.
        floor = self.compute_floor(inputs.max_permuted_scores)
        return inputs.scores > floor * (1 + _ROUNDING_TOLERANCE)

    def compute_min_discoveries(self, min_pvalue: float, test_count: int) -> int:
        """Return 1, or `test_count + 1` if `min_pvalue` exceeds `alpha` and none can pass."""
        return 1 if min_pvalue <= self.alpha else test_count + 1

    def __str__(self) -> str:
        return f"the noise floor at level {self.alpha:g}"


def compute_default_count(row_count: int) -> int:
    """Compute ⌊n / log n⌋ for n = `row_count`: the number of columns Shao and Zhang (2014) keep."""
    return int(row_count / math.log(row_count))


def suggest_stricter_keep(tested_count: int, model_size: int | None) -> Keep:
    """Return a value of `keep` that selects fewer than `tested_count` columns, if there is one.

    `model_size` is the number of columns that a search chose, or None without a search. An error
    rate is not suggested, because with many rows most associations are significant.
    """
    if model_size and model_size < tested_count:
        return "in_model"
    return min(_SUGGESTED_COUNT, tested_count // 2) or None


def to_pvalues(log_pvalues: Floats) -> Floats:
    """Exponentiate `log_pvalues`. An underflow gives the smallest normal float instead of 0."""
    return np.maximum(np.exp(log_pvalues), np.finfo(float).tiny)


def compute_qvalues(pvalues: Floats, test_count: int | None = None) -> Floats:
    """Compute the smallest false discovery rate at which Benjamini-Hochberg selects each p-value.

    With `test_count`, `pvalues` are the smallest of that many p-values. Any beyond that count
    must be 1, for columns that were not tested.
    """
    descending = np.argsort(pvalues)[::-1]
    rank_fractions = np.minimum(np.arange(len(pvalues), 0, -1) / (test_count or len(pvalues)), 1)
    qvalues = np.empty_like(pvalues)
    qvalues[descending] = np.minimum.accumulate(pvalues[descending] / rank_fractions)
    return qvalues
