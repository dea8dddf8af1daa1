"""Simulating the paper's tables."""

import zlib
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from mdcscreen.api.options import resolve_seed
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Seed
from mdcscreen.simulation.agreement import CellComparison, Reproduction
from mdcscreen.simulation.criteria import Performance
from mdcscreen.simulation.methods import SimulatedMethod
from mdcscreen.simulation.model import Model
from mdcscreen.simulation.published import (
    PAPER_RUNS,
    TABLES,
    PublishedCell,
    PublishedMethod,
    PublishedScenario,
    read_published_cells,
)
from mdcscreen.simulation.scenarios import scenario
from mdcscreen.simulation.trials import Trial, run_trials
from mdcscreen.simulation.z_scores import compute_proportion_z_score, compute_quantile_z_score

# The tables also give P_s of some inactive columns. None, active or not, lies beyond X₃₀.
_TRACKED_COLUMNS = np.arange(30)


def reproduce(
    tables: int | Iterable[int] = TABLES,
    *,
    runs: int = PAPER_RUNS,
    rng: Seed = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Reproduction:
    """Simulate tables of the supplement to Shao and Zhang (2014), and compare the values.

    Parameters
    ----------
    tables
        One or more of the numbers 11 to 24. A table's result does not depend on the others.
    runs
        The number of data sets for each setting. The paper has 500.
    rng
        A seed or a generator. The result depends on it alone, not on `n_jobs`.
    n_jobs, progress
        As in `screen`.

    Returns
    -------
    Reproduction
        Each published cell, our value, and their difference in standard errors.

    See Also
    --------
    compare : Other methods and settings.

    Examples
    --------
    >>> cell = reproduce(12, runs=2).to_records()[0]
    >>> cell["method"], cell["statistic"], cell["paper"]
    ('SIS', 'P_all', 0.212)
    """
    table_numbers = _check_tables(tables)
    seed = resolve_seed(rng)
    cells = [cell for cell in read_published_cells() if cell.table in table_numbers]
    # All cells of one scenario share their runs, whichever tables they are in.
    methods_by_scenario: dict[PublishedScenario, set[PublishedMethod]] = defaultdict(set)
    for cell in cells:
        methods_by_scenario[cell.scenario].add(cell.method)
    trials = {
        parameters: _create_trial(parameters, methods, seed)
        for parameters, methods in methods_by_scenario.items()
    }
    results = run_trials(list(trials.values()), runs, n_jobs, progress)
    performances = {
        (parameters, method.label): performance
        for (parameters, trial), trial_performances in zip(trials.items(), results, strict=True)
        for (method, _), performance in zip(trial.tracked_columns, trial_performances, strict=True)
    }
    comparisons = [
        _compare_cell(
            cell, trials[cell.scenario].model, performances[cell.scenario, str(cell.method)]
        )
        for cell in cells
    ]
    return Reproduction(comparisons, runs, seed)


def _check_tables(tables: int | Iterable[int]) -> list[int]:
    table_numbers = list(tables) if isinstance(tables, Iterable) else [tables]
    if not table_numbers or any(table not in TABLES for table in table_numbers):
        raise InputError(f"choose tables from {TABLES[0]} to {TABLES[-1]}, not {tables!r}")
    return table_numbers


def _create_trial(parameters: PublishedScenario, methods: set[PublishedMethod], seed: int) -> Trial:
    tracked_columns = [
        (SimulatedMethod(str(method), method.options), _TRACKED_COLUMNS) for method in methods
    ]
    # A random stream keyed by the scenario does not depend on which other scenarios are run.
    stream_key = zlib.crc32(str(parameters).encode())
    return Trial(scenario(**parameters._asdict()), tracked_columns, [stream_key, seed])


def _compare_cell(cell: PublishedCell, model: Model, performance: Performance) -> CellComparison:
    """Compute the statistic of `cell` from a `performance` on `_TRACKED_COLUMNS`."""
    model_sizes = performance.ranks[:, model.active_at(cell.method.tau)].max(axis=1)
    if cell.d is None:
        level = int(cell.statistic.removeprefix("S_q")) / 100
        quantile = round(float(np.quantile(model_sizes, level)), 2)
        z_score = compute_quantile_z_score(model_sizes, level, cell.value)
        return CellComparison(cell, quantile, z_score)
    column_number = cell.statistic.removeprefix("P_X")
    ranks = performance.ranks[:, int(column_number) - 1] if column_number.isdigit() else model_sizes
    proportion = float(np.mean(ranks <= cell.d))
    z_score = compute_proportion_z_score(proportion, len(ranks), cell.value)
    return CellComparison(cell, proportion, z_score)
