"""One pass over all columns, or over all groups."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mdcscreen.data.inputs import Inputs
from mdcscreen.engine.executor import Executor
from mdcscreen.engine.progress import ProgressBar
from mdcscreen.methods.scorers.base import BlockScorer, GroupScorer, Scorer
from mdcscreen.methods.scorers.column_scores import INFINITE, ColumnScores, merge_column_scores
from mdcscreen.methods.scorers.missingness import MissingnessTest
from mdcscreen.methods.settings import Settings
from mdcscreen.numerics.arrays import Array, Indices
from mdcscreen.stats.null_model.fitted import FittedNullModel

# Permuted targets are held in batches of about this many values (32 MiB), plus a few permutations.
# Each batch reads the columns again. Both values are heuristics that do not affect the result.
PERMUTATION_BATCH_VALUES = 2**22
MIN_PERMUTATION_BATCH_SIZE = 4

type _ScoredPart = tuple[slice | Indices, ColumnScores]


def run_single_pass(
    inputs: Inputs,
    null_model: FittedNullModel,
    settings: Settings,
    executor: Executor,
    missingness_test: MissingnessTest | None = None,
) -> ColumnScores:
    """Score `inputs` against `null_model`, and against the permutations that the cut-off needs.

    `missingness_test` is applied in the same pass to columns, but not to groups.
    """
    permutation_count = settings.get_cutoff(len(null_model.targets)).permutation_count
    if not permutation_count:
        return _score_inputs(inputs, null_model, [], settings, executor, missingness_test)
    batch_size = PERMUTATION_BATCH_VALUES // null_model.targets.size + MIN_PERMUTATION_BATCH_SIZE
    rng = np.random.default_rng(settings.seed)
    batch_scores = []
    maxima = []
    for start in range(0, permutation_count, batch_size):
        size = min(batch_size, permutation_count - start)
        permuted_models = [null_model.permute(rng) for _ in range(size)]
        batch_settings = replace(settings, null=None) if start else settings
        batch_test = None if start else missingness_test
        column_scores = _score_inputs(
            inputs, null_model, permuted_models, batch_settings, executor, batch_test
        )
        batch_scores.append(column_scores)
        # There are no maxima if every group is constant, and `resize` then gives zeros.
        maxima.append(np.resize(column_scores.max_permuted_scores, size))
    return batch_scores[0]._replace(max_permuted_scores=np.concatenate(maxima))


def _score_inputs(
    inputs: Inputs,
    null_model: FittedNullModel,
    permuted_models: Sequence[FittedNullModel],
    settings: Settings,
    executor: Executor,
    missingness_test: MissingnessTest | None,
) -> ColumnScores:
    method = settings.single_pass_method
    assert method
    unit_count = len(inputs.groups) if inputs.groups else inputs.data.shape[1]
    chromosomes = _get_chromosomes(inputs) if null_model.covariance.varies_by_chromosome else None
    parts = []
    with ProgressBar("Scoring", unit_count, executor.progress) as progress_bar:
        for subset, model in null_model.iterate_chromosome_models(chromosomes):
            pass_executor = executor if subset is None else replace(executor, progress=False)
            if inputs.groups:
                group_scorer = method.create_group_scorer(settings, model, permuted_models)
                parts += _score_groups(inputs, subset, group_scorer, pass_executor)
            else:
                scorer = method.create_scorer(settings, model, permuted_models)
                parts += _score_columns(inputs, subset, scorer, pass_executor, missingness_test)
            if subset is not None:
                progress_bar.advance(len(subset))
    scores = merge_column_scores(parts, unit_count)
    infinite_indices = np.flatnonzero(scores.states == INFINITE)
    if inputs.groups and len(infinite_indices):
        members = list(inputs.groups.values())[infinite_indices[0]]
        infinite_indices = members[np.isinf(inputs.data.source.take(members)).any(axis=0)]
    inputs.check_no_infinite_columns(infinite_indices)
    return scores


def _get_chromosomes(inputs: Inputs) -> Array | None:
    """Return the chromosome of each column or group. That of a group on several is empty."""
    chromosomes = inputs.data.annotations.get("chromosome")
    if chromosomes is None or not inputs.groups:
        return chromosomes
    names_by_group = [set(chromosomes[members].tolist()) for members in inputs.groups.values()]
    return np.array([names.pop() if len(names) == 1 else "" for names in names_by_group], object)


def _score_groups(
    inputs: Inputs, group_indices: Indices | None, scorer: GroupScorer, executor: Executor
) -> list[_ScoredPart]:
    """Score the groups at `group_indices`, or all if that is None."""
    assert inputs.groups
    groups = list(inputs.groups.values())
    if group_indices is None:
        group_indices = np.arange(len(groups))
    parts = executor.map_groups(
        scorer, inputs.data.source, [groups[index] for index in group_indices]
    )
    return [(group_indices[positions], scores) for positions, scores in parts]


def _score_columns(
    inputs: Inputs,
    column_indices: Indices | None,
    scorer: Scorer,
    executor: Executor,
    missingness_test: MissingnessTest | None,
) -> list[_ScoredPart]:
    """Score the columns at `column_indices`, or all if that is None."""

    def add_missingness_test(block_scorer: BlockScorer) -> BlockScorer:
        if missingness_test is None:
            return block_scorer
        return partial(missingness_test.extend_scores, block_scorer)

    source = inputs.data.source
    categorical_indices = inputs.data.categorical_column_indices
    if column_indices is not None:
        categorical_indices = np.intersect1d(categorical_indices, column_indices)
    numeric_indices = column_indices
    parts = []
    if len(categorical_indices):
        categorical_scorer = add_missingness_test(scorer.create_categorical_scorer())
        parts += executor.map_blocks(categorical_scorer, source, column_indices=categorical_indices)
        all_indices = np.arange(source.shape[1]) if column_indices is None else column_indices
        numeric_indices = np.setdiff1d(all_indices, categorical_indices, assume_unique=True)
    numeric_scorer = add_missingness_test(scorer)
    parts += executor.map_blocks(
        numeric_scorer, source, scorer.block_format, numeric_indices, scorer.fast_path
    )
    return parts
