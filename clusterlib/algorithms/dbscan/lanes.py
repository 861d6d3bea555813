"""Comparisons of `LANES` consecutive values at once, each giving one bit a value.

The runs compared are too short for the compiler's own loop vectoriser. These are LLVM's portable vectors, which it
lowers to whatever the processor has. They always read `LANES` values, so arrays need that much padding.
"""

from typing import Any, NamedTuple

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

# Numba keeps compiled code apart by the same features. Two registers of doubles are fastest.
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512f" in _FEATURES else 8
ALL_LANES = (1 << LANES) - 1
# Points have at least this many dimensions; rows of zeros change no distance.
UNROLLED_DIMENSIONS = 3

_INT = ir.IntType(64)


class Sphere(NamedTuple):
    """Neighbours have squared differences that sum to at most `limit`. Kernels are compiled for each kind of ball."""

    limit: float


class Diamond(NamedTuple):
    """Neighbours have absolute differences that sum to at most `limit`."""

    limit: float


Ball = Sphere | Diamond


def _term(builder: Any, ball: Any, step: Any) -> Any:
    if ball.instance_class is Sphere:
        return builder.fmul(step, step)
    opposite = builder.fneg(step)
    return builder.select(builder.fcmp_ordered(">", step, opposite), step, opposite)


@intrinsic
def term(_context: Any, ball: Any, step: Any) -> Any:
    """What a difference in one dimension adds to the sum that `ball` limits."""
    return types.float64(ball, types.float64), lambda context, builder, _, arguments: _term(builder, ball, arguments[1])


def _load(builder: Any, pointer: Any, element: Any) -> Any:
    return builder.load(builder.bitcast(pointer, ir.VectorType(element, LANES).as_pointer()), align=1)


def _spread(builder: Any, value: Any) -> Any:
    blank = ir.Constant(ir.VectorType(value.type, LANES), None)
    first = builder.insert_element(blank, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))


def _bits(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), _INT)


@intrinsic
def near_bits(_context: Any, points: Any, start: Any, centre: Any, ball: Any) -> Any:
    """Which of `points[:, start:]` lie in the `ball` around `points[:, centre]`.

    Terms are summed in dimension order and never fused, so ties fall as they do in scikit-learn.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(points)(context, builder, arguments[0])
        dimensions, width = cgutils.unpack_tuple(builder, array.shape)
        total = cgutils.alloca_once_value(builder, ir.Constant(ir.VectorType(ir.DoubleType(), LANES), -0.0))

        def add_term(dimension: Any) -> None:
            axis = builder.gep(array.data, [builder.mul(dimension, width)])
            others = _load(builder, builder.gep(axis, [arguments[1]]), ir.DoubleType())
            step = builder.fsub(others, _spread(builder, builder.load(builder.gep(axis, [arguments[2]]))))
            builder.store(builder.fadd(builder.load(total), _term(builder, ball, step)), total)

        for dimension in range(UNROLLED_DIMENSIONS):
            add_term(_INT(dimension))
        with cgutils.for_range(builder, dimensions, start=_INT(UNROLLED_DIMENSIONS)) as loop:
            add_term(loop.index)
        limit = _spread(builder, builder.extract_value(arguments[3], 0))
        return _bits(builder, builder.fcmp_ordered("<=", builder.load(total), limit))

    if points != types.float64[:, ::1]:
        return None
    return types.int64(points, types.int64, types.int64, ball), generate


def _comparison(operator: str) -> Any:
    def compare(_context: Any, values: Any, start: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            array = context.make_array(values)(context, builder, arguments[0])
            loaded = _load(builder, builder.gep(array.data, [arguments[1]]), arguments[2].type)
            return _bits(builder, builder.icmp_signed(operator, loaded, _spread(builder, arguments[2])))

        return types.int64(values, types.int64, values.dtype), generate

    return intrinsic(compare)


# Each takes (integers, start, value).
below_bits = _comparison("<")
above_bits = _comparison(">")
equal_bits = _comparison("==")


@intrinsic
def count_bits(_context: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@intrinsic
def lowest_bit(_context: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate
