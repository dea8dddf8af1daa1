"""The plot of a comparison of methods on simulated data."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from mdcscreen.plots import style
from mdcscreen.results.output.text import truncate_name
from mdcscreen.simulation.criteria import Performance

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_LABEL_LENGTH = 22


def plot_model_sizes(performances: Mapping[str, Performance], ax: Axes | None = None) -> Axes:
    """Draw the quantiles of each method's minimum model size S, with its P_all on the right."""
    method_count = len(performances)
    ax = style.prepare_axes(ax, (6.4, 1.3 + 0.27 * method_count))
    y = np.arange(method_count)
    quantiles = np.array([performance.size_quantiles for performance in performances.values()])
    minimum_sizes = np.array([len(performance.active) for performance in performances.values()])
    percentile_5, lower_quartile, median, upper_quartile, percentile_95 = quantiles.T
    entries = {
        "median": style.draw_points(ax, median, y, style.DARK, 5, zorder=3),
        "25–75%": ax.hlines(y, lower_quartile, upper_quartile, color=style.BLUE, linewidth=4),
        "5–95%": ax.hlines(y, percentile_5, percentile_95, color=style.BLUE, linewidth=1),
        "best possible": style.draw_points(
            ax, minimum_sizes, y, style.RED, 9, marker="|", markeredgewidth=1.2
        ),
    }
    style.configure_rank_axis(ax, int(np.ceil(percentile_95.max())))
    ax.set(xlabel="Minimum model size", ylim=(method_count - 0.4, -0.6))
    labels = [truncate_name(str(label), _MAX_LABEL_LENGTH) for label in performances]
    ax.set_yticks(y, labels, **style.LITERAL_TEXT)

    rate_axis = ax.secondary_yaxis("right")
    rate_axis.set_yticks(y, [f"{performance.p_all:.2f}" for performance in performances.values()])
    rate_axis.tick_params(length=0, labelsize="small")
    rate_axis.spines["right"].set_visible(False)
    rate_axis.set_ylabel("P_all", **style.LITERAL_TEXT)
    style.add_legend(ax, entries, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return ax
