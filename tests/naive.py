"""Slow reference implementations of the statistics, written from their definitions."""

import numpy as np


def compute_distances(x):
    x = np.asarray(x, dtype=np.longdouble).reshape(len(x), -1)
    return np.sqrt(((x[:, None] - x[None]) ** 2).sum(axis=2))


def double_center(matrix):
    return matrix - matrix.mean(axis=0) - matrix.mean(axis=1)[:, None] + matrix.mean()


def center_columns(y):
    y = np.asarray(y, dtype=np.longdouble).reshape(len(y), -1)
    y = y - y[0]
    return y - y.mean(axis=0)


def divide_or_zero(numerator, denominator):
    return float(numerator / denominator) if denominator else 0.0


def compute_covariance_norm(centered):
    return np.sqrt(((centered.T @ centered / len(centered)) ** 2).sum())


def compute_mdc(x, y):
    centered = center_columns(y)
    distances = compute_distances(x)
    mdd = -(centered @ centered.T * distances).mean()
    return divide_or_zero(
        mdd, compute_covariance_norm(centered) * np.sqrt((double_center(distances) ** 2).mean())
    )


def compute_sis(x, y):
    centered = center_columns(y)
    x = center_columns(x)
    return divide_or_zero(
        ((x.T @ centered / len(centered)) ** 2).sum(),
        compute_covariance_norm(centered) * (x**2).mean(),
    )


def compute_dc(x, y):
    x_kernel = double_center(compute_distances(x))
    y_kernel = double_center(compute_distances(y))
    return divide_or_zero(
        (x_kernel * y_kernel).mean(),
        np.sqrt((x_kernel * x_kernel).mean() * (y_kernel * y_kernel).mean()),
    )


def compute_sirs(x, y):
    x = center_columns(x)[:, 0]
    return divide_or_zero(np.mean([(x * (y < level)).mean() ** 2 for level in y]), (x**2).mean())


STATISTICS = {"mdc": compute_mdc, "sis": compute_sis, "dc": compute_dc, "sirs": compute_sirs}


def compute_quantile_indicator(y, tau):
    return tau - (y <= np.sort(y)[int((len(y) - 1) * tau + 1e-9)])


def compute_scores(statistic, X, y):
    """Score each column on its non-missing rows, and multiply by the fraction of such rows."""
    scores = []
    for x in np.asarray(X, dtype=float).T:
        is_observed = ~np.isnan(x)
        values = x[is_observed]
        # A range of rounding size makes a column constant.
        is_scored = len(values) >= 5 and np.ptp(values) > 2.0**-46 * abs(values.max())
        scores.append(statistic(values, y[is_observed]) * is_observed.mean() if is_scored else 0)
    return np.array(scores)


def compute_martingale_residuals(time, event, risk):
    hazard = [event[k] / risk[time >= time[k]].sum() for k in range(len(time))]
    return event - risk * np.array([np.sum(hazard, where=time <= t) for t in time])
