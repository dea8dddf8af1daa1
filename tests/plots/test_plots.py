import io
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot, rc_context
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import special, stats

import mdcscreen as ms
from mdcscreen import plots
from mdcscreen.plots.positions import compute_positions
from mdcscreen.results.noise_level import estimate_noise_level
from mdcscreen.stats.effects.curves import fit_smooth_curve
from mdcscreen.stats.effects.risk_curves import estimate_kaplan_meier


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture
def data(rng):
    X = rng.normal(size=(150, 60))
    return X, 2 * X[:, 3] ** 2 + rng.normal(size=150)


def get_line_points(ax, label):
    """Return the points of the line that the legend calls `label`."""
    legend = ax.get_legend()
    (key,) = (
        handle
        for handle, text in zip(legend.legend_handles, legend.get_texts(), strict=True)
        if text.get_text() == label
    )
    (line,) = (line for line in ax.lines if get_line_style(line) == get_line_style(key))
    return line.get_xydata().T


def get_line_style(line):
    return line.get_color(), line.get_linestyle(), line.get_marker()


def collect_texts(artist):
    return {text.get_text() for text in artist.findobj(Text)}


def replace_reading(result, **changes):
    return replace(result, reading=replace(result.reading, **changes))


def test_ranked_scores_mark_the_kept_columns_and_the_cut_off(data, ax):
    result = ms.screen(*data, keep=4)
    assert result.plot(ax) is ax
    np.testing.assert_array_equal(
        get_line_points(ax, "kept (4)"), [[1, 2, 3, 4], np.sort(result.scores)[:-5:-1]]
    )
    assert 4 < get_line_points(ax, "cut-off")[0, 0] < 5
    assert {"x3", "pure noise (estimated)"} <= collect_texts(ax)


def test_fdr_draws_its_cutoff_and_no_noise_level(rng):
    X = rng.normal(size=(100, 300)) + 0.4 * np.outer(y := rng.normal(size=100), np.arange(300) < 99)
    result = ms.screen(X, y, keep=ms.FDR(0.1))
    for draw in plots.ranked_scores, plots.scores_in_order:
        ax = draw(result, Figure().add_subplot())
        assert (
            get_line_points(ax, "lowest score kept at FDR 0.1")[1, 0]
            == result.scores[result.selected].min()
        )
        assert not any("noise" in text for text in collect_texts(ax))
    for draw in plots.manhattan, plots.pvalue_quantiles:
        height = get_line_points(draw(result, Figure().add_subplot()), "cut-off (FDR 0.1)")[1, 0]
        np.testing.assert_array_equal(result.pvalues <= 10**-height, result.is_selected)


def test_manhattan_plot_has_genome_wide_line_and_unclipped_pvalues(rng, ax):
    X = rng.normal(size=(3000, 5))
    result = ms.screen(X, X[:, 2] + rng.normal(size=3000) / 9, method="sis", pvalues=True, keep=1)
    plots.manhattan(result, ax)
    assert get_line_points(ax, "p = 5·10⁻⁸")[1, 0] == pytest.approx(7.30103)
    assert get_line_points(ax, "kept (1)")[1, 0] == result.to_dict()["neg_log10_p"][0] > 400


def test_threshold_above_every_score_is_within_axis_limits(data, ax):
    ms.screen(*data, keep=ms.Threshold(0.9)).plot(ax)
    assert get_line_points(ax, "cut-off")[1, 0] == 0.9 < ax.get_ylim()[1]
    assert not get_line_points(ax, "kept (0)").size


def test_measured_noise_floor_is_drawn(data, ax):
    result = ms.screen(*data, keep=ms.NoiseFloor(), rng=0)
    assert get_line_points(result.plot(ax), "noise floor")[1, 0] == result.noise_floor


@pytest.mark.parametrize("distribution", ["normal", "lognormal"])
def test_estimated_noise_level_is_near_measured_floor(rng, distribution):
    X = getattr(rng, distribution)(size=(60, 1000))
    y = rng.normal(size=60)
    floor = ms.screen(X, y, keep=ms.NoiseFloor(), rng=0).noise_floor
    assert estimate_noise_level(ms.screen(X, y)).score == pytest.approx(floor, rel=0.15)


def test_the_estimate_extrapolates_to_a_million_columns(data):
    result = replace(ms.screen(*data, method="sis"), scores=np.zeros(10**6), top_columns={})
    exact = stats.beta(0.5, 74).isf(1 - 0.95**1e-6)
    assert estimate_noise_level(result).score == pytest.approx(exact, rel=0.1)


