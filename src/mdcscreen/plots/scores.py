"""Plots of every column's score or p-value, by rank and in input order."""

from typing import TYPE_CHECKING, Any

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.plots import style
from mdcscreen.plots.positions import ColumnPositions, compute_positions
from mdcscreen.plots.style import LegendEntries
from mdcscreen.results.noise_level import estimate_noise_level
from mdcscreen.results.output.text import truncate_name
from mdcscreen.results.result import Result
from mdcscreen.stats.cutoffs import PValue, PValueRule, Threshold, TopK

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GENOME_WIDE_PVALUE = 5e-8
MAX_LABELED_POINTS = 5
RANK_LABEL_ROTATION = 35  # degrees
MAX_PEAK_CANDIDATES = 500
# Points are thinned to one per cell of this grid, whose cells are smaller than a marker.
GRID_SHAPE = (1000, 250)
CUTOFF_STYLE: dict[str, Any] = {"color": style.DARK, "ls": ":", "lw": 1.3, "zorder": 2.5}
REFERENCE_STYLE: dict[str, Any] = {"color": style.RED, "ls": "--", "lw": 1.1, "zorder": 2.5}


def ranked_scores(result: Result, ax: Axes | None = None) -> Axes:
    """Draw the scores by rank, with the cut-off and, except under FDR, the noise level.

    Parameters
    ----------
    result
        What `screen` returned.
    ax
        The axes to draw on. The default is a new figure.

    Returns
    -------
    Axes

    See Also
    --------
    scores_in_order : The scores in input order.

    Examples
    --------
    >>> import numpy as np, mdcscreen as ms
    >>> from mdcscreen import plots
    >>> X = np.random.default_rng(0).normal(size=(100, 500))
    >>> plots.ranked_scores(ms.screen(X, X[:, 3] ** 2)).get_ylabel()
    'MDC-SIS score'
    """
    ax = style.prepare_axes(ax)
    sorted_scores = result.scores[result.ranking]
    indices = style.sample_log_spaced_indices(len(sorted_scores))
    style.draw_points(
        ax, indices + 1, sorted_scores[indices], style.LIGHT, 3.5, linestyle="-", lw=1
    )

    # Under FDR the selected columns need not have the top ranks.
    selected_ranks = np.sort(result.ranks[result.selected])
    selected_count = len(selected_ranks)
    if selected_count:
        selected_ranks = selected_ranks[style.sample_log_spaced_indices(selected_count)]
    entries = _draw_selected_points(ax, result, selected_ranks, sorted_scores[selected_ranks - 1])
    is_top_k = isinstance(result.settings.get_cutoff(result.n), TopK)
    if is_top_k and 0 < selected_count < len(sorted_scores):
        log_midpoint = np.sqrt(selected_count * (selected_count + 1))
        entries["cut-off"] = ax.axvline(log_midpoint, **CUTOFF_STYLE)
    style.configure_rank_axis(ax, len(sorted_scores))
    entries |= _draw_score_thresholds(ax, result)

    labeled_ranks = selected_ranks[:MAX_LABELED_POINTS]
    names = result.get_names(result.ranking[labeled_ranks - 1])
    label_height = style.measure_label_height(names, RANK_LABEL_ROTATION)
    _configure_y_axis_and_legend(ax, entries, f"{result.settings.title} score", label_height)
    labeled_scores = sorted_scores[labeled_ranks - 1]
    style.annotate_points(ax, labeled_ranks, labeled_scores, names, RANK_LABEL_ROTATION)
    return ax


