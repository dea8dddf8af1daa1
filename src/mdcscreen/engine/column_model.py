"""The passes over X that the column model needs: its variance prior, and the columns' changes."""

from dataclasses import replace
from functools import partial

import numpy as np

from mdcscreen.data.dataset import Dataset
from mdcscreen.data.inputs import Inputs
from mdcscreen.data.single_cell import DEPTH_VARIABLE
from mdcscreen.engine.executor import Executor
from mdcscreen.errors import InputError
from mdcscreen.methods.scorers.column_scores import CONSTANT, compute_column_states
from mdcscreen.methods.settings import Settings
from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.block_splitting import COMPACT_BLOCKS
from mdcscreen.stats.column_model.design import Design, build_design
from mdcscreen.stats.column_model.model import ColumnModel, ValueScale
from mdcscreen.stats.column_model.prior import VariancePrior, fit_variance_prior
from mdcscreen.stats.effects.contrast import get_contrast, orient_effects
from mdcscreen.stats.null_model.fitted import FittedNullModel, NoteTopic


def list_change_fields(inputs: Inputs, settings: Settings) -> tuple[str, ...]:
    """Return the names of the fields that the column model adds to a result's table."""
    if inputs.groups:
        return ()
    if inputs.counts:
        return "log2_fold_change", "mean_count"
    return ("mean_difference",) if settings.screener.pools_variances else ()


def add_column_model(
    null_model: FittedNullModel, inputs: Inputs, settings: Settings, executor: Executor
) -> FittedNullModel:
    """Return `null_model` with its `column_model`, if X holds counts or the method needs one."""
    pools_variances = settings.screener.pools_variances
    counts = inputs.counts
    if not list_change_fields(inputs, settings):
        return null_model
    model = ColumnModel(None, has_contrast=get_contrast(null_model.response) is not None)
    covariates = dict(inputs.covariates)
    if counts and counts.is_log_scaled:
        model = replace(model, scale=ValueScale.LOG_COUNTS)
    elif counts:
        model = replace(model, scale=ValueScale.RAW_COUNTS, size_factors=counts.size_factors)
        covariates.pop(DEPTH_VARIABLE, None)  # the size factors adjust the means for depth
    if pools_variances or model.has_contrast:
        design = build_design(null_model.response, covariates, inputs.subjects)
        model = replace(model, design=design)
    if not pools_variances:
        return replace(null_model, column_model=model)

    _check_testable(design)
    model = replace(model, prior=_fit_prior(model, inputs.data, executor))
    notes = _describe_model(design, model.prior, inputs)
    return replace(null_model, column_model=model, notes_by_topic=notes)


def compute_change_fields(
    null_model: FittedNullModel, data: Dataset, executor: Executor
) -> dict[str, Floats]:
    """Compute `log2_fold_change` and `mean_count`, or `mean_difference`, for all of `data`."""
    if null_model.column_model is None:
        return {}
    fields = dict[str, Floats]()
    outputs = executor.map_blocks(
        null_model.column_model.compute_changes, data.source, COMPACT_BLOCKS
    )
    for column_indices, block_fields in outputs:
        for name, cells in block_fields.items():
            if name not in fields:
                fields[name] = np.empty(data.shape[1])
            is_signed = name != "mean_count"
            fields[name][column_indices] = (
                orient_effects(null_model.response, cells) if is_signed else cells
            )
    for cells in fields.values():
        cells[list(data.levels)] = np.nan
    return fields


def _check_testable(design: Design) -> None:
    if design.is_testable:
        return
    adjustments = "`covariates` and `subjects`" if design.is_paired else "`covariates`"
    if design.model.residual_df > 0:
        raise InputError(f"{adjustments} determine the response, so no column can be tested")
    raise InputError(
        f"`method` 'moderated' needs replicates, but the response and any {adjustments} leave no "
        f"residual degrees of freedom in {design.unit_count:,} samples; use fewer covariates"
    )


def _fit_prior(model: ColumnModel, data: Dataset, executor: Executor) -> VariancePrior:
    statistics = np.empty((3, data.shape[1]))
    compute_statistics = partial(_compute_variance_statistics, model)
    for column_indices, values in executor.map_blocks(
        compute_statistics, data.source, COMPACT_BLOCKS
    ):
        statistics[:, column_indices] = values
    return fit_variance_prior(*statistics[:, np.isfinite(statistics).all(axis=0)])


def _compute_variance_statistics(model: ColumnModel, block: Block) -> Floats:
    """Return the arguments of `fit_variance_prior`, with NaN for a column without a variance."""
    sums = model.compute_sums_of_squares(block)
    has_variance = sums.is_varying & (sums.residual_df > 0)
    has_variance &= compute_column_states(block) < CONSTANT
    return np.where(has_variance, [sums.means, sums.log_residual_squares, sums.residual_df], np.nan)


def _describe_model(design: Design, prior: VariancePrior, inputs: Inputs) -> dict[NoteTopic, str]:
    """Return the notes that replace the null model's, since the test uses `design` instead."""
    notes = {}
    if design.covariate_forms:
        forms = ", ".join(f"{name} ({form})" for name, form in design.covariate_forms.items())
        notes[NoteTopic.COVARIATES] = f"Covariates: {forms}"
    if inputs.subjects is not None:
        note = f"Subjects: {inputs.subjects.max() + 1:,}"
        if design.unit_indices is not None:
            note += f", pooled into {design.unit_count:,} samples"
        comparison = "within" if design.is_paired else "between"
        notes[NoteTopic.SUBJECTS] = f"{note}. The comparison is {comparison} subjects."
    *other_tests, last_test = design.tested_terms
    tests = f"{', '.join(other_tests)} and {last_test}" if other_tests else last_test
    notes[NoteTopic.COLUMN_MODEL] = (
        f"Tested: {tests}, with {design.model.residual_df:,} residual degrees of freedom and "
        f"{prior.df:,.1f} from the other columns"
    )
    return notes
