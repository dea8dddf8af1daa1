"""Sort keys: a value's leading bits and its row index in one word, so that one sort moves both.

The row index takes the low `row_bits` bits. Short keys have 32 bits. Long keys have 64, and are
built as integers but compared as float64, which is faster on most processors. They are all positive
normal numbers, so the two orders agree even if the processor flushes subnormals to zero.
"""

from typing import Any

from llvmlite import ir
from numba import types

from mdcscreen.numerics.simd.access import emit_address
from mdcscreen.numerics.simd.jit import intrinsic
from mdcscreen.numerics.simd.lanes import (
    FLOAT64_VECTOR,
    INT32,
    LANES,
    emit_broadcast,
    emit_call,
    emit_minimum,
    lanes_type,
    mask_type,
)
from mdcscreen.numerics.simd.plain import EXPONENT_MASK, LONG_KEY_OFFSET, SHORT_KEY_RANGE

_INT64_VECTOR = ir.VectorType(ir.IntType(64), LANES)
_INT32_VECTOR = ir.VectorType(INT32, LANES)
_FLOAT32_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_SHORT_KEYS = ir.VectorType(INT32, 2 * LANES)


@intrinsic
def store_short_keys(_: Any, keys: Any, row: Any, first: Any, second: Any, row_bits: Any) -> Any:
    """Write `keys[row]` for two tiles' values `first` and `second`, within ±`SHORT_KEY_RANGE`.

    A key is a small float: the sign of x, then four exponent bits and the leading mantissa bits of
    |x| + 2. Its resolution is finest near 0, and its range allows long tails. NaN sorts last.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        halves = [builder.fptrunc(arg, _FLOAT32_VECTOR) for arg in args[2:4]]
        x = builder.shuffle_vector(*halves, _SHORT_KEYS(list(range(2 * LANES))))
        x = emit_minimum(builder, x, x.type(SHORT_KEY_RANGE))
        magnitude = builder.fadd(emit_call(builder, "llvm.fabs.v16f32", x.type, x), x.type(2.0))
        magnitude = builder.shl(builder.bitcast(magnitude, _SHORT_KEYS), _SHORT_KEYS(4))
        sign_mask = builder.ashr(builder.bitcast(x, _SHORT_KEYS), _SHORT_KEYS(31))
        key = builder.sub(builder.xor(magnitude, sign_mask), sign_mask)
        row_index = emit_broadcast(builder, builder.trunc(args[1], INT32), 2 * LANES)
        shift = emit_broadcast(builder, builder.trunc(args[4], INT32), 2 * LANES)
        key = builder.or_(builder.and_(key, builder.shl(_SHORT_KEYS(-1), shift)), row_index)
        address = emit_address(context, builder, (keys, types.int64), *args[:2])
        builder.store(key, builder.bitcast(address, _SHORT_KEYS.as_pointer()), 4)

    return types.void(keys, types.int64, lanes_type, lanes_type, types.int64), generate


def _emit_ordinal(builder: Any, value: Any) -> Any:
    """Emit unsigned integers that are in the same order as the floats `value`."""
    bits = builder.bitcast(value, _INT64_VECTOR)
    sign_mask = builder.ashr(bits, _INT64_VECTOR(63))
    return builder.xor(bits, builder.or_(sign_mask, _INT64_VECTOR(2**63)))


def _emit_long_key(builder: Any, leading_bits: Any, row: Any, row_bits: Any) -> Any:
    key = builder.or_(builder.shl(leading_bits, row_bits), row)
    return builder.bitcast(builder.add(key, _INT64_VECTOR(LONG_KEY_OFFSET)), FLOAT64_VECTOR)


def _emit_low_bits(builder: Any, vector: Any, bit_count: Any) -> Any:
    low_mask = builder.not_(builder.shl(bit_count.type(-1), bit_count))
    return builder.and_(builder.bitcast(vector, bit_count.type), low_mask)


@intrinsic
def make_coarse_key(_: Any, value: Any, row: Any, row_bits: Any) -> Any:
    """Make long keys that order by all but the low `row_bits + 2` bits of `value`, then by row."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row_index = emit_broadcast(builder, args[1])
        shift = emit_broadcast(builder, args[2])
        dropped_count = builder.add(shift, _INT64_VECTOR(2))
        leading_bits = builder.lshr(_emit_ordinal(builder, args[0]), dropped_count)
        return _emit_long_key(builder, leading_bits, row_index, shift)

    return lanes_type(lanes_type, types.int64, types.int64), generate


@intrinsic
def make_fine_key(_: Any, group: Any, value: Any, coarse_key: Any, row_bits: Any) -> Any:
    """Make long keys that order by `group`, the bits of `value` not in `coarse_key`, and row."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shift = emit_broadcast(builder, args[3])
        dropped_count = builder.add(shift, _INT64_VECTOR(2))
        dropped_bits = _emit_low_bits(builder, _emit_ordinal(builder, args[1]), dropped_count)
        group_bits = builder.shl(builder.fptosi(args[0], _INT64_VECTOR), dropped_count)
        row_index = _emit_low_bits(builder, args[2], shift)
        return _emit_long_key(builder, builder.or_(group_bits, dropped_bits), row_index, shift)

    return lanes_type(lanes_type, lanes_type, lanes_type, types.int64), generate


@intrinsic
def has_same_leading_bits(_: Any, key: Any, other_key: Any, row_bits: Any) -> Any:
    """Return the mask of the lanes in which two long keys differ at most in their row index."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shift = emit_broadcast(builder, args[2])
        a, b = (builder.lshr(builder.bitcast(arg, _INT64_VECTOR), shift) for arg in args[:2])
        return builder.icmp_unsigned("==", a, b)

    return mask_type(lanes_type, lanes_type, types.int64), generate


@intrinsic
def store_row_indices(
    _: Any, row_indices: Any, rank: Any, keys: Any, first_lane: Any, row_bits: Any
) -> Any:
    """Write to `row_indices[rank]` the row indices of eight keys from `keys[rank, first_lane]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        index_type = types.UniTuple(types.intp, 2)
        index = context.make_tuple(builder, index_type, [args[1], args[3]])
        key_vector_type = ir.VectorType(ir.IntType(keys.dtype.bitwidth), LANES)
        source = emit_address(context, builder, (keys, index_type), args[2], index)
        key_vector = builder.load(builder.bitcast(source, key_vector_type.as_pointer()), align=4)
        bit_count = builder.trunc(emit_broadcast(builder, args[4]), _INT32_VECTOR)
        rows = _emit_low_bits(builder, builder.trunc(key_vector, _INT32_VECTOR), bit_count)
        target = emit_address(context, builder, (row_indices, types.intp), *args[:2])
        builder.store(rows, builder.bitcast(target, _INT32_VECTOR.as_pointer()), 4)

    return types.void(row_indices, types.intp, keys, types.intp, types.int64), generate


@intrinsic
def round_down_to_power_of_two(_: Any, value: Any) -> Any:
    """Round positive normal numbers down to a power of two."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], _INT64_VECTOR)
        return builder.bitcast(builder.and_(bits, _INT64_VECTOR(EXPONENT_MASK)), FLOAT64_VECTOR)

    return lanes_type(lanes_type), generate
