"""The level and the power of the default null, with covariates and without.

    python -m benchmarks.calibration.covariates [level] [straight] [curved] [tied] [batches] [sites]

A pool of columns is drawn once for each cell, and a new response for each run.
"""

import sys
from contextlib import suppress

import numpy as np
from scipy import sparse, special, stats

import mdcscreen as ms
from benchmarks.harness.tables import (
    create_rng,
    format_mean,
    format_power_comparison,
    format_rejection_ratios,
    print_tables,
)


def compute_case_probabilities(log_odds, case_fraction):
    """Return expit(`log_odds` + c), with the intercept c that makes its mean `case_fraction`."""
    shifts = np.linspace(-12, 3, 301)[:, None]
    means = special.expit(log_odds + shifts).mean(axis=1)
    return special.expit(log_odds + np.interp(case_fraction, means, shifts[:, 0]))


def draw_alleles(rng, covariate_effect, p, min_frequency, max_frequency):
    frequency = rng.uniform(min_frequency, max_frequency, p) * np.exp(
        0.6 * covariate_effect[:, None] - 0.18 * covariate_effect.var()
    )
    return rng.binomial(2, np.minimum(frequency, 0.95)).astype(np.int8)


def draw_sparse_counts(rng, covariate_effect, p):
    rates = rng.uniform(0.01, 0.1, p) * np.exp(0.6 * covariate_effect[:, None])
    return sparse.csc_array(rng.poisson(rates * rng.gamma(0.5, 2, rates.shape)))


# Each design is (n, whether the nonzero values are common, a function that draws the columns).
COLUMNS = {
    "normal": (
        300,
        True,
        lambda rng, covariate_effect, p: (
            rng.normal(size=(len(covariate_effect), p)) + covariate_effect[:, None]
        ),
    ),
    "common alleles": (
        2000,
        True,
        lambda rng, covariate_effect, p: draw_alleles(rng, covariate_effect, p, 0.1, 0.4),
    ),
    "rare alleles": (
        2000,
        False,
        lambda rng, covariate_effect, p: draw_alleles(rng, covariate_effect, p, 0.001, 0.01),
    ),
    "sparse counts": (1000, False, draw_sparse_counts),
}


def draw_censored_times(rng, effect):
    event_time = rng.exponential(np.exp(-effect))
    censoring_time = rng.exponential(0.7, len(effect))
    return {"y": np.minimum(event_time, censoring_time), "event": event_time <= censoring_time}


def create_heteroscedastic_response(distribution):
    return lambda rng, effect: {
        "y": effect + np.exp(effect / 2) * distribution.rvs(len(effect), random_state=rng)
    }


RESPONSES = {
    "normal": create_heteroscedastic_response(stats.norm()),
    "log-normal": create_heteroscedastic_response(stats.lognorm(1, -(np.e**0.5))),
    "2% cases": lambda rng, effect: {
        "y": rng.random(len(effect)) < compute_case_probabilities(effect, 0.02)
    },
    "censored": draw_censored_times,
}


def iter_pvalues(rng, column_design, draw_response, role, run_count, p, method):
    """Yield each run's p-values.

    `column_design` is an entry of COLUMNS, and `draw_response` one of RESPONSES. With `role` "none"
    there are no covariates, with "irrelevant" they have no effect, and with "tied" both y and the
    columns depend on them.
    """
    n, _, draw = column_design
    z = np.column_stack([rng.uniform(-1.7, 1.7, n), rng.random(n) < 0.4])
    effect = (0.6 * z[:, 0] + 0.3 * z[:, 0] ** 2 + z[:, 1] - 0.7) * (role == "tied")
    X = draw(rng, effect, p)
    while run_count:
        options = {"covariates": None if role == "none" else z, "method": method}
        with suppress(ms.InputError):  # no cases, or separation by the covariates
            yield ms.screen(
                X, **draw_response(rng, effect), **options, pvalues=True, n_jobs=1
            ).pvalues
            run_count -= 1


