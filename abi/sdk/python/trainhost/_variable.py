"""Variables: the state that the host keeps between steps."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NoReturn, TypeAlias

from . import initializers, raw
from ._dtypes import DTypeLike, as_dtype, float32
from ._manipulation import broadcast_to
from ._op import describe, handle_of
from ._operands import as_ints, asarray
from ._record import Record
from ._replicas import Aggregation, aggregation_code, in_cross_replica_context
from ._tensor import Ints, Operand, Shape, Tensor

Initializer: TypeAlias = str | float | Tensor | Mapping[str, Any] | Callable[..., Any]

_OTHER_NAMES = {
    "xavier_uniform": "glorot_uniform",
    "xavier_normal": "glorot_normal",
    "kaiming_uniform": "he_uniform",
    "kaiming_normal": "he_normal",
}


class Variable(Tensor):
    """State that lasts from step to step. As an operand it stands for its present value, as `read()` does.

    Writes convert the value to the variable's dtype, take effect in program order, carry no gradient, and return the
    new value. A write to a mirrored variable in the replica context is first aggregated the variable's way.
    """

    __slots__ = ("collections", "is_used", "is_written", "name", "slots", "starts_uniform")
    _kind = "Variable"

    def __init__(self, handle: raw.Handle, name: str = "", collections: Sequence[str] = ()) -> None:
        super().__init__(handle)
        self.name = name
        """In an optimizer, the whole name, such as "dense/kernel". Otherwise the one that it was created by, if any."""
        self.collections = tuple(collections)
        # What this call has done with it, by which an optimizer that forgets to write is refused.
        self.is_used = self.is_written = self.starts_uniform = False
        self.slots: list[Variable] = []

    def read(self) -> Tensor:
        """A snapshot of the value, in the variable's own dtype."""
        return _Read(self)

    def snapshot(self) -> Tensor:
        return self.read().snapshot()

    def slot(
        self,
        name: str,
        initializer: Initializer = "zeros",
        *,
        shape: Ints | None = None,
        dtype: DTypeLike | None = None,
    ) -> Variable:
        """An optimizer's state for this variable, which is created if it is new. It has this one's shape by default.

        The initializer is as in `th.variable`, so `w.slot("average", w)` starts as a copy of w.
        """
        shape = self.shape if shape is None else as_ints(shape)
        spec = {"shape": shape, "dtype": dtype and as_dtype(dtype), **_starting_value(initializer, shape)}
        slot = Variable(raw.create_slot(self.handle, name, Record.of(spec).handle), name)
        slot.starts_uniform = spec.get("initializer") in ("zeros", "ones", "constant")
        self.slots.append(slot)
        return slot

    def _write(self, write: Callable[..., raw.Handle], *operands: Operand) -> Tensor:
        self.is_written = True
        # Reading a replica-local variable across replicas takes a collective, so there the caller has to ask for it.
        reads_back = not in_cross_replica_context() or self.is_mirrored
        handle = write(self.handle, *map(handle_of, operands), int(reads_back))
        return Tensor(handle) if reads_back else self

    def assign(self, value: Operand) -> Tensor:
        """Sets the variable to a value of its shape, or to a scalar."""
        return self._write(raw.assign, value)

    def assign_add(self, value: Operand) -> Tensor:
        """Adds to the variable."""
        return self._write(raw.assign_add, value)

    def assign_sub(self, value: Operand) -> Tensor:
        """Subtracts from the variable."""
        return self._write(raw.assign_sub, value)

    def move_toward(self, target: Operand, rate: Operand) -> Tensor:
        """Goes a fraction rate of the way to target: a step of an exponential moving average."""
        return self.assign_sub((self - target) * rate)

    def scatter_update(self, indices: Tensor, rows: Operand) -> Tensor:
        """Sets the rows at indices. Like every scatter, it applies repeated indices in order."""
        return self._write(raw.scatter_update, asarray(indices), rows)

    def scatter_add(self, indices: Tensor, rows: Operand) -> Tensor:
        """Adds to the rows at indices."""
        return self._write(raw.scatter_add, asarray(indices), rows)

    def scatter_sub(self, indices: Tensor, rows: Operand) -> Tensor:
        """Subtracts from the rows at indices."""
        return self._write(raw.scatter_sub, asarray(indices), rows)

    def scatter_mul(self, indices: Tensor, rows: Operand) -> Tensor:
        """Multiplies the rows at indices."""
        return self._write(raw.scatter_mul, asarray(indices), rows)

    def scatter_div(self, indices: Tensor, rows: Operand) -> Tensor:
        """Divides the rows at indices."""
        return self._write(raw.scatter_div, asarray(indices), rows)

    def scatter_min(self, indices: Tensor, rows: Operand) -> Tensor:
        """Lowers the rows at indices to these."""
        return self._write(raw.scatter_min, asarray(indices), rows)

    def scatter_max(self, indices: Tensor, rows: Operand) -> Tensor:
        """Raises the rows at indices to these."""
        return self._write(raw.scatter_max, asarray(indices), rows)

    def _is_not_in_place(self, other: object, /) -> NoReturn:
        raise TypeError(
            "`-=` and its kin do not write a variable; use w.assign_sub(d), w.assign_add(d) or w.assign(value), "
            "or compute with the tensor that w.read() gives"
        )

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = _is_not_in_place


