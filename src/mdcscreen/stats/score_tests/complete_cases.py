"""The first stage's refit of the null model on each column's non-missing rows.

In the notation of `projection`, let Z = D^(-1/2) U be the orthonormal terms and e = D^(-1/2) r the
whitened residuals. On a column's non-missing rows let C = Z'Z, b = Z'e and G = U'F. Regressing both
the features F and the residuals on the terms there gives (Frisch and Waugh 1933)

    scores                  F'r - G'C⁻¹b
    their covariance / σ²   F'DF - G'C⁻¹G
    residual sum of squares e'e - b'C⁻¹b

For a complete column, C = I and b = 0. Since Z'e = 0 on all rows, b is minus the sum over the
missing rows, so the refit reads only those.
"""

from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.basis import Basis
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.complete_cases import multiply_missing_rows, solve_complete_cases
from mdcscreen.numerics.simd.lanes import LANES
from mdcscreen.stats.regression.residual_model import ResidualModel


class CompleteCaseRefit(NamedTuple):
    """What the refit changes for one residual model. For a complete column it changes nothing."""

    score_shifts: Floats  # -G'C⁻¹b, as [tile, target, feature, lane]
    gram_shifts: Floats  # G'G - G'C⁻¹G, as [tile, feature, feature, lane]
    variance_ratios: Floats  # the residual sum of squares over that of the centered e, by column
    df_resid: Floats


def refit_complete_cases(
    model: ResidualModel, residuals: Floats, block: Block, term_products: Floats
) -> CompleteCaseRefit:
    """Refit `model` for each column of `block`.

    Parameters
    ----------
    residuals
        r as [target, row]: those of `model`, or of one of its permutations.
    term_products
        G as [tile, term, feature, lane].
    """
    tile_count, term_count, feature_count, _ = term_products.shape
    missing_rows = block.missing_rows
    errors = residuals / model.sqrt_weights
    g = term_products.transpose(0, 3, 2, 1).reshape(-1, feature_count, term_count)
    b = -multiply_missing_rows(model.whitened_terms, missing_rows, errors)
    solutions, ranks = solve_complete_cases(model.whitened_terms, missing_rows, np.hstack([g, b]))
    feature_coefficients = solutions[:, :feature_count]
    error_coefficients = solutions[:, feature_count:]

    observed_counts = block.observed_counts.ravel()
    variance_ratios = np.ones(len(observed_counts))
    if model.fitted_means is None:
        explained_squares = np.einsum("jkq,jkq->j", b, error_coefficients)
        variance_ratios = _compute_variance_ratios(errors, block, explained_squares)

    def arrange_by_tile(matrices: Floats) -> Floats:
        return np.moveaxis(matrices.reshape(tile_count, LANES, *matrices.shape[1:]), 1, -1)

    return CompleteCaseRefit(
        score_shifts=arrange_by_tile(-error_coefficients @ g.mT),
        gram_shifts=arrange_by_tile((g - feature_coefficients) @ g.mT),
        variance_ratios=variance_ratios,
        df_resid=observed_counts - ranks,
    )


def _compute_variance_ratios(errors: Floats, block: Block, explained_squares: Floats) -> Floats:
    """Divide e'e - b'C⁻¹b by the centered sum of squares of e, which `ErrorSums` holds."""
    summands = np.vstack([np.square(errors).sum(axis=0), errors])
    constant = Basis.from_columns(np.empty((block.row_count, 0)))
    missing_sums = multiply_missing_rows(constant, block.missing_rows, summands)[:, :, 0]
    observed_sums = summands.sum(axis=1) - missing_sums
    observed_counts = block.observed_counts.ravel()
    squares = observed_sums[:, 0]
    centered_squares = squares - np.square(observed_sums[:, 1:]).sum(axis=1) / observed_counts
    ratios = (squares - explained_squares) / centered_squares
    return np.where(observed_counts < block.row_count, ratios, 1)
