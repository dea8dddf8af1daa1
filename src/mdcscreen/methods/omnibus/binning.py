"""Binning the columns of a tall block by rank, so that memory for polynomials is bounded.

The polynomials take about 3 kB for each run of a tile. They are smooth in a column's rank, so
neighboring values can share a run. The bins depend on the column alone, so the test of a binned
column has the same level. It loses the power of the variation within bins, which is about 0.003%
of the variance of normal scores, and 0.001% of that of the highest cosine.
"""

import numpy as np

from mdcscreen.numerics.block import Block, LabelBlock
from mdcscreen.numerics.simd.lanes import LANES

# A column with more distinct values than this is binned. Both constants are heuristics.
MAX_RUN_COUNT = 2**15
BIN_COUNT = 2**12


def bin_tall_columns(block: Block) -> Block:
    """Return a block of at most `MAX_RUN_COUNT` runs, with the values in the same order."""
    if block.tiles.values.shape[1] <= MAX_RUN_COUNT:
        return block
    dense_block = block.to_dense()
    sorted_values, row_orders, _ = dense_block.sorted_tiles
    codes = np.empty((block.row_count, block.column_count), np.float32)
    for column_index in range(block.column_count):
        tile_index, lane = divmod(column_index, LANES)
        values = sorted_values[tile_index, :, lane]
        ranks = np.cumsum(values[1:] > values[:-1])
        distinct_count = ranks[-1] + 1
        if distinct_count > MAX_RUN_COUNT:
            ranks = ranks * BIN_COUNT // distinct_count
        column_codes = codes[:, column_index]
        column_codes[row_orders[tile_index, :, lane]] = np.append(0, ranks)
        column_codes[np.isnan(dense_block.tiles.values[tile_index, :, lane])] = np.nan
    return LabelBlock(Block.from_array(codes).tiles, block.column_count)
