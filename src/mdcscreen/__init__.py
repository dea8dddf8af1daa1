"""Nonlinear variable screening by martingale difference correlation."""

from importlib import import_module
from typing import TYPE_CHECKING

from mdcscreen.version import __version__ as __version__

if TYPE_CHECKING:
    from mdcscreen.api.comparison import compare
    from mdcscreen.api.each import screen_each
    from mdcscreen.api.interactions import screen_interactions
    from mdcscreen.api.measures import (
        joint_test,
        mdc,
        mdc_sqr,
        mdd,
        mdd_sqr,
        mdd_test,
        mddm,
        partial_mdc,
        partial_mdd,
    )
    from mdcscreen.api.screening import screen
    from mdcscreen.api.stability import stability
    from mdcscreen.data.dataset import Dataset
    from mdcscreen.errors import InputError
    from mdcscreen.io import read
    from mdcscreen.results.interactions import InteractionResult
    from mdcscreen.results.pairs import EachResult
    from mdcscreen.results.result import Result
    from mdcscreen.stats.cutoffs import FDR, NoiseFloor, PValue, Threshold

__all__ = [
    "FDR",
    "Dataset",
    "EachResult",
    "InputError",
    "InteractionResult",
    "NoiseFloor",
    "PValue",
    "Result",
    "Threshold",
    "compare",
    "joint_test",
    "mdc",
    "mdc_sqr",
    "mdd",
    "mdd_sqr",
    "mdd_test",
    "mddm",
    "partial_mdc",
    "partial_mdd",
    "read",
    "screen",
    "screen_each",
    "screen_interactions",
    "stability",
]

# NumPy and Numba are slow to import, so each name is imported when it is first used.
_MODULE_BY_NAME = dict.fromkeys(__all__, "api.measures") | {
    "FDR": "stats.cutoffs",
    "NoiseFloor": "stats.cutoffs",
    "PValue": "stats.cutoffs",
    "Threshold": "stats.cutoffs",
    "Dataset": "data.dataset",
    "EachResult": "results.pairs",
    "InputError": "errors",
    "InteractionResult": "results.interactions",
    "Result": "results.result",
    "compare": "api.comparison",
    "read": "io",
    "screen": "api.screening",
    "screen_each": "api.each",
    "screen_interactions": "api.interactions",
    "stability": "api.stability",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module 'mdcscreen' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"mdcscreen.{_MODULE_BY_NAME[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
