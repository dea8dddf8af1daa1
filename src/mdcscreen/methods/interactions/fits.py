"""The fit of both main effects for a batch of pairs, and the tail of a score under it.

A fit whitens its rows. For a direction w that is free of the main effects, the score is then
T = Σ uᵢeᵢ with the whitened direction u and errors e, and its variance is Σu².
"""

from abc import ABC, abstractmethod

import numpy as np

from mdcscreen.methods.interactions.terms import PairTerms
from mdcscreen.numerics.arrays import MIN_ROW_COUNT, Array, Floats
from mdcscreen.numerics.scaling import orthonormalize_rows, residualize_rows
from mdcscreen.numerics.special import compute_chi_square_quantiles
from mdcscreen.stats.null_model.response import Response
from mdcscreen.stats.regression.cox import CoxRegression, compute_expected_events
from mdcscreen.stats.regression.logistic import LogisticRegression, compute_expit
from mdcscreen.stats.regression.newton import Regression
from mdcscreen.stats.regression.residual_model import Family, ResidualModel
from mdcscreen.stats.score_tests.error_models import CountErrors, RefittedScore
from mdcscreen.stats.tails.f_distribution import compute_chi_square_log_sf
from mdcscreen.stats.tails.linear_statistic import bin_by_stratum, compute_equivalent_chi_squares

# Fisher scoring of the log variance: the number of steps, and the most that one changes any row.
_SCALE_STEP_COUNT = 12
_MAX_SCALE_STEP = 1.5
# This fraction of the mean squared error is added to each, so that no fitted variance is 0.
_VARIANCE_OFFSET = 1e-3
# A chance meeting of more outliers than this in a rare cell is itself rare enough. A heuristic.
_MAX_OUTLIER_COUNT = 3
# That of a level with two rows. Omitting a row with more would add the error of an extrapolation.
_MAX_OUTLIER_LEVERAGE = 0.5
# A sum of squares below this fraction of the one that it remains of is rounding error.
_MIN_RETAINED_FRACTION = 1e-12
# A row that is fitted exactly has this weight in the fit of the variance, and so gets a variance.
_MIN_ROW_DF = 1e-6
_MIN_COUNT_VARIANCE = 1e-12
# The score is projected off the main effects, so its error is of second order if their fit stops
# at this squared distance from the maximum, in standard errors.
_NULL_FIT_TOLERANCE = 0.05


class MainEffectsFit(ABC):
    """The null hypothesis of each pair, fitted.

    Attributes
    ----------
    products
        The products, whitened and free of the main effects. One that those span is 0.
    errors
        e, as [pair, row].
    is_testable
        Whether the fit exists, and leaves enough residual degrees of freedom.
    """

    products: Floats
    errors: Floats
    is_testable: Array

    @abstractmethod
    def compute_chi_squares(self, directions: Floats) -> Floats:
        """Compute the χ²₁ quantile of each pair's two-sided p-value, given u of unit norm."""

    @abstractmethod
    def estimate_effects(self, term: Floats) -> tuple[Floats, Floats]:
        """Return the coefficient of one further [pair, row] `term`, and its standard error."""


