"""The fields of a result's table that need a column's values: its effect, shape and their tests."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from mdcscreen.data.dataset import Dataset
from mdcscreen.numerics.arrays import Array, Floats, Indices, compute_block_width
from mdcscreen.numerics.block import Block
from mdcscreen.stats.effects.estimates import EffectEstimator
from mdcscreen.stats.effects.inheritance import classify_inheritance
from mdcscreen.stats.effects.intervals import compute_interval_quantiles
from mdcscreen.stats.effects.linear import Estimator, LinearEffects
from mdcscreen.stats.effects.options import FieldOptions
from mdcscreen.stats.effects.shapes import DISPERSION_LABELS, ShapeClassifier, relax_shape_levels
from mdcscreen.stats.null_model.fitted import FittedNullModel

if TYPE_CHECKING:
    from mdcscreen.stats.score_tests.base import ScoreTest

# Positions in a list of table rows, and some or all of the fields at those positions.
type FieldBatch = tuple[Indices, Mapping[str, Array]]

# Values that one batch converts to float64. Larger batches cost memory, smaller ones Python time.
BATCH_VALUE_COUNT = 2**20
_TABULATED_FIELDS = ("n", "mean", "effect", "se")  # of `LinearEffects`
_DEFAULT_OPTIONS = FieldOptions()


def create_empty_fields(
    row_count: int, options: FieldOptions = _DEFAULT_OPTIONS
) -> dict[str, Array]:
    """Create the effect fields for `row_count` table rows, with every cell empty."""
    numeric_names = (*_TABULATED_FIELDS, "ci_lower", "ci_upper", *options.log_pvalue_names)
    fields: dict[str, Array] = {name: np.full(row_count, np.nan) for name in numeric_names}
    return fields | {name: np.full(row_count, "", object) for name in ("shape", "estimator")}


def tabulate_effects(
    null_model: FittedNullModel, effects: LinearEffects, estimators: Array | Estimator
) -> dict[str, Array]:
    """Return the fields of `effects`, with their confidence intervals and their `estimators`."""
    is_least_squares = estimators is Estimator.LEAST_SQUARES
    half_widths = effects.se * compute_interval_quantiles(null_model, effects.n, is_least_squares)
    labels = np.array(str(estimators) if isinstance(estimators, str) else estimators, object)
    return {
        **{name: np.array(getattr(effects, name)) for name in _TABULATED_FIELDS},
        "ci_lower": effects.effect - half_widths,
        "ci_upper": effects.effect + half_widths,
        "estimator": np.where(np.isnan(effects.effect), np.array("", object), labels),
    }


class EffectSummarizer:
    """Estimates the linear effect and classifies the shape of columns, given one null model.

    `marker_class` is passed to `ShapeClassifier`.
    """

    def __init__(
        self,
        null_model: FittedNullModel,
        marker_class: str | None = None,
        options: FieldOptions = _DEFAULT_OPTIONS,
    ) -> None:
        self._null_model = null_model
        self._options = options
        self._names_modes = options.are_genotypes and null_model.has_slope and marker_class is None
        self._estimator = EffectEstimator(null_model)
        self._classifier = ShapeClassifier(null_model, marker_class)

    def summarize_columns(
        self,
        values: Floats,
        levels: Sequence[Sequence[str] | None],
        needs_effect: Array,
        shape_levels: Floats,
    ) -> Iterator[FieldBatch]:
        """Yield the requested fields, by position among the columns of `values`.

        Parameters
        ----------
        values
            The n-by-k columns, with NaN for missing values.
        levels
            For each column, the labels that its values index, or None if it is numeric.
        needs_effect
            A boolean mask of length k. A column of three or more labels has no linear effect.
        shape_levels
            For each column, the significance level that its shape must meet, or 0 to skip it.
        """
        level_counts = np.array([len(labels or ()) for labels in levels])
        has_effect = needs_effect & (level_counts <= 2)
        if has_effect.any():
            effects, estimators = self._estimator(values[:, has_effect])
            fields = tabulate_effects(self._estimator.null_model, effects, estimators)
            if self._options.hypothesis and self._null_model.has_slope:
                fields["log_pvalue_linear"] = self._test_slopes(values[:, has_effect])
            yield np.flatnonzero(has_effect), fields
            y = self._estimator.null_model.targets[:, 0]
            shape_levels = shape_levels.copy()
            shape_levels[has_effect] = relax_shape_levels(
                shape_levels[has_effect], effects, values[:, has_effect], y
            )

        needs_shape = shape_levels > 0
        has_numeric_shape = needs_shape & (level_counts == 0)
        if has_numeric_shape.any():
            numeric_values = values if has_numeric_shape.all() else values[:, has_numeric_shape]
            alphas = shape_levels[has_numeric_shape]
            shapes = self._classifier.classify_numeric_columns(numeric_values, alphas)
            if self._names_modes:
                has_mode = ~np.isin(shapes, ["", *DISPERSION_LABELS])
                shapes[has_mode] = classify_inheritance(
                    self._null_model, numeric_values[:, has_mode]
                )
            yield np.flatnonzero(has_numeric_shape), {"shape": shapes}

        for position in np.flatnonzero(needs_shape & (level_counts > 0)).tolist():
            codes = values[:, position]
            labels = levels[position] or ()
            shape = self._classifier.classify_labeled_column(codes, labels, shape_levels[position])
            observed_count = np.count_nonzero(~np.isnan(codes))
            fields = {"shape": np.array([shape], object), "n": np.array([observed_count])}
            yield np.array([position]), fields

        if self._options.has_components and needs_shape.any():
            positions = np.flatnonzero(needs_shape)
            yield (
                positions,
                self._test_components(values[:, positions], level_counts[positions] > 2),
            )

    @cached_property
    def _score_test(self) -> ScoreTest:
        # A screen without p-values does not import the score tests.
        from mdcscreen.stats.score_tests.factory import create_score_test

        return create_score_test(self._null_model, self._options.hypothesis)

    def _test_slopes(self, values: Floats) -> Floats:
        from mdcscreen.stats.score_tests.slope import compute_slope_log_pvalues

        return compute_slope_log_pvalues(
            self._null_model, self._options.hypothesis, self._score_test, Block.from_array(values)
        )

    def _test_components(self, values: Floats, is_categorical: Array) -> dict[str, Array]:
        from mdcscreen.stats.effects.components import ComponentTest

        test = ComponentTest(self._null_model)
        nonlinear, dispersion = np.transpose(
            list(map(test.compute_log_pvalues, values.T, is_categorical, strict=True))
        )
        return {"log_pvalue_nonlinear": nonlinear, "log_pvalue_dispersion": dispersion}


def summarize_source(
    null_model: FittedNullModel,
    data: Dataset,
    marker_class: str | None = None,
    shape_level: float = 1.0,
    options: FieldOptions = _DEFAULT_OPTIONS,
) -> dict[str, Array]:
    """Compute every effect field for every column of `data`, on the calling thread.

    `marker_class` is passed to `ShapeClassifier`. `shape_level` is from `compute_shape_level`.
    """
    row_count, column_count = data.shape
    fields = create_empty_fields(column_count, options)
    batch_width = compute_block_width(row_count, BATCH_VALUE_COUNT)
    for subset, model in null_model.iterate_chromosome_models(data.annotations.get("chromosome")):
        summarizer = EffectSummarizer(model, marker_class, options)
        model_indices = np.arange(column_count) if subset is None else subset
        for start in range(0, len(model_indices), batch_width):
            column_indices = model_indices[start : start + batch_width]
            values = data.source.take(column_indices)
            levels = [data.levels.get(index) for index in column_indices.tolist()]
            is_requested = np.full(len(column_indices), True)
            shape_levels = np.full(len(column_indices), shape_level)
            batches = summarizer.summarize_columns(values, levels, is_requested, shape_levels)
            for positions, batch_fields in batches:
                for name, cells in batch_fields.items():
                    fields[name][column_indices[positions]] = cells
    return fields
