"""The products U'F of a model's terms U with the centered features F of a kernel's sketch."""

from collections.abc import Sequence

import numpy as np

from mdcscreen.numerics.arrays import UNLIMITED_BLOCK_WIDTH, Floats
from mdcscreen.numerics.basis import Basis
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.runs import Runs
from mdcscreen.numerics.simd.lanes import LANES
from mdcscreen.stats.kernels.cluster_sums import ClusterAggregator
from mdcscreen.stats.kernels.sketch import SketchProducts

# Each row vector costs one pass over the columns. A factor with more levels than this is summed by
# level in a single, slower pass instead. A heuristic that affects only the running time.
MAX_LEVELS_AS_ROW_VECTORS = 64


class TermProducts:
    """Multiplies features by `basis`, given the sums of `row_vectors` at indices `start:stop`."""

    def __init__(self, basis: Basis, start: int) -> None:
        self.aggregator = None
        self.max_block_width = UNLIMITED_BLOCK_WIDTH
        if basis.level_count > MAX_LEVELS_AS_ROW_VECTORS:
            self.aggregator = ClusterAggregator(basis.level_codes, basis.level_weights[None])
            self.max_block_width = self.aggregator.max_block_width
        # The features are centered, so their product with a constant term is zero.
        self._omits_constant = basis.level_count == 1 and not np.ptp(basis.level_weights)
        omits_levels = self.aggregator or self._omits_constant
        self.row_vectors = (basis.dense_columns if omits_levels else basis.toarray()).T
        self.start = start
        self.stop = start + len(self.row_vectors)

    def compute_products(self, products: SketchProducts, block: Block, runs: Runs) -> Floats:
        """Assemble U'F as [tile, term, feature, lane] from the products with all row vectors."""
        vector_products = products.terms[:, self.start : self.stop]
        tile_count, vector_count, feature_count, _ = vector_products.shape
        if self.aggregator:
            column_indices = np.minimum(np.arange(tile_count * LANES), block.column_count - 1)
            (level_sums,), _, _ = self.aggregator.sum_features(
                block, runs, products.sketch, column_indices
            )
            level_sums = level_sums.reshape(tile_count, LANES, -1, feature_count)
            level_products = np.moveaxis(level_sums, 1, -1)
        else:
            level_products = np.zeros((tile_count, int(self._omits_constant), feature_count, LANES))
        term_count = level_products.shape[1] + vector_count
        contiguous = np.empty((tile_count, term_count, feature_count, LANES))
        return np.concatenate([level_products, vector_products], axis=1, out=contiguous)


def create_term_products(bases: Sequence[Basis], start: int) -> list[TermProducts]:
    """Lay out the row vectors of `bases` consecutively, from the index `start` on."""
    term_products = []
    for basis in bases:
        term_products.append(TermProducts(basis, start))
        start = term_products[-1].stop
    return term_products
