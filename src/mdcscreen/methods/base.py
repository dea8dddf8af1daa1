"""The base classes of screening methods.

Most scores are normalized quadratic forms Q = Σᵢₖ Aᵢₖ Bᵢₖ, where the n-by-n kernel A measures the
similarity of two rows in a column and B measures it in the response. For a method that tests the
conditional mean, B = rr' with r the residuals of the null model, so Q = r'Ar.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from mdcscreen.methods.capabilities import Capability
from mdcscreen.methods.scorers.base import GroupScorer, Scorer
from mdcscreen.methods.scorers.numeric import NumericScorer, ProjectedKernelScorer
from mdcscreen.methods.settings import Settings
from mdcscreen.numerics.arrays import Array, Floats
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.moments import compute_covariance_norm
from mdcscreen.numerics.runs import Runs
from mdcscreen.stats.kernels.base import Kernel, KernelSums
from mdcscreen.stats.kernels.batched import BatchedDistanceKernel, BatchedLinearKernel
from mdcscreen.stats.kernels.categorical import CategoricalKernel
from mdcscreen.stats.null_model.fitted import FittedNullModel


class Screener:
    """What `method` names: a `SinglePassScreener` or a multi-pass search."""

    title: ClassVar[str]
    quantile_title: ClassVar[str]  # the title with `tau`, if that is supported
    iterated_title: ClassVar[str] = "Iterated {}"
    summary: ClassVar[str]  # one sentence for the report on what the score measures
    citation: ClassVar[str] = ""  # the method's source, as a key of `references.REFERENCES`
    details: ClassVar[str] = ""  # further sentences for the Methods paragraph
    capabilities: ClassVar[frozenset[Capability]]
    requires_tau: ClassVar[bool] = False
    score_is_log_pvalue: ClassVar[bool] = False  # if so, the score is -log10 p
    pools_variances: ClassVar[bool] = False  # if so, it needs a `ColumnModel` with a fitted prior
    needs_log_counts: ClassVar[bool] = False  # if so, single cells are scaled or summed like bulk
    # A score that has the same meaning on any data, and its label. Plots mark it in place of a
    # simulated noise level.
    reference_score: ClassVar[tuple[float, str] | None] = None
    # Applies the kernel to many responses at once, so that `screen_each` can prefilter pairs.
    batch_kernel: ClassVar[type[BatchedDistanceKernel | BatchedLinearKernel] | None] = None


class SinglePassScreener(Screener, ABC):
    """A method that scores each column independently of the other columns."""

    @classmethod
    @abstractmethod
    def create_scorer(
        cls,
        settings: Settings,
        null_model: FittedNullModel,
        permuted_models: Sequence[FittedNullModel],
    ) -> Scorer:
        """Create the scorer of blocks of columns.

        Parameters
        ----------
        settings
            The validated options. They use only the method's `capabilities`.
        null_model
            The response, fitted to everything but the columns.
        permuted_models
            Permutations of `null_model`. The scorer reports the maximum score under each.
        """

    @classmethod
    def create_group_scorer(
        cls,
        settings: Settings,
        null_model: FittedNullModel,
        permuted_models: Sequence[FittedNullModel],
    ) -> GroupScorer:
        """Do as `create_scorer` does for groups. `Capability.FEATURE_GROUPS` requires this."""
        raise NotImplementedError


class Method(SinglePassScreener):
    """A method defined by `score_block`. An instance belongs to one null model, and is picklable.

    With covariates, `score_block` receives the columns' residuals.
    """

    accepts_compact_blocks: ClassVar[bool] = False  # if so, sparse and packed blocks stay so
    has_fast_path: ClassVar[bool] = False  # if so, `score_leading_columns` is implemented

    @abstractmethod
    def __init__(self, null_model: FittedNullModel) -> None:
        """Precompute everything that depends on `null_model` alone."""

    @classmethod
    def create_scorer(
        cls,
        settings: Settings,
        null_model: FittedNullModel,
        permuted_models: Sequence[FittedNullModel],
    ) -> Scorer:
        return NumericScorer(cls(null_model), settings, null_model, permuted_models)

    @abstractmethod
    def score_block(self, block: Block) -> Floats:
        """Return the scores as [tile, lane], each computed on its column's non-missing rows.

        The scorer multiplies each score by the fraction of non-missing rows. It sets the score to 0
        if the column is constant or has fewer than `MIN_ROW_COUNT` such rows.
        """

    def score_leading_columns(self, columns: Array, ranges: Floats | None = None) -> Floats:
        """Score the first columns of a float matrix without copying it into blocks.

        Scoring stops before the first column that needs `score_block`, such as one with a value
        that is not finite, so the result may be shorter than the matrix is wide. A constant column
        gets NaN, and any other exactly the score of `score_block`.

        `ranges`, from `allocate_ranges`, receives each scored column's minimum and maximum.
        """
        raise NotImplementedError


class QuadraticFormMethod(Method):
    """A method whose score is Q / `compute_normalizer`. P-values follow from the kernels."""

    @abstractmethod
    def create_kernel(self, runs: Runs) -> Kernel:
        """Create the kernel A of each column in `runs`."""

    def compute_response_sums(self, block: Block) -> KernelSums | None:
        """Compute the sums of B on each column's non-missing rows, or return None if B = rr'."""
        return None

    def compute_normalizer(self, kernel_sums: KernelSums, response_sums: KernelSums) -> Floats:
        """Compute Q / score from the sums of A and of B. The default is ‖A‖ ‖B‖ (Frobenius)."""
        return np.sqrt(kernel_sums.square_trace * response_sums.square_trace)


class MeanMethod(QuadraticFormMethod):
    """A method with Q = r'Ar. A subclass needs only `create_kernel`.

    It supports every kind of response and column, and covariates are projected out of its kernel.
    """

    capabilities = frozenset(Capability) - {Capability.CREDIBLE_SETS}
    accepts_compact_blocks = True
    group_metric: ClassVar[str] = "euclidean"  # the distance between two rows of a group's columns

    def __init__(self, null_model: FittedNullModel) -> None:
        self.targets = np.ascontiguousarray(null_model.targets.T)
        self.variance = compute_covariance_norm(self.targets)

    @classmethod
    def create_scorer(
        cls,
        settings: Settings,
        null_model: FittedNullModel,
        permuted_models: Sequence[FittedNullModel],
    ) -> Scorer:
        if null_model.is_adjusted:
            return ProjectedKernelScorer(cls(null_model), settings, null_model, permuted_models)
        return super().create_scorer(settings, null_model, permuted_models)

    @classmethod
    def create_group_scorer(
        cls,
        settings: Settings,
        null_model: FittedNullModel,
        permuted_models: Sequence[FittedNullModel],
    ) -> GroupScorer:
        from mdcscreen.methods.scorers.composite import CompositeScorer

        return CompositeScorer(cls(null_model), settings, null_model, permuted_models).score_groups

    def score_block(self, block: Block) -> Floats:
        """Return Q / (‖A‖ ‖B‖). A subclass may compute the same value faster."""
        kernel = self.create_kernel(block.get_runs(self.targets))
        moments = block.compute_target_moments(self.targets, self.variance)
        statistic = kernel.compute_statistic(len(self.targets)).sum(axis=0)
        kernel_norm = np.sqrt(kernel.compute_sums().square_trace)
        response_norm = block.observed_counts * moments.variance
        return np.asarray((statistic / kernel_norm).reshape(response_norm.shape) / response_norm)

    def create_categorical_kernel(self, runs: Runs) -> Kernel:
        """Create the kernel A of categorical columns."""
        return CategoricalKernel(runs)
