"""The test for values that differ only by floating-point rounding error."""

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats

# About 64 units in the last place. A heuristic: it covers a short chain of arithmetic, and leaves
# real variation in the first 13 significant digits alone.
MAX_ROUNDING_FRACTION = 2.0**-46
# Up to this magnitude float64 represents every integer, so a difference of 1 may be exact.
_MAX_EXACT_INTEGER = 2.0**53


@np.errstate(all="ignore")
def find_rounding_ranges(min_values: Floats, max_values: Floats) -> Array:
    """Return a mask of where `min_values` and `max_values` differ by at most rounding error."""
    differences = max_values - min_values
    magnitudes = np.abs(max_values)
    is_narrow = differences <= MAX_ROUNDING_FRACTION * magnitudes
    if is_narrow.any():
        is_narrow &= (differences < 1) | (magnitudes > _MAX_EXACT_INTEGER)
    return is_narrow
