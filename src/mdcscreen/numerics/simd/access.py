"""Vector loads and stores on arrays whose last axis is contiguous. Bounds are not checked.

`index` is an integer or a tuple of integers. Omitted trailing axes are indexed at 0, so
`load(tile, i)` is row i of an n-by-8 tile, and `load(scores, j)` is `scores[j:j + 8]`.

In an intrinsic, the parameters hold Numba types, and `args` in `generate` holds the LLVM values.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import overload

from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.buffers import CACHE_LINE_BYTES, allocate_pooled_array
from mdcscreen.numerics.simd.jit import intrinsic
from mdcscreen.numerics.simd.lanes import FLOAT64_VECTOR, INT32, LANES, emit_call, lanes_type


def emit_address(context: Any, builder: Any, numba_types: Any, array: Any, index: Any) -> Any:
    """Emit a pointer to `array[index]`. `numba_types` holds the types of `array` and `index`."""
    array_type, index_type = numba_types
    if isinstance(index_type, types.BaseTuple):
        typed_indices = list(zip(cgutils.unpack_tuple(builder, index), numba_types[1], strict=True))
    else:
        typed_indices = [(index, index_type)]
    indices = [context.cast(builder, *typed_index, types.intp) for typed_index in typed_indices]
    indices += [cgutils.intp_t(0)] * (array_type.ndim - len(indices))
    view = context.make_array(array_type)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, array_type, view, indices)


def _emit_vector_address(
    context: Any, builder: Any, numba_types: Any, array: Any, index: Any
) -> Any:
    vector_type = ir.VectorType(context.get_data_type(numba_types[0].dtype), LANES)
    address = emit_address(context, builder, numba_types, array, index)
    return builder.bitcast(address, vector_type.as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Load eight consecutive floats or integers as float64."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _emit_vector_address(context, builder, (array, index), *args)
        vector = builder.load(address, align=1)
        if array.dtype in types.integer_domain:
            convert = builder.sitofp if array.dtype.signed else builder.uitofp
            return convert(vector, FLOAT64_VECTOR)
        return builder.fpext(vector, FLOAT64_VECTOR)

    return lanes_type(array, index), generate


@intrinsic
def load_strided(_: Any, matrix: Any, row: Any, first_column: Any) -> Any:
    """Load eight columns of `matrix[row]` in any layout. The last column repeats past the end."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        view = context.make_array(matrix)(context, builder, args[0])
        last_column = builder.sub(builder.extract_value(view.shape, 1), cgutils.intp_t(1))
        vector = FLOAT64_VECTOR(None)
        for lane in range(LANES):
            column = builder.add(args[2], cgutils.intp_t(lane))
            is_in_bounds = builder.icmp_signed("<", column, last_column)
            column = builder.select(is_in_bounds, column, last_column)
            address = cgutils.get_item_pointer(context, builder, matrix, view, [args[1], column])
            value = builder.load(address, align=1)
            value = context.cast(builder, value, matrix.dtype, types.float64)
            vector = builder.insert_element(vector, value, INT32(lane))
        return vector

    return lanes_type(matrix, types.intp, types.intp), generate


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Store eight consecutive float64 values or signed integers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _emit_vector_address(context, builder, (array, index), *args[:2])
        vector = args[2]
        if isinstance(array.dtype, types.Integer):
            vector_type = ir.VectorType(context.get_data_type(array.dtype), LANES)
            vector = builder.fptosi(vector, vector_type)
        builder.store(vector, address, align=1)

    return types.void(array, index, lanes_type), generate


@intrinsic
def gather(_: Any, source: Any, row_indices: Any, index: Any) -> Any:
    """Load `source[row]` for the eight int32 rows at `row_indices[index]`.

    `source` is a contiguous float64 vector, or an n-by-8 tile of which each lane reads its column.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first_address = emit_address(context, builder, (row_indices, index), *args[1:])
        data = context.make_array(source)(context, builder, args[0]).data
        vector = FLOAT64_VECTOR(None)
        for lane in range(LANES):
            # Atomic only so that LLVM keeps eight scalar loads, which beat a gather instruction.
            row = builder.load_atomic(builder.gep(first_address, [INT32(lane)]), "monotonic", 4)
            offset = builder.zext(row, cgutils.intp_t)
            if source.ndim == 2:
                offset = builder.add(builder.mul(offset, offset.type(LANES)), offset.type(lane))
            value = builder.load(builder.gep(data, [offset]))
            vector = builder.insert_element(vector, value, INT32(lane))
        return vector

    if source.layout != "C" or source.dtype != types.float64 or row_indices.dtype != types.int32:
        return None
    return lanes_type(source, row_indices, index), generate


def allocate_tiles(tile_count: int, row_count: int) -> Floats:
    """Allocate an uninitialized [tile, row, lane] array in which each row is one cache line.

    Only calls from Python use the buffer pool, so allocate whole blocks outside compiled code.
    """
    return allocate_pooled_array((tile_count, row_count, LANES), np.float64)


@overload(allocate_tiles)
def _overload_allocate_tiles(tile_count, row_count):  # type: ignore[no-untyped-def]
    def allocate(tile_count, row_count):  # type: ignore[no-untyped-def]
        size = tile_count * row_count * LANES
        unaligned = np.empty(size + LANES)
        offset = -np.intp(unaligned.ctypes.data) % CACHE_LINE_BYTES // 8
        return unaligned[offset : offset + size].reshape((tile_count, row_count, LANES))

    return allocate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Prefetch `array[index]` into the cache. An out-of-bounds `index` is safe."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = emit_address(context, builder, (array, index), *args)
        pointer = builder.bitcast(address, cgutils.voidptr_t)
        # The operands mean: for reading, with moderate locality, into the data cache.
        emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, INT32(0), INT32(2), INT32(1))

    return types.void(array, index), generate
