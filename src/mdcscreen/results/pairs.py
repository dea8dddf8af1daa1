"""The result of `screen_each`."""

import os
from functools import cached_property, partial
from typing import Any

import numpy as np

from mdcscreen.data.inputs import Inputs
from mdcscreen.engine.column_model import list_change_fields
from mdcscreen.engine.each.screening import ScreenedPairs
from mdcscreen.engine.pairs.cutoffs import PairSelection
from mdcscreen.engine.pairs.pair_list import compute_ranks_within_responses
from mdcscreen.errors import import_optional_dependency
from mdcscreen.methods.settings import Settings
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.results.effect_table import EffectTable
from mdcscreen.results.fields import deduplicate_names, make_read_only, merge_fields
from mdcscreen.results.input_summary import summarize_inputs
from mdcscreen.results.output.pairs import format_pair_overview, summarize_pairs
from mdcscreen.results.output.small_designs import needs_size_check
from mdcscreen.stats.cutoffs import FDR, compute_qvalues, to_pvalues
from mdcscreen.stats.effects.options import FieldOptions
from mdcscreen.stats.effects.summaries import create_empty_fields

# Heuristic: with more independent units than this, the summary does not check the smallest p-value.
MAX_SMALL_DESIGN_SIZE = 40


class EachResult:
    """The pairs of a response and a column that were selected. It prints as a short table.

    Each array has an entry for each selected pair, in the order of `to_frame`: by response, and
    then by rank.

    Attributes
    ----------
    responses, columns
        Indices into `response_names` and `names`.
    scores
        As `screen` gives them for that response alone.
    pvalues, log_pvalues
        The same, or None if there are none. The logarithms are natural ones.
    qvalues
        Benjamini-Hochberg's, over all `tests` pairs, under `FDR`; or else None.
    selected_names
        The selected columns' names, by response.
    skipped
        Why each response that could not be screened, such as a constant one, was skipped.

    See Also
    --------
    screen_each : Returns one.

    Examples
    --------
    >>> import numpy as np, mdcscreen as ms
    >>> X = np.random.default_rng(0).normal(size=(100, 500))
    >>> pairs = ms.screen_each(X, X[:, [3, 8]] ** 2, keep=1)
    >>> pairs.responses.tolist(), pairs.columns.tolist()
    ([0, 1], [3, 8])
    """

    is_random = False
    class_variable: str | None = None
    skipped: tuple[str, ...] = ()

    def __init__(self, screened: ScreenedPairs) -> None:
        responses = screened.responses
        pairs = screened.selection.pairs
        self._set_selection(responses.inputs, responses.settings, screened.selection)
        self.missingness_log_pvalues = None
        if not np.isnan(pairs.missingness_log_pvalues).all():
            self.missingness_log_pvalues = make_read_only(pairs.missingness_log_pvalues)
        self.is_lower = make_read_only(pairs.ranking_statistics < 0)

        response_names = list(map(responses.table.get_column_name, range(len(responses))))
        self.response_names = list(deduplicate_names(response_names))
        self.class_variable = responses.class_variable
        self.reference = responses.reference
        self.responses_are_columns = responses.are_columns
        self.skipped = tuple(str(error) for _, error in sorted(responses.fit_errors.items()))
        self.incomplete_response_count = len(responses.incomplete_indices)
        self.subject_count = responses.subject_count
        self.common_notes = responses.find_common_notes()
        self.min_log_pvalue = None  # over the responses, if the design may be too small
        is_small = (self.subject_count or self.n) <= MAX_SMALL_DESIGN_SIZE
        if is_small and needs_size_check(self.settings):
            null_models = (response.null_model for response in responses.cache.values())
            self.min_log_pvalue = min(null_model.min_log_pvalue for null_model in null_models)

        self.class_sums = screened.class_sums
        self.change_names = list_change_fields(responses.inputs, self.settings)
        options = self.settings.create_field_options(responses.inputs.data)
        create_fields = partial(_create_pair_fields, self.change_names, options)
        self._effect_table = EffectTable(len(self), screened.compute_effects, None, create_fields)
        if not screened.is_detached:
            self._effect_table.compute_all()

    def _set_selection(self, inputs: Inputs, settings: Settings, selection: PairSelection) -> None:
        pairs, self.tests, column_states = selection
        self.settings = settings
        self.n, self.p = inputs.data.shape
        self.reading = summarize_inputs(inputs, column_states, [])
        self.responses = make_read_only(pairs.response_indices)
        self.columns = make_read_only(pairs.column_indices)
        self.scores = make_read_only(pairs.scores)
        self.log_pvalues = make_read_only(pairs.log_pvalues) if settings.null else None

    @property
    def effect_kind(self) -> str | None:
        """The scale of `effect`, if it is the same for all responses."""
        return "log_odds_ratio" if self.class_variable else None

    def __len__(self) -> int:
        return len(self.scores)

    @cached_property
    def names(self) -> list[str]:
        """Every column's name. Unnamed ones are x0, x1, ...; a repeated name gets #2, #3, ..."""
        names = self.reading.names or [f"x{index}" for index in range(self.p)]
        return list(deduplicate_names(names))

    @cached_property
    def pvalues(self) -> Floats | None:
        return None if self.log_pvalues is None else make_read_only(to_pvalues(self.log_pvalues))

    @cached_property
    def qvalues(self) -> Floats | None:
        if self.pvalues is None or not isinstance(self.settings.keep, FDR):
            return None
        return make_read_only(compute_qvalues(self.pvalues, self.tests))

    @cached_property
    def ranks(self) -> Indices:
        """Each pair's rank among those of its response, from 1."""
        return make_read_only(compute_ranks_within_responses(self.responses))

    @property
    def selected_names(self) -> dict[str, list[str]]:
        """The selected columns' names for each response, in order of rank."""
        starts = np.searchsorted(self.responses, np.arange(1, len(self.response_names)))
        name_groups = np.split(self._column_name_array[self.columns], starts)
        return {
            response_name: names.tolist()
            for response_name, names in zip(self.response_names, name_groups, strict=True)
        }

    @cached_property
    def _column_name_array(self) -> Array:
        return np.array(self.names, object)

    @cached_property
    def _response_name_array(self) -> Array:
        return np.array(self.response_names, object)

    def to_dict(self, pairs: Indices | None = None) -> dict[str, Array]:
        """Return the table of `to_frame` as arrays by field, for the rows `pairs` or for all."""
        pairs = np.arange(len(self)) if pairs is None else pairs
        response_indices = self.responses[pairs]
        column_indices = self.columns[pairs]
        score_fields = {
            "response": self._response_name_array[response_indices],
            "rank": self.ranks[pairs],
            "name": self._column_name_array[column_indices],
            "score": self.scores[pairs],
            "selected": np.full(len(pairs), True),
        }
        if self.pvalues is not None:
            score_fields["pvalue"] = self.pvalues[pairs]
        if self.qvalues is not None:
            score_fields["qvalue"] = self.qvalues[pairs]
        detail_fields = {}
        if self.log_pvalues is not None:
            detail_fields["neg_log10_p"] = np.abs(self.log_pvalues[pairs]) / np.log(10)
        detail_fields |= self._effect_table.get_fields(pairs)
        if self.missingness_log_pvalues is not None:
            detail_fields["pvalue_missing"] = to_pvalues(self.missingness_log_pvalues[pairs])
        marker_fields = {}
        if self.class_sums:
            marker_fields = self.class_sums.compute_fields(
                response_indices, column_indices, self.reference is not None
            )
        return merge_fields(
            score_fields,
            detail_fields,
            marker_fields,
            self.reading.annotations,
            column_indices,
            self.reading.chromosome_set,
        )

    def to_frame(self) -> Any:
        """Return a pandas frame with a row for each selected pair, by response and then by rank."""
        return import_optional_dependency("pandas", "pandas").DataFrame(self.to_dict())

    def summarize(self) -> list[str]:
        """Return the lines that describe the data and the analysis."""
        return summarize_pairs(self)

    def describe_methods(self) -> str:
        """Return a Methods paragraph for the analysis that was run, followed by its references."""
        from mdcscreen.results.output.methods_text import format_pair_methods

        return format_pair_methods(self)

    def plot(self, ax: Any = None) -> Any:
        """Draw a dot plot of markers, or else a heat map of the best pairs; return the axes."""
        from mdcscreen.plots.pairs import dot_plot, heat_map

        return (dot_plot if self.class_variable else heat_map)(self, ax)

    def report(self, path: str | os.PathLike[str], command: str | None = None) -> None:
        """Write one self-contained HTML page. It quotes `command` as the way to reproduce it."""
        from mdcscreen.plots.pairs_report import write_report

        write_report(self, path, command)

    def _repr_html_(self) -> str:
        return format_pair_overview(self, html=True)

    def __repr__(self) -> str:
        return format_pair_overview(self)


def _create_pair_fields(
    change_names: tuple[str, ...], options: FieldOptions, pair_count: int
) -> dict[str, Array]:
    change_fields = {name: np.full(pair_count, np.nan) for name in change_names}
    return create_empty_fields(pair_count, options) | change_fields
