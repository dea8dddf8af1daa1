"""Upper bounds on ranking statistics, computed for thousands of responses at once.

Notation: a column has m non-missing rows of n, the kernel A and its sketch F. A response has
residuals r with covariance proportional to P = D - UU', and errors e with ν residual degrees of
freedom. The scorer's statistics increase with R² = Q / (λ e'e), so each step bounds one factor.

1. The batched kernel computes Q = r'Ar in single precision, and a margin covers its rounding.
2. Without covariates λ depends only on the column: it is ‖A‖ for scores, and that of `pvalue_floor`
   for p-values. With covariates λ is the largest eigenvalue of F'PF. Let the shared basis Z span
   every response's terms. If Z'w = 0, then w'f = w'(f - Zb) for all f and b, so the Cauchy-Schwarz
   inequality gives (w'f)² ≤ w'D⁻¹w f'Pf. Therefore λ ≥ ‖F'w‖² / w'D⁻¹w.
3. The scorer refits the terms on a column's complete rows (`complete_cases`), which explains the
   further sum of squares ε = b'C⁻¹b. Let D = I, write a row's leverage as 1/n + s², and sum over
   the missing rows. Their leverages total h, so C ≥ 1 - h, and b'b ≤ (Σe)² / n + (Σ s|e|)². Without
   covariates s = 0, and this gives ε exactly. The refitted terms are orthogonal to w, so they add
   at most √(ε (tr A - λ)) to √Q.
4. `pvalue_floor` limits the equivalent chi-square to -(ν - 1) log(1 - R²) plus a margin. A score
   without covariates is R² m / n. With covariates the scorer's tr PA and ‖PA‖ are at least λ, so
   the score is at most (max(νR² - 1, 0) + tr A / ‖A‖) m / (νn).

Where a step does not apply the bound is +inf, and the pair is scored exactly.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdcscreen.methods.base import QuadraticFormMethod
from mdcscreen.methods.scorers.column_scores import CONSTANT, compute_column_states
from mdcscreen.methods.settings import Settings
from mdcscreen.numerics.arrays import Array, Floats, compute_block_width
from mdcscreen.numerics.basis import Basis
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.block_splitting import DENSE_BLOCKS
from mdcscreen.numerics.buffers import allocate_pooled_array
from mdcscreen.numerics.complete_cases import MissingRows, residualize_complete_cases
from mdcscreen.numerics.scaling import orthonormalize, residualize
from mdcscreen.numerics.simd.access import load, store
from mdcscreen.numerics.simd.jit import compiled, inlined
from mdcscreen.numerics.simd.lanes import LANES, Lanes, broadcast_scalar, maximum, sqrt, where
from mdcscreen.stats.cutoffs import PValueRule
from mdcscreen.stats.kernels.batched import (
    PANEL_WIDTH,
    BatchedDistanceKernel,
    BatchedLinearKernel,
    pack_panels,
)
from mdcscreen.stats.null_model.fitted import FittedNullModel
from mdcscreen.stats.score_tests.pvalue_floor import (
    CHI_SQUARE_MARGIN,
    compute_unprojected_eigenvalues,
    has_pvalue_floor,
)

# These two heuristics change only the time. With fewer responses, calling each one's scorer is as
# fast. With a larger shared basis, the bounds exclude too few pairs.
MIN_RESPONSE_COUNT = 16
MAX_TERMS_PER_ROW = 0.3
# Four times float32's unit roundoff u. A sum of n positive terms has a relative error below nu.
# Cancellation adds an error of the order of u √(n tr A r'r) to √Q (Higham and Mary 2019), and
# (a + b)² ≤ a² (1 + nu) + b² (1 + 1 / nu). Hence Q ≤ Q̂ (1 + 4nu) + 4u tr A r'r, for the computed Q̂.
ROUNDING_ERROR = 2.0**-22
# A difference below this fraction of the terms that were subtracted has lost too many digits.
MIN_RESIDUAL_FRACTION = 1e-6
# A direction whose residual is no larger than this lies in the span of a basis.
SPAN_TOLERANCE = 1e-9
# The number of bounds that are computed at once, so that they stay in the processor's cache.
MAX_CHUNK_VALUES = 2**17


def select_boundable_models(
    settings: Settings, null_models: Sequence[FittedNullModel]
) -> tuple[Array, Floats | None]:
    """Return a mask of the models that `StatisticBounds` accepts, and a basis of their terms."""
    needs_other_pvalues = isinstance(settings.keep, PValueRule) and settings.null != "independence"
    if settings.screener.batch_kernel is None or needs_other_pvalues:
        return np.zeros(len(null_models), bool), None
    max_rank = MAX_TERMS_PER_ROW * len(null_models[0].targets)
    # The models of one pass have the same covariates, except those that equal their response.
    has_covariates = any(null_model.basis for null_model in null_models)
    is_boundable = np.array(
        [
            has_pvalue_floor(null_model)
            and (null_model.basis.rank <= max_rank if null_model.basis else not has_covariates)
            for null_model in null_models
        ]
    )
    shared_basis = None
    for index in np.flatnonzero(is_boundable).tolist():
        if (basis := null_models[index].basis) is None:
            continue
        extended_basis = _extend_basis(shared_basis, basis.toarray())
        if extended_basis.shape[1] <= max_rank:
            shared_basis = extended_basis
        else:
            is_boundable[index] = False
    return is_boundable & (is_boundable.sum() >= MIN_RESPONSE_COUNT), shared_basis


def _extend_basis(basis: Floats | None, terms: Floats) -> Floats:
    """Return an orthonormal basis that spans `basis` and the orthonormal `terms`."""
    if basis is None:
        return terms
    # One generic combination of the terms shows cheaply whether all of them are spanned.
    combination = terms @ np.cos(np.arange(terms.shape[1]))
    if np.abs(residualize(combination, basis)).max() <= SPAN_TOLERANCE:
        return basis
    directions, singular_values, _ = np.linalg.svd(residualize(terms, basis), full_matrices=False)
    return orthonormalize(np.hstack([basis, directions[:, singular_values > SPAN_TOLERANCE]]))


class _ColumnTerms(NamedTuple):
    """The terms of a bound that depend only on the column."""

    traces: Floats  # tr A
    eigenvalues: Floats  # λ for D = I, or NaN if none is established
    mean_scores: Floats  # tr A / ‖A‖ with covariates, and otherwise 0
    shift_factors: Floats  # tr A / λ - 1 with covariates, and otherwise 0
    missing_rows: MissingRows


class _ResponseTerms(NamedTuple):
    """The terms of a bound that depend only on the response. All arrays are panels."""

    errors: Floats  # e, centered
    leverage_roots: Floats  # s, or NaN if the rows are weighted
    sums: Floats  # e'e, r'r and ν


class StatisticBounds:
    """Bounds a block's ranking statistics for models that `select_boundable_models` accepts."""

    block_format = DENSE_BLOCKS

    def __init__(
        self,
        settings: Settings,
        null_models: Sequence[FittedNullModel],
        shared_basis: Floats | None,
    ) -> None:
        method_class = settings.screener
        assert issubclass(method_class, QuadraticFormMethod)
        self.method = method_class(null_models[0])
        self.ranks_by_pvalue = isinstance(settings.keep, PValueRule)
        self.null_models = null_models
        self.shared_basis = None
        if shared_basis is not None:
            constant = Basis.create_constant(len(shared_basis))
            self.shared_basis = replace(
                constant, dense_columns=orthonormalize(shared_basis, constant.residualize)
            )

        residuals = [null_model.targets[:, 0] for null_model in null_models]
        self.residual_panels = pack_panels(residuals, np.float32)
        response_terms = zip(*map(_compute_response_terms, null_models), strict=True)
        self.response_terms = _ResponseTerms(*(pack_panels(term, float) for term in response_terms))
        variances = {  # the diagonal of D⁻¹, for each response whose rows are weighted
            index: 1 / model.weights
            for index, null_model in enumerate(null_models)
            for model in null_model.fitted_models
            if model.weights is not None
        }
        self.weighted_indices = np.array(list(variances))
        self.row_variances = np.array(list(variances.values()), np.float32)

    def __call__(self, block: Block) -> Iterator[tuple[slice, Floats]]:
        """Yield slices of the responses, each with its bounds as [column, response]."""
        assert self.method.batch_kernel
        kernel = self.method.batch_kernel(block)
        column_terms, mean_variances = self._compute_column_terms(block, kernel)
        is_constant = compute_column_states(block) == CONSTANT
        panel_step = compute_block_width(block.column_count, MAX_CHUNK_VALUES) // PANEL_WIDTH
        for first_panel in range(0, len(self.residual_panels), panel_step):
            panel_slice = slice(first_panel, first_panel + panel_step)
            residual_panels = self.residual_panels[panel_slice]
            start = first_panel * PANEL_WIDTH
            stop = start + len(residual_panels) * PANEL_WIDTH
            quadratic_forms = allocate_pooled_array((block.column_count, stop - start), np.float32)
            kernel.compute_statistics(residual_panels, quadratic_forms)
            bounds = allocate_pooled_array(quadratic_forms.shape, float)
            bounds.fill(1)
            if mean_variances is not None:
                weighted_slice = slice(*np.searchsorted(self.weighted_indices, [start, stop]))
                offsets = self.weighted_indices[weighted_slice] - start
                bounds[:, offsets] = mean_variances[:, weighted_slice]
            response_terms = _ResponseTerms(*(field[panel_slice] for field in self.response_terms))
            _write_bounds(
                quadratic_forms, column_terms, response_terms, self.ranks_by_pvalue, bounds
            )
            bounds[is_constant] = -np.inf
            yield (
                slice(start, stop),
                np.ascontiguousarray(bounds[:, : len(self.null_models) - start]),
            )

    @np.errstate(all="ignore")
    def _compute_column_terms(
        self, block: Block, kernel: BatchedDistanceKernel | BatchedLinearKernel
    ) -> tuple[_ColumnTerms, Array | None]:
        """Return the columns' terms, and any w'D⁻¹w / w'w as [column, weighted response]."""
        runs = block.get_runs(np.empty((0, block.row_count)))
        sums = self.method.create_kernel(runs).compute_sums()
        sums = sums.take_columns(np.arange(block.column_count))
        norms = np.sqrt(sums.square_trace)
        is_missing = np.zeros((block.column_count, block.row_count), bool)
        if not block.is_complete:
            is_missing = np.isnan(block.to_array().T)
        missing_rows = MissingRows.from_mask(is_missing)
        if self.shared_basis is None:
            eigenvalues = compute_unprojected_eigenvalues(sums) if self.ranks_by_pvalue else norms
            zeros = np.zeros(block.column_count)
            return _ColumnTerms(sums.trace, eigenvalues, zeros, zeros, missing_rows), None

        w = _find_unit_residuals(
            kernel.approximate_leading_eigenvectors(), self.shared_basis, ~is_missing
        )
        eigenvalues = self._compute_sketch_forms(block, w)
        is_established = eigenvalues > MIN_RESIDUAL_FRACTION * sums.trace
        column_terms = _ColumnTerms(
            sums.trace,
            np.where(is_established, eigenvalues, np.nan),
            sums.trace / norms,
            np.maximum(sums.trace / eigenvalues - 1, 0),
            missing_rows,
        )
        if not len(self.weighted_indices):
            return column_terms, None
        return column_terms, np.square(w, dtype=np.float32) @ self.row_variances.T

    def _compute_sketch_forms(self, block: Block, w: Floats) -> Floats:
        """Compute ‖F'w‖² for each column's own entry of the [column, row] `w`."""
        # The entries of `w` are concatenated to one row vector, and each column indexes its own.
        runs = block.get_runs(w.reshape(1, -1))
        column_indices = np.arange(block.scale.size, dtype=np.int32).reshape(-1, 1, LANES)
        offsets = np.minimum(column_indices, block.column_count - 1) * np.int32(block.row_count)
        runs = runs._replace(sum_indices=runs.sum_indices + offsets)
        products = self.method.create_kernel(runs).compute_products(1, []).terms[:, 0]
        return block.flatten_lanes(np.square(products).sum(axis=1))


