"""Screening as a step of a scikit-learn pipeline."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from mdcscreen.api.screening import screen
from mdcscreen.data.alignment import align_by_position
from mdcscreen.data.arguments import get_referenced_names
from mdcscreen.data.frames import is_frame
from mdcscreen.errors import InputError, import_optional_dependency
from mdcscreen.numerics.arrays import MIN_ROW_COUNT, Array, Floats
from mdcscreen.stats.cutoffs import Keep

if not TYPE_CHECKING:
    import_optional_dependency("sklearn", "sklearn")

from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

__all__ = ["ClassificationScreener", "RegressionScreener", "mdc_classif", "mdc_regression"]


class _BaseSelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Adapts `screen` to scikit-learn. A subclass's parameters are options of `screen`."""

    def _fit(self, X: Any, y: Any, **arguments: Any) -> Self:
        """Screen X. `arguments` are the options of `screen` that are not estimator parameters."""
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        # A frame is passed on unconverted, with any text columns. `screen` validates the values.
        X = validate_data(
            self,
            X,
            skip_check_array=is_frame(X),
            accept_sparse=True,
            ensure_all_finite=False,
            ensure_min_samples=MIN_ROW_COUNT,
        )
        arguments["y"] = y
        # `screen` would remove a named column, which would shift the indices of `support_`.
        if any(get_referenced_names(argument, X.shape[0]) for argument in arguments.values()):
            raise InputError(
                "a selector takes `y`, `event`, `covariates` and `subjects` as values, not as names"
            )
        arguments = {role: align_by_position(value, X) for role, value in arguments.items()}
        options = self.get_params(deep=False)
        rng = options.pop("random_state")
        if isinstance(rng, np.random.RandomState):
            rng = rng.randint(2**31)
        if options["n_jobs"] is None:
            options["n_jobs"] = 1
        result = screen(X, rng=rng, progress=False, **options, **arguments)

        self.support_ = np.full(self.n_features_in_, False)
        if result.reading.groups is None:
            self.support_[result.selected] = True
        else:
            members = list(result.reading.groups.values())
            for group_index in result.selected:
                self.support_[members[group_index]] = True
        self.result_ = result
        self.scores_ = result.scores
        self.pvalues_ = result.pvalues
        return self

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class RegressionScreener(_BaseSelector):
    """Keep the columns most associated with a numeric or censored response.

    The parameters are those of `mdcscreen.screen`, but the seed is `random_state` and
    `n_jobs=None` is one thread.

    Parameters
    ----------
    keep, method, tau, pvalues, null, feature_groups, iterate
        As for `mdcscreen.screen`.
    kinship
        True to estimate kinship from the training rows, and screen in a mixed model.
    counts
        True to screen counts as `mdcscreen.screen` does, with size factors from the training rows.
        `transform` returns the selected columns unscaled.
    random_state
        The seed, for the permutations of `NoiseFloor` and for credible sets.
    n_jobs
        Threads. None is one, -1 is every core, and -2 all but one.

    Attributes
    ----------
    scores_, pvalues_
        One for each column, or for each of `feature_groups`. `pvalues_` may be None.
    support_
        The mask of the columns that are kept.
    result_
        The whole `Result`.

    See Also
    --------
    ClassificationScreener : The same for class labels.
    mdc_regression : A score function for scikit-learn's own selectors.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(100, 500))
    >>> RegressionScreener(keep=1).fit(X, X[:, 9] ** 2).get_feature_names_out()
    array(['x9'], dtype=object)
    """

    def __init__(
        self,
        keep: Keep = None,
        *,
        method: str = "mdc",
        tau: float | Sequence[float] | None = None,
        pvalues: bool = False,
        null: Literal["mean", "independence"] | None = None,
        feature_groups: Any = None,
        iterate: bool = False,
        kinship: bool | None = None,
        counts: bool | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.keep = keep
        self.method = method
        self.tau = tau
        self.pvalues = pvalues
        self.null = null
        self.feature_groups = feature_groups
        self.iterate = iterate
        self.kinship = kinship
        self.counts = counts
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self, X: Any, y: Any, event: Any = None, covariates: Any = None, subjects: Any = None
    ) -> Self:
        """Screen X. The other arguments are paired with its rows by position."""
        return self._fit(X, y, event=event, covariates=covariates, subjects=subjects)


