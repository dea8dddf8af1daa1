"""The level, power and coverage of p-values and effects when the null model is wrong."""

import os

import numpy as np
from scipy import stats

import mdcscreen as ms
from benchmarks.calibration.covariates import compute_least_squares_pvalue
from benchmarks.calibration.misspecified_designs import DEVELOPMENT, HELD_OUT, REAL
from benchmarks.harness.tables import (
    create_rng,
    format_mean,
    format_power_comparison,
    format_rejection_ratios,
)

METHODS = ("sis", "mdc", "nis", "omnibus")
MAX_RATIO_BY_LEVEL = {0.01: 1.3, 0.001: 1.8}
FAR_LEVEL = 1e-5


def simulate_pvalues(name, draw_design, run_count, column_count):
    """Return p-values as [method, run, column]. NIS takes only a numeric response."""
    rng = create_rng(name)
    pvalues = np.full((len(METHODS), run_count, column_count), np.nan)
    for run_index in range(run_count):
        data = draw_design(rng, column_count)
        is_numeric = "event" not in data and data["y"].dtype.kind in "if"
        for method_index, method in enumerate(METHODS):
            if is_numeric or method != "nis":
                result = ms.screen(**data, method=method, pvalues=True, n_jobs=1)
                pvalues[method_index, run_index] = result.pvalues
    return pvalues


def tabulate_level(run_count=200, column_count=150):
    """Rejections over nominal at 0.01 / 0.001 when the null model is wrong; pooled, at 1e-5"""
    yield "Set", "Design", *METHODS
    real_designs = REAL if os.environ.get("MDCSCREEN_REFERENCE_DATA") else {}
    designs_by_set = {"held out": HELD_OUT, "real": real_designs, "development": DEVELOPMENT}
    far_ratios = []
    for set_name, designs in designs_by_set.items():
        for name, draw_design in designs.items():
            pvalues = simulate_pvalues(name, draw_design, run_count, column_count)
            cells = [
                "" if np.isnan(runs).any() else format_rejection_ratios(runs, MAX_RATIO_BY_LEVEL)
                for runs in pvalues
            ]
            yield set_name, name, *cells
            tested = pvalues[~np.isnan(pvalues[:, 0, 0])]
            far_ratios.extend(np.mean(tested <= FAR_LEVEL, axis=(0, 2)) / FAR_LEVEL)
    yield "all", "all methods pooled, at 1e-5", format_mean(far_ratios, 2), "", "", ""


def draw_slope_design(rng, name):
    """Return x, y and the covariate z of a design in which least squares is valid."""
    row_count = {"14 carriers": 2000, "40 rows": 40}.get(name, 400)
    z, x, noise = rng.standard_normal((3, row_count))
    if name == "14 carriers":
        x = 1.0 * (np.arange(row_count) < 14)
        return x, z + 1.7 * x + noise, z
    if name == "30% missing, x correlated 0.9 with z":
        x += 2 * z
        return np.where(rng.random(row_count) < 0.3, np.nan, x), z + 0.34 * x + noise, z
    responses = {
        "normal errors": z + 0.28 * x + noise,
        "40 rows": z + 0.9 * x + noise,
        "y at a ceiling": np.minimum(2 * z + 0.42 * x + noise, 0.3),
        "y at a floor": np.maximum(2 * z + 0.42 * x + noise, 0),
        "y between two bounds": np.clip(2 * z + 0.4 * x + noise, -1.5, 1.5),
        "log-normal errors": z + 0.55 * x + np.exp(noise),
        "error SD exp(0.6z)": z + 0.35 * x + np.exp(0.6 * z) * noise,
        "Poisson y": rng.poisson(np.exp(0.5 * z + 0.25 * x)) * 1.0,
        "zero-inflated y": (z + 0.6 * x + rng.logistic(size=row_count) > 1) * np.exp(noise / 2),
        "ordinal y": 1.0 * np.digitize(z + 0.3 * x + noise, [-1, 0, 1, 2]),
    }
    return x, responses[name], z


