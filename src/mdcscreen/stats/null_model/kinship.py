"""The null model of related rows: one mixed model per target, under a kinship matrix."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mdcscreen.data.kinship import find_kinship_blocks
from mdcscreen.data.limits import KINSHIP_ROWS
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.basis import Basis
from mdcscreen.stats.covariance.chromosomes import WHOLE_GENOME, ChromosomeKinship
from mdcscreen.stats.covariance.kinship import KinshipFit, VarianceComponents, fit_kinship
from mdcscreen.stats.covariance.kinship_matrix import Kinship
from mdcscreen.stats.covariance.random_effects import LowRankRandomEffects
from mdcscreen.stats.null_model.fitted import Covariance, FittedNullModel, NoteTopic
from mdcscreen.stats.null_model.independent import fit_independent_model
from mdcscreen.stats.null_model.response import Response
from mdcscreen.stats.regression.residual_model import ResidualModel

# The variance of the standard logistic distribution, which is that of a class's liability errors.
_LOGISTIC_VARIANCE = np.pi**2 / 3


def compute_max_kinship_rows(target_count: int) -> int:
    """Compute the row limit of dense kinship, given that each target has an n-by-n matrix."""
    return int(KINSHIP_ROWS.max_size / target_count**0.5)


@dataclass(frozen=True, eq=False)
class KinshipCovariance(Covariance):
    """Rows that share a random effect whose covariance is the kinship matrix.

    Attributes
    ----------
    kinship
        The kinship matrix.
    independent_model
        The fit without kinship.
    target_fits
        The mixed model of each target. Empty if kinship explains no variance of any target.
    genome_covariance
        If `kinship` omits a chromosome, the covariance that has estimated the variance components.
    """

    option_name = "kinship"

    kinship: Kinship
    independent_model: FittedNullModel
    target_fits: tuple[KinshipFit, ...] = ()
    genome_covariance: KinshipCovariance | None = None
    # The estimates for derived responses, which all chromosomes share, by the bytes of the targets.
    _derived_components: dict[bytes, list[VarianceComponents]] = field(
        default_factory=dict, init=False
    )

    def __getstate__(self) -> dict[str, Any]:
        """Omit the whole genome from the model of a chromosome that is sent to a Dask worker."""
        return vars(self) | {"genome_covariance": None}

    @property
    def is_dense(self) -> bool:
        return self.kinship.is_dense

    @property
    def varies_by_chromosome(self) -> bool:
        return bool(self.target_fits) and isinstance(self.kinship, ChromosomeKinship)

    @property
    def adjusts_scores(self) -> bool:
        return bool(self.target_fits)

    def create_random_effects(self) -> LowRankRandomEffects | None:
        if not self.target_fits:
            return None
        if self.is_dense:
            return LowRankRandomEffects.from_kinship(self.kinship)
        # No few eigenvectors describe a block-diagonal matrix, but an intercept per block does.
        return LowRankRandomEffects.from_subjects(find_kinship_blocks(self.kinship.matrix))

    def refit(self, independent_model: FittedNullModel) -> FittedNullModel:
        """Add this kinship, at its variance ratios, to another fit of the same response."""
        components = [fit.components for fit in self.target_fits]
        return _add_random_effect(
            independent_model, self.kinship, components, self.genome_covariance
        )

    def iterate_chromosome_models(
        self, null_model: FittedNullModel, chromosomes: Array
    ) -> Iterator[tuple[Indices, FittedNullModel]]:
        assert isinstance(self.kinship, ChromosomeKinship)
        chromosome_indices = self.kinship.get_chromosome_indices(chromosomes)
        # The response of `null_model` may have been given a reference class since the fit.
        independent_model = replace(self.independent_model, response=null_model.response)
        components = [fit.components for fit in self.target_fits]
        for index in np.unique(chromosome_indices).tolist():
            model = null_model
            if index != WHOLE_GENOME:
                kinship = self.kinship.subtract_chromosome(index)
                model = _add_random_effect(independent_model, kinship, components, self)
            yield np.flatnonzero(chromosome_indices == index), model

    def get_working_model(self, null_model: FittedNullModel) -> FittedNullModel:
        return self.independent_model

    def fit_derived_responses(
        self, null_model: FittedNullModel, responses: Mapping[str, Floats]
    ) -> FittedNullModel:
        independent_model = fit_independent_model(responses, covariates=null_model.covariates)
        if (genome := self.genome_covariance) is None:
            return fit_mixed_model(independent_model, self.kinship)
        key = independent_model.targets.tobytes()
        if key not in genome._derived_components:
            fits = _fit_targets(independent_model, genome.kinship)
            genome._derived_components[key] = [fit.components for fit in fits]
        return _add_random_effect(
            independent_model, self.kinship, genome._derived_components[key], genome
        )

    def compute_min_log_pvalue(self, null_model: FittedNullModel) -> float:
        return self.independent_model.min_log_pvalue

    def permute(self, null_model: FittedNullModel, rng: np.random.Generator) -> FittedNullModel:
        raise NotImplementedError("rows that are related by kinship are not exchangeable")

    def sample_half(self, null_model: FittedNullModel, rng: np.random.Generator) -> Indices:
        return self.independent_model.sample_half(rng)


def fit_mixed_model(independent_model: FittedNullModel, kinship: Kinship) -> FittedNullModel:
    """Add a random effect with the covariance `kinship` to each target of `independent_model`."""
    fits = _fit_targets(independent_model, kinship)
    source = f" (from {kinship.column_count:,} columns)" if kinship.column_count else ""
    finding = "explains none of the variance, so it changes nothing."
    if fits:
        finding = f"explains {_format_variance_fractions(fits)}. {kinship.note}".rstrip()
    duplicates = _describe_duplicate_rows(kinship, independent_model.response)
    null_model = _build_null_model(KinshipCovariance(kinship, independent_model, fits))
    null_model = null_model.add_note(NoteTopic.KINSHIP, f"Kinship{source} {finding}{duplicates}")
    if null_model.covariance.varies_by_chromosome:
        note = "Each chromosome is tested with the kinship of the others."
        return null_model.add_note(NoteTopic.CHROMOSOME_LEFT_OUT, note)
    if not kinship.is_dense:
        return null_model.add_note(NoteTopic.SPARSE_KINSHIP, "The kinship matrix is sparse.")
    return null_model


def _add_random_effect(
    independent_model: FittedNullModel,
    kinship: Kinship,
    components: Sequence[VarianceComponents],
    genome_covariance: KinshipCovariance | None,
) -> FittedNullModel:
    """Fit the targets at known `components`, which are empty if kinship explains no variance."""
    fits = _fit_targets(independent_model, kinship, components) if components else ()
    return _build_null_model(KinshipCovariance(kinship, independent_model, fits, genome_covariance))


def _fit_targets(
    independent_model: FittedNullModel,
    kinship: Kinship,
    components: Sequence[VarianceComponents] = (),
) -> tuple[KinshipFit, ...]:
    """Fit each target, by REML unless it has `components`. Return no fits if every τ is 0."""
    basis = independent_model.basis or Basis.create_constant(len(independent_model.targets))
    fits = tuple(
        fit_kinship(kinship, model, basis, components[index] if components else None)
        for index, model in enumerate(_split_targets(independent_model))
    )
    return fits if any(fit.ratio for fit in fits) else ()


def _build_null_model(covariance: KinshipCovariance) -> FittedNullModel:
    null_model = replace(covariance.independent_model, covariance=covariance)
    if not covariance.target_fits:
        return null_model
    models = tuple(fit.residual_model for fit in covariance.target_fits)
    targets = np.hstack([model.residuals for model in models])
    return replace(null_model, targets=targets, fitted_models=models)


def _describe_duplicate_rows(kinship: Kinship, response: Response) -> str:
    """Count the rows that repeat another. They share its error, which the model does not allow."""
    keys = np.column_stack([kinship.first_identical_rows, response.observed])
    duplicate_count = len(keys) - len(np.unique(keys, axis=0))
    if not duplicate_count:
        return ""
    rows = "1 row is" if duplicate_count == 1 else f"{duplicate_count:,} rows are"
    return (
        f" {rows} identical to an earlier row, in kinship and in the response. Duplicates make "
        "p-values too small: remove them, or use `subjects`."
    )


def _format_variance_fractions(fits: tuple[KinshipFit, ...]) -> str:
    error_variance = 1.0
    quantity = "the variance"
    if fits[0].residual_model.family != "normal":
        error_variance = _LOGISTIC_VARIANCE
        quantity += " of liability to each class" if len(fits) > 1 else " of liability"
    fractions = ", ".join(f"{fit.ratio / (fit.ratio + error_variance):.1%}" for fit in fits)
    return f"{fractions} of {quantity}"


def _split_targets(null_model: FittedNullModel) -> Iterator[ResidualModel]:
    """Yield one model per target. That of a class has `fitted_means` and `effect_scale` 1."""
    for model in null_model.residual_models:
        for residuals in model.residuals.T:
            if model.fitted_means is not None:
                yield replace(model, residuals=residuals[:, None], effect_scale=1)
            elif model.family == "binomial" or null_model.response.labels:
                indicators = residuals > 0
                means = np.full(len(indicators), np.mean(indicators))
                yield ResidualModel(
                    "binomial", (indicators - means)[:, None], 1, fitted_means=means
                )
            else:
                yield replace(model, residuals=residuals[:, None])
