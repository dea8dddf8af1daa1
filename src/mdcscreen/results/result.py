"""The result of `screen`."""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from mdcscreen.errors import InputError, import_optional_dependency
from mdcscreen.methods.capabilities import Capability
from mdcscreen.methods.settings import Settings
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.results.effect_table import EffectTable
from mdcscreen.results.fields import deduplicate_names, make_read_only, merge_fields
from mdcscreen.results.input_summary import InputSummary
from mdcscreen.stats.credible_sets import CredibleSet
from mdcscreen.stats.cutoffs import compute_qvalues, to_pvalues
from mdcscreen.stats.effects.contrast import Contrast, get_contrast
from mdcscreen.stats.null_model.fitted import FittedNullModel
from mdcscreen.stats.null_model.response import Response

# The number of columns whose values a result keeps for plots.
TOP_COLUMN_COUNT = 12
# For m independent tests the inflation factor has standard error 1 / (2 f(q) q √m) = 2.33 / √m,
# where q and f are the median and the density of chi-square(1). That is 0.1 at m = 500.
INFLATION_STANDARD_DEVIATION = 2.33
MIN_INFLATION_TEST_COUNT = 500
# Heuristic: the largest inflation factor that needs no warning.
MAX_ACCEPTABLE_INFLATION = 1.1
# Heuristic: a printed table omits effects that would need more values to be fitted than this.
MAX_DISPLAY_VALUE_COUNT = 2**23


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Scores and the selected columns. It is immutable, and prints as a short table.

    Indices count the scored columns, so they skip a column of X that was named as the response, the
    event or a covariate. With `feature_groups` they count the groups.

    Attributes
    ----------
    scores
        One for each column, in input order.
    selected
        The indices of the selected columns, best first.
    pvalues, qvalues, log_pvalues
        One for each column, or None if they were not requested. The logarithms are natural,
        and stay finite where a p-value underflows.
    noise_floor
        The score threshold under `NoiseFloor`, or None.
    reasons
        For the adaptive method, why each column was selected, by index.
    credible_sets
        For the adaptive method with `FDR`, tuples of column names, most probable first; or None.
    stability
        Each column's selection frequency, from the command line's `--stability`, or None.
    settings
        The method, levels, cut-off, null hypothesis and seed.
    reading
        Counts of what was dropped, constant or incomplete, and remarks on the data.
    response, top_columns
        Copies of the response and of the best columns, by index, on the rows that were used.

    See Also
    --------
    screen : Returns one.
    mdcscreen.plots : Plots of one.

    Examples
    --------
    >>> import numpy as np, mdcscreen as ms
    >>> X = np.random.default_rng(0).normal(size=(100, 1000))
    >>> result = ms.screen(X, X[:, 3] + X[:, 8] ** 2, keep=2)
    >>> result.selected_names
    ['x3', 'x8']
    >>> result.to_dict(result.selected)["shape"].tolist()
    ['rising', 'U']
    """

    scores: Floats
    selected: Indices
    log_pvalues: Floats | None
    noise_floor: float | None
    settings: Settings
    reading: InputSummary
    null_model: FittedNullModel
    top_columns: Mapping[int, Floats]
    effect_table: EffectTable
    inflation_log_pvalues: Floats | None  # of the non-constant columns
    search_fields: Mapping[str, Array]  # the fields that a search adds, with a cell per column
    stability: Floats | None = None
    missingness_log_pvalues: Floats | None = None  # NaN for a column without missing values
    reference: str | None = None  # the option of `screen`; `contrast` has the class that was used
    compatible_options: frozenset[Capability] = frozenset()  # which the summary may suggest
    change_fields: Mapping[str, Array] = field(default_factory=dict)  # fold changes and means
    indexed_credible_sets: tuple[CredibleSet, ...] | None = None
    conditional_fitters: Mapping[int, Callable[[], FittedNullModel]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for value in (*vars(self).values(), *self.top_columns.values()):
            if isinstance(value, np.ndarray):
                make_read_only(value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    @property
    def response(self) -> Response:
        """A copy of the response, on the rows that were used."""
        return self.null_model.response

    @property
    def contrast(self) -> Contrast | None:
        """The `event` class and the `reference` class, if the response has two classes."""
        return get_contrast(self.response)

    @property
    def effect_kind(self) -> Literal["slope", "log_odds_ratio", "log_hazard_ratio"] | None:
        """What the field `effect` holds, or None if it is empty."""
        if self.reading.grouped or not self.null_model.has_slope:
            return None
        if self.response.event is not None:
            return "log_hazard_ratio"
        return "log_odds_ratio" if self.contrast else "slope"

    @property
    def n(self) -> int:
        """The number of rows that were used."""
        return len(self.response.observed)

    @property
    def tested_count(self) -> int:
        """The number of columns that are not constant."""
        return len(self.scores) - self.reading.constant_columns

    @property
    def fdr_test_count(self) -> int:
        """The number of tests that q-values allow for."""
        return self.settings.count_fdr_tests(len(self.scores), self.reading.constant_columns)

    @property
    def seed(self) -> int:
        """The value of `rng` that reproduces this result."""
        return self.settings.seed

    @property
    def is_random(self) -> bool:
        """Whether the result depends on the seed."""
        random_outputs = (self.noise_floor, self.stability, self.indexed_credible_sets)
        return any(output is not None for output in random_outputs)

    @cached_property
    def pvalues(self) -> Floats | None:
        """Each column's p-value, clipped at 2.2e-308, the smallest normal float."""
        return None if self.log_pvalues is None else make_read_only(to_pvalues(self.log_pvalues))

    @cached_property
    def qvalues(self) -> Floats | None:
        """The smallest false discovery rate at which each column would be selected."""
        if self.pvalues is None:
            return None
        return make_read_only(compute_qvalues(self.pvalues, self.fdr_test_count))

    @property
    def reasons(self) -> dict[int, str] | None:
        """For the adaptive method, why each column was selected."""
        if (reasons := self.search_fields.get("reason")) is None:
            return None
        return {index: reasons[index] for index in self.selected.tolist()}

    @property
    def credible_sets(self) -> list[tuple[str, ...]] | None:
        """Sets of columns, each of which probably has one that belongs in the model.

        The sets, and the names in each, are in descending order of probability.
        """
        if self.indexed_credible_sets is None:
            return None
        return [tuple(self.get_names(indices)) for indices, _ in self.indexed_credible_sets]

    @cached_property
    def ranking(self) -> Indices:
        """Every column's index, best first; ties are in input order."""
        # Two unstable SIMD sorts take less than half the time of one stable sort.
        order = np.argsort(-self.scores)
        sorted_scores = self.scores[order]
        tie_group_indices = np.cumsum(np.r_[False, sorted_scores[1:] != sorted_scores[:-1]])
        offsets = tie_group_indices * len(order)
        return make_read_only(np.sort(offsets + order) - offsets)

    @cached_property
    def ranks(self) -> Indices:
        """Every column's rank, from 1, in input order."""
        ranks = np.empty_like(self.ranking)
        ranks[self.ranking] = np.arange(1, len(ranks) + 1)
        return make_read_only(ranks)

    @cached_property
    def is_selected(self) -> Array:
        """Whether each column was selected, in input order."""
        return make_read_only(np.bincount(self.selected, minlength=len(self.scores)) > 0)

    @cached_property
    def _unique_names(self) -> Array:
        return np.fromiter(deduplicate_names(self.reading.names or ()), object)

    @property
    def names(self) -> list[str]:
        """Every column's name. Unnamed ones are x0, x1, ...; a repeated name gets #2, #3, ..."""
        return self.get_names(np.arange(len(self.scores)))

    @property
    def selected_names(self) -> list[str]:
        """The selected columns' names, best first."""
        return self.get_names(self.selected)

    @cached_property
    def inflation(self) -> float | None:
        """The median chi-square statistic of the p-values, divided by its value under the null.

        A value far above 1 indicates related rows, batch effects, or a signal in most columns.
        """
        from statistics import NormalDist

        if (log_pvalues := self.inflation_log_pvalues) is None:
            return None
        test_count = len(log_pvalues)
        middle_indices = [(test_count - 1) // 2, test_count // 2]
        median_pvalue = to_pvalues(np.sort(log_pvalues)[middle_indices]).mean() if test_count else 1
        normal = NormalDist()
        return (normal.inv_cdf(float(median_pvalue) / 2) / normal.inv_cdf(0.25)) ** 2

    @property
    def has_inflation(self) -> bool:
        """Whether there are enough p-values to estimate their inflation factor."""
        return self.log_pvalues is not None and self.tested_count >= MIN_INFLATION_TEST_COUNT

    @property
    def is_inflated(self) -> bool:
        """Whether the inflation factor exceeds 1.1 by three standard errors."""
        standard_error = INFLATION_STANDARD_DEVIATION / math.sqrt(max(self.tested_count, 1))
        return (self.inflation or 0) > MAX_ACCEPTABLE_INFLATION + 3 * standard_error

    def compute_neg_log10_pvalues(self, column_indices: Indices | slice = slice(None)) -> Floats:
        """Compute −log₁₀ of the p-values at `column_indices`, or of all columns."""
        if self.log_pvalues is None:
            raise InputError("this result has no p-values; screen with `pvalues`")
        return np.asarray(np.abs(self.log_pvalues[column_indices]) / math.log(10))

    def get_names(self, column_indices: Indices) -> list[str]:
        """Return the names of the columns at `column_indices`."""
        if self.reading.names is None:
            return [f"x{index}" for index in column_indices.tolist()]
        names: list[str] = self._unique_names[column_indices].tolist()
        return names

    def to_dict(self, columns: Indices | None = None) -> dict[str, Any]:
        """Return the table of `to_frame` as arrays by field, for these indices or for all."""
        column_indices = self.ranking if columns is None else columns
        return self._build_table(column_indices, self.effect_table.get_fields(column_indices))

    def to_frame(self) -> Any:
        """Return a pandas frame of every column, best first, labelled by its index."""
        pandas = import_optional_dependency("pandas", "pandas")
        return pandas.DataFrame(self.to_dict(), index=self.ranking.copy())

    def to_sumstats(self, path: str | os.PathLike[str]) -> None:
        """Write each variant's additive effect and its test to `path`, as a GWAS-SSF table.

        The table is tab-separated and sorted by position; a name that ends in ".gz" compresses it.
        `beta` is the field `effect`, and `p_value` is `pvalue_linear`. A variant without an effect,
        such as a monomorphic one, has no row. It needs a screen of genotypes with p-values.
        """
        from mdcscreen.results.output.sumstats import write_sumstats

        write_sumstats(self, path)

    def get_display_fields(self, column_indices: Indices) -> dict[str, Any]:
        """Return the fields of `to_dict`, without the effects if they would be slow to fit."""
        pending_count = self.effect_table.count_pending_rows(column_indices)
        if pending_count > max(TOP_COLUMN_COUNT, MAX_DISPLAY_VALUE_COUNT // self.n):
            return self._build_table(column_indices, {})
        return self.to_dict(column_indices)

    def _build_table(
        self, column_indices: Indices, effect_fields: Mapping[str, Array]
    ) -> dict[str, Any]:
        def take_rows(fields: Mapping[str, Array | None]) -> dict[str, Array]:
            return {
                name: cells[column_indices] for name, cells in fields.items() if cells is not None
            }

        if self.reading.names:
            names = self._unique_names[column_indices]
        else:
            names = np.array(self.get_names(column_indices), object)
        score_fields = {"rank": self.ranks[column_indices], "name": names}
        score_fields |= take_rows(
            {
                "score": self.scores,
                "selected": self.is_selected,
                "pvalue": self.pvalues,
                "qvalue": self.qvalues,
                "stability": self.stability,
            }
        )
        detail_fields = take_rows({"reason": self.search_fields.get("reason")})
        if self.log_pvalues is not None:
            detail_fields["neg_log10_p"] = self.compute_neg_log10_pvalues(column_indices)
        detail_fields |= effect_fields
        detail_fields |= take_rows(self.change_fields)
        if (log_pvalues := self.missingness_log_pvalues) is not None:
            detail_fields["pvalue_missing"] = to_pvalues(log_pvalues[column_indices])
        search_fields = take_rows(self.search_fields)
        return merge_fields(
            score_fields,
            detail_fields,
            search_fields,
            self.reading.annotations,
            column_indices,
            self.reading.chromosome_set,
        )

    def describe_methods(self) -> str:
        """Return a Methods paragraph for the analysis that was run, followed by its references."""
        from mdcscreen.results.output.methods_text import format_methods

        return format_methods(self)

    def plot(self, ax: Any = None) -> Any:
        """Draw the ranked scores with the cut-off; return the axes."""
        from mdcscreen.plots import ranked_scores

        return ranked_scores(self, ax)

    def report(self, path: str | os.PathLike[str], command: str | None = None) -> None:
        """Write one self-contained HTML page. It quotes `command` as the way to reproduce it."""
        from mdcscreen.plots.report import write_report

        write_report(self, path, command)

    def _repr_html_(self) -> str:
        from mdcscreen.results.output.html import format_html_overview

        return format_html_overview(self)

    def __repr__(self) -> str:
        from mdcscreen.results.output.summary import format_overview

        return format_overview(self)