def scores_in_order(result: Result, ax: Axes | None = None) -> Axes:
    """Draw the scores along the genome, the spectrum, or else the order of the columns.

    Chromosomes and positions come from PLINK files. Names that differ only in a monotone
    number, such as "900 nm", are placed at that number.

    Parameters
    ----------
    result
        What `screen` returned.
    ax
        The axes to draw on. The default is a new figure.

    Returns
    -------
    Axes

    See Also
    --------
    manhattan : The same for p-values.
    ranked_scores : The scores in descending order.

    Examples
    --------
    >>> import numpy as np, mdcscreen as ms
    >>> from mdcscreen import plots
    >>> X = np.random.default_rng(0).normal(size=(100, 500))
    >>> plots.scores_in_order(ms.screen(X, X[:, 3] ** 2)).get_xlabel()
    'Column index'
    """
    ax = style.prepare_axes(ax, (9, 3.4))
    thresholds = _draw_score_thresholds(ax, result)
    _draw_by_position(ax, result, result.scores, thresholds, f"{result.settings.title} score")
    return ax


def manhattan(result: Result, ax: Axes | None = None) -> Axes:
    """Draw −log₁₀ p along the genome, or in input order, with the line at 5·10⁻⁸.

    Under `FDR` or `PValue`, a second line marks that rule's p-value threshold.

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
    scores_in_order : The same for scores.
    pvalue_quantiles : Shows whether the p-values are inflated.

    Examples
    --------
    >>> import numpy as np, mdcscreen as ms
    >>> from mdcscreen import plots
    >>> X = np.random.default_rng(0).normal(size=(100, 500))
    >>> plots.manhattan(ms.screen(X, X[:, 3], pvalues=True)).get_ylabel()
    '−log₁₀ p'
    """
    neg_log10_pvalues = result.compute_neg_log10_pvalues()
    ax = style.prepare_axes(ax, (9, 3.4))
    thresholds = draw_pvalue_cutoff(ax, result)
    if result.settings.keep != PValue(GENOME_WIDE_PVALUE):
        thresholds["p = 5·10⁻⁸"] = ax.axhline(-np.log10(GENOME_WIDE_PVALUE), **REFERENCE_STYLE)
    _draw_by_position(ax, result, neg_log10_pvalues, thresholds, "−log₁₀ p")
    return ax


def draw_pvalue_cutoff(ax: Axes, result: Result) -> LegendEntries:
    """Draw the p-value threshold of an `FDR` or `PValue` cut-off on an axis of −log₁₀ p."""
    cutoff = result.settings.keep
    if not isinstance(cutoff, PValueRule):
        return {}
    threshold = cutoff.compute_pvalue_threshold(len(result.selected), result.fdr_test_count)
    return {f"cut-off ({cutoff.label})": ax.axhline(-np.log10(threshold), **CUTOFF_STYLE)}


def _draw_score_thresholds(ax: Axes, result: Result) -> LegendEntries:
    """Draw the cut-off, if it is a threshold, and the noise level on an axis of scores."""
    cutoff = result.settings.keep
    entries = {}
    if isinstance(cutoff, Threshold):
        entries["cut-off"] = ax.axhline(cutoff.t, **CUTOFF_STYLE)
    elif isinstance(cutoff, PValueRule) and len(result.selected) and not result.credible_sets:
        min_score = result.scores[result.selected[-1]]
        entries[f"lowest score kept at {cutoff.label}"] = ax.axhline(min_score, **CUTOFF_STYLE)
    if noise_level := estimate_noise_level(result):
        entries[noise_level.label] = ax.axhline(noise_level.score, **REFERENCE_STYLE)
    return entries


