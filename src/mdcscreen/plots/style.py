"""Colors, axes, legends and labels that all plots share."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mdcscreen.errors import import_optional_dependency
from mdcscreen.numerics.arrays import Array, Indices
from mdcscreen.results.output.text import truncate_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.legend import Legend

# Matplotlib artists by their label in a legend.
type LegendEntries = dict[str, Any]

# Okabe and Ito's palette, which color-blind readers can distinguish.
BLUE = "#0072b2"
RED = "#d55e00"
PALETTE = (BLUE, RED, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
DARK = "#444b54"
GRAY = "#8a949e"
LIGHT = "#c3cad1"
# Without these, Matplotlib parses dollar signs as mathematics, or passes a name to LaTeX.
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
LEGEND_STYLE: dict[str, Any] = {
    "fontsize": "small",
    "edgecolor": LIGHT,
    "facecolor": "inherit",
    "framealpha": 0.85,
    "handlelength": 1.6,
    "handletextpad": 0.5,
    "columnspacing": 1.2,
    "borderpad": 0.35,
}
# More points than this are rasterized, which keeps a vector file small.
MAX_VECTOR_POINTS = 2000
ANNOTATION_FONT_SIZE = 8
LABEL_OFFSET = 3  # points
MAX_LABEL_LENGTH = 18
CHARACTER_ASPECT_RATIO = 0.62  # a typical character's width over the font size
POINTS_PER_INCH = 72
# Axes below this width in points, such as those of a journal's single column, get smaller text.
MAX_NARROW_WIDTH = 240
MAX_LEGEND_COLUMNS = 4
# In a narrow legend, the widths in points of a handle with its padding, and of a character.
LEGEND_HANDLE_WIDTH = 22
LEGEND_CHARACTER_WIDTH = 3.9
# A legend and the labels below it may take this fraction of the axes' height.
MAX_HEADROOM_FRACTION = 0.6


def create_figure(size: tuple[float, float]) -> Figure:
    """Create a figure through pyplot, so that notebooks and `plt.show()` display it."""
    import_optional_dependency("matplotlib", "plot")
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained")


def prepare_axes(ax: Axes | None, size: tuple[float, float] = (6.4, 3.8)) -> Axes:
    """Apply the common style to `ax`, or to new axes in a figure of `size` inches."""
    ax = create_figure(size).add_subplot() if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GRAY)
    ax.tick_params(which="both", color=GRAY, labelsize="small")
    if is_narrow(ax):
        ax.xaxis.label.set_fontsize("small")
        ax.yaxis.label.set_fontsize("small")
    return ax


def measure_size(artist: Any) -> tuple[float, float]:
    """Return the width and the height of `artist` in points. A layout engine may change them."""
    width, height = artist.get_window_extent().size * POINTS_PER_INCH / artist.figure.dpi
    return float(width), float(height)


def is_narrow(parent: Axes | Figure) -> bool:
    """Return whether `parent` needs smaller text."""
    return measure_size(parent)[0] < MAX_NARROW_WIDTH


def count_fitting_characters(ax: Axes) -> float:
    """Return how many characters of a tick label fit in the width of `ax`."""
    return measure_size(ax)[0] / (CHARACTER_ASPECT_RATIO * ANNOTATION_FONT_SIZE)


def draw_points(ax: Axes, x: Array, y: Array, color: str, size: float, **style: Any) -> Any:
    """Draw unconnected markers, and return their artist."""
    style = {"linestyle": "", "marker": "o", "markeredgewidth": 0, **style}
    rasterized = len(x) > MAX_VECTOR_POINTS
    return ax.plot(x, y, color=color, markersize=size, rasterized=rasterized, **style)[0]


def add_legend(
    parent: Axes | Figure, entries: Mapping[str, Any], ncols: int = 1, **style: Any
) -> Legend:
    """Add a legend of literal text, with as many of `ncols` columns as fit in `parent`."""
    available_width, _ = measure_size(parent)
    style = LEGEND_STYLE | ({"fontsize": "x-small"} if is_narrow(parent) else {}) | style
    line_length = max(int((available_width - LEGEND_HANDLE_WIDTH) / LEGEND_CHARACTER_WIDTH), 12)
    labels = [
        "\n".join(textwrap.fill(line, line_length) for line in label.splitlines())
        for label in entries
    ]
    column_count = min(ncols, max(len(entries), 1))
    while True:
        legend = parent.legend(list(entries.values()), labels, ncols=column_count, **style)
        legend.get_frame().set_linewidth(0.5)
        for text in legend.get_texts():
            text.set(**LITERAL_TEXT)
        if column_count == 1 or measure_size(legend)[0] <= available_width:
            return legend
        legend.remove()
        column_count -= 1


def add_top_legend(ax: Axes, entries: Mapping[str, Any], label_height: float = 0) -> None:
    """Add a legend, and extend the y axis to hold it and `label_height` points below it."""
    legend = add_legend(ax, entries, MAX_LEGEND_COLUMNS, loc="upper right", borderaxespad=0.1)
    headroom = (measure_size(legend)[1] + label_height + 2) / measure_size(ax)[1]
    bottom, top = ax.get_ylim()
    ax.set_ylim(bottom, bottom + (top - bottom) / (1 - min(headroom, MAX_HEADROOM_FRACTION)))


def configure_rank_axis(ax: Axes, max_rank: int) -> None:
    """Make the x axis a log scale of the ranks from 1 to `max_rank`."""
    ax.set(xscale="log", xlim=(0.85, max(max_rank, 2) * 1.15), xlabel="Rank")
    multiples = [1] if max_rank >= 100 else [1, 2, 5]
    ticks = [multiple * 10**power for power in range(10) for multiple in multiples]
    ticks = [tick for tick in ticks if tick <= max_rank]
    step = math.ceil(len(ticks) * len(f"{ticks[-1]:,}") / count_fitting_characters(ax))
    ax.set_xticks(ticks[::step], [f"{tick:,}" for tick in ticks[::step]])
    ax.minorticks_off()


def sample_log_spaced_indices(count: int) -> Indices:
    """Return the indices below `count` that are distinguishable on a log scale."""
    log_spaced = np.geomspace(1, count, 400).round().astype(np.intp) - 1
    return np.union1d(np.arange(min(count, 100)), log_spaced)


def measure_label_height(names: Sequence[str], rotation: float = 0) -> float:
    """Return how many points the labels of `annotate_points` rise above their points."""
    length = max((len(truncate_name(name, MAX_LABEL_LENGTH)) for name in names), default=0)
    width = CHARACTER_ASPECT_RATIO * ANNOTATION_FONT_SIZE * length
    return width * math.sin(math.radians(rotation)) + ANNOTATION_FONT_SIZE + LABEL_OFFSET


def annotate_points(
    ax: Axes, x: Array, y: Array, names: Sequence[str], rotation: float = 0
) -> None:
    """Label each point, unless that would overlap an earlier label. Set the axis limits first.

    `rotation` is the angle of the text in degrees.
    """
    points_per_pixel = POINTS_PER_INCH / ax.figure.dpi
    pixels = ax.transData.transform(np.column_stack([x, y]))
    # As complex numbers, positions rotate into the text's coordinates by one multiplication.
    positions = pixels @ [points_per_pixel, 1j * points_per_pixel]
    to_text_coordinates = np.exp(-1j * np.radians(rotation))
    occupied_extents = list[tuple[float, float, float]]()
    for point, position, name in zip(zip(x, y, strict=True), positions, names, strict=True):
        text = truncate_name(name, MAX_LABEL_LENGTH)
        width = CHARACTER_ASPECT_RATIO * ANNOTATION_FONT_SIZE * len(text)
        is_flipped = (
            position.real + width * to_text_coordinates.real > ax.bbox.x1 * points_per_pixel
        )
        anchor = position * to_text_coordinates
        left = anchor.real - width * is_flipped
        right = left + width
        if any(
            left < other_right
            and other_left < right
            and abs(anchor.imag - other_baseline) < ANNOTATION_FONT_SIZE + 1
            for other_left, other_right, other_baseline in occupied_extents
        ):
            continue
        occupied_extents.append((left, right, anchor.imag))
        ax.annotate(
            text,
            point,
            (-LABEL_OFFSET if is_flipped else LABEL_OFFSET, LABEL_OFFSET),
            textcoords="offset points",
            zorder=2.7,
            ha="right" if is_flipped else "left",
            fontsize=ANNOTATION_FONT_SIZE,
            rotation=rotation,
            rotation_mode="anchor",
            in_layout=False,
            bbox={"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 0.3},
            **LITERAL_TEXT,
        )
