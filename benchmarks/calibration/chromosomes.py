"""Leaving one chromosome out: its power beside BOLT-LMM, and the studies that it could harm.

python -m benchmarks.calibration.chromosomes [chromosomes] [chromosomes-power]
"""

import shutil
import subprocess
import sys
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
import pandas as pd
from scipy import signal, stats

import mdcscreen as ms
from benchmarks.harness.tables import create_rng, format_mean, print_tables
from benchmarks.harness.workloads import MOUSE_PATH
from mdcscreen.data.convert import to_dataset
from mdcscreen.engine import kinship
from mdcscreen.stats.covariance import chromosomes

GENOME_WIDE_LEVEL = 5e-8


def draw_chromosome(rng, family_count, family_size, variant_count, correlation=0.9):
    """Draw sibships on a chromosome of one morgan, with `correlation` between latent neighbours."""
    noise = rng.standard_normal((4, family_count, 1, variant_count + 30), np.float32)
    latent = signal.lfilter([(1 - correlation**2) ** 0.5], [1, -correlation], noise)[..., 30:]
    parents = latent < stats.norm.ppf(rng.uniform(0.1, 0.5, variant_count))
    shape = 2, family_count, family_size, variant_count
    crossovers = rng.random(shape, np.float32) < np.r_[0.5, [1 / variant_count] * (shape[-1] - 1)]
    genotypes = np.where(np.logical_xor.accumulate(crossovers, axis=-1), parents[:2], parents[2:])
    return genotypes.sum(axis=0, dtype=np.int8).reshape(-1, variant_count)


def draw_genome(rng, family_count, family_size, variant_counts):
    """Return the genotypes, and each variant's chromosome, numbered from 1."""
    X = np.hstack([draw_chromosome(rng, family_count, family_size, p) for p in variant_counts])
    return X, np.repeat(np.arange(len(variant_counts)) + 1, variant_counts)


def draw_trait(rng, X, candidates, heritability=0.6):
    """Return a trait with 200 causes among the columns `candidates`, and those causes."""
    causes = rng.choice(candidates, 200, replace=False)
    genetic_values = stats.zscore(stats.zscore(X[:, causes]) @ rng.normal(size=len(causes)))
    errors = rng.normal(size=len(X))
    return heritability**0.5 * genetic_values + (1 - heritability) ** 0.5 * errors, causes


def screen_genome(X, labels, y):
    data = replace(to_dataset(X), annotations={"chromosome": labels})
    return ms.screen(data, y, method="sis", kinship=True, pvalues=True)


def compute_mean_chi_square(pvalues):
    return stats.chi2.isf(pvalues, 1).mean()


@cache
def read_mice():
    data = ms.read(MOUSE_PATH)
    X = data.source.take(np.arange(data.shape[1]))[::2]
    is_common = X.std(axis=0) > 0.3
    return X[:, is_common].astype(np.int8), data.annotations["chromosome"].astype(int)[is_common]


def draw_mice(rng, chromosome_count):
    """The causes lie on every chromosome but one, whether or not it is screened."""
    X, labels = read_mice()
    screened = rng.permutation(19)[:chromosome_count] + 1
    y, _ = draw_trait(rng, X, np.flatnonzero(labels != screened[0]))
    is_screened = np.isin(labels, screened)
    return X[:, is_screened], labels[is_screened], y, screened[0]


def draw_siblings(rng, variant_counts, family_size=4, transform=None, has_screened_causes=True):
    """The causes are screened variants off chromosome 1, or else lie on unscreened chromosomes."""
    family_count = 800 // family_size
    X, labels = draw_genome(rng, family_count, family_size, variant_counts)
    if has_screened_causes:
        y, _ = draw_trait(rng, X, np.flatnonzero(labels != 1))
    else:
        y, _ = draw_trait(rng, draw_genome(rng, family_count, family_size, [20] * 20)[0], 400)
    return X, labels, transform(y) if transform else y, 1


def draw_populations(rng):
    ancestral_frequencies = rng.uniform(0.1, 0.5, 4000)
    group = np.arange(800) % 4
    frequencies = rng.beta(ancestral_frequencies * 49, (1 - ancestral_frequencies) * 49, (4, 4000))
    X = rng.binomial(2, frequencies[group]).astype(np.int8)
    return X, np.arange(4000) // 1000 + 1, group / 2 + rng.normal(size=800), 1


def draw_unequal_populations(rng):
    ancestral_frequencies = rng.uniform(0.05, 0.5, 6000)
    group = rng.choice(7, 800, p=np.arange(1, 8) / 28)
    frequencies = rng.beta(ancestral_frequencies * 32, (1 - ancestral_frequencies) * 32, (7, 6000))
    X = rng.binomial(2, frequencies[group]).astype(np.int8)
    return X, np.arange(6000) // 500 + 1, rng.normal(size=7)[group] + rng.normal(size=800), 1


def draw_shared_environment(rng):
    X, labels = draw_genome(rng, 100, 8, [400] * 15)
    y, _ = draw_trait(rng, X, np.flatnonzero(labels != 1), heritability=0.3)
    return X, labels, y + np.repeat(rng.normal(size=100), 8) / 2, 1


draw_untagged = partial(draw_siblings, has_screened_causes=False)

