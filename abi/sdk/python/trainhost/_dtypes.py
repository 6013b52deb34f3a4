"""The element types, and the rules by which two of them become one."""

from __future__ import annotations

import enum
from typing import NamedTuple, TypeAlias

from . import _tensor, raw


class DType(enum.StrEnum):
    """The element type of a tensor. It equals its name."""

    float32 = "float32"
    float16 = "float16"
    bfloat16 = "bfloat16"
    int32 = "int32"
    int64 = "int64"
    bool = "bool"

    def __repr__(self) -> str:
        return f"th.{self}"


float32 = DType.float32
float16 = DType.float16
bfloat16 = DType.bfloat16
int32 = DType.int32
int64 = DType.int64
bool_ = DType.bool

FLOATS = (float32, float16, bfloat16)
INTEGERS = (int32, int64)
BY_CODE = {
    raw.DTYPE_FLOAT32: float32,
    raw.DTYPE_FLOAT16: float16,
    raw.DTYPE_BFLOAT16: bfloat16,
    raw.DTYPE_INT32: int32,
    raw.DTYPE_INT64: int64,
    raw.DTYPE_BOOL: bool_,
}

DTypeLike: TypeAlias = str | type[float] | type[int] | type[bool]

_BY_SPELLING: dict[object, DType] = {float: float32, int: int32, bool: bool_, **{dtype: dtype for dtype in DType}}
_KINDS = {
    "bool": (bool_,),
    "signed integer": INTEGERS,
    "unsigned integer": (),
    "integral": INTEGERS,
    "real floating": FLOATS,
    "complex floating": (),
    "numeric": FLOATS + INTEGERS,
}


def as_dtype(dtype: DTypeLike) -> DType:
    if dtype not in _BY_SPELLING:
        raise TypeError(f"{dtype!r} is no dtype; there are {', '.join(DType)}")
    return _BY_SPELLING[dtype]


def dtype_of_number(number: float) -> DType:
    if isinstance(number, bool):
        return bool_
    return int32 if isinstance(number, int) else float32


def _kind_order(dtype: DType) -> int:
    return 2 if dtype in FLOATS else 1 if dtype in INTEGERS else 0


def _promote(first: DType, second: DType) -> DType:
    if first is second or _kind_order(first) != _kind_order(second):
        return max(first, second, key=_kind_order)
    return float32 if first in FLOATS else int64


def result_type(*arrays_and_dtypes: _tensor.Operand | DTypeLike) -> DType:
    """The dtype that an operation on all of these gives.

    Within a kind the wider dtype wins. Between kinds, floats win over integers and integers over bools, as in JAX.
    A Python number counts only if it is of a higher kind than all the rest.
    """
    joint = of_numbers = bool_
    for item in arrays_and_dtypes:
        if isinstance(item, _tensor.Tensor):
            joint = _promote(joint, item.dtype)
        elif isinstance(item, (int, float)):
            of_numbers = _promote(of_numbers, dtype_of_number(item))
        else:
            joint = _promote(joint, as_dtype(item))
    return max(joint, of_numbers, key=_kind_order)


def can_cast(from_: _tensor.Tensor | DTypeLike, to: DTypeLike, /) -> bool:
    """Whether `to` is of the same kind, and holds every value of `from_`."""
    source, target = result_type(from_), as_dtype(to)
    return _kind_order(source) == _kind_order(target) and _promote(source, target) is target


def isdtype(dtype: DTypeLike, kind: str | tuple[str, ...]) -> bool:
    """Whether dtype is that dtype, or of a kind such as "real floating" or "integral", or one of a tuple of those."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, one) for one in kind)
    return as_dtype(dtype) in (_KINDS[kind] if kind in _KINDS else (as_dtype(kind),))


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    @property
    def tiny(self) -> float:
        return self.smallest_normal


class IntInfo(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DType


def finfo(type: _tensor.Tensor | DTypeLike, /) -> FloatInfo:
    """The precision and the range of a floating-point dtype."""
    dtype = result_type(type)
    if dtype not in FLOATS:
        raise TypeError(f"{dtype} is no floating-point dtype; use th.iinfo for integers")
    bits, fraction_bits, exponent = {float32: (32, 23, 127), float16: (16, 10, 15), bfloat16: (16, 7, 127)}[dtype]
    eps = 2.0**-fraction_bits
    largest = (2 - eps) * 2.0**exponent
    return FloatInfo(bits, eps, largest, -largest, 2.0 ** (1 - exponent), dtype)


def iinfo(type: _tensor.Tensor | DTypeLike, /) -> IntInfo:
    """The range of an integer dtype."""
    dtype = result_type(type)
    if dtype not in INTEGERS:
        raise TypeError(f"{dtype} is no integer dtype; use th.finfo for floats")
    bits = 32 if dtype is int32 else 64
    return IntInfo(bits, 2 ** (bits - 1) - 1, -(2 ** (bits - 1)), dtype)


class NamespaceInfo:
    """What the array API standard lets a program ask about this namespace."""

    def capabilities(self) -> dict[str, bool | None]:
        return {"boolean indexing": False, "data-dependent shapes": False, "max dimensions": None}

    def default_device(self) -> str:
        return _tensor.DEVICE

    def devices(self) -> tuple[str, ...]:
        return (_tensor.DEVICE,)

    def default_dtypes(self, *, device: object = None) -> dict[str, DType]:
        return {"real floating": float32, "integral": int32, "indexing": int32}

    def dtypes(self, *, device: object = None, kind: str | tuple[str, ...] | None = None) -> dict[str, DType]:
        return {str(dtype): dtype for dtype in DType if kind is None or isdtype(dtype, kind)}
