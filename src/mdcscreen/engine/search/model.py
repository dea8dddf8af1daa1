"""A sparse additive model of the response's aspects, and the evidence that it gives for a column.

A member is a column in the model. In each aspect it has the terms of zero or more polynomial bases.
The log evidence of an aspect and a basis is the log of its prior probability times its Bayes
factor. The prior probabilities move towards the aspects and bases for which members were added.
"""

from copy import copy
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from mdcscreen.engine.search.aspects import AspectFitter, build_centered_basis
from mdcscreen.engine.search.correlations import MemberCorrelations
from mdcscreen.engine.search.polynomials import CandidateColumns
from mdcscreen.methods.aspects import RANK_LOCATION
from mdcscreen.methods.polynomials import POLYNOMIAL_BASES, RAW_VALUES
from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.basis import Basis
from mdcscreen.numerics.scaling import orthonormalize, residualize
from mdcscreen.stats.covariance.random_effects import LowRankRandomEffects
from mdcscreen.stats.null_model.covariates import build_covariate_terms
from mdcscreen.stats.null_model.fitted import FittedNullModel

# The initial prior counts as this many members. A heuristic: smaller values adapt faster.
PRIOR_MEMBER_COUNT = 2
# A limit on the members' terms in one fit, whose time grows with the square of their number.
MAX_MEMBER_TERMS = 128
# Each covariate keeps this many smooth terms even if the null model dropped them, since their
# effects may only show once members reduce the residual variance. A heuristic.
COVARIATE_CURVE_COUNT = 4


@dataclass(eq=False)
class ModelMember:
    """A column in the model."""

    column_index: int
    values: Floats
    transforms: Floats  # [transform, row]
    contrasts: Floats | None  # an orthonormal basis of its levels, if it is categorical
    priors: Floats  # [aspect, basis], when it was added
    best_component: tuple[np.intp, ...]  # the aspect and basis for which it was added
    basis_indices: dict[int, list[int]] = field(default_factory=dict)  # by aspect
    terms: dict[int, Floats] = field(default_factory=dict)  # by aspect, orthonormal

    @property
    def linear_basis(self) -> Floats:
        """Orthonormal columns that would also span a duplicate of this column."""
        return self.transforms[RAW_VALUES, :, None] if self.contrasts is None else self.contrasts

    @property
    def unmerged_term_count(self) -> int:
        """The width that `linear_basis` has if no levels are merged."""
        return 1 if self.contrasts is None else len(np.unique(self.values[self.values >= 0])) - 1

    def add_supported_bases(self, log_evidence: Floats) -> None:
        """Add the best basis in the best aspect, and in each aspect with nonnegative evidence."""
        is_supported = log_evidence.max(axis=1) >= min(log_evidence.max(), 0)
        for aspect in np.flatnonzero(is_supported).tolist():
            self.add_basis(aspect, int(log_evidence[aspect].argmax()))

    def add_basis(self, aspect: int, basis_index: int) -> None:
        """Add the terms of one of `POLYNOMIAL_BASES` to an aspect."""
        if self.contrasts is not None:  # which span every basis
            self.basis_indices[aspect] = list(range(len(POLYNOMIAL_BASES)))
            self.terms[aspect] = self.contrasts
            return
        self.basis_indices.setdefault(aspect, []).append(basis_index)
        polynomials = []
        for index in self.basis_indices[aspect]:
            basis = POLYNOMIAL_BASES[index]
            x = self.transforms[basis.transform]
            low, high = np.quantile(x[~np.isnan(self.values)], [0, 1])
            polynomials.append(chebvander(2 * (x - low) / (high - low) - 1, basis.degree))
        self.terms[aspect] = _build_observed_basis(np.hstack(polynomials), self.values)