def _compute_response_terms(null_model: FittedNullModel) -> _ResponseTerms:
    """Compute one response's terms, as vectors."""
    r = null_model.targets[:, 0]
    n = len(r)
    if null_model.basis is None:
        return _ResponseTerms(r, np.zeros(n), np.array([r @ r, r @ r, n - 1]))
    (model,) = null_model.fitted_models
    e = model.errors[:, 0] - model.errors.mean()
    leverage_roots = np.full(n, np.nan)
    if model.weights is None:
        leverage_roots = np.sqrt(np.maximum(model.terms.leverages - 1 / n, 0))
    return _ResponseTerms(e, leverage_roots, np.array([e @ e, r @ r, model.df_resid]))


def _find_unit_residuals(vectors: Floats, basis: Basis, is_observed: Array) -> Floats:
    """Residualize [column, row] `vectors` where `is_observed`, and scale them to unit norm.

    A vector that `basis` spans becomes NaN.
    """
    residuals = residualize_complete_cases(basis, is_observed, vectors[:, None])[0][:, 0]
    squared_norms = np.vecdot(residuals, residuals)
    is_spanned = squared_norms <= MIN_RESIDUAL_FRACTION * np.vecdot(vectors, vectors)
    return np.asarray(residuals / np.sqrt(np.where(is_spanned, np.nan, squared_norms))[:, None])


