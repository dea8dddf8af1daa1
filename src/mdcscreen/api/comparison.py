"""`compare`: several methods on one data set."""

from collections.abc import Iterable, Mapping
from typing import Any

from mdcscreen.api.conflicts import ConflictError, MethodConflict
from mdcscreen.api.method_options import MethodOptions, label_methods, resolve_method_options
from mdcscreen.api.options import resolve_seed
from mdcscreen.api.screening import screen
from mdcscreen.errors import InputError
from mdcscreen.methods import METHODS, find_method
from mdcscreen.numerics.arrays import Floats
from mdcscreen.results.comparison import RESERVED_LABELS, Comparison, find_linear_label
from mdcscreen.results.result import Result


def compare(
    X: Any,
    y: Any,
    methods: Iterable[str] | Mapping[str, MethodOptions] | None = None,
    **options: Any,
) -> Comparison:
    """Screen the same data by several methods, to see what a linear screen misses.

    Parameters
    ----------
    X, y
        As for `screen`.
    methods
        Names, each with any options after it: ``["sis", "mdc", "mdc tau=0.75"]``. Or a mapping
        from a label to such a text or to a dictionary of `screen`'s options. The default is every
        method ("qasis" only with `tau`). One that does not support the data or the options is
        omitted, with a remark.
    **options
        Other arguments of `screen`, for every method that does not set its own.

    Returns
    -------
    Comparison
        Each method's result and ranks by its label, and the columns that "sis" misses.

    Raises
    ------
    InputError
        If no method can screen the data.

    See Also
    --------
    mdcscreen.plots.method_ranks : Draws the comparison.
    mdcscreen.simulation.compare : Compares methods on simulated data, where the truth is known.

    Examples
    --------
    >>> import numpy as np, mdcscreen as ms
    >>> X = np.random.default_rng(0).normal(size=(300, 1000))
    >>> ms.compare(X, X[:, 3] + 2 * np.cos(X[:, 8]), ["mdc", "sis"]).missed
    array([8])
    """
    if "method" in options:
        raise InputError("`method` names one method; give `methods` a list of those to compare")
    if methods is None:
        has_tau = options.get("tau") is not None
        methods = [name for name in METHODS if has_tau or not find_method(name).requires_tau]
    options["rng"] = resolve_seed(options.get("rng"))
    options_by_label = {
        _check_label(label): _resolve_options(label, description, options)
        for label, description in label_methods(methods).items()
    }
    results = {}
    errors = {}
    for label, method_options in options_by_label.items():
        try:
            results[label] = screen(X, y, **method_options)
        except InputError as error:
            errors[label] = error
    if not results:
        raise next(iter(errors.values()))
    _check_same_columns(results)

    linear_qvalues = None
    if len(results) > 1 and (linear_label := find_linear_label(results)):
        linear_options = options_by_label[linear_label]
        try:
            linear_qvalues = _compute_linear_qvalues(X, y, results[linear_label], linear_options)
        except InputError as error:
            errors["the linear test that marks missed columns"] = error
    return Comparison(results, _describe_omitted_methods(errors), linear_qvalues)


def _check_label(label: object) -> str:
    if not isinstance(label, str) or label in ("", *RESERVED_LABELS):
        raise InputError(
            f"a label in `methods` must be non-empty text other than the table's fields "
            f"{RESERVED_LABELS}, not {label!r}"
        )
    return label


def _resolve_options(
    label: str, description: MethodOptions, common_options: Mapping[str, Any]
) -> dict[str, Any]:
    if callable(description):
        raise InputError(f"the method {label!r} is a function, which only simulation.compare takes")
    return resolve_method_options(description, common_options)


def _check_same_columns(results: Mapping[str, Result]) -> None:
    """Refuse results whose ranks refer to different columns."""
    (first_label, first_result), *others = results.items()
    for label, result in others:
        has_same_count = len(result.scores) == len(first_result.scores)
        if not has_same_count or result.reading.names != first_result.reading.names:
            raise InputError(
                f"{first_label!r} and {label!r} score different columns; give `feature_groups` and "
                "the names of columns to `compare` itself, so that they apply to every method"
            )


def _compute_linear_qvalues(
    X: Any, y: Any, linear_result: Result, linear_options: Mapping[str, Any]
) -> Floats | None:
    """Return the q-values of the marginal linear test, screening again if there are none yet."""
    if linear_result.qvalues is not None:
        return linear_result.qvalues
    options = {**linear_options, "pvalues": True, "iterate": False, "keep": 1}
    if options.get("kinship") is None:
        options["kinship"] = False  # Like the rankings, the test then ignores a file's families.
    return screen(X, y, **options).qvalues


def _describe_omitted_methods(errors: Mapping[str, InputError]) -> tuple[str, ...]:
    """Return one remark for each group of methods that failed for the same cause."""
    labels_by_cause = dict[str, list[str]]()
    for label, error in errors.items():
        cause = str(error)
        if isinstance(error, ConflictError) and isinstance(error.conflict, MethodConflict):
            cause = f"cannot be used with {error.conflict.description}"
        labels_by_cause.setdefault(cause, []).append(label)
    return tuple(
        f"Left out {', '.join(labels)}: {cause}" for cause, labels in labels_by_cause.items()
    )
