"""Sums, extremes and other statistics over axes. `axis=None` stands for all of them."""

import math
from collections.abc import Callable

from . import ops
from ._creation import ones
from ._dtypes import DTypeLike, bool_, float32
from ._elementwise import logical_not, sqrt, subtract
from ._manipulation import concat, moveaxis, split, take_slice
from ._operands import along, asarray, astype, axes_of, floats, numbers, with_length
from ._tensor import Ints, Operand, Shape, Tensor


def _reduce(reduction: Callable[..., Tensor], x: Tensor, axis: Ints | None, keepdims: bool) -> Tensor:
    axes = axes_of(axis, x.ndim)
    return reduction(x, axes=axes, keep_dims=keepdims) if axes else x


def _summable(x: Tensor, dtype: DTypeLike | None) -> Tensor:
    return numbers(asarray(x, dtype))[0]


def reduced_shape(shape: Shape, axes: Shape, keepdims: bool) -> Shape:
    return tuple(1 if axis in axes else n for axis, n in enumerate(shape) if keepdims or axis not in axes)


def sum(x: Tensor, /, axis: Ints | None = None, *, dtype: DTypeLike | None = None, keepdims: bool = False) -> Tensor:
    """The sum, accumulated in at least float32. Bools count as int32."""
    return _reduce(ops.sum, _summable(x, dtype), axis, keepdims)


def mean(x: Tensor, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """The mean. Over no elements it is 0, so that a replica without rows spoils no sum."""
    return _reduce(ops.mean, floats(x)[0], axis, keepdims)


def var(x: Tensor, /, axis: Ints | None = None, *, correction: float = 0.0, keepdims: bool = False) -> Tensor:
    """The variance about the mean, divided by n - correction. Over no elements it is 0."""
    (x,) = floats(x)
    return astype(_variance(x, axis, correction, keepdims), x.dtype)


def std(x: Tensor, /, axis: Ints | None = None, *, correction: float = 0.0, keepdims: bool = False) -> Tensor:
    """The square root of `var`."""
    (x,) = floats(x)
    return astype(sqrt(_variance(x, axis, correction, keepdims)), x.dtype)


def _variance(x: Tensor, axis: Ints | None, correction: float, keepdims: bool) -> Tensor:
    axes = axes_of(axis, x.ndim)
    variance = ops.moments(x, axes=axes, keep_dims=keepdims)[1] if axes else x - x
    count = math.prod(x.shape[one] for one in axes)
    if correction == 0 or count == 0:
        return variance
    return variance * (count / (count - correction) if count > correction else math.nan)


def max(x: Tensor, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """The largest element. Those that tie share the gradient. `th.maximum` compares two tensors."""
    return _extreme(ops.max, x, axis, keepdims)


def min(x: Tensor, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """The smallest element. Those that tie share the gradient. `th.minimum` compares two tensors."""
    return _extreme(ops.min, x, axis, keepdims)


def _extreme(reduction: Callable[..., Tensor], x: Tensor, axis: Ints | None, keepdims: bool) -> Tensor:
    if isinstance(axis, (Tensor, float)):
        raise TypeError("th.max and th.min take an axis; th.maximum and th.minimum compare two operands")
    x = asarray(x)
    return astype(_reduce(reduction, numbers(x)[0], axis, keepdims), x.dtype)


def count_nonzero(x: Tensor, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """The number of elements that are not 0."""
    return sum(astype(x, bool_), axis, keepdims=keepdims)


def any(x: Tensor, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """Whether any element is true."""
    return count_nonzero(x, axis, keepdims=keepdims) > 0


def all(x: Tensor, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """Whether every element is true."""
    return count_nonzero(logical_not(x), axis, keepdims=keepdims) == 0


def logsumexp(x: Tensor, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """log(sum(exp(x))), without overflow."""
    return _reduce(ops.logsumexp, floats(x)[0], axis, keepdims)


def _widened(x: Tensor) -> Tensor:
    return astype(x, float32) if x.dtype in ("float16", "bfloat16") else x


def prod(x: Tensor, /, axis: Ints | None = None, *, dtype: DTypeLike | None = None, keepdims: bool = False) -> Tensor:
    """The product. It multiplies halves, so its gradient is right at zeros too."""
    x = _summable(x, dtype)
    axes = axes_of(axis, x.ndim)
    shape = reduced_shape(x.shape, axes, keepdims)
    count = math.prod(x.shape[one] for one in axes)
    if count == 0:
        return ones(shape, x.dtype)
    factors = moveaxis(_widened(x), axes, range(len(axes))).reshape(count, *shape)
    while len(factors) > 1:
        if len(factors) % 2:
            factors = concat([factors, ones((1, *shape), factors.dtype)])
        first, second = split(factors, 2)
        factors = first * second
    return astype(factors[0], x.dtype)


def _line(x: Tensor, axis: int | None, dtype: DTypeLike | None, initial: int | None) -> tuple[Tensor, int]:
    """The tensor and the axis to accumulate along, perhaps with a value in front."""
    if axis is None and x.ndim > 1:
        raise ValueError(f"give the axis to accumulate along, since the shape is {x.shape}")
    x, axis = along(_summable(x, dtype), axis)
    return (x if initial is None else _pad_front(x, axis, 1, initial)), axis


def _pad_front(x: Tensor, axis: int, count: int, value: int) -> Tensor:
    return concat([ops.constant([value], shape=with_length(x.shape, axis, count), dtype=x.dtype), x], axis)


def cumulative_sum(
    x: Tensor, /, axis: int | None = None, *, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Tensor:
    """The running sum along an axis. With include_initial it starts with a 0."""
    x, axis = _line(x, axis, dtype, 0 if include_initial else None)
    return ops.cumsum(x, axis=axis)


def cumulative_prod(
    x: Tensor, /, axis: int | None = None, *, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Tensor:
    """The running product along an axis. With include_initial it starts with a 1."""
    x, axis = _line(x, axis, dtype, 1 if include_initial else None)
    products, span = _widened(x), 1  # Each element is the product of the `span` that end with it.
    while span < x.shape[axis]:
        products = products * _pad_front(take_slice(products, axis, slice(-span)), axis, span, 1)
        span *= 2
    return astype(products, x.dtype)


def cumsum(x: Tensor, /, axis: int | None = None) -> Tensor:
    """NumPy's `cumulative_sum`, which flattens x if there is no axis."""
    return cumulative_sum(*along(x, axis))


def cumprod(x: Tensor, /, axis: int | None = None) -> Tensor:
    """NumPy's `cumulative_prod`, which flattens x if there is no axis."""
    return cumulative_prod(*along(x, axis))


def diff(
    x: Tensor, /, *, axis: int = -1, n: int = 1, prepend: Operand | None = None, append: Operand | None = None
) -> Tensor:
    """The differences between neighbours along an axis, taken n times."""
    x, axis = along(x, axis)
    parts = [asarray(part, x.dtype) for part in (prepend, x, append) if part is not None]
    if len(parts) > 1:
        edge = with_length(x.shape, axis, 1)
        x = concat([part if part.ndim else ops.broadcast_to(part, edge) for part in parts], axis)
    for _ in range(n):
        x = subtract(take_slice(x, axis, slice(1, None)), take_slice(x, axis, slice(-1)))
    return x
