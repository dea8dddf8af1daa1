"""A lower bound on p-values, which lets `screen_each` exclude a pair without testing it.

In the notation of `forms`, let λ be the largest eigenvalue of PA. Then Q is at least its component
along the leading eigenvector, so for normal errors e with ν residual degrees of freedom its tail is
at least that of a single squared correlation at

    R² = Q / (λ e'e).

That tail is Student's, with ν - 1 degrees of freedom, and it is at least the χ²₁ tail at
-(ν - 1) log(1 - R²) (Wallace 1959). Light-tailed errors can give smaller p-values than normal ones,
so the χ²₁ quantile gets a margin. The few p-values that are still below the floor are raised to it.
"""

import math

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.simd.jit import compiled
from mdcscreen.stats.kernels.base import KernelSums
from mdcscreen.stats.kernels.sketch import compute_power_traces
from mdcscreen.stats.null_model.fitted import FittedNullModel
from mdcscreen.stats.score_tests.forms import QuadraticForm

# It about halves the floor. A heuristic: a larger margin raises fewer p-values, and leaves more
# pairs for `screen_each` to score.
CHI_SQUARE_MARGIN = 1
# There is no floor beyond this quantile. Its p-value of 1e-15 passes an FDR cut-off among billions
# of pairs.
MAX_CHI_SQUARE = 64


def has_pvalue_floor(null_model: FittedNullModel) -> bool:
    """Return whether the floor applies to the test of independence from `null_model`."""
    return not null_model.has_dependent_rows and null_model.targets.shape[1] == 1


def compute_unprojected_eigenvalues(kernel_sums: KernelSums) -> Floats:
    """Compute λ without covariates: tr A⁴ / tr A³, which is at most the largest eigenvalue."""
    return kernel_sums.fourth_power_trace / kernel_sums.cube_trace


def apply_pvalue_floor(form: QuadraticForm, log_pvalues: Floats) -> None:
    """Raise `log_pvalues` to the floor, in place.

    With covariates λ is the fourth root of tr (F'PF)⁴, for the sketch F of A. It is at least the
    largest eigenvalue of F'PF, which `screen_each` relies on, and equals it for a linear kernel.
    """
    if form.projected is None:
        eigenvalues = compute_unprojected_eigenvalues(form.kernel_sums)
        df_resid = form.kernel_sums.row_count - 1
    else:
        eigenvalues = np.sqrt(np.sqrt(compute_power_traces(form.projected.grams[0])[3]))
        df_resid = form.projected.spectrum.df_resid
    r_squared = form.statistic / (eigenvalues * form.residual_sums.trace)
    _raise_to_floor(r_squared, df_resid, log_pvalues)


@compiled
def _raise_to_floor(r_squared: Floats, df_resid: Floats, log_pvalues: Floats) -> None:
    max_log_floor = _compute_log_sf(CHI_SQUARE_MARGIN)
    for j in range(len(log_pvalues)):
        if log_pvalues[j] < max_log_floor and r_squared[j] < 1:
            chi_square = CHI_SQUARE_MARGIN - (df_resid[j] - 1) * math.log1p(-max(r_squared[j], 0))
            if chi_square < MAX_CHI_SQUARE:
                log_pvalues[j] = max(log_pvalues[j], _compute_log_sf(chi_square))


@compiled
def _compute_log_sf(chi_square: float) -> float:
    return math.log(math.erfc(math.sqrt(chi_square / 2)))
