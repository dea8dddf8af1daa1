"""Time mdcscreen and its peers, and print one Markdown table.

    python -m benchmarks.timing [SECTION ...]

The first line of a section's docstring is its title in the table.
"""

import sys
from importlib import import_module

from benchmarks.harness.tables import print_row
from benchmarks.harness.timing_row import TimingRow

SECTIONS = [
    "core",
    "inputs",
    "methods",
    "kinds",
    "growth",
    "variant_groups",
    "threads",
    "each",
    "markers",
    "interactions",
    "processes",
    "pictures",
    "files",
    "subjects",
    "kinship",
    "omnibus",
    "credible_sets",
    "moderated",
    "cluster",
    "paper",
]

if __name__ == "__main__":
    print_row(TimingRow.HEADER)
    print_row(["---", "--:", "--:", "---", "--:", "--:", "--:", "---"])
    for section in sys.argv[1:] or SECTIONS:
        module = import_module(f"benchmarks.timing.{section}")
        title = module.__doc__.splitlines()[0].rstrip(".")
        print_row([f"**{title}**", *[""] * (len(TimingRow.HEADER) - 1)])
        for row in module.iter_timing_rows():
            print_row(row.format_cells())
