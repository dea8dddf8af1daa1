"""Scoring every class against the rest with MDC, from one pass over each sorted column."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mdcscreen.methods.scorers.column_scores import CONSTANT, compute_column_states
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.block import Block, SparseBlock
from mdcscreen.stats.kernels.classes import RowClasses, compute_class_statistics
from mdcscreen.stats.kernels.distance import DistanceKernel
from mdcscreen.stats.null_model.fitted import FittedNullModel
from mdcscreen.stats.null_model.independent import fit_independent_model
from mdcscreen.stats.score_tests.classes import ClassScoreTest

if TYPE_CHECKING:
    from mdcscreen.methods.settings import Settings


class ClassScores(NamedTuple):
    """What a `NumericScorer` for each class would give, as [column, class]."""

    scores: Floats
    is_lower: Array  # whether the column's mean is lower in the class
    is_constant: Array  # by column
    kernel: DistanceKernel
    statistics: Floats  # Q


class ClassScorer:
    """Scores blocks against the classes `codes` of independent rows. Instances are picklable."""

    def __init__(self, name: str, codes: Indices, settings: Settings) -> None:
        self.name = name
        self.classes = RowClasses.from_codes(codes)
        self.settings = settings

    @property
    def most_even_class(self) -> int:
        """The class that is nearest to half of the rows, and so allows the smallest p-value."""
        return int(np.abs(2 * self.classes.sizes - self.classes.sizes.sum()).argmin())

    def fit_null_model(self, class_index: int) -> FittedNullModel:
        """Fit the indicator of one class."""
        indicator = 1.0 * (self.classes.codes[:-1] == class_index)
        return fit_independent_model({self.name: indicator}, classes=True)

    @staticmethod
    def supports_block(block: Block) -> bool:
        """Test whether `block` is complete, and has a run for each row or stored value."""
        return type(block) in (Block, SparseBlock) and block.is_complete

    @np.errstate(all="ignore")
    def score_block(self, block: Block) -> ClassScores:
        """Score a block that `supports_block` accepts."""
        runs = block.get_runs(np.empty((0, block.row_count)))
        sums = compute_class_statistics(runs, self.classes)
        statistics, products, norms = (field[: block.column_count] for field in sums)
        residual_squares = self.classes.sizes * (1 - self.classes.sizes / block.row_count)
        scores = np.fmax(statistics / np.outer(norms, residual_squares), 0)
        is_constant = compute_column_states(block) == CONSTANT
        return ClassScores(scores, products < 0, is_constant, DistanceKernel(runs), statistics)

    def create_score_test(self, log_pvalue_refinement_threshold: float) -> ClassScoreTest:
        """Create the test of pairs. The threshold is as in `Settings`."""
        null_model = self.fit_null_model(self.most_even_class)
        return ClassScoreTest(null_model, self.classes, log_pvalue_refinement_threshold)
