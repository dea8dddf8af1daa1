"""Linear effects from one Newton step away from the null model.

For a centered column x and residuals r with the covariance σ²P, the step and its standard error are

    β = x'r / x'Px,   se = σ / √(x'Px).

For normal errors this is the generalized least-squares fit, and σ² is estimated after the step.
For odds and hazard ratios, `step_error` estimates how far the step is from Firth's fit. Packed
genotypes for which that is too far are fitted here, since their counts make it cheap.
"""

from weakref import WeakKeyDictionary

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.block import Block, GenotypeBlock
from mdcscreen.stats.effects.grouped import GenotypeFitter
from mdcscreen.stats.effects.linear import LinearEffects
from mdcscreen.stats.effects.step_error import MAX_STEP_ERROR, EventWeights, estimate_step_errors
from mdcscreen.stats.kernels.features import LinearKernel
from mdcscreen.stats.null_model.fitted import FittedNullModel
from mdcscreen.stats.score_tests.factory import create_score_test
from mdcscreen.stats.score_tests.forms import LinearSums, QuadraticForm

# What all blocks share for one null model.
_event_weights: WeakKeyDictionary[FittedNullModel, EventWeights] = WeakKeyDictionary()
_genotype_fitters: WeakKeyDictionary[FittedNullModel, GenotypeFitter] = WeakKeyDictionary()


def estimate_linear_effects(
    null_model: FittedNullModel, form: QuadraticForm, linear_sums: LinearSums
) -> LinearEffects:
    """Estimate the effects of a block's columns. All three arguments come from one form builder."""
    observed_counts = linear_sums.observed_counts
    if not null_model.has_slope:
        undefined = np.full((3, len(observed_counts)), np.nan)
        return LinearEffects(observed_counts, linear_sums.mean, *undefined)
    model = null_model.residual_models[0]
    score = linear_sums.score
    information = linear_sums.residual_sum_of_squares
    if linear_sums.score_variance is None:
        df_resid = form.get_spectrum(np.arange(len(score))).df_resid
        error_squares = form.residual_sums.trace * form.variance_ratios
        if model.family == "normal":
            df_resid = df_resid - 1
            error_squares = np.maximum(error_squares - score * score / information, 0)
        standard_error = np.sqrt(error_squares / df_resid / information)
    else:
        standard_error = np.sqrt(linear_sums.score_variance) / information
    scale = model.effect_scale * linear_sums.scale
    effect = scale * score / information
    effects = LinearEffects(
        observed_counts, linear_sums.mean, effect, scale * standard_error, np.zeros(len(effect))
    )
    if model.family == "normal":
        return effects
    effects, information = _add_step_errors(null_model, form, linear_sums, effects)
    is_groupable = model.family == "binomial" and not null_model.has_dependent_rows
    if is_groupable and isinstance(form.block, GenotypeBlock):
        _fit_genotypes(null_model, form.block, effects, information)
    return effects


def _add_step_errors(
    null_model: FittedNullModel, form: QuadraticForm, sums: LinearSums, effects: LinearEffects
) -> tuple[LinearEffects, Floats]:
    """Set `step_error` for a logistic or Cox model. Also return each effect's information."""
    model = null_model.working_model.residual_models[0]
    if null_model not in _event_weights:
        _event_weights[null_model] = EventWeights.from_model(model)
    weights = _event_weights[null_model]
    retained_fractions = sums.residual_sum_of_squares / sums.sum_of_squares
    if null_model.has_dependent_rows:  # their x'Px is not scaled like x'x
        retained_fractions = retained_fractions / null_model.residual_models[0].effect_scale
        retained_fractions /= weights.mean
    information = weights.mean * retained_fractions * sums.sum_of_squares / sums.scale**2
    z_scores = effects.effect * np.sqrt(information)
    errors = estimate_step_errors(weights, form.kernel.runs, z_scores, retained_fractions)
    missing_fractions = 1 - form.block.observed_counts.ravel() / form.block.row_count
    # The step assumes the null model's weights, which may not fit a column's non-missing rows.
    variance_errors = np.abs(effects.se**2 * information - 1)
    errors += np.where(missing_fractions > 0, variance_errors * np.abs(z_scores), 0)
    if model.fitted_means is not None or null_model.has_dependent_rows:
        # The nuisance terms are not iterated to convergence on those rows. A heuristic.
        nuisance_fractions = weights.nuisance_cost / (weights.mean * effects.n)
        errors += np.sqrt(missing_fractions * (np.abs(1 - retained_fractions) + nuisance_fractions))
    return effects._replace(step_error=errors), information


def _fit_genotypes(
    null_model: FittedNullModel, block: GenotypeBlock, effects: LinearEffects, information: Floats
) -> None:
    """Replace, in place, the one-step `effects` that exceed `MAX_STEP_ERROR` by grouped fits."""
    errors = block.flatten_lanes(effects.step_error)
    indices = np.flatnonzero((errors > MAX_STEP_ERROR) & np.isfinite(errors))
    if not len(indices):
        return
    if null_model not in _genotype_fitters:
        _genotype_fitters[null_model] = GenotypeFitter(null_model.residual_models[0])
    estimates = _genotype_fitters[null_model].fit_columns(block, indices, information[indices])
    is_fitted = np.isfinite(estimates[0])
    indices = indices[is_fitted]
    effects.effect[indices], effects.se[indices] = estimates[:, is_fitted]
    effects.step_error[indices] = 0


@np.errstate(all="ignore")
def estimate_one_step_effects(null_model: FittedNullModel, values: Floats) -> LinearEffects:
    """Estimate the effect of each column of the n-by-k matrix `values`."""
    builder = create_score_test(null_model, None).form_builder
    block = Block.from_array(values)
    form = builder.compute_form(block, LinearKernel(block.get_runs(builder.row_vectors)))
    effects = estimate_linear_effects(builder.null_model, form, builder.compute_linear_sums(form))
    return LinearEffects(*map(block.flatten_lanes, effects))