@compiled
def _write_bounds(
    quadratic_forms: Array,
    column_terms: _ColumnTerms,
    response_terms: _ResponseTerms,
    ranks_by_pvalue: bool,
    bounds: Floats,
) -> None:
    """Write the bound for each Q in `quadratic_forms` to `bounds`. Both are [column, response].

    On entry `bounds` holds w'D⁻¹w / w'w, which is 1 for a response without weights.
    """
    errors, leverage_roots, sums = response_terms
    starts, missing_row_indices = column_terms.missing_rows
    n = errors.shape[1]
    for column_index in range(len(bounds)):
        missing_rows = missing_row_indices[starts[column_index] : starts[column_index + 1]]
        m = n - len(missing_rows)
        inverse_eigenvalue = 1 / column_terms.eigenvalues[column_index]
        trace_ratio = column_terms.traces[column_index] * inverse_eigenvalue
        form_factor = (1 + ROUNDING_ERROR * (n + 64)) * inverse_eigenvalue
        mean_score = column_terms.mean_scores[column_index]
        shift_factor = column_terms.shift_factors[column_index]
        for response_index in range(0, bounds.shape[1], LANES):
            panel = response_index // PANEL_WIDTH
            offset = response_index % PANEL_WIDTH
            scaled_form = (
                load(quadratic_forms, (column_index, response_index)) * form_factor
            )  # Q / λ
            scaled_form += load(sums, (panel, 1, offset)) * (ROUNDING_ERROR * trace_ratio)
            scaled_form *= load(bounds, (column_index, response_index))
            error_squares = load(sums, (panel, 0, offset))
            if m < n:
                missing_sum = missing_squares = scaled_sum = broadcast_scalar(0)
                min_eigenvalue = broadcast_scalar(m / n)  # of C: 1 - h
                for row_index in missing_rows:
                    e = load(errors, (panel, row_index, offset))
                    s = load(leverage_roots, (panel, row_index, offset))
                    missing_sum += e
                    missing_squares += e * e
                    scaled_sum += s * maximum(e, -e)
                    min_eigenvalue -= s * s
                b_squared = missing_sum * missing_sum * (1 / n) + scaled_sum * scaled_sum
                explained_squares = b_squared / min_eigenvalue
                if shift_factor:
                    root = sqrt(scaled_form) + sqrt(explained_squares * shift_factor)
                    scaled_form = root * root
                remainder = error_squares - missing_squares - explained_squares
                is_established = min_eigenvalue > MIN_RESIDUAL_FRACTION
                is_established &= remainder > MIN_RESIDUAL_FRACTION * error_squares
                error_squares = where(is_established, remainder, np.nan)
            df_resid = load(sums, (panel, 2, offset)) - len(missing_rows)
            if ranks_by_pvalue:
                bound = _bound_chi_square(scaled_form, error_squares, df_resid)
            else:
                bound = scaled_form / error_squares
                if mean_score:
                    bound = (
                        maximum(broadcast_scalar(0), bound * df_resid - 1) + mean_score
                    ) / df_resid
                bound *= m / n
            # The comparison is false for NaN.
            store(bounds, (column_index, response_index), where(bound >= 0, bound, np.inf))


@inlined
def _bound_chi_square(scaled_form: Lanes, error_squares: Lanes, df_resid: Lanes) -> Lanes:
    """Bound the quantile of `pvalue_floor` at R² = `scaled_form` / `error_squares`.

    Comparing power series shows that -log(1 - R²) ≤ R² (1 - R² / 2) / (1 - R²).
    """
    numerator = scaled_form * (error_squares - 0.5 * scaled_form)
    denominator = error_squares * (error_squares - scaled_form)
    return where(
        denominator > 0, CHI_SQUARE_MARGIN + (df_resid - 1) * numerator / denominator, np.inf
    )
