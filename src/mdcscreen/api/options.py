"""Validation of the options that can be checked without the data."""

import secrets
from numbers import Integral
from typing import Any

import numpy as np

from mdcscreen.api.conflicts import ActiveOptions, Condition, check_conflicts, describe_options
from mdcscreen.errors import InputError
from mdcscreen.methods import find_method
from mdcscreen.methods.capabilities import Capability
from mdcscreen.methods.settings import Settings
from mdcscreen.numerics.arrays import Seed
from mdcscreen.stats.cutoffs import FDR, CutoffRule, InModel, NoiseFloor, PValue, PValueRule, TopK


def check_settings(
    method: str = "mdc",
    tau: Any = None,
    keep: Any = None,
    pvalues: bool = False,
    null: Any = None,
    classes: bool = False,
    iterate: bool = False,
    rng: Seed = None,
) -> Settings:
    """Validate the arguments of `screen` with these names, and return them as `Settings`."""
    screener = find_method(method)
    cutoff = check_keep(keep)
    has_credible_sets = (
        isinstance(cutoff, FDR) and Capability.CREDIBLE_SETS in screener.capabilities
    )
    needs_pvalues = pvalues or isinstance(cutoff, PValueRule) or screener.score_is_log_pvalue
    if has_credible_sets:
        needs_pvalues = pvalues or bool(null)
    if null not in (None, "mean", "independence"):
        raise InputError(f"`null` must be 'mean' or 'independence', not {null!r}")
    if null and not needs_pvalues:
        raise InputError(
            "`null` sets the hypothesis that p-values test, so it needs `pvalues` or an FDR cut-off"
        )
    if needs_pvalues and not null:
        null = "independence"
    settings = Settings(method, check_tau(tau), cutoff, null, classes, iterate, resolve_seed(rng))
    if screener.requires_tau and not settings.tau:
        raise InputError(f"`method` {method!r} needs `tau`, such as 0.5 for the median")
    check_conflicts(describe_settings(settings), method)
    return settings


def check_each_options(
    settings: Settings, *, event: object, feature_groups: object, iterate: bool
) -> None:
    """Refuse the options of `screen` that `screen_each` does not support."""
    options = describe_options(
        {
            Condition.EACH: True,
            Capability.EVENT: event is not None,
            Capability.FEATURE_GROUPS: feature_groups is not None,
            Capability.ITERATE: iterate,
            Capability.NOISE_FLOOR: isinstance(settings.keep, NoiseFloor),
        }
    )
    if settings.single_pass_method is None:
        options[Condition.MULTI_PASS_METHOD] = f"`method` {settings.method!r}"
    check_conflicts(options)


def check_interaction_settings(
    method: str, tau: Any, keep: Any, null: Any, classes: bool, iterate: bool, rng: Seed
) -> Settings:
    """Do as `check_settings` does, and refuse what `screen_interactions` does not support."""
    cutoff = check_keep(keep)
    options = describe_options(
        {
            Condition.INTERACTIONS: True,
            Capability.TAU: tau is not None,
            Capability.ITERATE: iterate,
            Capability.NOISE_FLOOR: isinstance(cutoff, NoiseFloor),
            Condition.IN_MODEL: isinstance(cutoff, InModel),
            Condition.INDEPENDENCE_NULL: null == "independence",
        }
    )
    if method not in ("mdc", "sis"):
        options[Condition.NO_INTERACTION_TEST] = f"`method` {method!r}"
    check_conflicts(options)
    return check_settings(method, None, cutoff, True, null or "mean", classes, False, rng)


def describe_settings(settings: Settings) -> ActiveOptions:
    """Return the options that `settings` turns on."""
    options = describe_options(
        {
            Capability.TAU: settings.tau,
            Capability.MULTIPLE_TAU: len(settings.tau) > 1,
            Capability.CLASSES: settings.classes,
            Capability.PVALUES: settings.null,
            Capability.MEAN_NULL: settings.null == "mean",
            Capability.NOISE_FLOOR: isinstance(settings.keep, NoiseFloor),
            Capability.ITERATE: settings.iterate,
            Condition.IN_MODEL: isinstance(settings.keep, InModel),
        }
    )
    if settings.null and settings.has_credible_sets:
        options[Capability.PVALUES] = "`pvalues` or `null`"
    if isinstance(settings.keep, PValue):
        options[Capability.PVALUES] = "a PValue cut-off (--max-pvalue)"
    if not settings.is_search:
        options[Condition.SINGLE_PASS] = f"`method` {settings.method!r} without `iterate`"
    return options


def check_tau(tau: Any) -> tuple[float, ...]:
    """Validate `tau` and return its distinct quantile levels, in the given order."""
    if tau is None:
        return ()
    levels = np.ravel(tau)
    if levels.dtype.kind != "f" or not len(levels) or not ((levels > 0) & (levels < 1)).all():
        raise InputError(f"`tau` must be one or more levels strictly between 0 and 1, not {tau!r}")
    # Conversion through text reads float32(0.1) as 0.1, not as 0.10000000149.
    return tuple(dict.fromkeys(float(str(level)) for level in levels))


def resolve_seed(rng: Seed) -> int:
    """Return an integer seed: `rng` itself, a draw from it, or a random one if `rng` is None."""
    if rng is None:
        return secrets.randbits(32)
    if isinstance(rng, Integral) and int(rng) >= 0:
        return int(rng)
    try:
        return int(np.random.default_rng(rng).integers(2**63))
    except TypeError, ValueError:
        raise InputError(f"`rng` must be a seed of 0 or more or a Generator, not {rng!r}") from None


def check_keep(keep: Any) -> CutoffRule | None:
    """Validate `keep` and return its rule, or None for the default."""
    if keep is None or isinstance(keep, CutoffRule):
        return keep
    if isinstance(keep, str) and keep == "in_model":
        return InModel()
    if isinstance(keep, bool) or not isinstance(keep, Integral) or keep < 1:
        raise InputError(
            "`keep` must be a positive count, 'in_model', Threshold(t), FDR(q), PValue(alpha) or "
            f"NoiseFloor(), not {keep!r}"
        )
    return TopK(int(keep))
