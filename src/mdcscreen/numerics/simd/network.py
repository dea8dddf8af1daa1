"""A sorting network for all columns of a key tile at once: 8 of float64, or 16 of int32.

It is Batcher's bitonic sort, arranged so that eight or sixteen rows stay in registers for up to
four stages. Every comparator puts the smaller key in the lower row, so the length need not be a
power of two: rows past the end would hold the largest key and never move.
"""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types

from mdcscreen.numerics.arrays import Array
from mdcscreen.numerics.simd import plain
from mdcscreen.numerics.simd.jit import IS_JIT_ENABLED, inlined_before_typing, intrinsic
from mdcscreen.numerics.simd.lanes import emit_maximum, emit_minimum

GROUP_SIZE = 16  # consecutive rows that are sorted in registers
# Rows that are far apart are processed eight at a time, to fit address registers and a cache set.
_STRIDED_GROUP_SIZE = 8
_ROW_BITS = 512  # the size of one row of keys

type _Comparator = tuple[int, int]


def _generate_odd_even_merge(rows: range) -> Iterator[_Comparator]:
    if len(rows) == 2:
        yield rows[0], rows[1]
    else:
        yield from _generate_odd_even_merge(rows[::2])
        yield from _generate_odd_even_merge(rows[1::2])
        yield from zip(rows[1:-1:2], rows[2::2], strict=True)


def _generate_odd_even_sort(rows: range) -> Iterator[_Comparator]:
    if len(rows) > 1:
        yield from _generate_odd_even_sort(rows[: len(rows) // 2])
        yield from _generate_odd_even_sort(rows[len(rows) // 2 :])
        yield from _generate_odd_even_merge(rows)


def _generate_bitonic_stages(stage_count: int, rows: range) -> Iterator[_Comparator]:
    """Yield the last `stage_count` stages of a bitonic merge, depth first to keep few rows live."""
    if len(rows) > 1:
        half = len(rows) // 2
        if half < 2**stage_count:
            yield from zip(rows[:half], rows[half:], strict=True)
        yield from _generate_bitonic_stages(stage_count, rows[:half])
        yield from _generate_bitonic_stages(stage_count, rows[half:])


def _emit_comparators(builder: Any, comparators: list[_Comparator], addresses: list[Any]) -> None:
    """Emit `comparators`, loading each row at its first use and storing it at its last."""
    registers = dict[int, Any]()
    last_use = {row: comparator for comparator in comparators for row in comparator}
    for comparator in comparators:
        a, b = (registers.get(row) or builder.load(addresses[row], align=8) for row in comparator)
        registers[comparator[0]] = emit_minimum(builder, a, b)
        registers[comparator[1]] = emit_maximum(builder, b, a)
        for row in comparator:
            if last_use[row] is comparator:
                builder.store(registers[row], addresses[row], align=8)


def _compile_network(network: Iterator[_Comparator], clamp_rows: bool = False) -> Any:
    """Compile `network` into an intrinsic `(keys, first_start, second_start, stride, last_row)`.

    The network's first half maps to rows of `keys` that are `stride` apart from `first_start`, and
    its second half likewise from `second_start`. With `clamp_rows`, rows beyond `last_row` map to
    `last_row`.
    """
    comparators = list(network)
    half_size = (max(map(max, comparators)) + 1) // 2
    if not IS_JIT_ENABLED:
        return partial(plain.apply_comparators, comparators, half_size, clamp_rows)

    @intrinsic
    def apply_comparators(
        _: Any, keys: Any, first_start: Any, second_start: Any, stride: Any, last_row: Any
    ) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            array, *starts, step, limit = args
            data = context.make_array(keys)(context, builder, array).data
            # Sixteen whole rows only fit the registers of AVX-512. Others process half a row.
            part_count = 1 if "+avx512f" in context.codegen().magic_tuple()[2] else 2
            keys_per_part = _ROW_BITS // part_count // keys.dtype.bitwidth
            part_type = ir.VectorType(context.get_data_type(keys.dtype), keys_per_part)
            base = builder.bitcast(data, ir.ArrayType(part_type, part_count).as_pointer())
            rows = []
            for start, offset in product(starts, range(half_size)):
                row = builder.add(start, builder.mul(step, step.type(offset)))
                if clamp_rows:
                    row = builder.select(builder.icmp_signed("<", row, limit), row, limit)
                rows.append(row)
            for part in range(part_count):
                addresses = [builder.gep(base, [row, row.type(part)]) for row in rows]
                _emit_comparators(builder, comparators, addresses)

        return types.void(keys, types.intp, types.intp, types.intp, types.intp), generate

    return apply_comparators


_GROUP = range(GROUP_SIZE)
_STRIDED_GROUP = range(_STRIDED_GROUP_SIZE)
_sort_group = _compile_network(_generate_odd_even_sort(_GROUP))
_merge_strided = _compile_network(_generate_odd_even_merge(_STRIDED_GROUP), clamp_rows=True)
_run_strided_stages = _compile_network(_generate_bitonic_stages(3, _STRIDED_GROUP), clamp_rows=True)
_run_four_stages = _compile_network(_generate_bitonic_stages(4, _GROUP))
_run_three_stages = _compile_network(_generate_bitonic_stages(3, _GROUP))
_run_two_stages = _compile_network(_generate_bitonic_stages(2, _GROUP))


@inlined_before_typing
def sort_key_tile(keys: Array) -> None:
    """Sort each column of `keys`: 16k + 1 rows, the last holding the largest key, and no NaN."""
    last_row = len(keys) - 1
    for stop in range(GROUP_SIZE, last_row + 1, GROUP_SIZE):
        _sort_group(keys, stop - GROUP_SIZE, stop - GROUP_SIZE // 2, 1, last_row)
        # Merge each pair of sorted halves as soon as it is complete, while it is in the cache.
        half = GROUP_SIZE
        while half < last_row and (stop == last_row or stop & (2 * half - 1) == 0):
            start = (stop - 1) & -(2 * half)
            if start + half < stop:
                _merge_halves(keys, start, half, stop, last_row)
            half *= 2


@inlined_before_typing
def _merge_halves(keys: Array, start: int, half: int, stop: int, last_row: int) -> None:
    """Merge the sorted ranges `keys[start:start + half]` and `keys[start + half:stop]`."""
    stride = 2 * half // _STRIDED_GROUP_SIZE
    for offset in range(min(stride, stop - start - half)):
        _merge_strided(keys, start + stride - 1 - offset, start + half + offset, stride, last_row)
    while stride > GROUP_SIZE:
        length = stride
        stride //= _STRIDED_GROUP_SIZE
        for first_row in range(start, stop, length):
            for row in range(first_row, first_row + stride):
                _run_strided_stages(keys, row, row + length // 2, stride, last_row)
    for row in range(start, stop, GROUP_SIZE):
        if stride == 16:
            _run_four_stages(keys, row, row + GROUP_SIZE // 2, 1, last_row)
        elif stride == 8:
            _run_three_stages(keys, row, row + GROUP_SIZE // 2, 1, last_row)
        else:
            _run_two_stages(keys, row, row + GROUP_SIZE // 2, 1, last_row)