def test_omnibus_noise_level_is_sidak_corrected(data):
    level = estimate_noise_level(ms.screen(*data, method="omnibus")).score
    assert stats.binom.sf(0, 60, 10**-level) == pytest.approx(0.05)


def test_without_axes_a_figure_is_opened(data):
    result = ms.screen(*data, keep=5)
    figures = [result.plot().figure, plots.effects(result)[0].figure]
    assert [figure.number for figure in figures] == pyplot.get_fignums()[-2:]
    assert [ax.get_xlabel() for ax in figures[1].axes if ax.get_visible()] == result.selected_names
    pyplot.close("all")


def test_thinning_a_million_scores_retains_the_maximum(data, rng, ax):
    scores = rng.exponential(0.01, 10**6)
    scores[123_456] = 0.9
    result = replace(ms.screen(*data), scores=scores, selected=np.array([], np.intp))
    points = np.concatenate([line.get_xydata() for line in plots.scores_in_order(result, ax).lines])
    assert len(points) < 50_000
    assert [123_456, 0.9] in points.tolist()


@pytest.mark.parametrize(
    ("names", "x", "label"),
    [
        (["900 nm", "902.5 nm", "910 nm"], [900, 902.5, 910], "Wavelength (nm)"),
        (["4000 cm-1", "3000 cm-1", "500 cm-1"], [4000, 3000, 500], "Wavenumber (cm-1)"),
        (["0.5", "0.75", "2"], [0.5, 0.75, 2], "Column"),
        (["V1", "V2", "V4"], [1, 2, 4], "Column number"),
        (["rs7", "rs3", "rs9"], [0, 1, 2], "Column index"),
        (["1", "2", "inf"], [0, 1, 2], "Column index"),
        (["1 nm", "2 nm", "age"], [0, 1, 2], "Column index"),
    ],
)
def test_numbers_in_names_set_column_positions(data, names, x, label):
    positions = compute_positions(ms.screen(pd.DataFrame(data[0][:, :3], columns=names), data[1]))
    assert (positions.x.tolist(), positions.label) == (x, label)


def test_chromosomes_are_concatenated_for_unsorted_variants(data, ax):
    annotations = {
        "chromosome": np.array(["1", "X", "1", "1", "X", "0"], object),
        "position": np.array([100, 50, -9, 300, 10, 0]),
    }
    result = replace_reading(ms.screen(data[0][:, :6], data[1]), annotations=annotations)
    x = compute_positions(result).x
    assert x[[0, 2, 3]].tolist() == [0, 100, 200]
    assert 200 < x[4] == x[1] - 40 < x[5]
    ticks = plots.scores_in_order(result, ax).get_xticklabels()
    assert [tick.get_text() for tick in ticks] == ["1", "X", "0"]


@pytest.mark.parametrize(
    ("tau", "offset", "unit"), [(None, 1e8, 1), (None, 0, 1e-150), (0.1, 0, 1e-150), (0.9, 1e8, 1)]
)
def test_curves_follow_the_mean_and_the_quantiles(rng, tau, offset, unit):
    x = rng.uniform(-3, 3, 4000)
    y = np.sin(2 * x) + (4 + x) / 10 * rng.normal(size=4000)
    grid, curve = (
        np.array(fit_smooth_curve(offset + unit * x, offset + unit * y, tau)) - offset
    ) / unit
    expected = np.sin(2 * grid) + (4 + grid) / 10 * stats.norm.ppf(tau or 0.5)
    assert np.abs(curve - expected).mean() < 0.06


def test_kaplan_meier_agrees_with_scipy(rng):
    time = rng.integers(0, 20, 80).astype(float)
    event = rng.random(80) < 0.6
    expected = stats.ecdf(stats.CensoredData.right_censored(time, ~event)).sf
    np.testing.assert_allclose(
        estimate_kaplan_meier(time, event), [expected.quantiles, expected.probabilities], atol=1e-12
    )


def test_effect_plot_draws_smooth_mean_and_least_squares_line(data, ax):
    X, y = data
    X[:10, 3] = np.nan
    plots.effect(ms.screen(X, y), "x3", ax)
    grid, curve = get_line_points(ax, "mean")
    assert np.abs(curve - 2 * grid**2).mean() < 0.5
    ends, line = get_line_points(ax, "straight line")
    np.testing.assert_allclose(line, np.polyval(np.polyfit(X[10:, 3], y[10:], 1), ends))
    assert ax.get_xlabel() == "x3 (10 missing)"


