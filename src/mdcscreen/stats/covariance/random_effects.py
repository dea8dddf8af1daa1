"""Random effects with the covariance V = I + τUΛU', for regressions that are refitted many times.

U has orthonormal columns: the normalized indicators of the subjects, with their sizes in Λ, or the
leading eigenvectors of a kinship matrix. Then V⁻¹ = I - USU', with S = τΛ / (I + τΛ).
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.numerics.scaling import orthonormalize, residualize
from mdcscreen.stats.covariance.kinship_matrix import Kinship
from mdcscreen.stats.covariance.low_rank import LowRankMixedModel
from mdcscreen.stats.covariance.reml import fit_reml

# Each eigenvector of a kinship matrix costs as much as a covariate in every pass over the columns.
# The variance along the others counts as independent error. A heuristic.
_MAX_AXES = 128


@dataclass(frozen=True)
class LowRankRandomEffects:
    """The eigendecomposition of a random effect, and its variance ratio.

    Attributes
    ----------
    axes
        U. It is a sparse array for subjects.
    eigenvalues
        The diagonal of Λ.
    subjects
        Each row's subject code, if the effects are random intercepts.
    ratio
        τ.
    """

    axes: Any
    eigenvalues: Floats
    subjects: Indices | None = None
    ratio: float = 0

    @staticmethod
    def from_kinship(kinship: Kinship) -> LowRankRandomEffects:
        """Keep the leading eigenvectors of a kinship matrix."""
        eigenvalues, axes = kinship.compute_leading_eigenpairs(_MAX_AXES)
        return LowRankRandomEffects(axes, np.maximum(eigenvalues * kinship.scale, 0))

    @staticmethod
    def from_subjects(subjects: Indices) -> LowRankRandomEffects:
        """Give each subject a random intercept."""
        from scipy.sparse import csr_array

        sizes = np.bincount(subjects)
        axes = csr_array((sizes[subjects] ** -0.5, (np.arange(len(subjects)), subjects)))
        return LowRankRandomEffects(axes, sizes.astype(np.float64), subjects)

    @property
    def shrinkage(self) -> Floats:
        """The diagonal of S."""
        return 1 - 1 / (1 + self.ratio * self.eigenvalues)

    @property
    def subject_shrinkage(self) -> Floats:
        """Each subject's coefficient a in its block of V⁻¹, I - a 11'."""
        return self.shrinkage / self.eigenvalues

    def fit_ratio(self, terms: Floats, targets: Floats) -> LowRankRandomEffects:
        """Estimate by REML one τ for the n-by-k `targets`, given the n-by-q fixed `terms`."""
        basis = orthonormalize(terms)
        errors = residualize(targets, basis)
        model = LowRankMixedModel(
            self.eigenvalues, self.axes.T @ basis, self.axes.T @ errors, errors
        )
        return replace(self, ratio=fit_reml(model).ratio)

    def take_rows(self, row_indices: Indices) -> LowRankRandomEffects:
        """Reorder the rows by the permutation `row_indices`."""
        subjects = None if self.subjects is None else self.subjects[row_indices]
        return replace(self, axes=self.axes[row_indices], subjects=subjects)

    def whiten(self, matrix: Floats) -> Floats:
        """Multiply an n-by-k matrix by the symmetric square root of V⁻¹."""
        root_shrinkage = 1 - np.sqrt(1 - self.shrinkage)
        return np.asarray(matrix - self.axes @ (root_shrinkage[:, None] * (self.axes.T @ matrix)))

    def compute_directions(self) -> Any:
        """Compute U√S, which V⁻¹ subtracts from a column as it would orthonormal covariates."""
        return self.axes * np.sqrt(self.shrinkage)
