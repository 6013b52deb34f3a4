"""Searching and sorting. Positions are int32, equal elements keep their order, and NaN sorts as the largest."""

from typing import Literal

from . import ops
from ._dtypes import FLOATS
from ._elementwise import isnan
from ._operands import ArrayLike, along, asarray, axes_of, numbers
from ._reductions import any, reduced_shape, sum
from ._tensor import Operand, Tensor


def argmax(x: Tensor, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first largest element along an axis. None flattens x first."""
    (x,) = numbers(x)
    lines, line_axis = along(x, axis)
    return ops.reshape(ops.argmax(lines, axis=line_axis), reduced_shape(x.shape, axes_of(axis, x.ndim), keepdims))


def argmin(x: Tensor, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first smallest element along an axis. None flattens x first."""
    return argmax(-x if x.dtype in FLOATS else ~x, axis, keepdims=keepdims)


def argsort(x: Tensor, /, axis: int = -1, *, descending: bool = False, stable: bool = True) -> Tensor:
    """The positions that sort x along an axis."""
    return ops.argsort(*numbers(x), axis=axis, descending=descending)


def sort(x: Tensor, /, axis: int = -1, *, descending: bool = False, stable: bool = True) -> Tensor:
    """The elements of x in order along an axis."""
    return ops.sort(*numbers(x), axis=axis, descending=descending).astype(x.dtype)


def top_k(x: Tensor, k: int, /, axis: int = -1) -> tuple[Tensor, Tensor]:
    """The k largest elements along an axis, largest first, and their positions."""
    return ops.top_k(x, k, axis=axis)


def searchsorted(
    x1: Tensor, x2: Operand, /, side: Literal["left", "right"] = "left", *, sorter: Tensor | None = None
) -> Tensor:
    """Where each of x2 belongs in the sorted vector x1. It compares all pairs, so it needs no sorter."""
    if side not in ("left", "right"):
        raise ValueError(f'side must be "left" or "right", not {side!r}')
    known, wanted = numbers(x1, x2)
    if known.ndim != 1:
        raise ValueError(f"the sorted tensor must be a vector, but its shape is {known.shape}")
    wanted = wanted[..., None]
    if side == "left":
        return sum((known < wanted) | (isnan(wanted) & ~isnan(known)), -1)
    return sum((known <= wanted) | isnan(wanted), -1)


def isin(x1: Operand, x2: ArrayLike, /, *, invert: bool = False) -> Tensor:
    """Whether each element of x1 is among those of x2."""
    found = any(asarray(x1)[..., None] == asarray(x2).flatten(), -1)
    return ~found if invert else found
