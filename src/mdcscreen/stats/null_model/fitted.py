"""The fitted null model, and the interface to the covariance of its rows.

The null model explains the response by the covariates alone. Its n-by-k residuals are the targets
that each column of X is scored against. It depends on no column and on no screening method.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.basis import Basis
from mdcscreen.stats.covariance.random_effects import LowRankRandomEffects
from mdcscreen.stats.null_model.response import Response
from mdcscreen.stats.regression.residual_model import ResidualModel

if TYPE_CHECKING:
    from mdcscreen.stats.column_model.model import ColumnModel


class NoteTopic(Enum):
    """The part of a null model that a summary note describes."""

    COVARIATES = auto()
    WEIGHTS = auto()
    SUBJECTS = auto()
    KINSHIP = auto()
    CHROMOSOME_LEFT_OUT = auto()
    SPARSE_KINSHIP = auto()
    COLUMN_MODEL = auto()


class Covariance(ABC):
    """The dependence among the rows of a null model.

    A parameter named `null_model` is the model that holds this covariance, and the member of
    `FittedNullModel` with the same name documents each method. A new subclass also registers its
    score test in `score_tests.factory`.
    """

    # The user's option that selects this covariance, or None for independent rows.
    option_name: ClassVar[Literal["subjects", "kinship"] | None] = None

    @property
    def is_dense(self) -> bool:
        """Whether each target holds an n-by-n matrix."""
        return False

    @property
    def varies_by_chromosome(self) -> bool:
        """Whether each chromosome's columns are tested under a covariance of their own."""
        return False

    @property
    def aggregation_indices(self) -> Indices | None:
        """Each row's index in the working model, if that has one row per subject."""
        return None

    @property
    def sandwich_df(self) -> int | None:
        """The degrees of freedom of an effect's sandwich standard error, if it has one."""
        return None

    @property
    @abstractmethod
    def adjusts_scores(self) -> bool:
        """Whether the dependence changes the scores."""

    def create_random_effects(self) -> LowRankRandomEffects | None:
        """Create the random effects that a regression on the working model's rows needs, if any."""
        return None

    def iterate_chromosome_models(
        self, null_model: FittedNullModel, chromosomes: Array
    ) -> Iterator[tuple[Indices, FittedNullModel]]:
        yield np.arange(len(chromosomes)), null_model

    @abstractmethod
    def get_working_model(self, null_model: FittedNullModel) -> FittedNullModel: ...

    @abstractmethod
    def fit_derived_responses(
        self, null_model: FittedNullModel, responses: Mapping[str, Floats]
    ) -> FittedNullModel: ...

    @abstractmethod
    def compute_min_log_pvalue(self, null_model: FittedNullModel) -> float: ...

    @abstractmethod
    def permute(self, null_model: FittedNullModel, rng: np.random.Generator) -> FittedNullModel: ...

    @abstractmethod
    def sample_half(self, null_model: FittedNullModel, rng: np.random.Generator) -> Indices: ...


