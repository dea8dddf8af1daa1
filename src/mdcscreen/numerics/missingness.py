"""The missingness indicators of a block's columns, as a block of their own."""

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.block import Block, LabelBlock
from mdcscreen.numerics.runs import Runs
from mdcscreen.numerics.simd.lanes import LANES
from mdcscreen.numerics.tiles import Tiles


class MissingnessBlock(LabelBlock):
    """1 where a column of `parent` is missing, and 0 elsewhere. `tiles` holds only 0 and 1.

    The two runs follow from `parent.sum_observed_rows`, so packed genotypes stay packed.
    """

    has_dense_tiles = False

    def __init__(self, parent: Block) -> None:
        self._parent = parent
        missing_counts = parent.row_count - parent.observed_counts
        self._run_sizes = np.stack([parent.observed_counts, missing_counts], axis=1)
        min_values = 1.0 * (parent.observed_counts == 0)
        max_values = 1.0 * (missing_counts > 0)
        values = np.stack([min_values, max_values], axis=1)
        row_counts = np.full_like(min_values, parent.row_count)
        tiles = Tiles(values, min_values, max_values, row_counts, np.ones_like(min_values))
        super().__init__(tiles, parent.column_count)
        self.row_count = parent.row_count

    def to_dense(self) -> Block:
        return Block.from_array(np.isnan(self._parent.to_array()))

    def take(self, column_indices: Indices) -> Block:
        return MissingnessBlock(self._parent.take(column_indices))

    def _compute_runs(self, row_vectors: Floats) -> Runs:
        observed_sums = self._parent.sum_observed_rows(row_vectors)
        missing_sums = row_vectors.sum(axis=1)[:, None, None] - observed_sums
        sums = np.stack([observed_sums, missing_sums], axis=2)
        return Runs.from_levels(self.tiles.values, self._run_sizes, sums)

    def compute_run_indices(self, runs: Runs, column_indices: Indices) -> Array:
        if self._parent.has_dense_tiles:
            tile_indices, lanes = np.divmod(column_indices, LANES)
            is_missing = np.isnan(self._parent.tiles.values[tile_indices, :, lanes])
        else:  # Only packed genotypes are both compact and incomplete. They do not read `runs`.
            is_missing = self._parent.compute_run_indices(runs, column_indices) < 0
        return np.asarray(is_missing, np.int32)
