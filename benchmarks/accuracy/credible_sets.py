"""Measure credible sets against their targets and beside susieR, and print Markdown tables.

    python -m benchmarks.accuracy.credible_sets [--runs 200] [TEXT ...]

It needs MDCSCREEN_REFERENCE_DATA, and R with susieR. TEXT selects the designs whose names contain
it. A set is false if it contains no cause, and a cause is found if it is in a set. susieR runs with
its defaults and the coverage 1 - q, wherever the response is numeric and there are no options.
"""

import argparse
from typing import NamedTuple

import numpy as np

import mdcscreen as ms
from benchmarks.accuracy.adaptive import print_header, print_target, print_values
from benchmarks.accuracy.credible_set_designs import DESIGNS
from benchmarks.harness.susie import start_susie
from benchmarks.harness.tables import create_rng

Q = 0.1
MAX_POOLED_FALSE_FRACTION = 0.12
MAX_DESIGN_FALSE_FRACTION = 0.2
MAX_NOISE_RUN_FRACTION = 0.12
MIN_POWER_RATIOS = {"straight": 0.9, "mixed": 2}


class SetCounts(NamedTuple):
    """Totals over some runs."""

    run_count: int
    nonempty_run_count: int
    set_count: int
    false_set_count: int
    column_count: int
    cause_count: int
    found_cause_count: int

    def format_cells(self):
        return (
            f"{self.false_set_count} of {self.set_count}",
            f"{self.found_cause_count / self.cause_count:.2f}" if self.cause_count else "",
            f"{self.column_count / self.set_count:.1f}" if self.set_count else "",
        )


def count_sets(credible_sets, cause_indices):
    column_indices = [index for indices in credible_sets for index in indices]
    return SetCounts(
        run_count=1,
        nonempty_run_count=int(bool(credible_sets)),
        set_count=len(credible_sets),
        false_set_count=sum(not np.isin(indices, cause_indices).any() for indices in credible_sets),
        column_count=len(column_indices),
        cause_count=len(cause_indices),
        found_cause_count=np.isin(cause_indices, column_indices).sum(),
    )


def sum_counts(counts):
    return SetCounts(*np.sum(list(counts), axis=0).tolist())


def simulate_design(design, run_count, fit_susie):
    """Return our counts, and susieR's or None."""
    our_counts = []
    peer_counts = []
    for run_index in range(run_count):
        X, y, options, cause_indices = design.draw(create_rng(str(design), run_index))
        result = ms.screen(
            X, y, method="adaptive", keep=ms.FDR(Q), rng=run_index, n_jobs=1, **options
        )
        credible_sets = [indices for indices, _ in result.indexed_credible_sets]
        our_counts.append(count_sets(credible_sets, cause_indices))
        if design.variant in ("", "product") and len(cause_indices):
            peer_counts.append(count_sets(fit_susie(X, y, 1 - Q)[0], cause_indices))
    return sum_counts(our_counts), sum_counts(peer_counts) if peer_counts else None


def report_targets(our_counts, peer_counts):
    """Print each target that the designs in these dictionaries of counts can judge."""
    if effects := [counts for counts in our_counts.values() if counts.cause_count]:
        pooled = sum_counts(our_counts.values())
        false_fraction = pooled.false_set_count / max(pooled.set_count, 1)
        print_target("False sets, pooled", false_fraction, MAX_POOLED_FALSE_FRACTION)
        worst = max(counts.false_set_count / max(counts.set_count, 1) for counts in effects)
        print_target("False sets, worst design", worst, MAX_DESIGN_FALSE_FRACTION)
    if noise := [counts for counts in our_counts.values() if not counts.cause_count]:
        pooled = sum_counts(noise)
        run_fraction = pooled.nonempty_run_count / pooled.run_count
        print_target("Pure noise, runs with a set", run_fraction, MAX_NOISE_RUN_FRACTION)
    for shapes, min_ratio in MIN_POWER_RATIOS.items():
        if designs := [design for design in peer_counts if design.shapes == shapes]:
            our_total = sum(our_counts[design].found_cause_count for design in designs)
            peer_total = sum(peer_counts[design].found_cause_count for design in designs)
            status = "met" if our_total >= min_ratio * peer_total else "MISSED"
            print(
                f"\nCauses found, {shapes}: {our_total} against susieR's {peer_total} "
                f"(target {min_ratio} times as many: {status})"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("texts", nargs="*", default=[""])
    arguments = parser.parse_args()
    fields = ("False sets", "Causes found", "Mean size")
    title = f"Credible sets at q = {Q}, {arguments.runs} runs a design"
    print_header(title, "Design", *fields, *(f"susieR: {field.lower()}" for field in fields))
    our_counts = {}
    peer_counts = {}
    with start_susie() as fit_susie:
        for design in DESIGNS:
            if any(text in str(design) for text in arguments.texts):
                our_counts[design], counts = simulate_design(design, arguments.runs, fit_susie)
                if counts:
                    peer_counts[design] = counts
                peer_cells = counts.format_cells() if counts else [""] * len(fields)
                print_values(design, *our_counts[design].format_cells(), *peer_cells)
    report_targets(our_counts, peer_counts)


if __name__ == "__main__":
    main()
