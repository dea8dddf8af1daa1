"""The regression terms of a batch of pairs. Arrays of terms are [pair, term, row].

A pair uses the rows in which both of its variables are observed, and its terms are 0 in the others.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from mdcscreen.methods.interactions.features import (
    compute_contrasts,
    compute_numeric_features,
    encode_levels,
)
from mdcscreen.numerics.arrays import Array, Floats
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.centering import compute_unit_rows
from mdcscreen.numerics.scaling import orthonormalize_rows

# The constants below are heuristics, which the `interactions` table of `make calibration` checks.
# Two variables are dependent if the products of their features have a mean this many standard
# errors from 0. A smaller dependence lets an omitted curve move a z score no more than noise does.
_MIN_DEPENDENCE_Z_SCORE = 3
# A variable gets up to ∛n cosines, within these limits.
_MAX_COSINE_COUNT = 16
_MIN_ROWS_PER_COSINE = 16


class _VariableTerms(NamedTuple):
    """The terms of one variable of each pair."""

    features: Floats
    main_effects: Floats  # which every pair's model has
    curves: Floats  # further main effects
    scale_terms: Floats  # of the log variance of the errors


class PairTerms(NamedTuple):
    """What the regressions of a batch of pairs need."""

    is_observed: Array  # [pair, row]
    basis: Floats  # orthonormal; spans the null model's terms and both main effects
    products: Floats  # of the features. The first is that of the lines, if both variables have one
    scale_terms: Floats


def build_pair_terms(
    null_terms: Floats,
    values: Floats,
    are_categorical: tuple[bool, bool],
    effective_row_count: float,
    is_straight: bool,
) -> PairTerms:
    """Build the terms of pairs whose variables are of the same two kinds.

    A product is correlated with a curve in one variable only if the variables are dependent. So
    other pairs get few main effects, which saves degrees of freedom.

    Parameters
    ----------
    null_terms
        The null model's terms, as [term, row].
    values
        [variable, pair, row]: numbers or category codes, with NaN for missing values.
    effective_row_count
        As in `build_covariate_terms`.
    is_straight
        Whether only the line of a numeric variable enters the products.
    """
    is_observed = ~np.isnan(values).any(axis=0)
    values = np.where(is_observed, values, np.nan)
    pair_count, row_count = is_observed.shape
    cosine_count = int(min(np.cbrt(row_count), effective_row_count / _MIN_ROWS_PER_COSINE))
    first, second = (
        _build_level_terms(variable)
        if is_categorical
        else _build_numeric_terms(variable, min(cosine_count, _MAX_COSINE_COUNT))
        for variable, is_categorical in zip(values, are_categorical, strict=True)
    )
    products = first.features[:, :, None] * second.features[:, None]
    z_scores = products.sum(axis=3) / row_count**0.5
    needs_curves = np.abs(z_scores).max(axis=(1, 2)) > _MIN_DEPENDENCE_Z_SCORE
    if is_straight:
        first_stop, second_stop = (None if kind else 1 for kind in are_categorical)
        products = products[:, :first_stop, :second_stop]

    parts = [np.broadcast_to(null_terms, (pair_count, *null_terms.shape))]
    parts += first.main_effects, second.main_effects
    if needs_curves.any():
        parts += (side.curves * needs_curves[:, None, None] for side in (first, second))
    terms = np.concatenate(parts, axis=1)
    terms *= is_observed[:, None]
    constant = np.ones((pair_count, 1, row_count))
    scale_terms = np.concatenate([constant, first.scale_terms, second.scale_terms], axis=1)
    return PairTerms(
        is_observed,
        orthonormalize_rows(terms),
        products.reshape(pair_count, -1, row_count),
        scale_terms * is_observed[:, None],
    )


def _build_numeric_terms(values: Floats, cosine_count: int) -> _VariableTerms:
    """Use the values x, the line u and u², and as curves x² and cosines in the ranks."""
    block = Block.from_array(values.T)
    features = np.empty((len(values), 2, block.row_count))
    compute_numeric_features(block, features)
    x = compute_unit_rows(block.tiles)[: len(values)]
    u = features[:, 0]
    main_effects = np.stack([u, u * u, x], axis=1)
    curves = np.empty((len(values), 0, block.row_count))
    if _has_many_values(block):
        # tanh(1.25u) is close to -cos πΦ(u), so its Chebyshev polynomials are close to cosines.
        cosines = chebvander(np.tanh(1.25 * u), cosine_count).mT[:, 1:]
        curves = np.concatenate([(x * x)[:, None], cosines], axis=1)
    return _VariableTerms(features, main_effects, curves, main_effects[:, :2])


def _has_many_values(block: Block) -> bool:
    """Test whether a column has over three distinct values. Otherwise the other terms span all."""
    values = block.sorted_tiles.values
    return bool((np.diff(values, axis=1) > 0).sum(axis=1).max() > 2)


def _build_level_terms(codes: Floats) -> _VariableTerms:
    indicators = encode_levels(codes)
    contrasts = compute_contrasts(indicators)
    return _VariableTerms(contrasts, indicators, indicators[:, :0], contrasts)
