"""Draw the manual's plots from simulated data: python docs/make_images.py"""

import re
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

import mdcscreen as ms
from mdcscreen import plots
from mdcscreen.data.sources.memory import ArraySource
from mdcscreen.plots.style import BLUE, DARK, RED

IMAGE_DIRECTORY = Path(__file__).resolve().parent / "images"


def save_figure(figure, name):
    """Write a PNG file with a palette, which keeps it small."""
    figure.savefig(path := IMAGE_DIRECTORY / f"{name}.png", dpi=130)
    Image.open(path).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
        path, optimize=True
    )


def simulate_three_effects():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, size=(500, 5000))
    y = 0.5 * X[:, 700] + 0.9 * X[:, 2300] ** 2 + 3.2 * np.exp(-2 * X[:, 3900] ** 2)
    return X, y + 0.3 * rng.normal(size=500)


def draw_overview(X, y):
    comparison = ms.compare(X, y, ["mdc", "sis"], keep=ms.NoiseFloor(), rng=0)
    figure = Figure((12, 4), layout="constrained")
    left, right = figure.subfigures(1, 2, width_ratios=[1, 1.5], wspace=0.04)
    true_indices = np.array([700, 2300, 3900])
    names = {"sis": "Pearson correlation", "mdc": "mdcscreen"}
    for ax, (method, name) in zip(left.subplots(2, sharex=True), names.items(), strict=True):
        result = comparison.results[method]
        plots.scores_in_order(result, ax).get_legend().remove()
        missed = np.setdiff1d(true_indices, result.selected)
        ax.plot(missed, result.scores[missed], "o", color=RED, ms=7, mec="white", zorder=4)
        for column in missed:
            line = {"arrowstyle": "-", "color": RED, "linewidth": 0.8}
            point = (column, result.scores[column])
            above = (column, 0.6 * ax.get_ylim()[1])
            ax.annotate(f"x{column}", point, above, ha="center", size=8, c=RED, arrowprops=line)
        ax.text(1250, result.noise_floor * 1.1, "noise floor", size=8, color=DARK)
        title = f"{name} finds {len(true_indices) - len(missed)} of {len(true_indices)} effects"
        ax.set_title(title, loc="left", size=12, weight="bold", c=RED if method == "sis" else BLUE)
        ax.set(xlabel=f"{X.shape[1]:,} columns", ylabel="Score")
        ax.label_outer()
    for ax, column in zip(right.subplots(1, 3, sharey=True), true_indices, strict=True):
        plots.effect(comparison.results["mdc"], column, ax).get_legend().remove()
        mdc_rank, sis_rank = (ranks[column] for ranks in comparison.ranks.values())
        ax.set_title(f"Pearson: rank {sis_rank:,}", loc="left", size=11, color=RED, pad=20)
        ax.text(0, 1.02, f"mdcscreen: rank {mdc_rank}", transform=ax.transAxes, size=11, color=BLUE)
        ax.label_outer()
    save_figure(figure, "overview")


def draw_scores(X, y):
    result = ms.screen(X, y, pvalues=True)
    figure = Figure((9, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[3, 2])
    result.plot(left)
    plots.pvalue_quantiles(result, right)
    save_figure(figure, "scores")


def draw_effects():
    rng = np.random.default_rng(1)
    x, noise = rng.normal(size=(2, 240))
    gene = pd.DataFrame({"gene": x})
    genotype = pd.DataFrame({"genotype": rng.binomial(2, 0.4, 240)})
    kinds = np.where(x + noise > 0.6, "case", "control")
    time = rng.exponential(np.exp(-0.8 * x))
    end = rng.uniform(0.5, 4, 240)
    results = [
        ms.screen(gene, np.exp(x / 2) * noise, tau=(0.1, 0.9)),
        ms.screen(genotype, (genotype.genotype == 2).to_numpy() * 1.5 + noise),
        ms.screen(gene, pd.Series(kinds, name="status")),
        ms.screen(gene, pd.Series(np.minimum(time, end), name="years"), event=time < end),
    ]
    figure = Figure((8, 5.6), layout="constrained")
    for ax, result in zip(figure.subplots(2, 2).flat, results, strict=True):
        plots.effect(result, ax=ax)
    save_figure(figure, "effects")


def draw_spectrum():
    rng = np.random.default_rng(2)
    nm = np.arange(900, 1700, 2)
    bands = np.exp(-(((nm - np.arange(900, 1701, 20)[:, None]) / 18) ** 2))
    amounts = rng.normal(size=(150, len(bands)))
    X = pd.DataFrame(amounts @ bands, columns=[f"{length} nm" for length in nm])
    y = X["1200 nm"] + 0.7 * X["1480 nm"] ** 2 + rng.normal(size=150) / 2
    figure = Figure((9, 2.8), layout="constrained")
    plots.scores_in_order(ms.screen(X, y, keep=ms.NoiseFloor(), rng=0), figure.add_subplot())
    save_figure(figure, "spectrum")


def draw_manhattan():
    rng = np.random.default_rng(3)
    n = 1500
    p = 6000
    linked = np.repeat(rng.normal(size=(2, n, p // 20)), 20, axis=2)
    X = (linked + rng.normal(size=(2, n, p)) / 2 > 0.5).sum(axis=0).astype(np.int8)
    y = 0.35 * X[:, 1410] + 0.27 * X[:, 4630] + rng.normal(size=n)
    annotations = {"chromosome": np.arange(p) // 1000 + 1, "position": np.arange(p) % 1000 + 1}
    data = ms.Dataset(ArraySource(X), [f"rs{j}" for j in range(p)], annotations=annotations)
    figure = Figure((9, 2.8), layout="constrained")
    plots.manhattan(ms.screen(data, y, keep=ms.FDR(0.05)), figure.add_subplot())
    save_figure(figure, "manhattan")


def draw_comparison(X, y):
    figure = Figure((8, 3), layout="constrained")
    ms.compare(X, y).plot(figure.add_subplot())
    save_figure(figure, "comparison")


def draw_study(page_name, image_name):
    """Run the examples of the page `page_name`, and save their last plot as `image_name`."""
    page = (IMAGE_DIRECTORY.parent / f"{page_name}.md").read_text("utf-8")
    with TemporaryDirectory() as directory, chdir(directory):
        exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names := {})
    save_figure(names["ax"].figure, image_name)


if __name__ == "__main__":
    IMAGE_DIRECTORY.mkdir(exist_ok=True)
    data = simulate_three_effects()
    draw_overview(*data)
    draw_scores(*data)
    draw_effects()
    draw_spectrum()
    draw_manhattan()
    draw_comparison(*data)
    draw_study("genotypes", "study-gwas")
    draw_study("each", "study-cells")
    draw_study("counts", "study-counts")
