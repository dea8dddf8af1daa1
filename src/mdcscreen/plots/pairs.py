"""Plots of `screen_each`: a dot plot of markers, and a heat map of other pairs."""

from typing import TYPE_CHECKING, Any

import numpy as np

from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.plots.style import (
    DARK,
    GRAY,
    LIGHT,
    LITERAL_TEXT,
    add_legend,
    is_narrow,
    measure_size,
    prepare_axes,
)
from mdcscreen.results.output.text import truncate_name
from mdcscreen.results.pairs import EachResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_COLUMNS = 48
MAX_RESPONSES = 30
# Each class gets this many markers, or more if the plot would have fewer than the target in all.
MARKERS_PER_CLASS = 6
TARGET_MARKER_COUNT = 24
CELL_INCHES = 0.18
MAX_DOT_AREA = 130  # square points
# In points: the least width of a column with a legible label, and the width that the responses'
# labels and the color bar take from the given axes.
MIN_COLUMN_WIDTH = 9
DECORATION_WIDTH = 65


def dot_plot(result: EachResult, ax: Axes | None = None) -> Axes:
    """Draw each class's best markers against every class.

    A dot's area is the fraction of the class's values that are not 0. Its colour is their mean,
    on a scale from that column's lowest class mean to its highest.

    Parameters
    ----------
    result
        What `screen_each` returned for class labels.
    ax
        The axes to draw on. The default is a new figure.

    Returns
    -------
    Axes

    See Also
    --------
    heat_map : The plot for numeric responses.

    Examples
    --------
    >>> import numpy as np, mdcscreen as ms
    >>> X = np.random.default_rng(0).normal(size=(100, 500))
    >>> ax = dot_plot(ms.screen_each(X, np.where(X[:, 3] > X[:, 8], "a", "b"), keep=1))
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['x3', 'x8']
    """
    if (sums := result.class_sums) is None:
        raise InputError("a dot plot needs markers of classes; draw other pairs with heat_map")
    class_indices, column_indices, marker_classes = _select_markers(
        result, _count_fitting_columns(ax)
    )
    ax = _prepare_grid(result, ax, class_indices, column_indices)
    ax.set_ylabel(f"{truncate_name(result.class_variable or '', 30)} (rows)", **LITERAL_TEXT)
    if not len(column_indices):
        return ax
    class_sizes = sums.row_counts.max(axis=0)
    class_names = list(result.response_names)
    if result.reference is not None:
        class_indices = np.append(class_indices, len(class_names))
        class_names.append(result.reference)
        ax.set_ylim(len(class_indices) - 0.4, -0.6)
    labels = [
        f"{truncate_name(class_names[index], 30)} ({class_sizes[index]:,.0f})"
        for index in class_indices
    ]
    ax.set_yticks(range(len(class_indices)), labels, **LITERAL_TEXT)

    positions = np.searchsorted(sums.column_indices, column_indices)
    row_counts = sums.row_counts[positions]
    with np.errstate(all="ignore"):
        nonzero_fractions = sums.nonzero_counts[positions] / row_counts
        scaled_means = sums.totals[positions] / row_counts
        scaled_means -= np.fmin.reduce(scaled_means, axis=1, keepdims=True)
        scaled_means /= np.fmax.reduce(scaled_means, axis=1, keepdims=True)
    x, y = np.indices((len(column_indices), len(class_indices)))
    width, height = measure_size(ax)
    cell_size = min((width - DECORATION_WIDTH) / len(column_indices), height / len(class_indices))
    max_area = min(MAX_DOT_AREA, cell_size**2)
    areas = max_area * nonzero_fractions[:, class_indices]
    colors = np.nan_to_num(scaled_means[:, class_indices])
    dots = ax.scatter(x, y, areas, colors, vmin=0, vmax=1, cmap="Blues", edgecolors=GRAY, lw=0.4)
    for boundary in np.flatnonzero(np.diff(marker_classes)):
        ax.axvline(boundary + 0.5, color=LIGHT, linewidth=0.6, zorder=0)

    _add_colorbar(ax, dots, "Class mean").set_ticks([0, 1], labels=["min", "max"])
    entries = {"Not 0:": ax.scatter([], [], 0)}
    for fraction in 0.1, 0.5, 1:
        entries[f"{fraction:.0%}"] = ax.scatter([], [], max_area * fraction, GRAY)
    add_legend(ax, entries, loc="lower left", bbox_to_anchor=(0, 1), frameon=False, ncols=4)
    return ax


