"""The second stage's models of the errors, which turn a refitted score into a tail probability.

The score is T = Σ uᵢeᵢ, for a column's direction u and the residuals e. Both are whitened, and free
of the covariates on the column's non-missing rows. The errors are independent, but their
distribution may change with the covariates: a count is skewed where its mean is small, and a
response at a floor does not vary at all. So rows are stratified, and each stratum has its own
distribution.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.basis import sum_by_group
from mdcscreen.numerics.ranks import compute_mid_ranks
from mdcscreen.stats.regression.residual_model import ResidualModel
from mdcscreen.stats.tails.linear_statistic import (
    Histograms,
    bin_by_stratum,
    compute_equivalent_chi_squares,
)

# More strata follow the errors' distribution more closely, but each estimates it from fewer rows.
# Checked by the `misspecified` table of `make calibration`.
_MAX_STRATUM_COUNT = 8
_MIN_DF_PER_STRATUM = 50
# Strata cost power, so they are pooled unless their test exceeds this z score. It is low, since a
# missed difference inflates the type I error rate. Equal strata exceed it in about 8% of studies.
_STRATA_Z_THRESHOLD = 1.5
# A Poisson count is represented by many Bernoulli trials with this probability.
_POISSON_TRIAL_PROBABILITY = 1e-4
# Binomial rows are stratified by their log odds, rounded to this step and clipped to this bound.
# They trade the number of strata against the error within one.
_LOG_ODDS_STEP = 0.5
_MAX_LOG_ODDS = 10
# A row with a smaller 1 - leverage is fitted exactly, and its residual is rounding error.
_MIN_ROW_DF = 1e-9


class RefittedScore(NamedTuple):
    """The terms of T for some columns. Arrays by row are [column, row], with 0 where missing."""

    direction: Floats  # u
    residuals: Floats  # e
    is_observed: Array
    df_resid: Floats


class ErrorModel(ABC):
    """A distribution of the errors of one residual model."""

    @abstractmethod
    def compute_chi_squares(self, score: RefittedScore, precision_gains: Floats) -> Floats:
        """Compute the χ²₁ quantile that has each column's two-sided p-value.

        `precision_gains` multiply T² / var T. They are 1 unless the rows are dependent.
        """


def create_error_model(model: ResidualModel, stratifier: Floats | None) -> ErrorModel:
    """Create the model for the family of `model`. See `FittedNullModel.stratifier`."""
    if model.fitted_means is not None:
        return CountErrors(model)
    return EmpiricalErrors(model, stratifier)


class EmpiricalErrors(ErrorModel):
    """Each row draws its error from the residuals of its stratum, as in a stratified permutation.

    A residual with the leverage h has the variance (1 - h)σ², so its row is N = 1 - h trials,
    each with the weight u / √N and the error e / √N. That leaves T, Σu² and Σe² unchanged. The
    counts are scaled to sum to the residual degrees of freedom plus the 1 that centering takes.
    """

    def __init__(self, model: ResidualModel, stratifier: Floats | None) -> None:
        row_df = 1 - model.whitened_terms.leverages
        self._row_df = np.where(row_df > _MIN_ROW_DF, row_df, 0)
        self._strata = np.zeros(len(row_df), np.intp)
        if stratifier is not None:
            count = np.clip(model.df_resid // _MIN_DF_PER_STRATUM, 1, _MAX_STRATUM_COUNT)
            strata = (compute_mid_ranks(stratifier) * count // len(row_df)).astype(np.intp)
            if model.error_scale is not None or _differ_between_strata(model.errors, strata):
                self._strata = strata
        self._indicators = np.eye(self._strata.max() + 1)[self._strata]

    def compute_chi_squares(self, score: RefittedScore, precision_gains: Floats) -> Floats:
        trial_counts = score.is_observed * self._row_df
        trial_counts *= ((score.df_resid + 1) / trial_counts.sum(axis=1))[:, None]
        scales = 1 / np.sqrt(np.where(trial_counts > 0, trial_counts, np.inf))
        weights = score.direction * scales
        errors = score.residuals * scales
        stratum_counts = np.maximum(self._sum_strata(trial_counts), _MIN_ROW_DF)
        for values in weights, errors:
            values -= (self._sum_strata(trial_counts * values) / stratum_counts)[:, self._strata]
        counted_errors = trial_counts * errors
        error_variances = self._sum_strata(counted_errors * errors) / stratum_counts
        variances = np.vecdot(self._sum_strata(trial_counts * weights**2), error_variances)
        z_scores = np.vecdot(weights, counted_errors) * np.sqrt(precision_gains / variances)

        # For a column that m relatives share, a mixed model divides the variance of T by about
        # 1 + (m - 1)ρ, which is the design effect of a cluster sample (Kish 1965). The errors'
        # skewness averages out only over the effective count of rows, n over that effect.
        design_effects = np.fmax(precision_gains, 1)[:, None]
        weights *= np.sqrt(design_effects / variances[:, None])
        weight_bins = bin_by_stratum(weights, trial_counts / design_effects, self._strata)
        error_bins = bin_by_stratum(errors, trial_counts, self._strata)
        return compute_equivalent_chi_squares(weight_bins, error_bins, z_scores)

    def _sum_strata(self, values: Floats) -> Floats:
        # One product per column, so that its rounding does not depend on the other columns.
        return np.asarray((values[:, None] @ self._indicators)[:, 0])


class CountErrors(ErrorModel):
    """Each row is a Bernoulli or Poisson count with its fitted mean, as in SAIGE (Dey et al. 2017).

    The variance of T is multiplied by Σr² / Σ var y, as the first stage's is.
    """

    def __init__(self, model: ResidualModel) -> None:
        assert model.fitted_means is not None
        self._sqrt_weights = model.sqrt_weights
        # The Poisson means of censored times are random, so the opposite tail is unknown.
        self._doubles_observed_tail = model.family == "poisson"
        self._variances = model.fitted_means
        self._strata = np.zeros(len(self._variances), np.intp)
        rates = np.full(1, _POISSON_TRIAL_PROBABILITY)
        if model.family == "binomial":
            self._variances, self._strata, rates = _stratify_probabilities(model.fitted_means)
        self._trial_counts = self._variances / (rates * (1 - rates))[self._strata]
        self._trial = np.array([np.c_[1 - rates, rates], np.c_[-rates, 1 - rates]])

    def compute_chi_squares(self, score: RefittedScore, precision_gains: Floats) -> Floats:
        weights = score.direction / self._sqrt_weights
        residuals = score.residuals * self._sqrt_weights
        variances = np.vecdot(np.square(weights), self._variances)
        dispersions = np.vecdot(residuals, residuals) / np.vecdot(
            score.is_observed, self._variances
        )
        dispersions *= score.is_observed.sum(axis=1) / (score.df_resid + 1)
        z_scores = np.vecdot(weights, residuals)
        z_scores *= np.sqrt(precision_gains / (variances * dispersions))

        weights /= np.sqrt(variances)[:, None]
        weight_bins = bin_by_stratum(weights, score.is_observed * self._trial_counts, self._strata)
        error_bins = Histograms(*np.repeat(self._trial[:, None], len(weights), axis=1))
        return compute_equivalent_chi_squares(
            weight_bins, error_bins, z_scores, self._doubles_observed_tail
        )


def _differ_between_strata(errors: Floats, strata: Indices) -> bool:
    """Test the n-by-k standardized `errors` for differences in skewness and scale.

    The features tanh e and |tanh e| are bounded, so heavy tails hide no difference. With equal
    distributions, each one's sum of squares between S strata is χ² with S - 1 degrees of freedom.
    """
    bounded = np.tanh(errors)
    features = np.hstack([bounded, np.abs(bounded)])
    features -= features.mean(axis=0)
    sizes = np.bincount(strata)
    between_squares = 1 / np.maximum(sizes, 1) @ np.square(sum_by_group(strata, features))
    chi_square = np.sum(between_squares / (features.var(axis=0) + 1e-300))
    df = features.shape[1] * (np.count_nonzero(sizes) - 1)
    return bool(chi_square - df > _STRATA_Z_THRESHOLD * np.sqrt(2 * df))


def _stratify_probabilities(probabilities: Floats) -> tuple[Floats, Indices, Floats]:
    """Return each row's variance and stratum, and each stratum's variance-weighted probability."""
    probabilities = np.clip(probabilities, _MIN_ROW_DF, 1 - _MIN_ROW_DF)
    log_odds = np.clip(np.log(probabilities / (1 - probabilities)), -_MAX_LOG_ODDS, _MAX_LOG_ODDS)
    strata = np.unique(np.round(log_odds / _LOG_ODDS_STEP), return_inverse=True)[1]
    variances = probabilities * (1 - probabilities)
    rates = np.bincount(strata, variances * probabilities) / np.bincount(strata, variances)
    return variances, strata, rates
