"""Runs each hook: reads its call record, calls the author's method, and puts the results back."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from . import _call, raw
from ._architecture import GGUFFile, Tokens
from ._component import Component
from ._dtypes import FLOATS, float32
from ._op import describe
from ._operands import asarray, astype
from ._record import Record
from ._replicas import merge_call
from ._tensor import Tensor
from ._variable import Variable


def _tensor(component: Component, value: Any, what: str) -> Tensor:
    if not isinstance(value, (Tensor, int, float)):
        hint = "; is a `return` missing?" if value is None else ""
        raise TypeError(f"{component.located()} must return {what}, not {describe(value)}{hint}")
    return asarray(value)


def layer(component: Component, call: Record) -> None:
    names = component.description["outputs"]
    result = component.run(call, *call.tensors("inputs"))
    outputs = list(result) if isinstance(result, (tuple, list)) else [result]
    if not 1 <= len(outputs) <= len(names):
        raise TypeError(
            f"{component.located()} returns {len(outputs)} tensors, but its outputs are {names}; "
            'name them all, as in @th.layer(outputs=["output", "state"])'
        )
    outputs += [None] * (len(names) - len(outputs))
    for position, (name, output) in enumerate(zip(names, outputs)):
        if output is None and position > 0:
            call.put("omitted", name)
            continue
        tensor = _tensor(component, output, "a tensor")
        # Under mixed precision, float32 weights promote what they meet.
        call.put("outputs", astype(tensor, _call.compute_dtype()) if tensor.dtype in FLOATS else tensor)


def loss(component: Component, call: Record) -> None:
    result = component.run(call, *call.tensors("inputs"))
    call.put("outputs", astype(_tensor(component, result, "a loss for each row"), float32))


def metric(component: Component, call: Record) -> None:
    result = component.run(call, *call.tensors("inputs"))
    if isinstance(result, Tensor):
        if result.ndim == 0:
            raise TypeError(
                f"{component.located()} returns a scalar, which cannot be averaged over batches of different sizes; "
                "return a value for each row, or a sum and a count"
            )
        result = astype(result, float32).sum(), float(result.size)
    for part in result if isinstance(result, (tuple, list)) else [result]:
        call.put("outputs", astype(_tensor(component, part, "a value for each row, or a sum and a count"), float32))


@dataclass(frozen=True)
class Tally:
    """What a metric remembers of the rows.

    Args:
        totals: Summed over all batches and replicas, so their shapes cannot depend on the rows. `result` gets floats.
        rows: Joined along their first axis, which is the batch, in the order of the data.
        of_class: Says that the result is that of one class. The run then tells the user which.
    """

    totals: tuple[Tensor, ...] | list[Tensor] = ()
    rows: tuple[Tensor, ...] | list[Tensor] = ()
    of_class: int | None = None


def label_kind() -> str | None:
    """What a tally's labels stand for: "class_numbers", "one_hot", "binary", "probabilities" or "values"."""
    return _call.current().string("label_kind") or None


def activation() -> str | None:
    """What turns a tally's predictions into probabilities, if anything: "sigmoid" or "softmax"."""
    return _call.current().string("activation") or None


def positive_class() -> int:
    """The class that a metric of one class should take by default: the rarest of named classes, or else 1."""
    return _call.current().integer("positive_class")


def tally(component: Component, call: Record) -> None:
    result = component.run(call, *call.tensors("inputs"), *call.tensors("mask"))
    if not isinstance(result, Tally) or isinstance(result.totals, Tensor) or isinstance(result.rows, Tensor):
        raise TypeError(f"{component.located()} must return th.Tally(totals=[...], rows=[...])")
    call.put_all("totals", [asarray(total) for total in result.totals])
    call.put_all("rows", [asarray(rows) for rows in result.rows])
    call.put("class", result.of_class)


def result(component: Component, call: Record) -> None:
    score = component.configured(call).result(Tally(call.tensors("totals"), call.tensors("rows")))
    call.put("outputs", _tensor(component, score, "a scalar"))


class Sparse(NamedTuple):
    """A gradient of some rows. The indices are distinct, and padded with ones that read as zeros and write nothing."""

    indices: Tensor
    values: Tensor
    dense: Tensor
    """The same gradient with zeros in the other rows. It costs nothing unless it is used."""


class Target(NamedTuple):
    """A variable to train, with its reduced gradient."""

    variable: Variable
    grad: Tensor
    rate: Tensor
    optimizer: Any
    """An instance with the options that the job gives this variable."""
    sparse: Sparse | None
    """Set if the gradient is sparse, and the optimizer has update_sparse or declares sparse."""


def _variable_records(call: Record) -> list[Record]:
    return [Record(handle) for handle in call.handles("variables")]


def _variable(record: Record) -> Variable:
    collections = [record.string("collections", index) for index in record.positions("collections")]
    return Variable(record.tensor("variable").handle, record.string("name"), collections)


def _target(component: Component, record: Record) -> Target:
    grad = record.tensor("gradient")
    sparse = Sparse(record.tensor("indices"), record.tensor("values"), grad) if record.has("indices") else None
    return Target(_variable(record), grad, record.tensor("learning_rate"), component.configured(record), sparse)


def update(component: Component, call: Record) -> None:
    def apply() -> None:
        raw.reduce_gradients()
        targets = [_target(component, record) for record in _variable_records(call)]
        if component.main == "update_all":
            component.run(call, targets)
            return
        for target in targets:
            _update_one(component, target)

    merge_call(apply)


def _update_one(component: Component, target: Target) -> None:
    """Also refuses two habits from other libraries that would train wrongly, with no error."""
    w, optimizer = target.variable, target.optimizer
    attributes = {**vars(type(optimizer)), **getattr(optimizer, "__dict__", {})}
    numbers = {name: value for name, value in attributes.items() if type(value) in (int, float)}
    if target.sparse is not None and component.has("update_sparse"):
        returned = optimizer.update_sparse(w, target.sparse, target.rate)
    else:
        returned = getattr(optimizer, component.main or "__call__")(w, target.grad, target.rate)
    if returned is not None and not w.is_written:
        raise TypeError(
            f"{component.located()} returns a value, which the host does not use, and never writes w; "
            "end with w.assign_sub(step) or w.assign(value)"
        )
    for name, value in numbers.items():
        if isinstance(now := getattr(optimizer, name), Tensor) or now != value:
            raise TypeError(
                f"{component.located()} changes self.{name}, but it is traced once and not run at each step; "
                "count steps with th.step(), and keep other state in w.slot(name)"
            )


def evaluation_weights(component: Component, call: Record) -> None:
    for record in _variable_records(call):
        weight = component.configured(record).evaluation_weight(_variable(record))
        if weight is not None:
            record.put("evaluation_weight", _tensor(component, weight, "a tensor or None"))


def step(component: Component, call: Record) -> None:
    call.put("loss", _tensor(component, component.run(call), "the loss to log"))


def architecture(component: Component, call: Record) -> None:
    tokens = Tokens(*(call.tensor(key) for key in ("ids", "mask", "positions", "token_types")))
    call.put("outputs", _tensor(component, component.run(call, call.string("task"), tokens), "the logits"))


def gguf(component: Component, call: Record) -> None:
    component.configured(call).gguf(GGUFFile(call))
