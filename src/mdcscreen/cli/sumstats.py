"""The checks of `--sumstats` that precede the screen."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mdcscreen.errors import InputError

if TYPE_CHECKING:
    from mdcscreen import Dataset


def check_sumstats_options(
    path: str,
    other_outputs: Sequence[str | None],
    data: Dataset,
    response_names: Sequence[str],
    each: bool,
    arguments: Mapping[str, Any],
) -> None:
    """Raise unless the screen with these `arguments` will have summary statistics for `path`."""
    from mdcscreen.api.conflicts import Condition, check_conflicts, describe_options
    from mdcscreen.data.variables import is_missing
    from mdcscreen.methods import find_method
    from mdcscreen.methods.capabilities import Capability
    from mdcscreen.results.output.sumstats import check_sumstats_path, check_variant_annotations

    def count_classes(name: str) -> int:
        values = data.variable(name)
        has_labels = arguments["classes"] or values.dtype == object
        return len(set(values[~is_missing(values)].tolist())) if has_labels else 0

    options = describe_options(
        {
            Condition.SUMSTATS: True,
            Condition.EACH: each,
            Condition.MANY_CLASSES: not each and max(map(count_classes, response_names)) > 2,
            Capability.TAU: arguments["tau"],
            Capability.FEATURE_GROUPS: arguments["feature_groups"],
            Capability.MULTIPLE_RESPONSES: len(response_names) > 1,
        }
    )
    screener = find_method(arguments["method"])
    if screener.pools_variances or Capability.PVALUES not in screener.capabilities:
        options[Condition.NO_SLOPE_TESTS] = f"`method` {arguments['method']!r}"
    check_conflicts(options)
    check_variant_annotations(data.annotations)
    check_sumstats_path(path, data.paths)
    if any(Path(path).resolve() == Path(other).resolve() for other in other_outputs if other):
        raise InputError("`sumstats` names the same file as `output` or `report`; use another path")
