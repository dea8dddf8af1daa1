"""The terms that keep another variable's effect from passing for a pair's interaction."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from mdcscreen.data.inputs import Inputs
from mdcscreen.data.labels import encode_labels, encode_one_hot
from mdcscreen.data.limits import INTERACTION_TERMS
from mdcscreen.engine.executor import Executor
from mdcscreen.methods.settings import Settings
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.scaling import standardize
from mdcscreen.stats.null_model.conditional import ConditionalModelFitter
from mdcscreen.stats.null_model.covariates import SlopeTermName
from mdcscreen.stats.null_model.fitted import FittedNullModel

# Products with squares are omitted if they would leave fewer rows than this for each. A heuristic.
_MIN_ROWS_PER_PRODUCT = 20


class InteractionNullModel(NamedTuple):
    """A null model, with the columns of X whose main effects it holds."""

    model: FittedNullModel
    main_effect_indices: Indices = np.empty(0, np.intp)


def add_covariate_products(
    inputs: Inputs, null_model: FittedNullModel, settings: Settings
) -> InteractionNullModel:
    """Add the products of `inputs.by_name` with the other covariates.

    Without them, a column that is correlated with a covariate inherits its interaction.
    """
    assert inputs.by_name is not None
    covariates = dict(inputs.covariates)
    by_values = covariates.pop(inputs.by_name)
    for degree in 2, 1:
        by_terms = _expand_variable(by_values, degree)
        terms = [
            term for values in covariates.values() for term in _expand_variable(values, degree)
        ]
        if _MIN_ROWS_PER_PRODUCT * len(by_terms) * len(terms) <= len(by_values):
            break
    INTERACTION_TERMS.check(len(by_terms) * len(terms), "the product of `by` with `covariates`")
    fitter = ConditionalModelFitter(inputs, null_model, settings.classes)
    products = [first * second for first, second in product(by_terms, terms)]
    return InteractionNullModel(fitter.fit_all_columns(products, SlopeTermName))


def add_strong_main_effects(
    inputs: Inputs, null_model: FittedNullModel, settings: Settings, executor: Executor
) -> InteractionNullModel:
    """Add the columns whose effect on the response's location the adaptive method establishes.

    Such a column that is correlated with both columns of a pair can pass for their interaction.
    """
    from mdcscreen.engine.search.adaptive import Adaptive

    search_settings = replace(settings, method="adaptive", keep=None, null=None)
    search = Adaptive(inputs, null_model, search_settings, executor)
    members = search.find_location_members()
    model = search.fit_given_members(members)
    fitted_members = members[: len(model.covariates) - len(null_model.covariates)]
    column_indices = np.array([member.column_index for member in fitted_members], np.intp)
    return InteractionNullModel(model, column_indices)


def _expand_variable(values: Array, degree: int) -> list[Floats]:
    """Return the indicators of labels, or else the powers of standardized numbers."""
    labels, codes = encode_labels(values)
    if values.dtype == object or len(labels) < 3:
        return list(encode_one_hot(codes, len(labels)).T[1:])
    return [standardize(values) ** power for power in range(1, degree + 1)]
