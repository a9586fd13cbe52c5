"""A SIMD type for Numba: sixteen float32 lanes with the usual arithmetic, which LLVM keeps in vector registers.

Numba's own vectoriser needs long loops, and a Gaussian covers only a few pixels of a row.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from vision.core.jit import Float32Array, kernel, kernel_helper

WIDTH = 16
Lanes = Any  # The type exists only in compiled code.
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_INDEX = ir.IntType(32)
_INDICES = ir.VectorType(_INDEX, WIDTH)
_POWER_OF_TWO = np.polynomial.Chebyshev.interpolate(np.exp2, 5, [-0.5, 0.5])
_C0, _C1, _C2, _C3, _C4, _C5 = _POWER_OF_TWO.convert(kind=np.polynomial.Polynomial).coef.astype(np.float32)
_LOG2_E = np.log2(np.e)
_MAX_POWER = 120  # 2 to the power of ± this is still a normal float32.
_FAST_MATH = ("contract", "nsz", "arcp")
# Callers of an intrinsic leave out its first parameter, which Numba's own annotation does not know.
intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic


class _LanesType(types.Type):
    """Numba's type for `Lanes`."""


_LANES = _LanesType("Lanes")
register_model(_LanesType)(partial(models.PrimitiveModel, be_type=_VECTOR))


def _lanewise(emit: Callable[..., ir.Value], result: types.Type = _LANES) -> Callable[..., Any]:
    """Turn `emit`, which writes LLVM instructions, into the body of an intrinsic. Scalar arguments are broadcast."""

    def to_lanes(context: Any, builder: ir.IRBuilder, value: ir.Value, kind: types.Type) -> ir.Value:
        if kind == _LANES:
            return value
        number = context.cast(builder, value, kind, types.float32)
        first = builder.insert_element(_VECTOR(None), number, _INDEX(0))
        return builder.shuffle_vector(first, first, _INDICES(None))

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return emit(builder, *map(partial(to_lanes, context, builder), values, signature.args))

    return lambda *kinds: (result(*kinds), generate)


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    typed = _lanewise(lambda builder, left, right: getattr(builder, instruction)(left, right, flags=_FAST_MATH))
    operation = intrinsic(lambda _, left, right: typed(left, right))

    @overload(function)
    def _(left, right):  # type: ignore[no-untyped-def]  # Numba wants the annotations of both signatures to agree.
        return (lambda left, right: operation(left, right)) if _LANES in (left, right) else None


for _name, _instruction in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    _define_operator(getattr(operator, _name), _instruction)
    _define_operator(getattr(operator, f"i{_name}"), _instruction)


@intrinsic
def broadcast(_: Any, number: Any) -> Any:
    """Return `number` in every lane."""
    return _lanewise(lambda _, lanes: lanes)(number)


@intrinsic
def if_at_least(_: Any, value: Any, limit: Any, then: Any, otherwise: Any) -> Any:
    """Return `then if value >= limit else otherwise`, lane by lane."""

    def emit(builder: ir.IRBuilder, value: ir.Value, limit: ir.Value, *choices: ir.Value) -> ir.Value:
        return builder.select(builder.fcmp_ordered(">=", value, limit), *choices)

    return _lanewise(emit)(value, limit, then, otherwise)


@intrinsic
def bits_at_least(_: Any, value: Any, limit: Any) -> Any:
    """Return an unsigned integer whose bit i tells whether `value >= limit` in lane i."""

    def emit(builder: ir.IRBuilder, value: ir.Value, limit: ir.Value) -> ir.Value:
        bits = builder.bitcast(builder.fcmp_ordered(">=", value, limit), ir.IntType(WIDTH))
        return builder.zext(bits, ir.IntType(64))

    return _lanewise(emit, types.uint64)(value, limit)


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """Return the position of the lowest set bit of a 64-bit integer that is not 0."""
    return types.int64(bits), lambda context, builder, signature, values: builder.cttz(values[0], cgutils.true_bit)


def _call(builder: ir.IRBuilder, name: str, lanes: ir.Value) -> ir.Value:
    kind = ir.FunctionType(_VECTOR, [_VECTOR])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32"), [lanes])


@intrinsic
def sqrt(_: Any, lanes: Any) -> Any:
    """Return the square root of each lane."""
    return _lanewise(lambda builder, lanes: _call(builder, "sqrt", lanes))(lanes)


@intrinsic
def _round(_: Any, lanes: Any) -> Any:
    return _lanewise(lambda builder, lanes: _call(builder, "rint", lanes))(lanes)


@intrinsic
def _two_to_the(_: Any, whole: Any) -> Any:
    def emit(builder: ir.IRBuilder, whole: ir.Value) -> ir.Value:
        biased = builder.add(builder.fptosi(whole, _INDICES), _INDICES([127] * WIDTH))
        return builder.bitcast(builder.shl(biased, _INDICES([23] * WIDTH)), _VECTOR)  # The exponent's bits

    return _lanewise(emit)(whole)


def _choose(comparison: str) -> Callable[..., Any]:
    """With a strict comparison, LLVM makes one instruction of it and the choice."""
    return _lanewise(lambda builder, *pair: builder.select(builder.fcmp_ordered(comparison, *pair), *pair))


@intrinsic
def minimum(_: Any, first: Any, second: Any) -> Any:
    """Return the smaller of each pair of lanes."""
    return _choose("<")(first, second)


@intrinsic
def maximum(_: Any, first: Any, second: Any) -> Any:
    """Return the larger of each pair of lanes."""
    return _choose(">")(first, second)


