"""Sums over B = ee', for the n-by-k errors e centered on each column's non-missing rows."""

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.moments import compute_covariance_norm
from mdcscreen.numerics.runs import Runs
from mdcscreen.numerics.simd.lanes import LANES
from mdcscreen.stats.kernels.base import KernelSums
from mdcscreen.stats.kernels.features import FeatureKernel
from mdcscreen.stats.kernels.linear_groups import compute_linear_kernel_sums
from mdcscreen.stats.null_model.fitted import FittedNullModel

# The sums that p-values need take time proportional to k³. With more targets than this, only the
# two sums that scores need are computed.
MAX_TARGETS = 100
# Errors whose centered sum of squares is below this fraction of the raw one are constant.
_MIN_RELATIVE_VARIANCE = 1e-12
_MAX_POWER = 6


class ErrorSums:
    """The sums over B for a null model.

    Attributes
    ----------
    targets
        The null model's targets, as [target, row].
    complete_sums
        The sums for a column without missing values.
    """

    def __init__(self, null_model: FittedNullModel) -> None:
        self.targets = np.ascontiguousarray(null_model.targets.T)
        self._errors = self.targets
        if any(model.error_scale is not None for model in null_model.fitted_models):
            self._errors = np.vstack([model.errors.T for model in null_model.fitted_models])
        target_count, row_count = self._errors.shape
        if target_count == 1:
            power_sums = self._compute_powers().sum(axis=1, keepdims=True)
            self.complete_sums = center_power_sums(power_sums, np.full(1, float(row_count)))
        elif target_count > MAX_TARGETS:
            complete_column = Block.from_array(np.zeros((row_count, 1)))
            self.complete_sums = self._compute_traces(complete_column).take_columns(np.arange(1))
        else:
            centered_errors = self._errors - self._errors.mean(axis=1, keepdims=True)
            self.complete_sums = KernelSums.from_array(
                compute_linear_kernel_sums(centered_errors.T)
            )

    def compute_sums(self, block: Block) -> KernelSums:
        """Compute the sums for each column, or return one entry for all if no value is missing."""
        if block.is_complete:
            return self.complete_sums
        if len(self._errors) == 1:
            power_sums = block.sum_observed_rows(self._compute_powers()).reshape(_MAX_POWER, -1)
            sums = center_power_sums(power_sums, block.observed_counts.ravel())
        elif len(self._errors) > MAX_TARGETS:
            sums = self._compute_traces(block)
        else:
            sums = self._compute_multivariate_sums(block)
        # A complete column's result must not depend on the rest of its block, even by rounding.
        is_complete = sums.row_count == block.row_count
        return KernelSums.from_array(np.where(is_complete, self.complete_sums, sums))

    def _compute_powers(self) -> Floats:
        return np.cumprod(np.repeat(self._errors, _MAX_POWER, axis=0), axis=0, dtype=np.float64)

    def _compute_traces(self, block: Block) -> KernelSums:
        """Compute tr B and tr B² only. The other sums are NaN."""
        moments = block.compute_target_moments(self._errors, compute_covariance_norm(self._errors))
        observed_counts = block.observed_counts.ravel()
        squared_norms = np.square(self._errors).sum(axis=0, keepdims=True)
        sum_of_squares = block.sum_observed_rows(squared_norms).ravel()
        unknown = KernelSums.from_array(
            np.full((len(KernelSums._fields), block.scale.size), np.nan)
        )
        return unknown._replace(
            trace=sum_of_squares - observed_counts * np.square(moments.means).sum(axis=1).ravel(),
            square_trace=(observed_counts * moments.variance.ravel()) ** 2,
            row_count=observed_counts,
        )

    def _compute_multivariate_sums(self, block: Block) -> KernelSums:
        """Treat the errors as a kernel's features, on runs of size 1 or, if missing, of size 0."""
        run_sizes_by_tile = 1.0 * ~np.isnan(block.to_dense().tiles.values)
        features = np.repeat(self._errors.T[None, :, :, None], LANES, axis=3)
        sums_by_tile = []
        for run_sizes in run_sizes_by_tile[:, None]:
            runs = Runs.from_levels(run_sizes, run_sizes, run_sizes[None])
            sums_by_tile.append(np.array(FeatureKernel(runs, features).compute_sums()))
        return KernelSums.from_array(np.hstack(sums_by_tile))


def center_power_sums(power_sums: Floats, row_count: Floats) -> KernelSums:
    """Compute one target's sums from sⱼ = Σ eʲ for j = 1, ..., 6.

    With c = -s₁ / n, the binomial theorem gives the centered sums mⱼ = Σ (e + c)ʲ.
    """
    s1, s2, s3, s4, s5, s6 = power_sums
    with np.errstate(all="ignore"):
        c = -s1 / row_count
    m2 = s2 + c * s1
    m2 = np.where(m2 > _MIN_RELATIVE_VARIANCE * s2, m2, np.nan)
    m3 = s3 + c * (3 * s2 + 2 * c * s1)
    m4 = s4 + c * (4 * s3 + c * (6 * s2 + 3 * c * s1))
    m6 = s6 + c * (6 * s5 + c * (15 * s4 + c * (20 * s3 + c * (15 * s2 + 5 * c * s1))))
    return KernelSums.from_central_power_sums((m2, m3, m4, m6), row_count)
