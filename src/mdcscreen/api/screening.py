"""`screen`: validate, fit the null model, score the columns, and build the result."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from mdcscreen.api.advice import add_compatible_options
from mdcscreen.api.alleles import condition_on_other_alleles
from mdcscreen.api.counts import apply_counts
from mdcscreen.api.input_rules import resolve_inputs
from mdcscreen.api.options import check_settings
from mdcscreen.data.inputs import Inputs, validate_inputs
from mdcscreen.data.reference import get_response_levels
from mdcscreen.data.variables import format_label
from mdcscreen.engine.column_model import add_column_model
from mdcscreen.engine.executor import Executor
from mdcscreen.engine.sentinels import check_no_sentinels
from mdcscreen.engine.single_pass import run_single_pass
from mdcscreen.methods.scorers.column_scores import COMPLETE, ColumnScores
from mdcscreen.methods.scorers.missingness import MissingnessTest
from mdcscreen.methods.settings import Settings
from mdcscreen.numerics.arrays import Seed
from mdcscreen.numerics.block_splitting import COMPACT_BLOCKS
from mdcscreen.results.assembly import build_result
from mdcscreen.results.result import Result
from mdcscreen.stats.cutoffs import Keep
from mdcscreen.stats.effects.contrast import assign_reference
from mdcscreen.stats.null_model.build import fit_null_model
from mdcscreen.stats.null_model.fitted import FittedNullModel


def screen(
    X: Any,
    y: Any,
    *,
    method: str = "mdc",
    tau: float | Sequence[float] | None = None,
    keep: Keep = None,
    pvalues: bool = False,
    null: Literal["mean", "independence"] | None = None,
    classes: bool = False,
    reference: str | float | None = None,
    event: Any = None,
    covariates: Any = None,
    subjects: Any = None,
    kinship: Any = None,
    feature_groups: Any = None,
    counts: bool | None = None,
    iterate: bool = False,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Result:
    """Score each column by its association with the response, and select the best.

    Parameters
    ----------
    X
        Samples as rows: a NumPy array or memory map, a pandas or Polars frame, a SciPy sparse
        matrix, a Dask or Zarr array, or what `read` returns. It may have missing values.
    y
        Numbers, a matrix of several responses, or class labels (text, categories or booleans).
        Like `event` and `covariates`, it may be the name of a column of X, or a tuple of names;
        such a column is not scored. Rows where any of these three is missing are dropped.
    method
        "mdc", "sis", "dc", "sirs", "nis", "qasis", "omnibus", "moderated" or "adaptive".
    tau
        A quantile level, or several, to screen for in place of the mean.
    keep
        A count, `Threshold(t)`, `FDR(q)`, `PValue(alpha)`, `NoiseFloor(alpha)`, or "in_model" for
        the columns that "adaptive" or `iterate` chose. The default is ⌊n / log n⌋.
        With "adaptive", `FDR(q)` selects credible sets.
    pvalues
        Give each column a p-value and a q-value. `FDR` and `PValue` imply this.
    null
        What p-values test: "independence" of the column, given the covariates, which is the
        default; or "mean", that it does not affect the mean or quantile, whatever the variance.
    classes
        Read a numeric response as class labels.
    reference
        For two classes, the label of the one that effects are relative to. The default is an
        ordered categorical's first level, a label such as "control" or "wildtype", or else the
        label that sorts first.
    event
        1 where `y` is an observed time, 0 where it is censored.
    covariates
        Variables already in the model. Columns are scored by what they add to them.
    subjects
        A label for each row, or a variable's name: the patient, donor, family or site that rows
        share. The evidence then counts subjects, not rows.
    kinship
        True to estimate from X how related the rows are, or an n-by-n kinship matrix, which may
        be sparse. Each column is then tested in a mixed model, and an estimate leaves out the
        column's own chromosome. False turns off a PLINK file's default.
    feature_groups
        A label for each column, or a mapping from a group's name to its columns' names or indices.
        Groups, which may overlap, are then scored in place of columns.
    counts
        True if the values are counts whose row totals are arbitrary, like sequencing depth. Bulk
        samples are then scaled and log-transformed, and single cells are adjusted for their totals.
        The default is True for whole numbers from 10x, AnnData or a file with features in rows.
    iterate
        Screen again on what the kept columns leave unexplained.
    rng
        A seed or a generator, for the permutations of `NoiseFloor` and for credible sets.
    n_jobs
        Threads. The default, like -1, is every core that the process may use; -2 is all but one.
    progress
        Show a bar. The default is to show one on a terminal when the work is long.

    Returns
    -------
    Result
        The scores, the ranking and the kept columns.

    Raises
    ------
    InputError
        If the data cannot be screened, or the method does not support an option.

    See Also
    --------
    screen_each : A separate selection for each of many responses, or for each class.
    mdc_sqr : The default score, MDD² / (var(y) dVar(x)).
    stability : How often each column is kept in half-samples.
    read : Opens a file as X.

    References
    ----------
    X. Shao and J. Zhang (2014). Martingale difference correlation and its use in high-dimensional
    variable screening. Journal of the American Statistical Association 109.

    Examples
    --------
    >>> import numpy as np, mdcscreen as ms
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 5000))
    >>> y = X[:, 42] ** 2 + rng.normal(size=200)
    >>> ms.screen(X, y).selected_names[0]
    'x42'
    """
    settings = check_settings(method, tau, keep, pvalues, null, classes, iterate, rng)
    inputs = validate_inputs(X, y, event, covariates, feature_groups, subjects, kinship)
    executor = Executor(n_jobs, progress, inputs.data.client)
    inputs = apply_counts(inputs, settings, counts, executor)
    inputs = resolve_inputs(inputs, settings)
    null_model = fit_response_model(inputs, settings)
    null_model = assign_reference(null_model, reference, get_response_levels(inputs, y))
    null_model = _add_kinship(null_model, inputs, executor)
    null_model = add_column_model(null_model, inputs, settings, executor)
    missingness_test = MissingnessTest(null_model, settings.null)
    column_scores = score_columns(inputs, null_model, settings, executor, missingness_test)
    check_no_sentinels(inputs.data, executor, column_scores.min_values, column_scores.max_values)
    inputs, column_scores = condition_on_other_alleles(inputs, null_model, column_scores, settings)
    result = build_result(inputs, null_model, column_scores, settings, executor)
    result = add_compatible_options(result, inputs)
    return result if reference is None else replace(result, reference=format_label(reference))


def fit_response_model(inputs: Inputs, settings: Settings) -> FittedNullModel:
    """Fit the part of the null model that does not depend on X."""
    allows_separation = settings.screener.pools_variances
    return fit_null_model(inputs, settings.tau, settings.classes, allows_separation)


def fit_null_model_with_kinship(
    inputs: Inputs, settings: Settings, executor: Executor
) -> FittedNullModel:
    """Fit the null model. Estimating kinship from X takes a pass over the columns."""
    null_model = fit_response_model(inputs, settings)
    null_model = _add_kinship(null_model, inputs, executor)
    return add_column_model(null_model, inputs, settings, executor)


def _add_kinship(
    null_model: FittedNullModel, inputs: Inputs, executor: Executor
) -> FittedNullModel:
    if not inputs.has_kinship:
        return null_model
    from mdcscreen.engine.kinship import build_kinship_matrix
    from mdcscreen.stats.null_model.kinship import fit_mixed_model

    kinship = build_kinship_matrix(inputs, executor, null_model.targets.shape[1])
    return fit_mixed_model(null_model, kinship)


def score_columns(
    inputs: Inputs,
    null_model: FittedNullModel,
    settings: Settings,
    executor: Executor,
    missingness_test: MissingnessTest | None = None,
) -> ColumnScores:
    """Score validated `inputs`, in one pass or by a search, and apply any `missingness_test`."""
    if not settings.is_search:
        return run_single_pass(inputs, null_model, settings, executor, missingness_test)
    from mdcscreen.engine.search.iteration import run_search

    column_scores = run_search(inputs, null_model, settings, executor)
    column_indices = np.flatnonzero(column_scores.states != COMPLETE)
    if missingness_test is None or not len(column_indices):
        return column_scores
    log_pvalues = np.full(len(column_scores.states), np.nan)
    for block_indices, block_log_pvalues in executor.map_blocks(
        missingness_test.compute_log_pvalues, inputs.data.source, COMPACT_BLOCKS, column_indices
    ):
        log_pvalues[block_indices] = block_log_pvalues
    if np.isnan(log_pvalues).all():
        return column_scores
    return column_scores._replace(missingness_log_pvalues=log_pvalues)
