"""Arithmetic on sixteen float32 values packed into eight lanes, for low-precision work.

They are loaded and stored through a float64 view of their array.
"""

from typing import Any

from llvmlite import ir
from numba import types

from mdcscreen.numerics.simd.jit import intrinsic
from mdcscreen.numerics.simd.lanes import FLOAT64_VECTOR, LANES, emit_broadcast, lanes_type

_FLOAT32_VECTOR = ir.VectorType(ir.FloatType(), 2 * LANES)


def _make_generator(instruction: str) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = [builder.bitcast(arg, _FLOAT32_VECTOR) for arg in args]
        vector = getattr(builder, instruction)(*operands, flags=["contract"])
        return builder.bitcast(vector, FLOAT64_VECTOR)

    return generate


@intrinsic
def broadcast_float32(_: Any, scalar: Any) -> Any:
    """Return `scalar` in all sixteen elements."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = context.cast(builder, args[0], scalar, types.float32)
        return builder.bitcast(emit_broadcast(builder, value, 2 * LANES), FLOAT64_VECTOR)

    return lanes_type(scalar), generate


@intrinsic
def add_float32(_: Any, a: Any, b: Any) -> Any:
    """Add element-wise."""
    return lanes_type(lanes_type, lanes_type), _make_generator("fadd")


@intrinsic
def multiply_float32(_: Any, a: Any, b: Any) -> Any:
    """Multiply element-wise."""
    return lanes_type(lanes_type, lanes_type), _make_generator("fmul")
