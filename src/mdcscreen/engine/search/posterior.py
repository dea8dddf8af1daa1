"""Credible sets for a finished search: the choice of the sampler's pool, and its results by column.

A member's substitutes may rank anywhere in the last pass, since the member explains their effects.
One more pass finds them, by their evidence in the member's absence and their correlation with it.
"""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from mdcscreen.engine.search.correlations import MemberCorrelations
from mdcscreen.engine.search.evidence import compute_logsumexp
from mdcscreen.engine.search.model import AdditiveModel
from mdcscreen.engine.search.passes import MIN_LIKE_CORRELATION, Search
from mdcscreen.engine.search.rows import RowArrangement
from mdcscreen.engine.search.sampler import ComponentSampler, SamplerPool
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.ranks import sort_by_score
from mdcscreen.stats.credible_sets import MIN_SET_CORRELATION, CredibleSet, find_credible_sets

# The constants below are heuristics that trade the completeness of the pool for time.
# The best columns of each ranking that are always in the pool, as a fraction of the search's pool.
MIN_POOL_FRACTION = 1 / 4
# The most close substitutes that each ranking adds, as a multiple of the search's pool.
MAX_POOL_MULTIPLE = 2
# A substitute is close if it has at least this log ratio of its member's evidence.
MIN_CLOSE_LOG_RATIO = -5
# The number of each member's most correlated columns that are always in the pool.
NEIGHBOR_COUNT = 8
# Sets whose probabilities agree to this many decimals are ordered by their evidence.
PROBABILITY_DECIMALS = 3


class Posterior(NamedTuple):
    """The credible sets, most probable first, and every column's inclusion probability.

    `replaced_indices` has, for each set, the search's members that its columns stand in for.
    """

    credible_sets: tuple[CredibleSet, ...]
    inclusion_probabilities: Floats
    replaced_indices: tuple[Indices, ...]


class _ReducedModel(NamedTuple):
    """The model without one member, the member's best aspect, and its log evidence in that."""

    model: AdditiveModel
    aspects: slice
    member_log_evidence: float


class _Substitutes(NamedTuple):
    """For each column, the member that it could best replace, and the most correlated member."""

    substitute_members: Array
    log_ratios: Floats  # its log evidence for a line or a parabola, minus that member's
    neighbor_members: Array
    r_squared: Floats


def sample_posterior(search: Search, log_evidence: Floats, q: float) -> Posterior:
    """Sample the posterior around the model of `search`, and find its credible sets at level `q`.

    `log_evidence` is every column's, given that model. It is -inf for a constant column.
    """
    # A column outside the pool could enter only the component that starts empty.
    inclusion_probabilities = expit(log_evidence - np.log(len(log_evidence)))
    if np.isneginf(log_evidence).all():
        return Posterior((), inclusion_probabilities, ())
    model = search.stepwise.model
    pool = _build_pool(search, log_evidence)
    steps = ComponentSampler(model, pool).run_sweeps(np.random.default_rng(search.settings.seed))
    inclusion_probabilities[pool.column_indices] = steps.compute_inclusion_probabilities()

    @cache
    def compute_r_squared(position: int) -> Floats:
        member = model.create_member(position, pool.columns, position, model.priors)
        r_squared = model.build_correlations([member]).correlate_columns(pool.columns)[0][0]
        r_squared[position] = 1  # which merged levels would not give
        return np.asarray(r_squared)

    pool_sets = find_credible_sets(steps, compute_r_squared, q)
    pool_log_evidence = log_evidence[pool.column_indices]
    pool_sets.sort(
        key=lambda pool_set: (
            -round(pool_set.probability, PROBABILITY_DECIMALS),
            -pool_log_evidence[pool_set.column_indices].max(),
        )
    )
    member_positions = np.searchsorted(pool.column_indices, search.get_member_indices())
    credible_sets = []
    replaced_indices = []
    for positions, probability in pool_sets:
        credible_sets.append(CredibleSet(pool.column_indices[positions], probability))
        lead_r_squared = compute_r_squared(int(positions[0]))
        replaced_positions = _find_replaced_members(positions, member_positions, lead_r_squared)
        replaced_indices.append(pool.column_indices[replaced_positions])
    return Posterior(tuple(credible_sets), inclusion_probabilities, tuple(replaced_indices))


def _find_replaced_members(
    set_positions: Indices, member_positions: Indices, lead_r_squared: Floats
) -> Indices:
    """Return the members in a set, or else the one that is most correlated with its lead column."""
    if len(common_positions := np.intersect1d(set_positions, member_positions)):
        return common_positions
    nearest = sort_by_score(member_positions, lead_r_squared)[:1]
    return nearest[lead_r_squared[nearest] >= MIN_SET_CORRELATION**2]


