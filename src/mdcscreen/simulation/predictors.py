"""Correlated normal columns in O(np), with no p-by-p matrix."""

import numpy as np

from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Floats, Seed
from mdcscreen.numerics.simd.jit import compiled


def autoregressive(n: int, p: int, rho: float, rng: Seed = None) -> Floats:
    """Draw standard normal columns, of which i and j have correlation ``rho ** abs(i - j)``.

    Parameters
    ----------
    n, p
        The numbers of rows and columns.
    rho
        The correlation of neighbours, above -1 and below 1.
    rng
        A seed or a NumPy generator.

    Returns
    -------
    ndarray
        Of shape (n, p). Each column is ρ times the previous, plus √(1 - ρ²) times new noise.

    See Also
    --------
    equicorrelated : One correlation for every pair.

    Examples
    --------
    >>> X = autoregressive(100_000, 3, rho=0.8, rng=0)
    >>> np.corrcoef(X.T)[0].round(1)
    array([1. , 0.8, 0.6])
    """
    if not -1 < rho < 1:
        raise InputError(f"`rho` must be above -1 and below 1, not {rho}")
    X = np.empty((n, p))
    _fill_autoregressive(X, float(rho), np.random.default_rng(rng))
    return X


def equicorrelated(n: int, p: int, rho: float, rng: Seed = None) -> Floats:
    """Draw standard normal columns, of which every pair has correlation ``rho``.

    Parameters
    ----------
    n, p
        The numbers of rows and columns.
    rho
        The correlation, at least 0 and below 1.
    rng
        A seed or a NumPy generator.

    Returns
    -------
    ndarray
        Of shape (n, p). Each column is √ρ times a shared one, plus √(1 - ρ) times new noise.

    See Also
    --------
    autoregressive : Correlations that decay with distance.

    Examples
    --------
    >>> X = equicorrelated(100_000, 3, rho=0.8, rng=0)
    >>> np.corrcoef(X.T)[0].round(1)
    array([1. , 0.8, 0.8])
    """
    if not 0 <= rho < 1:
        raise InputError(f"`rho` must be at least 0 and below 1, not {rho}")
    generator = np.random.default_rng(rng)
    X = autoregressive(n, p, 0.0, generator)
    X *= np.sqrt(1 - rho)
    X += np.sqrt(rho) * generator.standard_normal((n, 1))
    return X


@compiled
def _fill_autoregressive(X: Floats, rho: float, generator: np.random.Generator) -> None:
    # Drawing inside the recursion takes half the time of NumPy's draws alone.
    innovation_scale = np.sqrt(1 - rho * rho)
    for row_index in range(X.shape[0]):
        value = 0.0
        noise_scale = 1.0
        for column_index in range(X.shape[1]):
            value = rho * value + noise_scale * generator.standard_normal()
            X[row_index, column_index] = value
            noise_scale = innovation_scale
