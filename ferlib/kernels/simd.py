"""A vector of `LANES` floats, as a type that numba code can use.

LLVM maps the type to the processor's registers (AVX-512, AVX, SSE, NEON). Nothing checks bounds.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import models, register_model

# numba keys its on-disk cache by the same features. AVX-512 also doubles the register count.
_HAS_AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]
LANES, TILE_ROW_COUNTS = (16, (8, 4, 1)) if _HAS_AVX512 else (8, (4, 1))
intrinsic: Any = extending.intrinsic  # its own type hints miss that numba passes `typing` itself
_FLOAT, _INT32 = ir.FloatType(), ir.IntType(32)
_FLOATS = ir.VectorType(_FLOAT, LANES)
_ZERO = _FLOATS([0.0] * LANES)


class Vector(types.Type):
    """numba's name for the register."""


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


_vector = Vector("Vector")


def _address(context: Any, builder: Any, signature: Any, args: Any, kind: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.bitcast(builder.gep(array.data, [args[1]]), kind.as_pointer())


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """array.flat[index : index + LANES]"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(
            _address(context, builder, signature, args, _FLOATS), align=4, typ=_FLOATS
        )

    return _vector(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """array.flat[index : index + LANES] = value"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, _FLOATS), align=4)

    return types.void(array, types.intp, _vector), emit


@intrinsic
def zero(typing: Any) -> Any:
    """A vector of zeros."""
    return _vector(), lambda *_: _ZERO


@intrinsic
def add(typing: Any, a: Any, b: Any) -> Any:
    """a + b"""
    return _vector(a, b), lambda _, builder, __, args: builder.fadd(*args)


def _emit_fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c"""
    return _vector(a, b, c), lambda _, builder, __, args: _emit_fma(builder, *args)


@intrinsic
def gate(typing: Any, test: Any, value: Any) -> Any:
    """0 where `test` <= 0, and `value` elsewhere."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<=", args[0], _ZERO), _ZERO, args[1])

    return _vector(test, value), emit


def _emit_tile(builder: Any, k: int, row_count: int, row: Any, operands: list) -> None:
    """Emit `row_count` rows of `multiply_matrices`, from `row`, with the sums in registers."""
    a, (row_stride, inner_stride), b, out, accumulate, upcoming = operands
    column_count = LANES if k % (2 * LANES) else 2 * LANES
    vector, inner_count = ir.VectorType(_FLOAT, column_count), builder.extract_value(b.shape, 0)
    hint_type = ir.FunctionType(ir.VoidType(), [out.data.type, *[_INT32] * 3])
    prefetch = cgutils.get_or_insert_function(builder.module, hint_type, "llvm.prefetch.p0")

    def advance(pointer: Any, *terms: tuple) -> Any:
        for term in terms:
            index, stride = (cgutils.intp_t(x) if isinstance(x, int) else x for x in term)
            pointer = builder.gep(pointer, [builder.mul(index, stride)])
        return pointer

    def locate_vector(array: Any, *terms: tuple) -> Any:
        return builder.bitcast(advance(array.data, (column, 1), *terms), vector.as_pointer())

    for column in range(0, k, column_count):
        tile = [locate_vector(out, (row, k), (r, k)) for r in range(row_count)]
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in tile]
        with builder.if_then(accumulate):
            for pointer, total in zip(tile, sums, strict=True):
                builder.store(builder.load(pointer, align=4), total)
        prefetch_start = advance(
            upcoming.data, (row, inner_count), (column * row_count // k, inner_count)
        )
        with cgutils.for_range(builder, inner_count) as loop:
            right = builder.load(locate_vector(b, (loop.index, k)), align=4)
            first = advance(a.data, (row, row_stride), (loop.index, inner_stride))
            for r, total in enumerate(sums):
                left = builder.load(advance(first, (r, row_stride)))
                left = builder.insert_element(vector(None), left, _INT32(0))
                left = builder.shuffle_vector(left, left, ir.VectorType(_INT32, column_count)(None))
                builder.store(_emit_fma(builder, left, right, builder.load(total)), total)
            address = advance(prefetch_start, (loop.index, -(-row_count * column_count // k)))
            builder.call(prefetch, [address, *map(_INT32, (0, 2, 1))])  # read, into L2, data
        for pointer, total in zip(tile, sums, strict=True):
            builder.store(builder.load(total), pointer, align=4)


@intrinsic
def multiply_matrices(
    typing: Any,
    per_group: Any,
    a: Any,
    strides: Any,
    b: Any,
    out: Any,
    accumulate: Any,
    upcoming: Any,
) -> Any:
    """out = a @ b, or out += a @ b if `accumulate`. `out` has `len(per_group)` columns.

    `strides` are those of `a`, in floats. Main memory is idle in this loop, so it prefetches as
    many floats as `a` has, from the start of `upcoming`. A prefetch is safe at any address.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        operands = list(args)
        for i in (1, 3, 4, 6):
            operands[i] = context.make_array(signature.args[i])(context, builder, args[i])
        operands[2] = cgutils.unpack_tuple(builder, args[2])
        row_count, start = builder.extract_value(operands[4].shape, 0), cgutils.intp_t(0)
        for tile_rows in TILE_ROW_COUNTS:
            step = cgutils.intp_t(tile_rows)
            stop = builder.sub(row_count, builder.urem(builder.sub(row_count, start), step))
            with cgutils.for_range_slice(builder, start, stop, step) as (row, _):
                _emit_tile(builder, len(per_group), tile_rows, row, operands[1:])
            start = stop

    return types.void(per_group, a, strides, b, out, types.boolean, upcoming), emit
