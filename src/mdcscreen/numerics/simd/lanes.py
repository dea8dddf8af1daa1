"""A SIMD type of eight float64 lanes, so that code written for one column runs on eight at once.

Numba cannot vectorize a running sum or a sort along a column, but every column executes the same
instructions. These types vectorize across columns instead, and LLVM maps them to the processor's
vector width. In compiled code, lanes support `+ - * /`, `abs` and comparisons, with each other and
with scalars. Comparisons return masks, which support `& | ~`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from mdcscreen.numerics.simd import plain
from mdcscreen.numerics.simd.jit import intrinsic

type Lanes = Any
type _Emitter = Callable[..., Any]  # takes an LLVM builder and operands; returns an LLVM value

LANES = plain.LANES
FLOAT64_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
INT32 = ir.IntType(32)
_BOOL_VECTOR = ir.VectorType(ir.IntType(1), LANES)


class _VectorType(types.Type):
    """The Numba type of an LLVM vector."""


lanes_type = _VectorType("lanes")
mask_type = _VectorType("mask")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        llvm_type = FLOAT64_VECTOR if numba_type == lanes_type else _BOOL_VECTOR
        models.PrimitiveModel.__init__(self, manager, numba_type, llvm_type)


def emit_call(builder: Any, name: str, return_type: Any, *args: Any) -> Any:
    """Emit a call to the LLVM intrinsic `name`."""
    function_type = ir.FunctionType(return_type, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


def emit_broadcast(builder: Any, value: Any, lane_count: int = LANES) -> Any:
    """Emit a vector with `value` in each of `lane_count` lanes."""
    zeros = ir.VectorType(value.type, lane_count)(None)
    first_lane = builder.insert_element(zeros, value, INT32(0))
    return builder.shuffle_vector(first_lane, zeros, ir.VectorType(INT32, lane_count)(None))


def _emit_less(builder: Any, a: Any, b: Any) -> Any:
    is_integer = isinstance(a.type.element, ir.IntType)
    return (builder.icmp_signed if is_integer else builder.fcmp_ordered)("<", a, b)


def emit_minimum(builder: Any, a: Any, b: Any) -> Any:
    """Emit the lane-wise minimum, which is `b` where either operand is NaN."""
    return builder.select(_emit_less(builder, a, b), a, b)


def emit_maximum(builder: Any, a: Any, b: Any) -> Any:
    """Emit the lane-wise maximum, which is `b` where either operand is NaN."""
    return builder.select(_emit_less(builder, b, a), a, b)


def _make_generator(emit: _Emitter) -> Callable[..., Any]:
    """Make a Numba code generator that broadcasts scalar operands and then calls `emit`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = [
            arg
            if isinstance(arg_type, _VectorType)
            else emit_broadcast(builder, context.cast(builder, arg, arg_type, types.float64))
            for arg, arg_type in zip(args, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    return generate


def _make_instruction_emitter(name: str, *leading_args: str, **options: Any) -> _Emitter:
    return lambda builder, *args: getattr(builder, name)(*leading_args, *args, **options)


def _make_call_emitter(name: str, return_type: Any = FLOAT64_VECTOR) -> _Emitter:
    return lambda builder, *args: emit_call(builder, name, return_type, *args)


def _register_unary_operator(function: Any, vector_type: Any, emit: _Emitter) -> None:
    type_callable(function)(lambda _: lambda a: vector_type if a == vector_type else None)
    lower_builtin(function, _VectorType)(_make_generator(emit))


def _register_binary_operator(function: Any, return_type: Any, emit: _Emitter) -> None:
    def infer_type(a: Any, b: Any) -> Any:
        return return_type if isinstance(a, _VectorType) or isinstance(b, _VectorType) else None

    type_callable(function)(lambda _: infer_type)
    lower_builtin(function, _VectorType, _VectorType)(_make_generator(emit))
    lower_builtin(function, _VectorType, types.Number)(_make_generator(emit))
    lower_builtin(function, types.Number, _VectorType)(_make_generator(emit))


def _register_operators() -> None:
    for name, return_type, emit in [
        ("add", lanes_type, _make_instruction_emitter("fadd", flags=["contract"])),
        ("sub", lanes_type, _make_instruction_emitter("fsub", flags=["contract"])),
        ("mul", lanes_type, _make_instruction_emitter("fmul", flags=["contract"])),
        ("truediv", lanes_type, _make_instruction_emitter("fdiv")),
        ("and", mask_type, _make_instruction_emitter("and_")),
        ("or", mask_type, _make_instruction_emitter("or_")),
    ]:
        _register_binary_operator(getattr(operator, f"__{name}__"), return_type, emit)
        _register_binary_operator(getattr(operator, f"__i{name}__"), return_type, emit)
    for name, symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
        emit = _make_instruction_emitter("fcmp_ordered", symbol)
        _register_binary_operator(getattr(operator, name), mask_type, emit)
    emit = _make_instruction_emitter("fcmp_unordered", "!=")
    _register_binary_operator(operator.ne, mask_type, emit)
    _register_unary_operator(operator.neg, lanes_type, _make_instruction_emitter("fneg"))
    _register_unary_operator(operator.invert, mask_type, _make_instruction_emitter("not_"))
    _register_unary_operator(abs, lanes_type, _make_call_emitter("llvm.fabs.v8f64"))


_register_operators()


@intrinsic
def broadcast_scalar(_: Any, scalar: Any) -> Any:
    """Return `scalar` in every lane."""
    return lanes_type(scalar), _make_generator(lambda builder, vector: vector)


@intrinsic
def where(_: Any, condition: Any, a: Any, b: Any) -> Any:
    """Select `a` in the lanes where `condition` holds, and `b` in the others."""
    return lanes_type(condition, a, b), _make_generator(_make_instruction_emitter("select"))


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    """Return the lane-wise minimum, which is `b` where either operand is NaN."""
    return lanes_type(a, b), _make_generator(emit_minimum)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """Return the lane-wise maximum, which is `b` where either operand is NaN."""
    return lanes_type(a, b), _make_generator(emit_maximum)


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return `a * b + c`, fused if the processor supports it.

    In a sum of two products, this fixes which one is fused. The optimizer may choose either.
    """
    return lanes_type(a, b, c), _make_generator(_make_call_emitter("llvm.fmuladd.v8f64"))


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    """Return the lane-wise square root."""
    return lanes_type(a), _make_generator(_make_call_emitter("llvm.sqrt.v8f64"))


@intrinsic
def any_lane(_: Any, condition: Any) -> Any:
    """Return whether `condition` holds in at least one lane."""
    emit = _make_call_emitter("llvm.vector.reduce.or.v8i1", ir.IntType(1))
    return types.boolean(condition), _make_generator(emit)


def _make_reduction_generator(combine: _Emitter) -> Callable[..., Any]:
    """Make a code generator that reduces the lanes with `combine`, in a fixed butterfly order."""

    def emit(builder: Any, vector: Any) -> Any:
        for distance in 1, 2, 4:
            partners = ir.VectorType(INT32, LANES)([lane ^ distance for lane in range(LANES)])
            vector = combine(builder, vector, builder.shuffle_vector(vector, vector, partners))
        return builder.extract_element(vector, INT32(0))

    return _make_generator(emit)


@intrinsic
def reduce_sum(_: Any, a: Any) -> Any:
    """Return the sum of the lanes."""
    return types.float64(a), _make_reduction_generator(_make_instruction_emitter("fadd"))


@intrinsic
def reduce_min(_: Any, a: Any) -> Any:
    """Return the minimum of the lanes, none of which may be NaN."""
    return types.float64(a), _make_reduction_generator(emit_minimum)
