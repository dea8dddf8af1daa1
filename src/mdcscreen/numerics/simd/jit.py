"""Decorators for compiled code. With NUMBA_DISABLE_JIT=1, everything runs as plain Python."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba.extending
import numpy as np
from numba.core.registry import CPUDispatcher

from mdcscreen.numerics.simd import plain
from mdcscreen.numerics.simd.cache import CodeCache

_numba: Any = numba
IS_JIT_ENABLED = not _numba.config.DISABLE_JIT
_COMMON_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    # Fused multiply-add only: the other fast-math flags remove NaN checks and reorder sums.
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
}
_INLINE_OPTIONS = {"no_cpython_wrapper": True, "forceinline": True, "_nrt": False}


class _InterruptibleDispatcher(CPUDispatcher):
    """Unwraps the `SystemError` that Numba raises for a Ctrl-C while it boxes a returned tuple."""

    def __call__(self, *args: Any) -> Any:
        try:
            return super().__call__(*args)
        except SystemError as error:
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__:
                cause = cause.__cause__
            raise cause from None


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on first use, to run without the GIL, and cache it on disk if possible."""
    if not IS_JIT_ENABLED:
        return np.errstate(all="ignore")(function)  # unused lanes hold arbitrary values
    dispatcher = _numba.njit(**_COMMON_OPTIONS)(function)
    dispatcher.__class__ = _InterruptibleDispatcher
    with suppress(RuntimeError, OSError, ValueError):  # no cache directory is writable
        dispatcher._cache = CodeCache(function)
    return cast(Function, dispatcher)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Inline `function` into its compiled callers, so that its values stay in registers.

    Reference counting is disabled, so it must not allocate or return an array. A call from Python
    runs the uncompiled function.
    """
    register = _numba.extending.register_jitable(**_INLINE_OPTIONS, **_COMMON_OPTIONS)
    return cast(Function, register(function))


def inlined_before_typing[Function: Callable[..., Any]](function: Function) -> Function:
    """Inline `function` into Numba's intermediate representation of its compiled callers.

    An `inlined` function is optimized once alone and again in each function up its call chain. This
    avoids that repetition, which shortens the first run if `function` expands to much machine code.
    """
    return cast(Function, _numba.njit(inline="always", **_COMMON_OPTIONS)(function))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Declare a Numba intrinsic, whose NumPy equivalent in `plain` has the same name.

    Callers omit the first parameter of `definition`, which receives Numba's typing context.
    """
    if not IS_JIT_ENABLED:
        return cast(Callable[..., Any], getattr(plain, definition.__name__))
    return cast(Callable[..., Any], _numba.extending.intrinsic(definition))