@kernel_helper
def clamp(lanes: Lanes, low: Lanes, high: Lanes) -> Lanes:
    """Bring each lane within its limits."""
    return minimum(maximum(lanes, low), high)


@kernel_helper
def exp(lanes: Lanes) -> Lanes:
    """Return the exponential of each lane, as a whole power of two times a polynomial for the rest."""
    power = clamp(lanes * _LOG2_E, -_MAX_POWER, _MAX_POWER)
    whole = _round(power)
    x = power - whole
    return _two_to_the(whole) * (((((_C5 * x + _C4) * x + _C3) * x + _C2) * x + _C1) * x + _C0)


@intrinsic
def sum_lanes(_: Any, lanes: Any) -> Any:
    """Return the sum of the lanes."""

    def emit(builder: ir.IRBuilder, lanes: ir.Value) -> ir.Value:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{WIDTH}f32")
        return builder.call(reduce, [ir.FloatType()(0), lanes], fastmath=("reassoc", "nsz"))

    return _lanewise(emit, types.float32)(lanes)


def _address(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    start = context.make_array(signature.args[0])(context, builder, values[0]).data
    row = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(start, [builder.mul(row, row.type(WIDTH))]), _VECTOR.as_pointer())


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """Read a row of a contiguous float32 array, taken as rows of `WIDTH`. Bounds are not checked."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return builder.load(_address(context, builder, signature, values), align=4, typ=_VECTOR)

    return _LANES(array, row), generate


@intrinsic
def load_int16(_: Any, array: Any, start: Any) -> Any:
    """Read `WIDTH` values of a contiguous int16 array, taken as flat, from any `start`. Bounds are not checked."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        kind = ir.VectorType(ir.IntType(16), WIDTH)
        first = builder.gep(context.make_array(signature.args[0])(context, builder, values[0]).data, [values[1]])
        return builder.sitofp(builder.load(builder.bitcast(first, kind.as_pointer()), align=2, typ=kind), _VECTOR)

    return _LANES(array, start), generate


@intrinsic
def add_quarters(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """Add each group of four lanes to the same four values of a float32 array, taken as flat, from `start` on."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        kind = ir.VectorType(ir.FloatType(), 4)
        first = builder.gep(context.make_array(signature.args[0])(context, builder, values[0]).data, [values[1]])
        address = builder.bitcast(first, kind.as_pointer())
        total = builder.load(address, align=4, typ=kind)
        for lane in range(0, WIDTH, 4):
            quarter = ir.VectorType(_INDEX, 4)(list(range(lane, lane + 4)))
            total = builder.fadd(total, builder.shuffle_vector(values[2], values[2], quarter))
        builder.store(total, address, align=4)

    return types.void(array, start, lanes), generate


@intrinsic
def store(_: Any, array: Any, row: Any, lanes: Any) -> Any:
    """Write the row that `load` reads."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return types.void(array, row, lanes), generate


def _element(context: Any, builder: ir.IRBuilder, signature: Any, values: Any, rows_on: int = 0) -> ir.Value:
    """Return the address in a contiguous matrix, the first argument, of the row and column that follow it."""
    matrix = context.make_array(signature.args[0])(context, builder, values[0])
    row, column = (context.cast(builder, values[i], signature.args[i], types.intp) for i in (1, 2))
    start = builder.mul(builder.add(row, row.type(rows_on)), builder.extract_value(matrix.shape, 1))
    return builder.gep(matrix.data, [builder.add(start, column)])


@intrinsic
def load_column(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Read `matrix[row : row + WIDTH, column]` of a contiguous float32 matrix. Bounds are not checked."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        lanes = _VECTOR(None)
        for lane in range(WIDTH):
            value = builder.load(_element(context, builder, signature, values, lane))
            lanes = builder.insert_element(lanes, value, _INDEX(lane))
        return lanes

    return _LANES(matrix, row, column), generate


@intrinsic
def store_column(_: Any, matrix: Any, row: Any, column: Any, lanes: Any) -> Any:
    """Write the column that `load_column` reads."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        for lane in range(WIDTH):
            value = builder.extract_element(values[3], _INDEX(lane))
            builder.store(value, _element(context, builder, signature, values, lane))

    return types.void(matrix, row, column, lanes), generate


@intrinsic
def store_sums(_: Any, matrix: Any, row: Any, column: Any, terms: Any) -> Any:
    """Write `sum_lanes` of each of a tuple's `terms` along a matrix's row, in a third of the instructions."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        vectors = cgutils.unpack_tuple(builder, values[3])
        count = len(vectors)
        evens, odds = (_INDICES(list(range(first, 2 * WIDTH, 2))) for first in (0, 1))
        for _ in range(WIDTH.bit_length() - 1):  # Each round adds neighbouring lanes, and packs two vectors into one.
            pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False)
            halves = [[builder.shuffle_vector(*pair, lanes) for lanes in (evens, odds)] for pair in pairs]
            vectors = [builder.fadd(*pair) for pair in halves]
        sums = builder.shuffle_vector(vectors[0], vectors[0], ir.VectorType(_INDEX, count)(list(range(count))))
        address = builder.bitcast(_element(context, builder, signature, values), sums.type.as_pointer())
        builder.store(sums, address, align=4)

    return types.void(matrix, row, column, terms), generate


@kernel
def aligned_zeros(rows: int) -> Float32Array:
    """Return rows of `WIDTH` zeros that each fill one cache line. A row that straddles two takes twice as long."""
    values = np.zeros((rows + 1) * WIDTH, np.float32)
    start = WIDTH - np.int64(values.ctypes.data) // values.itemsize % WIDTH
    return values[start : start + rows * WIDTH].reshape(rows, WIDTH)
