"""The difference between a simulated and a published value, in Monte Carlo standard errors.

The errors of both simulations count. A z score is positive where the simulated value is larger.
"""

import numpy as np

from mdcscreen.numerics.arrays import Indices
from mdcscreen.simulation.published import PAPER_RUNS


def compute_proportion_z_score(simulated: float, runs: int, published: float) -> float:
    """Compute the pooled two-sample z statistic of a proportion in `runs` and in `PAPER_RUNS`."""
    if simulated == published:
        return 0.0
    pooled = (simulated * runs + published * PAPER_RUNS) / (runs + PAPER_RUNS)
    variance = pooled * (1 - pooled) * (1 / runs + 1 / PAPER_RUNS)
    return float((simulated - published) / np.sqrt(variance))


def compute_quantile_z_score(model_sizes: Indices, level: float, published: float) -> float:
    """Compare the fraction of `model_sizes` below a `published` quantile with its `level`.

    A run equal to the quantile may count on either side, as in the paper's own runs.
    """
    fraction_below = np.mean(model_sizes < published)
    fraction_at_most = np.mean(model_sizes <= published)
    fraction = float(np.clip(level, fraction_below, fraction_at_most))
    # More runs below the published quantile mean a smaller simulated one. 0.0 - z avoids -0.0.
    return 0.0 - compute_proportion_z_score(fraction, len(model_sizes), level)