@dataclass(frozen=True, eq=False)
class FittedNullModel:
    """A response, fitted on its covariates.

    Attributes
    ----------
    response
        The observed response.
    values
        The first response, or its residual, for methods that use more than its conditional mean.
    targets
        The centered n-by-k residuals whose conditional mean a column may explain.
    covariance
        The dependence among the rows.
    basis
        Orthonormal columns that span the constant and the covariates' terms, or None without
        covariates. `targets` is orthogonal to them.
    fitted_models
        The targets' residual models, in order. Empty if the rows are exchangeable.
    covariates
        The covariates, as they were given.
    notes_by_topic
        Sentences for the summary.
    stratifier
        For a numeric response with covariates, each row's fitted error scale if that varies, or
        else its fitted mean. Rows with similar values have similar error distributions.
    omits_covariates
        Whether the response could not be fitted on the covariates, so that no effect is estimated.
    column_model
        The regression of any column on this design, for counts and for the moderated test.
    """

    response: Response
    values: Floats
    targets: Floats
    covariance: Covariance
    basis: Basis | None = None
    fitted_models: tuple[ResidualModel, ...] = ()
    covariates: Mapping[str, Array] = field(default_factory=dict)
    notes_by_topic: Mapping[NoteTopic, str] = field(default_factory=dict)
    stratifier: Floats | None = None
    omits_covariates: bool = False
    column_model: ColumnModel | None = None

    @property
    def notes(self) -> tuple[str, ...]:
        """The sentences for the summary, in order."""
        return tuple(self.notes_by_topic.values())

    @property
    def has_dependent_rows(self) -> bool:
        """Whether `subjects` or `kinship` relates the rows."""
        return self.covariance.option_name is not None

    @property
    def is_adjusted(self) -> bool:
        """Whether scores, and not only p-values, account for the residuals' covariance."""
        return self.basis is not None or self.covariance.adjusts_scores

    @property
    def has_slope(self) -> bool:
        """Whether a single coefficient describes a column's linear effect."""
        has_one_target = self.targets.shape[1] == len(self.response.names) == 1
        return has_one_target and not (self.response.tau or self.omits_covariates)

    @property
    def working_model(self) -> FittedNullModel:
        """The fit that treats its rows as independent. It may have one row per subject."""
        return self.covariance.get_working_model(self)

    @cached_property
    def residual_models(self) -> tuple[ResidualModel, ...]:
        """`fitted_models`, or else the model of exchangeable rows."""
        if self.fitted_models:
            return self.fitted_models
        target = self.targets[:, 0]
        observed = self.response.observed[:, 0]
        if self.has_slope and is_two_valued(observed):
            probability = np.mean(target > 0)
            effect_scale = 1 / (np.ptp(target) * probability * (1 - probability))
            return (ResidualModel("binomial", self.targets, effect_scale),)
        # Halving prevents overflow in the range of very large values.
        return (ResidualModel("normal", self.targets, np.ptp(observed / 2) / np.ptp(target / 2)),)

    @cached_property
    def min_log_pvalue(self) -> float:
        """The log of the smallest p-value that resampling the independent units can give."""
        return self.covariance.compute_min_log_pvalue(self)

    def iterate_chromosome_models(
        self, chromosomes: Array | None
    ) -> Iterator[tuple[Indices | None, FittedNullModel]]:
        """Yield indices into `chromosomes`, and the model to test the columns at them against.

        The indices are None for all columns. An unknown chromosome gets this model. Any other
        model is fitted when it is yielded, and should be released before long, since it is large.
        """
        if chromosomes is None or not self.covariance.varies_by_chromosome:
            yield None, self
        else:
            yield from self.covariance.iterate_chromosome_models(self, chromosomes)

    def add_note(self, topic: NoteTopic, text: str) -> FittedNullModel:
        """Return a copy with one more sentence for the summary."""
        return replace(self, notes_by_topic={**self.notes_by_topic, topic: text})

    def permute(self, rng: np.random.Generator) -> FittedNullModel:
        """Resample the targets so that they depend on the covariates, but on no column."""
        return self.covariance.permute(self, rng)

    def sample_half(self, rng: np.random.Generator) -> Indices:
        """Draw half of the independent units, and return their row indices in ascending order."""
        return self.covariance.sample_half(self, rng)

    def fit_derived_responses(self, responses: Sequence[Floats]) -> FittedNullModel:
        """Fit numeric `responses`, given on the working model's rows, as this model was fitted.

        Raises `InputError` if a response is constant, or if the covariates explain them all.
        """
        named_responses = {str(index): values for index, values in enumerate(responses)}
        return self.covariance.fit_derived_responses(self, named_responses)


def is_two_valued(values: Floats) -> bool:
    """Return whether `values` has at most two distinct values."""
    return bool(((values == values.min()) | (values == values.max())).all())
