"""Rank transformations that give tied values the same rank."""

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats, Indices


def compute_mid_ranks(values: Array) -> Floats:
    """Compute, for each value, the number of smaller values plus half the number of equal ones."""
    _, level_codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[level_codes])


def compute_normal_scores(values: Array) -> Floats:
    """Compute the standard normal quantile at each value's mid-rank divided by the sample size."""
    from scipy.special import ndtri

    return np.asarray(ndtri(compute_mid_ranks(values) / len(values)))


def sort_by_score(indices: Indices, scores: Floats) -> Indices:
    """Sort `indices` in descending order of their entries of `scores`. Ties keep their order."""
    return indices[np.argsort(-scores[indices], kind="stable")]
