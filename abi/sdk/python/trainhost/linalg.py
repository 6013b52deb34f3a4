"""The linear algebra extension of the array API standard. Matrices are on the last two axes.

Factorizations run on the host in float64. A matrix that does not suit one stops the run with an error.
"""

import math
from typing import TYPE_CHECKING, Literal, NamedTuple

from . import _hints, ops
from ._control import scan
from ._creation import arange, eye
from ._dtypes import DTypeLike, finfo, float32
from ._elementwise import abs, log, sign, where
from ._manipulation import broadcast_to, concat, matrix_transpose, moveaxis, stack, unstack
from ._operands import asarray, astype, floats
from ._products import matmul, outer, tensordot, vecdot
from ._reductions import count_nonzero, max, min, prod, sum
from ._searching import argmax
from ._tensor import Ints, Operand, Tensor

__all__ = [
    "cholesky", "cross", "det", "diag", "diagonal", "eigh", "eigvalsh", "inv", "matmul", "matrix_norm",
    "matrix_power", "matrix_rank", "matrix_transpose", "norm", "outer", "pinv", "qr", "slogdet", "solve", "svd",
    "svdvals", "tensordot", "trace", "vecdot", "vector_norm",
]  # fmt: skip

if not TYPE_CHECKING:  # A type checker would take any name for an attribute.

    def __getattr__(name: str) -> object:
        raise _hints.missing_in_linalg(name)


class EighResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


class SVDResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


def vector_norm(x: Tensor, /, *, axis: Ints | None = None, keepdims: bool = False, ord: float = 2) -> Tensor:
    """The norm of the elements along some axes, or of all. At zero its gradient is 0."""
    (x,) = floats(x)
    if ord == 0:
        return astype(count_nonzero(x, axis, keepdims=keepdims), x.dtype)
    if math.isinf(ord):
        return (max if ord > 0 else min)(abs(x), axis, keepdims=keepdims)
    if ord == 1:
        return sum(abs(x), axis, keepdims=keepdims)
    wide = astype(x, float32)  # Squares overflow in float16.
    total = sum(wide**2 if ord == 2 else abs(wide) ** ord, axis, keepdims=keepdims)
    is_zero = total == 0
    root = where(is_zero, 1, total) ** (1 / ord)
    return astype(where(is_zero, 0 if ord > 0 else math.inf, root), x.dtype)


def matrix_norm(x: Tensor, /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] = "fro") -> Tensor:
    """The Frobenius norm, the nuclear norm, or that of order 1, 2, inf or their negatives."""
    if ord == "fro":
        result = vector_norm(x, axis=(-2, -1))
    elif ord == "nuc":
        result = sum(svdvals(x), -1)
    elif ord in (1, -1, 2, -2, math.inf, -math.inf):
        lines = svdvals(x) if ord in (2, -2) else vector_norm(x, axis=-1 if math.isinf(ord) else -2, ord=1)
        result = max(lines, -1) if ord > 0 else min(lines, -1)
    else:
        raise ValueError(f'a matrix norm\'s ord is "fro", "nuc", 1, 2, inf or a negative of those, not {ord!r}')
    return result[..., None, None] if keepdims else result


def norm(
    x: Tensor, /, ord: float | Literal["fro", "nuc"] | None = None, axis: Ints | None = None, keepdims: bool = False
) -> Tensor:
    """NumPy's norm: `vector_norm`, or `matrix_norm` if there is an ord and two axes."""
    if ord is None:
        return vector_norm(x, axis=axis, keepdims=keepdims)
    axes = range(x.ndim) if axis is None else [axis] if isinstance(axis, int) else axis
    if len(axes) == 1 and not isinstance(ord, str):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError(f"a norm of order {ord!r} cannot be over {len(axes)} axes; see th.linalg.vector_norm")
    result = matrix_norm(moveaxis(x, axes, (-2, -1)), keepdims=keepdims, ord=ord)
    return moveaxis(result, (-2, -1), axes) if keepdims else result


def diagonal(x: Tensor, /, *, offset: int = 0) -> Tensor:
    """The elements [i, i + offset] of each matrix."""
    rows, columns = _sides(x)
    positions = [i * columns + i + offset for i in range(rows) if 0 <= i + offset < columns]
    return ops.gather(x.flatten(-2), asarray(positions, int), axis=-1)


def diag(x: Tensor, /, k: int = 0) -> Tensor:
    """The matrix with a vector on diagonal k, or that diagonal of a matrix."""
    if x.ndim != 1:
        return diagonal(x, offset=k)
    padded = ops.pad(x, (k, 0) if k > 0 else (0, -k))
    return astype(where(eye(len(padded), k=k, dtype=bool), padded, 0), x.dtype)


def trace(x: Tensor, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Tensor:
    """The sum of each matrix's diagonal."""
    return sum(diagonal(x, offset=offset), -1, dtype=dtype)


def cross(x1: Tensor, x2: Tensor, /, *, axis: int = -1) -> Tensor:
    """The cross products of the vectors of length 3 along an axis."""
    if x1.shape[axis] != 3 or x2.shape[axis] != 3:
        raise ValueError(f"a cross product needs length 3 on axis {axis}, but the shapes are {x1.shape} and {x2.shape}")
    a, b = unstack(x1, axis), unstack(x2, axis)
    return stack([a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)], axis)


def _sides(x: Tensor) -> tuple[int, int]:
    if x.ndim < 2:
        raise ValueError(f"expected matrices, but the shape is {x.shape}")
    return x.shape[-2], x.shape[-1]


