"""The mixed model of one target under a kinship matrix K.

The errors have the covariance σ²(I + τK), as in EMMAX and GEMMA (Kang et al. 2010; Zhou and
Stephens 2012). P is the inverse of I + τK with the covariates projected out, and the residuals are
r = Py.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.basis import Basis
from mdcscreen.stats.covariance.chromosomes import ChromosomeKinship, PartialKinship
from mdcscreen.stats.covariance.factored import KinshipLogisticModel, KinshipMixedModel
from mdcscreen.stats.covariance.factors import Precision
from mdcscreen.stats.covariance.grammar_gamma import GrammarGammaApproximation, fit_grammar_gamma
from mdcscreen.stats.covariance.inflation import (
    compute_left_out_inflation,
    compute_nonlinear_inflation,
)
from mdcscreen.stats.covariance.kinship_matrix import DenseKinship, Kinship
from mdcscreen.stats.covariance.reml import fit_reml
from mdcscreen.stats.regression.residual_model import ResidualModel


class VarianceComponents(NamedTuple):
    """The part of a `KinshipFit` that a similar model of the same target can reuse."""

    ratio: float
    nonlinear_inflation: float
    left_out_inflation: float
    probabilities: Floats | None  # from which the fit of a class starts


class KinshipFit(NamedTuple):
    """One target's mixed model."""

    ratio: float  # τ
    # The residuals r, with their distribution given the predicted random effects.
    residual_model: ResidualModel
    precision: Precision  # P, on the scale of the residual model's D - UU'
    approximation: GrammarGammaApproximation | None  # None if every column gets the exact P
    nonlinear_inflation: float  # the score variance of a nonlinear feature, relative to P's
    left_out_inflation: float  # the same for any feature of a chromosome that is left out

    @property
    def components(self) -> VarianceComponents:
        """The estimates that a similar model can reuse."""
        probabilities = self.residual_model.fitted_means
        return VarianceComponents(
            self.ratio, self.nonlinear_inflation, self.left_out_inflation, probabilities
        )


def fit_kinship(
    kinship: Kinship,
    independent_model: ResidualModel,
    basis: Basis,
    components: VarianceComponents | None = None,
) -> KinshipFit:
    """Fit the mixed model to the one target of `independent_model`, with the fixed terms `basis`.

    The target is a class indicator if `independent_model` has `fitted_means`. τ is estimated
    unless `components` provides it.
    """
    terms = basis.toarray()
    mixed_model = _create_mixed_model(kinship, independent_model, terms, components)
    reml_fit = mixed_model.fit_at_ratio(components.ratio) if components else fit_reml(mixed_model)
    residuals = mixed_model.residuals[:, None]
    if isinstance(mixed_model, KinshipLogisticModel):
        residual_scale = 1
        model = ResidualModel.from_counts("binomial", residuals, mixed_model.probabilities, basis)
    else:
        residual_scale = np.sqrt(np.square(residuals[:, 0] / mixed_model.sqrt_weights).mean())
        model = replace(independent_model, residuals=residuals / residual_scale)

    multiplier = reml_fit.dispersion / (residual_scale**2 * model.error_variance)
    if isinstance(kinship, DenseKinship) and kinship.excluded_fraction:
        # By the leave-one-out formula, z² is 1 / (1 - df / column_count) times larger for a column
        # that K omits than for one that it includes.
        remaining_df = kinship.column_count - reml_fit.effect_df
        multiplier *= 1 + kinship.excluded_fraction * reml_fit.effect_df / remaining_df
    nonlinear_inflation = components.nonlinear_inflation if components else 1.0
    left_out_inflation = components.left_out_inflation if components else 1.0
    if isinstance(kinship, PartialKinship):
        multiplier *= left_out_inflation
    effect_scale = independent_model.effect_scale * multiplier * residual_scale
    model = replace(model, effect_scale=float(effect_scale))

    factored_precision = mixed_model.build_precision(multiplier)
    precision: Precision = factored_precision
    if isinstance(kinship, DenseKinship):
        precision = factored_precision.to_symmetric_matrix()
        if kinship.column_count:
            nonlinear_inflation = compute_nonlinear_inflation(kinship.matrix, model, precision)
        if isinstance(kinship, ChromosomeKinship):
            left_out_inflation = compute_left_out_inflation(kinship, model, precision)
    approximation = None
    if kinship.sample is not None:
        approximation = fit_grammar_gamma(precision, kinship, kinship.sample, terms, model.weights)
    return KinshipFit(
        reml_fit.ratio, model, precision, approximation, nonlinear_inflation, left_out_inflation
    )


def _create_mixed_model(
    kinship: Kinship, model: ResidualModel, terms: Floats, components: VarianceComponents | None
) -> KinshipMixedModel:
    residuals = model.residuals[:, 0]
    if (probabilities := model.fitted_means) is None:
        sqrt_weights = np.ones(len(terms)) if model.error_scale is None else model.error_scale
        return KinshipMixedModel(kinship, residuals / sqrt_weights, terms, sqrt_weights)
    indicators = np.round(residuals + probabilities)
    if components and components.probabilities is not None:
        probabilities = components.probabilities
    return KinshipLogisticModel(kinship, indicators, terms, probabilities)
