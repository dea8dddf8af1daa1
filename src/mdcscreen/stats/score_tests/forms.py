"""The quadratic form that every score test is based on.

For a column's n-by-n kernel matrix A and the null model's n-by-k residuals r,

    Q = tr(r'Ar) = Σ Aᵢₖ Bᵢₖ,   B = rr'.

The residuals have the covariance σ²P, so the null distribution of Q depends on the eigenvalues of
PA. A `FormBuilder` computes Q and the moments of those eigenvalues for one kind of P. Arrays by
column include the lanes that pad a block's last tile.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mdcscreen.numerics.arrays import UNLIMITED_BLOCK_WIDTH, Floats, Indices
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.runs import compute_linear_sums
from mdcscreen.stats.kernels.base import Kernel, KernelSums
from mdcscreen.stats.kernels.features import LinearKernel
from mdcscreen.stats.null_model.fitted import FittedNullModel
from mdcscreen.stats.score_tests.error_sums import ErrorSums
from mdcscreen.stats.score_tests.projection import CompleteCaseShift, ProjectedKernel, Projection
from mdcscreen.stats.tails.permutation import EigenvalueMoments, compute_min_log_pvalue


@dataclass(frozen=True)
class QuadraticForm:
    """Q for each column of a block, and the sums that its null distribution depends on."""

    block: Block
    kernel: Kernel
    kernel_sums: KernelSums  # of A
    residual_sums: KernelSums  # of B; a single entry applies to all columns
    statistic: Floats  # Q, over `variance_ratios`
    projected: ProjectedKernel | None = None  # None if the rows are exchangeable

    @property
    def entry_count(self) -> int:
        """The number of statistics, without padding."""
        return self.block.column_count

    def compute_min_log_pvalues(self, indices: Indices) -> Floats:
        """Compute the bound that ties put on the permutation p-values of some entries."""
        return compute_min_log_pvalue(self.kernel.runs, indices)

    @property
    def variance_ratios(self) -> Floats:
        """The estimate of σ² on each column's rows, relative to that from `residual_sums`."""
        shift = self.projected and self.projected.shift
        return shift.variance_ratios if shift else np.ones(len(self.statistic))

    def get_spectrum(self, column_indices: Indices) -> EigenvalueMoments:
        """Return the eigenvalue moments of PA for some columns."""
        if self.projected is not None:
            return EigenvalueMoments(*(field[column_indices] for field in self.projected.spectrum))
        kernel_sums = self.kernel_sums.take_columns(column_indices)
        return EigenvalueMoments.from_traces(kernel_sums, kernel_sums.row_count - 1)

    def compute_unadjusted_statistic(self) -> Floats:
        """Map Q to the value with the same z score under exchangeable rows."""
        if self.projected is None:
            return self.statistic
        spectrum = self.projected.spectrum
        error_variance = self.residual_sums.trace / spectrum.df_resid
        projected_square_trace = (
            spectrum.centered_square_sum + spectrum.trace**2 / spectrum.df_resid
        )
        deviation = self.statistic - error_variance * spectrum.trace
        deviation *= np.sqrt(self.kernel_sums.square_trace / projected_square_trace)
        return np.asarray(np.fmax(deviation + error_variance * self.kernel_sums.trace, 0))


@dataclass(frozen=True)
class LinearSums:
    """Sums over each centered column x, in the block's scaled units, for the first target."""

    observed_counts: Floats  # the non-missing rows of the data
    mean: Floats  # in the units of the data
    scale: Floats  # x divided by the centered data
    sum_of_squares: Floats  # x'x
    score: Floats  # x'r
    residual_sum_of_squares: Floats  # x'Px
    score_variance: Floats | None = None  # if it is estimated otherwise than by σ² x'Px


