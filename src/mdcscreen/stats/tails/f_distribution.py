"""The upper tail of the F distribution, in logarithms."""

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats

# Smaller tail probabilities lose precision as subnormal numbers.
_MIN_DIRECT_PVALUE = 1e-290
# With this many degrees of freedom, a variance is as good as known.
_MAX_DENOMINATOR_DF = 1e8


@np.errstate(all="ignore")
def compute_f_log_sf(log_f: Floats, numerator_df: Array, denominator_df: Array) -> Floats:
    """Compute log P(F > exp(`log_f`)), which stays finite where the probability underflows.

    P = Iₓ(a, b), with a and b half the denominator's and numerator's degrees of freedom, and
    x = a / (a + bF). In the far tail, Iₓ(a, b) = xᵃ (1 - x)ᵇ / (a B(a, b)) times a series (DLMF
    8.17.8) whose terms fall almost geometrically, at the ratio x (a + b) / (a + 1).
    """
    from scipy.special import betainc, betaln

    log_f, a, b = np.broadcast_arrays(log_f, denominator_df / 2, numerator_df / 2)
    log_odds = log_f + np.log(b / a)  # of 1 - x
    log_x = -np.logaddexp(0, log_odds)
    pvalues = betainc(a, b, np.exp(log_x))
    log_pvalues = np.log(pvalues)
    if (is_far := pvalues < _MIN_DIRECT_PVALUE).any():
        log_leading_term = (a + b) * log_x + b * log_odds - np.log(a) - betaln(a, b)
        log_series = -np.log1p(-np.exp(log_x) * (a + b) / (a + 1))
        log_pvalues[is_far] = (log_leading_term + log_series)[is_far]
    return np.asarray(log_pvalues)


@np.errstate(all="ignore")
def compute_chi_square_log_sf(
    chi_squares: Floats, df: Array | int, inverse_variance_df: Floats | float = 0
) -> Floats:
    """Compute the log tail of χ² with `df` degrees of freedom, without underflow.

    The statistic may be divided by a variance estimate with 1 / `inverse_variance_df` degrees.
    """
    denominator_df = 1 / np.maximum(inverse_variance_df, 1 / _MAX_DENOMINATOR_DF)
    return compute_f_log_sf(np.log(chi_squares / df), np.asarray(df), denominator_df)
