"""One panel of an effect plot: the choice of plot type, covariate adjustment and axis labels."""

from enum import Enum, auto
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.plots import marks, style
from mdcscreen.plots.labels import format_axis_label, shorten_labels
from mdcscreen.plots.style import LegendEntries
from mdcscreen.results.output.text import truncate_name
from mdcscreen.results.result import Result
from mdcscreen.stats.effects.curves import compute_partial_residuals, select_associated_responses
from mdcscreen.stats.effects.estimates import EventOutcome, get_event_outcome
from mdcscreen.stats.effects.levels import LevelCoding, encode_levels
from mdcscreen.stats.effects.risk_curves import fit_risk_curve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_LEVELS = 12
MAX_SURVIVAL_CURVES = 5
MAX_RESPONSES = 4
# Methods that detect a change of dispersion get quantile curves, if there are enough rows.
DISPERSION_METHODS = ("dc", "sirs", "adaptive", "omnibus")
DISPERSION_QUANTILES = (0.5, 0.1, 0.9)
MIN_ROWS_FOR_QUANTILES = 60


class PanelElement(Enum):
    """A part of a panel that a caption has to explain."""

    TERTILE_SURVIVAL = auto()
    LEVEL_SURVIVAL = auto()
    RISK_TABLE = auto()
    HAZARD_CURVE = auto()
    OUTCOME_RUG = auto()
    CLASS_PROPORTIONS = auto()
    LEVEL_COUNTS = auto()
    ADJUSTMENT = auto()
    CONDITIONING = auto()


