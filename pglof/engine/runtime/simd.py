"""The few processor instructions that the kernels need by name, as Numba intrinsics.

Numba's own vectoriser cannot turn a comparison into a bit mask or keep a sorted list in
registers. These intrinsics build portable LLVM vectors, which compile to whatever the processor
has. tests/support/plain_simd.py states what each one does as a plain loop.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from pglof.engine.runtime.kernels import instruction, step

LEAF = 32  # The most points in a leaf of the k-d tree. `scan_leaf` always reads this many.
LANES = 16  # The entries of a sorted list that `sift` keeps in registers.

_F64, _F32, _I32, _I64 = ir.DoubleType(), ir.FloatType(), ir.IntType(32), ir.IntType(64)


def _data(context: Any, builder: Any, signature: Any, arguments: Any, place: int) -> Any:
    return context.make_array(signature.args[place])(context, builder, arguments[place]).data


def _vector_at(builder: Any, data: Any, offset: Any, element: Any, width: int) -> Any:
    return builder.bitcast(builder.gep(data, [offset]), ir.VectorType(element, width).as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    order = ir.Constant(ir.VectorType(_I32, len(lanes)), lanes)
    return builder.shuffle_vector(first, second, order)


def _splat(builder: Any, value: Any, width: int) -> Any:
    blank = ir.Constant(ir.VectorType(value.type, width), None)
    return _shuffle(builder, builder.insert_element(blank, value, _I32(0)), blank, [0] * width)


def _bits(builder: Any, comparison: Any) -> Any:
    return builder.zext(builder.bitcast(comparison, ir.IntType(comparison.type.count)), _I64)


@step
def lowest_bit(mask: int) -> int:
    """The position of the lowest bit that is set. LLVM turns this loop into one instruction."""
    position = 64
    while mask:
        mask <<= 1
        position -= 1
    return position


@instruction
def prefetch(typing: Any, array: Any, place: Any) -> Any:
    """Start loading array[place] into the cache."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        item = builder.gep(_data(context, builder, signature, arguments, 0), [arguments[1]])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, in_every_cache, as_data = _I32(0), _I32(3), _I32(1)
        pointer = builder.bitcast(item, cgutils.voidptr_t)
        builder.call(function, [pointer, for_reading, in_every_cache, as_data])
        return context.get_dummy_value()

    return types.none(array, types.int64), emit


@instruction
def scan_leaf(
    typing: Any, columns: Any, first: Any, query: Any, limit: Any, squares: Any, ids: Any
) -> Any:
    """Measure the squared distances from `query` to the LEAF points that start at `first`.

    The distances go into `squares`, and the points' positions into `ids`. Returns two bit masks:
    the points within `limit`, and the points at distance zero.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table = context.make_array(signature.args[0])(context, builder, arguments[0])
        dimensions, stride = cgutils.unpack_tuple(builder, table.shape)
        point, out, out_ids = (_data(context, builder, signature, arguments, i) for i in (2, 4, 5))
        zero = ir.Constant(ir.VectorType(_F64, LEAF), None)
        total = cgutils.alloca_once_value(builder, zero)
        with cgutils.for_range(builder, dimensions) as loop:
            offset = builder.add(builder.mul(loop.index, stride), arguments[1])
            values = builder.load(_vector_at(builder, table.data, offset, _F64, LEAF), align=8)
            centre = _splat(builder, builder.load(builder.gep(point, [loop.index])), LEAF)
            gap = builder.fsub(values, centre)
            builder.store(builder.fadd(builder.load(total), builder.fmul(gap, gap)), total)
        result = builder.load(total)
        builder.store(result, _vector_at(builder, out, _I64(0), _F64, LEAF), align=8)
        positions = builder.add(
            _splat(builder, builder.trunc(arguments[1], _I32), LEAF),
            ir.Constant(ir.VectorType(_I32, LEAF), list(range(LEAF))),
        )
        builder.store(positions, _vector_at(builder, out_ids, _I64(0), _I32, LEAF), align=4)
        near = builder.fcmp_ordered("<=", result, _splat(builder, arguments[3], LEAF))
        same = builder.fcmp_ordered("==", result, zero)
        masks = [_bits(builder, near), _bits(builder, same)]
        return context.make_tuple(builder, signature.return_type, masks)

    pair = types.UniTuple(types.int64, 2)
    return pair(columns, types.int64, query, types.float64, squares, ids), emit


@instruction
def sift(typing: Any, best: Any, best_ids: Any, at: Any, squares: Any, ids: Any, mask: Any) -> Any:
    """Insert each masked candidate into the sorted best[at : at + LANES], without branching.

    A candidate goes after any equal entries. The entry that drops off the end replaces the
    candidate in `squares` and `ids`, ready for the next LANES of the list. The mask must not be
    zero.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = [_data(context, builder, signature, arguments, i) for i in (0, 1, 3, 4)]
        homes = [
            _vector_at(builder, data[0], arguments[2], _F64, LANES),
            _vector_at(builder, data[1], arguments[2], _I32, LANES),
        ]
        held = [cgutils.alloca_once_value(builder, builder.load(home, align=4)) for home in homes]
        left = cgutils.alloca_once_value(builder, arguments[5])
        body, done = builder.append_basic_block(), builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)

        bits = builder.load(left)
        lane = builder.cttz(bits, cgutils.true_bit)
        places = [builder.gep(data[2], [lane]), builder.gep(data[3], [lane])]
        offered = [builder.load(place) for place in places]
        old = [builder.load(vector) for vector in held]
        new = [_splat(builder, value, LANES) for value in offered]
        shifted = [
            _shuffle(builder, a, b, [LANES, *range(LANES - 1)])
            for a, b in zip(old, new, strict=True)
        ]
        after = builder.fcmp_ordered("<", new[0], shifted[0])
        moves = builder.fcmp_ordered("<", new[0], old[0])
        # Each lane becomes min(max(candidate, previous lane), this lane). That form has the
        # shortest chain of dependent instructions from one insert to the next.
        incoming = builder.select(after, shifted[0], new[0])
        smaller = builder.fcmp_ordered("<", incoming, old[0])
        builder.store(builder.select(smaller, incoming, old[0]), held[0])
        builder.store(
            builder.select(moves, builder.select(after, shifted[1], new[1]), old[1]), held[1]
        )
        last = [builder.extract_element(vector, _I32(LANES - 1)) for vector in old]
        evicts = builder.fcmp_ordered("<", offered[0], last[0])
        for place, dropped, value in zip(places, last, offered, strict=True):
            builder.store(builder.select(evicts, dropped, value), place)

        bits = builder.and_(bits, builder.sub(bits, _I64(1)))
        builder.store(bits, left)
        builder.cbranch(builder.icmp_signed("!=", bits, _I64(0)), body, done)
        builder.position_at_end(done)
        for vector, home in zip(held, homes, strict=True):
            builder.store(builder.load(vector), home, align=4)
        return context.get_dummy_value()

    return types.none(best, best_ids, types.int64, squares, ids, types.int64), emit


@instruction
def at_most(typing: Any, values: Any, first: Any, limit: Any) -> Any:
    """A bit mask of which of the 64 float32 values from `first` on are at most `limit`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = _data(context, builder, signature, arguments, 0)
        vector = builder.load(_vector_at(builder, data, arguments[1], _F32, 64), align=4)
        low = builder.fcmp_ordered("<=", vector, _splat(builder, arguments[2], 64))
        return builder.bitcast(low, _I64)

    return types.int64(values, types.int64, types.float32), emit