class LeastSquaresFit(MainEffectsFit):
    """y = main effects + σᵢεᵢ, with independent ε of one distribution and log σ² additive.

    σ is fitted to every pair, since a preliminary test would miss differences in variance that
    still multiply a far tail. The fit is a gamma regression of the squared residuals given the
    products, so an interaction does not inflate it. Its score equations make Σ g (e² / σ² - 1) zero
    for each term g. So V = Σ w²σ² is nearly unbiased if those terms span either log σ² or w²σ².

    With g the projection of w²σ² / V on those terms, the relative variance of V is 2Σg², of which
    2 / n is that of the errors' overall variance. The saddlepoint tail is conditional on that.
    The rest is allowed for by Student's tail, with the degrees of freedom of Satterthwaite (1946).
    """

    def __init__(self, y: Floats, terms: PairTerms) -> None:
        self._basis = terms.basis
        self._is_observed = terms.is_observed
        observed = (y * terms.is_observed)[:, None]
        self._residuals = residualize_rows(observed, terms.basis)[:, 0]
        products = _remove_main_effects(terms.products, terms.basis)
        product_basis = orthonormalize_rows(products)
        self._full_residuals = residualize_rows(self._residuals[:, None], product_basis)[:, 0]
        self._null_leverages = np.square(terms.basis).sum(axis=1)
        self._null_df_resid = (terms.is_observed - self._null_leverages).sum(axis=1)
        leverages = self._null_leverages + np.square(product_basis).sum(axis=1)
        self._row_df = np.maximum(1 - leverages, _MIN_ROW_DF) * terms.is_observed
        self._df_resid = self._row_df.sum(axis=1)
        min_squares = _MIN_RETAINED_FRACTION * np.square(observed).sum(axis=(1, 2))
        self.is_testable = np.vecdot(self._residuals, self._residuals) > min_squares
        self.is_testable &= self._df_resid > MIN_ROW_COUNT - 0.5

        self._scale_basis = orthonormalize_rows(terms.scale_terms * np.sqrt(self._row_df)[:, None])
        self._scales = np.sqrt(self._fit_variances(min_squares))
        self.products = products * self._scales[:, None]
        self.errors = self._residuals / self._scales

    def _fit_variances(self, min_squares: Floats) -> Floats:
        inverse_roots = _invert(np.sqrt(self._row_df))
        squares = np.square(self._full_residuals * inverse_roots)
        error_squares = np.vecdot(self._row_df, squares) + min_squares
        mean_squares = (error_squares / self._df_resid)[:, None]
        # Where the products leave only misfit, its variance is near 0 in most rows. Their
        # standardized null residuals would then hide the interaction. So each row also gets what
        # the products explain beyond the errors' own variance, which for a null pair is nothing.
        null_squares = np.vecdot(self._residuals, self._residuals) / self._df_resid
        excess_squares = np.maximum(null_squares[:, None] - 2 * mean_squares, 0)
        squares += _VARIANCE_OFFSET * mean_squares + excess_squares
        variances = np.broadcast_to(mean_squares, squares.shape)
        for _ in range(_SCALE_STEP_COUNT):
            deviations = (squares / variances - 1) * np.sqrt(self._row_df)
            steps = self._project_on_scale_terms(deviations) * inverse_roots
            max_steps = np.abs(steps).max(axis=1, keepdims=True)
            variances = variances * np.exp(steps / np.maximum(max_steps / _MAX_SCALE_STEP, 1))
        return variances

    def _project_on_scale_terms(self, vectors: Floats) -> Floats:
        return np.asarray(np.vecmat(np.matvec(self._scale_basis, vectors), self._scale_basis))

    def compute_chi_squares(self, directions: Floats) -> Floats:
        error_variances = np.vecdot(self.errors, self.errors) / self._null_df_resid
        z_scores = np.vecdot(directions, self.errors) / np.sqrt(error_variances)
        errors = self._isolate_outliers(directions / self._scales) / self._scales
        chi_squares = _compute_permutation_chi_squares(
            directions, errors, self._is_observed, z_scores
        )

        shares = np.square(directions) * _invert(np.sqrt(self._row_df))
        projected_squares = np.square(np.matvec(self._scale_basis, shares)).sum(axis=1)
        inverse_df = projected_squares - 1 / self._df_resid
        log_pvalues = compute_chi_square_log_sf(chi_squares, 1, inverse_df)
        return np.minimum(compute_chi_square_quantiles(log_pvalues), chi_squares)

    def _isolate_outliers(self, w: Floats) -> Floats:
        """Refit the main effects without the rows that contribute most to T, which stays the same.

        Least squares spreads one outlier over the few rows of a rare level, and a permutation
        would take those for several coincidences. Omitting row i adds eᵢ / (1 - hᵢ) times its
        column of the hat matrix to the residuals. The rows are omitted one after another.
        """
        pair_indices = np.arange(len(w))
        residuals = self._residuals
        multipliers = 1 / (1 - np.minimum(self._null_leverages, _MAX_OUTLIER_LEVERAGE))
        for _ in range(_MAX_OUTLIER_COUNT):
            errors = residuals * multipliers
            rows = pair_indices, np.nan_to_num(np.abs(w * errors)).argmax(axis=1)
            hat_columns = np.vecmat(self._basis.mT[rows], self._basis)
            residuals = residuals + errors[rows][:, None] * hat_columns
            multipliers[rows] = 0
        return residuals

    def estimate_effects(self, term: Floats) -> tuple[Floats, Floats]:
        w = _remove_main_effects(term[:, None], self._basis)[:, 0]
        information = np.vecdot(w, w)
        variances = np.vecdot(w * self._scales, w * self._scales)
        return np.vecdot(w, self._residuals) / information, np.sqrt(variances) / information