def _build_pool(search: Search, log_evidence: Floats) -> SamplerPool:
    """Pool the members, their substitutes, and the columns with the most evidence given them."""
    member_indices = search.get_member_indices()
    varying_indices = np.flatnonzero(log_evidence > -np.inf)
    min_count = int(MIN_POOL_FRACTION * search.pool_size)
    is_pooled = np.full(len(log_evidence), False)
    is_pooled[member_indices] = True
    is_pooled[sort_by_score(varying_indices, log_evidence)[:min_count]] = True
    excluded_log_ratios = np.empty(0)
    if len(member_indices):
        substitutes = _find_substitutes(search)
        is_pooled[_select_substitutes(substitutes, varying_indices, search.pool_size)] = True
        excluded_indices = varying_indices[~is_pooled[varying_indices]]
        excluded_log_ratios = _sum_substitute_ratios(
            substitutes, excluded_indices, search.stepwise.model
        )
    pool_indices = np.flatnonzero(is_pooled)
    return SamplerPool(
        pool_indices,
        search.prepare_columns(pool_indices, search.inputs.data.source.take(pool_indices)),
        float(logsumexp(np.where(is_pooled, -np.inf, log_evidence))),
        excluded_log_ratios,
        len(log_evidence),
    )


def _sum_substitute_ratios(
    substitutes: _Substitutes, column_indices: Indices, model: AdditiveModel
) -> Floats:
    """Return for each member the log of the total ratio of its substitutes among `column_indices`.

    Log evidence is about proportional to the variance explained, so a near copy is credited with
    the fraction r² of its member's, in case a parabola misses the shape.
    """
    substitutes = _Substitutes(*(field[column_indices] for field in substitutes))
    neighbor_members = substitutes.neighbor_members.astype(np.intp)
    member_log_evidence = np.maximum(compute_logsumexp(model.member_log_evidence), 0)
    copy_log_ratios = (substitutes.r_squared - 1) * member_log_evidence[neighbor_members]
    is_copy = substitutes.r_squared >= MIN_LIKE_CORRELATION**2
    is_copy &= copy_log_ratios > substitutes.log_ratios
    total_log_ratios = np.full(len(model.members), -np.inf)
    np.logaddexp.at(
        total_log_ratios,
        np.where(is_copy, neighbor_members, substitutes.substitute_members.astype(np.intp)),
        np.where(is_copy, copy_log_ratios, substitutes.log_ratios),
    )
    return total_log_ratios


def _select_substitutes(
    substitutes: _Substitutes, varying_indices: Indices, pool_size: int
) -> Indices:
    """Select by evidence, and for shapes that a parabola misses, by correlation."""
    min_count = int(MIN_POOL_FRACTION * pool_size)
    max_count = MAX_POOL_MULTIPLE * pool_size
    by_evidence = sort_by_score(varying_indices, substitutes.log_ratios)[:max_count]
    close_count = np.count_nonzero(substitutes.log_ratios[by_evidence] >= MIN_CLOSE_LOG_RATIO)
    is_correlated = substitutes.r_squared[varying_indices] >= MIN_SET_CORRELATION**2
    by_correlation = sort_by_score(varying_indices[is_correlated], substitutes.r_squared)
    copy_count = np.count_nonzero(substitutes.r_squared[by_correlation] >= MIN_LIKE_CORRELATION**2)
    neighbor_members = substitutes.neighbor_members[by_correlation]
    neighbors = [
        by_correlation[neighbor_members == member_index][: 1 + NEIGHBOR_COUNT]
        for member_index in np.unique(neighbor_members)
    ]
    close_substitutes = by_evidence[: max(int(close_count), min_count)]
    copies, weaker_correlates = np.split(by_correlation, [copy_count])
    # Two of these may together replace a member, though neither could alone.
    partners = weaker_correlates[:: len(weaker_correlates) // max_count + 1]
    return np.concatenate([close_substitutes, copies[:max_count], partners, *neighbors])


def _find_substitutes(search: Search) -> _Substitutes:
    """Make a pass over all columns. The model must have members."""
    model = search.stepwise.model
    reduced_models = []
    for member in model.members:
        column_index = member.column_index
        values = search.member_values[column_index][:, None]
        column = search.prepare_columns(np.array([column_index]), values)
        reduced = model.copy_with_members([other for other in model.members if other is not member])
        aspect_log_evidence = compute_logsumexp(reduced.compute_log_evidence(column)[..., 0].T)
        aspect = int(aspect_log_evidence.argmax())
        reduced_models.append(
            _ReducedModel(reduced, slice(aspect, aspect + 1), aspect_log_evidence[aspect])
        )
    evaluate_block = partial(
        _evaluate_substitutes, reduced_models, model.correlations, search.row_arrangement
    )
    return _Substitutes(*search.map_columns(evaluate_block, len(_Substitutes._fields)))


def _evaluate_substitutes(
    reduced_models: list[_ReducedModel],
    correlations: MemberCorrelations,
    arrangement: RowArrangement,
    is_categorical: bool,
    block: Block,
) -> Array:
    """Return the fields of `_Substitutes` as [field, column]."""
    columns = arrangement.prepare_columns(block, is_categorical, with_ranks=False)
    log_evidence = np.array(
        [
            compute_logsumexp(reduced.model.compute_log_evidence(columns, reduced.aspects)[0])
            for reduced in reduced_models
        ]
    )
    log_ratios = log_evidence - [[reduced.member_log_evidence] for reduced in reduced_models]
    r_squared, _ = correlations.correlate_columns(columns)
    substitutes = _Substitutes(
        log_ratios.argmax(axis=0),
        log_ratios.max(axis=0),
        r_squared.argmax(axis=0),
        r_squared.max(axis=0),
    )
    return np.vstack(substitutes)