class EffectPanel:
    """The response against one of a result's top columns, on that column's non-missing rows.

    After `draw`, `elements` holds what was drawn.
    """

    def __init__(self, ax: Axes, result: Result, column_index: int) -> None:
        values = result.top_columns[column_index]
        self.ax = ax
        self.result = result
        fit_conditional_model = result.conditional_fitters.get(column_index)
        self.null_model = fit_conditional_model() if fit_conditional_model else result.null_model
        self.response = result.response
        self.has_covariates = self.null_model.basis is not None
        self.is_observed = ~np.isnan(values)
        self.x = values[self.is_observed]
        self.levels = encode_levels(self.x, result.reading.levels.get(column_index))
        self.x_label = truncate_name(result.get_names(np.array([column_index]))[0], 56)
        self.y_label = truncate_name(self.response.names[0], 44)
        missing_count = len(values) - len(self.x)
        self.x_notes = [f"{missing_count:,} missing"] if missing_count else []
        is_conditional = len(self.null_model.covariates) > len(result.null_model.covariates)
        self.adjustment_note = "partial" if is_conditional else "adjusted"
        adjustment = PanelElement.CONDITIONING if is_conditional else PanelElement.ADJUSTMENT
        self.y_notes = [self.adjustment_note] if self.has_covariates else []
        self.elements = {adjustment} if self.has_covariates else set()

    def draw(self) -> LegendEntries:
        """Draw the plot that suits the response, and return the entries for a legend."""
        self.ax.locator_params("x", nbins=4)
        self.ax.locator_params("y", nbins=5)
        outcome = get_event_outcome(self.response)
        if outcome and has_survival_curves(self.result) and not self.has_covariates:
            entries = self._draw_survival(outcome.event)
        elif outcome:
            entries = self._draw_risk(outcome)
        elif self.response.labels:
            entries = self._draw_classes()
        else:
            entries = self._draw_numeric_response()
        self.ax.set_xlabel(format_axis_label(self.x_label, self.x_notes), **style.LITERAL_TEXT)
        self.ax.set_ylabel(format_axis_label(self.y_label, self.y_notes), **style.LITERAL_TEXT)
        return entries

    def _adjust_for_covariates(self, y: Floats, x: Floats | LevelCoding | None = None) -> Floats:
        """Compute the partial residuals of `y` given `x`, which defaults to the column."""
        if x is None:
            x = self.levels or self.x
        return compute_partial_residuals(self.null_model, self.is_observed, y, x)

    def _select_levels(self, y: Floats, max_count: int = MAX_LEVELS) -> LevelCoding | None:
        """Return the column's levels with the most extreme means of `y`, if it has levels."""
        return self.levels and _limit_levels(self.levels, y, max_count, self.x_notes)

    def _draw_survival(self, event: Floats) -> LegendEntries:
        time = self.response.observed[self.is_observed, 0]
        residuals = self.null_model.targets[self.is_observed, 0]
        levels = self._select_levels(residuals, MAX_SURVIVAL_CURVES)
        self.x_label = f"{self.y_label}, by {self.x_label}"
        self.y_label = "Survival probability"
        curves = PanelElement.LEVEL_SURVIVAL if levels else PanelElement.TERTILE_SURVIVAL
        self.elements |= {curves, PanelElement.RISK_TABLE}
        return marks.draw_survival_curves(self.ax, levels or self.x, time, event[self.is_observed])

    def _draw_risk(self, outcome: EventOutcome) -> LegendEntries:
        is_binary = outcome.time is None
        y = (outcome.event if is_binary else self.null_model.targets[:, 0])[self.is_observed]
        levels = self._select_levels(self._adjust_for_covariates(y))
        band = fit_risk_curve(self.null_model, outcome, self.is_observed, levels or self.x)
        show_interval = not self.null_model.has_dependent_rows  # it assumes independent rows
        handle = marks.draw_band(self.ax, band, levels, show_interval)
        if levels:
            self.elements.add(PanelElement.LEVEL_COUNTS)
        elif is_binary:
            self.elements.add(PanelElement.OUTCOME_RUG)
        if is_binary:
            marks.annotate_event_rates(self.ax, band, levels or self.x, y)
            self.y_label += f": {truncate_name(outcome.label)}"
        else:
            self.ax.axhline(0, color=style.GRAY, linewidth=0.8, zorder=0)
            self.y_label = "Log hazard ratio"
            self.elements.add(PanelElement.HAZARD_CURVE)
        label = "rate" if is_binary else "against the average"
        if show_interval:
            label += ", 95% interval" if levels else ", 95% band"
        return {label: handle}

    def _draw_classes(self) -> LegendEntries:
        classes = encode_levels(self.response.observed[self.is_observed, 0], self.response.labels)
        assert classes
        classes = classes._replace(is_ordered=True)
        self.y_notes = []
        if not self.levels:
            x = self._adjust_for_covariates(self.x, classes)
            if self.has_covariates:
                self.x_notes.append(self.adjustment_note)
            classes = _limit_levels(classes, x, MAX_LEVELS, self.y_notes)
            return marks.draw_class_strips(self.ax, x, classes)
        classes = _limit_levels(classes, self.x, MAX_LEVELS, self.y_notes)
        indicators = self._adjust_for_covariates(classes.indicators)
        if self.has_covariates:
            self.y_notes.append(self.adjustment_note)
        levels = self._select_levels(indicators[:, 0]) or self.levels
        proportions = np.clip([levels.compute_means(indicator) for indicator in indicators.T], 0, 1)
        marks.draw_class_proportions(self.ax, levels, classes, proportions)
        self.elements |= {PanelElement.CLASS_PROPORTIONS, PanelElement.LEVEL_COUNTS}
        return {}

    def _draw_numeric_response(self) -> LegendEntries:
        responses = self.response.observed
        settings = self.result.settings
        label_prefixes = [""]
        quantile_levels: tuple[float | None, ...] = settings.tau or (None,)
        if responses.shape[1] > 1:
            responses, label_prefixes = self._select_responses()
        elif settings.method in DISPERSION_METHODS and len(self.x) >= MIN_ROWS_FOR_QUANTILES:
            quantile_levels = DISPERSION_QUANTILES
        responses = self._adjust_for_covariates(responses[self.is_observed])
        curves = {
            prefix + _format_statistic_name(tau): marks.CurveSpec(y, tau, color, linestyle)
            for prefix, y, color in zip(label_prefixes, responses.T, style.PALETTE, strict=False)
            for tau, linestyle in zip(quantile_levels, cycle(marks.MARKER_BY_LINESTYLE))
        }
        if levels := self._select_levels(responses[:, 0]):
            self.elements.add(PanelElement.LEVEL_COUNTS)
            return marks.draw_level_summaries(self.ax, levels, curves)
        return marks.draw_smooth_curves(self.ax, self.x, curves)

    def _select_responses(self) -> tuple[Floats, list[str]]:
        """Return the standardized responses to draw, and their prefixes for the legend."""
        response_indices, responses = select_associated_responses(
            self.response.observed, self.result.top_columns.values(), MAX_RESPONSES
        )
        names = self.response.names
        self.y_label = "Standardised"
        if len(response_indices) < len(names):
            self.y_notes.append(f"{len(response_indices)} of {len(names):,} shown")
        labels = shorten_labels([names[index] for index in response_indices], 18)
        return responses, [f"{label}: " for label in labels]


def has_survival_curves(result: Result) -> bool:
    """Return whether the panels have Kaplan-Meier curves, which cannot adjust for covariates."""
    return result.response.event is not None and result.null_model.basis is None


def _limit_levels(levels: LevelCoding, y: Floats, max_count: int, notes: list[str]) -> LevelCoding:
    """Select the levels with the most extreme means of `y`, and record any omission in `notes`."""
    if len(levels.labels) > max_count:
        notes.append(f"the {max_count} most extreme of {len(levels.labels):,}")
    return levels.select_extreme_levels(levels.compute_means(y), max_count)


def _format_statistic_name(tau: float | None) -> str:
    if tau is None:
        return "mean"
    return "median" if tau == 0.5 else f"{tau:g} quantile"
