"""The pass over X that estimates the kinship matrix K = SS' (VanRaden 2008).

S holds centered columns of unit norm, with 0 for missing values. The mixed model rescales K.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mdcscreen.data.chromosomes import map_labels, normalize_label
from mdcscreen.data.inputs import Inputs
from mdcscreen.engine.executor import Executor
from mdcscreen.engine.progress import ProgressBar
from mdcscreen.engine.standardized import (
    BATCH_VALUES,
    read_standardized,
    select_evenly,
    select_kinship_columns,
)
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.stats.covariance.chromosomes import (
    MIN_CHROMOSOME_COUNT,
    QUANTIZATION_SCALE,
    ChromosomeKinship,
    RelatednessEstimate,
)
from mdcscreen.stats.covariance.grammar_gamma import MIN_SAMPLE_COLUMNS
from mdcscreen.stats.covariance.kinship_matrix import DenseKinship, Kinship
from mdcscreen.stats.null_model.kinship import compute_max_kinship_rows

# Every column gets the exact precision matrix up to this many rows, or up to this value of n²p.
# Beyond both, an approximation chooses the candidates. Heuristics that trade time for accuracy.
_MAX_EXACT_ROWS = 500
_MAX_EXACT_COST = 5e9
# The approximation is measured on this many columns, or on fewer if they exceed this many values.
_SAMPLE_COLUMNS = 128
_MAX_SAMPLE_VALUES = 2**22
# Each chromosome costs one factorization, so more contigs than this are merged into this many sets.
_MAX_CHROMOSOME_COUNT = 48


def build_kinship_matrix(inputs: Inputs, executor: Executor, target_count: int = 1) -> Kinship:
    """Wrap the matrix in `inputs.kinship`, or estimate one from evenly spaced columns.

    An estimate is sparse if the dense matrices of `target_count` targets would be too large.
    """
    sample = _sample_columns(inputs, replace(executor, progress=False))
    if isinstance(inputs.kinship, np.ndarray):
        return DenseKinship(inputs.kinship, sample)
    if inputs.kinship is not True:
        from mdcscreen.stats.covariance.sparse_kinship import SparseKinship

        return SparseKinship(inputs.kinship, sample)
    if inputs.data.shape[0] > compute_max_kinship_rows(target_count):
        from mdcscreen.engine.sparse_kinship import estimate_sparse_kinship

        return estimate_sparse_kinship(inputs, executor, sample)
    return _estimate_dense_kinship(inputs, executor, sample)


def _estimate_dense_kinship(
    inputs: Inputs, executor: Executor, sample: Floats | None
) -> DenseKinship:
    row_count, column_count = inputs.data.shape
    column_indices = select_kinship_columns(inputs.data)
    index_by_name, indices_by_chromosome = _group_by_chromosome(inputs, column_indices)
    accumulator = _GramAccumulator(row_count, has_chromosomes=len(indices_by_chromosome) > 1)
    silent_executor = replace(executor, progress=False)
    batch_counts = [-(-row_count * len(item) // BATCH_VALUES) for item in indices_by_chromosome]
    used_count = 0

    def iterate_batches(indices: Indices, batch_count: int) -> Iterator[Array]:
        nonlocal used_count
        for batch in np.array_split(indices, batch_count) if batch_count else ():
            standardized, varying_count = read_standardized(inputs, batch, silent_executor)
            used_count += varying_count
            if varying_count:
                yield standardized
            progress_bar.advance()

    with ProgressBar("Kinship", sum(batch_counts), executor.progress) as progress_bar:
        for indices, batch_count in zip(indices_by_chromosome, batch_counts, strict=True):
            accumulator.add_chromosome(iterate_batches(indices, batch_count))
    if not used_count:
        return DenseKinship(np.eye(row_count, dtype=np.float32))

    relatedness = accumulator.estimate_relatedness()
    fields = accumulator.build_matrix(), sample, used_count, 1 - len(column_indices) / column_count
    if relatedness and relatedness.is_sufficient:
        return ChromosomeKinship(
            *fields,
            index_by_name=index_by_name,
            quantized_columns=accumulator.quantized_columns,
            relatedness=relatedness,
        )
    note = (
        "It includes the tested chromosome, which costs power, because the others are too few to "
        "show the kinship; give the whole genome, or a matrix from other chromosomes."
    )
    return DenseKinship(*fields, note=note if index_by_name else "")


def _group_by_chromosome(
    inputs: Inputs, column_indices: Indices
) -> tuple[dict[str, int], list[Indices]]:
    """Return the index of each chromosome name, and the `column_indices` that have each index."""
    if (chromosomes := inputs.data.annotations.get("chromosome")) is None:
        return {}, [column_indices]
    labels = map_labels(normalize_label, chromosomes, str)
    names, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    set_indices = np.arange(len(names))
    if len(names) > _MAX_CHROMOSOME_COUNT:
        # In ascending order of size, a contig joins the set in which its last column falls.
        order = np.argsort(sizes, kind="stable")
        set_indices[order] = (sizes[order].cumsum() - 1) * _MAX_CHROMOSOME_COUNT // len(codes)
        _, set_indices = np.unique(set_indices, return_inverse=True)
    column_sets = set_indices[codes[column_indices]]
    indices_by_set = [column_indices[column_sets == index] for index in np.unique(set_indices)]
    return dict(zip(names.tolist(), set_indices.tolist(), strict=True)), indices_by_set


class _GramAccumulator:
    """Sums S_c S_c' over the chromosomes, in the lower triangle of a float32 matrix.

    With `has_chromosomes` it also keeps S, and the sums that `RelatednessEstimate` needs.
    """

    def __init__(self, row_count: int, has_chromosomes: bool) -> None:
        self.quantized_columns: list[Array] = []
        self._lower = np.zeros((row_count, row_count), np.float32)
        self._chromosome_lower = np.zeros_like(self._lower) if has_chromosomes else None
        self._sums: list[tuple[float, float]] = []

    def add_chromosome(self, batches: Iterator[Array]) -> None:
        """Add the columns of one chromosome, which are the rows of `batches`."""
        from scipy.linalg.blas import ssyrk

        lower = self._chromosome_lower
        if lower is None:
            for batch in batches:
                ssyrk(1.0, batch.T, 1.0, self._lower.T, overwrite_c=True)
            return
        quantized = [np.empty((0, len(lower)), np.int16)]
        for batch_index, batch in enumerate(batches):
            # K is made of the rounded values, so that subtracting a chromosome leaves no trace.
            np.rint(np.multiply(batch, QUANTIZATION_SCALE, out=batch), out=batch)
            quantized.append(batch.astype(np.int16))
            ssyrk(QUANTIZATION_SCALE**-2, batch.T, min(batch_index, 1), lower.T, overwrite_c=True)
        self.quantized_columns.append(np.concatenate(quantized))
        if len(quantized) > 1:
            self._lower += lower
            self._sums.append(_compute_gram_sums(lower))

    def estimate_relatedness(self) -> RelatednessEstimate | None:
        """Separate the relatedness from the noise, or return None with too few chromosomes."""
        if len(self._sums) < MIN_CHROMOSOME_COUNT:
            return None
        traces, square_sums = np.transpose(self._sums)
        _, total = _compute_gram_sums(self._lower)
        return RelatednessEstimate.from_sums(traces, square_sums, total)

    def build_matrix(self) -> Array:
        """Return the symmetric matrix. No chromosome can be added afterwards."""
        self._chromosome_lower = None
        diagonal = self._lower.diagonal().copy()
        self._lower += self._lower.T
        np.fill_diagonal(self._lower, diagonal)
        return self._lower


def _compute_gram_sums(lower: Array) -> tuple[float, float]:
    """Return a symmetric matrix's trace, and n times its off-diagonal sum of squares."""
    diagonal = lower.diagonal().astype(np.float64)
    square_sum = np.vecdot(lower, lower).sum(dtype=np.float64) - diagonal @ diagonal
    return float(diagonal.sum()), float(2 * len(lower) * square_sum)


def _sample_columns(inputs: Inputs, executor: Executor) -> Floats | None:
    """Read the sample for `Kinship.sample`, or return None if no approximation is to be used."""
    row_count, column_count = inputs.data.shape
    if row_count <= _MAX_EXACT_ROWS or row_count**2 * column_count <= _MAX_EXACT_COST:
        return None
    sample_count = min(
        max(_MAX_SAMPLE_VALUES // row_count, 2 * MIN_SAMPLE_COLUMNS), _SAMPLE_COLUMNS
    )
    sample, _ = read_standardized(inputs, select_evenly(column_count, sample_count), executor)
    return sample.T.astype(np.float64) if len(sample) >= MIN_SAMPLE_COLUMNS else None