DESIGNS = {
    **{
        f"mice, {count} of 19 chromosomes": partial(draw_mice, chromosome_count=count)
        for count in (2, 5, 10, 15, 19)
    },
    "sibships, 10 chromosomes": partial(draw_siblings, variant_counts=[500] * 10),
    "the same, 20% cases": partial(
        draw_siblings, variant_counts=[500] * 10, transform=lambda y: y > 0.84
    ),
    "the same, no cause screened": partial(draw_untagged, variant_counts=[500] * 10),
    "3 chromosomes, no cause screened": partial(draw_untagged, variant_counts=[1000] * 3),
    "a panel of 300 variants on 10": partial(draw_untagged, variant_counts=[30] * 10),
    "one chromosome with 90% of the variants": partial(
        draw_untagged, variant_counts=[2700] + [60] * 5
    ),
    "unrelated rows, 5 chromosomes": partial(
        draw_siblings, variant_counts=[600] * 5, family_size=1
    ),
    "four populations, 4 chromosomes": draw_populations,
    # These three were not run until the inflation factor of a left-out chromosome was final.
    "seven unequal populations, 12 chromosomes": draw_unequal_populations,
    "sibships of 8 with a shared environment": draw_shared_environment,
    "sibships of 5, no cause screened, 20% cases": partial(
        draw_untagged, variant_counts=[400] * 15, family_size=5, transform=lambda y: y > 0.84
    ),
    # Nor were these two, until the rule for leaving a chromosome out was final.
    "sibships of 5, 8 sparse chromosomes, no cause screened": partial(
        draw_untagged, variant_counts=[300] * 8, family_size=5
    ),
    "sibships of 10, no cause screened": partial(
        draw_untagged, variant_counts=[400] * 10, family_size=10
    ),
}


def tabulate_level(run_count=20):
    """`kinship`: the mean χ² on a chromosome without causes, by default and if always left out"""
    yield "Design", "Left out", "Default", "Always"
    for name, draw in DESIGNS.items():
        if name.startswith("mice") and not MOUSE_PATH.exists():
            continue
        rng = create_rng(name)
        outcomes = []
        for _ in range(run_count):
            X, labels, y, null_label = draw(rng)
            result = forced = screen_genome(X, labels, y)
            is_left_out = result.null_model.covariance.varies_by_chromosome
            if not is_left_out:
                with (
                    mock.patch.object(chromosomes, "MIN_RELIABILITY", -np.inf),
                    mock.patch.object(kinship, "MIN_CHROMOSOME_COUNT", 2),
                ):
                    forced = screen_genome(X, labels, y)
            pvalues = (item.pvalues[labels == null_label] for item in (result, forced))
            outcomes.append([is_left_out, *map(compute_mean_chi_square, pvalues)])
        is_left_out, default_means, forced_means = np.transpose(outcomes)
        default_cell = format_mean(default_means, upper_limit=1.08)
        yield name, f"{is_left_out.mean():.0%}", default_cell, format_mean(forced_means)


def run_bolt(prefix, *options):
    """Run the infinitesimal model of BOLT-LMM, and return the path of its table."""
    path = prefix.with_suffix(".stats")
    command = ["bolt", "--bfile", prefix, "--phenoUseFam", "--lmmInfOnly", "--statsFile", path]
    subprocess.run([*command, *options], check=True, capture_output=True)
    return path


def tabulate_power(run_count=5):
    """`kinship`: causes at 5e-8 among 200, and the mean χ² on two null chromosomes of ten"""
    from bed_reader import to_bed

    yield "Design", "BOLT-LMM", "χ²", "Ours", "χ²", "Ratio"
    for family_size in (2, 5) if shutil.which("bolt") else ():
        rng = create_rng("power", family_size)
        X, labels = draw_genome(rng, 3000 // family_size, family_size, [1000] * 10)
        outcomes = []
        for _ in range(run_count):
            y, causes = draw_trait(rng, X, np.flatnonzero(labels > 2))
            properties = {
                "fid": (np.arange(len(y)) // family_size + 1).astype(str),
                "pheno": y.astype(str),
                "chromosome": labels.astype(str),
                "bp_position": 1000 * np.arange(len(labels)) + 1,
            }
            with TemporaryDirectory() as directory:
                prefix = Path(directory, "study")
                to_bed(prefix.with_suffix(".bed"), X, properties=properties)
                peer_pvalues = pd.read_table(run_bolt(prefix))["P_BOLT_LMM_INF"].to_numpy()
                data = ms.read(prefix.with_suffix(".bed"))
                our_pvalues = ms.screen(data, "phenotype", method="sis", pvalues=True).pvalues
            outcomes.append([])
            for pvalues in peer_pvalues, our_pvalues:
                discovery_count = np.sum(pvalues[causes] < GENOME_WIDE_LEVEL)
                outcomes[-1] += discovery_count, compute_mean_chi_square(pvalues[labels <= 2])
        peer_counts, peer_means, our_counts, our_means = np.transpose(outcomes)
        yield (
            f"3,000 rows in sibships of {family_size}",
            format_mean(peer_counts, digits=1),
            format_mean(peer_means),
            format_mean(our_counts, digits=1),
            format_mean(our_means, upper_limit=1.08, lower_limit=0.95),
            format_mean(1 + (our_counts - peer_counts) / peer_counts.mean(), lower_limit=0.95),
        )


TABLES = {"chromosomes": [tabulate_level], "chromosomes-power": [tabulate_power]}

if __name__ == "__main__":
    sys.exit(print_tables(TABLES, sys.argv[1:]))
