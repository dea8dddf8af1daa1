"""`screen_each`: a separate selection for each of many responses, or for each class."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from mdcscreen.api.counts import apply_counts
from mdcscreen.api.each_inputs import (
    create_class_indicators,
    create_response_table,
    validate_each_inputs,
)
from mdcscreen.api.input_rules import resolve_each_inputs
from mdcscreen.api.options import check_each_options, check_settings
from mdcscreen.data.dataset import Dataset
from mdcscreen.data.inputs import Inputs
from mdcscreen.data.reference import find_reference_index
from mdcscreen.data.sources.memory import ArraySource
from mdcscreen.engine.each.responses import ResponseSet
from mdcscreen.engine.each.screening import screen_pairs
from mdcscreen.engine.executor import Executor
from mdcscreen.engine.sentinels import check_no_sentinels
from mdcscreen.errors import InputError
from mdcscreen.methods.settings import Settings
from mdcscreen.numerics.arrays import Seed
from mdcscreen.results.pairs import EachResult
from mdcscreen.stats.cutoffs import CutoffRule
from mdcscreen.stats.null_model.covariates import CachedCovariates


def screen_each(
    X: Any,
    Y: Any,
    *,
    method: str = "mdc",
    tau: float | Sequence[float] | None = None,
    keep: int | CutoffRule | None = None,
    pvalues: bool = False,
    null: Literal["mean", "independence"] | None = None,
    classes: bool = False,
    reference: str | float | None = None,
    event: None = None,
    covariates: Any = None,
    subjects: Any = None,
    kinship: Any = None,
    feature_groups: None = None,
    counts: bool | None = None,
    iterate: bool = False,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> EachResult:
    """Screen each response in Y separately, or every class against the rest.

    Each pair of a response and a column gets the score and the p-value that `screen` gives it on
    that response alone. Memory is proportional to the number of selected pairs.

    Parameters
    ----------
    X
        As for `screen`.
    Y
        Anything that X may be, or the names of variables. If it is X, a column is not paired with
        itself. One variable of class labels gives markers: the columns that are higher in each
        class come first, with p-values, and with their means inside and outside it.
    keep
        A count for each response, `Threshold(t)`, `PValue(alpha)`, or `FDR(q)` over all pairs.
        The default is
        ⌊n / log n⌋ for each response.
    pvalues
        Give each selected pair a p-value. `FDR` implies this, and adds q-values.
    reference
        For one variable of class labels, the class with which each other class is compared, on the
        rows of those two alone. By default each class is compared with all the rest.
    method, tau, null, classes, covariates, subjects, kinship, counts, rng, n_jobs, progress
        As for `screen`. The method may not be "adaptive". `counts` applies to Y only if it is X.
    event, feature_groups, iterate
        These options of `screen` are refused.

    Returns
    -------
    EachResult
        The selected pairs.

    Raises
    ------
    InputError
        If the data cannot be screened, or an option is not supported.

    See Also
    --------
    screen : One score for each column, pooled over several responses or classes.

    Examples
    --------
    >>> import numpy as np, mdcscreen as ms
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 1000))
    >>> Y = np.column_stack([X[:, 3], X[:, 8] ** 2]) + rng.normal(size=(200, 2)) / 2
    >>> ms.screen_each(X, Y, keep=ms.FDR(0.01)).selected_names
    {'y0': ['x3'], 'y1': ['x8']}
    """
    settings = check_settings(method, tau, keep, pvalues, null, classes, False, rng)
    check_each_options(settings, event=event, feature_groups=feature_groups, iterate=iterate)
    inputs, table = validate_each_inputs(
        X, Y, covariates=covariates, subjects=subjects, kinship=kinship
    )
    executor = Executor(n_jobs, progress, inputs.data.client)
    are_columns = table is inputs.data
    if not are_columns and not inputs.responses and not inputs.data.allows_sentinels:
        check_no_sentinels(table, executor)
    inputs = apply_counts(inputs, settings, counts, executor, table)
    check_no_sentinels(inputs.data, executor)
    if are_columns:
        table = inputs.data
    elif inputs.counts and inputs.counts.is_summed:
        table = create_response_table(inputs.responses)
    responses = _create_response_set(inputs, table, settings, executor, reference)
    return EachResult(screen_pairs(responses))


def _create_response_set(
    inputs: Inputs, table: Dataset, settings: Settings, executor: Executor, reference: object
) -> ResponseSet:
    """Check the options against the data, and expand a single class variable to indicators."""
    are_classes = table.shape[1] == 1 and bool(settings.classes or table.levels)
    if reference is not None and not are_classes:
        raise InputError(
            "`reference` needs `Y` to be one variable of class labels; set `classes` if they are "
            "numbers"
        )
    if are_classes and not settings.null and settings.supports_pvalues(bool(inputs.covariates)):
        settings = replace(settings, null="independence")
    inputs = resolve_each_inputs(inputs, settings, table)
    class_variable = reference_label = class_codes = None
    if are_classes:
        ((class_variable, class_labels),) = inputs.responses.items()
        table = create_class_indicators(class_variable, class_labels)
        if reference is not None:
            table, reference_label = _restrict_to_reference(table, reference, class_variable)
        else:
            class_codes = table.source.read(0, table.shape[1]).argmax(axis=1)
    inputs = replace(inputs, responses={}, covariates=CachedCovariates(inputs.covariates))
    return ResponseSet(
        inputs, table, settings, executor, class_variable, reference_label, class_codes
    )


def _restrict_to_reference(
    indicators: Dataset, reference: object, class_variable: str
) -> tuple[Dataset, str]:
    """Return the other classes' `indicators`, NaN in third classes, and the reference's label."""
    labels = list(indicators.names or ())
    reference_index = find_reference_index(labels, reference, class_variable)
    is_member = indicators.source.read(0, len(labels))
    outside_values = np.where(is_member[:, [reference_index]], np.float32(0), np.nan)
    values = np.where(np.delete(is_member, reference_index, axis=1), 1, outside_values)
    reference_label = labels.pop(reference_index)
    return Dataset(ArraySource(values), labels), reference_label