def _identity_like(x: Tensor) -> Tensor:
    rows, columns = _sides(x)
    if rows != columns:
        raise ValueError(f"expected square matrices, but the shape is {x.shape}")
    return eye(rows, dtype=x.dtype)


def cholesky(x: Tensor, /, *, upper: bool = False) -> Tensor:
    """The lower triangular L with x = L @ L.mT, or its transpose."""
    lower = ops.cholesky(*floats(x))
    return lower.mT if upper else lower


def eigh(x: Tensor, /) -> EighResult:
    """The eigenvalues of symmetric matrices in ascending order, and the unit eigenvectors as columns."""
    return EighResult(*ops.eigh(*floats(x)))


def eigvalsh(x: Tensor, /) -> Tensor:
    """The eigenvalues of symmetric matrices in ascending order."""
    return eigh(x).eigenvalues


def _completed(q: Tensor) -> Tensor:
    """Adds orthonormal columns until the matrices are square. They are the null space of q @ q.mT."""
    rows, columns = _sides(q)
    if rows == columns:
        return q
    wide = astype(q, float32)
    return concat([q, astype(eigh(wide @ wide.mT).eigenvectors[..., : rows - columns], q.dtype)], -1)


def qr(x: Tensor, /, *, mode: Literal["reduced", "complete"] = "reduced") -> QRResult:
    """Q with orthonormal columns and an upper triangular R with x = Q @ R. The diagonal of R is not negative."""
    if mode not in ("reduced", "complete"):
        raise ValueError(f'mode must be "reduced" or "complete", not {mode!r}')
    q, r = ops.qr(*floats(x))
    if mode == "reduced":
        return QRResult(q, r)
    return QRResult(_completed(q), ops.pad(r, [0, 0] * (r.ndim - 2) + [0, x.shape[-2] - r.shape[-2], 0, 0]))


def svd(x: Tensor, /, full_matrices: bool = True) -> SVDResult:
    """U, the singular values in descending order, and Vh. With full_matrices=False, x = (U * S[..., None, :]) @ Vh."""
    u, s, vh = ops.svd(*floats(x))
    if not full_matrices:
        return SVDResult(u, s, vh)
    return SVDResult(_completed(u), s, vh if vh.shape[-2] == vh.shape[-1] else _completed(vh.mT).mT)


def svdvals(x: Tensor, /) -> Tensor:
    """The singular values in descending order."""
    return svd(x, full_matrices=False).S


def solve(x1: Tensor, x2: Tensor, /) -> Tensor:
    """The x with x1 @ x = x2. x2 is matrices, or one vector."""
    return ops.solve(*floats(x1, x2))


def inv(x: Tensor, /) -> Tensor:
    """The inverse of square matrices."""
    return solve(x, _identity_like(x))


def _is_significant(x: Tensor, values: Tensor, rtol: Operand | None) -> Tensor:
    """Which of the singular values of x stand out from rounding."""
    if rtol is None:
        rtol = sorted(_sides(x))[-1] * finfo(values).eps
    return values > values[..., :1] * asarray(rtol)[..., None]


def matrix_rank(x: Tensor, /, *, rtol: Operand | None = None) -> Tensor:
    """The number of singular values above rtol times the largest."""
    return sum(_is_significant(x, svdvals(x), rtol), -1)


def pinv(x: Tensor, /, *, rtol: Operand | None = None) -> Tensor:
    """The pseudo-inverse. Singular values up to rtol times the largest count as 0."""
    u, s, vh = svd(x, full_matrices=False)
    counts = _is_significant(x, s, rtol)
    return (vh.mT * where(counts, 1 / where(counts, s, 1), 0)[..., None, :]) @ u.mT


def matrix_power(x: Tensor, n: int, /) -> Tensor:
    """The product of n times x. A negative n inverts it."""
    identity = _identity_like(x)
    if n < 0:
        return matrix_power(inv(x), -n)
    if n < 2:
        return asarray(x) if n else broadcast_to(identity, x.shape)
    half = matrix_power(x, n // 2)
    return half @ half @ x if n % 2 else half @ half


def _pivots(x: Tensor) -> Tensor:
    """The factors [n, ...] of the determinant, by Gaussian elimination with row swaps."""
    rows = arange(len(_identity_like(x)))

    def eliminate(a: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
        best = argmax(where(rows >= k, abs(a[..., k]), -1), -1, keepdims=True)
        swapped = where(rows == k, best, where(rows == best, k, rows))
        a = ops.take_along_axis(a, swapped[..., None], axis=-2)
        row = ops.gather(a, k, axis=-2)
        pivot = row[..., k, None]
        factors = where(rows > k, a[..., k] / where(pivot == 0, 1, pivot), 0)
        return a - factors[..., None] * row[..., None, :], where(best == k, pivot, -pivot)[..., 0]

    return asarray(scan(eliminate, astype(x, float32), rows)[1])


def det(x: Tensor, /) -> Tensor:
    """The determinant of square matrices."""
    (x,) = floats(x)
    return astype(prod(_pivots(x), 0), x.dtype)


def slogdet(x: Tensor, /) -> SlogdetResult:
    """The sign of the determinant, and the logarithm of its magnitude."""
    (x,) = floats(x)
    pivots = _pivots(x)
    return SlogdetResult(astype(prod(sign(pivots), 0), x.dtype), astype(sum(log(abs(pivots)), 0), x.dtype))
