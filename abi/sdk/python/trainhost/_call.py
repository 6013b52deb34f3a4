"""What the host says about the hook that is running."""

from . import raw
from ._dtypes import BY_CODE, DType
from ._record import Record
from ._tensor import Tensor

_running: Record | None = None


def begin(record: Record) -> None:
    global _running
    _running = record


def current() -> Record:
    if _running is None:
        raise RuntimeError("no hook is running; do this inside a method such as forward or update")
    return _running


def training() -> bool:
    """Whether a training step is being traced, and not inference. Only then can variables be written."""
    return current().integer("training") != 0


def trainable() -> bool:
    """Whether the job lets this layer learn."""
    return current().integer("trainable") != 0


def compute_dtype() -> DType:
    """The dtype that layers take and return: 16 bits under mixed precision."""
    return BY_CODE[current().integer("compute_dtype")]


def global_step() -> Tensor:
    """The number of updates so far, as an int64 scalar. In a saved model it is that of the model's weights."""
    return Tensor(raw.global_step())


def step() -> Tensor:
    """`global_step`, which is 0 in the first update.

    An optimizer that a method applies more or less often than once a step gets its own count of updates.
    """
    return current().tensor("step") if current().has("step") else global_step()


def has_op(name: str) -> bool:
    """Whether the host has an op."""
    return raw.has_op(name) != 0
