"""The models of the supplement to Shao and Zhang (2014), in the form that produces its tables.

Each is y = c · mean(X) + scale(X) · noise. Here the paper's X₁ is column 0.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real

import numpy as np

from mdcscreen.errors import InputError, create_unknown_name_error
from mdcscreen.numerics.arrays import MIN_ROW_COUNT, Floats
from mdcscreen.simulation.model import Model
from mdcscreen.simulation.predictors import autoregressive, equicorrelated

_MAX_VALUE_COUNT = 2 * 10**9  # A draw is held in memory, and this is 16 GB.
_DECREASING_WEIGHTS = (1, 0.8, 0.6, 0.4, 0.2)  # of the mean in Example 4
_MAX_COEFFICIENT = 1e100  # keeps the squares of y finite


@dataclass(frozen=True)
class _ScenarioDefinition:
    defaults: dict[str, float]
    predictors: Callable[..., Floats]
    # `mean` and `scale` receive `mean_columns` and `scale_columns`, transposed.
    mean: Callable[[Floats], Floats]
    mean_columns: Sequence[int]
    scale: Callable[[Floats], Floats | float] = lambda x: 1.0
    scale_columns: Sequence[int] = ()
    noise: Callable[[np.random.Generator, int], Floats] = np.random.Generator.standard_normal


def _draw_uniform(n: int, p: int, rho: float, rng: np.random.Generator) -> Floats:
    return rng.random((n, p))


def _compute_weighted_sum(weights: Sequence[float], terms: Floats | Sequence[Floats]) -> Floats:
    return np.asarray(np.dot(weights, terms))


def _compute_additive_mean(x: Floats, weights: Sequence[float]) -> Floats:
    """The paper's g₁ to g₄ of four columns, weighted and summed."""
    sin3 = np.sin(2 * np.pi * x[2])
    sin4 = np.sin(2 * np.pi * x[3])
    cos4 = np.cos(2 * np.pi * x[3])
    g4 = 0.1 * sin4 + 0.2 * cos4 + 0.3 * sin4**2 + 0.4 * cos4**3 + 0.5 * sin4**3
    return _compute_weighted_sum(weights, [x[0], (2 * x[1] - 1) ** 2, sin3 / (2 - sin3), g4])


def _compute_twelve_term_mean(x: Floats) -> Floats:
    return (
        _compute_additive_mean(x, [1] * 4)
        + _compute_additive_mean(x[4:], [1.5] * 4)
        + _compute_additive_mean(x[8:], [2] * 4)
    )


def _compute_nonlinear_mean(x: Floats) -> Floats:
    return _compute_weighted_sum(
        _DECREASING_WEIGHTS, [x[0], np.sin(np.abs(x[1])), np.exp(np.abs(x[2])), x[3], x[4]]
    )


_SCENARIO_1 = _ScenarioDefinition(
    {"n": 70, "p": 1000, "rho": 0.5, "snr": 75},
    equicorrelated,
    mean=lambda x: x.sum(axis=0),
    mean_columns=range(3),
)
_SCENARIO_2A = _ScenarioDefinition(
    {"n": 200, "p": 2000, "c": 1},
    _draw_uniform,
    mean=partial(_compute_additive_mean, weights=[5, 3, 4, 6]),
    mean_columns=range(4),
    scale=lambda x: 1.74**0.5,
)
_SCENARIO_4A = _ScenarioDefinition(
    {"n": 200, "p": 3000, "rho": 0.8, "c": 1},
    autoregressive,
    mean=partial(_compute_weighted_sum, _DECREASING_WEIGHTS),
    mean_columns=range(5),
    scale=lambda x: np.exp(x.sum(axis=0)),
    scale_columns=range(19, 22),
)
_SCENARIO_HWH1B = replace(
    _SCENARIO_2A, defaults={"n": 400, "p": 1000, "rho": 0.8, "c": 1}, predictors=autoregressive
)
_SCENARIO_HWH3A = _ScenarioDefinition(
    {"n": 400, "p": 5000, "rho": 0.8, "c": 1},
    autoregressive,
    mean=lambda x: 2 * (x[0] ** 2 + x[1] ** 2),
    mean_columns=range(2),
    scale=lambda x: np.exp(x.sum(axis=0)) / 10,
    scale_columns=(0, 1, *range(17, 30)),
)
_SCENARIOS = {
    "1": _SCENARIO_1,
    "2a": _SCENARIO_2A,
    "2b": replace(
        _SCENARIO_2A,
        mean=_compute_twelve_term_mean,
        mean_columns=range(12),
        scale=lambda x: 0.5184**0.5,
    ),
    "4a": _SCENARIO_4A,
    "4b": replace(_SCENARIO_4A, mean=_compute_nonlinear_mean),
    "4c": replace(_SCENARIO_4A, mean=lambda x: x[0] * x[1] + 0.6 * x[2] + 0.4 * x[3] + 0.2 * x[4]),
    "hwh1a": replace(_SCENARIO_HWH1B, defaults=_SCENARIO_HWH1B.defaults | {"rho": 0}),
    "hwh1b": _SCENARIO_HWH1B,
    "hwh1c": replace(_SCENARIO_HWH1B, noise=np.random.Generator.standard_cauchy),
    "hwh2": replace(_SCENARIO_4A, defaults=_SCENARIO_4A.defaults | {"p": 2000, "c": 2}),
    "hwh3a": _SCENARIO_HWH3A,
    "hwh3b": replace(_SCENARIO_HWH3A, mean=lambda x: 2 * ((x[0] + 1) ** 2 + (x[1] + 2) ** 2)),
}
SCENARIOS = tuple(_SCENARIOS)


