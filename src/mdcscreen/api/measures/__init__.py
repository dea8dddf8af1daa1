"""The martingale difference measures of two variables, and tests built on them."""

from mdcscreen.api.measures.bootstrap import mdd_test
from mdcscreen.api.measures.divergence import mdc, mdc_sqr, mdd, mdd_sqr, mddm
from mdcscreen.api.measures.joint import joint_test
from mdcscreen.api.measures.partial import partial_mdc, partial_mdd

__all__ = [
    "joint_test",
    "mdc",
    "mdc_sqr",
    "mdd",
    "mdd_sqr",
    "mdd_test",
    "mddm",
    "partial_mdc",
    "partial_mdd",
]
