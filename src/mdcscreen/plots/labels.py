"""Axis labels for levels and classes."""

import textwrap
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from mdcscreen.plots.style import LITERAL_TEXT, count_fitting_characters
from mdcscreen.results.output.text import truncate_name
from mdcscreen.stats.effects.levels import LevelCoding

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The most levels that get horizontal labels and printed percentages.
MAX_ANNOTATED_LEVELS = 6
MAX_PANEL_WIDTH_IN_CHARACTERS = 32
# Level labels are smaller than other tick labels, so this many fit in the width of one.
LEVEL_CHARACTER_DENSITY = 1.3


def shorten_labels(labels: Sequence[str], max_length: int = 36) -> list[str]:
    """Truncate labels, and number them if some would otherwise be equal."""
    shortened = [truncate_name(label, max_length) for label in labels]
    if len(set(shortened)) == len(shortened):
        return shortened
    return [f"{number}: {label}" for number, label in enumerate(shortened, 1)]


def wrap_label(label: str, width: int) -> str:
    """Wrap a label into lines, breaking a word only if it is much longer than `width`."""
    max_word_length = max(map(len, label.replace("-", " ").split()), default=0)
    return textwrap.fill(label, width, break_long_words=max_word_length > width + 4)


def format_axis_label(label: str, notes: Sequence[str]) -> str:
    """Append `notes` in parentheses, on a new line if the whole is long."""
    parts = [label, f"({', '.join(notes)})"] if notes else [label]
    separator = " " if sum(map(len, parts)) < 24 else "\n"
    return separator.join(wrap_label(part, 24) for part in parts)


def set_level_ticks(ax: Axes, levels: LevelCoding) -> None:
    """Label the x axis with each level's name and row count, rotated if they would overlap."""
    level_count = len(levels.labels)
    has_few_levels = level_count <= MAX_ANNOTATED_LEVELS
    names = shorten_labels(levels.labels, 36 if has_few_levels else 18)
    names_and_counts = list(zip(names, levels.counts, strict=True))
    panel_width = min(
        int(LEVEL_CHARACTER_DENSITY * count_fitting_characters(ax)), MAX_PANEL_WIDTH_IN_CHARACTERS
    )
    line_width = max(panel_width // level_count, 1)
    labels = [f"{wrap_label(name, line_width)}\n({count:,})" for name, count in names_and_counts]
    widths = [max(map(len, label.splitlines())) for label in labels]
    max_pair_width = max(map(sum, pairwise(widths)), default=0)
    text_style = {"size": "x-small", **LITERAL_TEXT}
    if not has_few_levels or max_pair_width > 2 * panel_width / level_count:
        line_width = 18 if has_few_levels else 30
        labels = [wrap_label(f"{name} ({count:,})", line_width) for name, count in names_and_counts]
        text_style |= {"rotation": 60, "ha": "right", "va": "center", "rotation_mode": "anchor"}
    ax.set_xticks(range(level_count), labels, **text_style)
    ax.set_xlim(-0.5, level_count - 0.5)


def set_class_ticks(ax: Axes, classes: LevelCoding) -> None:
    """Label the y axis with the classes, from top to bottom."""
    class_count = len(classes.labels)
    line_width = 18 if class_count <= MAX_ANNOTATED_LEVELS else 36
    labels = [wrap_label(name, line_width) for name in shorten_labels(classes.labels)]
    ax.set_yticks(range(class_count), labels, size="x-small", **LITERAL_TEXT)
    ax.set_ylim(class_count - 0.5, -0.5)
