"""The interface between a column and the score tests.

Each testable score increases with Q = r'Ar = Σ Aᵢₖ Bᵢₖ. The kernel matrix A holds the similarity of
two rows in the column, and B = rr' their similarity in the residuals r. The rows of both sum to
zero. A kernel never forms A: it works on the column's `Runs` of equal values, and on the sums of
some row vectors (the targets r, then those of the covariance) over each run.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.numerics.runs import Runs
from mdcscreen.stats.kernels.ramps import compute_ramp_products
from mdcscreen.stats.kernels.sketch import (
    Sketch,
    SketchProducts,
    compute_feature_products,
)


class KernelSums(NamedTuple):
    """The permutation invariants of a matrix A with diagonal d, with one entry per column."""

    trace: Floats  # tr A
    square_trace: Floats  # tr A²
    cube_trace: Floats  # tr A³
    fourth_power_trace: Floats  # tr A⁴
    diagonal_squares: Floats  # Σ dᵢ²
    diagonal_cubes: Floats  # Σ dᵢ³
    weighted_squares: Floats  # Σ dᵢ Aᵢₖ²
    cubes: Floats  # Σ Aᵢₖ³
    diagonal_form: Floats  # Σ dᵢ Aᵢₖ dₖ
    row_count: Floats

    @staticmethod
    def from_array(fields: Floats) -> KernelSums:
        """Read the fields, in order, along the first axis of `fields`."""
        return KernelSums(*np.ascontiguousarray(fields).reshape(len(KernelSums._fields), -1))

    @staticmethod
    def from_central_power_sums(sums: Iterable[Floats], row_count: Floats) -> KernelSums:
        """Compute the fields for A = xx' from Σ xʲ for j = 2, 3, 4 and 6, where x is centered."""
        m2, m3, m4, m6 = sums
        square_trace = m2 * m2
        traces = m2, square_trace, square_trace * m2, square_trace * square_trace
        return KernelSums(*traces, m4, m6, m2 * m4, m3 * m3, m3 * m3, row_count)

    def take_columns(self, column_indices: Indices) -> KernelSums:
        """Select `column_indices`. Sums with a single entry apply to every column."""
        return KernelSums(*(field.take(column_indices, mode="clip") for field in self))


class Kernel(ABC):
    """The matrices A of a block's columns, each centered on its own complete rows.

    Arrays that are indexed by column include the padding lanes of the last tile.
    """

    # Whether the values of the runs are those of a numeric column.
    has_numeric_values = True

    def __init__(self, runs: Runs) -> None:
        self.runs = runs

    @abstractmethod
    def compute_statistic(self, target_count: int) -> Floats:
        """Compute r'Ar for the first `target_count` row vectors r, as [target, column]."""

    @abstractmethod
    def compute_sums(self) -> KernelSums:
        """Compute the permutation invariants of A."""

    @abstractmethod
    def compute_sketch(self) -> Sketch:
        """Compute a few features F such that A - FF' has only small, non-negative eigenvalues."""

    def refine_sketch(self) -> Kernel | None:
        """Return the same kernel with a sketch of higher rank, or None if there is none."""
        return None

    def compute_features(self, column_indices: Indices) -> Floats:
        """Evaluate the sketch of a few columns, as [column, run, feature]."""
        return self.compute_sketch().evaluate_features(self.runs, column_indices)

    def compute_products(self, stop: int, weight_indices: list[int]) -> SketchProducts:
        """Multiply the sketch by row vectors.

        Parameters
        ----------
        stop
            F'u is computed for the row vectors u in `range(stop)`.
        weight_indices
            F'DF is computed with each of these row vectors, or `UNWEIGHTED`, as the diagonal of D.
        """
        sketch = self.compute_sketch()
        indices = np.array(weight_indices, np.intp)
        if sketch.knots is not None:
            products = compute_ramp_products(self.runs, sketch.knots, stop, indices)
        else:
            assert sketch.values is not None
            products = compute_feature_products(self.runs, sketch.values, stop, indices)
        return SketchProducts(sketch, *products)

    def replace_runs(self, runs: Runs) -> Self:
        """Return a copy on `runs`, which are the same runs with the sums of other row vectors."""
        kernel = copy(self)
        kernel.runs = runs
        return kernel
