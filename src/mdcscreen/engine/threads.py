"""A parallel map over a thread pool, with a progress bar and prompt cancellation."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from mdcscreen.engine.blas import limit_blas_threads
from mdcscreen.engine.progress import ProgressBar
from mdcscreen.errors import InputError
from mdcscreen.numerics.cancellation import JobCancelledError, get_failure_lists, set_failure_lists

# Threads start on demand. The limit is high so that nested maps never wait for a free thread.
_MAX_POOL_THREADS = 1024


class _Failure(NamedTuple):
    """An error in a map. Of several, the one with the lowest `priority` is raised."""

    priority: int
    error: BaseException


@cache
def _get_pool(process_id: int) -> ThreadPoolExecutor:
    """Return a persistent pool, since new threads are slow to start. A fork needs a new one."""
    return ThreadPoolExecutor(_MAX_POOL_THREADS, "mdcscreen")


def resolve_thread_count(n_jobs: int | None) -> int:
    """Validate `n_jobs`. As in joblib, -1 is every core, -2 all but one, and so on down to 1.

    None is -1. Only the cores available to this process count.
    """
    if n_jobs is None:
        n_jobs = -1
    if not hasattr(n_jobs, "__index__") or n_jobs == 0:
        raise InputError(f"`n_jobs` must be a nonzero integer or None, not {n_jobs!r}")
    if n_jobs > 0:
        return int(n_jobs)
    core_count = os.process_cpu_count() or 1
    return max(core_count + 1 + int(n_jobs), 1)


def map_in_threads[Item, Output](
    function: Callable[[Item], Output],
    items: Sequence[Item],
    *,
    n_jobs: int | None = None,
    progress: bool | None = None,
    label: str = "Screening",
) -> list[Output]:
    """Return `[function(item) for item in items]`, computed on `n_jobs` threads.

    The calling thread is one of them, so a small job does not wait for another to start. A failure
    cancels the remaining items. An interrupt is raised in preference to any error; otherwise, the
    error of the earliest failed item is raised. `progress` and `label` configure the `ProgressBar`.
    BLAS runs on one thread meanwhile.
    """
    outputs: list[Any] = [None] * len(items)
    failures: list[_Failure] = []
    failure_lists = (*get_failure_lists(), failures)
    pending_indices = iter(range(len(items)))
    lock = threading.Lock()

    def process_items() -> None:
        index = None
        try:
            with set_failure_lists(failure_lists):
                while not failures:
                    with lock:
                        index = next(pending_indices, None)
                    if index is None:
                        break
                    outputs[index] = function(items[index])
                    progress_bar.advance()
        except JobCancelledError as error:  # only a consequence of another failure
            failures.append(_Failure(len(items), error))
        except BaseException as error:
            failures.append(_Failure(index or 0, error))

    worker_count = min(resolve_thread_count(n_jobs), len(items)) - 1
    futures: list[Future[None]] = []
    with ProgressBar(label, len(items), progress) as progress_bar, limit_blas_threads():
        try:
            with suppress(RuntimeError):  # no thread can start, as during interpreter shutdown
                for _ in range(worker_count):
                    futures.append(_get_pool(os.getpid()).submit(process_items))
            process_items()
            for future in futures:
                if not future.cancel():
                    future.result()
        except BaseException as error:
            failures.append(_Failure(-1, error))
    if failures:
        interrupts = [failure for failure in failures if not isinstance(failure.error, Exception)]
        raise min(interrupts or failures, key=lambda failure: failure.priority).error
    return outputs
