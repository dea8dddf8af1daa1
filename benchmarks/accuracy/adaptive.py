"""Measure the adaptive method against its targets, and print Markdown tables.

    python -m benchmarks.accuracy.adaptive [--runs 200] [SECTION ...]

The sections on real data need MDCSCREEN_REFERENCE_DATA. S, the minimum model size, is the smallest
number of top-ranked columns that includes every active one. No seed here was used in tuning.
"""

import argparse
import zlib
from collections import defaultdict
from functools import partial

import numpy as np
from scipy.stats import gmean

import mdcscreen as ms
from benchmarks.accuracy.held_out_models import FULL_WIDTH, PLANTED, SIMULATED
from benchmarks.harness.measurement import measure_best_time, measure_peak_megabytes
from benchmarks.harness.peers import compute_numpy_mdc
from benchmarks.harness.tables import print_row
from benchmarks.harness.timing_row import format_duration
from benchmarks.harness.workloads import DATA_DIRECTORY
from mdcscreen.errors import InputError
from mdcscreen.simulation import equicorrelated, scenario
from mdcscreen.simulation.criteria import compute_ranks
from mdcscreen.simulation.published import read_published_cells

ADAPTIVE = {"method": "adaptive"}
# The paper's eight methods, with each quantile method at both levels.
PAPER_METHODS = {str(cell.method): cell.method.options for cell in read_published_cells()}


def print_values(*cells):
    print_row(f"{cell:.4g}" if isinstance(cell, float) else cell for cell in cells)


def print_header(title, *columns):
    print(f"\n### {title}\n")
    print_values(*columns)
    print_values("---", *["--:"] * (len(columns) - 1))


def print_target(label, value, upper_limit):
    status = "met" if value <= upper_limit else "MISSED"
    print(f"\n{label}: {value:.3g} (target {upper_limit} or less: {status})")


def create_run_rng(name, run_index):
    return np.random.default_rng([zlib.crc32(name.encode()), run_index])


def simulate_model_sizes(name, draw, options_by_method, run_count):
    """Return each method's S by run. A quantile method that raises InputError is omitted."""
    sizes_by_method = {label: [] for label in options_by_method}
    for run_index in range(run_count):
        X, y, active_indices = draw(create_run_rng(name, run_index))
        for label in list(sizes_by_method):
            try:
                scores = ms.screen(X, y, n_jobs=1, **options_by_method[label]).scores
            except InputError:
                if "tau" not in options_by_method[label]:
                    raise
                del sizes_by_method[label]
            else:
                sizes_by_method[label].append(compute_ranks(np.array(active_indices), scores).max())
    return {label: np.array(model_sizes) for label, model_sizes in sizes_by_method.items()}


def simulate_scenario_sizes(published_scenario, options_by_method, run_count):
    model = scenario(**published_scenario._asdict())
    return simulate_model_sizes(
        str(published_scenario),
        lambda rng: (*model.draw(rng), model.active),
        options_by_method,
        run_count,
    )


def report_paper(run_count):
    medians_by_scenario = defaultdict(dict)
    for cell in read_published_cells():
        # At the median, the paper counts only the columns that affect the mean.
        covers_all_active = cell.method.tau != 0.5 or cell.scenario.name.startswith("hwh1")
        if cell.statistic == "S_q50" and covers_all_active:
            medians_by_scenario[cell.scenario][str(cell.method)] = cell.value
    print_header(
        "Median S in the paper's settings", "Setting", "Active", "Adaptive", "Published", "By"
    )
    our_medians = []
    published_medians = []
    for published_scenario, medians in medians_by_scenario.items():
        best_method = min(medians, key=medians.get)
        our_medians.append(
            np.median(simulate_scenario_sizes(published_scenario, {"": ADAPTIVE}, run_count)[""])
        )
        published_medians.append(medians[best_method])
        name = published_scenario.name
        if published_scenario.c:
            name += f", n={published_scenario.n}, c={published_scenario.c:g}"
        print_values(
            name,
            len(scenario(published_scenario.name).active),
            our_medians[-1],
            published_medians[-1],
            best_method,
        )
    print_target(
        f"Geometric mean, against {gmean(published_medians):.3g} published", gmean(our_medians), 15
    )
    print_target("Worst ratio", max(np.divide(our_medians, published_medians)), 1.25)


def report_linear(run_count):
    cutoffs_by_scenario = defaultdict(set)
    for cell in read_published_cells():
        if cell.scenario.name == "1" and cell.scenario.n in (50, 70):
            cutoffs_by_scenario[cell.scenario].add(cell.d)
    print_header("P_a in Example 1", "n, p, rho, SNR", "d", "Adaptive", "SIS")
    shortfalls = []
    for published_scenario, cutoffs in cutoffs_by_scenario.items():
        sizes_by_method = simulate_scenario_sizes(
            published_scenario, {"adaptive": ADAPTIVE, "sis": {"method": "sis"}}, run_count
        )
        for d in sorted(cutoffs):
            adaptive_coverage, sis_coverage = (np.mean(d >= S) for S in sizes_by_method.values())
            shortfalls.append(round(sis_coverage - adaptive_coverage, 9))
            print_values(
                ", ".join(f"{value:g}" for value in published_scenario[1:5]),
                d,
                adaptive_coverage,
                sis_coverage,
            )
    print_target("Worst shortfall", max(shortfalls), 0.05)