def format_level_cell(pvalues_by_run, is_common):
    summaries = np.array(
        [
            [np.mean(pvalues <= 0.01) * 100, np.mean(pvalues <= 1e-5) * 1e5, np.median(pvalues)]
            for pvalues in pvalues_by_run
        ]
    )
    inflation = special.chdtri(1, summaries[:, 2]) / special.chdtri(1, 0.5)
    cells = [format_mean(summaries[:, 0], 1.3), format_mean(summaries[:, 1], 2, digits=1)]
    return " / ".join(cells + [format_mean(inflation, 1.05, 0.95)] * is_common)


def tabulate_level(methods=("mdc", "sis"), run_count=250, p=8000):
    """Rejections over nominal at 0.01 / 1e-5 (2,000,000 tests) / inflation factor: default null"""
    roles = "none", "irrelevant", "tied"
    yield "Columns", "Response", "Method", *(f"Covariates: {role}" for role in roles)
    for column_type, column_design in COLUMNS.items():
        for name, draw_response in RESPONSES.items():
            # On alleles the two kernels are almost equivalent.
            for method in methods[:1] if "alleles" in column_type else methods:
                pvalues_by_role = (
                    iter_pvalues(
                        create_rng(column_type, name, role),
                        column_design,
                        draw_response,
                        role,
                        run_count,
                        p,
                        method,
                    )
                    for role in roles
                )
                yield (
                    column_type,
                    name,
                    method,
                    *(
                        format_level_cell(pvalues_by_run, column_design[1])
                        for pvalues_by_run in pvalues_by_role
                    ),
                )


def compute_least_squares_pvalue(x, y, z):
    x, y = (values - z @ np.linalg.lstsq(z, values)[0] for values in (x, y))
    r_squared = (x @ y) ** 2 / (x @ x) / (y @ y)
    df_resid = len(y) - z.shape[1] - 1
    return stats.f.sf(df_resid * r_squared / (1 - r_squared), 1, df_resid)


def compute_logistic_score_pvalue(x, y, z):
    """Run the logistic score test with a saddlepoint tail, as in SAIGE. mu is the fitted mean."""
    beta = np.zeros(z.shape[1])
    for _ in range(10):
        mu = special.expit(z @ beta)
        beta += np.linalg.solve(z.T * (mu * (1 - mu)) @ z, z.T @ (y - mu))
    weighted = z.T * (mu * (1 - mu))
    adjusted_x = x - z @ np.linalg.solve(weighted @ z, weighted @ x)
    score = abs(adjusted_x @ (y - mu))
    pvalue = 0.0
    for signed_x in adjusted_x, -adjusted_x:
        saddlepoint = 0.0
        for _ in range(40):
            tilted_mu = special.expit(special.logit(mu) + saddlepoint * signed_x)
            curvature = signed_x**2 @ (tilted_mu * (1 - tilted_mu)) + 1e-300
            saddlepoint += np.clip((score - signed_x @ (tilted_mu - mu)) / curvature, -1, 1)
        rate = (
            saddlepoint * (score + signed_x @ mu)
            - np.logaddexp(np.log1p(-mu), np.log(mu) + saddlepoint * signed_x).sum()
        )
        signed_root = np.sqrt(2 * rate)
        pvalue += (
            stats.norm.sf(
                signed_root + np.log(saddlepoint * np.sqrt(curvature) / signed_root) / signed_root
            )
            if saddlepoint < 39
            else 0
        )
    return pvalue


def compute_cox_score_pvalue(x, time, event, z):
    order = np.argsort(-time)
    design = np.column_stack([z[:, 1:], x])[order]
    is_event = event[order]
    beta = np.zeros(z.shape[1])
    for _ in range(5):
        risk = np.exp(design @ beta)
        risk_set_means = (risk[:, None] * design).cumsum(axis=0)[is_event] / risk.cumsum()[
            is_event, None
        ]
        expected_events = risk * (is_event / risk.cumsum())[::-1].cumsum()[::-1]
        score = design.T @ (is_event - expected_events)
        information = design.T * expected_events @ design - risk_set_means.T @ risk_set_means
        beta[:-1] += np.linalg.solve(information[:-1, :-1], score[:-1])
    return stats.chi2.sf(score @ np.linalg.solve(information, score), 1)


