"""Sixteen floats as one value inside Numba kernels.

The type is LLVM's portable vector, so it names no instruction set. It exists because Numba's
automatic vectoriser cannot keep a tile of sums in registers. `+ - * /` work on two vectors.
Indices count elements of a C-contiguous array as if it were flat, and are not checked.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import DTypeLike

from senone.arrays import Array

LANES = 16

Vector = Any
"""What the functions here take and return; it exists only in compiled code."""

_CACHE_LINE = 64
_INTS = ir.VectorType(ir.IntType(32), LANES)


def aligned_rows(count: int, width: int = LANES, dtype: DTypeLike = np.float32) -> Array:
    """Zeros in `count` rows of whole vectors, at least `width` wide, that start on cache lines."""
    width += -width % LANES
    room = np.zeros(count * width + LANES, dtype)
    skip = -room.ctypes.data % _CACHE_LINE // room.itemsize
    return room[skip : skip + count * width].reshape(count, width)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Vector({dtype})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, LANES))


def _intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    return intrinsic(typer)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """A vector pointer to `array[index]`, these being the first two arguments."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    vector = context.get_value_type(_VectorType(signature.args[0].dtype))
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), vector.as_pointer())


def _spread(builder: Any, scalar: Any) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.Constant(_INTS, None))


def _constant(like: Any, value: float) -> Any:
    return ir.Constant(like.type, [value] * LANES)


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    """Horner's rule; the constant term comes first."""
    total = _constant(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = _multiply_add(builder, total, x, _constant(x, coefficient))
    return total


@_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """`array[index : index + LANES]`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=1)

    return _VectorType(array.dtype)(array, types.intp), build


@_intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """`array[index : index + LANES] = vector`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=1)

    return types.void(array, types.intp, _VectorType(array.dtype)), build


@_intrinsic
def broadcast(_: Any, array: Any, index: Any) -> Any:
    """`array[index]` in every lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return _spread(builder, builder.load(builder.gep(data, [arguments[1]])))

    return _VectorType(array.dtype)(array, types.intp), build


@_intrinsic
def splat(_: Any, scalar: Any) -> Any:
    """A float32 or float64 scalar in every lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _spread(builder, arguments[0])

    return _VectorType(scalar)(scalar), build


@_intrinsic
def widen(_: Any, vector: Any) -> Any:
    """float32 lanes as float64."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fpext(arguments[0], context.get_value_type(signature.return_type))

    return _VectorType(types.float64)(vector), build


@_intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask for the cache line that holds `array[index]`. Any index is safe."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        address = _address(context, builder, signature, arguments)
        for_reading, keep_close, data_cache = word(0), word(3), word(1)
        address = builder.bitcast(address, cgutils.voidptr_t)
        builder.call(function, [address, for_reading, keep_close, data_cache])

    return types.void(array, types.intp), build


def _binary(emit: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
    def typer(_: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda context, builder, signature, arguments: emit(builder, *arguments)

    return _intrinsic(typer)


def _define_operator(symbol: Any, instruction: str) -> None:
    apply = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))

    def choose(a: Any, b: Any) -> Any:
        return (lambda a, b: apply(a, b)) if isinstance(a, _VectorType) and a == b else None

    overload(symbol, strict=False)(choose)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
maximum = _binary(_maximum)


@_intrinsic
def exp(_: Any, vector: Any) -> Any:
    """e to the power of float32 lanes below 88. Lanes below -60 count as -60.

    That keeps products of the results clear of subnormal numbers, which are slow.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x = _maximum(builder, arguments[0], _constant(arguments[0], -60.0))
        # x = n ln 2 + r. Adding 1.5 * 2^23 rounds n and leaves it in the low bits.
        rounder = _constant(x, 1.5 * 2**23)
        shifted = _multiply_add(builder, x, _constant(x, 1 / math.log(2)), rounder)
        r = _multiply_add(builder, builder.fsub(shifted, rounder), _constant(x, -math.log(2)), x)
        series = _polynomial(builder, r, [1 / math.factorial(k) for k in range(7)])
        exponent = builder.shl(builder.bitcast(shifted, _INTS), ir.Constant(_INTS, [23] * LANES))
        return builder.bitcast(builder.add(builder.bitcast(series, _INTS), exponent), x.type)

    return vector(_VectorType(types.float32)), build


@_intrinsic
def log(_: Any, vector: Any) -> Any:
    """The natural logarithm of positive, normal float32 lanes."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x = arguments[0]
        bits = builder.bitcast(x, _INTS)
        # x = 2^n m, with m between the square roots of 1/2 and 2; ln m = 2 atanh((m-1) / (m+1)).
        root_half, mantissa_bits = _constant(bits, 0x3F3504F3), _constant(bits, 23)
        n = builder.ashr(builder.sub(bits, root_half), mantissa_bits)
        m = builder.bitcast(builder.sub(bits, builder.shl(n, mantissa_bits)), x.type)
        one = _constant(x, 1.0)
        s = builder.fdiv(builder.fsub(m, one), builder.fadd(m, one))
        series = _polynomial(builder, builder.fmul(s, s), [2 / k for k in (1, 3, 5, 7)])
        whole = builder.fmul(builder.sitofp(n, x.type), _constant(x, math.log(2)))
        return _multiply_add(builder, s, series, whole)

    return vector(_VectorType(types.float32)), build
