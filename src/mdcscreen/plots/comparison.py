"""The plot of several methods' ranks for the same columns."""

from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from mdcscreen.plots import style
from mdcscreen.results.comparison import Comparison
from mdcscreen.results.output.text import truncate_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def method_ranks(comparison: Comparison, ax: Axes | None = None) -> Axes:
    """Draw each method's rank for the leading columns. Those that SIS misses are named in bold.

    Parameters
    ----------
    comparison
        What `compare` returned.
    ax
        The axes to draw on. The default is a new figure.

    Returns
    -------
    Axes

    See Also
    --------
    mdcscreen.compare : Makes the comparison.

    Examples
    --------
    >>> import numpy as np, mdcscreen as ms
    >>> from mdcscreen import plots
    >>> X = np.random.default_rng(0).normal(size=(200, 500))
    >>> ax = plots.method_ranks(ms.compare(X, X[:, 3] ** 2, ["mdc", "sis"]))
    >>> ax.get_yticklabels()[0].get_text()
    'x3'
    """
    column_indices = comparison.leading_columns
    results = comparison.results
    ax = style.prepare_axes(ax, (6.4, 1.8 + 0.27 * len(column_indices)))
    y = np.arange(len(column_indices))
    ranks_by_method = np.array([ranks[column_indices] for ranks in comparison.ranks.values()])
    ax.hlines(y, 1, ranks_by_method.max(axis=0), color=style.LIGHT, linewidth=0.8)

    # Small vertical offsets keep equal ranks from overlapping.
    offsets = (np.arange(len(results)) - (len(results) - 1) / 2) * min(0.1, 0.5 / len(results))
    # Six colors and seven markers give 42 distinct styles.
    marker_styles = zip(cycle((style.BLUE, *style.PALETTE[2:])), cycle("osD^vP<"))
    entries = {}
    for label, ranks, offset in zip(results, ranks_by_method, offsets, strict=True):
        is_linear = label == comparison.linear_label
        color, marker = (style.RED, "X") if is_linear else next(marker_styles)
        size = (8 if is_linear else 5.5) * (0.7 if style.is_narrow(ax) else 1)
        points = style.draw_points(ax, ranks, y + offset, color, size, marker=marker)
        entries[comparison.titles[label]] = points
    selected_counts = {len(result.selected) for result in results.values()}
    if len(selected_counts) == 1 and (count := max(selected_counts)):
        shading = ax.axvspan(0.5, count + 0.5, color=style.BLUE, alpha=0.07, lw=0)
        entries[f"kept ({count:,})"] = shading

    style.configure_rank_axis(ax, len(comparison.first_result.scores))
    names = comparison.first_result.get_names(column_indices)
    ax.set_yticks(y, list(map(truncate_name, names)), **style.LITERAL_TEXT)
    for tick, column_index in zip(ax.get_yticklabels(), column_indices, strict=True):
        tick.set_fontweight("bold" if column_index in comparison.missed else "normal")
    ax.set_ylim(len(column_indices) - 0.4, -0.6)
    if style.is_narrow(ax):
        ax.tick_params(labelsize="x-small")
    style.add_legend(
        ax,
        entries,
        style.MAX_LEGEND_COLUMNS,
        loc="lower right",
        bbox_to_anchor=(1, 1),
        borderaxespad=0.2,
    )
    return ax
