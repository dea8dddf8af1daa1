"""Leaving one chromosome out of an estimated kinship matrix (Yang et al. 2014).

A column that is part of K = SS' is partly absorbed by the random effect, and so are the columns in
linkage with it. The columns of chromosome c are therefore tested under K - S_c S_c'.

That matrix is factorized directly. Conjugate gradients would give the residuals sooner, but would
need a further solve for the variance of each candidate column.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdcscreen.data.chromosomes import map_labels, normalize_label
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.stats.covariance.factors import CholeskyFactor, CovarianceFactor
from mdcscreen.stats.covariance.grammar_gamma import MIN_SAMPLE_COLUMNS
from mdcscreen.stats.covariance.kinship_matrix import DenseKinship, Kinship, build_covariance

# S is stored as int16 multiples of 1 / QUANTIZATION_SCALE. Its columns have unit norm, so no entry
# overflows, and a typical entry has a rounding error of 0.1% at 20,000 rows.
QUANTIZATION_SCALE = 2**15
# The index of the chromosome of a column or a group that is tested under the whole matrix.
WHOLE_GENOME = -1
# The columns of a chromosome on which the approximation of P is measured. A heuristic.
_SAMPLE_COLUMNS = 64

# A chromosome is left out if the others are a reliable measure of the relatedness, or if the
# relatedness that they miss is slight; see `RelatednessEstimate`. Both bounds are heuristics that
# trade power against inflation. The `chromosomes` table of `make calibration` measures both.
MIN_RELIABILITY = 2 / 3
MAX_MISSED_RELATEDNESS = 0.5
# Two chromosomes cannot separate these quantities from their own noise with any precision.
MIN_CHROMOSOME_COUNT = 3


class RelatednessEstimate(NamedTuple):
    """The off-diagonal sums of squares per row, in a matrix that omits one chromosome.

    Each chromosome's matrix is the relatedness that the whole genome shares plus noise of its own.
    Ignoring the relatedness would raise the mean χ² of null columns by about h² times `signal`,
    for a heritability h². To first order the mixed model removes the fraction `reliability` of it,
    and `compute_left_out_inflation` is taken to remove the same fraction of the rest.
    """

    signal: float
    noise: float

    @staticmethod
    def from_sums(traces: Floats, square_sums: Floats, total: float) -> RelatednessEstimate:
        """Estimate both for the omitted chromosome that leaves the most noise.

        Parameters
        ----------
        traces, square_sums
            The trace of each S_c S_c', and n times the sum of its squared off-diagonal entries.
        total
            The latter for SS'. The products of different chromosomes in it contain no noise.
        """
        cross_sum = max(total - float(square_sums.sum()), 0)
        signal = cross_sum / float(traces.sum() ** 2 - traces @ traces)
        noise_sums = square_sums - signal * traces**2
        noises = (noise_sums.sum() - noise_sums) / (traces.sum() - traces) ** 2
        return RelatednessEstimate(signal, float(noises.max()))

    @property
    def reliability(self) -> float:
        """The fraction of the off-diagonal sum of squares that is signal."""
        return self.signal / (self.signal + self.noise) if self.noise > 0 else 1

    @property
    def is_sufficient(self) -> bool:
        """Whether a chromosome can be left out."""
        missed_relatedness = self.signal * (1 - self.reliability) ** 2
        return self.reliability >= MIN_RELIABILITY or missed_relatedness <= MAX_MISSED_RELATEDNESS


@dataclass(frozen=True, eq=False, kw_only=True)
class PartialKinship(Kinship):
    """The kinship matrix without one chromosome. Only the lower triangle of `matrix` is valid.

    It is `genome_matrix` less S_c S_c', where S_c' is `omitted_columns`.
    """

    genome_matrix: Array
    omitted_columns: Array

    def compute_norm(self) -> float:
        off_diagonal_norm = 2**0.5 * np.linalg.norm(np.tril(self.matrix, -1))
        return float(np.hypot(off_diagonal_norm, np.linalg.norm(self.matrix.diagonal())))

    def multiply(self, vectors: Floats) -> Floats:
        # These products take half the time of BLAS's product with one triangle.
        vectors = vectors.astype(np.float32)
        omitted_product = self.omitted_columns.T @ (self.omitted_columns @ vectors)
        return np.asarray(self.genome_matrix @ vectors - omitted_product)

    def factorize(self, row_scale: Floats) -> CovarianceFactor | None:
        from scipy.linalg.lapack import spotrf

        covariance = build_covariance(self.matrix, row_scale.astype(np.float32))
        upper, error_code = spotrf(covariance.T, overwrite_a=True)
        return None if error_code else CholeskyFactor(upper)

    def _compute_mean_entry(self) -> float:
        return 0  # because the columns of S are centered


@dataclass(frozen=True, eq=False, kw_only=True)
class ChromosomeKinship(DenseKinship):
    """An estimated kinship matrix from which each chromosome can be subtracted.

    Attributes
    ----------
    index_by_name
        The index into `quantized_columns` of each chromosome name. Small contigs share an index.
    quantized_columns
        Each S_c', multiplied by `QUANTIZATION_SCALE`.
    relatedness
        How much of the matrix is noise.
    """

    index_by_name: Mapping[str, int]
    quantized_columns: Sequence[Array]
    relatedness: RelatednessEstimate

    def get_chromosome_indices(self, chromosomes: Array) -> Indices:
        """Return the index of each of the names `chromosomes`, or `WHOLE_GENOME` if unknown."""

        def get_index(label: object) -> int:
            return self.index_by_name.get(normalize_label(label), WHOLE_GENOME)

        return map_labels(get_index, chromosomes, np.intp)

    def subtract_chromosome(self, chromosome_index: int) -> PartialKinship:
        """Subtract the columns of one chromosome."""
        from scipy.linalg.blas import ssyrk

        columns = self.quantized_columns[chromosome_index].astype(np.float32)
        matrix = self.matrix
        sample = self.sample
        if len(columns):
            matrix = ssyrk(-(QUANTIZATION_SCALE**-2), columns.T, 1.0, matrix.T).T
        if sample is not None and len(columns) >= MIN_SAMPLE_COLUMNS:
            sample = columns[:: -(-len(columns) // _SAMPLE_COLUMNS)].T.astype(np.float64)
        columns /= QUANTIZATION_SCALE
        return PartialKinship(matrix, sample, genome_matrix=self.matrix, omitted_columns=columns)
