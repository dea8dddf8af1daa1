"""The first stage of the omnibus test: every component's p-value under normal errors.

With normal errors, the distribution of Q = ‖F'T‖² depends on the column only through the number of
polynomials in F. So its tail is tabulated once for each component and number, and interpolated.
"""

import numpy as np

from mdcscreen.methods.omnibus.components import OmnibusComponent
from mdcscreen.methods.omnibus.sums import compute_component_statistics
from mdcscreen.methods.polynomials import build_rank_transform_table
from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.block import Block
from mdcscreen.stats.tails.permutation import EigenvalueMoments, compute_rotation_moments

# The number of intervals, uniform in √Q, on which log p is interpolated linearly. A heuristic.
GRID_INTERVAL_COUNT = 128


class NormalTheoryTest:
    """Computes Q for `components`, and its p-value from tables."""

    def __init__(self, components: list[OmnibusComponent]) -> None:
        # The last component of an aspect has the most targets, and the others use a prefix of them.
        targets_by_aspect = {item.aspect: item.null_model.targets for item in components}
        offsets = np.cumsum([0, *(targets.shape[1] for targets in targets_by_aspect.values())])
        offset_by_aspect = dict(zip(targets_by_aspect, offsets.tolist(), strict=False))
        self.targets = np.ascontiguousarray(np.hstack(list(targets_by_aspect.values())).T)
        # `compute_component_statistics` describes these two.
        self.component_table = np.empty((len(components), 4), np.intp)
        self.max_degrees = np.zeros((len(self.targets), 3), np.intp)
        self.grid_steps = np.empty((len(components), 1))
        tables = []
        for index, (aspect, null_model, transform, degree, _) in enumerate(components):
            start = offset_by_aspect[aspect]
            stop = start + null_model.targets.shape[1]
            self.component_table[index] = transform, degree, start, stop
            degrees = self.max_degrees[start:stop, transform]
            np.maximum(degrees, degree, out=degrees)
            df_resid = null_model.residual_models[0].df_resid
            grid_step, table = _tabulate_log_sf(self.targets[start:stop], degree, df_resid)
            self.grid_steps[index] = grid_step
            tables.append(table)
        self.log_sf_table = np.vstack(tables).ravel()
        self.table_offsets = np.cumsum([0, *map(len, tables)])[:-1, None]

    def compute_statistics(self, block: Block) -> tuple[Floats, Floats]:
        """Return Q as [component, column], and each column's number of distinct values."""
        statistics, distinct_counts = compute_component_statistics(
            block.get_runs(self.targets),
            build_rank_transform_table(block.row_count),
            self.component_table,
            self.max_degrees,
        )
        return statistics[:, : block.column_count], distinct_counts[: block.column_count]

    def compute_log_pvalues(self, statistics: Floats, distinct_counts: Floats) -> Floats:
        """Interpolate the log p-values for a result of `compute_statistics`."""
        degrees = self.component_table[:, 1:2]
        term_counts = np.clip(distinct_counts.astype(np.intp) - 1, 1, degrees)
        positions = np.fmin(np.sqrt(statistics) / self.grid_steps, GRID_INTERVAL_COUNT - 1)
        intervals = positions.astype(np.intp)
        indices = (self.table_offsets + term_counts - 1) * (GRID_INTERVAL_COUNT + 1) + intervals
        lower = self.log_sf_table.take(indices)
        upper = self.log_sf_table.take(indices + 1)
        return np.asarray(lower + (positions - intervals) * (upper - lower))


def _tabulate_log_sf(targets: Floats, degree: int, df_resid: float) -> tuple[float, Floats]:
    """Return the step in √Q, and log P(Q ≥ q) as [number of polynomials - 1, grid point]."""
    eigenvalues = np.linalg.eigvalsh(targets @ targets.T)
    df_array = np.array(df_resid, float)
    power_sums = np.sum(eigenvalues[:, None] ** np.arange(1, 5), axis=0)
    target_moments = EigenvalueMoments.from_traces(power_sums, df_array)
    # All powers of a projection have the same trace, its rank.
    ranks = np.arange(1.0, degree + 1)[:, None]
    with np.errstate(all="ignore"):
        projection_moments = EigenvalueMoments.from_traces((ranks,) * 4, df_array)
        distribution = compute_rotation_moments(projection_moments, target_moments)
    # The grid ends at three times the mean of Q plus a chi-square of 50 on the largest eigenvalue,
    # far beyond the p-values at which the second stage takes over.
    max_statistic = (3 * degree * eigenvalues.sum() + 50 * eigenvalues.max()) / df_resid
    grid_step = np.sqrt(max_statistic) / GRID_INTERVAL_COUNT
    grid = np.square(np.arange(GRID_INTERVAL_COUNT + 1) * grid_step)
    return grid_step, distribution.compute_log_sf(grid)
