"""Standardization and orthonormalization that stay accurate under large offsets and scales."""

from collections.abc import Callable

import numpy as np

from mdcscreen.numerics.arrays import Floats

# Eigenvalues of the normalized Gram matrix below these are rounding error, in the first and second
# pass. The input of the second pass is nearly orthonormal, so its true eigenvalues are near 1.
_EIGENVALUE_TOLERANCES = (1e-11, 0.1)
# Above this smallest eigenvalue, one pass amplifies rounding errors at most a hundredfold.
_MIN_SINGLE_PASS_EIGENVALUE = 0.01
# `orthonormalize_rows` makes one pass, so its rows are orthogonal to about 1e-16 over this.
_MIN_STACKED_EIGENVALUE = 1e-8
_RESIDUAL_BITS = 34  # about ten decimal digits


def standardize(values: Floats) -> Floats:
    """Scale a vector, or each column of a matrix, to mean 0 and variance 1. Each must vary."""
    _, exponent = np.frexp(np.abs(values).max(axis=0))
    centered: Floats = np.ldexp(values, -exponent)
    for _ in range(2):  # the second pass removes the rounding error of the first mean
        centered -= centered.sum(axis=0) / len(values)
    centered /= np.sqrt((centered * centered).sum(axis=0) / len(values))
    return centered


def residualize(values: Floats, basis: Floats) -> Floats:
    """Subtract from `values` its projection on the orthonormal columns of `basis`."""
    return values - basis @ (basis.T @ values)


def orthonormalize(matrix: Floats, project_out: Callable[[Floats], Floats] = np.asarray) -> Floats:
    """Return an orthonormal basis of the numerical column space of `project_out(matrix)`.

    `project_out` removes another subspace, to which the result is then orthogonal.
    """
    for tolerance in _EIGENVALUE_TOLERANCES:
        norms = np.sqrt(np.einsum("ik,ik->k", matrix, matrix)) + 1e-150
        matrix = project_out(matrix)
        eigenvalues, eigenvectors = np.linalg.eigh(matrix.T @ matrix / np.outer(norms, norms))
        is_kept = eigenvalues > tolerance
        eigenvalues = eigenvalues[is_kept]
        matrix = matrix @ (eigenvectors[:, is_kept] / np.sqrt(eigenvalues) / norms[:, None])
        if eigenvalues.min(initial=1) > _MIN_SINGLE_PASS_EIGENVALUE:
            break
    return matrix


def orthonormalize_rows(stack: Floats, reference: Floats | None = None) -> Floats:
    """Replace the rows of each matrix in `stack` by an orthonormal basis of them, padded with 0.

    A direction is dropped if it is rounding error relative to the rows of `reference`, from which
    those of `stack` were computed. Padding that all matrices have is removed.
    """
    reference = stack if reference is None else reference
    scales = 1 / (np.sqrt(np.vecdot(reference, reference)) + 1e-150)
    gram = stack @ stack.mT * scales[:, :, None] * scales[:, None]
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    is_kept = eigenvalues > _MIN_STACKED_EIGENVALUE
    coefficients = eigenvectors.mT * scales[:, None]
    coefficients *= (is_kept / np.sqrt(np.where(is_kept, eigenvalues, 1)))[:, :, None]
    max_rank = max(int(is_kept.sum(axis=1).max()), 1)
    return np.asarray(coefficients[:, -max_rank:] @ stack)


def residualize_rows(stack: Floats, bases: Floats) -> Floats:
    """Subtract from the rows of each matrix in `stack` their projection on its rows of `bases`."""
    return stack - stack @ bases.mT @ bases


def round_residuals(residuals: Floats) -> Floats:
    """Round to ten digits of the mean magnitude, so that rounding errors do not break ties."""
    exponent = np.frexp(np.abs(residuals).mean())[1] - _RESIDUAL_BITS
    return np.asarray(np.ldexp(np.rint(np.ldexp(residuals, -exponent)), exponent))
