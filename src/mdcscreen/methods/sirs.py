"""SIRS: sure independent ranking and screening (Zhu, Li, Li and Zhu 2011).

For a standardized column z on m non-missing rows, the score is meanₖ [(1/m) Σᵢ zᵢ 1(yᵢ < yₖ)]².
As a quadratic form, A = zz' and B is the double-centered matrix of distances between the counts
cᵢ = #{k: yₖ ≤ yᵢ}.
"""

import numpy as np

from mdcscreen.methods.base import QuadraticFormMethod
from mdcscreen.methods.capabilities import Capability
from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.centering import center_tile
from mdcscreen.numerics.runs import Runs
from mdcscreen.numerics.simd.access import allocate_tiles, load, store
from mdcscreen.numerics.simd.jit import compiled
from mdcscreen.numerics.simd.lanes import broadcast_scalar, where
from mdcscreen.numerics.tiles import Tiles
from mdcscreen.stats.kernels.base import KernelSums
from mdcscreen.stats.kernels.distance import compute_response_kernel_sums
from mdcscreen.stats.kernels.features import LinearKernel
from mdcscreen.stats.null_model.fitted import FittedNullModel


class SIRS(QuadraticFormMethod):
    title = "SIRS"
    citation = "Zhu et al. 2011"
    summary = (
        "The score is the mean squared covariance of the standardised column with the indicators "
        "of the response lying below each of its values, which detects monotone effects."
    )
    capabilities = frozenset(
        {Capability.COVARIATES, Capability.ITERATE, Capability.NOISE_FLOOR, Capability.PVALUES}
    )

    def __init__(self, null_model: FittedNullModel) -> None:
        self.y = null_model.values
        self.y_order = np.argsort(self.y, kind="stable")
        self.sorted_y = self.y[self.y_order]

    def create_kernel(self, runs: Runs) -> LinearKernel:
        return LinearKernel(runs)

    def compute_response_sums(self, block: Block) -> KernelSums:
        return compute_response_kernel_sums(self.y, block, as_counts=True)

    def compute_normalizer(self, kernel_sums: KernelSums, response_sums: KernelSums) -> Floats:
        return 2 * kernel_sums.row_count**2 * kernel_sums.trace

    def score_block(self, block: Block) -> Floats:
        return _score_tiles(block.tiles, self.y_order, self.sorted_y)


@compiled
def _score_tiles(tiles: Tiles, y_order: Indices, sorted_y: Floats) -> Floats:
    """Compute the inner sums as a cumulative sum in `y_order`, which advances only between ties."""
    scores = np.empty_like(tiles.observed_counts)
    centered = allocate_tiles(1, len(y_order))[0]
    for tile_index in range(len(scores)):
        sum_of_squares = center_tile(tiles, tile_index, centered)
        counts = load(tiles.observed_counts, tile_index)
        cumulative_sum = sum_below = total = broadcast_scalar(0)
        for rank in range(len(y_order)):
            if rank and sorted_y[rank] > sorted_y[rank - 1]:
                sum_below = cumulative_sum
            x = load(tiles.values, (tile_index, y_order[rank]))
            total += where(x == x, sum_below * sum_below, 0)
            cumulative_sum += load(centered, y_order[rank])
        store(scores, tile_index, total / (sum_of_squares * counts * counts))
    return scores
