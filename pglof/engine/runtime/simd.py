"""The few processor instructions that the kernels need by name, as Numba intrinsics.

Numba's own vectoriser cannot turn a comparison into a bit mask, or keep a sorted list or a block of
sums in registers. These intrinsics build portable LLVM vectors, which compile to whatever the
processor has. tests/support/plain_simd.py states what each one does as a plain loop.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from pglof.engine.runtime.kernels import instruction, step

LEAF = 32  # The most points in a leaf of the k-d tree. `scan_leaf` always reads this many.
LANES = 16  # The entries of a sorted list that `sift` keeps in registers.
# `multiply` compares ROWS points with a strip of STRIP points, and takes these terms for each.
ROWS, STRIP = 8, 32
SCALE, NORM, CEILING = range(3)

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
def multiply(
    typing: Any,
    left: Any,
    left_terms: Any,
    first: Any,
    right: Any,
    right_terms: Any,
    squares: Any,
    hits: Any,
) -> Any:
    """The squared distances from ROWS points of one strip, from `first` on, to those of another.

    A strip has a row for each two axes, and a column for each of its STRIP points. An entry is two
    16-bit integers. Its terms have the rows SCALE, NORM and CEILING.

    `squares` gets a row for each of the left points, and `hits` a bit mask of those in that row
    that are under either point's ceiling. Returns a bit mask of the rows that have any.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = [_data(context, builder, signature, arguments, i) for i in (0, 1, 3, 4, 5, 6)]
        ours, our_terms = (builder.gep(each, [arguments[2]]) for each in data[:2])
        strip = context.make_array(signature.args[0])(context, builder, arguments[0])
        length = cgutils.unpack_tuple(builder, strip.shape)[0]
        # The sums must fit in registers, and only AVX-512 has room for all the rows at once.
        together = ROWS if "+avx512bw" in context.codegen().magic_tuple()[2] else 2
        sums = []
        for row in range(0, ROWS, together):
            sums += _dot_products(
                builder, builder.gep(ours, [_I64(row)]), together, data[2], length
            )

        scales, norms, ceilings = (
            builder.load(_vector_at(builder, data[3], _I64(term * STRIP), _F32, STRIP), align=4)
            for term in (SCALE, NORM, CEILING)
        )
        rows = _I64(0)
        for row, products in enumerate(sums):
            scale, norm, ceiling = (
                _splat(builder, builder.load(builder.gep(our_terms, [_I64(at + row)])), STRIP)
                for at in (SCALE * STRIP, NORM * STRIP, CEILING * STRIP)
            )
            both = builder.fmul(builder.fadd(scale, scale), scales)
            twice = builder.fmul(both, builder.sitofp(products, scales.type))
            result = builder.fsub(builder.fadd(norm, norms), twice)
            builder.store(result, _vector_at(builder, data[4], _I64(row * STRIP), _F32, STRIP), 4)
            higher = builder.select(builder.fcmp_ordered(">", ceiling, ceilings), ceiling, ceilings)
            mask = _bits(builder, builder.fcmp_ordered("<", result, higher))
            builder.store(mask, builder.gep(data[5], [_I64(row)]))
            is_hit = builder.zext(builder.icmp_signed("!=", mask, _I64(0)), _I64)
            rows = builder.or_(rows, builder.shl(is_hit, _I64(row)))
        return rows

    return types.int64(left, left_terms, types.int64, right, right_terms, squares, hits), emit


def _dot_products(builder: Any, left: Any, rows: int, right: Any, length: Any) -> list[Any]:
    """LLVM knows this way of adding up adjacent products, and has one instruction for it."""

    def widened(words: Any) -> Any:
        halves = builder.bitcast(words, ir.VectorType(ir.IntType(16), 2 * STRIP))
        return builder.sext(halves, ir.VectorType(_I32, 2 * STRIP))

    zero = ir.Constant(ir.VectorType(_I32, STRIP), None)
    totals = [cgutils.alloca_once_value(builder, zero) for _ in range(rows)]
    with cgutils.for_range(builder, length) as loop:
        offset = builder.mul(loop.index, _I64(STRIP))
        theirs = widened(builder.load(_vector_at(builder, right, offset, _I32, STRIP), align=4))
        for row, total in enumerate(totals):
            word = builder.load(builder.gep(left, [builder.add(offset, _I64(row))]))
            each = builder.mul(widened(_splat(builder, word, STRIP)), theirs)
            even, odd = (_shuffle(builder, each, each, [*range(at, 2 * STRIP, 2)]) for at in (0, 1))
            builder.store(builder.add(builder.load(total), builder.add(even, odd)), total)
    return [builder.load(total) for total in totals]
