"""Comparing screening methods on one model."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from mdcscreen.api.method_options import label_methods
from mdcscreen.api.options import check_tau, resolve_seed
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Seed
from mdcscreen.results.output.text import escape_control_characters, format_table
from mdcscreen.simulation.criteria import SIZE_QUANTILE_LEVELS, Performance
from mdcscreen.simulation.methods import MethodDescription, SimulatedMethod
from mdcscreen.simulation.model import Model
from mdcscreen.simulation.trials import Trial, run_trials

_QUANTILE_METHODS = ("mdc", "sis", "qasis")
_PAPER_METHODS = (
    *("mdc", "sis", "dc", "sirs", "nis"),
    *(f"{method} tau={tau}" for tau in (0.5, 0.75) for method in _QUANTILE_METHODS),
)


class Comparison(Mapping[str, Performance]):
    """The `Performance` of each method, by its label. It prints as a table.

    Attributes
    ----------
    seed
        The `rng` that repeats it.

    See Also
    --------
    compare : Returns one.

    Examples
    --------
    >>> from mdcscreen.simulation import scenario
    >>> comparison = compare(scenario("1", p=50), ["mdc", "sis"], runs=2, rng=0)
    >>> [(row["method"], row["active"]) for row in comparison.to_records()]
    [('mdc', 3), ('sis', 3)]
    """

    def __init__(self, performances: Mapping[str, Performance], title: str, seed: int) -> None:
        self._performances = performances
        self._title = title
        self.seed = seed

    def __getitem__(self, label: str) -> Performance:
        return self._performances[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self._performances)

    def __len__(self) -> int:
        return len(self._performances)

    def to_records(self) -> list[dict[str, Any]]:
        """Return a record for each method, as a data frame's constructor accepts them.

        As in the paper, P_X1 is P_s of the first column. It is None where that is not active.
        """
        active_sets = (performance.active.tolist() for performance in self.values())
        column_indices = sorted(set().union(*active_sets))
        return [
            _build_record(label, performance, column_indices) for label, performance in self.items()
        ]

    def plot(self, ax: Any = None) -> Any:
        """Draw each method's minimum model size and P_all, on `ax` or new axes; return the axes."""
        from mdcscreen.simulation.plot import plot_model_sizes

        return plot_model_sizes(self, ax)

    def __repr__(self) -> str:
        records = self.to_records()
        rows = [list(record.values()) for record in records]
        return f"{escape_control_characters(self._title)}\n\n{format_table(list(records[0]), rows)}"


def _build_record(
    label: str, performance: Performance, column_indices: list[int]
) -> dict[str, Any]:
    quantiles = zip(SIZE_QUANTILE_LEVELS, performance.size_quantiles.round(2).tolist(), strict=True)
    selection_rates = dict(
        zip(performance.active.tolist(), performance.p_single.tolist(), strict=True)
    )
    return {
        "method": label,
        "active": len(performance.active),
        **{f"S_q{level * 100:02.0f}": size for level, size in quantiles},
        "kept": float(performance.counts.mean()),
        "P_all": performance.p_all,
        **{f"P_X{index + 1}": selection_rates.get(index) for index in column_indices},
    }


def compare(
    model: Model,
    methods: Iterable[str] | Mapping[str, MethodDescription] | None = None,
    *,
    runs: int = 100,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Comparison:
    """Draw data sets from a model, screen each with every method, and rank the active columns.

    Parameters
    ----------
    model
        What `scenario` returns, or a `Model` of your own.
    methods
        Names, each with any options after it: ``["mdc", "sis tau=0.75", "mdc iterate"]``. Or a
        mapping from a label to such a text, to a dictionary of `screen`'s options, or to a function
        of ``(X, y)`` that returns a score for each column, high for a good one. The default is the
        paper's methods at its levels, or its three quantile methods if `tau` is given.
    runs
        The number of data sets.
    rng
        A seed or a generator. The result depends on it alone, not on `n_jobs`.
    n_jobs, progress
        As in `screen`.
    **options
        Options of `screen` for every method that does not set its own, such as `keep` or `tau`.

    Returns
    -------
    Comparison
        Each method's `Performance`, by its label.

    See Also
    --------
    reproduce : The paper's own comparisons.
    mdcscreen.compare : Compares methods on one data set.

    Examples
    --------
    >>> from mdcscreen.simulation import scenario
    >>> comparison = compare(scenario("hwh3a", p=200), ["mdc tau=0.5"], runs=10, rng=0)
    >>> comparison["mdc tau=0.5"].p_all
    1.0
    """
    if not isinstance(model, Model):
        raise InputError("`model` must be a Model, such as scenario('4a') or Model(draw, active)")
    if methods is None:
        methods = _PAPER_METHODS if options.get("tau") is None else _QUANTILE_METHODS
    descriptions = label_methods(methods)
    tracked_columns = []
    for label, description in descriptions.items():
        method = SimulatedMethod.from_description(label, description, options)
        levels = check_tau(method.options.get("tau"))
        tracked_columns.append((method, model.active_at(levels or None)))
    seed = resolve_seed(rng)
    [performances] = run_trials([Trial(model, tracked_columns, [seed])], runs, n_jobs, progress)
    option_texts = [f"{name}={options[name]}" for name in ("tau", "keep") if options.get(name)]
    title = ", ".join([model.name, *option_texts, f"{runs:,} runs", f"seed {seed}"])
    return Comparison(dict(zip(descriptions, performances, strict=True)), title, seed)
