"""Data in which y depends on no column, for the calibration benchmark and the tests.

Each null takes (rng, n, p), and some also tau, and returns the arguments of `screen`. Given the
response, the p columns are independent draws, so one call makes p tests of the same null.
"""

from functools import partial

import numpy as np
from scipy import sparse, stats

import mdcscreen as ms
from mdcscreen.data.dataset import Dataset
from mdcscreen.data.sources.memory import ArraySource

NORMAL = stats.norm()
LOGNORMAL = stats.lognorm(1)
T3 = stats.t(3)


def compute_quantile_grid(distribution, point_count):
    return distribution.ppf((np.arange(point_count) + 0.5) / point_count)


NORMAL_GRID = compute_quantile_grid(NORMAL, 1024)


def draw_normal_columns(rng, n, p):
    return rng.standard_normal((n, p), dtype=np.float32)


def draw_genotypes(rng, n, p, frequency):
    uniforms = rng.random((n, p), dtype=np.float32)
    return (uniforms < 1 - (1 - frequency) ** 2).astype(np.int8) + (uniforms < frequency**2)


def draw_rare_genotypes(rng, n, p):
    return draw_genotypes(rng, n, p, 0.02)


def insert_missing_values(rng, X, missing_rate):
    return np.where(rng.random(X.shape, dtype=np.float32) < missing_rate, np.nan, X)


def create_categorical_dataset(X, level_count_by_column):
    """Wrap X, marking the columns in `level_count_by_column` as categorical."""
    labels_by_count = {
        level_count: [str(level) for level in range(level_count)]
        for level_count in set(level_count_by_column.values())
    }
    return Dataset(
        ArraySource(X),
        levels={
            column_index: labels_by_count[level_count]
            for column_index, level_count in level_count_by_column.items()
        },
    )


def create_independent_null(error_distribution, draw_columns=draw_normal_columns):
    def draw(rng, n, p, tau=None):
        return {
            "X": draw_columns(rng, n, p),
            "y": error_distribution.rvs(n, random_state=rng),
            "tau": tau,
        }

    return draw


def draw_binary_response(rng, n, p, tau=None):
    y = rng.permutation(n) < n / 5
    return {"X": draw_normal_columns(rng, n, p), "y": y.astype(float), "tau": tau}


INDEPENDENT = {
    "normal": create_independent_null(NORMAL),
    "skewed (log-normal)": create_independent_null(LOGNORMAL),
    "t with 3 df": create_independent_null(T3),
    "binary y (20% ones)": draw_binary_response,
    "rare x (2% allele)": create_independent_null(NORMAL, draw_rare_genotypes),
    "rare x, skewed y": create_independent_null(LOGNORMAL, draw_rare_genotypes),
}


def draw_classes(rng, n, p):
    labels = rng.permutation(np.searchsorted([0.5, 0.75, 0.9, 0.96], (np.arange(n) + 0.5) / n))
    return {"X": draw_normal_columns(rng, n, p), "y": labels, "classes": True}


def draw_multiple_responses(rng, n, p):
    y = rng.normal(size=n)
    return {
        "X": draw_normal_columns(rng, n, p),
        "y": np.c_[y, y + rng.normal(size=n), rng.lognormal(size=n)],
    }


def draw_censored_times(rng, n, p):
    """Half of the columns predict the censoring time, and none predicts the event time."""
    # The hazards are e^x for censoring and 1 for the event, which gives the distribution of x
    # conditional on the observed time and the event indicator.
    event_time = rng.exponential(size=n)
    censoring_time = rng.exponential(np.exp(-rng.choice(NORMAL_GRID, n)))
    y = np.minimum(event_time, censoring_time)
    event = event_time <= censoring_time
    weights = np.exp(~event[:, None] * NORMAL_GRID - y[:, None] * np.exp(NORMAL_GRID))
    conditional_cdfs = np.cumsum(weights / weights.sum(axis=1, keepdims=True), axis=1)
    conditional_quantiles = NORMAL_GRID[
        [np.searchsorted(cdf, (np.arange(256) + 0.5) / 256) for cdf in conditional_cdfs]
    ]
    X = np.take_along_axis(conditional_quantiles, rng.integers(256, size=(n, p)), axis=1)
    X[:, ::2] = draw_normal_columns(rng, n, len(X.T[::2]))
    return {"X": X, "y": y, "event": event}


def draw_missing_values(rng, n, p):
    """Rows with a response near its median lose 60% of their values, and the others 10%."""
    y = rng.lognormal(size=n)
    missing_rate = np.where(np.abs(np.log(y)) < 0.6, 0.6, 0.1)[:, None]
    return {"X": insert_missing_values(rng, draw_normal_columns(rng, n, p), missing_rate), "y": y}


def draw_sparse_counts(rng, n, p):
    X = sparse.random_array((n, p), density=0.05, format="csc", rng=rng)
    X.data = rng.geometric(0.3, X.nnz).astype(float)
    return {"X": X, "y": rng.lognormal(size=n)}


