"""Multiallelic variants: testing each ALT allele given the others, as `plink2 --glm` does.

The alleles of a variant are correlated, so one that is tested alone takes an effect from another.
Each is therefore scored again under a null model of its own, with the other alleles as covariates
except the most common one, which is the baseline. That costs a model fit per allele, so it is done
for the variants with the best scores. The others have little effect to pass between their alleles.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mdcscreen.data.dataset import Dataset
from mdcscreen.data.inputs import Inputs
from mdcscreen.data.sources.memory import ArraySource
from mdcscreen.engine.executor import Executor
from mdcscreen.engine.single_pass import run_single_pass
from mdcscreen.methods.capabilities import Capability
from mdcscreen.methods.scorers.column_scores import CONSTANT, ColumnScores, merge_column_scores
from mdcscreen.methods.settings import Settings
from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.stats.null_model.conditional import ConditionalModelFitter
from mdcscreen.stats.null_model.covariates import SlopeTermName
from mdcscreen.stats.null_model.fitted import FittedNullModel

# The number of variants that are scored again is limited so that their null models hold about this
# many rows in total, but lies between these bounds. All three are heuristics that limit the time.
_MAX_REFIT_ROW_COUNT = 2**19
_MIN_VARIANT_COUNT = 8
_MAX_VARIANT_COUNT = 256
# With a dense kinship matrix a fit takes cubic time, and the sum of n³ is limited instead.
_MAX_DENSE_FIT_COST = 2**33


def condition_on_other_alleles(
    inputs: Inputs,
    null_model: FittedNullModel,
    column_scores: ColumnScores,
    settings: Settings,
) -> tuple[Inputs, ColumnScores]:
    """Replace the scores of multiallelic variants, and record their baselines in `inputs`."""
    data = inputs.data
    if inputs.groups or settings.is_search or not (variants := _find_multiallelic_variants(data)):
        return inputs, column_scores
    max_count = _count_refitted_variants(null_model, settings)
    variants.sort(key=lambda indices: -column_scores.scores[indices].max())

    allele_settings = replace(settings, keep=None)
    other_alleles = data.annotations["other_allele"].astype(object)
    parts: list[tuple[slice | Indices, ColumnScores]] = [(slice(None), column_scores)]
    model_fitter = ConditionalModelFitter(inputs, null_model, settings.classes)
    fitters = {}
    for column_index, counts, covariates, baseline in _iterate_alleles(data, variants[:max_count]):
        fit_model = partial(model_fitter.fit_model, covariates, SlopeTermName)
        location = {"chromosome": data.annotations["chromosome"][[column_index]]}
        allele_data = Dataset(
            ArraySource(counts[:, None]), annotations=location, chromosome_set=data.chromosome_set
        )
        allele_inputs = replace(inputs, data=allele_data)
        scores = run_single_pass(allele_inputs, fit_model(), allele_settings, Executor(1, False))
        if scores.states[0] != CONSTANT:
            parts.append((np.array([column_index]), scores))
            fitters[column_index] = fit_model
            other_alleles[column_index] = baseline

    merged_scores = merge_column_scores(parts, data.shape[1])
    annotations = {**data.annotations, "other_allele": other_alleles}
    inputs = replace(
        inputs,
        data=replace(data, annotations=annotations),
        notes=(*inputs.notes, _format_note(len(variants), max_count)),
    )
    return inputs, merged_scores._replace(
        conditional_fitters=fitters, remarks=column_scores.remarks
    )


def _count_refitted_variants(null_model: FittedNullModel, settings: Settings) -> int:
    """Return the largest number of variants to score again, or 0 if the method cannot."""
    capability = Capability.ADJUSTED_PVALUES if settings.null else Capability.COVARIATES
    if capability not in settings.screener.capabilities or settings.screener.pools_variances:
        return 0
    row_count = len(null_model.targets)
    count = min(max(_MAX_REFIT_ROW_COUNT // row_count, _MIN_VARIANT_COUNT), _MAX_VARIANT_COUNT)
    return (
        min(count, _MAX_DENSE_FIT_COST // row_count**3) if null_model.covariance.is_dense else count
    )


def _find_multiallelic_variants(data: Dataset) -> list[Indices]:
    """Return the column indices of each variant that has a column for several ALT alleles."""
    if (allele_numbers := data.annotations.get("allele_number")) is None or not data.chromosome_set:
        return []
    positions = data.annotations["position"]
    continues_variant = (np.diff(allele_numbers) > 0) & (np.diff(positions) == 0)
    edges = np.flatnonzero(np.diff(continues_variant, prepend=False, append=False))
    return [np.arange(first, last + 1) for first, last in edges.reshape(-1, 2)]


def _iterate_alleles(
    data: Dataset, variants: Sequence[Indices]
) -> Iterator[tuple[int, Floats, list[Floats], str]]:
    """Yield each ALT's column index, its counts, those of its covariates, and its baseline."""
    assert data.chromosome_set
    for column_indices in variants:
        alternative_counts = data.source.take(column_indices)
        labels = data.annotations["chromosome"][column_indices]
        reference_counts = data.chromosome_set.compute_ploidies(labels)[0] - alternative_counts.sum(
            1
        )
        counts = np.vstack([reference_counts, alternative_counts.T])
        alleles = [
            data.annotations["other_allele"][column_indices[0]],
            *data.annotations["allele"][column_indices],
        ]
        totals = np.nansum(counts, axis=1)
        means = totals / max(np.count_nonzero(~np.isnan(reference_counts)), 1)
        imputed_counts = np.where(np.isnan(counts), means[:, None], counts)
        present_alleles = [index for index in np.argsort(-totals, kind="stable") if totals[index]]
        for allele_index, column_index in enumerate(column_indices.tolist(), start=1):
            others = [index for index in present_alleles if index != allele_index]
            if totals[allele_index] and others:
                covariates = list(imputed_counts[others[1:]])
                yield column_index, counts[allele_index], covariates, alleles[others[0]]


def _format_note(variant_count: int, max_count: int) -> str:
    note = f"Multiallelic variants: {variant_count:,}, with a column for each ALT"
    if not max_count:
        return f"{note}, which is tested against all other alleles together."
    scope = "" if variant_count <= max_count else f" in the best {max_count:,} of them"
    return f"{note}, which is tested given the other alleles{scope}."