def test_adjusted_curve_excludes_covariate_effect(rng, ax):
    z, noise = rng.normal(size=(2, 600))
    plots.effect(ms.screen((x := noise + 2 * z)[:, None], x**2 - 9 * z, covariates=z), ax=ax)
    grid, curve = get_line_points(ax, "mean")
    assert np.std(curve - grid**2) < 0.05
    assert "adjusted" in ax.get_ylabel()


@pytest.mark.parametrize("kind", ["numbers", "two classes", "three classes", "times"])
def test_a_column_that_acts_only_through_a_covariate_is_drawn_flat(rng, ax, kind):
    x = rng.integers(0, 2, 3000)
    z = x + rng.normal(size=3000)
    y = 2 * z + rng.logistic(size=3000)
    y, event = {
        "numbers": (y / 10, None),
        "two classes": (y > 1, None),
        "three classes": (np.array(list("abc"))[np.digitize(y, [0, 2])], None),
        "times": (rng.exponential(np.exp(-z)), np.arange(3000) % 9 > 0),
    }[kind]
    plots.effect(ms.screen(x[:, None], y, event=event, covariates=z), ax=ax)
    if kind == "three classes":
        heights = ax.collections[0].get_array()
    else:
        heights = [line for line in ax.lines if line.get_marker() == "o"][-1].get_ydata()
    assert np.abs(np.diff(heights)).max() < 0.08


@pytest.mark.parametrize("adjusted", [False, True])
def test_two_classes_get_the_event_rate_in_a_band(rng, ax, adjusted):
    x, z = rng.uniform(-2, 2, (2, 3000))
    y = np.where(rng.random(3000) < special.expit(x**2 - 2 + z), "case", "control")
    plots.effect(ms.screen(x[:, None], y, covariates=z if adjusted else None), ax=ax)
    grid, rate = ax.lines[0].get_data()
    expected = special.expit(grid[:, None] ** 2 - 2 + z).mean(axis=1)
    assert np.abs(rate - expected).mean() < 0.02
    (band,) = ax.collections[0].get_paths()
    assert band.contains_points(np.column_stack([grid, expected])[1:-1]).mean() > 0.8
    assert not band.contains_points(np.column_stack([grid, expected + 0.1])).any()
    assert "case" in ax.get_ylabel()


def test_genotypes_get_the_quantile_at_each_value(rng, ax):
    x = rng.integers(0, 3, 90).astype(float)
    y = rng.normal(size=90)
    plots.effect(ms.screen(x[:, None], y, tau=0.75), ax=ax)
    expected = [np.quantile(y[x == value], 0.75) for value in range(3)]
    np.testing.assert_allclose(get_line_points(ax, "0.75 quantile")[1], expected)


def test_many_levels_are_limited_to_the_most_extreme(ax):
    y = np.repeat(np.arange(20.0), np.arange(24, 4, -1))
    plots.effect(ms.screen(pd.DataFrame({"site": [f"s{v:.0f}" for v in y]}), y), ax=ax)
    shown = [*range(6), *range(14, 20)]
    assert [tick.get_text() for tick in ax.get_xticklabels()] == [f"s{k} ({24 - k})" for k in shown]
    assert get_line_points(ax, "mean")[1].tolist() == shown
    assert ax.get_xlabel().replace("\n", " ") == "site (the 12 most extreme of 20)"


def test_classes_get_their_medians(data, ax):
    codes = np.digitize(x := data[0][:, 0], [-0.5, 0.5])
    plots.effect(ms.screen(x[:, None], np.array(list("abc"))[codes]), ax=ax)
    assert [tick.get_text() for tick in ax.get_yticklabels()] == list("abc")
    medians = ax.containers[0].lines[0].get_xdata()
    np.testing.assert_allclose(medians.astype(float), [np.median(x[codes == k]) for k in range(3)])


def test_class_proportions_are_labeled_with_counts(ax):
    plots.effect(ms.screen(np.repeat([[0.0], [1.0]], 4, axis=0), list("aaabbbcc")), ax=ax)
    cells = [text.get_text().split() for text in ax.texts]
    assert cells[:4] == [["75%", "3"], ["0%", "0"], ["25%", "1"], ["50%", "2"]]


def test_event_rates_and_wrapped_level_labels(ax):
    X = pd.DataFrame({"pay": ["Bank transfer (automatic)"] * 4 + ["Mailed check"] * 5})
    plots.effect(ms.screen(X, list("aaabbbbba")), ax=ax)
    assert [text.get_text() for text in ax.texts] == ["25%", "80%"]
    ticks = [tick.get_text() for tick in ax.get_xticklabels()]
    assert ticks == ["Bank transfer\n(automatic)\n(4)", "Mailed check\n(5)"]


