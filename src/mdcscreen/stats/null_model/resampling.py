"""The permutation distribution of a null model whose rows are independent."""

import math
from dataclasses import replace

import numpy as np

from mdcscreen.numerics.arrays import Indices
from mdcscreen.numerics.scaling import round_residuals
from mdcscreen.stats.null_model.fitted import FittedNullModel
from mdcscreen.stats.regression.residual_model import ResidualModel


def compute_log_tied_fraction(null_model: FittedNullModel) -> float:
    """Compute the log of the fraction of row permutations that leave every statistic unchanged.

    For tie counts t_1, ..., t_k in the response it is t_1! ... t_k! / n!. Classes of equal size can
    also exchange their labels. No permutation p-value is smaller than this fraction.
    """
    response = null_model.response
    log_permutation_count = math.lgamma(len(null_model.targets) + 1)
    if null_model.targets.shape[1] > 1 and not response.labels:
        return -log_permutation_count
    tie_keys = null_model.targets[:, :1] if response.tau else response.observed[:, :1]
    if response.event is not None:
        tie_keys = tie_keys + 1j * response.event[:, None]
    sorted_keys = np.sort(tie_keys, axis=None)
    if (sorted_keys[1:] != sorted_keys[:-1]).all():
        return -log_permutation_count
    tie_counts = np.unique(sorted_keys, return_counts=True)[1]
    tie_sizes, multiplicities = np.unique(tie_counts, return_counts=True)
    log_factorials = [math.lgamma(size + 1) for size in tie_sizes.tolist()]
    log_tied_count = float(np.dot(log_factorials, multiplicities))
    if response.labels or len(tie_counts) == 2:
        log_tied_count += sum(math.lgamma(count + 1) for count in multiplicities.tolist())
    return log_tied_count - log_permutation_count


def permute_rows(null_model: FittedNullModel, rng: np.random.Generator) -> FittedNullModel:
    """Permute the residuals of `null_model`, and project the covariates out again."""
    row_indices = rng.permutation(len(null_model.targets))
    values = null_model.values[row_indices]
    if null_model.basis is None:
        targets = null_model.targets[row_indices]
        return replace(null_model, values=values, targets=targets, fitted_models=())
    if not null_model.response.tau:
        values = round_residuals(null_model.basis.residualize(values))
    models = _resample_residuals(null_model.fitted_models, row_indices, rng)
    targets = np.hstack([model.residuals for model in models])
    return replace(null_model, values=values, targets=targets, fitted_models=models)


def _resample_residuals(
    models: tuple[ResidualModel, ...], row_indices: Indices, rng: np.random.Generator
) -> tuple[ResidualModel, ...]:
    """Permute errors by `row_indices`. Counts are not exchangeable, so simulate them instead."""
    means = np.array([model.fitted_means for model in models if model.fitted_means is not None])
    if not len(means):
        return tuple(model.permute(row_indices) for model in models)
    if models[0].family == "poisson":
        counts = rng.poisson(means)
    else:
        if len(means) > 1:
            means = means / means.sum(axis=0)
        exceeds_draw = means.cumsum(axis=0) > rng.random(len(row_indices))
        counts = np.diff(exceeds_draw, axis=0, prepend=False)
    return tuple(
        map(ResidualModel.project_residuals, models, (counts - means)[:, :, None], strict=True)
    )
