"""A wild bootstrap test of whether the conditional mean or a quantile of y depends on x.

For the centered targets r (y, or its quantile indicators) and the double-centered matrix A of
-|xᵢ - xₖ|, Q = r'Ar = n² MDD². Each bootstrap draw multiplies r by independent random signs, which
preserves any dependence of the variance on x.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from mdcscreen.api.input_rules import check_response_options
from mdcscreen.api.measures.variables import center_and_scale, create_mdd_kernel
from mdcscreen.api.measures.verdict import Verdict
from mdcscreen.api.options import check_tau, resolve_seed
from mdcscreen.data.inputs import stack_variables, validate_variables
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Array, Floats, Seed
from mdcscreen.numerics.runs import Runs
from mdcscreen.numerics.simd.access import load, store
from mdcscreen.numerics.simd.jit import compiled
from mdcscreen.numerics.simd.lanes import LANES, broadcast_scalar
from mdcscreen.stats.kernels.base import Kernel
from mdcscreen.stats.kernels.distance import compute_mdd_and_distance_variance
from mdcscreen.stats.kernels.distance_matrix import DistanceMatrix
from mdcscreen.stats.kernels.groups import GroupKernel
from mdcscreen.stats.null_model.independent import fit_independent_model
from mdcscreen.stats.score_tests.wild_bootstrap import MAX_REFINED_LOG_PVALUE, WildBootstrapTest

_MAX_DRAWS = 10**6
# A draw within this relative distance of the observed Q counts as a tie, despite rounding.
_TIE_TOLERANCE = 1e-9
# Bytes of signs times targets per batch. Each expands to 8 draws in about three float64 arrays, so
# a batch takes about 100 MB.
_MAX_BATCH_SIZE = 500_000
# The eight signs, +1 or -1, that each byte encodes, most significant bit first.
_SIGNS_BY_BYTE = 2.0 * np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1) - 1


def mdd_test(
    x: Any,
    y: Any,
    tau: float | Sequence[float] | None = None,
    rng: Seed = None,
    *,
    draws: int = 999,
) -> Verdict:
    """Test whether the mean of y, or a quantile, depends on x, allowing heteroscedasticity.

    The statistic is that of Shao and Zhang's Theorem 4: n MDD² / (mean|xᵢ - xₖ| var(y)). The
    p-value is (1 + exceedances) / (1 + draws) from a Rademacher wild bootstrap. That alone is
    anticonservative when x has rare values or the errors are skewed, so a p-value below 0.2 is
    raised to that of `screen` under `null="mean"`, which corrects for both.

    Parameters
    ----------
    x, y
        Vectors, or matrices with one row per sample. Labels are encoded as indicators, and rows
        with a missing value are dropped.
    tau
        A quantile level, or several, to test instead of the mean.
    rng
        A seed or a generator.
    draws
        The number of bootstrap draws. Each takes time n for one column of x, and n² for several.

    Returns
    -------
    Verdict
        A named tuple of `statistic` and `pvalue`.

    See Also
    --------
    joint_test : One test of many columns.
    screen : With `pvalues`, a test of each column without resampling.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=300)
    >>> y = np.exp(x) * rng.normal(size=300)  # x changes the variance, but not the mean
    >>> mdd_test(x, y, rng=0).pvalue < 0.05
    False
    >>> mdd_test(x, y, tau=0.9, rng=0).pvalue
    0.001
    """
    if not isinstance(draws, Integral) or not 1 <= draws <= _MAX_DRAWS:
        raise InputError(f"`draws` must be an integer from 1 to {_MAX_DRAWS:,}, not {draws!r}")
    quantile_levels = check_tau(tau)
    generator = np.random.default_rng(resolve_seed(rng))
    columns, responses = validate_variables(x=x, y=y)
    check_response_options(responses, quantile_levels)
    x = center_and_scale(stack_variables(columns)).values
    null_model = fit_independent_model(responses, tau=quantile_levels)
    if len(responses) > 1 and not quantile_levels:
        # Unlike `screen`, MDD weights several responses by their own units.
        null_model = replace(
            null_model, targets=center_and_scale(null_model.response.observed).values
        )
    if not x.any():
        return Verdict(0.0, 1.0)

    n = len(x)
    targets = np.ascontiguousarray(null_model.targets.T)
    block, kernel, _ = create_mdd_kernel(x, targets)
    sample_count = draws + 1  # including the observed data
    forms, trace = _resample_forms(kernel, targets, _draw_sign_bits(generator, draws, n))
    observed_form = forms[0]
    exceedance_count = int(np.sum(forms[:sample_count] >= observed_form * (1 - _TIE_TOLERANCE)))
    if math.log(exceedance_count / sample_count) < MAX_REFINED_LOG_PVALUE:
        score_test = WildBootstrapTest(null_model)
        form = score_test.form_builder.compute_form(block, kernel)
        analytic_pvalue = math.exp(score_test.compute_log_pvalues(form)[0])
        exceedance_count = max(exceedance_count, math.ceil(analytic_pvalue * sample_count))
    statistic = n * observed_form / (trace * np.square(targets).sum())
    return Verdict(float(statistic), exceedance_count / sample_count)


def _draw_sign_bits(generator: np.random.Generator, draw_count: int, row_count: int) -> Array:
    """Return bytes of shape (draw_count // 8 + 1, row_count), each with a row's signs in 8 draws.

    The signs of the first draw are all positive, so it reproduces the observed data.
    """
    words = generator.bit_generator.random_raw((draw_count // 8 + 1, -(-row_count // 8)))
    sign_bits = np.asarray(words, "<u8").view(np.uint8)[:, :row_count].copy()
    sign_bits[0] |= 0x80
    return sign_bits


def _resample_forms(kernel: Kernel, targets: Floats, sign_bits: Array) -> tuple[Floats, float]:
    """Return Q for each draw, and tr A. `targets` has shape (target_count, row_count)."""
    if isinstance(kernel, GroupKernel):
        distances = kernel.distances[0]
        return _resample_multivariate(distances, targets, sign_bits), distances.diagonal.sum()
    n = targets.shape[1]
    trace = kernel.compute_sums().trace[0]
    return n * n * _resample_univariate(kernel.runs, sign_bits, _SIGNS_BY_BYTE).ravel(), trace


def _resample_multivariate(distances: DistanceMatrix, targets: Floats, sign_bits: Array) -> Floats:
    """Return Q for each draw, by matrix products on batches of draws."""
    batch_count = min(sign_bits.size * len(targets) // _MAX_BATCH_SIZE + 1, len(sign_bits))
    forms = []
    for batch in np.array_split(sign_bits, batch_count):
        signs = np.where(np.unpackbits(batch, axis=0), 1.0, -1.0)
        signed_targets = signs[:, None] * targets  # (draw, target, row)
        products = distances.multiply_kernel(signed_targets.reshape(-1, targets.shape[1]))
        forms.append(
            np.einsum("dki,dki->d", products.reshape(signed_targets.shape), signed_targets)
        )
    return np.concatenate(forms)


@compiled
def _resample_univariate(runs: Runs, sign_bits: Array, signs_by_byte: Floats) -> Floats:
    """Return MDD² for each draw. Every lane has the same sorted column, with different signs."""
    n = sign_bits.shape[1]
    divergences = np.zeros((len(sign_bits), LANES))
    signed_target = np.empty((1, n * LANES))
    sum_indices = np.arange(n * LANES).astype(np.int32).reshape(1, n, LANES)
    signed_runs = Runs(runs.values, None, sum_indices, signed_target, runs.observed_counts)
    for target in runs.sums:
        sorted_target = target[runs.sum_indices[0, :, 0].copy()]
        for byte_index in range(len(sign_bits)):
            total = broadcast_scalar(0)
            for i in range(n):
                signed_value = load(signs_by_byte, sign_bits[byte_index, i]) * sorted_target[i]
                store(signed_target, (0, i * LANES), signed_value)
                total += signed_value
            divergence = compute_mdd_and_distance_variance(
                signed_runs, 0, 0, total / n, broadcast_scalar(n)
            )[0]
            store(divergences, byte_index, load(divergences, byte_index) + divergence)
    return divergences
