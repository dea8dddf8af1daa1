"""The comparison of simulated values with the paper's, as records and as text."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from mdcscreen.results.output.text import format_table
from mdcscreen.simulation.published import PublishedCell

_MAX_Z_SCORE = 3  # A cell agrees with the paper if it is within this many standard errors.
_EXCLUSION_NOTE = (
    "The NIS rows of Tables 14 and 15 are not counted: the paper's values there match\n"
    "a fit without an intercept, and NIS as defined does far better."
)


class CellComparison(NamedTuple):
    """A published cell, our simulated value for it, and their difference in standard errors."""

    cell: PublishedCell
    simulated_value: float
    z_score: float

    @property
    def agrees(self) -> bool:
        """Whether the two values are within `_MAX_Z_SCORE` standard errors."""
        return abs(self.z_score) <= _MAX_Z_SCORE


@dataclass(frozen=True, repr=False)
class Reproduction:
    """Some of the paper's tables, simulated. It prints as those tables and a summary.

    Attributes
    ----------
    runs
        The number of data sets for each setting.
    seed
        The `rng` that repeats it.

    See Also
    --------
    reproduce : Returns one.

    Examples
    --------
    >>> from mdcscreen.simulation import reproduce
    >>> len(reproduce(23, runs=1).to_records())
    45
    """

    comparisons: Sequence[CellComparison]
    runs: int
    seed: int

    def to_records(self) -> list[dict[str, Any]]:
        """Return a record for each cell, as a data frame's constructor accepts them."""
        fields = ("table", "scenario", "n", "p", "rho", "snr", "c", "method", "tau", "d")
        return [
            dict(zip(fields, (cell.table, *cell.scenario, *cell.method, cell.d), strict=True))
            | {"statistic": cell.statistic, "paper": cell.value, "ours": simulated_value}
            | {"distance": round(z_score, 3), "counted": not cell.is_excluded}
            for cell, simulated_value, z_score in self.comparisons
        ]

    def summary(self) -> str:
        """Count the cells of each table that are within three standard errors."""
        counted = [comparison for comparison in self.comparisons if not comparison.cell.is_excluded]
        tables = _group_by_table(counted)
        rows = [_summarize_agreement(str(table), cells) for table, cells in tables.items()]
        if len(tables) > 1:
            rows.append(_summarize_agreement("all", counted))
        header = ["table", "cells", f"within {_MAX_Z_SCORE} SE", "percent", "farthest"]
        notes = [_EXCLUSION_NOTE] if len(counted) < len(self.comparisons) else []
        title = f"Agreement with the paper, {self.runs:,} runs, seed {self.seed}"
        return "\n\n".join([title, format_table(header, rows), *notes])

    def __repr__(self) -> str:
        tables = _group_by_table(self.comparisons)
        texts = [_format_paper_table(table, cells) for table, cells in tables.items()]
        return "\n\n".join([*texts, self.summary()])


def _group_by_table(comparisons: Sequence[CellComparison]) -> dict[int, list[CellComparison]]:
    groups = groupby(comparisons, lambda comparison: comparison.cell.table)
    return {table: list(group) for table, group in groups}


def _summarize_agreement(label: str, comparisons: Sequence[CellComparison]) -> list[object]:
    agreeing_count = sum(comparison.agrees for comparison in comparisons)
    max_z_score = max(abs(comparison.z_score) for comparison in comparisons)
    percent = round(100 * agreeing_count / len(comparisons), 1)
    return [label, len(comparisons), agreeing_count, percent, round(max_z_score, 1)]


def _format_paper_table(table: int, comparisons: Sequence[CellComparison]) -> str:
    """Format one table in the paper's layout, with three lines for each of its rows."""
    blocks: dict[str, dict[str, dict[str, CellComparison]]] = defaultdict(lambda: defaultdict(dict))
    for comparison in comparisons:
        block_title, field = _locate_cell(comparison.cell)
        blocks[block_title][str(comparison.cell.method)][field] = comparison
    return "\n\n".join(
        f"Table {table}: {title}\n{_format_block(rows)}" for title, rows in blocks.items()
    )


def _locate_cell(cell: PublishedCell) -> tuple[str, str]:
    """Return the block title and field of `cell`. Example 1 has a field for each rho."""
    scenario = cell.scenario
    if scenario.rho is None:
        title = f"scenario {scenario}"
        field = cell.statistic
    else:
        title = f"{cell.statistic} in scenario {scenario._replace(rho=None)}"
        field = f"rho={scenario.rho:g}"
    return title + (f", top {cell.d}" if cell.d else ""), field


def _format_block(rows: dict[str, dict[str, CellComparison]]) -> str:
    fields = list(dict.fromkeys(field for row in rows.values() for field in row))
    lines = []
    for method, row in rows.items():
        # Table 18 lacks one cell.
        cells = [_format_cell(row[field]) if field in row else ("", "", "") for field in fields]
        published, simulated, z_scores = zip(*cells, strict=True)
        lines.append([method, "paper", *published])
        lines.append(["", "ours", *simulated])
        lines.append(["", "SE apart", *z_scores])
    return format_table(["method", "", *(f"{field:>7}" for field in fields)], lines)


def _format_cell(comparison: CellComparison) -> tuple[str, str, str]:
    """Format the published value, the simulated value and the z score."""
    digits = 3 if comparison.cell.d else 2
    z_score = f"{'' if comparison.agrees else '*'}{comparison.z_score:+z.1f}"
    return (
        f"{comparison.cell.value:7.{digits}f}",
        f"{comparison.simulated_value:7.{digits}f}",
        f"{z_score:>7}",
    )
