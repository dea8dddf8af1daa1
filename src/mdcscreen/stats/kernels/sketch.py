"""Low-rank approximations A ≈ FF' of a kernel, whose features F are centered functions of x.

For residuals with covariance P = D - UU', the null distribution of Q depends on the eigenvalues of
PA. A sketch reduces them to those of the small matrix F'PF = F'DF - (U'F)'(U'F). Small matrices
are stored as [tile, row, column, lane], with one column of the block in each lane.
"""

from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.numerics.buffers import allocate_pooled_array
from mdcscreen.numerics.runs import Runs, load_observed_run_sizes
from mdcscreen.numerics.simd.access import allocate_tiles, gather, load, store
from mdcscreen.numerics.simd.jit import compiled, inlined
from mdcscreen.numerics.simd.lanes import LANES, Lanes, broadcast_scalar, where

# In place of the index of a row vector, requests D = I.
UNWEIGHTED = -1
# Chunk sizes that keep the operands of the inner loops in the CPU cache.
_CHUNK_RUN_COUNT = 24
_CHUNK_TERM_COUNT = 16


class Sketch(NamedTuple):
    """Features of each run, before centering: explicit `values`, or ramps between `knots`.

    A ramp rises linearly between two knots, by √(2 × their distance), and is flat elsewhere.
    """

    values: Floats | None = None  # [tile, run, feature, lane]
    knots: Floats | None = None  # [tile, knot, lane]
    linear_coefficients: Floats | None = None  # [tile, feature, lane], for which Fc is x

    def evaluate_features(self, runs: Runs, column_indices: Indices) -> Floats:
        """Return the features of `column_indices`, as [column, run, feature]."""
        tile_indices, lanes = np.divmod(column_indices, LANES)
        if self.knots is None:
            assert self.values is not None
            return np.ascontiguousarray(self.values[tile_indices, :, :, lanes])
        x = np.ascontiguousarray(runs.values[tile_indices, :, lanes])
        knots = np.ascontiguousarray(self.knots[tile_indices, :, lanes])
        features = allocate_pooled_array((*x.shape, knots.shape[1] - 1), np.float64)
        _evaluate_ramps(x, knots, features)
        return features


class SketchProducts(NamedTuple):
    """The products of a sketch's centered features F with row vectors u and weights D."""

    sketch: Sketch
    terms: Floats  # [tile, u, feature, lane]: F'u
    grams: Floats  # [D, tile, feature, feature, lane]: F'DF
    weight_totals: Floats  # [D, tile, lane]: the sum of D over the complete rows


@compiled
def _evaluate_ramps(x: Floats, knots: Floats, features: Floats) -> None:
    column_count, run_count, ramp_count = features.shape
    for j in range(column_count):
        for ramp in range(ramp_count):
            lower_knot = knots[j, ramp]
            width = knots[j, ramp + 1] - lower_knot
            slope = np.sqrt(2 / max(width, 1e-300))
            for i in range(run_count):
                features[j, i, ramp] = min(max(x[j, i] - lower_knot, 0.0), width) * slope


@inlined
def compute_feature_center(
    runs: Runs, values: Floats, tile_index: int, feature: int
) -> tuple[Lanes, Lanes]:
    """Return a feature's first value, and its mean relative to that over the complete rows.

    Subtracting the two in turn makes a constant feature exactly zero.
    """
    origin = load(values, (tile_index, 0, feature))
    total = broadcast_scalar(0)
    for i in range(values.shape[1]):
        size = load_observed_run_sizes(runs, tile_index, i)
        total += where(size > 0, size * (load(values, (tile_index, i, feature)) - origin), 0)
    return origin, total / load(runs.observed_counts, tile_index)


