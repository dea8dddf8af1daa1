"""The effect table of `screen`: the columns that it covers, and how they are fitted."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from mdcscreen.data.inputs import Inputs
from mdcscreen.engine.executor import Executor
from mdcscreen.engine.threads import map_in_threads
from mdcscreen.methods.scorers.column_scores import COMPLETE, CONSTANT, ColumnScores
from mdcscreen.methods.settings import Settings
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.results.column_copy import copy_columns
from mdcscreen.results.effect_table import EffectTable
from mdcscreen.stats.cutoffs import FDR, CutoffInputs, TopK
from mdcscreen.stats.effects.contrast import orient_effects
from mdcscreen.stats.effects.estimates import get_event_outcome
from mdcscreen.stats.effects.linear import Estimator
from mdcscreen.stats.effects.options import FieldOptions
from mdcscreen.stats.effects.shapes import SHAPE_ALPHA, compute_shape_level
from mdcscreen.stats.effects.step_error import MAX_STEP_ERROR
from mdcscreen.stats.effects.summaries import (
    BATCH_VALUE_COUNT,
    EffectSummarizer,
    FieldBatch,
    create_empty_fields,
    tabulate_effects,
)
from mdcscreen.stats.null_model.fitted import FittedNullModel

# With p-values, every column has a one-step log odds or hazard ratio. Even if that is within
# `MAX_STEP_ERROR` of the fit, the fit replaces it for the best columns whose rows times terms total
# this count, and below this p-value. Both are heuristics that trade time for exactness.
REFIT_VALUE_COUNT = 2**20
REFIT_LOG_PVALUE = math.log(0.001)


def build_effect_table(
    inputs: Inputs,
    null_model: FittedNullModel,
    column_scores: ColumnScores,
    selected: Indices,
    top_indices: Indices,
    settings: Settings,
    executor: Executor,
) -> tuple[EffectTable, dict[int, Floats]]:
    """Build the effect table, and copy the columns at `top_indices`. Neither refers to X.

    The columns that the table needs are copied, and fitted on first access. If the copy would be
    too large, they are fitted here.
    """
    fitted = _select_columns_to_fit(null_model, column_scores, selected)
    pending = np.union1d(selected, fitted)
    source = inputs.data.source
    if inputs.groups or not len(top_indices):
        pending = top_indices = selected[:0]
        top_values = np.empty((0, 0))
        column_copy = None
    else:
        other_indices = np.setdiff1d(pending, top_indices, assume_unique=True)
        top_values, column_copy = copy_columns(source, top_indices, other_indices, executor.n_jobs)

    fields = _ColumnFields(
        options=settings.create_field_options(inputs.data),
        null_model=null_model,
        column_scores=column_scores,
        selected=selected,
        fitted=fitted,
        shape_level=compute_shape_level(settings.keep, len(column_scores.scores)),
        top_indices=top_indices,
        levels=inputs.data.levels,
        chromosomes=inputs.data.annotations.get("chromosome"),
        take_columns=source.take if column_copy is None else column_copy.take,
        executor=executor,
    )
    column_count = len(column_scores.scores)
    table = EffectTable(
        column_count, fields.compute_rows, pending, fields.create_initial_fields, top_indices
    )
    if column_copy is None:
        table.compute_all()
    return table, dict(zip(top_indices.tolist(), top_values.T, strict=True))


def _select_columns_to_fit(
    null_model: FittedNullModel, column_scores: ColumnScores, selected: Indices
) -> Indices:
    """Return the columns whose effect the scoring pass did not estimate, or only approximated.

    If the pass estimated effects, the result does not depend on `selected`, so no effect does.
    """
    effects = column_scores.linear_effects
    log_pvalues = column_scores.log_pvalues
    if effects is None or log_pvalues is None:
        return selected
    if not get_event_outcome(null_model.response):
        return selected[:0]  # for least squares, the one-step estimate is exact
    term_count = null_model.basis.rank if null_model.basis else 1
    best_count = max(REFIT_VALUE_COUNT // (len(null_model.targets) * term_count), 1)
    needs_fit = (log_pvalues < REFIT_LOG_PVALUE) | (effects.step_error > MAX_STEP_ERROR)
    needs_fit[TopK(best_count).select(CutoffInputs(column_scores.scores, None, np.empty(0)))] = True
    return np.flatnonzero(needs_fit & (column_scores.states != CONSTANT))


@dataclass(frozen=True)
class _ColumnFields:
    """The two callbacks of a screen's `EffectTable`."""

    null_model: FittedNullModel
    options: FieldOptions
    column_scores: ColumnScores
    selected: Indices  # the columns that get a shape
    fitted: Indices  # the columns that get a new estimate of the effect
    shape_level: float  # for the columns that their own p-values do not show to be significant
    top_indices: Indices  # these columns form batches of their own
    levels: Mapping[int, Sequence[str]]
    chromosomes: Array | None
    take_columns: Callable[[Indices], Floats]
    executor: Executor

    def create_initial_fields(self, column_count: int) -> dict[str, Array]:
        """Create the fields with the values that the scoring pass computed."""
        response = self.null_model.response
        fields = create_empty_fields(column_count, self.options)
        if (effects := self.column_scores.linear_effects) is not None:
            effects = effects._replace(effect=orient_effects(response, effects.effect))
            estimators: Array | Estimator = Estimator.LEAST_SQUARES
            if get_event_outcome(response):
                fit = Estimator.FIRTH_REDUCED if self.null_model.basis else Estimator.FIRTH
                labels = np.array([Estimator.ONE_STEP.value, fit.value], object)
                estimators = labels[np.where(effects.step_error == 0, 1, 0)]
            fields |= tabulate_effects(self.null_model, effects, estimators)
        if (log_pvalues := self.column_scores.linear_log_pvalues) is not None:
            fields["log_pvalue_linear"] = np.where(np.isnan(fields["effect"]), np.nan, log_pvalues)
        has_pvalues = self.column_scores.log_pvalues is not None
        counted = np.arange(column_count) if has_pvalues else self.selected
        is_complete = self.column_scores.states[counted] == COMPLETE
        fields["n"][counted[is_complete]] = len(response.observed)
        return fields

    def _create_summarizer(self, null_model: FittedNullModel) -> EffectSummarizer:
        """Create a summarizer that tests slopes only if the scoring pass did not."""
        options = self.options
        if self.column_scores.linear_log_pvalues is not None:
            options = options._replace(hypothesis=None)
        return EffectSummarizer(null_model, options=options)

    @cached_property
    def _summarizer(self) -> EffectSummarizer:
        return self._create_summarizer(self.null_model)

    @cached_property
    def _discoveries(self) -> Indices:
        """The columns whose own p-values show that they are not noise."""
        scores = self.column_scores.scores
        log_pvalues = self.column_scores.log_pvalues
        if log_pvalues is None or self.shape_level == 1:
            return self.selected[:0]
        return FDR(SHAPE_ALPHA).select(CutoffInputs(scores, log_pvalues, np.empty(0)))

    def compute_rows(self, column_indices: Indices) -> Iterator[FieldBatch]:
        """Compute the fields of the columns at `column_indices`, in batches on several threads."""
        chromosomes = None
        if self.chromosomes is not None:
            # A chromosome's own model is costly, and a shape alone does not need it.
            is_fitted = np.isin(column_indices, self.fitted)
            chromosomes = np.where(is_fitted, self.chromosomes[column_indices].astype(str), "")
        for subset, model in self.null_model.iterate_chromosome_models(chromosomes):
            positions = np.arange(len(column_indices)) if subset is None else subset
            summarizer = (
                self._summarizer if model is self.null_model else self._create_summarizer(model)
            )
            for offsets, fields in self._summarize_columns(column_indices[positions], summarizer):
                yield positions[offsets], fields

    def _summarize_columns(
        self, column_indices: Indices, shared_summarizer: EffectSummarizer
    ) -> Iterator[FieldBatch]:
        conditional_fitters = self.column_scores.conditional_fitters
        needs_effect = np.isin(column_indices, self.fitted)
        shape_levels = np.where(np.isin(column_indices, self._discoveries), 1, self.shape_level)
        shape_levels[~np.isin(column_indices, self.selected)] = 0

        def summarize_batch(positions: Indices) -> list[FieldBatch]:
            batch_indices = column_indices[positions]
            fit_model = conditional_fitters.get(int(batch_indices[0]))
            summarizer = self._create_summarizer(fit_model()) if fit_model else shared_summarizer
            batches = summarizer.summarize_columns(
                self.take_columns(batch_indices),
                [self.levels.get(index) for index in batch_indices.tolist()],
                needs_effect[positions],
                shape_levels[positions],
            )
            return [(positions[offsets], fields) for offsets, fields in batches]

        is_conditional = np.isin(column_indices, list(conditional_fitters))
        is_top = np.isin(column_indices, self.top_indices)
        batch_width = max(BATCH_VALUE_COUNT // len(self.null_model.response.observed), 1)
        batches = [
            positions[start : start + batch_width]
            for is_in_group in (is_top, ~is_top)
            for positions in [np.flatnonzero(is_in_group & ~is_conditional)]
            for start in range(0, len(positions), batch_width)
        ]
        batches.extend(np.flatnonzero(is_conditional)[:, None])  # each has its own null model
        results = map_in_threads(
            summarize_batch,
            batches,
            n_jobs=self.executor.n_jobs,
            progress=self.executor.progress if len(column_indices) > batch_width else False,
            label="Fitting",
        )
        return chain.from_iterable(results)