def heat_map(result: EachResult, ax: Axes | None = None) -> Axes:
    """Draw the selected pairs among the responses with the best scores and their best columns.

    Parameters
    ----------
    result
        What `screen_each` returned.
    ax
        The axes to draw on. The default is a new figure.

    Returns
    -------
    Axes

    See Also
    --------
    dot_plot : The plot for the markers of classes.

    Examples
    --------
    >>> import numpy as np, mdcscreen as ms
    >>> X = np.random.default_rng(0).normal(size=(100, 500))
    >>> ax = heat_map(ms.screen_each(X, X[:, [3, 8]] ** 2, keep=1))
    >>> sorted(label.get_text() for label in ax.get_xticklabels())
    ['x3', 'x8']
    """
    response_indices, column_indices = _select_top_pairs(result, _count_fitting_columns(ax))
    ax = _prepare_grid(result, ax, response_indices, column_indices)
    ax.set(xlabel="Column", ylabel="Response")
    if not len(column_indices):
        return ax
    scores = _build_score_matrix(result, response_indices, column_indices)
    edges = (np.arange(count + 1) - 0.5 for count in scores.shape[::-1])
    max_score = np.nanmax(scores) or 1
    # The scale starts below 0, so that the weakest selected pair differs from an empty cell.
    mesh = ax.pcolormesh(
        *edges, scores, vmin=-max_score / 5, vmax=max_score, cmap="Blues", edgecolors="w", lw=0.5
    )
    _add_colorbar(ax, mesh, "Score, if kept").ax.set_ylim(0, max_score)
    return ax


def compute_figure_size(result: EachResult) -> tuple[float, float]:
    """Compute the size in inches that `EachResult.plot` needs."""
    if result.class_variable:
        response_indices, column_indices, _ = _select_markers(result)
    else:
        response_indices, column_indices = _select_top_pairs(result)
    return _compute_grid_size(len(response_indices), len(column_indices))


def _count_fitting_columns(ax: Axes | None) -> int:
    """Return how many columns get legible labels on `ax`, or on a new figure."""
    if ax is None:
        return MAX_COLUMNS
    return int(np.clip((measure_size(ax)[0] - DECORATION_WIDTH) / MIN_COLUMN_WIDTH, 1, MAX_COLUMNS))


