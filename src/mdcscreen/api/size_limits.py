"""Limits on the number of rows, for the options whose time or memory would exceed a machine's."""

from mdcscreen.api.conflicts import ActiveOptions, Condition
from mdcscreen.data.inputs import Inputs
from mdcscreen.methods.settings import Settings

# A group's distances take O(n²) time, which is several seconds for each group at this limit.
MAX_ROWS_FOR_GROUP_DISTANCES = 20_000


def describe_method_limits(inputs: Inputs, settings: Settings) -> ActiveOptions:
    """Return the options of the method whose row limit `inputs` exceeds, with those limits."""
    options: ActiveOptions = {}
    row_count = inputs.data.shape[0]
    has_distances = getattr(settings.screener, "group_metric", None) == "euclidean"
    if inputs.groups and has_distances and row_count > MAX_ROWS_FOR_GROUP_DISTANCES:
        options[Condition.TOO_MANY_ROWS_FOR_GROUP_DISTANCES] = (
            f"{row_count:,} rows (the limit for `method` {settings.method!r} is "
            f"{MAX_ROWS_FOR_GROUP_DISTANCES:,})"
        )
    return options
