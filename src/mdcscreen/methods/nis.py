"""NIS: the R² of the response on a cubic spline of the column (Fan, Feng and Song 2011).

The kernel A is the projection onto the spline basis, so Q = r'Ar is the explained sum of squares
and the score is Q / r'r.
"""

from itertools import count

import numpy as np

from mdcscreen.methods.base import MeanMethod
from mdcscreen.methods.capabilities import Capability
from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.runs import Runs
from mdcscreen.numerics.spline_fit import (
    compute_explained_sum_of_squares,
    compute_orthonormal_spline_basis,
)
from mdcscreen.stats.kernels.base import KernelSums
from mdcscreen.stats.kernels.features import FeatureKernel
from mdcscreen.stats.null_model.fitted import FittedNullModel


class NIS(MeanMethod):
    title = "NIS"
    citation = "Fan et al. 2011"
    summary = (
        "The score is the fraction of the target's variance that a cubic spline of the column "
        "explains."
    )
    capabilities = frozenset(
        {
            Capability.COVARIATES,
            Capability.ITERATE,
            Capability.NOISE_FLOOR,
            Capability.PVALUES,
            Capability.ADJUSTED_PVALUES,
        }
    )
    accepts_compact_blocks = False  # The knots are read from one sorted entry for each row.

    def __init__(self, null_model: FittedNullModel) -> None:
        super().__init__(null_model)
        # df = ⌊n^0.2⌋ + 2 terms need df - 3 interior knots, which define ⌊n^0.2⌋ intervals.
        row_count = len(null_model.targets)
        self.interval_count = next(root for root in count(1) if (root + 1) ** 5 > row_count)

    def create_kernel(self, runs: Runs) -> FeatureKernel:
        return FeatureKernel(runs, compute_orthonormal_spline_basis(runs, self.interval_count))

    def compute_normalizer(self, kernel_sums: KernelSums, response_sums: KernelSums) -> Floats:
        return response_sums.trace

    def score_block(self, block: Block) -> Floats:
        moments = block.compute_target_moments(self.targets, self.variance)
        runs = block.get_runs(self.targets)
        explained = compute_explained_sum_of_squares(runs, moments.means, self.interval_count)
        return np.minimum(explained / (block.observed_counts * moments.variance), 1)