def compare_with_paper_methods(title, models, run_count):
    print_header(title, "Model", "Active", "Adaptive", "Best of the eight", "By", "Ratio")
    ratios = []
    for name, draw in models.items():
        sizes_by_method = simulate_model_sizes(
            name, draw, PAPER_METHODS | {"adaptive": ADAPTIVE}, run_count
        )
        medians = {label: np.median(S) for label, S in sizes_by_method.items()}
        our_median = medians.pop("adaptive")
        best_method = min(medians, key=medians.get)
        ratios.append(our_median / medians[best_method])
        active_count = len(draw(np.random.default_rng(0))[2])
        print_values(
            name.replace("_", " "),
            active_count,
            our_median,
            medians[best_method],
            best_method,
            f"{ratios[-1]:.2f}",
        )
    print_target("Geometric mean of the ratios", gmean(ratios), 0.7)
    print_target("Worst ratio", max(ratios), 1.5)


def report_held_out(run_count):
    compare_with_paper_methods("Median S in held-out models", SIMULATED, run_count)


def report_planted(run_count):
    models = {name: partial(draw, data_directory=DATA_DIRECTORY) for name, draw in PLANTED.items()}
    compare_with_paper_methods("Median S for effects planted in real columns", models, run_count)


def report_kinship(run_count):
    options_by_method = {
        "MDC-SIS": {},
        "Adaptive": ADAPTIVE,
        "With kinship": ADAPTIVE | {"kinship": True},
    }
    title = "Median S for 3 to 5 effects planted among all of a study's columns"
    print_header(title, "Data", *options_by_method, "The same, runs with 3")
    medians = []
    for name, draw in FULL_WIDTH.items():
        sizes_by_method = simulate_model_sizes(
            name, partial(draw, data_directory=DATA_DIRECTORY), options_by_method, run_count
        )
        has_three_effects = [
            len(draw(create_run_rng(name, run_index), DATA_DIRECTORY)[2]) == 3
            for run_index in range(run_count)
        ]
        medians.append([np.median(S) for S in sizes_by_method.values()])
        print_values(
            name, *medians[-1], np.median(sizes_by_method["With kinship"][has_three_effects])
        )
    print_target("Worst with kinship", np.max(medians, axis=0)[-1], 15)


def report_common_factor(run_count):
    """The second simulation of Fan and Lv (2008), in which the fourth column is the factor."""

    def draw(rho, rng):
        factor = rng.standard_normal(110)
        X = rho**0.5 * factor[:, None] + (1 - rho) ** 0.5 * rng.standard_normal((110, 1000))
        X[:, 3] = factor
        return X, X[:, :4] @ [4, 4, 4, -12 * rho**0.5] + rng.standard_normal(110), range(4)

    options_by_method = {"Adaptive": ADAPTIVE, "Iterated MDC-SIS": {"iterate": True}}
    miss_rates = []
    print_header(
        "Runs that keep the common factor and its three companions", "rho", *options_by_method
    )
    for rho in 0.2, 0.4, 0.6, 0.8, 0.9:
        sizes_by_method = simulate_model_sizes(
            f"factor {rho}", partial(draw, rho), options_by_method, run_count
        )
        miss_rates += [np.mean(S > 23) for S in sizes_by_method.values()]
        print_values(rho, *(1 - miss_rate for miss_rate in miss_rates[-2:]))
    print_target("Worst miss rate", max(miss_rates), 0.05)


def report_hidden(run_count):
    def draw(rng):
        X = equicorrelated(100, 1000, 0.5, rng)
        return X, X[:, :4] @ [5, 5, 5, -7.5] + rng.standard_normal(100), range(4)

    print_header(
        "Runs that keep a hidden column and its three companions", "Method", "Once", "Iterated"
    )
    options_by_method = PAPER_METHODS | {"adaptive": ADAPTIVE}
    single_pass_sizes = simulate_model_sizes("hidden", draw, options_by_method, run_count)
    iterated_sizes = simulate_model_sizes(
        "hidden",
        draw,
        {label: options | {"iterate": True} for label, options in options_by_method.items()},
        run_count,
    )
    for label in options_by_method:
        print_values(
            label, np.mean(single_pass_sizes[label] <= 21), np.mean(iterated_sizes[label] <= 21)
        )
    print_target("Worst miss rate", max(np.mean(S > 21) for S in iterated_sizes.values()), 0.05)


def report_cost(_):
    print_header(
        "Cost at n=200, p=100,000", "Model", "Adaptive", "NumPy baseline", "Ratio", "Peak MB"
    )
    ratios = []
    for name in "1", "2b", "4b":
        X, y = scenario(name, n=200, p=100_000).sample(0)
        run_screen = partial(ms.screen, X, y, **ADAPTIVE)
        seconds = measure_best_time(run_screen, 1)
        baseline_seconds = measure_best_time(partial(compute_numpy_mdc, X, y), 1)
        ratios.append(seconds / baseline_seconds)
        print_values(
            name,
            format_duration(seconds),
            format_duration(baseline_seconds),
            f"{ratios[-1]:.2f}",
            round(measure_peak_megabytes(run_screen)),
        )
    print_target("Worst ratio", max(ratios), 2)


if __name__ == "__main__":
    reports = {
        "paper": report_paper,
        "linear": report_linear,
        "held_out": report_held_out,
        "planted": report_planted,
        "kinship": report_kinship,
        "hidden": report_hidden,
        "common_factor": report_common_factor,
        "cost": report_cost,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(reports))
    parser.add_argument("--runs", type=int, default=200)
    arguments = parser.parse_args()
    for section in arguments.sections or reports:
        if section in ("planted", "kinship") and not DATA_DIRECTORY.is_dir():
            print(f"\nSkipped {section}: set MDCSCREEN_REFERENCE_DATA to the parent of data/")
        else:
            reports[section](arguments.runs)
