"""The type I error rate and the power with `kinship`.

The designs were specified before the method, and are held out from its development.

    python -m benchmarks.calibration.kinship [kinship] [kinship-power]
"""

import sys
from functools import cache, partial

import numpy as np
from scipy import signal, sparse, stats

import mdcscreen as ms
from benchmarks.harness.tables import (
    create_rng,
    format_error_rates,
    format_power_comparison,
    print_tables,
)
from benchmarks.harness.workloads import MOUSE_PATH


def draw_sibships(rng, family_count, family_size, frequencies):
    """Draw children of unrelated parents. `frequencies` is [variant] or [family, variant]."""
    p = np.shape(frequencies)[-1]
    parents = rng.random((4, family_count, 1, p)) < np.reshape(frequencies, (-1, 1, p))
    transmissions = rng.random((2, family_count, family_size, p)) < 0.5
    return (
        np.where(transmissions, parents[:2], parents[2:]).sum(axis=0, dtype=np.int8).reshape(-1, p)
    )


def draw_heritable_trait(rng, family_count, family_size, heritability=0.5):
    """Draw a trait of variance 1, whose additive genetic part is due to no screened variant."""
    family_effects = np.repeat(rng.normal(size=family_count), family_size)
    return (heritability / 2) ** 0.5 * family_effects + (1 - heritability / 2) ** 0.5 * rng.normal(
        size=family_count * family_size
    )


def build_pedigree_matrix(family_count, family_size):
    return (
        np.kron(np.eye(family_count), np.ones((family_size, family_size)))
        + np.eye(family_count * family_size)
    ) / 2


def draw_autoregressive_rows(rng, n, p):
    return signal.lfilter([0.19**0.5], [1, -0.9], rng.normal(size=(n + 50, p)), axis=0)[50:]


def draw_time_series(rng):
    values = draw_autoregressive_rows(rng, 300, 501)
    return {"X": values[:, 1:], "y": values[:, 0]}


def draw_missing_values(rng):
    data = draw_time_series(rng)
    return data | {"X": np.where(rng.random((300, 500)) < 0.2, np.nan, data["X"])}


def draw_subject_labels(rng):
    subjects = np.repeat(np.arange(30), 10)
    X = rng.normal(size=(30, 1000))[subjects] + rng.normal(size=(300, 1000))
    return {"X": X, "y": subjects % 2 == 0}


def draw_latent_factor(rng):
    factor = rng.normal(size=200)
    X = np.outer(factor, rng.normal(0, 0.6, 3000)) + rng.normal(size=(200, 3000))
    return {"X": X, "y": factor + rng.normal(size=200)}


def draw_batches(rng):
    batch = np.repeat(np.arange(12), 5 + rng.poisson(rng.exponential(20, 12)))
    X = rng.poisson(np.exp(0.7 * rng.normal(size=(12, 1500))[batch] - 1.5))
    y = rng.normal(size=12)[batch] + rng.normal(size=len(batch))
    return {"X": sparse.csc_array(X.astype(np.float32)), "y": y}


def draw_siblings(rng, transform=lambda y: y, **options):
    X = draw_sibships(rng, 80, 5, rng.uniform(0.05, 0.5, 2000))
    return {"X": X, "y": transform(draw_heritable_trait(rng, 80, 5, 0.8)), **options}


def draw_with_covariates(rng):
    data = draw_siblings(rng)
    age = rng.normal(size=400)
    sex = rng.random(400) < 0.5
    y = age + age**2 / 2 + sex + (1 + sex) * data["y"]
    return data | {"y": y, "covariates": np.column_stack([age, sex])}


def draw_private_alleles(rng, kinship=True, transform=lambda y: y > stats.norm.isf(0.05)):
    """Half of the variants are common, and half are in one to five of the families."""
    frequencies = np.r_[rng.uniform(0.1, 0.5, 1000), rng.uniform(0.002, 0.012, 1000)]
    X = draw_sibships(rng, 100, 8, frequencies)
    y = draw_heritable_trait(rng, 100, 8, 0.8)
    return {"X": X, "y": transform(y), "kinship": kinship}


def draw_populations(rng):
    ancestral_frequencies = rng.uniform(0.1, 0.5, 2000)
    group = np.arange(600) % 3
    frequencies = rng.beta(ancestral_frequencies * 19, (1 - ancestral_frequencies) * 19, (3, 2000))
    X = rng.binomial(2, frequencies[group]).astype(np.int8)
    return {"X": X, "y": rng.random(600) < np.array([0.03, 0.1, 0.4])[group]}


@cache
def read_mouse_genotypes():
    """Read the genotypes on the odd chromosomes, and those on the even ones."""
    data = ms.read(MOUSE_PATH)
    X = data.source.take(np.arange(data.shape[1]))
    is_odd = np.array([int(name) % 2 == 1 for name in data.annotations["chromosome"]])
    is_polymorphic = np.nanstd(X, axis=0) > 0
    return X[:, is_odd & is_polymorphic], X[:, ~is_odd & is_polymorphic].astype(np.int8)


