"""A large symmetric matrix stored as a lower triangle, and quadratic forms in it."""

from dataclasses import dataclass

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats
from mdcscreen.numerics.cancellation import raise_if_cancelled
from mdcscreen.numerics.simd.access import allocate_tiles, load, store
from mdcscreen.numerics.simd.jit import compiled, inlined
from mdcscreen.numerics.simd.lanes import LANES, broadcast_scalar, where

_BATCH_VALUES = 2**20  # heuristic: a batch of expanded features stays in the CPU cache
_PANEL_ROWS = 5  # rows of L that are multiplied at once; their accumulators fill the registers


@dataclass(frozen=True, eq=False)
class SymmetricMatrix:
    """The matrix P = L + L', where L is `lower`: lower triangular and row-major."""

    lower: Floats

    def multiply(self, vectors: Floats) -> Floats:
        """Return P times a vector or an n-by-k matrix."""
        return self.lower @ vectors + self.lower.T @ vectors

    def compute_quadratic_forms(self, features: Floats, run_indices: Array) -> Floats:
        """Compute F'PF for each column, as [column, feature, feature].

        Row i of F is `features[column, run_indices[column, i]]`, centered, or zero if that run
        index is -1. BLAS is avoided because its rounding would depend on the other columns.
        """
        column_count, _, rank = features.shape
        forms = np.empty((column_count, rank, rank))
        batch_size = max(_BATCH_VALUES // (LANES * rank * len(self.lower)), 1) * LANES
        for start in range(0, column_count, batch_size):
            raise_if_cancelled()
            batch = slice(start, start + batch_size)
            vectors = expand_features(np.ascontiguousarray(features[batch]), run_indices[batch])
            by_lane = _compute_lower_forms(self.lower, vectors, rank)
            lower_forms = by_lane.transpose(0, 3, 1, 2).reshape(-1, rank, rank)[: len(forms[batch])]
            forms[batch] = lower_forms + lower_forms.swapaxes(1, 2)
        return forms


@compiled
def expand_features(features: Floats, run_indices: Array) -> Floats:
    """Expand per-run `features` to centered per-row vectors, as [tile and feature, row, lane]."""
    column_count, row_count = run_indices.shape
    rank = features.shape[2]
    vectors = allocate_tiles(-(-column_count // LANES) * rank, row_count)
    for vector_index in range(len(vectors)):
        feature = vector_index % rank
        for lane in range(LANES):
            column = min(vector_index // rank * LANES + lane, column_count - 1)
            origin = features[column, 0, feature]
            for row in range(row_count):
                run_index = run_indices[column, row]
                value = features[column, run_index, feature] - origin if run_index >= 0 else np.nan
                vectors[vector_index, row, lane] = value
        total = broadcast_scalar(0)
        observed_count = broadcast_scalar(0)
        for row in range(row_count):
            x = load(vectors, (vector_index, row))
            total += where(x == x, x, 0)
            observed_count += where(x == x, 1, 0)
        mean = total / observed_count
        for row in range(row_count):
            x = load(vectors, (vector_index, row))
            store(vectors, (vector_index, row), where(x == x, x - mean, 0))
    return vectors


@compiled
def _compute_lower_forms(lower: Floats, vectors: Floats, rank: int) -> Floats:
    """Compute F'LF as [tile, feature, feature, lane], in one pass over L."""
    row_count = len(lower)
    forms = np.zeros((len(vectors) // rank, rank, rank, LANES))
    products = allocate_tiles(1, _PANEL_ROWS)[0]
    for first_row in range(0, row_count, _PANEL_ROWS):
        for vector_index in range(len(vectors)):
            _multiply_panel(lower, first_row, vectors[vector_index], products)
            tile_index = vector_index // rank
            right_feature = vector_index % rank
            for left_feature in range(rank):
                left_index = tile_index * rank + left_feature
                total = load(forms, (tile_index, left_feature, right_feature))
                for row in range(first_row, min(first_row + _PANEL_ROWS, row_count)):
                    total += load(vectors, (left_index, row)) * load(products, row - first_row)
                store(forms, (tile_index, left_feature, right_feature), total)
    return forms


@inlined
def _multiply_panel(lower: Floats, first_row: int, vector: Floats, products: Floats) -> None:
    """Write to `products` the five rows of L from `first_row`, times `vector`."""
    last_row = len(lower) - 1
    row0 = lower[first_row]
    row1 = lower[min(first_row + 1, last_row)]
    row2 = lower[min(first_row + 2, last_row)]
    row3 = lower[min(first_row + 3, last_row)]
    row4 = lower[min(first_row + 4, last_row)]
    sum0 = sum1 = sum2 = sum3 = sum4 = broadcast_scalar(0)
    for index in range(min(first_row + _PANEL_ROWS, last_row + 1)):
        x = load(vector, index)
        sum0 += row0[index] * x
        sum1 += row1[index] * x
        sum2 += row2[index] * x
        sum3 += row3[index] * x
        sum4 += row4[index] * x
    for offset, total in enumerate((sum0, sum1, sum2, sum3, sum4)):
        store(products, offset, total)
