"""The 95% confidence interval of an effect: effect ± quantile × se.

The quantile is Student's for least squares, and the normal one (Wald's interval) for odds and
hazard ratios. A response that varies within subjects has a sandwich standard error, and so gets
Student's quantile on one less than the number of subjects.
"""

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.stats.null_model.fitted import FittedNullModel

UPPER_PROBABILITY = 0.975
NORMAL_QUANTILE = 1.959963984540054
# From here on, the relative error of the series in `compute_student_quantiles` is below 10⁻⁶.
_MIN_SERIES_DF = 15


def compute_interval_quantiles(
    null_model: FittedNullModel, observed_counts: Floats, is_least_squares: bool
) -> Floats | float:
    """Compute the multiple of `se` for columns with `observed_counts` non-missing rows."""
    if (sandwich_df := null_model.covariance.sandwich_df) is not None:
        return compute_student_quantiles(np.full(1, float(sandwich_df)))
    if not is_least_squares:
        return NORMAL_QUANTILE
    model = null_model.working_model
    row_counts = np.minimum(observed_counts, len(model.targets))
    term_count = 1 + (model.basis.rank if model.basis else 1)
    return compute_student_quantiles(np.maximum(row_counts - term_count, 1))


def compute_student_quantiles(df: Floats) -> Floats:
    """Compute the 0.975 quantile of Student's t for each number of degrees of freedom in `df`.

    The series in 1 / df (Abramowitz and Stegun 1964, 26.7.5) spares most runs the import of SciPy.
    """
    z = NORMAL_QUANTILE
    coefficients = [
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (z**3 + z) / 4,
        z,
    ]
    quantiles = np.asarray(np.polyval(coefficients, 1 / df), np.float64)
    if (is_small := df < _MIN_SERIES_DF).any():
        from scipy.special import stdtrit

        quantiles[is_small] = stdtrit(df[is_small], UPPER_PROBABILITY)
    return quantiles