def tabulate_linear_power(run_count=300):
    """Power at 5e-8 for linear effects of an allele, with covariates"""
    yield "Response", "n", "Carriers", "Covariates", "Method", "Reference", "Ours", "Ratio"
    for response_type, n, carrier_count, covariate_count, effect_size in [
        ("numbers", 4000, 10, 2, 1.85),
        ("numbers", 4000, 20, 10, 1.3),
        ("numbers", 500, 150, 4, 0.58),
        ("5% cases", 5000, 20, 2, 3.2),
        ("5% cases", 5000, 100, 2, 1.9),
        ("censored", 3000, 600, 2, 0.37),
    ]:
        rng = create_rng(response_type, carrier_count)
        rejections = []
        for _ in range(run_count):
            z = np.column_stack([np.ones(n), rng.normal(size=(n, covariate_count))])
            x = rng.permutation(n) < carrier_count
            effect = effect_size * x + 0.3 * z[:, 1]
            if response_type == "numbers":
                data = {"y": effect + rng.normal(size=n)}
                peer_pvalue = compute_least_squares_pvalue(1.0 * x, data["y"], z)
            elif response_type == "censored":
                data = draw_censored_times(rng, effect)
                peer_pvalue = compute_cox_score_pvalue(x, data["y"], data["event"], z)
            else:
                data = {"y": rng.random(n) < special.expit(effect - 3)}
                peer_pvalue = compute_logistic_score_pvalue(1.0 * x, data["y"], z)
            options = {"covariates": z[:, 1:], "pvalues": True} | data
            our_pvalues = [
                ms.screen(x[:, None], method=method, **options).pvalues[0]
                for method in ("sis", "mdc")
            ]
            rejections.append(np.array([peer_pvalue, *our_pvalues]) <= 5e-8)
        for method_index, method in enumerate(("sis", "mdc"), 1):
            cells = format_power_comparison(np.array(rejections)[:, [0, method_index]], 0.9)
            yield response_type, n, carrier_count, covariate_count, method, *cells


def tabulate_nonlinear_power(run_count=500, n=200):
    """Power of MDC at 0.001 for y = effect + z + sin z + noise, x correlated with z, n = 200"""
    yield "Effect", "Correlation", "Power"
    # The target is the power of release 0.2.0, less 0.05. MDC is not meant for a cosine.
    for name, effect, rho, released_power in [
        ("0.7x", lambda x: 0.7 * x, 0.9, 0.64),
        ("0.4x²", lambda x: 0.4 * x * x, 0.7, 0.63),
        ("1.1·1(x > 0)", lambda x: 1.1 * (x > 0), 0.9, 0.59),
        ("0.7 sin 2x", lambda x: 0.7 * np.sin(2 * x), 0.9, 0.68),
        ("0.85 abs(x)", lambda x: 0.85 * np.abs(x), 0.6, 0.84),
        ("0.6 cos 1.5x", lambda x: 0.6 * np.cos(1.5 * x), 0.8, -np.inf),
    ]:
        rng = create_rng(name)
        rejections = []
        for _ in range(run_count):
            z, independent_part, noise = rng.normal(size=(3, n))
            x = rho * z + (1 - rho**2) ** 0.5 * independent_part
            y = effect(x) + z + np.sin(z) + noise
            rejections.append(
                ms.screen(x[:, None], y, covariates=z, pvalues=True).pvalues[0] <= 0.001
            )
        yield name, rho, format_mean(rejections, lower_limit=released_power - 0.05)


