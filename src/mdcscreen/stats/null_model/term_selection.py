"""Forward selection of the covariates' terms by score tests.

A model of the mean starts with every factor and with each numeric covariate's untested curves. A
model of the error scale starts with the constant alone. For k columns of standardized residuals,
m unused terms explain a sum of squares S, which is χ² with km degrees of freedom if none is needed.
They are added when z = (S - km) / √(2km) exceeds a threshold, since each term costs power and time.
A model of the mean can also gain products of two covariates (see `products`).
"""

from collections.abc import Mapping, Sequence

import numpy as np

from mdcscreen.data.labels import encode_one_hot
from mdcscreen.data.limits import COVARIATE_TERMS
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import MIN_ROW_COUNT, Array, Floats, Indices
from mdcscreen.numerics.basis import Basis, sum_by_group
from mdcscreen.stats.null_model.covariates import CovariateTerms, SlopeTermName
from mdcscreen.stats.null_model.products import Product, compute_product_chi_squares

# The thresholds on z are heuristics. This one requires |t| > 2.1 of a single curve; omitting a
# weaker curve cannot move a null column into the far tail.
_CURVE_Z_THRESHOLD = 2.5
# Higher, because a column's own effect resembles heteroscedasticity, and weights attenuate it.
_SCALE_Z_THRESHOLD = 3.0
# For converting a numeric covariate to a factor. Low, because an omitted batch effect inflates the
# type I error rate, whereas an unnecessary factor only costs degrees of freedom.
_FACTOR_Z_THRESHOLD = 1.3
# A factor that takes more than this fraction of the residual degrees of freedom gets the threshold
# of the curves instead.
_COSTLY_FACTOR_DF_FRACTION = 0.25
# A factor that takes this fraction or more is not tested.
_MAX_FACTOR_DF_FRACTION = 0.7
# The threshold for a factor with more levels than `_LARGE_FACTOR_LEVEL_COUNT`.
_LARGE_FACTOR_Z_THRESHOLD = 5
_LARGE_FACTOR_LEVEL_COUNT = 100
# Products may take one residual degree of freedom in this many, up to a fixed count.
_MIN_DF_PER_PRODUCT = 10
_MAX_PRODUCT_COUNT = 20
# A term is collinear if the earlier terms leave less than this fraction of its sum of squares.
_COLLINEARITY_TOLERANCE = 1e-9


