"""Repeated screening given the columns selected so far (ISIS; Fan and Lv 2008).

A pass over all columns is expensive, so there are few. Between two passes, a stepwise search adds
and removes members of the model within a pool of the highest-scoring columns.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from mdcscreen.data.inputs import Inputs
from mdcscreen.engine.executor import Executor
from mdcscreen.engine.search.correlations import MemberCorrelations
from mdcscreen.engine.search.model import AdditiveModel, ModelMember
from mdcscreen.engine.search.polynomials import CandidateColumns
from mdcscreen.engine.search.rows import RowArrangement
from mdcscreen.engine.search.stepwise import ColumnEvidence, StepwiseSelector
from mdcscreen.methods.aspects import DISPERSION
from mdcscreen.methods.polynomials import NORMAL_SCORES
from mdcscreen.methods.scorers.column_scores import (
    CONSTANT,
    INFINITE,
    ColumnScores,
    compute_column_states,
)
from mdcscreen.methods.settings import Settings
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.ranks import sort_by_score
from mdcscreen.stats.null_model.build import fit_null_model
from mdcscreen.stats.null_model.conditional import ConditionalModelFitter
from mdcscreen.stats.null_model.fitted import FittedNullModel

# The constants below are heuristics that trade the search's thoroughness for time.
# For each round, the gain in log odds that its first step needs to justify another pass.
MIN_GAIN_BY_ROUND = (0, 0, 5, 5, 5)
# The pool holds about `MAX_POOL_VALUES` values, within these numbers of columns.
MAX_POOL_VALUES = 2**20
MIN_POOL_SIZE = 32
MAX_POOL_SIZE = 256
MAX_STEPS_PER_ROUND = 40
MAX_STEPS_GIVEN_FACTORS = 10
MAX_FACTOR_COUNT = 10
MIN_DF_PER_FACTOR = 10
# The number of columns that break ties of the response when rows are sorted.
TIE_BREAKER_COUNT = 33

# A principal component is a latent factor above this multiple of the largest eigenvalue of noise.
FACTOR_EIGENVALUE_RATIO = 2
# From this correlation with a member, a column names that member in its `like` field.
MIN_LIKE_CORRELATION = 0.9
# A covariate takes up to ∛n terms, which cost degrees of freedom when n is small and time when it
# is large. These heuristics limit how many members become covariates.
MAX_COVARIATE_COUNT = 20
MIN_ROWS_PER_COVARIATE = 8
MAX_COVARIATE_TERMS = 200


@dataclass
class Search(ABC):
    """Selects the members of a model, and scores every column given those."""

    inputs: Inputs
    null_model: FittedNullModel
    settings: Settings
    executor: Executor

    def __post_init__(self) -> None:
        row_count, column_count = self.inputs.data.shape
        covariance = self.null_model.covariance
        self.random_effects = covariance.create_random_effects()
        self.has_kinship_effects = covariance.is_dense and self.random_effects is not None
        self.row_arrangement = RowArrangement(None, covariance.aggregation_indices)
        model = AdditiveModel(self.null_model.working_model, self.random_effects)
        self.stepwise = StepwiseSelector(model, column_count)
        self.latent_factors = np.empty((row_count, 0))
        self.pool_size = min(max(MAX_POOL_VALUES // row_count, MIN_POOL_SIZE), MAX_POOL_SIZE)
        self.member_values: dict[int, Floats] = {}  # by column index, on the rows of `inputs`
        self.conditional_fitter = ConditionalModelFitter(
            self.inputs, self.null_model, self.settings.classes
        )

    @abstractmethod
    def score_columns(self) -> ColumnScores:
        """Score every column, given the current members."""

    @abstractmethod
    def finalize_scores(self, first_pass: ColumnScores, last_pass: ColumnScores) -> ColumnScores:
        """Return the scores to report."""

    def get_reported_members(self) -> list[ModelMember]:
        """Return the members that the `in_model` field marks."""
        return self.stepwise.model.members

    def get_member_indices(self) -> Indices:
        """Return the index in X of each member of the model."""
        return np.array([member.column_index for member in self.stepwise.model.members], np.intp)

    def get_members_by_evidence(self) -> list[ModelMember]:
        """Return the members of the model, in descending order of their evidence."""
        model = self.stepwise.model
        order = np.argsort(-model.member_log_evidence.max(axis=0))
        return [model.members[index] for index in order]

    def to_covariate(self, member: ModelMember) -> Array:
        """Impute a numeric member's median. For a categorical one, missing values form a level."""
        values = self.member_values[member.column_index]
        if member.contrasts is None:
            return np.where(np.isnan(values), np.nanmedian(values), values)
        return values.astype(str).astype(object)

    def fit_given_members(self, members: list[ModelMember]) -> FittedNullModel:
        """Fit the null model with as many of the leading `members` as covariates as it allows."""
        row_count = len(self.inputs.row_indices)
        max_count = min(
            row_count // MIN_ROWS_PER_COVARIATE,
            MAX_COVARIATE_COUNT,
            int(MAX_COVARIATE_TERMS / np.cbrt(row_count)),
        )
        return self.conditional_fitter.fit_model(list(map(self.to_covariate, members[:max_count])))

    def create_conditional_fitter(
        self, omitted_indices: Container[int]
    ) -> Callable[[], FittedNullModel]:
        """Defer a fit of the null model on the reported members, except `omitted_indices`."""
        covariates = [
            covariate
            for column_index, covariate in self._member_covariates.items()
            if column_index not in omitted_indices
        ]
        return partial(self.conditional_fitter.fit_model, covariates)

    @cached_property
    def _member_covariates(self) -> dict[int, Array]:
        """The reported members of the final model by column index, strongest first."""
        reported_members = self.get_reported_members()
        return {
            member.column_index: self.to_covariate(member)
            for member in self.get_members_by_evidence()
            if member in reported_members
        }

    def compute_candidate_scores(self, column_scores: ColumnScores) -> Floats:
        """Return the values by which columns are ranked for the pool."""
        return column_scores.scores

    def run(self) -> ColumnScores:
        """Alternate between scoring all columns and selecting within the pool."""
        first_pass = self.score_columns()
        column_scores = self.finalize_scores(first_pass, self._run_rounds(first_pass))
        return self._add_model_fields(column_scores)._replace(states=first_pass.states)

    def find_location_members(self) -> list[ModelMember]:
        """Search, and return the members whose location effect has even odds, strongest first."""
        self._run_rounds(self.score_columns())
        model = self.stepwise.model
        log_evidence = model.member_log_evidence[:DISPERSION].max(axis=0)
        is_established = log_evidence > np.log(self.stepwise.column_count)
        indices = sort_by_score(np.flatnonzero(is_established), log_evidence)
        return [model.members[index] for index in indices]

    def compute_evidence(self, with_ranks: bool = True) -> tuple[Array, ColumnEvidence]:
        """Return every column's state and evidence. Bases of ranks cost a sort of each column."""
        evaluate_block = partial(_evaluate_block, self.stepwise, self.row_arrangement, with_ranks)
        states, *fields = self.map_columns(evaluate_block, 1 + len(ColumnEvidence._fields))
        self.inputs.check_no_infinite_columns(np.flatnonzero(states == INFINITE))
        return states.astype(np.int8), ColumnEvidence(*fields)

    def _run_rounds(self, first_pass: ColumnScores) -> ColumnScores:
        """Select members, and return the scores of the last pass."""
        varying_indices = np.flatnonzero(first_pass.states != CONSTANT)
        if not len(varying_indices):
            return first_pass
        # Sampling at even steps of rank makes the sample independent of the order of the columns.
        ranked_indices = sort_by_score(varying_indices, first_pass.scores)
        sample_indices = ranked_indices[:: -(-2 * len(ranked_indices) // self.pool_size)]
        sample_values = self.inputs.data.source.take(sample_indices)
        self._sort_rows(sample_values)
        if not self.has_kinship_effects:  # which already account for the factors
            sample = self.prepare_columns(sample_indices, sample_values)
            self.latent_factors = self._estimate_latent_factors(sample)
        last_pass = first_pass
        if self.latent_factors.size and self._select_given_latent_factors(varying_indices):
            last_pass = self.score_columns()
        for min_gain in MIN_GAIN_BY_ROUND:
            ranked_indices = sort_by_score(
                varying_indices, self.compute_candidate_scores(last_pass)
            )
            if not self._select_in_pool(ranked_indices, min_gain, MAX_STEPS_PER_ROUND):
                break
            last_pass = self.score_columns()
        return last_pass

    def map_columns(self, function: Callable[[bool, Block], Array], field_count: int) -> Floats:
        """Apply `function(is_categorical, block)` to all columns, and return [field, column]."""
        data = self.inputs.data
        block_outputs = self.executor.map_blocks(partial(function, False), data.source)
        if len(data.categorical_column_indices):
            block_outputs += self.executor.map_blocks(
                partial(function, True), data.source, column_indices=data.categorical_column_indices
            )
        fields = np.empty((field_count, data.shape[1]))
        for column_indices, block_fields in block_outputs:
            fields[:, column_indices] = block_fields
        return fields

    def _sort_rows(self, sample_values: Floats) -> None:
        """Restart the model with the rows sorted by |y - median y|, then `sample_values`, then y.

        Repeated robust fits can amplify rounding error until it changes a selection. In this order
        the rounding depends neither on the order of the input's rows nor on the sign of y.
        """
        tie_breakers = sample_values[:, :TIE_BREAKER_COUNT].T[::-1]
        observed = self.null_model.response.observed
        deviations = np.abs(observed - np.median(observed, axis=0))
        row_order = np.lexsort([*observed.T, *tie_breakers, *deviations.T])
        inputs = replace(self.inputs, kinship=None).select_rows(row_order)
        null_model = fit_null_model(inputs, classes=self.settings.classes)
        random_effects = self.random_effects and self.random_effects.take_rows(row_order)
        self.stepwise.model = AdditiveModel(null_model.working_model, random_effects)
        self.row_arrangement = RowArrangement(row_order, null_model.covariance.aggregation_indices)

    def prepare_columns(self, column_indices: Indices, values: Floats) -> CandidateColumns:
        """Arrange the n-by-k `values` of the columns at `column_indices` for the model."""
        is_categorical = np.isin(column_indices, self.inputs.data.categorical_column_indices)
        return self.row_arrangement.prepare_columns(Block.from_array(values), is_categorical)

    def _select_in_pool(self, ranked_indices: Indices, min_gain: float, max_steps: int) -> bool:
        """Run the stepwise search on the top of `ranked_indices`. Return whether it took a step."""
        pool_indices = ranked_indices[: self.pool_size]
        values = self.inputs.data.source.take(pool_indices)
        pool = self.prepare_columns(pool_indices, values)
        has_changed = self.stepwise.run_steps(pool_indices, pool, min_gain, max_steps)
        allows_joint_addition = self.has_kinship_effects and not min_gain
        if allows_joint_addition and self.stepwise.try_joint_addition(pool_indices, pool):
            has_changed = True
            self.stepwise.run_steps(pool_indices, pool, 0, max_steps)
        for position in np.flatnonzero(np.isin(pool_indices, self.get_member_indices())):
            self.member_values[int(pool_indices[position])] = values[:, position].copy()
        return has_changed

    def _estimate_latent_factors(self, sample: CandidateColumns) -> Floats:
        """Return the leading principal components of the numeric columns' normal scores."""
        model = self.stepwise.model
        tiles = np.where(np.isnan(sample.values), 0, sample.transforms[NORMAL_SCORES])
        normal_scores = sample.flatten_tiles(tiles.swapaxes(0, 1))
        residuals = model.residualize(np.delete(normal_scores, list(sample.contrasts), 1))
        row_count, column_count = residuals.shape
        eigenvalues, eigenvectors = np.linalg.eigh(residuals.T @ residuals)
        marchenko_pastur_edge = (np.sqrt(row_count) + np.sqrt(column_count)) ** 2
        is_factor = eigenvalues > FACTOR_EIGENVALUE_RATIO * marchenko_pastur_edge
        max_count = min(model.null_df_resid // MIN_DF_PER_FACTOR, MAX_FACTOR_COUNT)
        return np.asarray(residuals @ eigenvectors[:, is_factor][:, ::-1][:, :max_count])

    def _select_given_latent_factors(self, varying_indices: Indices) -> bool:
        """Select with the latent factors as covariates. Return whether the model has members.

        Among strongly correlated columns, none may show an effect until another is in the model.
        """
        model = self.stepwise.model
        fixed_terms = model.fixed_terms
        model.fixed_terms = np.hstack([fixed_terms, self.latent_factors])
        model.refit()
        _, evidence = self.compute_evidence(with_ranks=False)
        ranked_indices = sort_by_score(varying_indices, evidence.log_evidence)
        self._select_in_pool(ranked_indices, 0, MAX_STEPS_GIVEN_FACTORS)
        model.fixed_terms = fixed_terms
        model.refit()
        return bool(model.members)

    def _add_model_fields(self, column_scores: ColumnScores) -> ColumnScores:
        """Add the fields `in_model` and `like`, a remark on them, and the conditional fitters."""
        members = self.get_reported_members()
        member_indices = {member.column_index for member in members}
        like_names = defaultdict[int, str](str)
        if members:
            correlations = self.stepwise.model.build_correlations(members)
            find_members = partial(_find_similar_members, correlations, self.row_arrangement)
            (similar_members,) = self.map_columns(find_members, 1).astype(np.intp)
            for column_index in set(np.flatnonzero(similar_members >= 0).tolist()) - member_indices:
                member = members[similar_members[column_index]]
                like_names[column_index] = self.inputs.data.get_column_name(member.column_index)
        remark = (
            f"The search chose {len(members)} of the columns (`in_model`), and {len(like_names):,} "
            "others nearly copy those (`like`). It found no need for the rest."
        )
        if len(members) > 1:
            remark += " The effect and shape of a chosen column are given the other chosen columns."
        extra_fields = {
            **column_scores.extra_fields,
            "in_model": member_indices.__contains__,
            "like": like_names.__getitem__,
        }
        remarks = (*column_scores.remarks, remark)
        fitters = {index: self.create_conditional_fitter({index}) for index in member_indices}
        return column_scores._replace(
            extra_fields=extra_fields, remarks=remarks, conditional_fitters=fitters
        )


def _find_similar_members(
    correlations: MemberCorrelations,
    arrangement: RowArrangement,
    is_categorical: bool,
    block: Block,
) -> Array:
    """Return each column's most correlated member, or -1 below `MIN_LIKE_CORRELATION`."""
    columns = arrangement.prepare_columns(block, is_categorical, with_ranks=False)
    r_squared, _ = correlations.correlate_columns(columns)
    return np.where(r_squared.max(axis=0) >= MIN_LIKE_CORRELATION**2, r_squared.argmax(axis=0), -1)


def _evaluate_block(
    stepwise: StepwiseSelector,
    arrangement: RowArrangement,
    with_ranks: bool,
    is_categorical: bool,
    block: Block,
) -> Array:
    """Return the columns' states, stacked above the fields of their `ColumnEvidence`."""
    states = compute_column_states(block)
    if states.max() == INFINITE:
        return states
    evidence = stepwise.evaluate_columns(
        arrangement.prepare_columns(block, is_categorical, with_ranks)
    )
    evidence.log_evidence[states == CONSTANT] = -np.inf
    return np.vstack([states, *evidence])
