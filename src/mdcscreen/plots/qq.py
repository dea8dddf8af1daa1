"""The quantile-quantile plot of p-values."""

from typing import TYPE_CHECKING

import numpy as np

from mdcscreen.plots import style
from mdcscreen.plots.scores import draw_pvalue_cutoff
from mdcscreen.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def pvalue_quantiles(result: Result, ax: Axes | None = None) -> Axes:
    """Draw the sorted p-values against their medians under the null, omitting constant columns.

    A few points above the band are signals. A curve that leaves it from the start indicates related
    rows, batches, or a signal in most columns. The band is pointwise, for independent columns.

    Parameters
    ----------
    result
        What `screen` returned, with p-values.
    ax
        The axes to draw on. The default is a new figure.

    Returns
    -------
    Axes

    See Also
    --------
    manhattan : The p-values along the genome.

    Examples
    --------
    >>> import numpy as np, mdcscreen as ms
    >>> from mdcscreen import plots
    >>> X = np.random.default_rng(0).normal(size=(100, 500))
    >>> plots.pvalue_quantiles(ms.screen(X, X[:, 3] ** 2, pvalues=True)).get_ylabel()
    'Observed −log₁₀ p'
    """
    neg_log10_pvalues = result.compute_neg_log10_pvalues()
    ax = style.prepare_axes(ax, (4.4, 4.2))
    from scipy.special import betaincinv

    test_count = max(result.tested_count, 1)  # constant columns have p = 1, so they sort last
    evenly_spaced = np.linspace(0, test_count - 1, 100).astype(np.intp)
    indices = np.union1d(style.sample_log_spaced_indices(test_count), evenly_spaced)
    observed = np.sort(neg_log10_pvalues)[::-1][indices]
    # The k-th smallest of m uniform p-values is Beta(k, m - k + 1).
    null_quantiles = betaincinv(indices + 1, test_count - indices, [[0.025], [0.5], [0.975]])
    upper, expected, lower = -np.log10(null_quantiles)

    band = ax.fill_between(expected, lower, upper, color=style.LIGHT, alpha=0.5, linewidth=0)
    (line,) = ax.plot(expected, expected, color=style.GRAY, linewidth=1)
    points = style.draw_points(ax, expected, observed, style.BLUE, 4)
    ax.set(xlabel="Expected −log₁₀ p", ylabel="Observed −log₁₀ p")
    label = f"inflation {result.inflation:.2f}" if result.has_inflation else "observed"
    entries = {label: points, "null, 95% band": (band, line), **draw_pvalue_cutoff(ax, result)}
    style.add_top_legend(ax, entries)
    return ax
