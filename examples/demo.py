"""Simulate six effects among 20,000 columns, and print the rank that each method gives them."""

import time

import numpy as np

import mdcscreen as ms

n = 400
p = 20_000
rng = np.random.default_rng(1)
X = rng.normal(size=(n, p))
effects = {
    11: ("straight line", lambda x: 0.7 * x),
    222: ("straight line", lambda x: -0.7 * x),
    3_333: ("U shape", lambda x: 0.8 * x**2),
    4_444: ("wave", lambda x: 1.6 * np.cos(2 * x)),
}
variance_columns = [15_555, 16_666]
y = sum(effect(X[:, column_index]) for column_index, (_, effect) in effects.items())
y += np.exp(0.5 * X[:, variance_columns].sum(axis=1)) * rng.normal(size=n)

options_by_method = {
    "Pearson": {"method": "sis"},
    "MDC-SIS": {},
    "MDC-SISQ": {"tau": [0.1, 0.5, 0.9]},
    "adaptive": {"method": "adaptive"},
}
print(f"{n} rows, {p:,} columns. The first run also compiles each method.\n")
ranks_by_method = {}
seconds_by_method = {}
for name, options in options_by_method.items():
    ms.screen(X[:, :50], y, **options)
    start = time.perf_counter()
    result = ms.screen(X, y, **options)
    seconds_by_method[name] = time.perf_counter() - start
    ranks_by_method[name] = np.argsort(result.ranking) + 1

selected_count = len(result.selected)
effect_by_column = {
    column_index: description for column_index, (description, _) in effects.items()
} | dict.fromkeys(variance_columns, "variance only")
print(f"Rank of each true column (* is among the {selected_count} kept)\n")
print(f"{'column':8}{'effect':14}" + "".join(f"{name:>11}" for name in options_by_method))
for column_index, description in effect_by_column.items():
    cells = (
        f"{ranks[column_index]:10,}{'*' if ranks[column_index] <= selected_count else ' '}"
        for ranks in ranks_by_method.values()
    )
    print(f"x{column_index:<7}{description:14}" + "".join(cells))
print(
    f"{'milliseconds':22}"
    + "".join(f"{1000 * elapsed:10.0f} " for elapsed in seconds_by_method.values())
)
print(f"\nprint(ms.screen(X, y, keep=6)) shows:\n\n{ms.screen(X, y, keep=6)}")
