"""The ranking statistic, by which the prefilter compares pairs.

Under a count or a `Threshold` it is the score, or for a column that is lower in a class
-1 / (1 + score). Under a `PValueRule` it is the equivalent chi-square of the pair's p-value.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mdcscreen.engine.pairs.chi_squares import to_chi_square
from mdcscreen.methods.scorers.column_scores import CONSTANT, ColumnScores
from mdcscreen.methods.settings import Settings
from mdcscreen.numerics.arrays import Array, Floats, compute_block_width
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.runs import compute_linear_sums
from mdcscreen.stats.cutoffs import PValueRule
from mdcscreen.stats.null_model.fitted import FittedNullModel


def demote_lower_columns(scores: Floats, is_lower: Array) -> Floats:
    """Map the scores where `is_lower` holds to negative values, preserving their order."""
    return np.where(is_lower, -1 / (1 + scores), scores)


def find_lower_columns(block: Block, targets: Floats) -> Array:
    """Return a [column, target] mask of negative covariance with each row of `targets`."""
    products = compute_linear_sums(block.get_runs(targets), len(targets))[2:]
    return np.asarray(products.reshape(len(targets), -1)[:, : block.column_count].T < 0)


class ScorerStatistics:
    """Computes ranking statistics with each response's scorer. All share the block's one sort.

    It supports every method and null model. Scores are exact. P-values are not refined, which can
    only make them too small (see `Settings.log_pvalue_refinement_threshold`).
    """

    def __init__(
        self, settings: Settings, null_models: Sequence[FittedNullModel], are_classes: bool
    ) -> None:
        ranks_by_pvalue = isinstance(settings.keep, PValueRule)
        settings = replace(
            settings,
            log_pvalue_refinement_threshold=-np.inf,
            tests_slopes=False,
            null=settings.null if ranks_by_pvalue else None,
        )
        self.scorers = [settings.create_scorer(null_model) for null_model in null_models]
        self.ranks_by_pvalue = ranks_by_pvalue
        self.block_format = min(scorer.block_format for scorer in self.scorers)  # the plainest
        self.class_targets = None
        if are_classes and not ranks_by_pvalue:
            self.class_targets = np.array([null_model.targets[:, 0] for null_model in null_models])

    def __call__(self, block: Block) -> Iterator[tuple[slice, Floats]]:
        """Yield slices of the responses, each with its statistics as [column, response]."""
        step = compute_block_width(block.column_count)
        for start in range(0, len(self.scorers), step):
            response_slice = slice(start, start + step)
            scorers = self.scorers[response_slice]
            is_lower = None
            if self.class_targets is not None:
                is_lower = find_lower_columns(block, self.class_targets[response_slice])
            statistics = np.empty((block.column_count, len(scorers)))
            for offset, scorer in enumerate(scorers):
                lower_mask = None if is_lower is None else is_lower[:, offset]
                statistics[:, offset] = self._to_statistics(scorer(block), lower_mask)
            yield response_slice, statistics

    def _to_statistics(self, column_scores: ColumnScores, is_lower: Array | None) -> Floats:
        statistics = column_scores.scores
        if self.ranks_by_pvalue:
            assert column_scores.log_pvalues is not None
            statistics = to_chi_square(column_scores.log_pvalues)
        elif is_lower is not None:
            statistics = demote_lower_columns(statistics, is_lower)
        return np.where(column_scores.states == CONSTANT, -np.inf, statistics)
