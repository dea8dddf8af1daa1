"""Slow reference implementations of NIS and QaSIS."""

import numpy as np
from scipy.interpolate import BSpline
from scipy.optimize import linprog

RESPONSES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "Cauchy": lambda rng, n: rng.standard_cauchy(n),
    "ten orders of magnitude": lambda rng, n: rng.normal(size=n) * 10 ** rng.uniform(-5, 5, n),
    "counts": lambda rng, n: rng.poisson(2, n) * 1.0,
    "many zeros": lambda rng, n: np.maximum(rng.normal(size=n), -0.4) + 0.4,
    "linear": lambda rng, n: 0.1 * np.arange(n),
}


def compute_quantile_knots(x, interval_count):
    """Compute the quantiles j / `interval_count` from their exact positions."""
    positions = (len(x) - 1) * np.arange(1, interval_count) / interval_count
    return np.interp(positions, np.arange(len(x)), np.sort(x))


def build_cubic_basis(x, df):
    """Build a basis with the span of R's `cbind(1, bs(x, df))`."""
    min_x = x.min()
    max_x = x.max()
    knots = compute_quantile_knots(x, df - 2)
    if (knots > min_x).any():
        knots[knots == min_x] += (knots[knots > min_x].min() - min_x) / 8
    if (knots < max_x).any():
        knots[knots == max_x] -= (max_x - knots[knots < max_x].max()) / 8
    interior_knots = knots[(min_x < knots) & (knots < max_x)]
    basis = BSpline.design_matrix(x, np.r_[[min_x] * 4, interior_knots, [max_x] * 4], 3).toarray()
    return np.column_stack([basis, x == max_x]) if np.sum(knots == max_x) >= 4 else basis


def compute_nis(x, y, df):
    """Compute the R² of y on an intercept and df cubic B-splines of x."""
    basis = build_cubic_basis(x, df)
    centered = y - y.mean()
    norms = np.linalg.norm(basis, axis=0)
    basis = basis[:, norms > 0] / norms[norms > 0]
    fit = basis @ np.linalg.lstsq(basis, centered, rcond=1e-13)[0]
    return fit @ fit / (centered @ centered)


def build_linear_basis(x):
    """Build hat functions that peak at the ends and the terciles."""
    peaks = np.unique([x.min(), *compute_quantile_knots(x, 3), x.max()])
    return np.column_stack([np.interp(x, peaks, unit) for unit in np.eye(len(peaks))])


def compute_check_loss(residuals, tau):
    return np.sum(residuals * (tau - (residuals < 0)))


def fit_quantile_spline(x, y, tau):
    """Return one of the fits with minimum check loss, from the dual linear program."""
    basis = build_linear_basis(x)
    dual = linprog(-y, A_eq=basis.T, b_eq=np.zeros(basis.shape[1]), bounds=(tau - 1, tau))
    assert dual.success
    return basis @ -dual.eqlin.marginals


def compute_qasis(x, y, tau):
    """Compute the score of one of the optimal fits."""
    return np.mean((fit_quantile_spline(x, y, tau) - np.quantile(y, tau)) ** 2)


def generate_difficult_columns(rng, n):
    """Generate columns that are skewed, tied, or concentrated at the knots."""
    z = rng.normal(size=n)
    columns = [z, np.exp(2 * z), rng.standard_cauchy(n), np.round(z), np.round(z, 1)]
    columns += [rng.integers(0, levels, n) for levels in range(2, 7)]
    columns += [np.maximum(z, bound) for bound in (-0.3, 1.2)] + [
        np.minimum(z, bound) for bound in (0.3, -1.2)
    ]
    columns += [np.clip(z, -0.3, 0.3), z * (rng.random(n) < 0.3), np.arange(n) % 3, np.arange(n)]
    return np.column_stack([column for column in columns if np.ptp(column)]).astype(float)


def measure_incomplete_enrichment(score, draw_y, missing_rate, rng, transform_x=lambda z: z, n=150):
    """Estimate how overrepresented incomplete columns are among the top null scores."""
    enrichments = []
    for _ in range(30):
        X = transform_x(rng.normal(size=(n, 800)))
        X[:, ::4][rng.random((n, 200)) < missing_rate] = np.nan
        # Ties go to a random column, so that scores of 0 favour neither kind.
        top = np.lexsort([rng.random(800), -score(X, draw_y(n)).round(12)])[:30]
        enrichments.append(4 * np.mean(top % 4 == 0))
    return np.mean(enrichments)
