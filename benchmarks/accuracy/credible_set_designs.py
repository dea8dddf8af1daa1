"""The designs that judge credible sets: effects planted in the columns of public data sets.

They were specified before the sampler was written. Do not use them to tune it: write others for
that. Every run draws new columns, causes, signs and errors.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from benchmarks.accuracy.held_out_models import (
    choose_active_columns,
    read_mouse_genotypes,
    read_table,
    sample_columns,
    standardize,
)
from benchmarks.harness.workloads import DATA_DIRECTORY
from mdcscreen.numerics.ranks import compute_normal_scores

MOUSE_ROW_COUNT = 500
MOUSE_SNP_COUNT = 1000


def draw_table_columns(rng, file_name, response_count=1):
    return sample_columns(rng, read_table(DATA_DIRECTORY / file_name, response_count))


def draw_mouse_snps(rng):
    """Draw mice, and consecutive SNPs so that their linkage is retained."""
    X = read_mouse_genotypes(DATA_DIRECTORY)
    start = rng.integers(X.shape[1] - MOUSE_SNP_COUNT)
    row_indices = rng.choice(len(X), MOUSE_ROW_COUNT, replace=False)
    return X[row_indices, start : start + MOUSE_SNP_COUNT].astype(float)


# By name: a function that draws X, the number of causes, and the fraction of variance explained.
DATA_SETS = {
    "DLBCL": (lambda rng: draw_table_columns(rng, "dlbcl.csv.gz", 2), 5, 0.65),
    "rat eye": (lambda rng: draw_table_columns(rng, "rat_eye_full.csv.gz"), 4, 0.75),
    "riboflavin": (lambda rng: draw_table_columns(rng, "riboflavin.csv.gz"), 3, 0.8),
    "gasoline": (lambda rng: draw_table_columns(rng, "gasoline.csv"), 2, 0.8),
    "mice": (draw_mouse_snps, 5, 0.45),
}
# Functions of a column's normal scores. The causes of a run take distinct ones, at random.
CURVES = (
    np.square,
    lambda z: np.abs(z - 0.3),
    lambda z: np.cos(2.5 * z),
    lambda z: np.sin(3 * z),
    lambda z: 1.0 * (z > np.median(z)) + (z >= np.median(z)),
)
# Each has variance 1. "clipped" errors are normal, and y is then raised to its 30% quantile.
ERRORS = {
    "normal": lambda rng, n: rng.standard_normal(n),
    "skewed": lambda rng, n: (rng.lognormal(size=n) - np.exp(0.5)) / np.sqrt(np.e * (np.e - 1)),
    "heavy-tailed": lambda rng, n: rng.standard_t(3, n) / np.sqrt(3),
    "clipped": lambda rng, n: rng.standard_normal(n),
}


class Design(NamedTuple):
    """One row of the table.

    `shapes` is "straight", "mixed", or "none" for pure noise. `variant` is "product" for a product
    of two causes that the model omits, "classes", "censored", "covariate", "kinship", or "".
    """

    data_set: str
    shapes: str
    errors: str = "normal"
    variant: str = ""

    def __str__(self):
        return ", ".join(filter(None, self))

    def draw(self, rng):
        """Return X, y, the further options of `screen`, and the indices of the causes."""
        draw_columns, cause_count, r_squared = DATA_SETS[self.data_set]
        X = draw_columns(rng)
        errors = ERRORS[self.errors](rng, len(X))
        if self.shapes == "none":
            signal = np.zeros(len(X))
            cause_indices = np.empty(0, int)
        else:
            cause_indices, causes = choose_active_columns(rng, X, cause_count)
            signal = self._draw_signal(rng, causes) * np.sqrt(r_squared / (1 - r_squared))
        y = signal + errors
        if self.errors == "clipped":
            y = np.maximum(y, np.quantile(y, 0.3))
        options = {}
        if self.variant == "classes":
            y = rng.random(len(X)) < expit(2 * signal - 1)
        elif self.variant == "censored":
            times = rng.exponential(np.exp(-signal))
            censoring_times = rng.exponential(2, len(X))
            y = np.minimum(times, censoring_times)
            options["event"] = times <= censoring_times
        elif self.variant == "covariate":
            options["covariates"] = standardize(X[:, :20].mean(axis=1)) + rng.normal(size=len(X))
            y = y + options["covariates"]
        elif self.variant == "kinship":
            options["kinship"] = np.corrcoef(standardize(X.T).T)
        return X, y, options, cause_indices

    def _draw_signal(self, rng, causes):
        terms = causes
        if self.shapes == "mixed":
            curve_indices = rng.permutation(len(CURVES))
            scores = map(compute_normal_scores, causes)
            terms = np.array([CURVES[k](z) for k, z in zip(curve_indices, scores, strict=False)])
        signal = rng.choice([-1, 1], len(terms)) @ standardize(terms)
        if self.variant == "product":
            signal += 1.5 * standardize(np.prod(standardize(causes[:2]), axis=0))
        return standardize(signal)


DESIGNS = (
    *(Design(name, shapes) for shapes in ("straight", "mixed") for name in DATA_SETS),
    Design("DLBCL", "straight", "skewed"),
    Design("rat eye", "mixed", "skewed"),
    Design("riboflavin", "straight", "heavy-tailed"),
    Design("DLBCL", "mixed", "heavy-tailed"),
    Design("rat eye", "straight", "clipped"),
    Design("mice", "mixed", "clipped"),
    Design("DLBCL", "mixed", variant="product"),
    Design("rat eye", "straight", variant="product"),
    Design("DLBCL", "mixed", variant="classes"),
    Design("DLBCL", "mixed", variant="censored"),
    Design("rat eye", "mixed", variant="covariate"),
    Design("rat eye", "straight", variant="kinship"),
    Design("DLBCL", "none", "skewed"),
    Design("rat eye", "none", "heavy-tailed"),
    Design("riboflavin", "none", "clipped"),
    Design("gasoline", "none"),
    Design("mice", "none"),
    Design("rat eye", "none", variant="classes"),
    Design("rat eye", "none", variant="censored"),
)
