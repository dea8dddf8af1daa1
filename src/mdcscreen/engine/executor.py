"""Mapping a function over the blocks or column groups of a source, on threads or on Dask."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from typing import Any, cast

import numpy as np

from mdcscreen.data.sources.base import Source, to_dense
from mdcscreen.data.sources.memory import ArraySource
from mdcscreen.data.sources.subset import SubsetSource
from mdcscreen.engine.dask_tasks import group_into_tasks, map_on_dask
from mdcscreen.engine.threads import map_in_threads, resolve_thread_count
from mdcscreen.numerics.arrays import Floats, Indices, compute_block_width
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.block_splitting import DENSE_BLOCKS, BlockFormat, split_into_blocks
from mdcscreen.numerics.cancellation import raise_if_cancelled

type FastPath[Output] = Callable[[Any], tuple[int, Output]]
type _GroupFunction[Output] = Callable[[Floats, list[Indices]], Output]
type _IndexedOutput[Output] = tuple[slice | Indices, Output]  # column indices come first
type _Span = tuple[int, int]  # the start and stop of a range of columns

# Heuristics. Larger fast-path spans have less Python overhead but balance the threads less well.
_FAST_PATH_SPAN_VALUES = 2**22
_MIN_FAST_PATH_SPAN_WIDTH = 512  # a memory page of float64; shorter row segments read slowly
_MAX_BATCH_VALUES = 2**22  # limits the memory that a thread holds for its groups
# Groups are split into at least this many batches, to balance the load.
_MIN_BATCHES_PER_THREAD = 4
_MIN_BATCH_COUNT = 16


class _GroupBatch:
    """Column groups that are read together."""

    def __init__(self, groups: Sequence[Indices], group_indices: Indices) -> None:
        self.group_indices = group_indices
        self.groups = [groups[index] for index in group_indices]
        self.column_indices = np.unique(np.concatenate(self.groups))


@dataclass(frozen=True)
class Executor:
    """Runs work on `n_jobs` threads or a Dask `client`. The choice never changes a result."""

    n_jobs: int | None = None
    progress: bool | None = None
    client: Any = None

    def map_blocks[Output](
        self,
        function: Callable[[Block], Output],
        source: Source,
        block_format: BlockFormat = DENSE_BLOCKS,
        column_indices: Indices | None = None,
        fast_path: FastPath[Output] | None = None,
    ) -> list[_IndexedOutput[Output]]:
        """Return the column indices and the output of `function` for each block of `source`.

        Parameters
        ----------
        function
            A picklable function of one block.
        source
            The columns.
        block_format
            The blocks that `function` accepts.
        column_indices
            The columns to process; all by default.
        fast_path
            Called first on each span, without a copy. It returns the number of leading
            columns that it processed and their output. Only the other columns become blocks.
        """
        if column_indices is not None:
            subset = SubsetSource(source, None, column_indices)
            outputs = self.map_blocks(function, subset, block_format, None, fast_path)
            return [(column_indices[indices], output) for indices, output in outputs]
        thread_count = resolve_thread_count(self.n_jobs)
        boundaries = source.get_span_boundaries().tolist()
        if source.has_mergeable_spans:
            span_width = block_format.size_factor * boundaries[1]
            if fast_path and isinstance(source, ArraySource):
                row_count = source.shape[0]
                span_width = max(_FAST_PATH_SPAN_VALUES // row_count, _MIN_FAST_PATH_SPAN_WIDTH)
            boundaries = _merge_spans(boundaries, span_width, thread_count)
        spans = list(pairwise(boundaries))
        process = partial(_process_span, function, block_format, fast_path)
        if source.is_lazy or self.client:
            tasks = group_into_tasks(spans, source.shape)
            span_outputs = map_on_dask(
                process, _read_span, source, tasks, self.client, thread_count, self.progress
            )
        elif source.is_io_bound:
            span_outputs = self._map_with_read_ahead(process, source, spans, thread_count)
        else:
            span_outputs = map_in_threads(
                lambda span: process(source.read(*span), span),
                spans,
                n_jobs=thread_count,
                progress=self.progress,
            )
        return list(chain.from_iterable(span_outputs))

    def map_groups[Output](
        self, function: _GroupFunction[Output], source: Source, groups: Sequence[Indices]
    ) -> list[tuple[Indices, Output]]:
        """Return the indices into `groups` and the output of `function` for each batch of groups.

        `groups` holds column indices of `source`. `function` must be picklable. It receives a dense
        matrix of the batch's columns, and each group's column indices in that matrix.
        """
        thread_count = resolve_thread_count(self.n_jobs)
        min_batch_count = max(_MIN_BATCHES_PER_THREAD * thread_count, _MIN_BATCH_COUNT)
        balanced_width = sum(map(len, groups)) // min_batch_count
        batch_width = min(_MAX_BATCH_VALUES // source.shape[0], balanced_width)
        batches = list(_split_into_batches(groups, batch_width))
        process = partial(_process_batch, function)
        if source.is_lazy or self.client:
            tasks = [[batch] for batch in batches]
            outputs = map_on_dask(
                process, _read_batch, source, tasks, self.client, thread_count, self.progress
            )
        else:
            outputs = map_in_threads(
                lambda batch: process(_read_batch(source, batch), batch),
                batches,
                n_jobs=thread_count,
                progress=self.progress,
            )
        return list(zip((batch.group_indices for batch in batches), outputs, strict=True))

    def _map_with_read_ahead(
        self,
        process: Callable[[Any, _Span], list[Any]],
        source: Source,
        spans: list[_Span],
        thread_count: int,
    ) -> list[list[Any]]:
        """Process `spans` on `thread_count` threads while one extra thread reads the next span."""
        compute_slots = threading.Semaphore(thread_count)
        block_width = compute_block_width(source.shape[0])
        # If a file has fewer spans than there are threads, several threads share each span.
        threads_per_span = -(-thread_count // max(len(spans), 1))

        def read_and_process(span: _Span) -> list[Any]:
            columns = source.read(*span)
            slice_width = -(-columns.shape[1] // (threads_per_span * block_width)) * block_width

            def process_slice(start: int) -> list[Any]:
                with compute_slots:
                    remaining_span = (span[0] + start, span[1])
                    return process(columns[:, start : start + slice_width], remaining_span)

            starts = range(0, columns.shape[1], slice_width)
            outputs = map_in_threads(process_slice, starts, n_jobs=threads_per_span, progress=False)
            return list(chain.from_iterable(outputs))

        return map_in_threads(
            read_and_process, spans, n_jobs=thread_count + 1, progress=self.progress
        )


def _merge_spans(boundaries: list[int], target_width: int, thread_count: int) -> list[int]:
    """Merge spans up to about `target_width` columns, into equally many for each thread."""
    span_count = len(boundaries) - 1
    spans_per_thread = math.ceil(boundaries[-1] / (thread_count * target_width))
    merged_count = min(span_count, thread_count * spans_per_thread)
    return [boundaries[index * span_count // merged_count] for index in range(merged_count + 1)]


def _read_span(source: Source, span: _Span) -> Any:
    return source.read(*span)


def _process_span[Output](
    function: Callable[[Block], Output],
    block_format: BlockFormat,
    fast_path: FastPath[Output] | None,
    columns: Any,
    span: _Span,
) -> list[_IndexedOutput[Output]]:
    outputs: list[_IndexedOutput[Output]] = []
    first_column = span[0]
    processed_count, output = fast_path(columns) if fast_path else (0, None)
    if processed_count:
        outputs.append((slice(first_column, first_column + processed_count), cast(Output, output)))
        columns = columns[:, processed_count:]
        first_column += processed_count
    for column_indices, block in split_into_blocks(columns, first_column, block_format):
        raise_if_cancelled()
        outputs.append((column_indices, function(block)))
    return outputs


def _split_into_batches(groups: Sequence[Indices], batch_width: int) -> Iterator[_GroupBatch]:
    """Split `groups` into batches of at least `batch_width` columns, except for the last."""
    # Groups that are adjacent in the source share a batch, which minimizes repeated file reads.
    order = np.argsort([group.min() for group in groups], kind="stable")
    start = 0
    column_count = 0
    for stop, group_index in enumerate(order, 1):
        column_count += len(groups[group_index])
        if column_count >= batch_width or stop == len(groups):
            yield _GroupBatch(groups, order[start:stop])
            start = stop
            column_count = 0


def _read_batch(source: Source, batch: _GroupBatch) -> Any:
    if source.is_lazy:
        return SubsetSource(source, None, batch.column_indices).read(0, len(batch.column_indices))
    return source.take(batch.column_indices)


def _process_batch[Output](
    function: _GroupFunction[Output], columns: Any, batch: _GroupBatch
) -> Output:
    relative_groups = [np.searchsorted(batch.column_indices, group) for group in batch.groups]
    return function(to_dense(columns), relative_groups)
