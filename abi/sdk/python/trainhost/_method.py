"""The functions of a method, which owns the training step."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from . import _call, raw
from ._gradients import check_sources
from ._op import handle_of, handles_of, tensors_of
from ._record import Record
from ._tensor import Tensor
from ._variable import Variable


def column(name: str) -> Tensor:
    """This replica's rows of a column of the batch, such as "x" or "y"."""
    return _call.current().record("columns").tensor(name)


def column_mask(name: str) -> Tensor | None:
    """Bools that are false where a column has no value, as in padding, or None if it has all."""
    masks = _call.current().record("masks")
    return masks.tensor(name) if masks.has(name) else None


@dataclass(frozen=True)
class ModelResult:
    """What `call_model` gives: the outputs that were asked for, and the trainable variables of the layers that ran."""

    outputs: list[Tensor]
    variables: list[Variable]
    stream: int
    _loss: Tensor | None

    @property
    def loss(self) -> Tensor:
        """The job's loss, as a mirrored scalar over all rows of the step."""
        if self._loss is None:
            raise ValueError("this call has no loss; ask for it with th.call_model(loss=True)")
        return self._loss


def call_model(
    *,
    loss: bool = False,
    outputs: Sequence[str] = (),
    columns: Mapping[str, Tensor] | None = None,
    masks: Mapping[str, Tensor] | None = None,
    values: Mapping[str, Tensor] | None = None,
    weights: Mapping[Variable, Tensor] | None = None,
    training: bool = True,
    discard_writes: bool = False,
    random_as: ModelResult | None = None,
) -> ModelResult:
    """Applies the model, or a part of it, to the batch.

    Args:
        loss: Whether to compute the job's loss: its weighted losses, those that layers add, and the regularizers.
        outputs: The layers whose results to return, as "LAYER" or "LAYER:OUTPUT". Only what they need runs.
        columns: Replaces columns of the batch, for the model and the losses. masks replaces their masks.
        values: Layers' results, which are then not computed. "input" gives the input without changing a target.
        weights: A tensor to read in place of each of some variables.
        training: False runs the layers as an evaluation does.
        discard_writes: Keeps the layers from moving their state, such as batch norm's statistics.
        random_as: An earlier call, whose random numbers this one repeats.
    """
    spec = Record.of({"loss": loss, "training": training, "discard_writes": discard_writes})
    spec.put_all("outputs", [outputs] if isinstance(outputs, str) else list(outputs))
    for key, tensors in {"columns": columns, "masks": masks, "values": values}.items():
        spec.put(key, {name: x.snapshot() for name, x in (tensors or {}).items()})
    for variable, weight in (weights or {}).items():
        spec.put("variables", variable)
        spec.put("weights", weight.snapshot())
    if random_as is not None:
        spec.put("stream", random_as.stream)
    result = Record(raw.call_model(spec.handle))
    total = result.tensor("loss") if loss else None
    return ModelResult(result.tensors("outputs"), _variables(result, "variables"), result.integer("stream"), total)


def _variables(record: Record, key: str) -> list[Variable]:
    return [Variable(handle) for handle in record.handles(key)]


def _find(patterns: Sequence[str], collections: Sequence[str]) -> Record:
    selection = Record.of({})
    selection.put_all("variables", list(patterns))
    selection.put_all("collections", [collections] if isinstance(collections, str) else list(collections))
    return Record(raw.find_variables(selection.handle))


def model_variables(*patterns: str, collections: Sequence[str] = ()) -> list[Variable]:
    """The variables that the job trains: all, or those that match a layer's name or a glob such as "*/kernel"."""
    return _variables(_find(patterns, collections), "variables")


def model_state(*patterns: str, collections: Sequence[str] = ()) -> list[Variable]:
    """The model's other variables, such as moving statistics and frozen weights."""
    return _variables(_find(patterns, collections), "state")


def batch_mean(value: Tensor) -> Tensor:
    """The mean of a scalar or of values per row over all rows of the step, as a mirrored scalar with a gradient."""
    return Tensor(raw.batch_mean(handle_of(value)))


def weight_gradients(loss: Tensor, weights: Iterable[Tensor]) -> list[Tensor]:
    """The gradient of a loss for each variable, or for each mirrored tensor that stood in for one.

    They are those of all rows of the step, and unscaled. A loss that is no mirrored scalar stands for its `batch_mean`.
    """
    return tensors_of(raw.weight_gradients(handle_of(loss), [source.handle for source in _sources(weights)]))


def input_gradients(loss: Tensor, inputs: Iterable[Tensor]) -> list[Tensor]:
    """`weight_gradients` for tensors of this replica's rows, such as a column or a layer's result."""
    return tensors_of(raw.input_gradients(handle_of(loss), handles_of(_sources(inputs))))


def _sources(tensors: Iterable[Tensor]) -> list[Tensor]:
    if isinstance(tensors, Tensor):  # It would pass for a list of its rows.
        raise TypeError("give a list of tensors or variables, even of one")
    sources = list(tensors)
    check_sources([*sources])
    return sources


def apply_gradients(variables: Iterable[Variable], gradients: Iterable[Tensor], optimizer: str = "") -> None:
    """Clips mirrored gradients and runs the job's optimizer on them. Later calls of the model see the new weights.

    Each name of an optimizer has its own slots and its own count of updates.
    """
    raw.apply_gradients(optimizer, [variable.handle for variable in _sources(variables)], handles_of(gradients))


def minimize(loss: Tensor, variables: Iterable[Variable] | None = None, optimizer: str = "") -> None:
    """Applies the gradients of a loss, by default to all variables that the job trains."""
    chosen = model_variables() if variables is None else list(variables)
    apply_gradients(chosen, weight_gradients(loss, chosen), optimizer)
