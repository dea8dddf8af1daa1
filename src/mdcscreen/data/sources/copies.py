"""In-memory copies of selected columns, in the source's own dtype and sparsity."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from mdcscreen.data.sources.base import Source, to_dense
from mdcscreen.data.sources.subset import SubsetSource
from mdcscreen.numerics.arrays import Genotypes, Indices


def iter_column_copies(
    source: Source, column_indices: Indices, max_bytes: int
) -> Iterator[tuple[Indices, Any]]:
    """Read the columns at the ascending `column_indices` once, in batches of about `max_bytes`.

    Yields the column indices of each batch and its values: a Fortran-ordered array, `Genotypes`
    or a CSC array.
    """
    subset = SubsetSource(source, None, column_indices)
    spans: list[Any] = []
    batch_start = 0
    batch_bytes = 0
    for start, stop in pairwise(subset.get_span_boundaries().tolist()):
        span = _to_indexable(subset.read(start, stop))
        spans.append(span)
        # A sparse span's row indices take at most about as much memory as its values.
        batch_bytes += span.nbytes if isinstance(span, np.ndarray) else 2 * span.data.nbytes
        if batch_bytes >= max_bytes or stop == len(column_indices):
            values = _concatenate_spans(spans)
            spans = []
            batch_bytes = 0
            yield column_indices[batch_start:stop], values
            batch_start = stop


def _to_indexable(span: Any) -> Any:
    """Convert a span to the smallest representation that supports fast column indexing."""
    if hasattr(span, "unpack"):
        return span.unpack()
    return span if hasattr(span, "tocsc") or isinstance(span, Genotypes) else to_dense(span)


def _concatenate_spans(spans: list[Any]) -> Any:
    if all(hasattr(span, "tocsc") for span in spans):
        from scipy.sparse import hstack

        matrix = hstack(spans, "csc")
        matrix.sum_duplicates()
        return matrix
    are_genotypes = all(isinstance(span, Genotypes) for span in spans)
    if not are_genotypes:
        spans = list(map(to_dense, spans))
    shape = len(spans[0]), sum(span.shape[1] for span in spans)
    values = np.empty(shape, np.result_type(*{span.dtype for span in spans}), order="F")
    np.concatenate(spans, axis=1, out=values)
    return values.view(Genotypes) if are_genotypes else values
