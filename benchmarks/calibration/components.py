"""The fields `pvalue_nonlinear` and `pvalue_dispersion`, and the modes of inheritance."""

from collections import Counter

import numpy as np

from benchmarks.harness.tables import create_rng, format_mean
from mdcscreen.stats.effects.components import ComponentTest
from mdcscreen.stats.effects.inheritance import MODES, classify_inheritance
from mdcscreen.stats.null_model.independent import fit_independent_model

LEVEL = 0.05
COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "lognormal": lambda rng, n: rng.lognormal(size=n),
    "genotype, 10%": lambda rng, n: 1.0 * rng.binomial(2, 0.1, n),
}
# Each response, and whether it satisfies the null hypothesis of curvature and that of dispersion.
RESPONSES = {
    "line": (lambda rng, x: 2 * x + rng.normal(size=len(x)), True, True),
    "line, skewed errors": (lambda rng, x: x + rng.exponential(size=len(x)), True, True),
    "parabola": (lambda rng, x: x**2 + rng.normal(size=len(x)), False, True),
    "variance": (lambda rng, x: np.exp(np.tanh(x)) * rng.normal(size=len(x)), True, False),
    "logistic line": (lambda rng, x: 1.0 * (x + rng.logistic(size=len(x)) > 2), True, None),
}


def tabulate_component_levels(run_count=400, row_count=300):
    """Fraction of `pvalue_nonlinear` / `pvalue_dispersion` below 0.05; * marks a true effect"""
    yield "Response", *COLUMNS
    for response_name, (draw_response, *are_null) in RESPONSES.items():
        cells = []
        for column_name, draw_column in COLUMNS.items():
            rng = create_rng(response_name, column_name)
            log_pvalues = []
            for _ in range(run_count):
                x = draw_column(rng, row_count)
                null_model = fit_independent_model({"y": draw_response(rng, x)})
                log_pvalues.append(ComponentTest(null_model).compute_log_pvalues(x, False))
            rejections = np.transpose(log_pvalues) < np.log(LEVEL)
            texts = [
                format_mean(values, LEVEL) if is_null else f"{format_mean(values)}*"
                for values, is_null in zip(rejections, are_null, strict=True)
                if is_null is not None
            ]
            cells.append(" / ".join(texts))
        yield response_name, *cells


def tabulate_modes(run_count=200, row_count=2000, z_score=8):
    """Fraction of variants with z = 8 whose `shape` is their mode, by allele frequency"""
    frequencies = (0.1, 0.3, 0.5)
    yield "Mode", *map(str, frequencies)
    for mode, (coding, _) in MODES.items():
        cells = []
        for frequency in frequencies:
            rng = create_rng(mode, frequency)
            shapes = Counter()
            for copies in rng.binomial(2, frequency, (run_count, row_count)):
                codes = np.take(coding, copies)
                y = z_score * codes / codes.std() / np.sqrt(row_count) + rng.normal(size=row_count)
                shapes.update(
                    classify_inheritance(fit_independent_model({"y": y}), copies[:, None])
                )
            cells.append(f"{shapes[mode] / run_count:.2f}")
        yield mode, *cells


TABLES = {"components": [tabulate_component_levels, tabulate_modes]}
