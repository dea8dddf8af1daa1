"""The kernels of a categorical column, which depend only on which rows have the same level.

Level l has wₗ of the n complete rows, and a weight cₗ. A is the double-centered matrix that has cₗ
where both rows are in level l, and 0 elsewhere. So Q = Σ cₗ (the sum of the centered r over l)².
"""

from functools import cached_property

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.runs import Runs
from mdcscreen.stats.kernels.base import Kernel, KernelSums
from mdcscreen.stats.kernels.sketch import Sketch

# The sketch covers this many of the most frequent levels. A heuristic: its cost is quadratic.
_MAX_SKETCH_RANK = 64


class CategoricalKernel(Kernel):
    """The kernel on `runs` that have one run per level.

    By default cₗ = 1, which corresponds to the 0/1 distance. With `as_means`, cₗ = 1 / wₗ, and A
    projects on the levels' means as in analysis of variance.
    """

    has_numeric_values = False

    def __init__(self, runs: Runs, as_means: bool = False) -> None:
        super().__init__(runs)
        assert runs.sizes is not None
        self._sizes = runs.sizes
        self._row_counts = np.maximum(runs.observed_counts[:, None], 1)
        self._weights = 1 / np.maximum(runs.sizes, 1) if as_means else np.ones_like(runs.sizes)

    def compute_statistic(self, target_count: int) -> Floats:
        sums = self.runs.sums[:target_count].reshape(target_count, *self._sizes.shape)
        centered = sums - self._sizes / self._row_counts * sums.sum(axis=2, keepdims=True)
        return np.asarray((self._weights * centered**2).sum(axis=2)).reshape(target_count, -1)

    def compute_sums(self) -> KernelSums:
        """Use closed forms.

        A has the nonzero eigenvalues of diag(wc) less a matrix of rank one, which gives the traces.
        Its entries are oᵢ + oₖ, plus c within a level, for the centering offsets o.
        """
        w = self._sizes
        c = self._weights
        n = self._row_counts

        def sum_rows(level_values: Floats) -> Floats:
            return np.asarray((w * level_values).sum(axis=1, keepdims=True))

        eigenvalues = w * c  # before centering
        m1, m2, m3, m4 = (sum_rows(eigenvalues**power) / n for power in (1, 2, 3, 4))
        p1, p2, p3, p4 = (sum_rows(c * eigenvalues**power) for power in (0, 1, 2, 3))
        o = (m1 / 2 - eigenvalues) / n
        d = c + 2 * o
        o1 = sum_rows(o)
        o2 = sum_rows(o * o)
        fields = [
            p1 - m1,
            p2 - 2 * m2 + m1**2,
            p3 - 3 * m3 + 3 * m1 * m2 - m1**3,
            p4 - 4 * m4 + 4 * m1 * m3 + 2 * m2**2 - 4 * m1**2 * m2 + m1**4,
            sum_rows(d * d),
            sum_rows(d * d * d),
            sum_rows(d * (n * o * o + 2 * o * o1 + o2 + w * (d * d - 4 * o * o))),
            2 * n * sum_rows(o * o * o) + 6 * o1 * o2 + sum_rows(w * (d * d * d - 8 * o * o * o)),
            2 * sum_rows(d) * sum_rows(d * o) + sum_rows(eigenvalues * d * d),
            sum_rows(np.ones(1)),
        ]
        return KernelSums.from_array(np.array(fields))

    def compute_sketch(self) -> Sketch:
        return self._indicator_sketch

    @cached_property
    def _indicator_sketch(self) -> Sketch:
        """The indicators of the most frequent levels, times √c."""
        frequent_levels = np.argsort(-self._sizes, axis=1, kind="stable")[:, :_MAX_SKETCH_RANK]
        indicators = np.arange(self._sizes.shape[1])[:, None, None] == frequent_levels[:, None]
        return Sketch(np.ascontiguousarray(indicators * np.sqrt(self._weights)[:, :, None]))
