"""Cooperative cancellation of worker threads after Ctrl-C or an error in another thread.

Each parallel job has a list of failures. A thread belongs to a stack of nested jobs, and is
cancelled as soon as any of their lists is non-empty.
"""

import threading
from collections.abc import Iterator, Sized
from contextlib import contextmanager

_thread_state = threading.local()


class JobCancelledError(Exception):
    """Another thread of the same job has failed or been interrupted."""


def get_failure_lists() -> tuple[Sized, ...]:
    """Return the failure list of every job that the current thread belongs to."""
    return getattr(_thread_state, "failure_lists", ())


@contextmanager
def set_failure_lists(failure_lists: tuple[Sized, ...]) -> Iterator[None]:
    """Attach the current thread to the jobs that own `failure_lists`, within the context."""
    previous_lists = get_failure_lists()
    _thread_state.failure_lists = failure_lists
    try:
        yield
    finally:
        _thread_state.failure_lists = previous_lists


def raise_if_cancelled() -> None:
    """Raise `JobCancelledError` if a job of the current thread has failed. Long loops call this."""
    if any(get_failure_lists()):
        raise JobCancelledError
