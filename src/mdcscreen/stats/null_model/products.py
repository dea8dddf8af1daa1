"""Score tests for products of two covariates, which an additive model of the mean omits.

If the response and a column both depend on such a product, neither the null model nor the terms of
the second stage fit it, so the column would inherit the association.

For main effects a and b and residuals r with the variances σ²D, the score Σ aᵢbᵢrᵢ has a variance
of at most σ² Σ Dᵢaᵢ²bᵢ². Both sums are entries of one matrix product over all pairs.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats
from mdcscreen.stats.null_model.covariates import CovariateTerms


class Product(NamedTuple):
    """The product of two covariates' main effects, each given by a name and a column index."""

    first_name: str
    first_index: int
    second_name: str
    second_index: int

    def evaluate(self, covariates: Mapping[str, CovariateTerms]) -> Array:
        """Compute the term's value in each row."""
        first = covariates[self.first_name].main_effects[:, self.first_index]
        return np.asarray(first * covariates[self.second_name].main_effects[:, self.second_index])


def compute_product_chi_squares(
    covariates: Mapping[str, CovariateTerms], residuals: Floats, weights: Floats
) -> tuple[list[tuple[str, int]], Floats]:
    """Test every product against the n-by-k `residuals`, whose variances are `weights`.

    Return the main effects, and the matrix of their products' χ² statistics with k degrees of
    freedom. Its diagonal blocks and its lower triangle are NaN.
    """
    keys = [
        (name, index)
        for name, terms in covariates.items()
        for index in range(terms.main_effects.shape[1])
    ]
    effects = np.hstack([terms.main_effects for terms in covariates.values()], dtype=np.float64)
    squared_scores = sum(np.square(effects.T * target @ effects) for target in residuals.T)
    squares = np.square(effects)
    variances = squares.T * weights @ squares
    counts = [terms.main_effects.shape[1] for terms in covariates.values()]
    owners = np.repeat(np.arange(len(counts)), counts)
    return keys, np.where(owners[:, None] < owners, squared_scores / (variances + 1e-300), np.nan)
