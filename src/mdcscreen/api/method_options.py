"""Methods with options, such as "mdc tau=0.75", for `compare` and `simulation.compare`."""

import inspect
import re
from ast import literal_eval
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from mdcscreen.api.options import check_keep, check_tau
from mdcscreen.api.screening import screen
from mdcscreen.errors import InputError, create_unknown_name_error
from mdcscreen.methods import find_method
from mdcscreen.stats.cutoffs import FDR, NoiseFloor, PValue, Threshold

# A method's name followed by its options, or a dictionary of the options of `screen`.
type MethodOptions = str | Mapping[str, Any]

_PARAMETERS = dict(list(inspect.signature(screen).parameters.items())[2:])  # all but X and y
_BOOLEAN_OPTIONS = [name for name, parameter in _PARAMETERS.items() if parameter.default is False]
_CUTOFF_RULES: dict[str, Callable[..., Any]] = {
    rule.__name__: rule for rule in (FDR, NoiseFloor, PValue, Threshold)
}


def label_methods(methods: Any) -> dict[str, Any]:
    """Convert a text, several texts or a mapping to a mapping from label to description."""
    if not isinstance(methods, Mapping):
        is_collection = isinstance(methods, Iterable) and not isinstance(methods, str)
        texts = list(methods) if is_collection else [methods]
        if not all(isinstance(text, str) for text in texts):
            raise InputError("give each method that is not text a label: methods={'mine': ...}")
        methods = {text: text for text in texts}
    if not methods:
        raise InputError("`methods` is empty; name at least one, such as 'mdc'")
    return dict(methods)


def resolve_method_options(
    description: MethodOptions, common_options: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the options of `screen`: those in `description`, and `common_options` for the rest."""
    if not isinstance(description, Mapping):
        description = _parse_options(str(description))
    options = {**common_options, **description}
    if unknown_names := options.keys() - _PARAMETERS:
        raise create_unknown_name_error("option", min(unknown_names), list(_PARAMETERS))
    if "method" in options:
        find_method(options["method"])  # raises InputError for an unknown name
    check_keep(options.get("keep"))
    check_tau(options.get("tau"))
    return options


def split_method_list(texts: Iterable[str]) -> list[str]:
    """Split `texts` at the commas between methods, and convert the methods' names to lower case.

    A comma before a number, as in "tau=0.25,0.75", belongs to an option.
    """
    methods = []
    for text in re.split(r",(?!\s*[\d.])", ",".join(texts)):
        if tokens := text.split():
            methods.append(" ".join([tokens[0].lower(), *tokens[1:]]))
    return methods


def _parse_options(text: str) -> dict[str, Any]:
    """Parse a method's name and its options, as in "sis tau=0.75 keep=10 iterate"."""
    method, *tokens = text.split() or [""]
    options = {}
    for token in tokens:
        name, separator, value = token.partition("=")
        options[name] = _parse_value(value) if separator else True
    for name in _BOOLEAN_OPTIONS:
        if isinstance(options.get(name), str):
            raise InputError(f"in {text!r}, {name} must be True or False")
    return {"method": method.lower(), **options}


def _parse_value(text: str) -> Any:
    """Parse a cut-off rule or a Python literal. Other text is returned for `screen` to validate."""
    call = re.fullmatch(r"(?P<name>\w+)\((?P<arguments>.*)\)", text)
    try:
        if call and call["name"] in _CUTOFF_RULES:
            return _CUTOFF_RULES[call["name"]](*literal_eval(f"[{call['arguments']}]"))
        return literal_eval(text.capitalize() if text in ("true", "false") else text)
    except InputError:
        raise
    except SyntaxError, TypeError, ValueError:
        return text
