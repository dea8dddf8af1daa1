"""The result of `screen_interactions`."""

import os
from functools import cached_property
from typing import Any

import numpy as np

from mdcscreen.engine.interactions.screening import ScreenedInteractions
from mdcscreen.engine.interactions.variables import Variable
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Array, Indices
from mdcscreen.results.fields import make_read_only
from mdcscreen.results.output.interactions import summarize_interactions
from mdcscreen.results.pairs import EachResult
from mdcscreen.stats.effects.contrast import get_contrast
from mdcscreen.stats.effects.intervals import NORMAL_QUANTILE, compute_student_quantiles

# The best pairs' columns are copied for plots: at least this many pairs, or up to this many values.
MIN_PLOTTED_PAIRS = 12
MAX_COPIED_VALUES = 2**21


class InteractionResult(EachResult):
    """The pairs whose interaction was selected, best first. It prints as a short table.

    It has the arrays of `EachResult`, in which a pair's other variable takes the role of the
    response. Of two columns, the other one is that which comes later in X.

    Attributes
    ----------
    pairs
        The two names of each pair.
    by
        The name of the variable that every column was paired with, or None.
    main_effects
        The columns whose own strong effects were in the null model of all pairs.

    See Also
    --------
    screen_interactions : Returns one.

    Examples
    --------
    >>> import numpy as np, mdcscreen as ms
    >>> X = np.random.default_rng(0).normal(size=(100, 50))
    >>> result = ms.screen_interactions(X, X[:, 3] * X[:, 8], keep=1)
    >>> result.to_frame()[["name", "other_name", "effect"]].round(2).values.tolist()
    [['x3', 'x8', 1.0]]
    """

    def __init__(self, screened: ScreenedInteractions, reference: str | None) -> None:
        variables = screened.variables
        self._set_selection(variables.inputs, screened.settings, screened.selection)
        self.reference = reference
        self._by = variables.by
        self.by = self._by and self._by.name
        self.response_names = [self._by.name] if self._by else self.names
        model, main_effect_indices = screened.null_model
        self.response = model.response
        self.contrast = get_contrast(model.response)
        self.main_effects = [self.names[index] for index in main_effect_indices.tolist()]
        self.has_categorical_variables = bool(
            variables.level_counts.any() or variables.partner_level_counts.any()
        )
        self._effects = screened.effects

        copied_count = max(MAX_COPIED_VALUES // (2 * self.n), MIN_PLOTTED_PAIRS)
        indices = [self.columns[:copied_count], self.responses[: 0 if self._by else copied_count]]
        column_indices = np.unique(np.concatenate(indices)).astype(np.intp)
        values = variables.data.source.take(column_indices).T
        self._copied_columns = dict(zip(column_indices.tolist(), values, strict=True))

    @property
    def effect_kind(self) -> str:
        """The scale of `effect`: "slope", "log_odds_ratio" or "log_hazard_ratio"."""
        if self.response.event is not None:
            return "log_hazard_ratio"
        return "log_odds_ratio" if self.contrast else "slope"

    @cached_property
    def ranks(self) -> Indices:
        """Each pair's rank among all, from 1."""
        return make_read_only(np.arange(1, len(self) + 1))

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """The fields `name` and `other_name` of each selected pair."""
        other_names = self._response_name_array[self.responses]
        return list(zip(self._column_name_array[self.columns], other_names, strict=True))

    @property
    def selected_names(self) -> dict[str, list[str]]:
        """The selected columns' names by their `other_name`, in order of rank."""
        names_by_other: dict[str, list[str]] = {self.by: []} if self.by else {}
        for name, other_name in self.pairs:
            names_by_other.setdefault(other_name, []).append(name)
        return names_by_other

    def get_pair_variables(self, pair_index: int) -> tuple[Variable, Variable]:
        """Return the two variables of one of the best pairs, on the rows that were screened."""

        def get_column(column_index: int) -> Variable:
            if column_index not in self._copied_columns:
                raise InputError(
                    f"the result keeps the values of only its best pairs, and not of `pair` "
                    f"{self.pairs[pair_index]}; screen those two columns alone to plot them"
                )
            labels = self.reading.levels.get(column_index, ())
            return Variable(self.names[column_index], self._copied_columns[column_index], labels)

        column = get_column(int(self.columns[pair_index]))
        return column, self._by or get_column(int(self.responses[pair_index]))

    def to_dict(self, pairs: Indices | None = None) -> dict[str, Array]:
        """Return the table of `to_frame` as arrays by field, for the rows `pairs` or for all."""
        pairs = np.arange(len(self)) if pairs is None else pairs
        assert self.pvalues is not None
        row_counts, effects, standard_errors, df = (field[pairs] for field in self._effects)
        quantiles: Array | float = NORMAL_QUANTILE
        estimator = "firth"
        if self.effect_kind == "slope":
            quantiles = compute_student_quantiles(np.fmax(df, 1))
            estimator = "least_squares"
        fields = {
            "rank": self.ranks[pairs],
            "name": self._column_name_array[self.columns[pairs]],
            "other_name": self._response_name_array[self.responses[pairs]],
            "score": self.scores[pairs],
            "pvalue": self.pvalues[pairs],
            "qvalue": np.full(len(pairs), np.nan) if self.qvalues is None else self.qvalues[pairs],
            "n": row_counts.astype(np.int64),
            "effect": effects,
            "se": standard_errors,
            "ci_lower": effects - quantiles * standard_errors,
            "ci_upper": effects + quantiles * standard_errors,
            "estimator": np.where(np.isnan(effects), "", estimator).astype(object),
        }
        for name, cells in self.reading.annotations.items():
            name = f"annotation_{name}" if name in fields else name
            fields[name] = cells[self.columns[pairs]]
            if not self.by:
                fields[f"{name}_of_other"] = cells[self.responses[pairs]]
        return fields

    def summarize(self) -> list[str]:
        """Return the lines that describe the data and the analysis."""
        return summarize_interactions(self)

    def describe_methods(self) -> str:
        """Return a Methods paragraph for the analysis that was run, followed by its references."""
        from mdcscreen.results.output.interactions import build_interaction_methods_text

        return str(build_interaction_methods_text(self))

    def plot(self, ax: Any = None) -> Any:
        """Draw the best pair: the effect of one variable by level of the other. Return the axes."""
        from mdcscreen.plots.interactions import interaction

        return interaction(self, ax=ax)

    def report(self, path: str | os.PathLike[str], command: str | None = None) -> None:
        """Write one self-contained HTML page. It quotes `command` as the way to reproduce it."""
        from mdcscreen.plots.interactions_report import write_report

        write_report(self, path, command)
