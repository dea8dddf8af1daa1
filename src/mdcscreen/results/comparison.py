"""The result of `compare`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mdcscreen.errors import import_optional_dependency
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.results.noise_level import estimate_noise_level
from mdcscreen.results.output.html import format_html_block, format_html_table
from mdcscreen.results.output.summary import describe_data, format_quantile_levels
from mdcscreen.results.output.text import escape_control_characters, format_table, iterate_rows
from mdcscreen.results.result import Result

LINEAR_METHOD = "sis"
# The linear test finds the columns that it selects at this conventional false discovery rate.
LINEAR_TEST_FDR = 0.05
RESERVED_LABELS = ("name", "missed")  # the fields of the table that are not ranks
# The printed table has this many top columns of each method, and this many missed columns.
LEADING_COUNT_PER_METHOD = 5
LEADING_MISSED_COUNT = 10


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The results of several methods on the same data. It prints as a table of ranks.

    Attributes
    ----------
    results
        Each method's `Result`, by the method's label.
    remarks
        Why any method was left out.
    linear_qvalues
        Each column's q-value under "sis", or None unless "sis" was compared with another method.

    Examples
    --------
    >>> import numpy as np, mdcscreen as ms
    >>> X = np.random.default_rng(0).normal(size=(200, 500))
    >>> comparison = ms.compare(X, X[:, 3] ** 2, ["mdc", "sis"])
    >>> int(comparison.ranks["mdc"][3])
    1
    """

    results: Mapping[str, Result]
    remarks: tuple[str, ...]
    linear_qvalues: Floats | None

    @property
    def linear_label(self) -> str | None:
        """The label of the linear screen, or None if no method is "sis"."""
        return find_linear_label(self.results)

    @property
    def titles(self) -> dict[str, str]:
        """A distinct title for each label: the method's name in the literature, or the label."""
        titles = {}
        for label, result in self.results.items():
            settings = result.settings
            is_default_label = label.lower().startswith(settings.method)
            title = settings.title + format_quantile_levels(settings.tau)
            titles[label] = title if is_default_label else label
        are_distinct = len(set(titles.values())) == len(titles)
        return titles if are_distinct else {label: label for label in titles}

    @cached_property
    def ranks(self) -> dict[str, Indices]:
        """Each method's rank, from 1, for every column in input order."""
        return {label: result.ranks for label, result in self.results.items()}

    @cached_property
    def missed(self) -> Indices:
        """The columns that another method selects above its noise level, but SIS does not find.

        SIS finds a column if it selects it, or if its q-value is at most 0.05.
        """
        if self.linear_label is None or self.linear_qvalues is None:
            return np.empty(0, np.intp)
        detected = np.concatenate([_select_above_noise(result) for result in self.results.values()])
        detected = detected[self.linear_qvalues[detected] > LINEAR_TEST_FDR]
        column_indices = np.setdiff1d(detected, self.results[self.linear_label].selected)
        best_ranks = np.min([ranks[column_indices] for ranks in self.ranks.values()], axis=0)
        return column_indices[np.argsort(best_ranks, kind="stable")]

    @property
    def leading_columns(self) -> Indices:
        """The columns of the printed table, in the first method's order."""
        ranking = self.first_result.ranking
        rankings = [ranking, *map(_select_above_noise, self.results.values())]
        leading = [column_indices[:LEADING_COUNT_PER_METHOD] for column_indices in rankings]
        leading.append(self.missed[:LEADING_MISSED_COUNT])
        return ranking[np.isin(ranking, np.concatenate(leading))]

    @property
    def first_result(self) -> Result:
        """The first method's result, whose ranking orders the tables."""
        return next(iter(self.results.values()))

    def to_dict(self, columns: Indices | None = None) -> dict[str, Array]:
        """Return the table of `to_frame` as arrays by field, for these indices or for all."""
        column_indices = self.first_result.ranking if columns is None else columns
        fields = {"name": np.array(self.first_result.get_names(column_indices), dtype=object)}
        fields |= {label: ranks[column_indices] for label, ranks in self.ranks.items()}
        if self.linear_label:
            fields["missed"] = np.isin(column_indices, self.missed)
        return fields

    def to_frame(self) -> Any:
        """Return a pandas frame of every column's ranks, labelled by the column's index."""
        pandas = import_optional_dependency("pandas", "pandas")
        return pandas.DataFrame(self.to_dict(), index=self.first_result.ranking.copy())

    def plot(self, ax: Any = None) -> Any:
        """Draw each method's rank for the leading columns; return the axes."""
        from mdcscreen.plots import method_ranks

        return method_ranks(self, ax)

    def summary(self) -> list[str]:
        """Return lines that describe the data and how many columns each method selected."""
        counts = (f"{label} {len(result.selected):,}" for label, result in self.results.items())
        seed = f" (seed {self.first_result.seed})" if self.first_result.is_random else ""
        lines = [
            *describe_data(self.first_result, "Ranks by method"),
            *self.remarks,
            f"Kept: {', '.join(counts)}{seed}",
        ]
        if self.linear_qvalues is not None:
            lines.append(
                f"Missed by the linear screen ({self.linear_label}; q > {LINEAR_TEST_FDR:g}), but "
                f"kept above noise by another method: {len(self.missed) or 'none'}"
            )
        return list(map(escape_control_characters, lines))

    def table(self) -> tuple[list[str], list[tuple[object, ...]]]:
        """Return the field names and the rows of the printed table."""
        fields = self.to_dict(self.leading_columns)
        if "missed" in fields:
            fields["missed"] = np.where(fields["missed"], "yes", "")
        return list(fields), list(iterate_rows(fields))

    def _repr_html_(self) -> str:
        return format_html_block(self.summary(), format_html_table(*self.table()))

    def __repr__(self) -> str:
        return "\n".join([*self.summary(), "", format_table(*self.table())])


def find_linear_label(results: Mapping[str, Result]) -> str | None:
    """Return the first label of "sis", preferring the marginal screen of the mean."""
    linear_settings = {
        label: (result.settings.iterate, bool(result.settings.tau))
        for label, result in results.items()
        if result.settings.method == LINEAR_METHOD
    }
    return min(linear_settings, key=linear_settings.__getitem__, default=None)


def _select_above_noise(result: Result) -> Indices:
    """Return the selected columns whose score exceeds the result's noise level, if it has one."""
    noise_level = estimate_noise_level(result)
    if noise_level is None:
        return result.selected
    return result.selected[result.scores[result.selected] > noise_level.score]
