"""`stability`: each column's selection frequency in random half-samples."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from mdcscreen.api.counts import apply_counts
from mdcscreen.api.input_rules import resolve_inputs
from mdcscreen.api.options import check_settings
from mdcscreen.api.screening import fit_null_model_with_kinship, fit_response_model, score_columns
from mdcscreen.data.inputs import validate_inputs
from mdcscreen.engine.executor import Executor
from mdcscreen.engine.sentinels import check_no_sentinels
from mdcscreen.engine.threads import map_in_threads
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import MIN_ROW_COUNT, Floats, Indices, Seed
from mdcscreen.results.assembly import select_columns
from mdcscreen.stats.cutoffs import TopK, compute_default_count

DATA_OPTIONS = ("event", "covariates", "feature_groups", "subjects", "kinship")
# If half of all half-samples can be screened, this many attempts fail with probability 1e-6.
MAX_ATTEMPTS_PER_DRAW = 20


def stability(X: Any, y: Any, draws: int = 100, rng: Seed = None, **options: Any) -> Floats:
    """Return the fraction of random half-samples in which each column is selected.

    This is stability selection (Meinshausen and Bühlmann 2010). By default each half-sample selects
    as many columns as the whole sample would, but at most √p: noise would look stable in longer
    lists. With `subjects`, it holds half of the subjects. A half-sample that cannot be screened,
    such as one with a single class, is drawn again.

    Parameters
    ----------
    X, y
        As for `screen`.
    draws
        The number of half-samples.
    rng
        A seed or a generator.
    **options
        Any other arguments of `screen`.

    Returns
    -------
    ndarray
        A frequency for each column, in the order of `Result.scores`.

    See Also
    --------
    screen : One screen of the whole sample.

    Examples
    --------
    >>> import numpy as np, mdcscreen as ms
    >>> X = np.random.default_rng(0).normal(size=(60, 500))
    >>> float(ms.stability(X, X[:, 4], draws=20, rng=0)[4])
    1.0
    """
    if not hasattr(draws, "__index__") or draws < 1:
        raise InputError(f"`draws` must be a whole number of 1 or more, not {draws!r}")
    n_jobs = options.pop("n_jobs", None)
    progress = options.pop("progress", None)
    options.pop("reference", None)  # It affects only the effects.
    counts = options.pop("counts", None)
    data_options = {name: options.pop(name, None) for name in DATA_OPTIONS}
    settings = check_settings(**options, rng=rng)
    inputs = validate_inputs(X, y, **data_options)
    whole_sample_executor = Executor(n_jobs, False, inputs.data.client)
    inputs = apply_counts(inputs, settings, counts, whole_sample_executor)
    inputs = resolve_inputs(inputs, settings)
    row_count = len(inputs.row_indices)
    if row_count < 2 * MIN_ROW_COUNT:
        raise InputError(
            f"stability halves the rows, so it needs {2 * MIN_ROW_COUNT}; there are {row_count}"
        )
    check_no_sentinels(inputs.data, whole_sample_executor)
    null_model = fit_response_model(inputs, settings)
    column_count = len(inputs.groups) if inputs.groups else inputs.data.shape[1]
    default_cutoff = TopK(min(compute_default_count(row_count), math.isqrt(column_count)))
    settings = replace(settings, keep=settings.keep or default_cutoff)
    executor = Executor(1, False, inputs.data.client)

    def screen_half_sample(seed: np.random.SeedSequence) -> Indices:
        generator = np.random.default_rng(seed)
        for _ in range(MAX_ATTEMPTS_PER_DRAW):
            half_inputs = inputs.select_rows(null_model.sample_half(generator))
            half_settings = replace(settings, seed=int(generator.integers(2**63)))
            try:
                half_inputs = resolve_inputs(half_inputs, half_settings)
                half_model = fit_null_model_with_kinship(half_inputs, half_settings, executor)
                column_scores = score_columns(half_inputs, half_model, half_settings, executor)
                return select_columns(column_scores, half_settings, len(half_inputs.row_indices))
            except InputError as error:
                last_error = error
        raise InputError(f"half of the rows cannot be screened for stability: {last_error}")

    seeds = np.random.SeedSequence(settings.seed).spawn(draws)
    selections = map_in_threads(
        screen_half_sample, seeds, n_jobs=n_jobs, progress=progress, label="Half-samples"
    )
    return np.bincount(np.concatenate(selections), minlength=column_count) / draws
