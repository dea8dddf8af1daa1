"""Numerically difficult columns for property-based tests."""

import numpy as np
from hypothesis import strategies as st

KINDS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: np.exp(4 * rng.normal(size=n)),
    # Not integers: a column of -1, 0, 1 and 2 is refused as genotypes with a missing-value code.
    "tied": lambda rng, n: rng.normal(size=n).round() + 0.5,
    "genotype": lambda rng, n: rng.integers(0, 3, n) * 1.0,
    "mostly zero": lambda rng, n: rng.normal(size=n) * (rng.random(n) < 0.2),
    "offset": lambda rng, n: rng.normal(size=n) - 1e9,
    "a few bits apart": lambda rng, n: 1 + rng.integers(0, 9, n) * 2.0**-52,
    "tight clusters": lambda rng, n: rng.choice([-1, 3], n) + rng.integers(0, 999, n) * 2.0**-51,
    "one outlier": lambda rng, n: np.where(np.arange(n) == rng.integers(n), 1e15, rng.random(n)),
    "tiny": lambda rng, n: rng.normal(size=n) * 1e-150,
    "huge": lambda rng, n: rng.normal(size=n) * 1e150,
    "sorted": lambda rng, n: np.sort(rng.normal(size=n)),
    "constant": lambda rng, n: np.full(n, 0.1),
}


@st.composite
def tables(draw, max_row_count=70):
    """Draw X, with mixed kinds of column and possibly missing values, and a non-constant y."""
    n = draw(st.integers(5, max_row_count))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    kinds = draw(st.lists(st.sampled_from(list(KINDS)), min_size=1, max_size=19))
    X = np.column_stack([KINDS[kind](rng, n) for kind in kinds])
    X[rng.random(X.shape) < draw(st.sampled_from([0, 0, 0.1, 0.6]))] = np.nan
    y = KINDS[draw(st.sampled_from(["normal", "tied", "genotype", "offset"]))](rng, n)
    y[0] = y.max() + 1
    return X, y
