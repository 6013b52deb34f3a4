"""The functions of neural networks that the array API standard lacks. `th.ops` has convolutions and pools."""

import math
from typing import Literal

from . import ops
from ._dtypes import FLOATS, DTypeLike, as_dtype, float32
from ._elementwise import erf, minimum, tanh, where
from ._hints import FOR_INTEGERS
from ._operands import asarray, floats
from ._tensor import Operand, Tensor
from ._transcendental import expm1


def sigmoid(x: Operand, /) -> Tensor:
    """1 / (1 + exp(-x))"""
    return ops.sigmoid(*floats(x))


def relu(x: Operand, /) -> Tensor:
    """max(x, 0), with gradient 0 at 0."""
    return ops.relu(*floats(x))


def leaky_relu(x: Tensor, /, negative_slope: float = 0.01) -> Tensor:
    """x where it is positive, and negative_slope x elsewhere."""
    return where(x > 0, x, negative_slope * x)


def elu(x: Tensor, /, alpha: float = 1.0) -> Tensor:
    """x where it is positive, and alpha (exp(x) - 1) elsewhere."""
    return where(x > 0, x, alpha * expm1(minimum(x, 0)))


def softplus(x: Operand, /) -> Tensor:
    """log(1 + exp(x)), without overflow."""
    return ops.softplus(*floats(x))


def log_sigmoid(x: Tensor, /) -> Tensor:
    """log(sigmoid(x)), without overflow."""
    return -softplus(-x)


def silu(x: Tensor, /) -> Tensor:
    """x sigmoid(x)"""
    return x * sigmoid(x)


def gelu(x: Tensor, /, approximate: bool | Literal["none", "tanh"] = False) -> Tensor:
    """x (1 + erf(x / sqrt(2))) / 2, or its approximation with tanh."""
    if approximate in (False, "none"):
        return 0.5 * x * (1 + erf(x * math.sqrt(0.5)))
    return 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x)))


def softmax(x: Tensor, /, axis: int = -1) -> Tensor:
    """exp(x) / sum(exp(x)) along an axis."""
    return ops.softmax(*floats(x), axis=axis)


def log_softmax(x: Tensor, /, axis: int = -1) -> Tensor:
    """x - log(sum(exp(x))) along an axis."""
    return ops.log_softmax(*floats(x), axis=axis)


def one_hot(indices: Tensor, /, num_classes: int, *, dtype: DTypeLike = float32) -> Tensor:
    """Adds a last axis that is 1 at each index and 0 elsewhere."""
    if asarray(indices).dtype in FLOATS:
        raise TypeError(f"indices must be integers, not floats; {FOR_INTEGERS}")
    return ops.one_hot(asarray(indices), num_classes, dtype=as_dtype(dtype))
