import numpy as np
import pytest
from matplotlib.figure import Figure

import mdcscreen as ms
from mdcscreen.errors import InputError
from mdcscreen.simulation import Model, compare, scenario
from mdcscreen.simulation.methods import SimulatedMethod

SMALL_MODEL = scenario("4a", n=40, p=60)


def score_by_first_row(X, y):
    return X[0]


def test_criteria_are_those_of_screening_each_draw():
    drawn = []
    model = Model(lambda rng: drawn.append(SMALL_MODEL.draw(rng)) or drawn[-1], active=[20, 0, 3])
    performance = compare(model, ["sis tau=0.75"], runs=30, keep=25, rng=0, n_jobs=1)[
        "sis tau=0.75"
    ]

    results = [ms.screen(X, y, method="sis", tau=0.75, keep=25) for X, y in drawn]
    sizes = [min(k for k in range(61) if {0, 3, 20} <= set(r.ranking[:k])) for r in results]
    assert performance.sizes.tolist() == sizes
    assert performance.size_quantiles[2] == np.median(sizes)
    assert 0 < performance.p_all == np.mean(np.array(sizes) <= 25) < 1
    selection_rates = [np.mean([column in r.selected for r in results]) for column in (0, 3, 20)]
    assert performance.p_single.tolist() == selection_rates


def test_result_depends_only_on_the_seed():
    def compute_ranks(methods=("mdc",), runs=8, **options):
        return compare(SMALL_MODEL, methods, runs=runs, **options)["mdc"].ranks.tolist()

    expected = compute_ranks(rng=5, n_jobs=1)
    assert compute_ranks(rng=5, n_jobs=3) == expected
    assert compute_ranks(["sis", "mdc"], runs=12, rng=5)[:8] == expected
    assert compute_ranks(rng=6) != expected
    unseeded = compare(SMALL_MODEL, "mdc", runs=8)
    assert compute_ranks(rng=unseeded.seed) == unseeded["mdc"].ranks.tolist()


def test_each_method_uses_the_active_set_of_its_level():
    methods = {
        "median": "mdc",
        "upper": {"tau": 0.75},
        "both": "mdc tau=0.5,0.75",
        "f": score_by_first_row,
    }
    records = compare(SMALL_MODEL, methods, tau=0.5, runs=1, rng=0).to_records()
    assert [record["active"] for record in records] == [5, 8, 8, 5]
    assert [record["P_X20"] is None for record in records] == [True, False, False, True]


def test_ties_count_against_active_columns():
    performance = compare(SMALL_MODEL, {"flat": lambda X, y: np.ones(60)}, runs=2, keep=30)["flat"]
    assert performance.sizes.tolist() == [60, 60]
    assert not performance.p_single.any()


def test_a_function_is_treated_as_a_method():
    methods = {"sis": "sis", "mine": lambda X, y: np.corrcoef(y, X.T)[0, 1:] ** 2}
    built_in, mine = compare(SMALL_MODEL, methods, runs=5, rng=0).to_records()
    assert mine == built_in | {"method": "mine"}
    assert mine["kept"] == 10


def test_cutoff_determines_the_kept_columns():
    performance = compare(
        SMALL_MODEL, {"none": "mdc keep=Threshold(2)", "all": "mdc keep=60"}, runs=2
    )
    assert [(r["kept"], r["P_all"]) for r in performance.to_records()] == [(0, 0), (60, 1)]


def test_options_as_text():
    text = "SIS tau=0.25,0.75 keep=FDR(0.1) null=independence iterate classes=false"
    assert SimulatedMethod.from_description("", text, {"keep": 3, "pvalues": True}).options == {
        "method": "sis",
        "tau": (0.25, 0.75),
        "keep": ms.FDR(0.1),
        "null": "independence",
        "iterate": True,
        "classes": False,
        "pvalues": True,
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "4a"}, "must be a Model"),
        ({"model": Model(SMALL_MODEL.draw, [60])}, "drew only 60 columns"),
        ({"methods": []}, "is empty"),
        ({"methods": [score_by_first_row]}, "a label"),
        ({"methods": ["mcd"]}, "no method named 'mcd'"),
        ({"methods": ["mdc tua=0.5"]}, "no option named 'tua'"),
        ({"methods": ["mdc tau=high"]}, "`tau` must be"),
        ({"methods": ["mdc keep=FDR(2)"]}, "false discovery rate `q` must"),
        ({"methods": ["mdc keep=FDR()"]}, "`keep` must be"),
        ({"methods": ["mdc iterate=no"]}, "True or False"),
        ({"methods": {"mine": lambda X, y: y}}, "must return 60 scores"),
        ({"methods": {"mine": lambda X, y: X[0] * np.nan}}, "none of them NaN"),
        ({"methods": {"mine": score_by_first_row}, "keep": ms.FDR(0.1)}, "gives only scores"),
        ({"runs": 0}, "`runs` must be"),
    ],
)
def test_invalid_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        compare(**{"model": SMALL_MODEL, "methods": ["mdc"], "runs": 1} | arguments)


def test_the_plot_shows_median_sizes_and_selection_rates():
    comparison = compare(SMALL_MODEL, {"$mdc$": "mdc", "median": "sis tau=0.5"}, runs=4, rng=0)
    ax = comparison.plot(Figure().add_subplot())
    ax.figure.draw_without_rendering()
    records = comparison.to_records()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["$mdc$", "median"]
    assert ax.lines[0].get_xdata().tolist() == [record["S_q50"] for record in records]
    rates = [float(label.get_text()) for label in ax.child_axes[0].get_yticklabels()]
    assert rates == [record["P_all"] for record in records]