def _draw_by_position(
    ax: Axes, result: Result, y: Floats, thresholds: LegendEntries, y_label: str
) -> None:
    """Draw one value of `y` per column against the column's position."""
    positions = compute_positions(result)
    x = positions.x
    cell_indices = _assign_grid_cells(x, y)
    visible = _thin_points(cell_indices, np.arange(len(x)))
    if positions.is_continuous:
        ax.plot(x[visible], y[visible], color=style.GRAY, lw=1.2, rasterized=len(visible) > 5000)
    else:
        parities: Array = np.zeros(len(visible))
        if positions.chromosomes is not None:
            parities = positions.chromosomes[visible] % 2
        for parity, color in enumerate((style.GRAY, style.LIGHT)):
            indices = visible[parities == parity]
            style.draw_points(ax, x[indices], y[indices], color, 2.5 if len(x) > 300 else 4)
    _configure_position_axis(ax, positions)
    visible_selected = _thin_points(cell_indices, result.selected)
    entries = _draw_selected_points(ax, result, x[visible_selected], y[visible_selected])
    _configure_y_axis_and_legend(ax, entries | thresholds, y_label, style.measure_label_height([]))

    highest_first = np.argsort(-y[result.selected], kind="stable")[:MAX_PEAK_CANDIDATES]
    peaks = _find_peaks(x, result.selected[highest_first])
    style.annotate_points(ax, x[peaks], y[peaks], result.get_names(peaks))


def _draw_selected_points(ax: Axes, result: Result, x: Array, y: Floats) -> LegendEntries:
    points = style.draw_points(ax, x, y, style.BLUE, 4.5 if len(x) < 500 else 3, zorder=2.4)
    return {f"kept ({len(result.selected):,})": points}


def _configure_y_axis_and_legend(
    ax: Axes, entries: LegendEntries, y_label: str, label_height: float
) -> None:
    max_y = ax.dataLim.y1 if ax.dataLim.y1 > 0 else 1
    ax.set(ylim=(-0.03 * max_y, max_y), ylabel=y_label)
    style.add_top_legend(ax, entries, label_height)


def _configure_position_axis(ax: Axes, positions: ColumnPositions) -> None:
    ax.set_xlabel(truncate_name(positions.label, 60), **style.LITERAL_TEXT)
    x_range = np.ptp(positions.x) or 100
    ax.set_xlim(positions.x.min() - x_range / 80, positions.x.max() + x_range / 80)
    character_count = style.count_fitting_characters(ax)
    if positions.ticks is None:
        ax.xaxis.set_major_formatter("{x:,.10g}" if x_range >= 1e4 else "{x:.10g}")
        label_length = len(f"{np.abs(positions.x).max():,.0f}") + 3
        bin_count = int(np.clip(character_count / label_length, 2, 9))
        ax.locator_params("x", nbins=bin_count, integer=not positions.is_continuous and x_range > 1)
        return
    label_by_tick = dict[float, str]()
    previous_right = -np.inf
    for name, midpoint in positions.ticks.items():
        label = truncate_name(name, 10)
        half_width = x_range * (len(label) + 0.5) / character_count / 2
        if midpoint - half_width > previous_right:
            label_by_tick[midpoint] = label
            previous_right = midpoint + half_width
    ax.set_xticks(list(label_by_tick), list(label_by_tick.values()), **style.LITERAL_TEXT)


def _assign_grid_cells(x: Floats, y: Floats) -> Indices:
    """Return each point's flat index in a grid of `GRID_SHAPE` over the range of the points."""
    x_cells, y_cells = (
        ((values - values.min()) / (np.ptp(values) or 1) * (cell_count - 1)).astype(np.intp)
        for values, cell_count in zip((x, y), GRID_SHAPE, strict=True)
    )
    return np.asarray(x_cells * GRID_SHAPE[1] + y_cells)


def _thin_points(cell_indices: Indices, column_indices: Indices) -> Indices:
    """Keep one of `column_indices` per grid cell, in ascending order."""
    column_by_cell = np.full(np.prod(GRID_SHAPE), -1)
    column_by_cell[cell_indices[column_indices]] = column_indices
    return np.sort(column_by_cell[column_by_cell >= 0])


def _find_peaks(x: Floats, candidates: Indices) -> Indices:
    """Return the first few `candidates` with no earlier candidate within the width of a name."""
    is_near = np.abs(x[candidates, None] - x[candidates]) <= np.ptp(x) / 12
    return candidates[~np.tril(is_near, -1).any(axis=1)][:MAX_LABELED_POINTS]
