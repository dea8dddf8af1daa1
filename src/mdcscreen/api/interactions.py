"""`screen_interactions`: each column with one variable, or all pairs of columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from mdcscreen.api.counts import apply_counts
from mdcscreen.api.input_rules import resolve_interaction_inputs
from mdcscreen.api.interaction_limits import check_interaction_limits
from mdcscreen.api.options import check_interaction_settings
from mdcscreen.api.screening import fit_response_model
from mdcscreen.data.inputs import validate_inputs
from mdcscreen.data.reference import get_response_levels
from mdcscreen.data.variables import format_label
from mdcscreen.engine.executor import Executor
from mdcscreen.engine.interactions.screening import screen_pairs
from mdcscreen.engine.interactions.variables import PairedVariables
from mdcscreen.engine.sentinels import check_no_sentinels
from mdcscreen.numerics.arrays import Seed
from mdcscreen.results.interactions import InteractionResult
from mdcscreen.stats.cutoffs import CutoffRule
from mdcscreen.stats.effects.contrast import assign_reference


def screen_interactions(
    X: Any,
    y: Any,
    by: Any = None,
    *,
    method: str = "mdc",
    tau: float | Sequence[float] | None = None,
    keep: int | CutoffRule | None = None,
    pvalues: bool = True,
    null: Literal["mean"] | None = None,
    classes: bool = False,
    reference: str | float | None = None,
    event: Any = None,
    covariates: Any = None,
    subjects: None = None,
    kinship: Literal[False] | None = None,
    feature_groups: None = None,
    counts: bool | None = None,
    iterate: bool = False,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> InteractionResult:
    """Test each column's interaction with one variable, or that of every pair of columns.

    The null hypothesis is that the two act additively on the response's mean, log odds or log
    hazard, with main effects of any shape. A pair's score is -log10 of its p-value. Memory is
    proportional to the number of selected pairs.

    Parameters
    ----------
    X
        As for `screen`.
    y
        Numbers, two classes, or times with `event`; or the name of such a column.
    by
        A numeric or categorical variable, or its name. The default is to test all pairs.
    method
        The default, "mdc", tests straight and curved products; "sis" tests only straight ones.
    keep
        A count of pairs, `Threshold(t)`, `PValue(alpha)`, or `FDR(q)` over all pairs. The default
        is ⌊n / log n⌋.
    covariates
        Variables already in the model. Under `by`, so are their products with it.
    classes, reference, event, counts, n_jobs, progress
        As for `screen`.
    pvalues, null, rng
        These change nothing: every pair has a p-value for the "mean", and nothing is random.
    tau, subjects, kinship, feature_groups, iterate
        These options of `screen` are refused. `kinship=False` ignores a PLINK file's families.

    Returns
    -------
    InteractionResult
        The selected pairs, best first.

    Raises
    ------
    InputError
        If the data cannot be screened, an option is not supported, or the pairs are too many.

    See Also
    --------
    screen : The effect of each column alone.

    Examples
    --------
    >>> import numpy as np, mdcscreen as ms
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 500))
    >>> y = X[:, 3] * X[:, 8] + rng.normal(size=300)
    >>> ms.screen_interactions(X, y, keep=ms.FDR(0.01)).pairs
    [('x3', 'x8')]
    >>> ms.screen_interactions(X, y, by="x8", keep=ms.FDR(0.01)).pairs
    [('x3', 'x8')]
    """
    settings = check_interaction_settings(method, tau, keep, null, classes, iterate, rng)
    inputs = validate_inputs(X, y, event, covariates, feature_groups, subjects, kinship, by)
    inputs = resolve_interaction_inputs(inputs, settings)
    executor = Executor(n_jobs, progress, inputs.data.client)
    check_interaction_limits(PairedVariables(inputs), executor)
    inputs = apply_counts(inputs, settings, counts, executor)
    null_model = fit_response_model(inputs, settings)
    null_model = assign_reference(null_model, reference, get_response_levels(inputs, y))
    check_no_sentinels(inputs.data, replace(executor, progress=False))
    screened = screen_pairs(PairedVariables(inputs), null_model, settings, executor)
    return InteractionResult(screened, None if reference is None else format_label(reference))
