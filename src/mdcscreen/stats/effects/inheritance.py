"""The `shape` of a genotype: its mode of inheritance, for the allele that is counted.

The response has the level mᵍ among the rows with g = 0, 1 or 2 copies, with the precision wᵍ. Each
mode is a line through those three points on its own coding of g, and explains a chi-square of one
degree of freedom. The mode with the largest chi-square, less a penalty, is chosen.
"""

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats
from mdcscreen.numerics.scaling import standardize
from mdcscreen.stats.effects.contrast import orient_effects
from mdcscreen.stats.effects.estimates import get_event_outcome
from mdcscreen.stats.null_model.fitted import FittedNullModel

# Each mode's coding of 0, 1 and 2 copies, and its penalty. The penalties are heuristics: 4 is about
# the 5% point of a chi-square, and makes "additive" the answer unless the data contradict it.
MODES = {
    "additive": ((0, 1, 2), 0),
    "dominant": ((0, 1, 1), 4),
    "recessive": ((0, 0, 1), 4),
    "overdominant": ((0, 1, 0), 6),
}
# Haldane's (1956) correction, which keeps the logarithm of a count finite.
_COUNT_CORRECTION = 0.5


@np.errstate(all="ignore")
def classify_inheritance(null_model: FittedNullModel, allele_counts: Floats) -> Array:
    """Name the mode of each column of the n-by-k `allele_counts`. Dosages are rounded."""
    levels, precisions = _estimate_genotype_levels(null_model, np.rint(allele_counts))
    weights = precisions / precisions.sum(axis=0)
    penalized_statistics = []
    for coding, penalty in MODES.values():
        codes = np.array(coding)[:, None]
        centered_codes = codes - (weights * codes).sum(axis=0)
        cross_products = (precisions * centered_codes * levels).sum(axis=0)
        code_squares = (precisions * centered_codes**2).sum(axis=0)
        statistics = np.where(code_squares > 1e-9, cross_products**2 / code_squares, 0)
        penalized_statistics.append(statistics - penalty)
    return np.array(list(MODES), object)[np.argmax(penalized_statistics, axis=0)]


def _estimate_genotype_levels(
    null_model: FittedNullModel, genotypes: Floats
) -> tuple[Floats, Floats]:
    """Return m and w as [copies, column]. For events, m is on the logarithmic scale of `effect`."""
    residuals = orient_effects(null_model.response, standardize(null_model.targets[:, 0]))
    outcome = get_event_outcome(null_model.response)
    events = np.zeros(len(residuals)) if outcome is None else outcome.event
    row_vectors = np.array([np.ones(len(residuals)), residuals, events])
    sums = np.stack([row_vectors @ (genotypes == copies) for copies in range(3)], axis=1)
    row_counts, residual_sums, event_counts = sums
    means = residual_sums / np.maximum(row_counts, 1)
    if outcome is None:
        explained_fractions = (means * residual_sums).sum(axis=0) / len(residuals)
        return means, row_counts / np.maximum(1 - explained_fractions, 1e-9)

    event_rate = events.mean()
    if outcome.time is None:  # log odds, from the counts that are adjusted for the covariates
        rates = np.clip(event_rate + means * np.sqrt(event_rate * (1 - event_rate)), 0, 1)
        cases = row_counts * rates + _COUNT_CORRECTION
        controls = row_counts * (1 - rates) + _COUNT_CORRECTION
        return np.log(cases / controls), (row_counts > 0) / (1 / cases + 1 / controls)
    # Martingale residuals are observed less expected events, and have the variance `event_rate`.
    expected_counts = np.maximum(event_counts - residual_sums * np.sqrt(event_rate), 0)
    observed_counts = event_counts + _COUNT_CORRECTION
    log_ratios = np.log(observed_counts / (expected_counts + _COUNT_CORRECTION))
    return log_ratios, (row_counts > 0) * observed_counts
