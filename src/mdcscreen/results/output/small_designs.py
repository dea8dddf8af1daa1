"""The summary's warning that a design is too small for its test, and the test to use instead."""

import math

from mdcscreen.methods import find_method
from mdcscreen.methods.capabilities import Capability
from mdcscreen.methods.settings import Settings
from mdcscreen.results.input_summary import InputSummary
from mdcscreen.stats.cutoffs import NoiseFloor, PValueRule

SUGGESTED_METHOD = "moderated"
# If the cut-off has no error rate, p-values that cannot reach this level get a warning.
DEFAULT_LEVEL = 0.05


def describe_small_design(
    settings: Settings,
    reading: InputSummary,
    min_log_pvalue: float,
    test_count: int,
    selected_count: int,
    unit: str,
    has_multiple_responses: bool = False,
) -> list[str]:
    """Warn if the smallest attainable permutation p-value cannot pass the cut-off.

    `test_count` and `selected_count` count the tests, each of which is a `unit`.
    """
    min_pvalue = math.exp(min_log_pvalue)
    cutoff = settings.keep
    consequence = ""
    if isinstance(cutoff, PValueRule | NoiseFloor):
        min_discoveries = cutoff.compute_min_discoveries(min_pvalue, test_count)
        if min_discoveries <= max(selected_count, 1):
            return []
        consequence = ", so the cut-off cannot be met"
        if min_discoveries <= test_count - reading.constant_columns:
            consequence += f" unless {min_discoveries:,} {unit}s have that p-value"
    elif min_pvalue <= DEFAULT_LEVEL:
        return []
    lines = [
        f"The design is too small: the smallest attainable p-value is "
        f"{min_pvalue:.2g}{consequence}."
    ]
    if _accepts_suggested_method(settings, reading, has_multiple_responses):
        lines.append(
            f"method={SUGGESTED_METHOD!r} (--method {SUGGESTED_METHOD}) has no such limit: it "
            "assumes normal errors, and pools variances across the columns."
        )
    return lines


def needs_size_check(settings: Settings) -> bool:
    """Return whether the result has an error rate that the number of permutations limits."""
    has_error_rate = bool(settings.null) or isinstance(settings.keep, NoiseFloor)
    return has_error_rate and not settings.screener.pools_variances


def _accepts_suggested_method(
    settings: Settings, reading: InputSummary, has_multiple_responses: bool
) -> bool:
    is_used = {
        Capability.TAU: settings.tau,
        Capability.MULTIPLE_RESPONSES: has_multiple_responses,
        Capability.EVENT: "event" in reading.arguments,
        Capability.CATEGORICAL_COLUMNS: any(len(labels) > 2 for labels in reading.levels.values()),
        Capability.FEATURE_GROUPS: reading.grouped,
        Capability.NOISE_FLOOR: isinstance(settings.keep, NoiseFloor),
        Capability.MEAN_NULL: settings.null == "mean",
        Capability.KINSHIP: reading.arguments.get("kinship", "False") != "False",
    }
    capabilities = find_method(SUGGESTED_METHOD).capabilities
    return all(option in capabilities for option, is_active in is_used.items() if is_active)