@compiled
def compute_feature_products(
    runs: Runs, values: Floats, term_count: int, weight_indices: Indices
) -> tuple[Floats, Floats, Floats]:
    """Compute the arrays of `SketchProducts` for explicit feature `values`.

    u is each of the first `term_count` row vectors, and D each of those at `weight_indices`.
    """
    tile_count, run_count, rank, _ = values.shape
    term_products = np.zeros((tile_count, term_count, rank, LANES))
    grams = np.zeros((len(weight_indices), tile_count, rank, rank, LANES))
    weight_totals = np.zeros((len(weight_indices), tile_count, LANES))
    features = allocate_tiles(rank, _CHUNK_RUN_COUNT)
    weighted_features = allocate_tiles(rank, _CHUNK_RUN_COUNT)
    term_sums = allocate_tiles(max(term_count, 1), _CHUNK_RUN_COUNT)
    centers = allocate_tiles(rank, 2)
    for tile_index in range(tile_count):
        for a in range(rank):
            origin, mean = compute_feature_center(runs, values, tile_index, a)
            store(centers, (a, 0), origin)
            store(centers, (a, 1), mean)
        for start in range(0, run_count, _CHUNK_RUN_COUNT):
            length = min(run_count - start, _CHUNK_RUN_COUNT)
            for a in range(rank):
                origin = load(centers, (a, 0))
                mean = load(centers, (a, 1))
                for i in range(length):
                    value = load(values, (tile_index, start + i, a)) - origin - mean
                    is_observed = load_observed_run_sizes(runs, tile_index, start + i) > 0
                    store(features, (a, i), where(is_observed, value, 0))
            for k in range(term_count):
                sums = runs.sums[k]
                for i in range(length):
                    store(
                        term_sums, (k, i), gather(sums, runs.sum_indices, (tile_index, start + i))
                    )
            _add_products(term_sums, term_count, features, length, term_products[tile_index], False)
            for w in range(len(weight_indices)):
                sums = runs.sums[max(weight_indices[w], 0)]
                total = load(weight_totals, (w, tile_index))
                for i in range(length):
                    weight = load_observed_run_sizes(runs, tile_index, start + i)
                    if weight_indices[w] != UNWEIGHTED:
                        run_sum = gather(sums, runs.sum_indices, (tile_index, start + i))
                        weight = where(weight > 0, run_sum, 0)
                    total += weight
                    for a in range(rank):
                        store(weighted_features, (a, i), weight * load(features, (a, i)))
                store(weight_totals, (w, tile_index), total)
                _add_products(weighted_features, rank, features, length, grams[w, tile_index], True)
        for w in range(len(weight_indices)):
            for a in range(rank):
                for b in range(a):
                    store(grams, (w, tile_index, b, a), load(grams, (w, tile_index, a, b)))
    return term_products, grams, weight_totals


@inlined
def _add_products(
    left: Floats, left_count: int, right: Floats, length: int, out: Floats, lower_only: bool
) -> None:
    """Add Σᵢ left[a, i] right[b, i] to out[a, b], in 2-by-2 blocks that use each load twice."""
    for a in range(0, left_count, 2):
        c = min(a + 1, left_count - 1)
        for b in range(0, a + 1 if lower_only else len(right), 2):
            d = min(b + 1, len(right) - 1)
            ab = load(out, (a, b))
            ad = load(out, (a, d))
            cb = load(out, (c, b))
            cd = load(out, (c, d))
            for i in range(length):
                left_a = load(left, (a, i))
                left_c = load(left, (c, i))
                right_b = load(right, (b, i))
                right_d = load(right, (d, i))
                ab += left_a * right_b
                ad += left_a * right_d
                cb += left_c * right_b
                cd += left_c * right_d
            store(out, (a, b), ab)
            store(out, (a, d), ad)
            store(out, (c, b), cb)
            store(out, (c, d), cd)


@compiled
def subtract_projection(gram: Floats, term_products: Floats) -> Floats:
    """Compute F'(D - UU')F from `gram` = F'DF and `term_products` = U'F."""
    projected = np.empty_like(gram)
    term_count = term_products.shape[1]
    for tile_index in range(len(gram)):
        for start in range(0, max(term_count, 1), _CHUNK_TERM_COUNT):
            for a in range(gram.shape[1]):
                for b in range(a + 1):
                    index = (tile_index, a, b)
                    entry = load(projected, index) if start else load(gram, index)
                    for k in range(start, min(start + _CHUNK_TERM_COUNT, term_count)):
                        left = load(term_products, (tile_index, k, a))
                        entry -= left * load(term_products, (tile_index, k, b))
                    store(projected, (tile_index, a, b), entry)
                    store(projected, (tile_index, b, a), entry)
    return projected


@compiled
def compute_power_traces(matrices: Floats) -> Floats:
    """Compute tr C, tr C², tr C³ and tr C⁴ of the symmetric `matrices` C, as [power, column]."""
    traces = np.empty((4, len(matrices) * LANES))
    rank = matrices.shape[1]
    for tile_index in range(len(matrices)):
        trace = square_trace = cube_trace = fourth_power_trace = broadcast_scalar(0)
        for a in range(rank):
            trace += load(matrices, (tile_index, a, a))
            for b in range(a + 1):
                entry = load(matrices, (tile_index, a, b))
                square_entry = broadcast_scalar(0)
                for k in range(rank):
                    left = load(matrices, (tile_index, a, k))
                    square_entry += left * load(matrices, (tile_index, b, k))
                multiplicity = 1 if a == b else 2
                square_trace += multiplicity * entry * entry
                cube_trace += multiplicity * entry * square_entry
                fourth_power_trace += multiplicity * square_entry * square_entry
        for index, value in enumerate((trace, square_trace, cube_trace, fourth_power_trace)):
            store(traces, (index, tile_index * LANES), value)
    return traces


@compiled
def evaluate_quadratic_form(matrices: Floats, vectors: Floats) -> Floats:
    """Compute v'Cv for each column, given `vectors` as [tile, entry, lane]."""
    forms = np.empty(len(matrices) * LANES)
    for tile_index in range(len(matrices)):
        total = broadcast_scalar(0)
        for a in range(matrices.shape[1]):
            for b in range(matrices.shape[1]):
                product = load(vectors, (tile_index, a)) * load(matrices, (tile_index, a, b))
                total += product * load(vectors, (tile_index, b))
        store(forms, tile_index * LANES, total)
    return forms