class AdditiveModel:
    """The covariates and the members, fitted to each aspect.

    Attributes
    ----------
    fixed_terms, level_basis
        The terms that are in every fit: orthonormal columns, and the absorbed levels of a factor.
    priors
        The current prior probabilities, as [aspect, basis].
    member_log_evidence
        Each member's log evidence given the others, as [aspect, member].
    """

    def __init__(
        self, null_model: FittedNullModel, random_effects: LowRankRandomEffects | None = None
    ) -> None:
        self.level_basis, self.fixed_terms = _build_fixed_terms(
            null_model, absorb_levels=random_effects is None
        )
        self.row_count = len(null_model.values)
        self.aspect_fitter = AspectFitter(null_model, random_effects, self.level_basis)
        self.members: list[ModelMember] = []
        self.refit()

    @property
    def null_df_resid(self) -> int:
        """The residual degrees of freedom without members."""
        level_count = self.level_basis.rank if self.level_basis else 0
        return int(self.row_count - self.fixed_terms.shape[1] - level_count)

    def is_full(self) -> bool:
        """Test whether the members use half of the degrees of freedom, or `MAX_MEMBER_TERMS`."""
        term_count = self.null_df_resid - min(fit.df_resid for fit in self.fits)
        return bool(term_count >= min(self.null_df_resid / 2, MAX_MEMBER_TERMS))

    def compute_log_evidence(
        self, columns: CandidateColumns, aspects: slice = slice(None)
    ) -> Floats:
        """Return the log evidence for adding each column, as [aspect, basis, column]."""
        fits = self.fits[aspects]
        priors = self.priors[aspects]
        log_factors = np.full((*priors.shape, columns.column_count), -np.inf)
        if len(columns.contrasts) < columns.column_count:
            numeric = np.array([fit.compute_addition_evidence(columns) for fit in fits])
            log_factors[:, : numeric.shape[1]] = numeric
        for position, contrasts in columns.contrasts.items():
            categorical = [[fit.compute_categorical_evidence(contrasts)] for fit in fits]
            log_factors[..., position] = categorical
        return np.asarray(log_factors + np.log(priors)[..., None])

    def add_member(
        self, column_index: int, columns: CandidateColumns, position: int, log_evidence: Floats
    ) -> None:
        """Add the column at `position` of `columns`, whose [aspect, basis] evidence is given."""
        self.members.append(self.create_member(column_index, columns, position, log_evidence))
        self.extend_member(len(self.members) - 1, log_evidence)

    def create_member(
        self, column_index: int, columns: CandidateColumns, position: int, log_evidence: Floats
    ) -> ModelMember:
        """Create a member without terms, from the arguments of `add_member`."""
        values, transforms = columns.get_column(position)
        contrasts = None
        if position in columns.contrasts:
            rank_residuals = self.fits[RANK_LOCATION].residuals[:, 0]
            targets = np.column_stack([self.aspect_fitter.rank_targets[:, 0], rank_residuals])
            indicators = columns.contrasts[position].build_indicators(targets)
            contrasts = _build_observed_basis(indicators, values)
        best_component = np.unravel_index(log_evidence.argmax(), log_evidence.shape)
        return ModelMember(column_index, values, transforms, contrasts, self.priors, best_component)

    def copy_with_members(self, members: list[ModelMember]) -> AdditiveModel:
        """Return a fitted copy that has `members`. Its robust fits start from this model's."""
        model = copy(self)
        model.aspect_fitter = copy(self.aspect_fitter)
        model.members = members
        model.refit()
        return model

    def extend_member(self, member_index: int, log_evidence: Floats) -> None:
        """Add the bases that a member's [aspect, basis] `log_evidence` supports."""
        self.members[member_index].add_supported_bases(log_evidence)
        self.refit()

    def remove_member(self, member_index: int) -> None:
        """Remove a member from every aspect."""
        del self.members[member_index]
        self.refit()

    def build_correlations(self, members: list[ModelMember]) -> MemberCorrelations:
        """Prepare to correlate columns with `members`."""
        bases = [member.linear_basis for member in members]
        term_counts = [member.unmerged_term_count for member in members]
        return MemberCorrelations(bases, term_counts, self.row_count)

    def residualize(self, values: Floats) -> Floats:
        """Project the fixed terms out of the columns of `values`."""
        if self.level_basis:
            values = self.level_basis.residualize(values)
        return residualize(values, self.fixed_terms)

    def refit(self) -> None:
        """Fit every aspect, and update the priors and the members' evidence."""
        aspect_priors = self.aspect_fitter.priors
        design_matrices = []
        for aspect in range(len(aspect_priors)):
            terms = [member.terms[aspect] for member in self.members if aspect in member.terms]
            design_matrices.append(np.hstack([self.fixed_terms, *terms]))
        self.fits = self.aspect_fitter.fit_aspects(design_matrices)

        basis_priors = [basis.prior for basis in POLYNOMIAL_BASES]
        pseudocounts = PRIOR_MEMBER_COUNT * np.outer(aspect_priors, basis_priors)
        self.member_log_evidence = np.full((len(aspect_priors), len(self.members)), -np.inf)
        term_offsets = [self.fixed_terms.shape[1]] * len(aspect_priors)
        for member_index, member in enumerate(self.members):
            pseudocounts[member.best_component] += 1
            for aspect, member_terms in member.terms.items():
                start = term_offsets[aspect]
                term_offsets[aspect] += member_terms.shape[1]
                term_slice = slice(start, term_offsets[aspect])
                log_factor = self.fits[aspect].compute_retention_evidence(term_slice)
                prior = member.priors[aspect, member.basis_indices[aspect][0]]
                self.member_log_evidence[aspect, member_index] = log_factor + np.log(prior)
        self.priors: Floats = pseudocounts / pseudocounts.sum()
        self.correlations = self.build_correlations(self.members)


def _build_fixed_terms(
    null_model: FittedNullModel, absorb_levels: bool
) -> tuple[Basis | None, Floats]:
    """Return a factor's levels if `absorb_levels`, and a basis of the other covariate terms."""
    row_count = len(null_model.values)
    basis = null_model.basis
    if basis is None:
        return None, np.full((row_count, 1), row_count**-0.5)
    covariate_terms = build_covariate_terms(null_model.covariates, row_count)
    curves = [terms.curves[:, :COVARIATE_CURVE_COUNT] for terms in covariate_terms.values()]
    if not absorb_levels or basis.level_count == 1:
        return None, orthonormalize(np.hstack([basis.toarray(), *curves]))
    level_basis = replace(basis, dense_columns=np.empty((row_count, 0)))
    dense_terms = np.hstack([basis.dense_columns, *curves])
    return level_basis, orthonormalize(dense_terms, level_basis.residualize)


def _build_observed_basis(terms: Floats, values: Floats) -> Floats:
    """Return an orthonormal basis of the centered `terms` that is 0 where `values` is missing."""
    is_observed = ~np.isnan(values)
    observed_basis = build_centered_basis(terms[is_observed])
    basis = np.zeros((len(values), observed_basis.shape[1]))
    basis[is_observed] = observed_basis
    return basis
