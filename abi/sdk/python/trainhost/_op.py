"""Applies the host's ops as they are, with no promotion."""

from collections.abc import Iterable

from . import raw
from ._record import Record
from ._tensor import Operand, Tensor


def handle_of(operand: Operand) -> raw.Handle:
    """A number becomes a scalar that takes the dtype of what it meets."""
    if isinstance(operand, Tensor):
        return operand.snapshot().handle
    if isinstance(operand, (int, float)):
        return raw.scalar(float(operand))
    raise TypeError(f"expected a tensor or a number, but got {describe(operand)}")


def handles_of(operands: Iterable[Operand]) -> list[raw.Handle]:
    return [handle_of(operand) for operand in operands]


def tensors_of(handles: Iterable[raw.Handle]) -> list[Tensor]:
    return [Tensor(handle) for handle in handles]


def describe(value: object) -> str:
    """Names a value's type for a message."""
    return "None" if value is None else f"a value of type {type(value).__name__}"


def op(name: str, /, *inputs: Operand, **attributes: object) -> Tensor:
    """Applies any of the host's ops by name, and returns its first result. `th.ops` has a typed function for each."""
    return Tensor(raw.op(name, handles_of(inputs), Record.of(attributes).handle if attributes else 0))


def op_result(first: Tensor, index: int) -> Tensor:
    """Another result of the op whose first result is given."""
    return Tensor(raw.op_result(first.handle, index))