class ClassificationScreener(_BaseSelector):
    """Keep the columns most associated with class labels. Otherwise as `RegressionScreener`.

    Parameters
    ----------
    keep, method, pvalues, null, feature_groups, iterate, kinship, counts, random_state, n_jobs
        As for `RegressionScreener`.
    reference
        For two classes, the one that the effects in `result_` are relative to.

    See Also
    --------
    RegressionScreener : The same for numbers. It lists the attributes of both.
    mdc_classif : A score function for scikit-learn's own selectors.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(100, 500))
    >>> ClassificationScreener(keep=1).fit(X, abs(X[:, 9]) > 0.7).get_feature_names_out()
    array(['x9'], dtype=object)
    """

    def __init__(
        self,
        keep: Keep = None,
        *,
        method: str = "mdc",
        pvalues: bool = False,
        null: Literal["mean", "independence"] | None = None,
        reference: str | float | None = None,
        feature_groups: Any = None,
        iterate: bool = False,
        kinship: bool | None = None,
        counts: bool | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.keep = keep
        self.method = method
        self.pvalues = pvalues
        self.null = null
        self.reference = reference
        self.feature_groups = feature_groups
        self.iterate = iterate
        self.kinship = kinship
        self.counts = counts
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, covariates: Any = None, subjects: Any = None) -> Self:
        """Screen X. The other arguments are paired with its rows by position."""
        return self._fit(X, y, classes=True, covariates=covariates, subjects=subjects)


def mdc_regression(X: Any, y: Any) -> tuple[Floats, Floats]:
    """Return MDC-SIS scores and p-values, as `SelectKBest` and `SelectFdr` expect them.

    Parameters
    ----------
    X
        One row per sample. It may be sparse, or have missing values.
    y
        Numbers, paired with the rows by position.

    Returns
    -------
    scores : ndarray
        MDC² = MDD² / (var(y) dVar(x)) for each column x, from 0 to 1.
    pvalues : ndarray
        Of the hypothesis that the column and y are independent.

    See Also
    --------
    RegressionScreener : A selector with the options of `mdcscreen.screen`.
    mdc_classif : The same for class labels.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.feature_selection import SelectKBest
    >>> X = np.random.default_rng(0).normal(size=(100, 500))
    >>> SelectKBest(mdc_regression, k=1).fit(X, X[:, 9] ** 2).get_support(indices=True)
    array([9])
    """
    return _compute_scores_and_pvalues(X, y, classes=False)


def mdc_classif(X: Any, y: Any) -> tuple[Floats, Floats]:
    """Return MDC-SIS scores and p-values for class labels.

    Parameters
    ----------
    X
        One row per sample. It may be sparse, or have missing values.
    y
        Class labels, paired with the rows by position.

    Returns
    -------
    scores : ndarray
        Each column's MDC² with the one-hot labels as the response, from 0 to 1.
    pvalues : ndarray
        Of the hypothesis that the column and the class are independent.

    See Also
    --------
    ClassificationScreener : A selector with the options of `mdcscreen.screen`.
    mdc_regression : The same for numbers.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(100, 500))
    >>> scores, pvalues = mdc_classif(X, abs(X[:, 9]) > 0.7)
    >>> int(pvalues.argmin())
    9
    """
    return _compute_scores_and_pvalues(X, y, classes=True)


def _compute_scores_and_pvalues(X: Any, y: Any, classes: bool) -> tuple[Floats, Floats]:
    # A score function has no options with which a caller could resolve an ambiguous table.
    result = screen(
        X,
        align_by_position(y, X),
        classes=classes,
        pvalues=True,
        counts=False,
        n_jobs=1,
        progress=False,
    )
    return np.array(result.scores), np.array(result.pvalues)
