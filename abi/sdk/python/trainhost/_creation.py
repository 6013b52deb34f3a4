"""Functions that make tensors. The default dtypes are float32 and int32."""

import math
from typing import Literal

from . import ops
from ._dtypes import DTypeLike, as_dtype, bool_, float32, result_type
from ._operands import as_ints, asarray, astype, constant
from ._tensor import Ints, Operand, Tensor


def full(shape: Ints, fill_value: Operand, dtype: DTypeLike | None = None, *, device: object = None) -> Tensor:
    """A tensor whose elements are all fill_value."""
    if isinstance(fill_value, Tensor):
        return ops.broadcast_to(asarray(fill_value, dtype), as_ints(shape))
    return constant([fill_value], as_ints(shape), as_dtype(dtype or result_type(fill_value)))


def zeros(shape: Ints, dtype: DTypeLike | None = None, *, device: object = None) -> Tensor:
    """A tensor of zeros."""
    return full(shape, 0.0, dtype)


def ones(shape: Ints, dtype: DTypeLike | None = None, *, device: object = None) -> Tensor:
    """A tensor of ones."""
    return full(shape, 1.0, dtype)


def full_like(x: Tensor, /, fill_value: Operand, dtype: DTypeLike | None = None, *, device: object = None) -> Tensor:
    """A tensor of x's shape and dtype whose elements are all fill_value."""
    return full(x.shape, fill_value, dtype or x.dtype)


def zeros_like(x: Tensor, /, dtype: DTypeLike | None = None, *, device: object = None) -> Tensor:
    """Zeros of x's shape and dtype."""
    return full_like(x, 0, dtype)


def ones_like(x: Tensor, /, dtype: DTypeLike | None = None, *, device: object = None) -> Tensor:
    """Ones of x's shape and dtype."""
    return full_like(x, 1, dtype)


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    dtype: DTypeLike | None = None,
    *,
    device: object = None,
) -> Tensor:
    """The numbers from start up to stop, which is left out. With one argument they start at 0."""
    if stop is None:
        start, stop = 0, start
    length = max(math.ceil((stop - start) / step), 0)
    dtype = as_dtype(dtype or result_type(start, stop, step))
    if start == 0 and step == 1:
        return ops.iota(length, dtype=dtype)
    return constant([start + index * step for index in range(length)], (length,), dtype)


def linspace(
    start: float,
    stop: float,
    /,
    num: int,
    *,
    dtype: DTypeLike | None = None,
    device: object = None,
    endpoint: bool = True,
) -> Tensor:
    """num evenly spaced numbers from start to stop."""
    intervals = max(num - 1 if endpoint else num, 1)
    return constant([start + (stop - start) * i / intervals for i in range(num)], (num,), as_dtype(dtype or float32))


def _diagonal_offsets(rows: int, columns: int) -> Tensor:
    """column - row, for each element of a matrix."""
    return ops.sub(ops.iota(columns), ops.reshape(ops.iota(rows), (rows, 1)))


def eye(
    n_rows: int, n_cols: int | None = None, /, *, k: int = 0, dtype: DTypeLike | None = None, device: object = None
) -> Tensor:
    """A matrix with ones on diagonal k, and zeros elsewhere."""
    return astype(ops.equal(_diagonal_offsets(n_rows, n_rows if n_cols is None else n_cols), k), dtype or float32)


def _offsets_of(x: Tensor) -> Tensor:
    if x.ndim < 2:
        raise ValueError(f"a triangle needs at least two axes, but the shape is {x.shape}")
    return _diagonal_offsets(*x.shape[-2:])


def _zero_unless(keep: Tensor, x: Tensor) -> Tensor:
    return ops.and_(keep, x) if x.dtype is bool_ else ops.select(keep, x, 0)


def tril(x: Tensor, /, k: int = 0) -> Tensor:
    """Matrices with zeros above diagonal k."""
    return _zero_unless(ops.less_equal(_offsets_of(x), k), x)


def triu(x: Tensor, /, k: int = 0) -> Tensor:
    """Matrices with zeros below diagonal k."""
    return _zero_unless(ops.greater_equal(_offsets_of(x), k), x)


def meshgrid(*arrays: Tensor, indexing: Literal["xy", "ij"] = "xy") -> tuple[Tensor, ...]:
    """The coordinates of a grid, from a vector for each axis. "xy" swaps the first two axes."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f'indexing must be "xy" or "ij", not {indexing!r}')
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shape = [arrays[axis].size for axis in axes]
    lines = [ops.reshape(x, [x.size] + [1] * (len(axes) - 1 - axis)) for x, axis in zip(arrays, axes)]
    return tuple(ops.broadcast_to(line, shape) for line in lines)


def random_uniform(shape: Ints = (), minval: Operand = 0.0, maxval: Operand = 1.0) -> Tensor:
    """Float32 values drawn evenly from [minval, maxval), anew for each batch and replica."""
    unit = ops.random_uniform(as_ints(shape))
    return unit if _are(minval, maxval, 0, 1) else minval + (maxval - minval) * unit


def random_normal(shape: Ints = (), mean: Operand = 0.0, stddev: Operand = 1.0) -> Tensor:
    """Float32 values from a normal distribution, anew for each batch and replica."""
    unit = ops.random_normal(as_ints(shape))
    return unit if _are(mean, stddev, 0, 1) else mean + stddev * unit


def _are(first: Operand, second: Operand, *values: float) -> bool:
    return not isinstance(first, Tensor) and not isinstance(second, Tensor) and (first, second) == values
