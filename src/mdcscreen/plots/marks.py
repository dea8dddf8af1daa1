"""The points, curves and bands of an effect plot, for each type of response and column."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.plots import style
from mdcscreen.plots.labels import (
    MAX_ANNOTATED_LEVELS,
    set_class_ticks,
    set_level_ticks,
    shorten_labels,
    wrap_label,
)
from mdcscreen.plots.risk_table import RiskGroup, draw_risk_table
from mdcscreen.plots.style import LegendEntries
from mdcscreen.stats.effects.curves import fit_line, fit_smooth_curve, subsample_by_rank
from mdcscreen.stats.effects.levels import LevelCoding, split_into_tertiles
from mdcscreen.stats.effects.risk_curves import ConfidenceBand, estimate_kaplan_meier

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_SCATTER_POINTS = 1_500
MAX_SURVIVAL_STEPS = 200
MAX_RUG_TICKS = 150
MARKER_BY_LINESTYLE = {"-": "o", "--": "v", ":": "^", "-.": "s"}
COLOR_BY_TERTILE = {"low": style.BLUE, "middle": style.GRAY, "high": style.RED}


class CurveSpec(NamedTuple):
    """A request to draw the conditional mean of y, or its τ-quantile."""

    y: Floats
    tau: float | None
    color: str
    linestyle: str


def draw_smooth_curves(ax: Axes, x: Floats, curves: Mapping[str, CurveSpec]) -> LegendEntries:
    """Draw a scatter plot with smooth curves, and the least-squares line beside a single mean."""
    _draw_responses(ax, x, curves)
    entries = {}
    for label, (y, tau, color, linestyle) in curves.items():
        points = fit_smooth_curve(x, y, tau)
        (entries[label],) = ax.plot(*points, color=color, ls=linestyle, lw=2, zorder=3)
    first_curve, *other_curves = curves.values()
    if not other_curves and first_curve.tau is None:
        line = fit_line(x, first_curve.y)
        (entries["straight line"],) = ax.plot(*line, color=style.RED, ls="--", lw=1.2)
    return entries


def draw_level_summaries(
    ax: Axes, levels: LevelCoding, curves: Mapping[str, CurveSpec]
) -> LegendEntries:
    """Draw a strip plot by level, with each level's mean or quantile."""
    is_shown = levels.codes >= 0
    shown_curves = {label: curve._replace(y=curve.y[is_shown]) for label, curve in curves.items()}
    _draw_responses(ax, _add_jitter(levels.codes[is_shown]), shown_curves)
    entries = {}
    for label, (y, tau, color, linestyle) in curves.items():
        (entries[label],) = ax.plot(
            levels.compute_means(y) if tau is None else levels.compute_quantiles(y, tau),
            color=color,
            linewidth=2,
            markersize=5.5,
            marker=MARKER_BY_LINESTYLE[linestyle],
            linestyle=linestyle if levels.is_ordered else "",
        )
    set_level_ticks(ax, levels)
    return entries


def draw_band(
    ax: Axes, band: ConfidenceBand, levels: LevelCoding | None, show_interval: bool
) -> Any:
    """Draw a curve, or a point per level, with an optional interval. Return its legend handle."""
    lower = band.lower if show_interval else band.y
    upper = band.upper if show_interval else band.y
    if levels:
        ax.vlines(band.x, lower, upper, color=style.BLUE, alpha=0.45, linewidth=2.5)
        set_level_ticks(ax, levels)
        return style.draw_points(ax, band.x, band.y, style.BLUE, 6)
    shading = ax.fill_between(band.x, lower, upper, color=style.BLUE, alpha=0.2, linewidth=0)
    (line,) = ax.plot(band.x, band.y, color=style.BLUE, linewidth=2)
    return (shading, line) if show_interval else line


def annotate_event_rates(
    ax: Axes, band: ConfidenceBand, x: Floats | LevelCoding, event: Floats
) -> None:
    """Use percentages on the y axis, and add each level's rate or a rug for each outcome."""
    max_rate = min(1.25 * ax.dataLim.y1, 1)
    ax.set_ylim(-0.07 * max_rate, 1.07 * max_rate)
    ax.yaxis.set_major_formatter(lambda rate, _: f"{100 * rate:.3g}%")
    if not isinstance(x, LevelCoding):
        transform = ax.get_xaxis_transform()
        rug_style = {"marker": "|", "markeredgewidth": 0.7, "alpha": 0.6, "transform": transform}
        for values, height in (x[event == 0], 0.02), (x[event == 1], 0.98):
            ticks = values[subsample_by_rank(values, MAX_RUG_TICKS)]
            style.draw_points(ax, ticks, np.full(len(ticks), height), style.GRAY, 6, **rug_style)
    elif len(x.labels) <= MAX_ANNOTATED_LEVELS:
        for position, rate in zip(band.x, band.y, strict=True):
            text = f"{rate:.0%}" if max_rate > 0.2 else f"{rate:.1%}"
            ax.annotate(text, (position, rate), (5, 0), textcoords="offset points", size="x-small")