class FormBuilder:
    """Computes quadratic forms in the residuals of a null model.

    Parameters
    ----------
    null_model
        The model whose targets are r.
    error_sums
        The sums over B.
    row_vectors
        The [vector, row] array that a block must sum over its runs before a kernel is built on
        them: the targets, followed by the vectors that describe P.
    projection
        P, if it is D - UU' and the rows are not exchangeable.
    max_block_width
        The largest number of sparse or genotype columns that `compute_form` accepts at once.
    needs_only_runs
        Whether `compute_form` reads nothing from a block except the sums over its runs.
    """

    def __init__(
        self,
        null_model: FittedNullModel,
        error_sums: ErrorSums,
        row_vectors: Floats,
        *,
        projection: Projection | None = None,
        max_block_width: int = UNLIMITED_BLOCK_WIDTH,
        needs_only_runs: bool = False,
    ) -> None:
        self.null_model = null_model
        self.target_count = null_model.targets.shape[1]
        self.error_sums = error_sums
        self.row_vectors = np.ascontiguousarray(row_vectors)
        self.max_block_width = max_block_width
        self.needs_only_runs = needs_only_runs
        self._projection = projection

    def compute_form(self, block: Block, kernel: Kernel) -> QuadraticForm:
        """Compute the form of a `kernel` whose runs hold the sums of `row_vectors`."""
        statistic = kernel.compute_statistic(self.target_count).sum(axis=0)
        return self.compute_form_from_statistic(block, kernel, lambda *_: statistic)

    def compute_form_from_statistic(
        self,
        block: Block,
        kernel: Kernel,
        compute_statistic: Callable[[KernelSums, KernelSums], Floats],
    ) -> QuadraticForm:
        """Compute the form for independent rows, if Q follows from the sums over A and over B."""
        kernel_sums = kernel.compute_sums()
        residual_sums = self.error_sums.compute_sums(block)
        statistic = compute_statistic(kernel_sums, residual_sums)
        projected = None
        if self._projection:
            projected = self._projection.project(
                block, kernel, kernel_sums, self.error_sums.targets
            )
            statistic = _apply_shift(statistic, projected)
        return QuadraticForm(block, kernel, kernel_sums, residual_sums, statistic, projected)

    def create_error_sums(self, permuted_model: FittedNullModel) -> ErrorSums:
        """Prepare a result of `FittedNullModel.permute` for `permute_form`."""
        return ErrorSums(permuted_model)

    def permute_form(self, form: QuadraticForm, error_sums: ErrorSums) -> QuadraticForm:
        """Replace the residuals of `form` by the permuted ones in `error_sums`."""
        kernel = form.kernel.replace_runs(form.block.get_runs(error_sums.targets))
        statistic = kernel.compute_statistic(self.target_count).sum(axis=0)
        if self._projection and form.projected and form.projected.shift:
            row_vectors = np.vstack([error_sums.targets, self._projection.row_vectors])
            kernel = kernel.replace_runs(form.block.get_runs(row_vectors))
            projected = self._projection.project(
                form.block, kernel, form.kernel_sums, error_sums.targets
            )
            statistic = _apply_shift(statistic, projected)
        residual_sums = error_sums.compute_sums(form.block)
        return replace(form, kernel=kernel, residual_sums=residual_sums, statistic=statistic)

    def compute_linear_sums(self, form: QuadraticForm) -> LinearSums:
        """Compute the sums that determine each column's linear effect."""
        scaled_mean, sum_of_squares, score = compute_linear_sums(form.kernel.runs, 1).reshape(3, -1)
        residual_sum_of_squares = sum_of_squares
        if form.projected is not None:
            residual_sum_of_squares, shift = self._project_linear_term(form)
            score = score + shift.linear_score if shift else score
        scale = form.block.scale.ravel()
        return LinearSums(
            observed_counts=form.kernel_sums.row_count,
            mean=scaled_mean / scale,
            scale=scale,
            sum_of_squares=sum_of_squares,
            score=score,
            residual_sum_of_squares=residual_sum_of_squares,
        )

    def _project_linear_term(self, form: QuadraticForm) -> tuple[Floats, CompleteCaseShift | None]:
        """Return x'Px and the shift of x'r, from the linear kernel unless the sketch spans x."""
        assert form.projected
        if form.projected.linear_form is not None:
            return form.projected.linear_form, form.projected.shift
        kernel = LinearKernel(form.kernel.runs)
        return self._project_linear_term(self.compute_form(form.block, kernel))


def _apply_shift(statistic: Floats, projected: ProjectedKernel) -> Floats:
    shift = projected.shift
    return (statistic + shift.statistic) / shift.variance_ratios if shift else statistic


def create_independent_builder(null_model: FittedNullModel) -> FormBuilder:
    """Create the form builder for independent rows, with or without covariates."""
    error_sums = ErrorSums(null_model)
    if not null_model.fitted_models:
        return FormBuilder(null_model, error_sums, error_sums.targets, needs_only_runs=True)
    projection = Projection(null_model)
    return FormBuilder(
        null_model,
        error_sums,
        np.vstack([error_sums.targets, projection.row_vectors]),
        projection=projection,
        max_block_width=min(products.max_block_width for products in projection.term_products),
        needs_only_runs=not any(products.aggregator for products in projection.term_products),
    )
