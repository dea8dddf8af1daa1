"""Limiting BLAS to one thread while the package's own threads run.

Otherwise each of t threads would start t more. The limit also applies to a single thread, so that
`n_jobs` cannot change how a product is rounded.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

# The limit is global, so nested and concurrent maps share it, and the last one restores it.
_lock = threading.Lock()
_limits = ExitStack()
_user_count = 0


@cache
def _find_libraries(is_scipy_loaded: bool) -> ThreadpoolController:
    """Search the loaded libraries, which takes a millisecond. SciPy has a BLAS of its own."""
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread in the whole process, until every such context has exited."""
    global _user_count
    with _lock:
        if not _user_count:
            libraries = _find_libraries("scipy.linalg" in sys.modules)
            _limits.enter_context(libraries.limit(limits=1))
        _user_count += 1
    try:
        yield
    finally:
        with _lock:
            _user_count -= 1
            if not _user_count:
                _limits.close()
