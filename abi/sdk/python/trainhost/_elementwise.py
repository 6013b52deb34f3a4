"""Element-wise functions. Operands broadcast, and are promoted to one dtype."""

import math

from . import ops
from ._dtypes import FLOATS, bool_, finfo, float32
from ._operands import asarray, astype, floats, numbers, promoted
from ._tensor import Operand, Tensor


def abs(x: Operand, /) -> Tensor:
    """The absolute value."""
    return ops.abs(*numbers(x))


def negative(x: Operand, /) -> Tensor:
    """-x"""
    return ops.neg(*numbers(x))


def sign(x: Operand, /) -> Tensor:
    """-1, 0 or 1. It has no gradient."""
    return ops.sign(*numbers(x))


def square(x: Operand, /) -> Tensor:
    """x * x"""
    return ops.square(*numbers(x))


def sqrt(x: Operand, /) -> Tensor:
    """The square root."""
    return ops.sqrt(*floats(x))


def rsqrt(x: Operand, /) -> Tensor:
    """1 / sqrt(x)"""
    return ops.rsqrt(*floats(x))


def exp(x: Operand, /) -> Tensor:
    """e to the power x."""
    return ops.exp(*floats(x))


def log(x: Operand, /) -> Tensor:
    """The natural logarithm."""
    return ops.log(*floats(x))


def log1p(x: Operand, /) -> Tensor:
    """log(1 + x), accurate near 0."""
    return ops.log1p(*floats(x))


def sin(x: Operand, /) -> Tensor:
    """The sine."""
    return ops.sin(*floats(x))


def cos(x: Operand, /) -> Tensor:
    """The cosine."""
    return ops.cos(*floats(x))


def tanh(x: Operand, /) -> Tensor:
    """The hyperbolic tangent."""
    return ops.tanh(*floats(x))


def erf(x: Operand, /) -> Tensor:
    """The error function."""
    return ops.erf(*floats(x))


