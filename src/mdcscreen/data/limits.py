"""Limits on the sizes whose cost is superlinear. Each is checked before that cost is incurred.

The values are heuristics: they keep memory within a few gigabytes, and time within hours.
docs/data.md lists them with the limits of the conflict table, which depend on the options.
"""

from typing import NamedTuple

from mdcscreen.errors import InputError


class SizeLimit(NamedTuple):
    """The maximum of a size, what the size counts, why it is limited and what the user can do."""

    max_size: int
    unit: str
    reason: str
    remedy: str

    def check(self, size: int, subject: str) -> None:
        """Raise an error if `size` exceeds the limit. `subject` names what has that size."""
        if size > self.max_size:
            raise InputError(
                f"{subject} has {size:,} {self.unit}, and the limit is {self.max_size:,}: "
                f"{self.reason}; {self.remedy}"
            )


# One float64 matrix of this order takes 3.2 GB.
KINSHIP_ROWS = SizeLimit(
    20_000,
    "rows",
    "a dense matrix needs n-by-n factorizations",
    "set its small entries to 0 and pass it as a sparse matrix, or use `subjects`",
)
KINSHIP_BLOCK_ENTRIES = SizeLimit(
    30_000_000,
    "pairs of rows in connected blocks",
    "each block is factorized as a dense matrix",
    "give a sparse matrix of close relationships only, or use `subjects`",
)
RELATIVE_SEARCH_ROWS = SizeLimit(
    200_000,
    "rows",
    "the search for relatives compares every two rows",
    "give a sparse matrix, or use `subjects`",
)
COVARIATE_TERMS = SizeLimit(
    2_000,
    "terms",
    "the cost of fitting them is cubic in their number",
    "use fewer, or their leading principal components",
)
INDICATOR_LABELS = SizeLimit(
    2_000, "labels", "each becomes an indicator column", "merge some, or pass numbers"
)
PAIRWISE_ROWS = SizeLimit(
    50_000,
    "rows",
    "this statistic needs the distance between every two rows",
    "use a random subset of the rows",
)
SCREENED_PAIRS = SizeLimit(
    10**12,
    "pairs of a response and a column",
    "every pair is examined",
    "screen the responses in several calls",
)
INTERACTION_PAIRS = SizeLimit(
    200_000_000_000,
    "pairs of columns",
    "every pair is examined",
    "keep fewer columns, or test each with one variable in `by`",
)
UNFILTERED_PAIRS = SizeLimit(
    10_000_000, "such pairs", "each needs its own regression", "exclude some of those columns"
)
INTERACTION_LABELS = SizeLimit(
    200, "labels", "each is a term in the regression of every pair", "merge some, or exclude it"
)
INTERACTION_TERMS = SizeLimit(
    500, "terms", "they are fitted again for every candidate pair", "use fewer, or merge labels"
)
