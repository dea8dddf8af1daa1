"""The options and kinds of data that a screening method may support."""

from enum import Enum, auto


class Capability(Enum):
    """An option of `screen`, or a kind of data, that not every method supports."""

    TAU = auto()
    MULTIPLE_TAU = auto()
    CLASSES = auto()
    MULTIPLE_RESPONSES = auto()
    EVENT = auto()
    COVARIATES = auto()
    CATEGORICAL_COLUMNS = auto()
    FEATURE_GROUPS = auto()
    ITERATE = auto()
    NOISE_FLOOR = auto()
    PVALUES = auto()
    ADJUSTED_PVALUES = auto()  # p-values given covariates
    MEAN_NULL = auto()  # null="mean": the method tests the conditional mean alone
    CREDIBLE_SETS = auto()  # an FDR cut-off applies to sets of columns, without p-values
    SUBJECTS = auto()
    KINSHIP = auto()
