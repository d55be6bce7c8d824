"""Explicit SIMD for BPR's two vector operations. Importing this module imports Numba.

`dot` and `add_scaled` take rows of C-ordered float32 matrices whose width is a multiple of `LANES`. Plain
Numba loops, even with fast math, make a default epoch 1.6 times slower: they check for overlap and
remainders on every call. They would also leave the order of summation to the compiler.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from provfair.runtime.jit import Function, jit

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FUSED = ("contract",)
_intrinsic: Callable[[Any], Callable[..., Any]] = intrinsic


def inner_loop(function: Function) -> Function:
    """Compile a kernel that allocates nothing, without reference counts, which threads contend for."""
    return jit(function, _nrt=False, error_model="numpy", fastmath=set(_FUSED))


def _row(context: Any, builder: Any, signature: Any, arguments: Any, at: int) -> tuple[Any, Any]:
    """A pointer to the vectors of the row that arguments `at` and `at + 1` name, and their number."""
    matrix = context.make_array(signature.args[at])(context, builder, arguments[at])
    row = context.cast(builder, arguments[at + 1], signature.args[at + 1], types.intp)
    width = builder.extract_value(matrix.shape, 1)
    start = builder.gep(matrix.data, [builder.mul(row, width)])
    return builder.bitcast(start, _VECTOR.as_pointer()), builder.udiv(width, width.type(LANES))


def _load(builder: Any, row: Any, index: Any) -> Any:
    return builder.load(builder.gep(row, [index]), align=4)


def _lanes(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(lanes))(lanes))


@_intrinsic
def dot(_: Any, a: Any, i: Any, b: Any, j: Any) -> Any:
    """`a[i] @ b[j]`"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, length = _row(context, builder, signature, arguments, 0)
        right, _ = _row(context, builder, signature, arguments, 2)
        sums = cgutils.alloca_once_value(builder, _VECTOR(None))
        with cgutils.for_range(builder, length) as loop:
            product = builder.fmul(*(_load(builder, row, loop.index) for row in (left, right)), flags=_FUSED)
            builder.store(builder.fadd(builder.load(sums), product, flags=_FUSED), sums)
        total = builder.load(sums)
        while half := total.type.count // 2:
            total = builder.fadd(*(_lanes(builder, total, list(range(s, s + half))) for s in (0, half)))
        return builder.extract_element(total, ir.IntType(32)(0))

    return types.float32(a, i, b, j), generate


@_intrinsic
def add_scaled(_: Any, a: Any, i: Any, weight: Any, b: Any, j: Any) -> Any:
    """`a[i] += weight * b[j]`"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target, length = _row(context, builder, signature, arguments, 0)
        source, _ = _row(context, builder, signature, arguments, 3)
        weights = builder.insert_element(_VECTOR(None), arguments[2], ir.IntType(32)(0))
        weights = _lanes(builder, weights, [0] * LANES)
        with cgutils.for_range(builder, length) as loop:
            product = builder.fmul(weights, _load(builder, source, loop.index), flags=_FUSED)
            total = builder.fadd(_load(builder, target, loop.index), product, flags=_FUSED)
            builder.store(total, builder.gep(target, [loop.index]), align=4)
        return context.get_dummy_value()

    return types.none(a, i, types.float32, b, j), generate