def scenario(
    name: str,
    *,
    n: int | None = None,
    p: int | None = None,
    rho: float | None = None,
    c: float | None = None,
    snr: float | None = None,
) -> Model:
    """Build one of the paper's models. Each has its own default for every parameter.

    Parameters
    ----------
    name
        One of `SCENARIOS`: "1", "2a", "2b", "4a", "4b", "4c", "hwh1a", "hwh1b", "hwh1c",
        "hwh2", "hwh3a" or "hwh3b".
    n, p
        The numbers of rows and columns, whose product may be at most two billion.
    rho
        The correlation of every pair of columns in "1", and of neighbours elsewhere.
        "2a" and "2b" have none.
    c
        Multiplies the mean part of y. "1" has `snr` instead.
    snr
        The variance of the mean part of "1" at ``rho=0``, over that of the noise.

    Returns
    -------
    Model
        It draws y = c · mean(X) + scale(X) · noise, and knows its active columns.

    See Also
    --------
    Model : A model of your own.
    compare : Measures methods on one.

    Examples
    --------
    >>> model = scenario("4a", n=100, c=2)
    >>> X, y = model.sample(rng=0)
    >>> X.shape, model.active
    ((100, 3000), (0, 1, 2, 3, 4, 19, 20, 21))
    >>> model.active_at(tau=0.5)
    array([0, 1, 2, 3, 4])
    """
    name = str(name).lower()
    if name not in _SCENARIOS:
        raise create_unknown_name_error("scenario", name, SCENARIOS)
    definition = _SCENARIOS[name]
    arguments = {"n": n, "p": p, "rho": rho, "c": c, "snr": snr}
    values = definition.defaults | {
        key: value for key, value in arguments.items() if value is not None
    }
    active = tuple(sorted({*definition.mean_columns, *definition.scale_columns}))
    _check_parameters(name, values, min_column_count=active[-1] + 1)
    # The noise is symmetric, so its scale does not affect the median.
    active_by_level = {0.5: tuple(definition.mean_columns)} if definition.scale_columns else {}
    title = " ".join([name, *(f"{key}={value:.12g}" for key, value in values.items())])
    return Model(
        partial(_draw_dataset, definition, values),
        active,
        active_by_level,
        name=f"scenario {title}",
    )


def _check_parameters(name: str, values: dict[str, float], min_column_count: int) -> None:
    defaults = _SCENARIOS[name].defaults
    minimums = {"n": MIN_ROW_COUNT, "p": min_column_count}
    for key, value in values.items():
        if key not in defaults:
            parameter_names = ", ".join(f"`{parameter}`" for parameter in defaults)
            raise InputError(f"scenario {name} has no `{key}`; it takes {parameter_names}")
        if not isinstance(value, Real):
            raise InputError(f"`{key}` must be a number, not {value!r}")
        if key in minimums and not (isinstance(value, Integral) and int(value) >= minimums[key]):
            raise InputError(
                f"`{key}` must be an integer, at least {minimums[key]} in scenario {name}, "
                f"not {value}"
            )
        if key in ("c", "snr") and not 0 < value < _MAX_COEFFICIENT:
            raise InputError(f"`{key}` must be a positive number below 1e100, not {value}")
    if int(values["n"]) * int(values["p"]) > _MAX_VALUE_COUNT:
        raise InputError(
            f"`n` times `p` is more than {_MAX_VALUE_COUNT:,}; choose a smaller data set"
        )


def _draw_dataset(
    definition: _ScenarioDefinition, values: dict[str, float], rng: np.random.Generator
) -> tuple[Floats, Floats]:
    X = definition.predictors(values["n"], values["p"], values.get("rho"), rng)
    # Three independent columns with coefficient c make a signal of variance 3c².
    c = values["c"] if "c" in values else (values["snr"] / 3) ** 0.5
    mean = definition.mean(X.T[list(definition.mean_columns)])
    scale = definition.scale(X.T[list(definition.scale_columns)])
    return X, c * mean + scale * definition.noise(rng, len(X))