class LikelihoodFit(MainEffectsFit):
    """A logistic or Cox regression, whose variances follow from its means.

    It has Firth's penalty, since a rare level or a flexible curve often separates the events.
    """

    def __init__(self, response: Response, terms: PairTerms) -> None:
        self._response = response
        self._terms = terms
        self._family: Family = "binomial" if response.event is None else "poisson"
        y = response.observed[:, 0]
        self._event = 1.0 * (y == y.max()) if response.event is None else response.event
        # The terms get the mean square 1. A hazard has no intercept.
        self._design = terms.basis * len(y) ** 0.5
        if response.event is not None:
            means = self._design.sum(axis=2) / terms.is_observed.sum(axis=1, keepdims=True)
            centered = self._design - means[:, :, None] * terms.is_observed[:, None]
            self._design = orthonormalize_rows(centered, self._design) * len(y) ** 0.5
        self._coefficients = (
            self._create_regression(self._design).fit(0.0, _NULL_FIT_TOLERANCE).coefficients
        )
        self._df_resid = terms.is_observed.sum(axis=1) - terms.basis.any(axis=2).sum(axis=1)
        self.is_testable = np.isfinite(self._coefficients).all(axis=1)
        self.is_testable &= self._df_resid >= MIN_ROW_COUNT
        self._coefficients = np.nan_to_num(self._coefficients)

        self._means = self._compute_means(np.vecmat(self._coefficients, self._design))
        variances = self._means * (1 - self._means) if response.event is None else self._means
        self._variances = np.maximum(variances, _MIN_COUNT_VARIANCE)
        scales = (np.sqrt(self._variances) * terms.is_observed)[:, None]
        basis = orthonormalize_rows(terms.basis * scales)
        self.products = _remove_main_effects(terms.products * scales, basis)
        errors = (self._event - self._means) * _invert(scales[:, 0])
        self.errors = residualize_rows(errors[:, None], basis)[:, 0]

    def _create_regression(self, design: Floats) -> Regression:
        design = np.where(self._terms.is_observed[:, None], design, np.nan)
        if self._family == "binomial":
            return LogisticRegression(self._event, design, firth=True)
        times = self._response.observed[:, 0]
        return CoxRegression(times, self._event, design, firth=True)

    def _compute_means(self, predictors: Floats) -> Floats:
        """Compute each row's probability or expected event count."""
        if self._family == "binomial":
            return compute_expit(predictors)
        means = np.zeros_like(predictors)
        for pair_index, is_observed in enumerate(self._terms.is_observed):
            means[pair_index, is_observed] = compute_expected_events(
                self._response.observed[is_observed, 0],
                self._event[is_observed],
                predictors[pair_index, is_observed],
            )
        return means

    def compute_chi_squares(self, directions: Floats) -> Floats:
        chi_squares = np.zeros(len(directions))
        for index in np.flatnonzero(self.is_testable):
            rows = slice(index, index + 1)
            model = ResidualModel(
                self._family,
                self.errors[rows].T,
                1,
                self._variances[index],
                None,
                self._means[index],
            )
            score = RefittedScore(
                directions[rows],
                self.errors[rows],
                self._terms.is_observed[rows],
                self._df_resid[rows],
            )
            chi_squares[rows] = CountErrors(model).compute_chi_squares(score, np.ones(1))
        return chi_squares

    def estimate_effects(self, term: Floats) -> tuple[Floats, Floats]:
        w = _remove_main_effects(term[:, None], self._terms.basis)
        scales = _invert(np.sqrt(np.square(w).mean(axis=(1, 2))))
        design = np.concatenate([self._design, w * scales[:, None, None]], axis=1)
        fit = self._create_regression(design).fit(np.pad(self._coefficients, ((0, 0), (0, 1))))
        scales[scales == 0] = np.nan
        return fit.coefficients[:, -1] * scales, np.sqrt(fit.covariance[:, -1, -1]) * scales


def _remove_main_effects(terms: Floats, basis: Floats) -> Floats:
    """Residualize `terms` on the orthonormal `basis`, and set to 0 those that it spans."""
    residuals = residualize_rows(terms, basis)
    is_retained = np.vecdot(residuals, residuals) > _MIN_RETAINED_FRACTION * np.vecdot(terms, terms)
    return np.asarray(residuals * is_retained[:, :, None])


def _compute_permutation_chi_squares(
    directions: Floats, errors: Floats, is_observed: Array, z_scores: Floats
) -> Floats:
    """Refer `z_scores` to the permutation distribution of T, given u and e as [pair, row]."""
    counts = is_observed.astype(np.float64)
    row_counts = counts.sum(axis=1, keepdims=True)
    weights, errors = (
        (values - values.sum(axis=1, keepdims=True) / row_counts) * counts
        for values in (directions, errors)
    )
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    errors /= np.linalg.norm(errors, axis=1, keepdims=True) / np.sqrt(row_counts)
    # Centering changes T a little, and only the centered T lies within the distribution's range.
    centered_z_scores = np.vecdot(weights, errors)
    z_scores = np.where(np.abs(centered_z_scores) < np.abs(z_scores), centered_z_scores, z_scores)
    strata = np.zeros(counts.shape[1], np.intp)
    weight_bins = bin_by_stratum(weights, counts, strata)
    error_bins = bin_by_stratum(errors, counts, strata)
    return compute_equivalent_chi_squares(weight_bins, error_bins, z_scores)


def _invert(values: Floats) -> Floats:
    """Return 1 / `values`, with 0 in place of infinity."""
    return np.asarray(1 / np.where(values > 0, values, np.inf))
