import numpy as np
import pytest
from numpy.testing import assert_allclose

import mdcscreen as ms
from mdcscreen import plots


def draw_sign_reversal(rng, n=400):
    """Draw y that rises with x0 alone, and falls with it given x1."""
    X = rng.normal(size=(n, 30))
    X[:, 1] = 0.8 * X[:, 0] + 0.6 * X[:, 1]
    return X, -X[:, 0] + 2.5 * X[:, 1] + 0.7 * rng.normal(size=n)


@pytest.mark.parametrize("options", [{"method": "adaptive"}, {"iterate": True}])
def test_chosen_columns_have_conditional_effects_and_shapes(rng, options):
    X, y = draw_sign_reversal(rng)
    assert ms.screen(X, y).to_dict(np.array([0]))["shape"] == "rising"
    result = ms.screen(X, y, keep="in_model", **options)
    terms = np.c_[X[:, np.sort(result.selected)], np.ones(len(y))]
    expected = np.linalg.lstsq(terms, y)[0][:2]
    X[:] = y[:] = 0  # the deferred fits must use copies
    fields = result.to_dict(np.array([0, 1]))
    assert fields["shape"].tolist() == ["falling", "rising"]
    assert_allclose(fields["effect"], expected, atol=0.03)


def test_other_columns_keep_their_marginal_effects(rng):
    X, y = draw_sign_reversal(rng)
    table = ms.screen(X, y, method="adaptive", keep=30).to_frame().query("not in_model")
    assert_allclose(table["effect"], [np.polyfit(X[:, index], y, 1)[0] for index in table.index])


@pytest.mark.parametrize(("reference", "sign"), [("low", -1), ("high", 1)])
def test_conditional_odds_ratio_follows_the_reference(rng, reference, sign):
    X, y = draw_sign_reversal(rng)
    result = ms.screen(X, np.where(y > 0, "high", "low"), method="adaptive", reference=reference)
    fields = result.to_dict(np.array([0]))
    assert sign * fields["effect"] > 1
    assert fields["shape"] == "higher in low"


def test_plot_shows_the_partial_effect(rng):
    from matplotlib.figure import Figure

    X, y = draw_sign_reversal(rng)
    ax = plots.effect(ms.screen(X, y, method="adaptive"), 0, Figure().add_subplot())
    assert "partial" in ax.get_ylabel()
    slopes = [np.polyfit(*line.get_data(), 1)[0] for line in ax.lines]
    assert_allclose(slopes, -1, atol=0.25)