def _select_markers(
    result: EachResult, max_count: int = MAX_COLUMNS
) -> tuple[Indices, Indices, Indices]:
    """Return the classes to draw, their marker columns, and the first class of each marker."""
    class_count = min(len(result.response_names), max_count)
    max_rank = max(MARKERS_PER_CLASS, TARGET_MARKER_COUNT // class_count)
    max_rank = min(max_rank, max_count // class_count)
    categorical = [index for index, labels in result.reading.levels.items() if len(labels) > 2]
    is_shown = (result.ranks <= max_rank) & ~result.is_lower & (result.responses < class_count)
    is_shown &= ~np.isin(result.columns, categorical)
    pair_indices = np.flatnonzero(is_shown)[_find_first_occurrences(result.columns[is_shown])]
    return np.arange(class_count), result.columns[pair_indices], result.responses[pair_indices]


def _select_top_pairs(result: EachResult, max_count: int = MAX_COLUMNS) -> tuple[Indices, Indices]:
    """Return the responses and columns to draw, ordered so that similar responses are adjacent."""
    top_pairs = np.flatnonzero(result.ranks == 1)
    top_pairs = top_pairs[
        np.argsort(-result.scores[top_pairs], kind="stable")[: min(MAX_RESPONSES, max_count)]
    ]
    response_indices = result.responses[top_pairs]
    pair_indices = np.flatnonzero(np.isin(result.responses, response_indices))
    by_rank = np.lexsort((-result.scores[pair_indices], result.ranks[pair_indices]))
    candidates = result.columns[pair_indices[by_rank]]
    column_indices = candidates[_find_first_occurrences(candidates)][:max_count]
    if not len(column_indices):
        return response_indices, column_indices
    scores = np.nan_to_num(_build_score_matrix(result, response_indices, column_indices))
    if len(response_indices) > 2:
        from scipy.cluster.hierarchy import leaves_list, linkage

        # The offset defines the cosine distance for a row of zeros.
        response_order = leaves_list(linkage(scores + 1e-12, "average", "cosine"))
        response_indices = response_indices[response_order]
        scores = scores[response_order]
    column_order = np.lexsort((-scores.max(axis=0), scores.argmax(axis=0)))
    return response_indices, column_indices[column_order]


def _build_score_matrix(
    result: EachResult, response_indices: Indices, column_indices: Indices
) -> Floats:
    """Arrange scores as [response, column], with NaN for the pairs that were not selected."""
    is_shown = np.isin(result.responses, response_indices) & np.isin(result.columns, column_indices)
    y = _find_positions(result.responses[is_shown], response_indices)
    x = _find_positions(result.columns[is_shown], column_indices)
    scores = np.full((len(response_indices), len(column_indices)), np.nan)
    scores[y, x] = result.scores[is_shown]
    return scores


def _find_first_occurrences(values: Array) -> Indices:
    return np.sort(np.unique(values, return_index=True)[1])


def _find_positions(values: Array, distinct_values: Array) -> Indices:
    order = np.argsort(distinct_values)
    return order[np.searchsorted(distinct_values, values, sorter=order)]


def _compute_grid_size(response_count: int, column_count: int) -> tuple[float, float]:
    width = max(2.6 + CELL_INCHES * column_count, 5.5)
    height = max(1.7 + 1.15 * CELL_INCHES * response_count, 3)
    return width, height


def _prepare_grid(
    result: EachResult, ax: Axes | None, response_indices: Indices, column_indices: Indices
) -> Axes:
    """Label the y axis with the responses and the x axis with the columns."""
    response_count = len(response_indices)
    column_count = len(column_indices)
    ax = prepare_axes(ax, _compute_grid_size(response_count, column_count))
    ax.set(xlim=(-0.7, column_count - 0.3), ylim=(response_count - 0.4, -0.6))
    column_names = [truncate_name(result.names[index], 18) for index in column_indices]
    response_names = [truncate_name(result.response_names[index]) for index in response_indices]
    ax.set_xticks(range(column_count), column_names, rotation=90, **LITERAL_TEXT)
    ax.set_yticks(range(response_count), response_names, **LITERAL_TEXT)
    if is_narrow(ax):
        ax.tick_params(labelsize="x-small")
    if not column_count:
        ax.text(0.5, 0.5, "Nothing to show", color=DARK, ha="center", transform=ax.transAxes)
    return ax


def _add_colorbar(ax: Axes, mappable: Any, label: str) -> Any:
    colorbar = ax.figure.colorbar(mappable, ax=ax, label=label, pad=0.015, fraction=0.03, aspect=14)
    colorbar.ax.tick_params(color=GRAY, labelsize="x-small" if is_narrow(ax) else "small")
    colorbar.ax.yaxis.label.set_fontsize(ax.yaxis.label.get_fontsize())
    colorbar.ax.spines[:].set_color(GRAY)
    return colorbar
