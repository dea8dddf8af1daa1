"""The tail of Q for normal errors, allowing for the bound that the estimate of σ² puts on it.

Along one direction, z² = νR² for ν residual degrees of freedom, so it cannot exceed ν. A gamma tail
has no such bound, and is far too heavy in small samples. If k directions together explain R², then
1 - R² is Beta((ν - k) / 2, k / 2), and -m log(1 - R²) is close to χ² with k degrees of freedom even
in the far tail (Bartlett 1938). Equating the two means, with ψ(a / 2) ≈ log((a - 1) / 2), gives

    m = k / log((ν - 1) / (ν - k - 1)),

which is ν - 3/2 for k = 1. On that scale Q is distributed as Σ λχ²₁, as if σ² were known.
"""

from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.stats.kernels.base import KernelSums
from mdcscreen.stats.tails.gamma_normal import GammaNormalDistribution
from mdcscreen.stats.tails.permutation import EigenvalueMoments

# Up to this k / ν, the variance of -m log(1 - R²) is within 1% of 2k.
_MAX_DIRECTION_FRACTION = 0.3
# Keeps the logarithm finite where an approximate R² reaches 1.
_MAX_R_SQUARED = 1 - 1e-12


class SphericalTail(NamedTuple):
    """The eigenvalues λ of σ²PA over all targets, by column."""

    power_sums: Floats  # Σλ, ..., Σλ⁴, as [power, column]
    df_resid: Floats  # ν
    direction_counts: Floats  # k, by Satterthwaite's rule

    @staticmethod
    def from_moments(spectrum: EigenvalueMoments, residual_sums: KernelSums) -> SphericalTail:
        """Multiply the eigenvalues of PA by those of the targets' covariance, B / ν."""
        df_resid = spectrum.df_resid
        mean = spectrum.trace / df_resid
        squares = spectrum.centered_square_sum + mean * spectrum.trace
        cubes = spectrum.centered_cube_sum + mean * (3 * squares - 2 * mean * spectrum.trace)
        fourth_powers = cubes**2 / (squares * spectrum.gamma_variance_fraction)
        kernel_traces = np.array([spectrum.trace, squares, cubes, fourth_powers])
        residual_traces = np.array(residual_sums[:4]) / np.cumprod([df_resid] * 4, axis=0)
        kernel_df = spectrum.trace**2 / squares
        target_df = residual_sums.trace**2 / residual_sums.square_trace
        return SphericalTail(kernel_traces * residual_traces, df_resid, kernel_df + target_df - 1)

    @property
    def has_few_directions(self) -> Floats:
        """Whether Bartlett's approximation is accurate."""
        return np.asarray(self.direction_counts <= _MAX_DIRECTION_FRACTION * self.df_resid)

    @property
    def multiplicity_factors(self) -> Floats:
        """m for k directions over m for one, which converts a single direction's chi-square."""
        return self._compute_multipliers(self.direction_counts) / self._compute_multipliers(1)

    def compute_log_sf(self, statistic: Floats) -> Floats:
        """Compute the log tail probability of Q, with R² = Q / (ν λmax) and λmax ≈ Σλ⁴ / Σλ³."""
        max_eigenvalue = self.power_sums[3] / self.power_sums[2]
        r_squared = np.minimum(statistic / (self.df_resid * max_eigenvalue), _MAX_R_SQUARED)
        chi_squares = -self._compute_multipliers(self.direction_counts) * np.log1p(-r_squared)
        return self.compute_known_variance_log_sf(max_eigenvalue * chi_squares)

    def compute_known_variance_log_sf(self, statistic: Floats) -> Floats:
        """Compute log P(Σ λχ²₁ ≥ `statistic`)."""
        distribution = GammaNormalDistribution.from_eigenvalue_power_sums(*self.power_sums)
        return distribution.compute_log_sf(statistic)

    def _compute_multipliers(self, direction_counts: Floats | int) -> Floats:
        k = np.minimum(direction_counts, _MAX_DIRECTION_FRACTION * self.df_resid)
        return np.asarray(-k / np.log1p(-k / (self.df_resid - 1)))
