"""Running methods on many draws from models."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple

import numpy as np

from mdcscreen.engine.threads import map_in_threads
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Array, Indices
from mdcscreen.simulation.criteria import Performance, compute_ranks, mark_selected
from mdcscreen.simulation.methods import SimulatedMethod
from mdcscreen.simulation.model import Model


class _RunOutcome(NamedTuple):
    """One method's result on one data set. The arrays have an entry for each tracked column."""

    ranks: Indices
    is_selected: Array
    selected_count: int


@dataclass(frozen=True)
class Trial:
    """Methods that screen the same draws from `model`, each with the columns to track."""

    model: Model
    tracked_columns: Sequence[tuple[SimulatedMethod, Indices]]
    seed: Sequence[int]

    def run(self, run_index: int) -> list[_RunOutcome]:
        """Screen one data set, drawn from a random stream that only `run_index` uses."""
        generator = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=[run_index]))
        X, y = self.model.sample(generator)
        seed = int(generator.integers(2**63))
        outcomes = []
        for method, column_indices in self.tracked_columns:
            scores, selected = method.run(X, y, seed)
            if column_indices.max() >= len(scores):
                raise InputError(
                    f"column {column_indices.max()} is listed as active, but the model drew only "
                    f"{len(scores)} columns; count them from 0"
                )
            ranks = compute_ranks(column_indices, scores)
            is_selected = mark_selected(column_indices, scores, selected)
            outcomes.append(_RunOutcome(ranks, is_selected, len(selected)))
        return outcomes


def run_trials(
    trials: Sequence[Trial], runs: int, n_jobs: int | None, progress: bool | None
) -> list[list[Performance]]:
    """Return the performance of each method in each trial, over `runs` data sets."""
    if not isinstance(runs, Integral) or runs < 1:
        raise InputError(f"`runs` must be an integer of at least 1, not {runs!r}")
    # The trials are interleaved, so that progress is even although their costs differ.
    trial_count = len(trials)
    outcomes = map_in_threads(
        lambda task_index: trials[task_index % trial_count].run(task_index // trial_count),
        range(runs * trial_count),
        n_jobs=n_jobs,
        progress=progress,
        label="Simulating",
    )
    return [
        _collect_performances(trial, outcomes[trial_index::trial_count])
        for trial_index, trial in enumerate(trials)
    ]


def _collect_performances(
    trial: Trial, outcomes_by_run: list[list[_RunOutcome]]
) -> list[Performance]:
    outcomes_by_method = zip(*outcomes_by_run, strict=True)
    performances = []
    for (_, column_indices), outcomes in zip(
        trial.tracked_columns, outcomes_by_method, strict=True
    ):
        ranks, is_selected, selected_counts = map(np.array, zip(*outcomes, strict=True))
        performances.append(Performance(column_indices, ranks, is_selected, selected_counts))
    return performances