def tabulate_correlated_columns(run_count=200, n=200, p=2000):
    """Observed over expected count in the top 5%, of null columns correlated with a covariate"""
    yield "Method", *(f"Correlation {rho}" for rho in (0.5, 0.9, 0.99))
    for method in "mdc", "sis", "nis":
        cells = []
        for rho in 0.5, 0.9, 0.99:
            rng = create_rng(method, rho)
            ratios = []
            for _ in range(run_count):
                X = rng.normal(size=(n, p))
                z = rng.normal(size=n)
                X[:, : p // 4] = rho * z[:, None] + (1 - rho**2) ** 0.5 * X[:, : p // 4]
                y = z + np.sin(2 * z) + rng.normal(size=n)
                selected = ms.screen(X, y, covariates=z, method=method, keep=p // 20).selected
                ratios.append(4 * np.mean(selected < p // 4))
            cells.append(format_mean(ratios, upper_limit=1.2))
        yield method, *cells


def tabulate_batches(run_count=300):
    """An integer covariate that is not marked as categorical"""
    yield "Covariate", "Figure", "Value"
    for first_label, step, effect_size in (1, 1, 1), (101, 1, 0.4), (105, 5, 1), (105, 5, 0.4):
        rng = create_rng(first_label, effect_size)
        rejections = []
        for _ in range(run_count):
            batch = np.arange(240) % 24
            shifts = rng.normal(size=24)
            X = rng.normal(size=(240, 500)) + np.outer(shifts[batch], rng.normal(size=500))
            y = effect_size * shifts[batch] + rng.normal(size=240)
            result = ms.screen(X, y, covariates=first_label + step * batch, keep=ms.FDR(0.05))
            rejections.append(len(result.selected) > 0)
        name = f"Batches {first_label}, {first_label + step}, ..., shifting y by {effect_size} SD"
        yield (
            name,
            "Runs with a false discovery at FDR 0.05",
            format_mean(rejections, upper_limit=0.05),
        )
    rng = create_rng("age")
    rejections = []
    for _ in range(run_count):
        age = rng.integers(20, 80, 100)
        x = rng.normal(size=100)
        y = age / 20 + 0.4 * x + rng.normal(size=100)
        our_pvalue = ms.screen(x[:, None], y, covariates=age, method="sis", pvalues=True).pvalues[0]
        rejections.append(
            [
                compute_least_squares_pvalue(x, y, np.c_[np.ones(100), age]) <= 0.001,
                our_pvalue <= 0.001,
            ]
        )
    yield (
        "Age in years, n = 100",
        "Power over that of a straight line",
        format_power_comparison(rejections, 0.9)[2],
    )


def tabulate_sites(run_count=50, site_count=100, p=2000):
    """Rejections over nominal at 0.05 / 0.001, given 100 labels that shift y and every column"""
    responses = {
        "numbers": lambda rng, shift: {"y": shift + rng.normal(size=len(shift))},
        "a quantile": lambda rng, shift: {"y": shift + rng.normal(size=len(shift)), "tau": 0.8},
        "two classes": lambda rng, shift: {"y": shift + rng.logistic(size=len(shift)) > 1},
        "censored": draw_censored_times,
    }
    yield "Response", *(f"{rows_per_site} rows a label" for rows_per_site in (4, 20))
    for name, draw_response in responses.items():
        cells = []
        for rows_per_site in 4, 20:
            rng = create_rng(name, rows_per_site)
            pvalues_by_run = []
            for _ in range(run_count):
                site = rng.integers(site_count, size=site_count * rows_per_site)
                X = rng.normal(size=(len(site), p)) + rng.normal(size=(site_count, p))[site]
                data = draw_response(rng, rng.normal(size=site_count)[site])
                result = ms.screen(X, **data, covariates=site.astype(str), pvalues=True)
                pvalues_by_run.append(result.pvalues)
            cells.append(format_rejection_ratios(np.array(pvalues_by_run), {0.05: 1.3, 0.001: 2}))
        yield name, *cells


TABLES = {
    "level": [tabulate_level],
    "straight": [tabulate_linear_power],
    "curved": [tabulate_nonlinear_power],
    "tied": [tabulate_correlated_columns],
    "batches": [tabulate_batches],
    "sites": [tabulate_sites],
}

if __name__ == "__main__":
    sys.exit(print_tables(TABLES, sys.argv[1:]))
