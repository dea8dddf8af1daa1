"""A fast estimate of the score that `NoiseFloor()` would compute by permutation.

Assume m independent null columns. Their maximum exceeds the upper α' quantile of one score with
probability α, where α' = 1 - (1 - α)^(1/m) (Šidák 1967). That quantile is too extreme to simulate.
In the upper tail, however, each method's score is nearly linear in a squared correlation r², and
1 - r² ~ Beta((n - 2) / 2, 1 / 2). The line is fitted to the order statistics of simulated null
scores and evaluated at α'. `benchmarks/calibration/noise_level.py` checks the estimate.
"""

from collections.abc import Sequence

import numpy as np

from mdcscreen.methods.scorers.base import Scorer
from mdcscreen.numerics.arrays import BLOCK_VALUES, Floats
from mdcscreen.numerics.block import Block
from mdcscreen.stats.cutoffs import NoiseFloor

# Heuristics that trade precision for time: the number of simulated columns is chosen to give this
# many values, within these limits, and the line is fitted to this upper fraction of their scores.
TARGET_VALUE_COUNT = 2**22
MIN_SIMULATED_COLUMNS = 500
MAX_SIMULATED_COLUMNS = 20_000
TAIL_FRACTION = 0.1


def compute_sidak_level(test_count: int) -> float:
    """Compute α', the per-test level for the default family-wise level of `NoiseFloor`."""
    return float(1 - (1 - NoiseFloor().alpha) ** (1 / max(test_count, 1)))


def estimate_noise_floor(
    scorer: Scorer, template_columns: Sequence[Floats], row_count: int, test_count: int
) -> float:
    """Estimate the noise floor of `test_count` independent columns.

    Null columns are permutations of `template_columns`, so they have the data's skewness, ties and
    missing values. Without templates they are normal.
    """
    from scipy.special import betaincinv

    def compute_r_squared_quantile(tail_probability: Floats | float) -> Floats:
        return np.asarray(1 - betaincinv((row_count - 2) / 2, 0.5, tail_probability))

    null_scores = np.sort(_simulate_null_scores(scorer, template_columns, row_count))[::-1]
    tail_count = int(TAIL_FRACTION * len(null_scores))
    tail_probabilities = (np.arange(tail_count) + 0.5) / len(null_scores)
    r_squared = compute_r_squared_quantile(tail_probabilities)
    slope, intercept = np.polyfit(r_squared, null_scores[:tail_count], 1)
    return float(intercept + slope * compute_r_squared_quantile(compute_sidak_level(test_count)))


def _simulate_null_scores(
    scorer: Scorer, template_columns: Sequence[Floats], row_count: int
) -> Floats:
    rng = np.random.default_rng(0)  # fixed, so that one result always gives the same plot
    templates = np.array(template_columns or [rng.normal(size=row_count)])
    column_count = int(
        np.clip(TARGET_VALUE_COUNT // row_count, MIN_SIMULATED_COLUMNS, MAX_SIMULATED_COLUMNS)
    )
    template_indices = np.arange(column_count) % len(templates)
    batch_count = min(column_count * row_count // BLOCK_VALUES + 1, column_count)
    scores = []
    for batch_indices in np.array_split(template_indices, batch_count):
        permuted_columns = rng.permuted(templates[batch_indices], axis=1)
        scores.append(scorer(Block.from_array(permuted_columns.T)).scores)
    return np.concatenate(scores)