def draw_case_control(rng, n, p):
    X = draw_genotypes(rng, n, p, rng.uniform(0.01, 0.5, p).astype(np.float32))
    return {"X": X, "y": rng.permutation(n) < n / 10}


def draw_categorical_columns(rng, n, p):
    level_counts = rng.choice([3, 8, 24], p)
    codes = np.floor(rng.random((n, p)) ** 2 * level_counts)
    return {
        "X": create_categorical_dataset(codes, dict(enumerate(level_counts.tolist()))),
        "y": rng.lognormal(size=n),
    }


def draw_feature_groups(rng, n, p):
    """Groups of ten columns, correlated 0.3 with each other."""
    X = draw_normal_columns(rng, n, 10 * p) + 0.65 * np.repeat(
        draw_normal_columns(rng, n, p), 10, axis=1
    )
    return {"X": X, "y": rng.lognormal(size=n), "feature_groups": np.arange(10 * p) // 10}


def draw_confounded(rng, n, p, response_type):
    """The columns and the response both depend on a smooth function of a covariate."""
    z = rng.uniform(-2, 2, n)
    effect = z * z / 2 + np.sin(z)
    X = draw_normal_columns(rng, n, p) + effect[:, None]
    y = effect + rng.normal(size=n)
    event_time = rng.exponential(np.exp(-effect / 2))
    censoring_time = rng.exponential(2, n)
    options_by_type = {
        "mean": {"y": y},
        "quantile": {"y": y, "tau": 0.75},
        "classes": {"y": y > 1},
        "censored": {
            "y": np.minimum(event_time, censoring_time),
            "event": event_time <= censoring_time,
        },
    }
    return {"X": X, "covariates": z} | options_by_type[response_type]


OTHER_DATA = {
    "five classes, one of 4%": draw_classes,
    "three responses": draw_multiple_responses,
    "censoring that depends on x": draw_censored_times,
    "missing values that depend on y": draw_missing_values,
    "sparse counts, skewed y": draw_sparse_counts,
    "genotypes, 10% cases": draw_case_control,
    "categorical, 3 to 24 levels": draw_categorical_columns,
    "groups of ten": draw_feature_groups,
} | {
    f"covariate, {kind}": partial(draw_confounded, response_type=kind)
    for kind in ("mean", "quantile", "classes", "censored")
}


# Each type is (missing rate, level count or 0 if numeric, group size, within-group correlation).
COLUMN_TYPES = {
    "numeric": (0, 0, 1, 0),
    "20% missing": (0.2, 0, 1, 0),
    "70% missing": (0.7, 0, 1, 0),
    "3 levels": (0, 3, 1, 0),
    "24 levels": (0, 24, 1, 0),
    "100 levels": (0, 100, 1, 0),
    "24 levels, 30% missing": (0.3, 24, 1, 0),
}
GROUP_TYPES = {
    "group of 1": (0, 0, 1, 0),
    "group of 5": (0, 0, 5, 0),
    "group of 50": (0, 0, 50, 0),
    "group of 50, correlated 0.3": (0, 0, 50, 0.3),
    "group of 20, 10% missing": (0.1, 0, 20, 0),
}


def compute_top_decile_ratios(rng, column_types, response_type, count_per_type, n=100):
    """Screen null columns, and return each type's observed over expected count in the top 10%.

    There are `count_per_type` columns, or groups, of each entry of `column_types`. `response_type`
    is "normal", "skewed" or "classes".
    """
    blocks = []
    level_counts = []
    for missing_rate, level_count, group_size, correlation in column_types.values():
        X = draw_normal_columns(rng, n, count_per_type * group_size) * (1 - correlation) ** 0.5
        X += (
            np.repeat(draw_normal_columns(rng, n, count_per_type), group_size, axis=1)
            * correlation**0.5
        )
        blocks.append(
            insert_missing_values(
                rng, rng.integers(level_count, size=X.shape) if level_count else X, missing_rate
            )
        )
        level_counts += [level_count] * X.shape[1]
    X = create_categorical_dataset(
        np.hstack(blocks),
        {
            column_index: level_count
            for column_index, level_count in enumerate(level_counts)
            if level_count
        },
    )
    group_sizes = np.repeat(
        [group_size for _, _, group_size, _ in column_types.values()], count_per_type
    )
    group_labels = (
        np.repeat(np.arange(len(group_sizes)), group_sizes) if group_sizes.max() > 1 else None
    )
    distributions = {"normal": NORMAL, "skewed": LOGNORMAL, "classes": stats.randint(0, 5)}
    y = distributions[response_type].rvs(n, random_state=rng)
    ranking = ms.screen(
        X, y, classes=response_type == "classes", feature_groups=group_labels
    ).ranking
    top_types = ranking[: len(group_sizes) // 10] // count_per_type
    return np.bincount(top_types, minlength=len(column_types)) / (count_per_type / 10)
