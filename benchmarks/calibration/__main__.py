"""Check the calibration of p-values, false discovery rates and scores of mixed column types.

    python -m benchmarks.calibration [TABLE ...]

Prints the named Markdown tables, or all. The exit status is 1 if a target is missed by more than
twice the Monte Carlo standard error.
"""

import sys
from importlib import import_module

from benchmarks.harness.tables import print_tables

MODULE_NAMES = [
    "core",
    "covariates",
    "misspecified",
    "mean_null",
    "subjects",
    "kinship",
    "chromosomes",
    "related_rows",
    "omnibus",
    "components",
    "counts",
    "moderated",
    "interactions",
]
TABLES = {}
for module_name in MODULE_NAMES:
    TABLES |= import_module(f"benchmarks.calibration.{module_name}").TABLES

if __name__ == "__main__":
    sys.exit(print_tables(TABLES, sys.argv[1:]))
