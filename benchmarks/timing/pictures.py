"""The table of results, pictures and the report."""

import io
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import mdcscreen as ms
from benchmarks.harness.measurement import measure_best_time, measure_peak_megabytes
from benchmarks.harness.timing_row import TimingRow
from benchmarks.timing.files import write_plink
from mdcscreen import plots
from mdcscreen.results.output.tables import write_table
from mdcscreen.stats.effects.estimates import EffectEstimator


def iter_timing_rows():
    from matplotlib.figure import Figure

    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 10**6), dtype=np.float32)
    result = ms.screen(X, X[:, 0] + X[:, 1] ** 2 + rng.normal(size=200), pvalues=True)

    def render_plot():
        ax = plots.scores_in_order(replace(result), Figure((9, 3.4)).add_subplot())
        ax.figure.savefig(io.BytesIO())

    # `replace` copies a result without its cached ranking and noise level.
    yield TimingRow("Scores in order as PNG, p=1,000,000", measure_best_time(render_plot))
    with TemporaryDirectory() as directory:
        report_path = Path(directory, "report.html")
        seconds = measure_best_time(lambda: replace(result).report(report_path))
        report_megabytes = report_path.stat().st_size / 1e6
        yield TimingRow(f"Report of {report_megabytes:.2f} MB, p=1,000,000", seconds, max_seconds=3)
        yield from measure_results_table(Path(directory), rng)


def measure_results_table(directory, rng):
    write_plink(directory / "set", 500, 500_000, 0)
    result = ms.screen(ms.read(directory / "set.bed"), "phenotype", pvalues=True)

    def write_results():
        uncached_result = replace(result)
        write_table(directory / "all.csv", uncached_result.to_dict, uncached_result.ranking)

    case = "Ranking and writing 500,000 variants with 16 headings"
    yield TimingRow(
        case, measure_best_time(write_results), megabytes=measure_peak_megabytes(write_results)
    )
    X = rng.binomial(2, 0.3, (5000, 500)).astype(float)
    z = rng.normal(size=(5000, 10))
    null_model = ms.screen(X, rng.random(5000) < 0.2, covariates=z).null_model
    estimate_effects = EffectEstimator(null_model)
    yield TimingRow(
        "500 Firth logistic fits, n=5,000, ten covariates",
        measure_best_time(lambda: estimate_effects(X)),
    )
