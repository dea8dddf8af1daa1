"""Least squares for many columns on one sequence of terms, each column on its non-missing rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import BLOCK_VALUES, Array, Floats, Indices

# A term is collinear with the earlier ones if less than this fraction of its norm remains.
_MIN_REMAINING_NORM = 1e-7


class SequentialFit(NamedTuple):
    """The fit of some columns. Each term is adjusted for the factor and for the earlier terms.

    Attributes
    ----------
    explained_squares, is_estimable
        [column, term]: the sum of squares that the term adds, and whether it adds to the rank.
    residual_squares, residual_df
        One for each column.
    last_coefficients
        Each column's coefficient of the last term, or NaN if that is not estimable.
    """

    explained_squares: Floats
    is_estimable: Array
    residual_squares: Floats
    residual_df: Array
    last_coefficients: Floats


class _OrthogonalTerms(NamedTuple):
    """The QR factorization of the terms, for each pattern of missing rows."""

    is_observed: Array  # [pattern, row, 1]
    directions: Floats  # Q, as [pattern, row, term]; zero for a collinear term
    norms: Floats  # the diagonal of R, as [pattern, term]; zero for a collinear term


@dataclass(frozen=True, eq=False)
class LinearModel:
    """One mean for each of `level_codes` 0, 1, ..., and a coefficient for each of `terms`.

    The factor is removed by centering, so its cost does not depend on its number of levels.
    """

    level_codes: Indices
    terms: Floats  # [row, term]

    @cached_property
    def _complete_terms(self) -> _OrthogonalTerms:
        return self._orthogonalize(np.full((1, len(self.terms), 1), True))

    @property
    def is_estimable(self) -> Array:
        """Whether each term adds to the rank, for a complete column."""
        return np.asarray(self._complete_terms.norms[0] > 0)

    @property
    def residual_df(self) -> int:
        """The residual degrees of freedom of a complete column."""
        return int(len(self.terms) - self.level_codes.max() - 1 - self.is_estimable.sum())

    @property
    def last_coefficient_weights(self) -> Floats:
        """The vector w for which w'x is a complete column's coefficient of the last term."""
        _, directions, norms = self._complete_terms
        return np.asarray(directions[0, :, -1] / (norms[0, -1] or np.nan))

    @np.errstate(all="ignore")
    def fit_columns(self, values: Floats) -> SequentialFit:
        """Fit each column of `values`, in which NaN is missing."""
        column_indices, fits = zip(*self._fit_batches(values), strict=True)
        order = np.argsort(np.concatenate(column_indices))
        return SequentialFit(*(np.concatenate(parts)[order] for parts in zip(*fits, strict=True)))

    def _fit_batches(self, values: Floats) -> Iterator[tuple[Indices, SequentialFit]]:
        """Fit the complete columns with one factorization, and the others with one each."""
        is_incomplete = np.isnan(values).any(axis=0)
        complete_values = values[:, ~is_incomplete] if is_incomplete.any() else values
        yield np.flatnonzero(~is_incomplete), self._fit(self._complete_terms, complete_values[None])
        incomplete_indices = np.flatnonzero(is_incomplete)
        batch_size = BLOCK_VALUES // (self.terms.size + len(values)) + 1
        for start in range(0, len(incomplete_indices), batch_size):
            column_indices = incomplete_indices[start : start + batch_size]
            batch = values.T[column_indices, :, None]
            is_observed = ~np.isnan(batch)
            zero_filled = np.where(is_observed, batch, 0)
            yield column_indices, self._fit(self._orthogonalize(is_observed), zero_filled)

    def _fit(self, terms: _OrthogonalTerms, values: Floats) -> SequentialFit:
        """Fit `values`, which are [pattern, row, column] with zeros in the missing rows."""
        pattern_count, _, columns_per_pattern = values.shape
        term_count = self.terms.shape[1]
        centered = self._center_within_levels(values, terms.is_observed)
        projections = terms.directions.mT @ centered
        residuals = centered - terms.directions @ projections
        projections = projections.mT.reshape(pattern_count * columns_per_pattern, term_count)
        norms = terms.norms.repeat(columns_per_pattern, axis=0)
        level_sizes = self._sum_by_level(1.0 * terms.is_observed)[:, :, 0]
        within_df = np.maximum(level_sizes - 1, 0).sum(axis=1).repeat(columns_per_pattern)
        return SequentialFit(
            explained_squares=projections**2,
            is_estimable=norms > 0,
            residual_squares=np.einsum("prc,prc->pc", residuals, residuals).ravel(),
            residual_df=within_df - np.count_nonzero(norms, axis=1),
            last_coefficients=projections[:, -1] / norms[:, -1],
        )

    def _orthogonalize(self, is_observed: Array) -> _OrthogonalTerms:
        """Apply Gram-Schmidt in the terms' order, twice for accuracy."""
        directions = self._center_within_levels(self.terms * is_observed, is_observed)
        min_norms = _MIN_REMAINING_NORM * np.linalg.norm(self.terms, axis=0)
        norms = np.zeros((len(is_observed), len(min_norms)))
        for term_index, min_norm in enumerate(min_norms):
            earlier_directions = directions[:, :, :term_index]
            term = directions[:, :, term_index : term_index + 1]  # a view, updated in place
            for _ in range(2):
                term -= earlier_directions @ (earlier_directions.mT @ term)
            norm = np.linalg.norm(term, axis=1, keepdims=True)
            term /= np.where(norm > min_norm, norm, np.inf)
            norms[:, term_index] = np.where(norm > min_norm, norm, 0).ravel()
        return _OrthogonalTerms(is_observed, directions, norms)

    def _center_within_levels(self, values: Floats, is_observed: Array) -> Floats:
        means = self._sum_by_level(values) / np.maximum(self._sum_by_level(1.0 * is_observed), 1)
        row_means = means[:, self.level_codes] if means.shape[1] > 1 else means
        return np.asarray((values - row_means) * is_observed)

    def _sum_by_level(self, values: Floats) -> Floats:
        """Sum [pattern, row, column] to [pattern, level, column]."""
        if not self.level_codes.any():
            return np.asarray(values.sum(axis=1, keepdims=True))
        order = np.argsort(self.level_codes, kind="stable")
        starts = np.flatnonzero(np.diff(self.level_codes[order], prepend=-1))
        return np.add.reduceat(values[:, order], starts, axis=1)
