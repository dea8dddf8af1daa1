"""The score of a normally distributed column, as a function of its p-value or of its R²."""

from typing import TYPE_CHECKING

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.ranks import compute_normal_scores
from mdcscreen.stats.score_tests.forms import FormBuilder
from mdcscreen.stats.tails.permutation import compute_permutation_moments

if TYPE_CHECKING:
    from mdcscreen.methods.base import MeanMethod

# The table of p-values spans raw scores from 0.001 / n to 100 on a geometric grid.
MATCHING_GRID_SIZE = 2000
# A column with many levels can be more significant, or explain more of several targets, than a
# numeric column with the score 1. So raw scores s are mapped into [0, 1) by s / (1 + s^k)^(1/k).
# With k = 6, s = 0.5 changes by 0.3%.
SATURATION_EXPONENT = 6


class NormalColumnScale:
    """The scores that `method` gives a column x of normal scores, under `form_builder`'s model."""

    def __init__(self, method: MeanMethod, form_builder: FormBuilder) -> None:
        tested_model = form_builder.null_model  # It may have one row for each subject.
        row_count, self._target_count = tested_model.targets.shape
        x = compute_normal_scores(np.arange(row_count))
        kernel = method.create_kernel(Block.from_array(x[:, None]).get_runs(x[None]))
        kernel_sums = kernel.compute_sums().take_columns(np.arange(1))
        residual_sums = form_builder.error_sums.complete_sums
        normalizer = method.compute_normalizer(kernel_sums, residual_sums)

        raw_scores = np.geomspace(1e-3 / row_count, 100, MATCHING_GRID_SIZE)
        df_resid = tested_model.residual_models[0].df_resid
        statistics = raw_scores * normalizer * df_resid / (row_count - 1)
        distribution = compute_permutation_moments(kernel_sums, residual_sums)
        log_pvalues = distribution.compute_log_sf(statistics)
        self._grid_negative_log_pvalues = np.maximum.accumulate(-log_pvalues)
        self._grid_scores = _saturate_scores(raw_scores)

        # If E(r | x) is linear and explains R² of tr B, then Q tends to R² tr B x'Ax / x'x.
        rayleigh_quotient = kernel.compute_statistic(1)[0, 0] / (x @ x)
        self._score_per_r_squared = rayleigh_quotient * residual_sums.trace / normalizer

    def convert_log_pvalues(self, log_pvalues: Floats) -> Floats:
        """Return the scores at which x has these first-stage `log_pvalues`."""
        scores = np.interp(-log_pvalues, self._grid_negative_log_pvalues, self._grid_scores)
        return np.where(log_pvalues < 0, scores, 0.0)

    def convert_r_squared(self, r_squared: Floats) -> Floats:
        """Return the population scores of x, if its linear effect explains `r_squared`."""
        scores: Floats = r_squared * self._score_per_r_squared
        return _saturate_scores(scores) if self._target_count > 1 else scores


def _saturate_scores(raw_scores: Floats) -> Floats:
    return raw_scores / (1 + raw_scores**SATURATION_EXPONENT) ** (1 / SATURATION_EXPONENT)
