"""`effect` and `effects`: plots of the response against the top columns."""

from typing import TYPE_CHECKING, Any

import numpy as np

from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Array
from mdcscreen.plots import style
from mdcscreen.plots.panels import EffectPanel, has_survival_curves
from mdcscreen.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def effect(result: Result, column: int | str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the response against one of the top columns.

    Numbers get a smooth mean, or the quantiles that were screened for; two classes get the event
    rate, and more a strip each; censored times get Kaplan-Meier curves and numbers at risk. With
    covariates, the effect that is drawn is the adjusted one. For a column that a search chose, it
    is the partial effect given the other chosen columns.

    Parameters
    ----------
    result
        What `screen` returned.
    column
        The name or index of one of `result.top_columns`. The default is the best.
    ax
        The axes to draw on. The default is a new figure.

    Returns
    -------
    Axes

    See Also
    --------
    effects : A panel for each of the top columns.

    Examples
    --------
    >>> import numpy as np, mdcscreen as ms
    >>> from mdcscreen import plots
    >>> X = np.random.default_rng(0).normal(size=(100, 500))
    >>> plots.effect(ms.screen(X, X[:, 3] ** 2)).get_xlabel()
    'x3'
    """
    column_index = _find_top_column(result, column)
    ax = style.prepare_axes(ax, (4.4, 3.6))
    if entries := EffectPanel(ax, result, column_index).draw():
        style.add_legend(ax, entries)
    return ax


def effects(result: Result, axes: Any = None) -> Array:
    """Draw `effect` for each of the top columns, best first, with one legend for all.

    Parameters
    ----------
    result
        What `screen` returned.
    axes
        The axes to fill, one per column; unused ones are hidden. The default is a new figure with
        room for all of `result.top_columns`, which are at most 12, or one per credible set.

    Returns
    -------
    ndarray of Axes
        Those that were drawn on.

    See Also
    --------
    effect : One column.

    Examples
    --------
    >>> import numpy as np, mdcscreen as ms
    >>> from mdcscreen import plots
    >>> X = np.random.default_rng(0).normal(size=(100, 500))
    >>> [ax.get_xlabel() for ax in plots.effects(ms.screen(X, X[:, 3] + X[:, 8] ** 2, keep=2))]
    ['x3', 'x8']
    """
    if axes is None:
        axes = create_panel_grid(style.create_figure((1, 1)), result)
    return np.array([panel.ax for panel in draw_panels(result, np.ravel(axes))], object)


def draw_panels(result: Result, axes: Array) -> list[EffectPanel]:
    """Draw the top columns on a flat array of `axes`, and return their panels."""
    column_indices = list(_get_top_indices_by_name(result).values())
    panel_count = len(column_indices)
    panels = []
    entries: style.LegendEntries = {}
    for ax, column_index in zip(axes, column_indices, strict=False):
        panels.append(EffectPanel(style.prepare_axes(ax), result, column_index))
        entries = panels[-1].draw() | entries
        ax.set_title(_format_panel_title(result, column_index), loc="left", fontsize="small")
    if len(result.response.labels) > 2:
        _hide_repeated_y_labels(axes[:panel_count])
    for ax in axes[panel_count:]:
        ax.set_visible(False)
    if entries:
        style.add_legend(
            axes[0].figure, entries, style.MAX_LEGEND_COLUMNS, loc="outside upper left"
        )
    return panels


def create_panel_grid(figure: Figure, result: Result) -> Array:
    """Resize `figure` for a panel per top column of `result`, and return their axes."""
    panel_count = len(_get_top_indices_by_name(result))
    panels_per_row = 3 if panel_count in (5, 6, 9) else min(panel_count, 4)
    row_count = -(-panel_count // panels_per_row)
    row_height = 3.1 if has_survival_curves(result) else 2.6  # the former with numbers at risk
    figure.set_size_inches(max(2.5 * panels_per_row, 4), row_height * row_count + 0.4)
    axes = figure.subplots(row_count, panels_per_row, squeeze=False, gridspec_kw={"hspace": 0.09})
    return np.ravel(axes)


def _hide_repeated_y_labels(axes: Array) -> None:
    """Hide the y labels of each panel whose left neighbor has the same ones."""
    keys = [[ax.get_position().y0, ax.get_ylabel(), *map(str, ax.get_yticklabels())] for ax in axes]
    for ax, key, previous_key in zip(axes[1:], keys[1:], keys, strict=False):
        if key == previous_key:
            ax.set_ylabel("")
            ax.tick_params(labelleft=False)


def _get_top_indices_by_name(result: Result) -> dict[str, int]:
    column_indices = list(result.top_columns)
    if not column_indices:
        cause = "it scored groups" if result.reading.grouped else "all of its columns are constant"
        raise InputError(f"this result has no column whose effect can be drawn: {cause}")
    return dict(zip(result.get_names(np.array(column_indices)), column_indices, strict=True))


def _find_top_column(result: Result, column: int | str | None) -> int:
    """Return the index of the top column with this name or index, or of the best one for None."""
    index_by_name = _get_top_indices_by_name(result)
    for name, index in index_by_name.items():
        if column in (None, name, index):
            return index
    raise InputError(
        f"the result holds the values of its top columns only, and '{column}' is not among them; "
        f"choose one of {', '.join(map(repr, index_by_name))}, or screen that column alone"
    )


def _format_panel_title(result: Result, column_index: int) -> str:
    detail = (result.reasons or {}).get(column_index) or f"score {result.scores[column_index]:.3g}"
    if result.indexed_credible_sets:
        return f"Set {result.search_fields['credible_set'][column_index]:.0f}: {detail}"
    return f"Rank {result.ranks[column_index]:,}: {detail}"