class _Read(Tensor):
    """A variable's value, which tells the variable when an op takes it."""

    __slots__ = ("_variable",)

    def __init__(self, variable: Variable) -> None:
        super().__init__(raw.read_variable(variable.handle))
        self._variable = variable
        self.is_read = True

    def snapshot(self) -> Tensor:
        self._variable.is_used = True
        return self


def variable(
    name: str,
    shape: Ints | None = None,
    initializer: Initializer = "zeros",
    *,
    dtype: DTypeLike = float32,
    trainable: bool | None = None,
    l1: float = 0.0,
    l2: float = 0.0,
    collections: Sequence[str] = (),
    synchronization: Literal["mirrored", "replica_local"] = "mirrored",
    aggregation: Aggregation = "none",
    colocate_with: Variable | None = None,
    partitionable: bool = True,
) -> Variable:
    """The component's variable of that name, which is created if it is new.

    Args:
        shape: By default that of the initializer if it is a tensor, and else a scalar's.
        initializer: A name such as "glorot_uniform", a number, one of `th.initializers`, a tensor, or a function from
            the shape to a tensor. A tensor is computed once, from constants, random numbers and other variables.
        trainable: By default, whether it is a layer's mirrored float variable.
        l1: With l2, the coefficients of a regularizer.
        collections: Names by which a job's optimizer groups can select it.
        synchronization: "replica_local" gives each replica its own copy, which it writes with no communication.
        aggregation: How the replicas' writes, or their copies, become one value.
        colocate_with: A variable whose placement this one follows.
        partitionable: Whether the layer's `partitions` may split it.
    """
    if shape is None:
        shape = initializer.shape if isinstance(initializer, Tensor) else ()
    collections = [collections] if isinstance(collections, str) else list(collections)
    spec = {
        "shape": as_ints(shape),
        "dtype": as_dtype(dtype),
        "trainable": trainable,
        "l1": float(l1),
        "l2": float(l2),
        "collections": collections or None,
        "synchronization": synchronization,
        "aggregation": aggregation_code(aggregation),
        "colocate_with": colocate_with,
        "partitionable": partitionable,
        **_starting_value(initializer, as_ints(shape)),
    }
    return Variable(raw.create_variable(name, Record.of(spec).handle), name, collections)


def _starting_value(initializer: Initializer, shape: Shape) -> dict[str, Any]:
    """The fields of a variable's spec that stand for an initializer."""
    if callable(initializer):
        is_stock = getattr(initializer, "__module__", None) == initializers.__name__
        return _starting_value(initializer() if is_stock else initializer(shape), shape)
    if isinstance(initializer, (Tensor, list, tuple)):
        return {"initial_value": broadcast_to(asarray(initializer), shape)}
    if isinstance(initializer, (int, float)):
        initializer = initializers.constant(initializer)
    elif isinstance(initializer, str):
        initializer = {"type": _OTHER_NAMES.get(initializer, initializer)}
    if not isinstance(initializer, Mapping) or "type" not in initializer:
        raise TypeError(
            f"an initializer is a name, a number, a tensor or one of th.initializers, not {describe(initializer)}"
        )
    options = {key: float(value) for key, value in initializer.items() if key != "type"}
    return {"initializer": initializer["type"], "initializer_options": options}
