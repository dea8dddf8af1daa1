"""Missing values in a column, if the rows are dependent and there are covariates.

With the column's mean in its missing rows, the covariates' terms Z predict what is left of the
features F. The score F'r is then biased wherever the missingness depends on the response. So the
missing rows take the value Zβ instead, where β is the regression of F on the non-missing rows.

Since Z'r = 0, that is the same as replacing F by its complete-case residuals, with 0 in the missing
rows. These have the mean 0 given the covariates, the response and the missingness.
"""

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats
from mdcscreen.numerics.basis import PaddedBasis
from mdcscreen.numerics.complete_cases import MissingRows, residualize_complete_cases
from mdcscreen.numerics.simd.jit import compiled
from mdcscreen.stats.regression.residual_model import ResidualModel


def residualize_features(model: ResidualModel, run_features: Floats, run_indices: Array) -> Floats:
    """Compute the complete-case residuals of [column, run, feature] features, by row.

    `run_indices` holds the run of each [column, row], or -1 where the value is missing.
    """
    is_observed = run_indices >= 0
    shifted_features = run_features - run_features[:, :1]  # to avoid cancellation
    features = np.take_along_axis(shifted_features, run_indices[:, :, None], axis=1)
    whitened = np.where(is_observed[:, None], features.mT * model.sqrt_weights, 0)
    residuals, _ = residualize_complete_cases(model.whitened_terms, is_observed, whitened)
    return np.ascontiguousarray((residuals / model.sqrt_weights).mT)


@compiled
def add_imputed_rows(
    terms: PaddedBasis,
    missing_rows: MissingRows,
    coefficients: Floats,
    codes: Array,
    weights: Floats,
    feature_sums: Floats,
) -> None:
    """Add the missing rows' Zβ to a result of `ClusterAggregator.sum_features`, in place.

    `coefficients` is β as [column, feature, term]. `codes` and `weights` are the aggregator's.
    """
    column_count, feature_count, _ = coefficients.shape
    for column in range(column_count):
        for position in range(missing_rows.starts[column], missing_rows.starts[column + 1]):
            row = missing_rows.row_indices[position]
            for feature in range(feature_count):
                beta = coefficients[column, feature]
                value = terms.level_weights[row] * beta[terms.level_codes[row]]
                for term in range(terms.dense_count):
                    value += terms.dense_rows[row, term] * beta[terms.level_count + term]
                for w in range(weights.shape[1]):
                    feature_sums[w, column, codes[row], feature] += weights[row, w] * value
