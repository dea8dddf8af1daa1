"""A parallel map on Dask. Workers read their own columns, and only their outputs are returned."""

import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from mdcscreen.data.sources.base import Source
from mdcscreen.engine.progress import ProgressBar
from mdcscreen.errors import InputError, import_optional_dependency
from mdcscreen.numerics.arrays import Array

# Dask's overhead is about a millisecond per task, so a task should run for tens of milliseconds.
_VALUES_PER_TASK = 2**25
_MIN_TASK_COUNT = 16  # heuristic: enough to spread a small job over the workers
_CONNECT_TIMEOUT_SECONDS = 10


def connect_to_scheduler(address: str) -> Any:
    """Return a client of the Dask scheduler at `address`."""
    distributed = import_optional_dependency("distributed", "dask")
    try:
        return distributed.Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}; check `scheduler`") from error


def group_into_tasks[Item](spans: list[Item], shape: tuple[int, int]) -> list[list[Item]]:
    """Group consecutive `spans` of a source of this `shape` into tasks that amortize overhead."""
    row_count, column_count = shape
    spans_per_full_task = _VALUES_PER_TASK * len(spans) // max(row_count * column_count, 1)
    task_size = max(min(spans_per_full_task, len(spans) // _MIN_TASK_COUNT), 1)
    return [spans[start : start + task_size] for start in range(0, len(spans), task_size)]


def map_on_dask[Item, Output](
    function: Callable[[Any, Item], Output],
    read: Callable[[Source, Item], Any],
    source: Source,
    tasks: Sequence[Sequence[Item]],
    client: Any,
    thread_count: int,
    progress: bool | None,
) -> list[Output]:
    """Return `function(read(source, item), item)` for every item of every task, in order.

    The tasks run on `client`; if that is None, on Dask's default client; and if there is none, on
    `thread_count` local threads. `progress` configures the `ProgressBar` of a client.
    """
    dask = import_optional_dependency("dask", "dask")
    delayed = partial(dask.delayed, traverse=False)
    if source.is_lazy:
        job = partial(_process_arrays, function)
    else:
        job = partial(_read_and_process, function, read, source)
    # As a separate task, the job is sent once to each worker instead of once per task.
    serialized_job = delayed(_serialize_job(job))
    run_task = _make_task_runner()
    delayed_tasks = []
    for items in tasks:
        arrays = [_to_single_chunk(read(source, item)) for item in items if source.is_lazy]
        delayed_tasks.append(delayed(run_task)(serialized_job, pickle.dumps(items), *arrays))
    with suppress(ImportError, ValueError):
        client = client or import_optional_dependency("distributed", "dask").default_client()
    if client:
        task_outputs = _compute_on_client(client, delayed_tasks, progress)
    else:
        task_outputs = dask.compute(*delayed_tasks, num_workers=thread_count)
    return [output for outputs in task_outputs for output in outputs]


def _serialize_job(job: Any) -> tuple[bytes, list[Array]]:
    """Pickle `job`, with its arrays as out-of-band buffers so that they are not copied.

    A worker that fails to unpickle a task shuts down, as does each worker that retries the task,
    and the client then hangs. Unpickling inside the task turns a missing file or module into an
    ordinary task error.
    """
    buffers: list[pickle.PickleBuffer] = []
    cloudpickle = import_optional_dependency("cloudpickle", "dask")
    payload = cloudpickle.dumps(job, protocol=5, buffer_callback=buffers.append)
    return payload, [np.asarray(buffer.raw()) for buffer in buffers]


def _make_task_runner() -> Callable[..., Any]:
    """Make a local function, which is pickled by value and so does not import this package."""

    def run_task(serialized_job: Any, serialized_items: bytes, *arrays: Any) -> Any:
        payload, buffers = serialized_job
        job = pickle.loads(payload, buffers=buffers)
        return job(pickle.loads(serialized_items), *arrays)

    return run_task


def _to_single_chunk(array: Any) -> Any:
    """Return a Dask `array` as one delayed chunk. Passing the array itself would copy it."""
    return array.rechunk(-1).to_delayed(optimize_graph=False).item()


def _compute_on_client(client: Any, delayed_tasks: list[Any], progress: bool | None) -> list[Any]:
    """Compute `delayed_tasks`. The first error is raised at once, and cancels the other tasks."""
    distributed = import_optional_dependency("distributed", "dask")
    futures = client.compute(delayed_tasks)
    try:
        with ProgressBar("Screening", len(futures), progress) as progress_bar:
            for future in distributed.as_completed(futures, loop=client.loop):
                if future.status != "finished":
                    future.result()
                progress_bar.advance()
        return list(client.gather(futures))
    finally:
        client.cancel(futures)


def _read_and_process(function: Any, read: Any, source: Source, items: list[Any]) -> list[Any]:
    return [function(read(source, item), item) for item in items]


def _process_arrays(function: Any, items: list[Any], *arrays: Any) -> list[Any]:
    return list(map(function, arrays, items, strict=True))
