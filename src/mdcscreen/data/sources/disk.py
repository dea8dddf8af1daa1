"""The base of all sources on disk: errors that name the file, size checks and small pickles."""

import os
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from mdcscreen.data.sources.base import Source
from mdcscreen.errors import InputError

SPAN_BYTES = 2**24  # The allocator reuses buffers of this size, and maps larger ones anew.
_TILE_WIDTH = 8  # The kernels process this many columns at once.
_DEFAULT_MEMORY_BYTES = 2**36  # assumed where the operating system does not report its memory
_BYTES_PER_ROW_OR_COLUMN = 32  # a lower bound on a screen's vectors: four float64 values
_MAX_CAUSE_LENGTH = 200  # characters of a library's error message that are quoted


class FileError(InputError):
    """An `InputError` whose message already names the file."""


@contextmanager
def wrap_file_errors(path: object) -> Iterator[None]:
    """Convert any failure to read into a one-line `FileError` that names `path`."""
    try:
        yield
    except FileError, ImportError:
        raise
    except InputError as error:
        raise FileError(f"{path}: {error}") from None
    except MemoryError:
        raise FileError(f"{path}: the data does not fit in memory") from None
    except Exception as error:  # Each library has its own exception types for a damaged file.
        if isinstance(error, OSError) and error.filename:
            raise FileError(f"{error.filename}: {error.strerror}") from None
        cause = " ".join(str(error).split())[:_MAX_CAUSE_LENGTH] or type(error).__name__
        is_unsupported = isinstance(error, NotImplementedError)
        problem = "uses an unsupported feature" if is_unsupported else "is damaged or truncated"
        raise FileError(f"{path}: the file {problem} ({cause})") from error


@cache
def get_memory_size() -> int:
    """Return the memory of this machine or container in bytes."""
    size = _DEFAULT_MEMORY_BYTES
    with suppress(AttributeError, ValueError):
        size = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError):
        size = min(size, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return size


def check_memory(byte_count: float, operation: str, advice: str = "is the file damaged?") -> None:
    """Raise an error if `operation` needs more memory than exists, before it causes swapping."""
    if byte_count > get_memory_size():
        raise InputError(
            f"{operation} would take {byte_count / 1e9:,.0f} GB of memory, and there are "
            f"{get_memory_size() / 1e9:,.0f} GB; {advice}"
        )


def check_array_header(shape: tuple[int, ...], dtype: Any) -> None:
    """Check that a header declares a real matrix whose single columns and scores fit in memory."""
    if len(shape) != 2:
        raise InputError(f"the array has shape {shape}; it must have rows and columns")
    if dtype.kind not in "biuf":
        raise InputError(f"the array has dtype {dtype}; save it as real numbers")
    if 0 in shape:
        raise InputError(f"the array is empty, with shape {shape}")
    operation = f"screening {shape[0]:,} rows by {shape[1]:,} columns"
    check_memory(_BYTES_PER_ROW_OR_COLUMN * sum(shape), operation)


def compute_span_width(column_bytes: int) -> int:
    """Return the number of columns, in whole tiles, that take about `SPAN_BYTES`."""
    return max(SPAN_BYTES // column_bytes // _TILE_WIDTH, 1) * _TILE_WIDTH


class DiskSource(Source):
    """A source that is pickled without its data, and reopened by the receiving process."""

    is_io_bound = True

    def __init__(self, path: object) -> None:
        self.path = path
        self._source_id = os.urandom(16)

    @abstractmethod
    def read_span(self, start: int, stop: int) -> Any:
        """Implement `read`, which adds the file's name to any error."""

    @abstractmethod
    def get_constructor(self) -> tuple[Callable[..., Source], tuple[Any, ...]]:
        """Return a function that reopens this source, and its small picklable arguments."""

    def read(self, start: int, stop: int) -> Any:
        with wrap_file_errors(self.path):
            return self.read_span(start, stop)

    def __reduce__(self) -> tuple[Any, ...]:
        reference = _SourceReference(self._source_id, self.path, *self.get_constructor())
        return _reopen_source, (reference,)


@dataclass(frozen=True)
class _SourceReference:
    """The pickled form of a `DiskSource`. It is hashed by `source_id` alone."""

    source_id: bytes
    path: object = field(compare=False)
    constructor: Callable[..., Source] = field(compare=False)
    arguments: tuple[Any, ...] = field(compare=False)


@lru_cache(maxsize=2)  # A worker receives the same source with every task, and opens it once.
def _reopen_source(reference: _SourceReference) -> Source:
    with wrap_file_errors(reference.path):
        return reference.constructor(*reference.arguments)
