"""`TwoStageScoreTest` for pairs of a column and a class, at a cost that does not grow with n.

Without covariates the indicator's residuals have two values, and nothing is refitted. The sums over
A are then shared by all classes of a column, and those over B by all columns of a class.
"""

import math
from dataclasses import dataclass

import numpy as np

from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.numerics.block import Block
from mdcscreen.stats.kernels.classes import RowClasses, summarize_class_directions
from mdcscreen.stats.kernels.distance import DistanceKernel
from mdcscreen.stats.null_model.fitted import FittedNullModel
from mdcscreen.stats.score_tests.error_sums import center_power_sums
from mdcscreen.stats.score_tests.forms import QuadraticForm, create_independent_builder
from mdcscreen.stats.score_tests.pvalue_floor import apply_pvalue_floor
from mdcscreen.stats.score_tests.two_stage import DirectionTests, TwoStageScoreTest
from mdcscreen.stats.tails.linear_statistic import Histograms, compute_equivalent_chi_squares


@dataclass(frozen=True, kw_only=True)
class ClassPairForm(QuadraticForm):
    """A form whose entries are pairs, and not the columns of `block`."""

    column_indices: Indices
    class_indices: Indices

    @property
    def entry_count(self) -> int:
        return len(self.column_indices)

    def compute_min_log_pvalues(self, indices: Indices) -> Floats:
        return super().compute_min_log_pvalues(self.column_indices[indices])


class ClassScoreTest(TwoStageScoreTest):
    """Tests pairs with any of `classes`. `null_model` is that of the most evenly split class."""

    def __init__(
        self,
        null_model: FittedNullModel,
        classes: RowClasses,
        log_pvalue_refinement_threshold: float,
    ) -> None:
        super().__init__(create_independent_builder(null_model), log_pvalue_refinement_threshold)
        self.batch_size = 2**12
        self._classes = classes
        n = len(null_model.targets)
        self._fractions = fractions = classes.sizes / n
        powers = np.arange(1, 7)[:, None]
        power_sums = n * (
            fractions * (1 - fractions) ** powers + (1 - fractions) * (-fractions) ** powers
        )
        self._residual_sums = center_power_sums(power_sums, np.full(len(fractions), float(n)))
        # As in `compute_log_tied_fraction`.
        self._min_log_pvalues = np.array(
            [
                math.lgamma(size + 1) + math.lgamma(n - size + 1) + math.log(1 + (2 * size == n))
                for size in classes.sizes.tolist()
            ]
        ) - math.lgamma(n + 1)

    @np.errstate(all="ignore")
    def test_pairs(
        self,
        block: Block,
        kernel: DistanceKernel,
        statistics: Floats,
        column_indices: Indices,
        class_indices: Indices,
    ) -> Floats:
        """Compute the log p-values of some pairs, given the [column, class] `statistics` Q."""
        form = ClassPairForm(
            block,
            kernel,
            kernel.compute_sums().take_columns(column_indices),
            self._residual_sums.take_columns(class_indices),
            statistics[column_indices, class_indices],
            column_indices=column_indices,
            class_indices=class_indices,
        )
        log_pvalues = self.compute_log_pvalues(form)
        apply_pvalue_floor(form, log_pvalues)
        return np.asarray(np.maximum(log_pvalues, self._min_log_pvalues[class_indices]))

    def test_directions(self, form: QuadraticForm, indices: Indices) -> DirectionTests:
        assert isinstance(form, ClassPairForm)
        class_indices = form.class_indices[indices]
        knots = form.kernel.compute_sketch().knots
        assert knots is not None
        squared_scores, variances, weight_bins = summarize_class_directions(
            form.kernel.runs, knots, self._classes, form.column_indices[indices], class_indices
        )
        fractions = self._fractions[class_indices, None, None]
        error_variances = fractions * (1 - fractions)
        error_bins = Histograms(
            np.concatenate([1 - fractions, fractions], axis=2),
            np.concatenate([-fractions, 1 - fractions], axis=2) / np.sqrt(error_variances),
        )
        z_scores = np.sqrt(squared_scores / (variances * error_variances.ravel()))
        chi_squares = compute_equivalent_chi_squares(Histograms(*weight_bins), error_bins, z_scores)
        return DirectionTests(squared_scores / variances, 1.0, chi_squares)