LEVEL_BY_SLOPE_DESIGN = {
    "normal errors": 1e-6,
    "40 rows": 1e-5,
    "y at a ceiling": 1e-4,
    "y at a floor": 1e-4,
    "y between two bounds": 1e-4,
    "log-normal errors": 1e-6,
    "error SD exp(0.6z)": 1e-6,
    "Poisson y": 1e-6,
    "zero-inflated y": 1e-4,
    "ordinal y": 1e-6,
    "14 carriers": 5e-8,
    "30% missing, x correlated 0.9 with z": 1e-6,
}


def tabulate_slope_power(run_count=400):
    """Power of SIS for a slope, given one covariate, beside complete-case least squares"""
    yield "Design", "Level", "Least squares", "Ours", "Ratio"
    for name, level in LEVEL_BY_SLOPE_DESIGN.items():
        rng = create_rng(name)
        pvalues = []
        for _ in range(run_count):
            x, y, z = draw_slope_design(rng, name)
            rows = ~np.isnan(x)
            terms = np.column_stack([np.ones(len(z)), z])
            reference = compute_least_squares_pvalue(x[rows], y[rows], terms[rows])
            result = ms.screen(x[:, None], y, covariates=z, method="sis", pvalues=True)
            pvalues.append([reference, result.pvalues[0]])
        yield name, level, *format_power_comparison(np.array(pvalues) <= level, 0.85)


def tabulate_coverage(run_count=1000, row_count=500, slope=0.5):
    """Mean effect / coverage of the 95% interval for a slope of 0.5, with x missing"""
    missing_rates = (0.05, 0.2, 0.5)
    yield "Missingness", *(f"{rate:.0%} missing" for rate in missing_rates)
    for mechanism, dependence in ("completely at random", 0), ("depends on the covariate", 1):
        cells = []
        for missing_rate in missing_rates:
            rng = create_rng(mechanism, missing_rate)
            effects = []
            is_covered = []
            for _ in range(run_count):
                z, x, noise, propensity = rng.standard_normal((4, row_count))
                x = 0.9 * z + np.sqrt(0.19) * x
                y = z + slope * x + noise
                x[stats.rankdata(propensity + dependence * z) <= missing_rate * row_count] = np.nan
                table = ms.screen(x[:, None], y, covariates=z, method="sis").to_dict()
                effects.append(table["effect"][0])
                is_covered.append(table["ci_lower"][0] <= slope <= table["ci_upper"][0])
            coverage = format_mean(is_covered, 0.97, 0.93, digits=3)
            cells.append(f"{format_mean(effects, 0.52, 0.48)} / {coverage}")
        yield mechanism, *cells


def tabulate_small_samples(run_count=200, column_count=10_000):
    """Rejections over nominal at 0.001 / 1e-5 in small samples, without covariates"""
    row_counts = (13, 20, 30)
    yield "Data", "Method", *(f"n = {row_count}" for row_count in row_counts)
    for name, distribution in ("normal", stats.norm()), ("exponential", stats.expon()):
        for method in METHODS[:3]:
            cells = []
            for row_count in row_counts:
                rng = create_rng(name, row_count)
                pvalues = []
                for _ in range(run_count):
                    data = distribution.rvs((row_count, column_count + 1), random_state=rng)
                    options = {"method": method, "pvalues": True, "n_jobs": 1}
                    pvalues.append(ms.screen(data[:, 1:], data[:, 0], **options).pvalues)
                cells.append(format_rejection_ratios(np.array(pvalues), {0.001: 1.8, FAR_LEVEL: 2}))
            yield name, method, *cells


TABLES = {
    "misspecified": [tabulate_level],
    "slope_power": [tabulate_slope_power],
    "coverage": [tabulate_coverage],
    "small_samples": [tabulate_small_samples],
}
