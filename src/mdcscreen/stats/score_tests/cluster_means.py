"""The test of subject means, for a response or a column that is constant within subjects.

The features F of a column's kernel are averaged within each subject. The means form a new kernel
with one row per subject, which a test for independent rows accepts.
"""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.runs import compute_linear_sums
from mdcscreen.numerics.simd.lanes import LANES
from mdcscreen.stats.kernels.base import Kernel
from mdcscreen.stats.kernels.cluster_sums import ClusterAggregator
from mdcscreen.stats.kernels.features import FeatureKernel
from mdcscreen.stats.kernels.sketch import Sketch
from mdcscreen.stats.null_model.fitted import FittedNullModel
from mdcscreen.stats.score_tests.base import ScoreTest
from mdcscreen.stats.score_tests.cluster_sizes import ClusterSizeModel
from mdcscreen.stats.score_tests.error_sums import ErrorSums
from mdcscreen.stats.score_tests.forms import FormBuilder, LinearSums, QuadraticForm

# Means are rounded to this many bits below the features' root mean square. That removes the error
# of float64 summation, so subjects whose rows hold the same values stay tied.
_MEAN_PRECISION_BITS = 32


@dataclass(frozen=True, kw_only=True)
class _ClusterMeansForm(QuadraticForm):
    """A form with one row per subject, and the block and kernel of the data's rows."""

    row_block: Block
    row_kernel: Kernel


class ClusterMeansFormBuilder(FormBuilder):
    """Averages features by `subjects`, for a `subject_builder` whose rows are the subjects."""

    def __init__(self, subjects: Indices, subject_builder: FormBuilder) -> None:
        self._subject_builder = subject_builder
        self._aggregator = ClusterAggregator(subjects, np.ones((1, len(subjects))))
        self._size_model = ClusterSizeModel(np.bincount(subjects), subject_builder.null_model)
        super().__init__(
            subject_builder.null_model,
            subject_builder.error_sums,
            np.zeros((1, len(subjects))),  # runs need at least one row vector
            max_block_width=self._aggregator.max_block_width,
        )

    def compute_form(self, block: Block, kernel: Kernel) -> QuadraticForm:
        sketch = kernel.compute_sketch()
        (sums,), (sizes,), sum_of_squares = self._aggregator.sum_features(
            block, kernel.runs, sketch, np.arange(block.column_count)
        )
        _, exponents = np.frexp(np.sqrt(sum_of_squares / block.row_count))
        resolution = 2.0 ** (exponents - _MEAN_PRECISION_BITS)[:, None, None]
        means = np.rint(sums / np.maximum(sizes, 1)[:, :, None] / resolution) * resolution

        sort_keys = np.where(sizes > 0, _compute_sort_keys(means, sketch), np.nan)
        subject_block = Block.from_array(sort_keys.T)
        runs = subject_block.get_runs(self._subject_builder.row_vectors)
        padded_count = subject_block.observed_counts.size
        column_indices = np.minimum(np.arange(padded_count), block.column_count - 1)
        features = means[column_indices.reshape(-1, 1, LANES), runs.sum_indices]
        subject_kernel = FeatureKernel(runs, features.transpose(0, 1, 3, 2))
        form = self._subject_builder.compute_form(subject_block, subject_kernel)
        inflation = self._size_model.compute_inflation(means, sizes, sum_of_squares)
        return _ClusterMeansForm(
            block=subject_block,
            kernel=subject_kernel,
            kernel_sums=form.kernel_sums,
            residual_sums=form.residual_sums,
            statistic=form.statistic / inflation[column_indices],
            projected=form.projected,
            row_block=block,
            row_kernel=kernel,
        )

    def create_error_sums(self, permuted_model: FittedNullModel) -> ErrorSums:
        return self._subject_builder.create_error_sums(permuted_model.working_model)

    def compute_linear_sums(self, form: QuadraticForm) -> LinearSums:
        form = cast("_ClusterMeansForm", form)
        subject_sums = self._subject_builder.compute_linear_sums(form)
        row_scale = form.row_block.scale.ravel()
        return replace(
            subject_sums,
            observed_counts=form.row_block.observed_counts.ravel(),
            mean=compute_linear_sums(form.row_kernel.runs, 1)[0].ravel() / row_scale,
            scale=subject_sums.scale * row_scale,
        )


class ClusterMeansTest(ScoreTest):
    """Applies `subject_test`, whose null model has one row per subject, to the subject means."""

    def __init__(self, subjects: Indices, subject_test: ScoreTest) -> None:
        form_builder = ClusterMeansFormBuilder(subjects, subject_test.form_builder)
        super().__init__(form_builder, subject_test.log_pvalue_refinement_threshold)
        self._subject_test = subject_test

    def compute_first_stage_log_pvalues(self, form: QuadraticForm) -> Floats:
        return self._subject_test.compute_first_stage_log_pvalues(form)

    def refine_log_pvalues(self, form: QuadraticForm, log_pvalues: Floats) -> Floats:
        return self._subject_test.refine_log_pvalues(form, log_pvalues)


def _compute_sort_keys(means: Floats, sketch: Sketch) -> Floats:
    """Reduce [column, subject, feature] means to the mean of the column itself.

    A categorical column has no such mean. Irrational coefficients keep its levels distinct.
    """
    column_count, _, feature_count = means.shape
    coefficients = np.sqrt(np.arange(2.0, 2 + feature_count))[None]
    if sketch.linear_coefficients is not None:
        tile_indices, lanes = np.divmod(np.arange(column_count), LANES)
        coefficients = sketch.linear_coefficients[tile_indices, :, lanes]
    return np.asarray((means * coefficients[:, None]).sum(axis=2))
