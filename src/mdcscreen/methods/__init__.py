"""The screening methods. To add one, write its file and add an entry to `METHODS`."""

from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, cast

from mdcscreen.errors import create_unknown_name_error

if TYPE_CHECKING:
    from mdcscreen.methods.base import Screener

# "module:class" by method name. Modules are imported on first use, since Numba is slow to import.
METHODS = {
    "mdc": "methods.mdc:MDC",
    "sis": "methods.sis:SIS",
    "dc": "methods.dc:DC",
    "sirs": "methods.sirs:SIRS",
    "nis": "methods.nis:NIS",
    "qasis": "methods.qasis:QaSIS",
    "omnibus": "methods.omnibus.method:Omnibus",
    "moderated": "methods.moderated:Moderated",
    "adaptive": "engine.search.adaptive:Adaptive",
}
_resolve_cached = cache(resolve_name)


def find_method(name: str) -> type[Screener]:
    """Return the class of the method that `METHODS` registers as `name`."""
    if name not in METHODS:
        raise create_unknown_name_error("method", str(name), METHODS)
    return cast("type[Screener]", _resolve_cached(f"mdcscreen.{METHODS[name]}"))
