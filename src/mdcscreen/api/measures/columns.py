"""The hypothesis tests on a data set's named columns, as `mdcscreen test` runs them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdcscreen.api.input_rules import check_response_options
from mdcscreen.api.measures import joint_test, mdd_test
from mdcscreen.api.measures.variables import check_no_adjustments
from mdcscreen.api.measures.verdict import Verdict
from mdcscreen.api.options import check_tau
from mdcscreen.data.dataset import Dataset
from mdcscreen.data.inputs import Inputs, validate_inputs
from mdcscreen.data.sources.memory import ArraySource
from mdcscreen.engine.executor import Executor
from mdcscreen.engine.sentinels import check_no_sentinels
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Floats
from mdcscreen.stats.null_model.build import fit_null_model


class ColumnTestResult(NamedTuple):
    """A test's statistic and p-value, with what it tested."""

    verdict: Verdict
    column_count: int
    has_classes: bool


def run_column_test(
    data: Dataset,
    response_names: tuple[str, ...],
    column_names: Sequence[str],
    *,
    tau: Sequence[float] | None,
    classes: bool,
    draws: int | None,
    rng: int | None,
) -> ColumnTestResult:
    """Run `mdd_test` on the columns `column_names`, or `joint_test` on all if there are none.

    `tau` and `classes` are as in `joint_test`. `draws` and `rng` are as in `mdd_test`, and None is
    the default.
    """
    if not column_names and (draws, rng) != (None, None):
        raise InputError("the joint test does not resample, so `draws` and `rng` need `column`")
    if shared_names := set(column_names) & set(response_names):
        raise InputError(f"{min(shared_names)!r} is the response, so it cannot be a `column` too")
    levels = check_tau(tau)
    inputs = validate_inputs(data, response_names)
    check_no_adjustments(inputs)
    check_response_options(inputs.responses, levels, classes)
    null_model = fit_null_model(inputs, levels, classes)
    has_classes = null_model.response.kind == "classes"
    if not column_names:
        verdict = joint_test(data, response_names, tau=tau, classes=classes)
        return ColumnTestResult(verdict, inputs.data.shape[1], has_classes)
    x = _read_numeric_columns(inputs, column_names)
    y = null_model.response.observed if levels else null_model.targets
    draw_options = {} if draws is None else {"draws": draws}
    return ColumnTestResult(mdd_test(x, y, tau, rng, **draw_options), x.shape[1], has_classes)


def _read_numeric_columns(inputs: Inputs, names: Sequence[str]) -> Floats:
    columns = [inputs.data.variable(name) for name in names]
    for name, values in zip(names, columns, strict=True):
        if values.dtype == object:
            raise InputError(f"{name!r} holds labels; mdcscreen screen --pvalues can test it")
        inputs.check_not_infinite(name, values)
    matrix = np.column_stack(columns)
    selection = replace(inputs.data, source=ArraySource(matrix), names=names, levels={})
    check_no_sentinels(selection, Executor(progress=False))
    return matrix
