"""Bitwise functions. On bools they are the logical ones. The host has none for integers, so those are arithmetic."""

from collections.abc import Callable

from . import ops
from ._dtypes import FLOATS, bool_, iinfo
from ._operands import asarray, astype, promoted
from ._tensor import Operand, Tensor


def _integers(*operands: Operand) -> list[Tensor]:
    tensors = promoted(*operands)
    if tensors[0].dtype in FLOATS:
        raise TypeError(
            f"&, |, ^, ~, << and >> take bools or integers, not {tensors[0].dtype}; "
            "put comparisons in parentheses, as in (x > 0) & (x < 1), and write ** for a power"
        )
    return tensors


def _powers_of_two(like: Tensor) -> Tensor:
    """The value of each bit but the sign's."""
    return asarray([2**bit for bit in range(iinfo(like).bits - 1)], like.dtype)


def _bit_by_bit(combine: Callable[[Tensor, Tensor], Tensor], x1: Operand, x2: Operand) -> Tensor:
    x1, x2 = _integers(x1, x2)
    if x1.dtype is bool_:
        return combine(x1, x2)
    powers = _powers_of_two(x1)
    bits = combine(x1[..., None] // powers % 2 == 1, x2[..., None] // powers % 2 == 1)
    sign = astype(combine(x1 < 0, x2 < 0), x1.dtype) * iinfo(x1).min
    return ops.sum(bits * powers, axes=-1) + sign


def bitwise_and(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 & x2"""
    return _bit_by_bit(ops.and_, x1, x2)


def bitwise_or(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 | x2"""
    return _bit_by_bit(ops.or_, x1, x2)


def bitwise_xor(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 ^ x2"""
    return _bit_by_bit(ops.not_equal, x1, x2)


def bitwise_invert(x: Operand, /) -> Tensor:
    """~x"""
    (x,) = _integers(x)
    return ops.not_(x) if x.dtype is bool_ else -1 - x


def bitwise_left_shift(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 << x2. The result must fit the dtype."""
    x1, x2 = _integers(x1, x2)
    return x1 * ops.gather(_powers_of_two(x1), x2)


def bitwise_right_shift(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 >> x2, which keeps the sign."""
    x1, x2 = _integers(x1, x2)
    powers = _powers_of_two(x1)
    last = len(powers) - 1
    return x1 // ops.gather(powers, ops.minimum(x2, last)) // (1 + (x2 > last))
