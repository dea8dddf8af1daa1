from importlib.resources import files

import numpy as np
import pytest
from scipy import stats

from mdcscreen.errors import InputError
from mdcscreen.simulation import Reproduction, reproduce
from mdcscreen.simulation.agreement import CellComparison
from mdcscreen.simulation.published import read_published_cells
from mdcscreen.simulation.z_scores import compute_proportion_z_score, compute_quantile_z_score


def test_packaged_tables_equal_the_reference_copy(shared):
    ours = files("mdcscreen.simulation").joinpath("tables.csv").read_text().splitlines()
    assert ours[1:] == (shared / "paper/tables.csv").read_text().splitlines()


def test_proportion_z_score_is_the_root_of_chi_square():
    chi_square = stats.chi2_contingency([[30, 70], [200, 300]], correction=False).statistic
    assert compute_proportion_z_score(0.3, 100, 0.4) == pytest.approx(-np.sqrt(chi_square))
    assert (
        compute_proportion_z_score(1.0, 100, 1.0) == compute_proportion_z_score(0.0, 100, 0.0) == 0
    )


@pytest.mark.parametrize("level", [0.05, 0.5, 0.95])
def test_two_simulations_of_one_model_are_a_standard_error_apart(level, rng):
    ours, theirs = rng.geometric(1e-4, size=(2, 1000, 500))
    published = np.quantile(theirs, level, axis=1)
    z_scores = [compute_quantile_z_score(s, level, q) for s, q in zip(ours, published, strict=True)]
    assert np.std(z_scores) == pytest.approx(1, abs=0.1)
    assert abs(np.mean(z_scores)) < 0.2


def test_runs_equal_to_a_quantile_count_on_either_side():
    sizes = np.repeat([5, 6], [400, 100])
    assert compute_quantile_z_score(sizes, 0.05, 5) == compute_quantile_z_score(sizes, 0.75, 5) == 0
    assert compute_quantile_z_score(sizes, 0.95, 5) > 3
    assert compute_quantile_z_score(sizes, 0.5, 6) < -3


def test_a_short_simulation_agrees_with_the_paper_but_for_nis():
    comparisons = reproduce([14, 15], runs=30).comparisons
    counted = [comparison for comparison in comparisons if not comparison.cell.is_excluded]
    assert (len(comparisons), len(counted)) == (180, 144)
    assert sum(comparison.agrees for comparison in counted) >= 140
    medians = [
        comparison
        for comparison in comparisons
        if comparison.cell.is_excluded and comparison.cell.statistic == "S_q50"
    ]
    assert [comparison.z_score < -3 for comparison in medians] == [True, True]


def test_a_table_depends_on_the_seed_alone():
    alone = reproduce(12, runs=2, rng=1, n_jobs=1).to_records()
    assert reproduce([12, 11], runs=2, rng=1, n_jobs=2).to_records()[192:] == alone
    assert reproduce(12, runs=2, rng=2).to_records() != alone


def test_every_cell_is_printed_and_disagreement_is_marked():
    cells = read_published_cells()
    comparisons = [CellComparison(cell, 0.0, 3.5 if cell.table == 23 else -0.7) for cell in cells]
    text = str(Reproduction(comparisons, runs=500, seed=0))
    assert (text.count("*+3.5"), text.count(" -0.7")) == (45, 2177 - 45)
    assert ["all", "2141", "2096", "97.9", "3.5"] in [line.split() for line in text.splitlines()]


@pytest.mark.parametrize("tables", [10, [11, 25], [], "11"])
def test_unknown_tables(tables):
    with pytest.raises(InputError, match="from 11 to 24"):
        reproduce(tables)
