"""Products of vectors, matrices and tensors."""

import math
from collections.abc import Sequence

from . import ops
from ._dtypes import FLOATS, result_type
from ._manipulation import matrix_transpose, moveaxis
from ._operands import asarray, astype, axes_of, floats, numbers
from ._reductions import sum
from ._tensor import Ints, Tensor


def matmul(x1: Tensor, x2: Tensor, /) -> Tensor:
    """x1 @ x2: the matrix product over the last two axes. Leading axes broadcast, and either may be a vector."""
    x1, x2 = asarray(x1), asarray(x2)
    if x1.ndim == 0 or x2.ndim == 0 or x1.shape[-1] != x2.shape[-min(x2.ndim, 2)]:
        raise ValueError(f"the shapes {x1.shape} and {x2.shape} do not fit a matrix product, (..., m, k) @ (..., k, n)")
    if x2.ndim == 1:
        return matmul(x1, x2[:, None])[..., 0]
    if x1.ndim == 1:
        return matmul(x1[None], x2)[..., 0, :]
    dtype = result_type(x1, x2)
    if dtype not in FLOATS:  # The host multiplies only floats, which would round large integers.
        return astype(sum(x1[..., None, :] * matrix_transpose(x2)[..., None, :, :], -1), dtype)
    a, is_a_transposed = _untransposed(x1)
    b, is_b_transposed = _untransposed(x2)
    return ops.matmul(astype(a, dtype), astype(b, dtype), transpose_a=is_a_transposed, transpose_b=is_b_transposed)


def _untransposed(x: Tensor) -> tuple[Tensor, bool]:
    """A product that transposes an operand itself also gives its gradient in the right layout, which saves a copy."""
    if x.transpose_of is None:
        return x, False
    x.is_bypassed = True
    return x.transpose_of, True


def tensordot(x1: Tensor, x2: Tensor, /, axes: int | Sequence[Ints] = 2) -> Tensor:
    """Sums products over the last `axes` axes of x1 and the first of x2, or over a pair of lists of axes."""
    first, second = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    first, second = axes_of(first, x1.ndim), axes_of(second, x2.ndim)
    lengths = [x1.shape[axis] for axis in first]
    if lengths != [x2.shape[axis] for axis in second]:
        raise ValueError(f"the axes {first} of shape {x1.shape} do not match the axes {second} of shape {x2.shape}")
    a, b = moveaxis(x1, first, range(-len(first), 0)), moveaxis(x2, second, range(len(second)))
    rows, columns, inner = a.shape[: a.ndim - len(first)], b.shape[len(second) :], math.prod(lengths)
    return matmul(a.reshape(math.prod(rows), inner), b.reshape(inner, math.prod(columns))).reshape(rows + columns)


def vecdot(x1: Tensor, x2: Tensor, /, *, axis: int = -1) -> Tensor:
    """The dot products of the vectors along an axis. The other axes broadcast."""
    a, b = (moveaxis(x, axis, -1) for x in numbers(x1, x2))
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"the shapes {x1.shape} and {x2.shape} differ on axis {axis}")
    return sum(a * b, -1)


def dot(x1: Tensor, x2: Tensor, /) -> Tensor:
    """NumPy's dot: sums over the last axis of x1 and the second last of x2."""
    x1, x2 = asarray(x1), asarray(x2)
    if x1.ndim == 0 or x2.ndim == 0:
        return x1 * x2
    return matmul(x1, x2) if x2.ndim <= 2 else tensordot(x1, x2, (-1, -2))


def outer(x1: Tensor, x2: Tensor, /) -> Tensor:
    """The matrix of the products of each element of x1 with each of x2."""
    return x1.flatten()[:, None] * x2.flatten()


def einsum(equation: str, /, *operands: Tensor) -> Tensor:
    """Sums of products by an equation in NumPy's notation, such as "bqd,bkd->bqk". The result holds floats."""
    return ops.einsum(*floats(*operands), equation=equation)