def subtract(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 - x2"""
    return ops.sub(*numbers(x1, x2))


def divide(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 / x2, as floats."""
    return ops.div(*floats(x1, x2))


def remainder(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 % x2, which has the sign of x2."""
    return ops.mod(*numbers(x1, x2))


def equal(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 == x2"""
    return ops.equal(*promoted(x1, x2))


def not_equal(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 != x2"""
    return ops.not_equal(*promoted(x1, x2))


def less(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 < x2"""
    return ops.less(*numbers(x1, x2))


def less_equal(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 <= x2"""
    return ops.less_equal(*numbers(x1, x2))


def greater(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 > x2"""
    return ops.greater(*numbers(x1, x2))


def greater_equal(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 >= x2"""
    return ops.greater_equal(*numbers(x1, x2))


def add(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 + x2"""
    x1, x2 = promoted(x1, x2)
    return ops.or_(x1, x2) if x1.dtype is bool_ else ops.add(x1, x2)


def multiply(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 * x2"""
    x1, x2 = promoted(x1, x2)
    return ops.and_(x1, x2) if x1.dtype is bool_ else ops.mul(x1, x2)


def maximum(x1: Operand, x2: Operand, /) -> Tensor:
    """The larger operand. At a tie, x1 gets the gradient."""
    x1, x2 = promoted(x1, x2)
    return ops.or_(x1, x2) if x1.dtype is bool_ else ops.maximum(x1, x2)


def minimum(x1: Operand, x2: Operand, /) -> Tensor:
    """The smaller operand. At a tie, x1 gets the gradient."""
    x1, x2 = promoted(x1, x2)
    return ops.and_(x1, x2) if x1.dtype is bool_ else ops.minimum(x1, x2)


def floor(x: Operand, /) -> Tensor:
    """Rounds down. It has no gradient."""
    x = asarray(x)
    return ops.floor(x) if x.dtype in FLOATS else x


def ceil(x: Operand, /) -> Tensor:
    """Rounds up. It has no gradient."""
    x = asarray(x)
    return ops.ceil(x) if x.dtype in FLOATS else x


def round(x: Operand, /) -> Tensor:
    """Rounds to the nearest integer, ties to even. It has no gradient."""
    x = asarray(x)
    return ops.round(x) if x.dtype in FLOATS else x


def logical_and(x1: Operand, x2: Operand, /) -> Tensor:
    """True where both are."""
    return ops.and_(astype(x1, bool_), astype(x2, bool_))


def logical_or(x1: Operand, x2: Operand, /) -> Tensor:
    """True where either is."""
    return ops.or_(astype(x1, bool_), astype(x2, bool_))


def logical_xor(x1: Operand, x2: Operand, /) -> Tensor:
    """True where just one is."""
    return ops.not_equal(astype(x1, bool_), astype(x2, bool_))


def logical_not(x: Operand, /) -> Tensor:
    """True where x is false."""
    return ops.not_(astype(x, bool_))


def positive(x: Operand, /) -> Tensor:
    """x itself. All tensors are real, so this is also `real` and `conj`."""
    return asarray(x)


def trunc(x: Operand, /) -> Tensor:
    """Rounds toward zero. It has no gradient."""
    return where(less(x, 0), ceil(x), floor(x))


def reciprocal(x: Operand, /) -> Tensor:
    """1 / x"""
    return divide(1, x)


def floor_divide(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 // x2, which rounds down."""
    x1, x2 = numbers(x1, x2)
    if x1.dtype in FLOATS:  # A 16-bit quotient could round up to the next integer.
        return astype(floor(astype(x1, float32) / x2), x1.dtype)
    truncated = ops.div(x1, x2)
    return truncated - ((truncated * x2 != x1) & ((x1 < 0) != (x2 < 0)))


def pow(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 to the power x2. Integers give integers, and then x2 must not be negative."""
    is_number = isinstance(x2, (int, float))
    if is_number and x2 == 2:
        return square(numbers(x1, x2)[0])
    if is_number and x2 == 0.5:
        return sqrt(x1)
    if is_number and x2 == -0.5:
        return rsqrt(x1)
    base, exponent = numbers(x1, x2)
    if base.dtype in FLOATS:
        return ops.pow(base, exponent)
    if is_number and x2 < 0:
        raise ValueError(f"integers cannot be raised to the negative power {x2}; write {float(x2)}")
    return _integer_power(base, exponent)


def _integer_power(base: Tensor, exponent: Tensor) -> Tensor:
    # Past 63 only the powers of -1, 0 and 1 fit, and those depend on the last bit alone.
    exponent = minimum(exponent, 62 + exponent % 2)
    result: Operand = 1
    for _ in range(6):
        result = result * where(exponent % 2 == 1, base, 1)
        exponent = ops.div(exponent, 2)
        base = where(exponent > 0, base * base, 1)
    return asarray(result)


def clip(x: Operand, /, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """x limited to [min, max]. Either bound may be left out."""
    x = asarray(x)
    result = x if min is None else maximum(x, min)
    result = result if max is None else minimum(result, max)
    return astype(result, x.dtype) if x.dtype in FLOATS else result


def where(condition: Operand, x1: Operand, x2: Operand, /) -> Tensor:
    """x1 where the condition is true, and x2 elsewhere."""
    return ops.select(astype(condition, bool_), *promoted(x1, x2))


def lerp(start: Operand, end: Operand, weight: Operand, /) -> Tensor:
    """start + weight (end - start): a step of an exponential moving average."""
    return start + subtract(end, start) * weight


def isfinite(x: Operand, /) -> Tensor:
    """True unless x is infinite or NaN."""
    return ops.is_finite(*floats(x))


def isinf(x: Operand, /) -> Tensor:
    """True where x is infinite."""
    return abs(x) == math.inf


def isnan(x: Operand, /) -> Tensor:
    """True where x is NaN."""
    return not_equal(x, x)


def signbit(x: Operand, /) -> Tensor:
    """True where x is negative or -0. It is false for any NaN."""
    return less(x, 0) | (reciprocal(x) < 0)


def copysign(x1: Operand, x2: Operand, /) -> Tensor:
    """The magnitude of x1 with the sign of x2."""
    x1, x2 = floats(x1, x2)
    return where(signbit(x2), -abs(x1), abs(x1))


def nan_to_num(x: Operand, /, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> Tensor:
    """x with numbers in place of NaN and the infinities, which by default become the largest finite values."""
    (x,) = floats(x)
    x = where(x == math.inf, finfo(x).max if posinf is None else posinf, x)
    x = where(x == -math.inf, finfo(x).min if neginf is None else neginf, x)
    return where(isnan(x), nan, x)
