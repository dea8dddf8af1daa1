"""The check for sentinels in X, which needs the range of every column."""

from typing import Any

import numpy as np

from mdcscreen.data.dataset import Dataset
from mdcscreen.data.sentinels import check_column_sentinels
from mdcscreen.engine.executor import Executor
from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.block_splitting import COMPACT_BLOCKS


def check_no_sentinels(
    data: Dataset,
    executor: Executor,
    min_values: Floats | None = None,
    max_values: Floats | None = None,
) -> None:
    """Raise an error if `data` has a sentinel. Unless the ranges are given, this takes a pass."""
    # A PLINK fileset has its own encoding of missing values.
    if data.allows_sentinels or data.full_ids:
        return
    if min_values is None or max_values is None:
        ranges = np.empty((2, data.shape[1]))
        outputs = executor.map_blocks(
            _get_ranges, data.source, COMPACT_BLOCKS, None, _compute_sparse_ranges
        )
        for column_indices, block_ranges in outputs:
            ranges[:, column_indices] = block_ranges
        min_values, max_values = ranges[0], ranges[1]
    check_column_sentinels(data, min_values, max_values)


def _get_ranges(block: Block) -> Floats:
    return np.stack([block.flatten_lanes(block.min_values), block.flatten_lanes(block.max_values)])


def _compute_sparse_ranges(span: Any) -> tuple[int, Floats]:
    """Return all of a sparse span's ranges without building blocks, and none of any other's."""
    if not getattr(span, "has_canonical_format", False):
        return 0, np.empty((2, 0))
    return span.shape[1], np.array([span.nanmin(axis=0).toarray(), span.nanmax(axis=0).toarray()])
