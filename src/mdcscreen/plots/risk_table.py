"""The numbers at risk below a Kaplan-Meier plot."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.plots import style
from mdcscreen.plots.labels import shorten_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FONT_SIZE = 7
LINE_HEIGHT = 8.5  # points
MAX_NAME_LENGTH = 12
MAX_TIME_INTERVALS = 5


class RiskGroup(NamedTuple):
    """The rows of one curve."""

    name: str
    color: str
    times: Floats  # of events and of censoring


def draw_risk_table(ax: Axes, groups: Sequence[RiskGroup]) -> None:
    """Below the x label, write how many rows of each group have a time of at least each tick."""
    from matplotlib.ticker import MaxNLocator

    count_length = max(len(f"{len(group.times):,}") for group in groups)
    interval_count = int(style.count_fitting_characters(ax) / (count_length + 3))
    locator = MaxNLocator(min(max(interval_count, 2), MAX_TIME_INTERVALS), steps=[1, 2, 2.5, 5, 10])
    ticks = np.asarray(locator.tick_values(ax.dataLim.x0, ax.dataLim.x1))
    ticks = ticks[(ax.dataLim.x0 <= ticks) & (ticks <= ax.dataLim.x1)]
    ax.set_xticks(ticks)

    name_offset = -style.CHARACTER_ASPECT_RATIO * FONT_SIZE * (count_length / 2 + 1)
    _write_cell(ax, "At risk", ticks[0], 0, name_offset, ha="right", color=style.DARK)
    names = shorten_labels([group.name for group in groups], MAX_NAME_LENGTH)
    for line_index, (name, group) in enumerate(zip(names, groups, strict=True), 1):
        _write_cell(ax, name, ticks[0], line_index, name_offset, ha="right", color=group.color)
        for tick in ticks:
            count = np.count_nonzero(group.times >= tick)
            _write_cell(ax, f"{count:,}", tick, line_index, 0, ha="center", color=style.DARK)


def _write_cell(
    ax: Axes, text: str, time: float, line_index: int, x_offset: float, **text_style: Any
) -> None:
    ax.annotate(
        text,
        (time, 0),
        (x_offset, -1 - LINE_HEIGHT * line_index),
        xycoords=("data", ax.xaxis.label),
        textcoords="offset points",
        va="top",
        fontsize=FONT_SIZE,
        annotation_clip=False,
        **text_style,
        **style.LITERAL_TEXT,
    )
