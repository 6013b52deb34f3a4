"""Runs each hook: reads its call record, calls the author's method, and puts the results back."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from . import _call, _habits, raw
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
    instance = component.configured(call)
    with _habits.stateless_layer(component, instance):
        result = component.run_on(instance, *call.tensors("inputs"))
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


def _compare(component: Component, call: Record) -> Any:
    """Runs a loss or a metric. Labels of [rows] would broadcast against predictions of [rows, 1] to all pairs."""
    predictions, *of_labels = call.tensors("inputs") + call.tensors("mask")  # Only a tally has a mask.
    if of_labels and of_labels[0].dtype in FLOATS and _squeezed(of_labels[0]) == _squeezed(predictions):
        of_labels = [x if x.shape == predictions.shape else x.reshape(predictions.shape) for x in of_labels]
    result = component.run(call, predictions, *of_labels)
    if of_labels and not _squeezed(predictions) and not _squeezed(of_labels[0]):
        _habits.check_not_all_pairs(component, result, predictions, of_labels[0])
    return result


def _squeezed(x: Tensor) -> list[int]:
    return [length for length in x.shape[1:] if length != 1]


def loss(component: Component, call: Record) -> None:
    result = _compare(component, call)
    call.put("outputs", astype(_tensor(component, result, "a loss for each row"), float32))


def metric(component: Component, call: Record) -> None:
    result = _compare(component, call)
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
    result = _compare(component, call)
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
            optimizer = component.configured(call)
            with _habits.stateless_optimizer(component, optimizer):
                returned = [optimizer.update_all(targets)]
        else:
            returned = [_update_one(component, target) for target in targets]
        has_returned = any(value is not None for value in returned)
        _habits.check_writes(component, [target.variable for target in targets], has_returned)

    with _habits.stateless_module(component):
        merge_call(apply)


def _update_one(component: Component, target: Target) -> Any:
    w, optimizer = target.variable, target.optimizer
    with _habits.stateless_optimizer(component, optimizer):
        if target.sparse is not None and component.has("update_sparse"):
            return optimizer.update_sparse(w, target.sparse, target.rate)
        return component.run_on(optimizer, w, target.grad, target.rate)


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
