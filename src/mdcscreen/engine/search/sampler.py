"""A Gibbs sampler over the members of an additive model, which starts from the search's model.

The model has one component for each member, and one more that starts empty. A component is empty
with prior weight 1, or holds one of the p columns with prior weight 1/p each. Unlike the search's
prior, this does not favor columns that are correlated with members, as those are the substitutes
that a credible set must weigh fairly. A step draws one component given the others, from these
weights times the columns' Bayes factors.

The sampler is approximate: a drawn column gets its best bases rather than random ones, and the
aspects are separate regressions, which have no joint likelihood.
"""

from typing import NamedTuple

import numpy as np

from mdcscreen.engine.search.evidence import compute_logsumexp
from mdcscreen.engine.search.model import AdditiveModel, ModelMember
from mdcscreen.engine.search.polynomials import CandidateColumns
from mdcscreen.methods.aspects import DISPERSION
from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.numerics.cancellation import raise_if_cancelled
from mdcscreen.stats.credible_sets import SamplerSteps

# Heuristics that trade Monte Carlo error for time. A step contributes probabilities and not only
# its draw, but one column that imitates the sum of two gives way to them only every few sweeps.
BURN_IN_SWEEP_COUNT = 4
SWEEP_COUNT = 36


class SamplerPool(NamedTuple):
    """The columns that the sampler may draw, which include the model's members.

    Attributes
    ----------
    column_indices
        The ascending indices in X of `columns`.
    excluded_log_evidence
        The log of the total evidence of the columns outside the pool, given all members. Drawing
        one of those columns leaves the component empty.
    excluded_log_ratios
        For each member, the log of the total evidence of its substitutes outside the pool,
        relative to its own. That ratio is assumed to hold whatever the other components are.
    total_column_count
        p.
    """

    column_indices: Indices
    columns: CandidateColumns
    excluded_log_evidence: float
    excluded_log_ratios: Floats
    total_column_count: int


class _ConditionalFit(NamedTuple):
    """A model without one component, and the log evidence for adding each column of the pool."""

    model: AdditiveModel
    basis_log_evidence: Floats  # [aspect, basis, column]
    log_evidence: Floats  # summed over aspects and bases; -inf for a duplicate of a member


class ComponentSampler:
    """Samples the columns of the components of `model` from `pool`. `model` is not changed."""

    def __init__(self, model: AdditiveModel, pool: SamplerPool) -> None:
        self._model = model
        self._pool = pool
        member_indices = [member.column_index for member in model.members]
        self._initial_positions: list[int] = np.searchsorted(
            pool.column_indices, member_indices
        ).tolist()
        self._members_by_position = dict(zip(self._initial_positions, model.members, strict=True))
        self._positions: list[int | None] = [*self._initial_positions, None]  # by component
        # Most steps draw the column that the component already holds, so most fits recur.
        self._fits_by_positions: dict[tuple[int, ...], _ConditionalFit] = {}

    def run_sweeps(self, rng: np.random.Generator) -> SamplerSteps:
        """Draw every component once in each sweep, and return the steps after the burn-in."""
        component_count = len(self._positions)
        shape = (
            BURN_IN_SWEEP_COUNT + SWEEP_COUNT,
            component_count,
            self._pool.columns.column_count,
        )
        probabilities = np.empty(shape)
        is_in_other_component = np.full(shape, False)
        for step_index in np.ndindex(shape[:2]):
            raise_if_cancelled()
            component_index = step_index[1]
            other_positions = self._get_other_positions(component_index)
            is_in_other_component[step_index][list(other_positions)] = True
            fit = self._fit_members(other_positions)
            probabilities[step_index] = self._compute_probabilities(fit)
            if not fit.model.is_full():  # or else no other column could enter
                self._draw_component(component_index, fit, probabilities[step_index], rng)
        return SamplerSteps(
            probabilities[BURN_IN_SWEEP_COUNT:], is_in_other_component[BURN_IN_SWEEP_COUNT:]
        )

    def _get_other_positions(self, component_index: int) -> tuple[int, ...]:
        positions = self._positions[:component_index] + self._positions[component_index + 1 :]
        return tuple(sorted(position for position in positions if position is not None))

    def _fit_members(self, positions: tuple[int, ...]) -> _ConditionalFit:
        """Fit the members at `positions` of the pool. The fits of about two sweeps are cached."""
        fit = self._fits_by_positions.pop(positions, None)
        if fit is None:
            members = [self._members_by_position[position] for position in positions]
            model = self._model.copy_with_members(members)
            basis_log_evidence = model.compute_log_evidence(self._pool.columns)
            log_evidence = compute_logsumexp(compute_logsumexp(basis_log_evidence))
            _, duplicated_members = model.correlations.correlate_columns(self._pool.columns)
            log_evidence[duplicated_members >= 0] = -np.inf
            fit = _ConditionalFit(model, basis_log_evidence, log_evidence)
        self._fits_by_positions[positions] = fit
        if len(self._fits_by_positions) > 2 * len(self._positions):
            del self._fits_by_positions[next(iter(self._fits_by_positions))]
        return fit

    def _compute_probabilities(self, fit: _ConditionalFit) -> Floats:
        """Compute each column's probability of being in the component that `fit` omits."""
        pool = self._pool
        log_weights: list[Floats] = [  # times p
            fit.log_evidence,
            fit.log_evidence[self._initial_positions] + pool.excluded_log_ratios,
            np.array([pool.excluded_log_evidence, np.log(pool.total_column_count)]),
        ]
        log_total_weight = compute_logsumexp(np.concatenate(log_weights))
        return np.exp(fit.log_evidence - log_total_weight)

    def _draw_component(
        self,
        component_index: int,
        fit: _ConditionalFit,
        probabilities: Floats,
        rng: np.random.Generator,
    ) -> None:
        position = int(np.searchsorted(probabilities.cumsum(), rng.random(), side="right"))
        is_empty = position == len(probabilities)
        self._positions[component_index] = None if is_empty else position
        if not is_empty and position not in self._members_by_position:
            self._members_by_position[position] = self._create_member(position, fit)

    def _create_member(self, position: int, fit: _ConditionalFit) -> ModelMember:
        log_evidence = fit.basis_log_evidence[..., position]
        column_index = int(self._pool.column_indices[position])
        member = fit.model.create_member(column_index, self._pool.columns, position, log_evidence)
        member.add_supported_bases(log_evidence)
        # Evidence is summed over aspects, and is largest in one that lacks the other components.
        # So a member of only one location aspect would leave the next draw unconditional on it.
        for aspect, basis_log_evidence in enumerate(log_evidence):
            if aspect != DISPERSION and aspect not in member.terms:
                member.add_basis(aspect, int(basis_log_evidence.argmax()))
        return member