def test_censored_times_get_a_curve_for_each_tertile(data, rng, ax):
    x = data[0][:, 0]
    plots.effect(ms.screen(x[:, None], np.exp(x), event=rng.random(150) < 0.8), ax=ax)
    assert get_line_points(ax, "low third")[0, -1] == np.exp(np.sort(x)[49])
    assert get_line_points(ax, "high third")[0, 1] == np.exp(np.sort(x)[100])


def test_numbers_at_risk_count_the_rows_from_each_tick_on(ax):
    X = pd.DataFrame({"arm": list("aaaaabbbbb")})
    times = np.array([1, 2, 4, 4, 5, 3, 6, 8, 9, 10.0])
    plots.effect(ms.screen(X, times, event=np.arange(10) != 2), ax=ax)
    assert ax.get_xticks().tolist() == [0, 2, 4, 6, 8, 10]
    cells = " ".join(text.get_text() for text in ax.texts)
    assert "a 5 4 3 0 0 0" in cells
    assert "b 5 5 4 4 3 1" in cells


@pytest.mark.parametrize(("size", "panel_count"), [((3.4, 2.6), 1), ((7, 2.4), 3)])
@pytest.mark.parametrize("keep", [None, ms.FDR(0.05)])
@pytest.mark.parametrize(
    "draw", [plots.ranked_scores, plots.scores_in_order, plots.manhattan, plots.pvalue_quantiles]
)
def test_narrow_plots_have_no_overlapping_text(rng, size, panel_count, keep, draw):
    X = pd.DataFrame(rng.normal(size=(60, 1200))).add_prefix("Msa.").add_suffix(".0")
    result = ms.screen(X, X.iloc[:, 3] + X.iloc[:, 1190], keep=keep, pvalues=True)
    figure = Figure(size, layout="constrained")
    axes = [draw(result, ax) for ax in figure.subplots(1, panel_count, squeeze=False).flat]
    figure.draw_without_rendering()
    ax = axes[-1]
    legend_box = ax.get_legend().get_window_extent()
    assert ax.bbox.x0 <= legend_box.x0 < legend_box.x1 <= ax.bbox.x1
    assert not legend_box.count_overlaps([text.get_window_extent() for text in ax.texts])
    points = np.concatenate([line.get_xydata() for line in ax.lines if line.get_marker() == "o"])
    assert not legend_box.count_contains(ax.transData.transform(points))
    tick_boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert not any(left.overlaps(right) for left, right in pairwise(tick_boxes))


def test_associated_responses_are_shown(data, rng, ax):
    x = data[0][:, :1]
    plots.effect(ms.screen(x, np.column_stack([rng.normal(size=(150, 8)), x])), ax=ax)
    assert "y8: mean" in collect_texts(ax)


def test_far_outliers_do_not_flatten_a_quantile_curve(data, ax):
    X, y = data
    y[0] = 1e6
    plots.effect(ms.screen(X, y, tau=0.5), ax=ax)
    assert ax.get_ylim()[1] < 100
    assert "1 out of view" in collect_texts(ax)


def test_qq_plot_uses_null_medians_and_omits_constant_columns(data, ax):
    X, y = data
    X[:, 50:] = 1
    result = ms.screen(X, y, pvalues=True)
    points = get_line_points(plots.pvalue_quantiles(result, ax), "observed")
    medians = stats.beta(np.arange(1, 51), np.arange(50, 0, -1)).median()
    np.testing.assert_allclose(10**-points, [medians, np.sort(result.pvalues[:50])])


def test_unavailable_plots_raise_input_errors(data, ax):
    result = ms.screen(*data, keep=1)
    with pytest.raises(ms.InputError, match="no p-values"):
        plots.pvalue_quantiles(result, ax)
    with pytest.raises(ms.InputError, match="'x4' is not among them; choose one of 'x3'"):
        plots.effect(result, "x4", ax)
    with pytest.raises(ms.InputError, match="it scored groups"):
        plots.effects(ms.screen(*data, feature_groups=np.arange(60) // 3), [ax])


@pytest.mark.parametrize("draw", [plots.ranked_scores, plots.scores_in_order, plots.effect])
def test_names_are_literal_text(rng, ax, draw):
    name = r"$\oops$ =1+1"
    levels = [r"$\a$", r"_$\b$", "<b>"]
    X = pd.DataFrame({name: rng.choice(levels, 40)})
    y = pd.Series(rng.exponential(size=40), name=r"$\c$")
    draw(ms.screen(X, y, event=rng.random(40) < 0.8), ax=ax)
    with rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.StringIO(), format="svg")
    assert name in svg.getvalue()
