"""Tensors. Their operators and methods only spell the functions of the package."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import trainhost as th

from . import _hints, raw

if TYPE_CHECKING:
    from ._dtypes import DType, DTypeLike
    from ._indexing import Index, Updater

Shape: TypeAlias = tuple[int, ...]
Ints: TypeAlias = int | Sequence[int]

DEVICE = "default"

_numbers = itertools.count()


def restart_numbers() -> None:
    """A tensor's hash is its number within the call, so that a set of them has one order in every replica's trace."""
    global _numbers
    _numbers = itertools.count()


class Tensor:
    """An array that the host will compute. Its shape and dtype are known, and its values are not.

    It never changes, and is valid until the hook that got it returns.
    """

    __slots__ = ("_dtype", "_number", "_shape", "handle", "is_bypassed", "is_read", "transpose_of")
    _kind = "Tensor"

    def __init__(self, handle: raw.Handle) -> None:
        self.handle = handle
        self._number = next(_numbers)
        self._dtype: DType | None = None
        self._shape: Shape | None = None
        # A variable's value, or a cast of it.
        self.is_read = False
        # A product reads `transpose_of` in place of its transpose, which is then bypassed.
        self.transpose_of: Tensor | None = None
        self.is_bypassed = False

    def snapshot(self) -> Tensor:
        """The tensor itself, or a variable's present value."""
        return self

    @property
    def dtype(self) -> DType:
        if self._dtype is None:
            self._dtype = th._dtypes.BY_CODE[raw.dtype(self.handle)]
        return self._dtype

    @property
    def shape(self) -> Shape:
        if self._shape is None:
            self._shape = tuple([raw.dim(self.handle, axis) for axis in range(raw.rank(self.handle))])
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def T(self) -> Tensor:
        """The tensor with its axes in the opposite order."""
        return th.transpose(self)

    @property
    def mT(self) -> Tensor:
        """The tensor with its last two axes swapped."""
        return th.matrix_transpose(self)

    @property
    def at(self) -> Updater:
        """`x.at[index].set(values)` and `.add(values)` give a changed copy, as in JAX."""
        return th._indexing.Updater(self.snapshot())

    @property
    def is_mirrored(self) -> bool:
        """Whether it is known to be the same on all replicas."""
        return raw.is_mirrored(self.handle) != 0

    @property
    def device(self) -> str:
        """The job chooses the device, so a plugin sees only one."""
        return DEVICE

    def to_device(self, device: object, /, *, stream: None = None) -> Tensor:
        return self

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        return th

    def __repr__(self) -> str:
        return f"{self._kind}(shape={self.shape}, dtype={self.dtype})"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor with no axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        if not self.shape:
            raise TypeError("a tensor with no axes cannot be iterated over or unpacked")
        return iter(th.unstack(self))

    def __getitem__(self, index: Index, /) -> Tensor:
        return th._indexing.get(self.snapshot(), index)

    def __setitem__(self, index: Index, value: Operand, /) -> NoReturn:
        raise TypeError("a tensor cannot be changed; write x = x.at[index].set(value), or th.stack a list of the parts")

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a tensor has no value while the plugin is traced, so `if`, `while`, `and`, `or`, `not`, max() and min() "
            "cannot test it; use th.where(condition, a, b) for each element, th.cond for a branch, "
            "&, | and ~ for logic, or th.maximum and th.minimum"
        )

    def _has_no_number(self) -> NoReturn:
        raise TypeError(
            "a tensor has no value while the plugin is traced, so it cannot become a Python number; "
            "compute with th.sqrt and the like in place of the module math, convert with th.astype, "
            "loop with th.fori_loop, and see values with th.debug_print"
        )

    __float__ = __int__ = __index__ = __complex__ = item = tolist = _has_no_number

    def __format__(self, spec: str) -> str:
        if spec:
            self._has_no_number()
        return repr(self)

    if not TYPE_CHECKING:  # A type checker would take any name for an attribute.

        def __getattr__(self, name: str) -> NoReturn:
            raise _hints.missing_attribute(self, self._kind, name)

    def __hash__(self) -> int:
        return self._number

    def __eq__(self, other: Operand, /) -> Tensor:  # type: ignore[override]
        return NotImplemented if other is None else th.equal(self, other)

    def __ne__(self, other: Operand, /) -> Tensor:  # type: ignore[override]
        return NotImplemented if other is None else th.not_equal(self, other)

    def __lt__(self, other: Operand, /) -> Tensor:
        return th.less(self, other)

    def __le__(self, other: Operand, /) -> Tensor:
        return th.less_equal(self, other)

    def __gt__(self, other: Operand, /) -> Tensor:
        return th.greater(self, other)

    def __ge__(self, other: Operand, /) -> Tensor:
        return th.greater_equal(self, other)

    def __pos__(self) -> Tensor:
        return th.positive(self)

    def __neg__(self) -> Tensor:
        return th.negative(self)

    def __abs__(self) -> Tensor:
        return th.abs(self)

    def __invert__(self) -> Tensor:
        return th.bitwise_invert(self)

    def __add__(self, other: Operand, /) -> Tensor:
        return th.add(self, other)

    def __radd__(self, other: Operand, /) -> Tensor:
        return th.add(other, self)

    def __sub__(self, other: Operand, /) -> Tensor:
        return th.subtract(self, other)

    def __rsub__(self, other: Operand, /) -> Tensor:
        return th.subtract(other, self)

    def __mul__(self, other: Operand, /) -> Tensor:
        return th.multiply(self, other)

    def __rmul__(self, other: Operand, /) -> Tensor:
        return th.multiply(other, self)

    def __truediv__(self, other: Operand, /) -> Tensor:
        return th.divide(self, other)

    def __rtruediv__(self, other: Operand, /) -> Tensor:
        return th.divide(other, self)

    def __floordiv__(self, other: Operand, /) -> Tensor:
        return th.floor_divide(self, other)

    def __rfloordiv__(self, other: Operand, /) -> Tensor:
        return th.floor_divide(other, self)

    def __mod__(self, other: Operand, /) -> Tensor:
        return th.remainder(self, other)

    def __rmod__(self, other: Operand, /) -> Tensor:
        return th.remainder(other, self)

    def __pow__(self, other: Operand, /) -> Tensor:
        return th.pow(self, other)

    def __rpow__(self, other: Operand, /) -> Tensor:
        return th.pow(other, self)

    def __matmul__(self, other: Tensor, /) -> Tensor:
        return th.matmul(self, other)

    def __rmatmul__(self, other: Tensor, /) -> Tensor:
        return th.matmul(other, self)

    def __and__(self, other: Operand, /) -> Tensor:
        return th.bitwise_and(self, other)

    def __rand__(self, other: Operand, /) -> Tensor:
        return th.bitwise_and(other, self)

    def __or__(self, other: Operand, /) -> Tensor:
        return th.bitwise_or(self, other)

    def __ror__(self, other: Operand, /) -> Tensor:
        return th.bitwise_or(other, self)

    def __xor__(self, other: Operand, /) -> Tensor:
        return th.bitwise_xor(self, other)

    def __rxor__(self, other: Operand, /) -> Tensor:
        return th.bitwise_xor(other, self)

    def __lshift__(self, other: Operand, /) -> Tensor:
        return th.bitwise_left_shift(self, other)

    def __rlshift__(self, other: Operand, /) -> Tensor:
        return th.bitwise_left_shift(other, self)

    def __rshift__(self, other: Operand, /) -> Tensor:
        return th.bitwise_right_shift(self, other)

    def __rrshift__(self, other: Operand, /) -> Tensor:
        return th.bitwise_right_shift(other, self)

    def astype(self, dtype: DTypeLike, /) -> Tensor:
        return th.astype(self, dtype)

    def reshape(self, *shape: Ints) -> Tensor:
        return th.reshape(self, _spread(shape))

    def transpose(self, *axes: Ints) -> Tensor:
        """Reorders all axes as in NumPy, or swaps two of three or more as in PyTorch."""
        order = _spread(axes)
        if len(axes) == 2 and self.ndim > 2:
            return th.swapaxes(self, *order)
        if len(axes) == 2 and self.ndim == 2 and order[0] in (0, -2) and order[1] in (1, -1):
            raise ValueError(f"transpose{order} of a matrix swaps its axes in PyTorch, and not in NumPy; write x.T")
        return th.transpose(self, order or None)

    def permute(self, *axes: Ints) -> Tensor:
        return th.permute_dims(self, _spread(axes))

    def swapaxes(self, axis1: int, axis2: int) -> Tensor:
        return th.swapaxes(self, axis1, axis2)

    def flatten(self, start: int = 0) -> Tensor:
        """Joins the axes from `start` on."""
        return th.reshape(self, (*self.shape[:start], math.prod(self.shape[start:])))

    def ravel(self) -> Tensor:
        return self.flatten()

    def squeeze(self, axis: Ints | None = None) -> Tensor:
        return th.squeeze(self, axis)

    def unsqueeze(self, axis: int) -> Tensor:
        return th.expand_dims(self, axis)

    def chunk(self, chunks: int, axis: int = 0) -> list[Tensor]:
        return th.split(self, chunks, axis)

    def sum(self, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
        return th.sum(self, axis, keepdims=keepdims)

    def prod(self, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
        return th.prod(self, axis, keepdims=keepdims)

    def mean(self, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
        return th.mean(self, axis, keepdims=keepdims)

    def max(self, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
        return th.max(self, axis, keepdims=keepdims)

    def min(self, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
        return th.min(self, axis, keepdims=keepdims)

    def all(self, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
        return th.all(self, axis, keepdims=keepdims)

    def any(self, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
        return th.any(self, axis, keepdims=keepdims)

    def var(self, axis: Ints | None = None, *, correction: float = 0.0, keepdims: bool = False) -> Tensor:
        return th.var(self, axis, correction=correction, keepdims=keepdims)

    def std(self, axis: Ints | None = None, *, correction: float = 0.0, keepdims: bool = False) -> Tensor:
        return th.std(self, axis, correction=correction, keepdims=keepdims)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        return th.argmax(self, axis, keepdims=keepdims)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        return th.argmin(self, axis, keepdims=keepdims)

    def norm(self, *, axis: Ints | None = None, keepdims: bool = False) -> Tensor:
        return th.linalg.vector_norm(self, axis=axis, keepdims=keepdims)

    def cumsum(self, axis: int | None = None) -> Tensor:
        return th.cumsum(self, axis)

    def clip(self, min: Operand | None = None, max: Operand | None = None) -> Tensor:
        return th.clip(self, min, max)

    clamp = clip

    def dot(self, other: Tensor, /) -> Tensor:
        return th.dot(self, other)

    def pow(self, exponent: Operand, /) -> Tensor:
        return th.pow(self, exponent)

    def abs(self) -> Tensor:
        return th.abs(self)

    def sign(self) -> Tensor:
        return th.sign(self)

    def square(self) -> Tensor:
        return th.square(self)

    def sqrt(self) -> Tensor:
        return th.sqrt(self)

    def rsqrt(self) -> Tensor:
        return th.rsqrt(self)

    def exp(self) -> Tensor:
        return th.exp(self)

    def log(self) -> Tensor:
        return th.log(self)

    def tanh(self) -> Tensor:
        return th.tanh(self)

    def sigmoid(self) -> Tensor:
        return th.sigmoid(self)

    def detach(self) -> Tensor:
        return th.stop_gradient(self)


Operand: TypeAlias = Tensor | float


def _spread(arguments: tuple[Any, ...]) -> Shape:
    """Reads both f(2, 3) and f((2, 3))."""
    if len(arguments) == 1 and isinstance(arguments[0], Sequence):
        return tuple(arguments[0])
    return arguments
