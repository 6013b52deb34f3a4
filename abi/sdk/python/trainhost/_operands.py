"""Turns what a function is given into tensors of one dtype, and into axes."""

import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

from . import ops
from ._dtypes import FLOATS, INTEGERS, DType, DTypeLike, as_dtype, bool_, float32, iinfo, int32, result_type
from ._op import describe
from ._tensor import Ints, Operand, Shape, Tensor

ArrayLike: TypeAlias = Operand | Sequence[Any]


def constant(values: Sequence[float], shape: Shape, dtype: DType) -> Tensor:
    if dtype in INTEGERS:
        limits = iinfo(dtype)
        for value in values:
            if not limits.min <= value <= limits.max:
                raise OverflowError(f"{value} does not fit {dtype}; convert to a wider dtype with th.astype first")
            if float(value) != value:
                raise OverflowError(f"{value} is too large for a constant, which is exact only up to 2**53")
    return ops.constant([float(value) for value in values] or [0.0], shape=shape, dtype=dtype)


def asarray(
    obj: ArrayLike, /, dtype: DTypeLike | None = None, *, device: object = None, copy: bool | None = None
) -> Tensor:
    """A tensor from a number, a tensor, a variable, or nested lists of those."""
    if isinstance(obj, Tensor):
        return obj.snapshot() if dtype is None else astype(obj, dtype)
    shape, leaves = _flatten(obj)
    joint = as_dtype(dtype) if dtype is not None else result_type(*leaves) if leaves else float32
    if not any(isinstance(leaf, Tensor) for leaf in leaves):
        return constant(leaves, shape, joint)
    parts = [asarray(leaf, joint) for leaf in leaves]
    rows = [ops.reshape(part, (1, *part.shape)) for part in parts]
    return ops.reshape(ops.concat(*rows, axis=0), shape + parts[0].shape)


def _flatten(obj: Any) -> tuple[Shape, list[Any]]:
    if isinstance(obj, (Tensor, int, float)):
        return (), [obj]
    if not isinstance(obj, Sequence) or isinstance(obj, (str, bytes)):
        raise TypeError(f"expected a tensor, a number or a list of those, but got {describe(obj)}")
    rows = [_flatten(item) for item in obj]
    shapes = {shape for shape, _ in rows} or {()}
    if len(shapes) > 1:
        raise ValueError(f"the rows of a nested list must have one shape, not {sorted(shapes)}")
    return (len(rows), *shapes.pop()), [leaf for _, leaves in rows for leaf in leaves]


def astype(x: Operand, dtype: DTypeLike, /, *, copy: bool = True, device: object = None) -> Tensor:
    """Converts to dtype. Floats round to nearest, and integers truncate toward zero."""
    x, dtype = asarray(x), as_dtype(dtype)
    if x.dtype is dtype:
        return x
    result = ops.not_equal(x, 0) if dtype is bool_ else ops.cast(x, dtype)
    result.is_read = x.is_read
    return result


def _promoted(operands: Sequence[ArrayLike], allowed: tuple[DType, ...], otherwise: DType) -> list[Tensor]:
    items = [item if isinstance(item, (Tensor, int, float)) else asarray(item) for item in operands]
    dtype = result_type(*items)
    return [asarray(item, dtype if dtype in allowed else otherwise) for item in items]


def promoted(*operands: ArrayLike) -> list[Tensor]:
    """The operands in their common dtype."""
    return _promoted(operands, FLOATS + INTEGERS, bool_)


def numbers(*operands: ArrayLike) -> list[Tensor]:
    """Is `promoted`, but bools become int32."""
    return _promoted(operands, FLOATS + INTEGERS, int32)


def floats(*operands: ArrayLike) -> list[Tensor]:
    """Is `promoted`, but bools and integers become float32."""
    return _promoted(operands, FLOATS, float32)


def as_ints(values: Ints) -> Shape:
    """A shape or axes, from one integer or several."""
    items = values if isinstance(values, Sequence) else [values]
    return tuple([operator.index(item) for item in items])


def axis_of(axis: int, ndim: int) -> int:
    """An axis counted from 0."""
    if not -ndim <= operator.index(axis) < ndim:
        raise IndexError(f"there is no axis {axis} in a tensor with {ndim} axes")
    return axis % ndim


def axes_of(axes: Ints | None, ndim: int) -> Shape:
    """Distinct axes counted from 0. None stands for all."""
    if axes is None:
        return tuple(range(ndim))
    result = tuple([axis_of(axis, ndim) for axis in as_ints(axes)])
    if len(set(result)) < len(result):
        raise ValueError(f"{axes} lists an axis twice")
    return result


def along(x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    """A tensor and one of its axes. None stands for the only axis of the flattened tensor."""
    if axis is None:
        return ops.reshape(x, (math.prod(x.shape),)), 0
    return x.snapshot(), axis_of(axis, x.ndim)


def with_length(shape: Shape, axis: int, *lengths: int) -> Shape:
    """A shape with any number of axes in place of one."""
    return (*shape[:axis], *lengths, *shape[axis + 1 :])