def draw_other_chromosome_effects(rng):
    causal_genotypes, screened_genotypes = read_mouse_genotypes()
    genetic_values = stats.zscore(
        causal_genotypes[:, rng.choice(causal_genotypes.shape[1], 200)]
    ) @ rng.normal(size=200)
    return {
        "X": screened_genotypes,
        "y": stats.zscore(genetic_values) + rng.normal(size=len(screened_genotypes)),
    }


NULLS = {
    "300 rows in an AR(0.9) series": draw_time_series,
    "the same, 20% missing values": draw_missing_values,
    "30 subjects of 10 rows, a label each": draw_subject_labels,
    "a hidden factor behind y and 3,000 columns": draw_latent_factor,
    "sparse counts in 12 hidden batches of unequal size": draw_batches,
    "80 sibships of 5": draw_siblings,
    "the same, log-normal y": partial(draw_siblings, transform=np.exp),
    "the same, three classes": partial(
        draw_siblings, transform=partial(np.digitize, bins=[0, 1]), classes=True
    ),
    "the same, covariates that move the mean and the spread": draw_with_covariates,
    "rare alleles, 5% cases, 100 sibships of 8": draw_private_alleles,
    "the same, with the pedigree's matrix": partial(
        draw_private_alleles, kinship=build_pedigree_matrix(100, 8)
    ),
    "the same, estimated, log-normal y": partial(draw_private_alleles, transform=np.exp),
    "three populations with 3%, 10% and 40% cases": draw_populations,
    "mice, causes on the other chromosomes": draw_other_chromosome_effects,
}


def tabulate_level(run_count=60):
    """`kinship`: rejections over nominal at 0.05 / 0.001, and the FDR at 0.05, on pure noise"""
    yield "Design", "Kept without", "mdc", "FDR", "sis", "FDR"
    for name, draw in NULLS.items():
        if draw is draw_other_chromosome_effects and not MOUSE_PATH.exists():
            continue
        rng = create_rng(name)
        outcomes_by_method = {"mdc": [], "sis": []}
        unadjusted_selected_counts = []
        for _ in range(run_count // 3 if draw is draw_other_chromosome_effects else run_count):
            data = {"kinship": True, "keep": ms.FDR(0.05)} | draw(rng)
            unadjusted_selected_counts.append(len(ms.screen(**data | {"kinship": False}).selected))
            for method, outcomes in outcomes_by_method.items():
                result = ms.screen(**data, method=method)
                outcomes.append((result.pvalues, len(result.selected) > 0))
        cells = []
        for outcomes in outcomes_by_method.values():
            cells += format_error_rates(outcomes)
        yield name, f"{np.mean(unadjusted_selected_counts):,.0f}", *cells


def compute_gls_pvalue(x, y, covariance):
    """Run the generalised least squares t test, given the true `covariance`."""
    intercept, x, y = np.linalg.solve(
        np.linalg.cholesky(covariance), np.c_[np.ones(len(x)), x, y]
    ).T
    x, y = (
        values - intercept * (intercept @ values) / (intercept @ intercept) for values in (x, y)
    )
    r_squared = (x @ y) ** 2 / (x @ x) / (y @ y)
    return stats.f.sf(r_squared / (1 - r_squared) * (len(y) - 2), 1, len(y) - 2)


def draw_sibling_effect(rng, family_count, is_estimated):
    X = draw_sibships(rng, family_count, 5, rng.uniform(0.2, 0.5, 2000))
    K = build_pedigree_matrix(family_count, 5)
    y = draw_heritable_trait(rng, family_count, 5) + 2 / family_count**0.5 * X[:, 0]
    return X if is_estimated else X[:, :1], y, is_estimated or K, (K + np.eye(len(K))) / 2


def draw_series_effect(rng, family_count):
    n = 5 * family_count
    X = draw_autoregressive_rows(rng, n, 2000)
    K = 0.9 ** np.abs(np.arange(n) - np.arange(n)[:, None])
    y = draw_autoregressive_rows(rng, n, 1)[:, 0] + rng.normal(size=n) + 8 / n**0.5 * X[:, 0]
    return X, y, True, K + np.eye(n)


EFFECTS = {
    "sibships, the pedigree's matrix": partial(draw_sibling_effect, is_estimated=False),
    "sibships, estimated": partial(draw_sibling_effect, is_estimated=True),
    "an AR(0.9) series, estimated": draw_series_effect,
}


def tabulate_power(run_count=300):
    """`kinship`: the power of "sis" at 0.05, beside a mixed model that knows the covariance"""
    yield "Design", "Rows", "Peer", "Ours", "Ratio"
    for name, draw in EFFECTS.items():
        for family_count in 20, 60:
            rng = create_rng(name, family_count)
            rejections = []
            for _ in range(run_count):
                X, y, kinship, covariance = draw(rng, family_count)
                our_pvalue = ms.screen(X, y, method="sis", kinship=kinship, pvalues=True).pvalues[0]
                peer_pvalue = compute_gls_pvalue(X[:, 0], y, covariance)
                rejections.append([peer_pvalue <= 0.05, our_pvalue <= 0.05])
            yield name, 5 * family_count, *format_power_comparison(rejections, lower_limit=0.9)


TABLES = {"kinship": [tabulate_level], "kinship-power": [tabulate_power]}

if __name__ == "__main__":
    sys.exit(print_tables(TABLES, sys.argv[1:]))
