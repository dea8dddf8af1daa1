"""Mixed models whose random effect has a known eigendecomposition, G = UΛU'.

The notation is that of `reml`. U is n-by-m with orthonormal columns, so

    V⁻¹ = I - USU',   S = τΛ / (I + τΛ).

For orthonormal terms Z and errors e with Z'e = 0, the likelihood depends on the data only through
a = U'e, T = U'Z and e'e. An evaluation therefore costs O(mq²), whatever the number of rows.
"""

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.stats.covariance.reml import MixedModel, RemlSums


class LowRankMixedModel(MixedModel):
    """Errors in the coordinates of the random effect's eigenvectors.

    Parameters
    ----------
    eigenvalues
        The m entries of Λ.
    term_coordinates
        The m-by-q matrix T.
    error_coordinates
        The m-by-k matrix a.
    errors
        The n-by-k matrix e.
    """

    def __init__(
        self,
        eigenvalues: Floats,
        term_coordinates: Floats,
        error_coordinates: Floats,
        errors: Floats,
    ) -> None:
        row_count, target_count = errors.shape
        df_resid = target_count * (row_count - term_coordinates.shape[1])
        super().__init__(df_resid)
        self._eigenvalues = eigenvalues
        self._term_coordinates = term_coordinates
        self._error_coordinates = error_coordinates
        self._sum_of_squares = np.vdot(errors, errors)

    @property
    def covariance_norm(self) -> float:
        return float(np.linalg.norm(self._eigenvalues))

    def compute_sums(self, ratio: float) -> RemlSums:
        terms = self._term_coordinates
        errors = self._error_coordinates
        retention = 1 / (1 + ratio * self._eigenvalues[:, None])  # I - S
        shrinkage = 1 - retention
        shrunk_terms = shrinkage * terms
        retained_terms = retention * terms
        inverse_information = np.linalg.inv(np.eye(terms.shape[1]) - terms.T @ shrunk_terms)

        # The generalized least-squares coefficients are β = -(Z'V⁻¹Z)⁻¹ T'Sa.
        residuals = errors + terms @ (inverse_information @ (shrunk_terms.T @ errors))
        effects = shrinkage * residuals  # U'u
        effect_scores = retained_terms.T @ effects  # Z'V⁻¹u
        explained_form = np.vdot(effect_scores, inverse_information @ effect_scores)
        explained_df = np.vdot(inverse_information, shrunk_terms.T @ retained_terms)
        return RemlSums(
            error_form=float(self._sum_of_squares - np.vdot(errors, effects)),
            cross_form=float(np.vdot(effects, retention * residuals)),
            effect_form=float(np.vdot(effects, retention * effects) - explained_form),
            effect_df=float(errors.shape[1] * (shrinkage.sum() - explained_df)),
        )
