"""The facts about an analysis that its Methods paragraph depends on, for either type of result."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING

from mdcscreen.methods.settings import Settings
from mdcscreen.results.input_summary import InputSummary
from mdcscreen.stats.effects.estimates import get_event_outcome
from mdcscreen.stats.null_model.fitted import FittedNullModel, NoteTopic
from mdcscreen.stats.null_model.response import Response
from mdcscreen.stats.null_model.subjects import SubjectCovariance

if TYPE_CHECKING:
    from mdcscreen.results.pairs import EachResult
    from mdcscreen.results.result import Result


class ResponseModel(Enum):
    """The regression of the response whose residuals are the target."""

    LEAST_SQUARES = auto()
    LOGISTIC = auto()
    COX = auto()
    QUANTILE = auto()


class RowModel(Enum):
    """The dependence among rows."""

    INDEPENDENT = auto()
    SUBJECT_MEANS = auto()
    RANDOM_INTERCEPT = auto()
    SUBJECTS_BY_RESPONSE = auto()  # each response gets one of the previous two
    KINSHIP = auto()


@dataclass(frozen=True)
class Analysis:
    """What was screened, and under which models.

    Attributes
    ----------
    test_count
        The number of columns, groups or pairs that were scored.
    unit
        Which of those three they are, in the singular.
    notes_by_topic
        The fitted null model's notes, or those that all responses share.
    """

    settings: Settings
    reading: InputSummary
    response_model: ResponseModel
    row_model: RowModel
    row_count: int
    subject_count: int | None
    test_count: int
    unit: str
    notes_by_topic: Mapping[NoteTopic, str]
    has_several_targets: bool

    @classmethod
    def from_result(cls, result: Result) -> Analysis:
        """Collect the facts about a call of `screen`."""
        return cls(
            settings=result.settings,
            reading=result.reading,
            response_model=_get_response_model(result.response),
            row_model=_get_row_model(result.null_model),
            row_count=result.n,
            subject_count=_count_subjects(result.null_model),
            test_count=result.fdr_test_count,
            unit="group" if result.reading.grouped else "column",
            notes_by_topic=result.null_model.notes_by_topic,
            has_several_targets=result.null_model.targets.shape[1] > 1,
        )

    @classmethod
    def from_pairs(cls, result: EachResult) -> Analysis:
        """Collect the facts about a call of `screen_each`."""
        response_model = (
            ResponseModel.QUANTILE if result.settings.tau else ResponseModel.LEAST_SQUARES
        )
        row_model = RowModel.SUBJECTS_BY_RESPONSE if result.subject_count else RowModel.INDEPENDENT
        has_kinship = result.reading.arguments.get("kinship", "False") != "False"
        return cls(
            settings=result.settings,
            reading=result.reading,
            response_model=ResponseModel.LOGISTIC if result.class_variable else response_model,
            row_model=RowModel.KINSHIP if has_kinship else row_model,
            row_count=result.n,
            subject_count=result.subject_count,
            test_count=result.tests,
            unit="pair",
            notes_by_topic=result.common_notes,
            has_several_targets=len(result.settings.tau) > 1,
        )

    @property
    def estimates_kinship(self) -> bool:
        """Whether the kinship matrix was estimated from X, and not given."""
        return self.reading.arguments.get("kinship") == "True"


def _get_response_model(response: Response) -> ResponseModel:
    if response.event is not None:
        return ResponseModel.COX
    if response.tau:
        return ResponseModel.QUANTILE
    if response.labels or get_event_outcome(response):
        return ResponseModel.LOGISTIC
    return ResponseModel.LEAST_SQUARES


def _count_subjects(null_model: FittedNullModel) -> int | None:
    covariance = null_model.covariance
    return int(covariance.subjects.max()) + 1 if isinstance(covariance, SubjectCovariance) else None


def _get_row_model(null_model: FittedNullModel) -> RowModel:
    covariance = null_model.covariance
    if covariance.option_name is None:
        return RowModel.INDEPENDENT
    if covariance.option_name == "kinship":
        return RowModel.KINSHIP
    is_aggregated = covariance.aggregation_indices is not None
    return RowModel.SUBJECT_MEANS if is_aggregated else RowModel.RANDOM_INTERCEPT
