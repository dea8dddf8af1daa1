"""The errors that a user can correct."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from typing import Any


class InputError(ValueError):
    """Data or options that cannot be screened. The message names the cause and the location.

    A message writes an option in backticks, which the command line turns into its flag.

    Examples
    --------
    >>> import mdcscreen as ms
    >>> try:
    ...     ms.FDR(5)
    ... except ms.InputError as error:
    ...     print(isinstance(error, ValueError))
    True
    """


class MissingExtraError(ImportError):
    """An optional library is needed and not installed."""


def import_optional_dependency(module: str, extra: str) -> Any:
    """Import an optional library, or raise an error that names the `extra` that installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"this needs {module}: install mdcscreen with its '{extra}' extra, mdcscreen[{extra}]"
        ) from error


def create_unknown_name_error(kind: str, name: str, known: Iterable[str]) -> InputError:
    """Create the error for a `name` that is not in `known`, suggesting the closest matches."""
    names_by_lower_case = {candidate.lower(): candidate for candidate in known}
    matches = get_close_matches(name.lower(), names_by_lower_case)
    suggestions = ", ".join(
        repr(names_by_lower_case[key]) for key in matches or list(names_by_lower_case)[:8]
    )
    hint = f"did you mean {suggestions}?" if matches else f"the names include {suggestions}"
    return InputError(f"there is no {kind} named {name!r}" + (f"; {hint}" if suggestions else ""))