def draw_class_strips(ax: Axes, x: Floats, classes: LevelCoding) -> LegendEntries:
    """Draw a strip plot of the column by class, with each class's median and quartiles."""
    is_shown = classes.codes >= 0
    _draw_scatter(ax, x[is_shown], _add_jitter(classes.codes[is_shown]), style.GRAY)
    lower, median, upper = classes.compute_quantiles(x, [0.25, 0.5, 0.75]).T
    y = np.arange(len(classes.labels))
    lengths = [median - lower, upper - median]
    bars = ax.errorbar(median, y, xerr=lengths, fmt="o", color=style.BLUE, lw=2, ms=5)
    set_class_ticks(ax, classes)
    return {"median and quartiles": bars}


def draw_class_proportions(
    ax: Axes, levels: LevelCoding, classes: LevelCoding, proportions: Floats
) -> None:
    """Draw a heat map of the [class, level] `proportions`, with row counts if it is small."""
    edges = (np.arange(count + 1) - 0.5 for count in proportions.shape[::-1])
    ax.pcolormesh(*edges, proportions, cmap="Blues", vmin=0, vmax=1, edgecolor="white", linewidth=1)
    if max(proportions.shape) <= MAX_ANNOTATED_LEVELS:
        counts = classes.indicators.T @ levels.indicators
        for (y, x), proportion in np.ndenumerate(proportions):
            text = f"{proportion:.0%}\n{counts[y, x]:,.0f}"
            color = "white" if proportion > 0.55 else "black"
            ax.text(x, y, text, ha="center", va="center", color=color, size="x-small")
    set_level_ticks(ax, levels)
    set_class_ticks(ax, classes)


def draw_survival_curves(
    ax: Axes, x: Floats | LevelCoding, time: Floats, event: Floats
) -> LegendEntries:
    """Draw a Kaplan-Meier curve for each level, or for each tertile of a numeric column."""
    has_levels = isinstance(x, LevelCoding)
    groups = x if isinstance(x, LevelCoding) else split_into_tertiles(x)
    entries = {}
    risk_groups = []
    for code, name in enumerate(shorten_labels(groups.labels)):
        is_member = groups.codes == code
        times, survival = estimate_kaplan_meier(time[is_member], event[is_member])
        step_indices = subsample_by_rank(times, MAX_SURVIVAL_STEPS)
        step_x = np.r_[min(time.min(), 0), times[step_indices]]
        step_y = np.r_[1, survival[step_indices]]
        color = style.PALETTE[code] if has_levels else COLOR_BY_TERTILE[name]
        label = wrap_label(name, 18) if has_levels else f"{name} third"
        (entries[label],) = ax.step(step_x, step_y, where="post", color=color, linewidth=1.5)
        risk_groups.append(RiskGroup(name, color, time[is_member]))
    ax.set_ylim(0, 1.03)
    draw_risk_table(ax, risk_groups)
    if not has_levels:
        return entries
    # Levels differ between columns, so each panel needs its own legend.
    style.add_legend(ax, entries, fontsize="x-small", handlelength=1, labelspacing=0.2)
    return {}


def _draw_responses(ax: Axes, x: Floats, curves: Mapping[str, CurveSpec]) -> None:
    """Draw each response's points: gray if there is one response, else in its curves' color."""
    response_by_color = {curve.color: curve.y for curve in curves.values()}
    if len(response_by_color) > 1:
        for color, y in response_by_color.items():
            _draw_scatter(ax, x, y, color, is_faint=True)
        return
    (y,) = response_by_color.values()
    _draw_scatter(ax, x, y, style.GRAY)
    if quantile_levels := [curve.tau for curve in curves.values() if curve.tau]:
        _clip_outliers(ax, y, quantile_levels)


def _clip_outliers(ax: Axes, y: Floats, quantile_levels: list[float]) -> None:
    """Narrow the y axis if a few extreme values would flatten the quantile curves."""
    tail_probability = min(0.05, *(min(tau, 1 - tau) for tau in quantile_levels))
    lower, upper = np.quantile(y, [tail_probability, 1 - tail_probability])
    central_range = upper - lower
    if not np.ptp(y) > 6 * central_range > 0:
        return
    margin = central_range / 10
    bottom = max(lower - central_range, y.min() - margin)
    top = min(upper + central_range, y.max()) + margin
    ax.set_ylim(bottom, top)
    note = f"{np.count_nonzero((y < bottom) | (y > top)):,} out of view"
    ax.text(0.02, 1, note, transform=ax.transAxes, va="top", size="x-small")


def _draw_scatter(ax: Axes, x: Floats, y: Floats, color: str, is_faint: bool = False) -> None:
    """Draw a subsample of the points, smaller and more transparent if there are many."""
    indices = subsample_by_rank(x, MAX_SCATTER_POINTS // 3 if is_faint else MAX_SCATTER_POINTS)
    log_count = np.log10(len(indices))
    size = float(np.interp(log_count, [1.7, 3], [4.5, 2.4]))
    alpha = np.interp(log_count, [1.7, 3], [0.8, 0.45]) / (2 if is_faint else 1)
    style.draw_points(ax, x[indices], y[indices], color, size, alpha=alpha, zorder=1)


def _add_jitter(codes: Indices) -> Floats:
    return codes + np.random.default_rng(0).uniform(-0.25, 0.25, len(codes))
