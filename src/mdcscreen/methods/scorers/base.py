"""The interface of block scorers, and the steps that they share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from mdcscreen.methods.scorers.column_scores import (
    CONSTANT,
    INFINITE,
    ColumnScores,
    compute_column_states,
    merge_column_scores,
)
from mdcscreen.numerics.arrays import UNLIMITED_BLOCK_WIDTH, Array, Floats, Indices
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.block_splitting import BlockFormat
from mdcscreen.numerics.cancellation import raise_if_cancelled
from mdcscreen.stats.effects.linear import LinearEffects
from mdcscreen.stats.null_model.fitted import FittedNullModel

# A column is collinear with the covariates, and is treated as constant, if projecting them out
# leaves less than these fractions of x'x or of tr A. Both are heuristic bounds on rounding error.
MIN_RESIDUAL_VARIANCE_FRACTION = 1e-11
MIN_RESIDUAL_TRACE_FRACTION = 1e-9
# A score test takes some milliseconds of Python for each block, during which other threads wait for
# the GIL. Larger blocks than this leave the buffer pool, and are no faster.
_TESTED_SIZE_FACTOR = 4

type BlockScorer = Callable[[Block], ColumnScores]
# The arguments are an n-by-k matrix and each group's column indices in it.
type GroupScorer = Callable[[Floats, Sequence[Indices]], ColumnScores]
# Scores the leading columns of a float matrix, and returns their number with their scores.
type LeadingColumnScorer = Callable[[Array], tuple[int, ColumnScores]]


class Scorer(ABC):
    """Scores blocks of numeric columns against `null_model`. Instances are picklable."""

    null_model: FittedNullModel
    accepts_count_runs = False  # whether sparse counts may be reduced to one run for each value
    accepts_compact_blocks = True  # whether sparse and packed blocks need not be made dense
    max_block_width = UNLIMITED_BLOCK_WIDTH  # of a sparse or packed block
    has_score_test = False

    @property
    def block_format(self) -> BlockFormat:
        """The blocks to score. With dependent rows, larger ones only add memory."""
        is_large = self.has_score_test and not self.null_model.has_dependent_rows
        return BlockFormat(
            self.accepts_compact_blocks,
            self.accepts_compact_blocks and self.accepts_count_runs,
            _TESTED_SIZE_FACTOR if is_large else 1,
        )

    @property
    def fast_path(self) -> LeadingColumnScorer | None:
        """A function that scores float columns without copying them into blocks, if one applies."""
        return None

    @abstractmethod
    def create_categorical_scorer(self) -> BlockScorer:
        """Create a scorer of blocks of category codes, on the scale of the numeric scores."""

    @abstractmethod
    def score_finite_block(self, block: Block, states: Array) -> ColumnScores:
        """Score a block without infinite values. `states` may be modified in place."""

    @np.errstate(all="ignore")
    def __call__(self, block: Block) -> ColumnScores:
        column_count = block.column_count
        if not block.has_dense_tiles and column_count > self.max_block_width:
            edges = range(self.max_block_width, column_count, self.max_block_width)
            batches = np.split(np.arange(column_count), edges)
            parts = [(indices, self(block.take(indices))) for indices in batches]
            return merge_column_scores(parts, column_count)
        states = compute_column_states(block)
        if states.max() == INFINITE:
            return ColumnScores(np.zeros(column_count), states)
        return self.score_finite_block(block, states)._replace(
            min_values=block.flatten_lanes(block.min_values),
            max_values=block.flatten_lanes(block.max_values),
        )


def finalize_block_scores(
    states: Array,
    scores: Floats,
    permuted_scores: Iterable[Floats],
    log_pvalues: Floats | None,
    linear_effects: LinearEffects | None,
    shrinkage: Floats | float = 1,
) -> ColumnScores:
    """Drop the padding lanes, and give constant columns the score 0, p = 1 and no effect.

    Parameters
    ----------
    states
        One entry for each column of the block.
    scores, log_pvalues, linear_effects
        One entry for each lane, including those that pad the last tile.
    permuted_scores
        Like `scores`, for each permutation of the response. Only the maxima are kept.
    shrinkage
        The factor by which each column's scores are multiplied.
    """
    is_varying = states != CONSTANT
    column_count = len(states)

    def finalize(lane_scores: Floats) -> Floats:
        raise_if_cancelled()
        shrunk_scores = lane_scores.reshape(-1)[:column_count] * shrinkage
        return np.where(is_varying, np.fmax(shrunk_scores, 0), 0)

    if log_pvalues is not None:
        log_pvalues = np.where(is_varying, log_pvalues[:column_count], 0)
    if linear_effects is not None:
        counts, means, *estimates = np.array(linear_effects)[:, :column_count]
        linear_effects = LinearEffects(counts, means, *np.where(is_varying, estimates, np.nan))
    maxima = np.array([finalize(lane_scores).max() for lane_scores in permuted_scores])
    return ColumnScores(
        finalize(scores), states, log_pvalues, maxima, linear_effects=linear_effects
    )


def create_empty_effects(block: Block) -> LinearEffects:
    """Return only the non-missing counts, for categorical columns or groups, which lack a slope."""
    counts = block.flatten_lanes(block.observed_counts)
    return LinearEffects(counts, *np.full((4, block.column_count), np.nan))