class TermSelection:
    """The terms that are in a model of the mean, or of the error scale if `is_scale_model`.

    Attributes
    ----------
    curve_counts
        How many of each covariate's curves are in the model.
    factor_names
        The covariates that have one term per level instead.
    products
        The products of two covariates that are in the model.
    basis
        An orthonormal basis of the constant and those terms.
    """

    def __init__(
        self, covariates: Mapping[str, CovariateTerms], is_scale_model: bool = False
    ) -> None:
        self.covariates = covariates
        self.is_scale_model = is_scale_model
        self.curve_counts = dict.fromkeys(covariates, 0)
        self.factor_names = set[str]()
        self.products = set[Product]()
        if not is_scale_model:
            self.curve_counts = {name: terms.min_curve_count for name, terms in covariates.items()}
            self.factor_names = {name for name, count in self.curve_counts.items() if not count}
        self._basis_key = self._get_model_key()
        self.basis = self._build_basis()

    def add_significant_terms(
        self, residuals: Floats, weights: Floats | None = None, variance: float | None = None
    ) -> bool:
        """Test the unused terms once, add the significant ones, and return whether there were any.

        Parameters
        ----------
        residuals
            n-by-k, from a fit on `basis`.
        weights
            The residuals' variances, up to a common factor. None if they are equal.
        variance
            That factor. None to estimate it for each column of `residuals`.
        """
        row_count, target_count = residuals.shape
        df_resid = row_count - self.basis.rank
        weighted_basis = self.basis
        if weights is None:
            weights = np.ones(row_count)
        else:
            weighted_basis = self.basis.scale_rows(np.sqrt(weights)).orthonormalize()
        sqrt_weights = np.sqrt(weights)[:, None]
        errors = np.zeros(residuals.shape)
        np.divide(residuals, sqrt_weights, out=errors, where=sqrt_weights > 0)
        errors /= np.sqrt(variance or np.square(errors).sum(axis=0) / df_resid + 1e-300)

        names = [
            name
            for name in self.covariates
            if name not in self.factor_names and not isinstance(name, SlopeTermName)
        ]
        unused = [self.covariates[name].curves[:, self.curve_counts[name] :] for name in names]
        squares = _compute_sequential_squares(unused, sqrt_weights, weighted_basis, errors)
        prefix_df = target_count * np.arange(1, squares.shape[1] + 1)
        prefix_z = (squares.cumsum(axis=1) - prefix_df) / np.sqrt(2 * prefix_df)
        for name, curves, padded_z in zip(names, unused, prefix_z, strict=True):
            z_scores = padded_z[: curves.shape[1]]
            if z_scores.max(initial=0) > self._compute_threshold(len(self.covariates)):
                self._add_curves(name, int(z_scores.argmax()) + 1)
            elif self._is_factor_significant(name, errors * sqrt_weights, weights, variance):
                self.factor_names.add(name)
        if not self.is_scale_model and len(self.covariates) > 1:
            self._add_significant_products(errors * sqrt_weights, weights)
        return self._update_basis()

    def merge_terms(self, other: TermSelection) -> None:
        """Add the terms of `other`, a selection from the same covariates."""
        for name, count in other.curve_counts.items():
            self.curve_counts[name] = max(self.curve_counts[name], count)
        self.factor_names |= other.factor_names
        self.products |= other.products
        self._update_basis()

    def describe_terms(self) -> dict[str, str]:
        """Describe the terms of each covariate that is in the model, for the summary."""
        descriptions = {}
        for name, count in self.curve_counts.items():
            if name in self.factor_names:
                descriptions[name] = f"{self.covariates[name].level_count:,} levels"
            elif count:
                descriptions[name] = "a line" if count == 1 else f"a curve of {count} terms"
        for product in sorted(self.products):
            descriptions[f"{product.first_name} × {product.second_name}"] = "interaction"
        return descriptions

    def _compute_threshold(self, test_count: int) -> float:
        """Apply a Bonferroni adjustment for `test_count`: the χ²₁ tail falls as exp(-z / √2)."""
        threshold = _SCALE_Z_THRESHOLD if self.is_scale_model else _CURVE_Z_THRESHOLD
        return float(threshold + np.log(test_count) / 2**0.5)

    def _add_significant_products(self, residuals: Floats, weights: Floats) -> None:
        """Add the most significant products, given `residuals` with the variances `weights`."""
        keys, chi_squares = compute_product_chi_squares(self.covariates, residuals, weights)
        z_scores = (chi_squares - residuals.shape[1]) / np.sqrt(2 * residuals.shape[1])
        is_significant = z_scores > self._compute_threshold(max(np.isfinite(z_scores).sum(), 1))
        pairs = np.argwhere(is_significant)[np.argsort(-z_scores[is_significant])]
        df_resid = len(residuals) - self.basis.rank
        max_count = min(df_resid // _MIN_DF_PER_PRODUCT, _MAX_PRODUCT_COUNT)
        for first, second in pairs[: max(max_count - len(self.products), 0)]:
            self.products.add(Product(*keys[first], *keys[second]))

    def _add_curves(self, name: str, significant_count: int) -> None:
        """Add a few curves beyond the significant ones, since an omitted curve causes bias."""
        extra_count = 1 if self.is_scale_model else max(significant_count // 2, 2)
        count = self.curve_counts[name] + significant_count + extra_count
        self.curve_counts[name] = min(count, self.covariates[name].curves.shape[1])

    def _is_factor_significant(
        self, name: str, residuals: Floats, weights: Floats, variance: float | None
    ) -> bool:
        """Test one term per distinct value of the covariate `name` against its current curves."""
        covariate = self.covariates[name]
        df_resid = len(residuals) - self.basis.rank
        df_factor = covariate.level_count - 1 - self.curve_counts[name]
        if covariate.codes is None or not 0 < df_factor < _MAX_FACTOR_DF_FRACTION * df_resid:
            return False
        if covariate.level_count > _LARGE_FACTOR_LEVEL_COUNT:
            threshold: float = _LARGE_FACTOR_Z_THRESHOLD
        elif self.is_scale_model or df_factor > _COSTLY_FACTOR_DF_FRACTION * df_resid:
            threshold = self._compute_threshold(len(self.covariates))
        else:
            threshold = _FACTOR_Z_THRESHOLD
        min_level_weight = 1 / variance if variance else 1e-300
        squares = _sum_between_level_squares(covariate.codes, residuals, weights, min_level_weight)
        null_mean = residuals.shape[1] * df_factor
        null_sd = np.sqrt(2 * null_mean * (1 - df_factor / df_resid))
        return bool(squares - null_mean > threshold * null_sd)

    def _get_model_key(self) -> tuple[int | None, ...]:
        """Return the product count, and each covariate's curve count or None for a factor."""
        counts = self.curve_counts.items()
        curve_counts = (None if name in self.factor_names else count for name, count in counts)
        return len(self.products), *curve_counts

    def _update_basis(self) -> bool:
        """Rebuild `basis` if the terms have changed, and return whether they have."""
        if self._basis_key == self._get_model_key():
            return False
        self._basis_key = self._get_model_key()
        self.basis = self._build_basis()
        return True

    def _build_basis(self) -> Basis:
        """Store the factor with the most levels as codes, and all other terms as dense columns."""
        row_count = len(next(iter(self.covariates.values())).curves)
        dense_parts = [np.empty((row_count, 0))]
        factors = list[Indices]()
        for name, covariate in self.covariates.items():
            if name in self.factor_names and covariate.codes is not None:
                factors.append(covariate.codes)
            else:
                dense_parts.append(covariate.curves[:, : self.curve_counts[name]])
        dense_parts += [item.evaluate(self.covariates)[:, None] for item in sorted(self.products)]
        factors.sort(key=np.max)
        term_count = sum(part.shape[1] for part in dense_parts)
        term_count += sum(int(codes.max()) for codes in factors[:-1])
        COVARIATE_TERMS.check(term_count, "`covariates`")
        dense_parts += [
            encode_one_hot(codes, int(codes.max()) + 1)[:, 1:] for codes in factors[:-1]
        ]
        dense = np.hstack(dense_parts, dtype=np.float64)
        basis = Basis.from_columns(dense - dense.mean(axis=0), *factors[-1:]).orthonormalize()
        if row_count - basis.rank < MIN_ROW_COUNT - 1:
            raise InputError(
                f"`covariates` take {basis.rank} terms, which leaves too few of the {row_count} "
                "rows to screen on; use fewer, or none with a label for nearly every row"
            )
        return basis


def _sum_between_level_squares(
    codes: Indices, residuals: Floats, weights: Floats, min_level_weight: float
) -> float:
    """Compute the sum of squares that one term per level explains.

    For a Poisson count with the mean m, (O - m)² / m has the mean 1 and the variance 2 + 1 / m
    (Haldane 1937), so one event in a level with m ≪ 1 would dominate the sum. Dividing the
    deviation (O - m)² - m by at least `min_level_weight`, the weight of one expected event, keeps
    the mean and bounds the variance by 3.
    """
    level_weights = np.bincount(codes, weights)
    squared_sums = sum_by_group(codes, residuals).T ** 2
    deviations = (squared_sums - level_weights) / np.maximum(level_weights, min_level_weight)
    return float(np.sum(1 + deviations))


def _compute_sequential_squares(
    term_groups: Sequence[Array], sqrt_weights: Floats, basis: Basis, errors: Floats
) -> Floats:
    """Compute the sum of squares that each term explains beyond `basis` and the earlier terms.

    The result is [group, term], padded with zeros. For each group's weighted terms T, with `basis`
    projected out, Cholesky elimination on [T'T | T'e] turns T'e into the orthogonalized scores.
    """
    max_count = max((terms.shape[1] for terms in term_groups), default=0)
    augmented = np.zeros((len(term_groups), max_count, max_count + errors.shape[1]))
    min_pivots = np.zeros((len(term_groups), max_count))
    for group_index, terms in enumerate(term_groups):
        count = terms.shape[1]
        weighted = terms * sqrt_weights
        gram = weighted.T @ weighted
        projected = basis.multiply_transposed(weighted)
        augmented[group_index, :count, :count] = gram - projected.T @ projected
        augmented[group_index, :count, max_count:] = weighted.T @ errors
        min_pivots[group_index, :count] = _COLLINEARITY_TOLERANCE * gram.diagonal()
    for j in range(max_count):
        pivots = np.where(augmented[:, j, j] > min_pivots[:, j], augmented[:, j, j], np.inf)
        augmented[:, j] /= np.sqrt(pivots)[:, None]
        augmented[:, j + 1 :] -= augmented[:, j, j + 1 : max_count, None] * augmented[:, j, None]
    return np.asarray(np.square(augmented[:, :, max_count:]).sum(axis=2))
