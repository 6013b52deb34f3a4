"""The standard's functions that are no op of the host. Each is a formula of ops in float32, and fuses like them.

Where a formula has cases, each case gets a harmless operand at the positions that it does not serve. Otherwise its
infinite slope there would turn the whole gradient into NaN.
"""

import math

from . import ops
from ._dtypes import float32
from ._elementwise import (
    abs,
    copysign,
    cos,
    exp,
    isinf,
    log,
    log1p,
    maximum,
    minimum,
    sign,
    signbit,
    sin,
    sqrt,
    tanh,
    where,
)
from ._operands import astype, floats
from ._tensor import Operand, Tensor


def _widened(x: Operand) -> tuple[Tensor, str]:
    """x in float32, and the dtype of the result."""
    (x,) = floats(x)
    return astype(x, float32), x.dtype


def expm1(x: Operand, /) -> Tensor:
    """exp(x) - 1, accurate near 0."""
    x, dtype = _widened(x)
    is_small = abs(x) < 0.5
    half = tanh(where(is_small, x, 0) / 2)
    return astype(where(is_small, 2 * half / (1 - half), exp(x) - 1), dtype)


def log2(x: Operand, /) -> Tensor:
    """The logarithm to base 2."""
    return _logarithm(x, 2)


def log10(x: Operand, /) -> Tensor:
    """The logarithm to base 10."""
    return _logarithm(x, 10)


def _logarithm(x: Operand, base: int) -> Tensor:
    x, dtype = _widened(x)
    rounded = log(x) / math.log(base)
    # A whole power must give a whole number, since floor and ceil often follow.
    whole = ops.round(rounded)
    is_whole = ops.is_finite(rounded) & (base**whole == x)
    return astype(rounded + ops.stop_gradient(where(is_whole, whole - rounded, 0)), dtype)


def logaddexp(x1: Operand, x2: Operand, /) -> Tensor:
    """log(exp(x1) + exp(x2)), without overflow."""
    x1, x2 = floats(x1, x2)
    larger, smaller = maximum(x1, x2), minimum(x2, x1)  # At a tie each operand is one of them.
    return larger + ops.softplus(where(isinf(larger), 0, smaller - larger))


def hypot(x1: Operand, x2: Operand, /) -> Tensor:
    """sqrt(x1^2 + x2^2), without overflow."""
    x1, x2 = floats(x1, x2)
    a, b = astype(x1, float32), astype(x2, float32)
    largest = ops.stop_gradient(maximum(abs(a), abs(b)))
    is_plain = (largest > 0) & (largest < math.inf)
    scale = where(is_plain, largest, 1)
    length = scale * sqrt(where(is_plain, (a / scale) ** 2 + (b / scale) ** 2, 1))
    return astype(where(isinf(a) | isinf(b), math.inf, where(is_plain, length, largest)), x1.dtype)


def tan(x: Operand, /) -> Tensor:
    """The tangent."""
    x, dtype = _widened(x)
    return astype(sin(x) / cos(x), dtype)


def sinh(x: Operand, /) -> Tensor:
    """The hyperbolic sine."""
    x, dtype = _widened(x)
    return astype((expm1(x) - expm1(-x)) / 2, dtype)


def cosh(x: Operand, /) -> Tensor:
    """The hyperbolic cosine."""
    x, dtype = _widened(x)
    return astype((exp(x) + exp(-x)) / 2, dtype)


def asinh(x: Operand, /) -> Tensor:
    """The inverse hyperbolic sine."""
    x, dtype = _widened(x)
    side = where(x < 0, -1.0, 1.0)  # Unlike abs, this keeps the slope at 0.
    size = side * x
    is_large = size > 1e6
    small = where(is_large, 0, size)
    of_small = log1p(small + small**2 / (1 + sqrt(1 + small**2)))
    return astype(side * where(is_large, log(where(is_large, size, 1)) + math.log(2), of_small), dtype)


def acosh(x: Operand, /) -> Tensor:
    """The inverse hyperbolic cosine."""
    x, dtype = _widened(x)
    return astype(2 * asinh(sqrt((x - 1) / 2)), dtype)


def atanh(x: Operand, /) -> Tensor:
    """The inverse hyperbolic tangent."""
    x, dtype = _widened(x)
    return astype((log1p(x) - log1p(-x)) / 2, dtype)


def atan2(x1: Operand, x2: Operand, /) -> Tensor:
    """The angle of the point (x2, x1), from -pi to pi."""
    x1, x2 = floats(x1, x2)
    y, x = _direction(astype(x1, float32), astype(x2, float32))
    # Turning the point back by a rough angle leaves so small a one that two terms of its series are exact.
    rough = ops.stop_gradient(copysign(_rough_angle(y, x), x1))
    rest = (y * cos(rough) - x * sin(rough)) / (x * cos(rough) + y * sin(rough))
    return astype(rough + (rest - rest * rest * rest / 3), x1.dtype)


def _direction(y: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    """A point at the same angle whose larger coordinate is 1 or -1."""
    is_far = isinf(y) | isinf(x)
    y, x = (where(isinf(v), sign(v), where(is_far, v * 0, v)) for v in (y, x))
    x = where((y == 0) & (x == 0), where(signbit(x), -1.0, 1.0), x)
    scale = ops.stop_gradient(maximum(abs(y), abs(x)))
    return y / scale, x / scale


def _rough_angle(y: Tensor, x: Tensor) -> Tensor:
    """The magnitude of such a point's angle, within 0.005."""
    ratio = minimum(abs(y), abs(x))
    angle = ratio / (1 + 0.28 * ratio * ratio)
    angle = where(abs(y) > abs(x), math.pi / 2 - angle, angle)
    return where(x < 0, math.pi - angle, angle)


def atan(x: Operand, /) -> Tensor:
    """The inverse tangent."""
    return atan2(x, 1)


def asin(x: Operand, /) -> Tensor:
    """The inverse sine."""
    x, dtype = _widened(x)
    return astype(atan2(x, sqrt((1 - x) * (1 + x))), dtype)


def acos(x: Operand, /) -> Tensor:
    """The inverse cosine."""
    x, dtype = _widened(x)
    return astype(atan2(sqrt((1 - x) * (1 + x)), x), dtype)
