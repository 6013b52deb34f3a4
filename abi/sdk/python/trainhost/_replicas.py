"""Replicas, the contexts that combine them, and the TPU context."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

from . import _tree, raw
from ._op import handle_of, handles_of, tensors_of
from ._operands import asarray
from ._record import Record
from ._tensor import Tensor

Aggregation: TypeAlias = Literal["none", "sum", "mean", "only_first_replica"]
Tree = TypeVar("Tree")

_AGGREGATIONS = {
    "none": raw.AGGREGATION_NONE,
    "sum": raw.AGGREGATION_SUM,
    "mean": raw.AGGREGATION_MEAN,
    "only_first_replica": raw.AGGREGATION_ONLY_FIRST_REPLICA,
    "only_first_tower": raw.AGGREGATION_ONLY_FIRST_REPLICA,  # TensorFlow 1's name
}


def aggregation_code(aggregation: Aggregation) -> int:
    if not isinstance(aggregation, str) or aggregation.lower() not in _AGGREGATIONS:
        raise ValueError(f'an aggregation is "none", "sum", "mean" or "only_first_replica", not {aggregation!r}')
    return _AGGREGATIONS[aggregation.lower()]


def replica_count() -> int:
    """The number of replicas."""
    return raw.replica_count()


def replica_id() -> Tensor:
    """This replica's number, from 0, as an int32 scalar."""
    return Tensor(raw.replica_id())


def local_rows() -> Tensor:
    """The number of the batch's rows on this replica, as an int32 scalar."""
    return Tensor(raw.local_rows())


def global_rows() -> Tensor:
    """The number of the batch's rows on all replicas, as an int32 scalar."""
    return Tensor(raw.global_rows())


def in_cross_replica_context() -> bool:
    """Whether the code runs inside `merge_call`, as an optimizer's update does."""
    return raw.in_cross_replica_context() != 0


def _handles(tree: Any) -> list[raw.Handle]:
    return handles_of(asarray(leaf) for leaf in _tree.leaves(tree))


def _hand_out(end: Callable[[list[raw.Handle]], None], results: Tree) -> Tree:
    """Ends a scope. Of the tensors made inside, only the results stay valid."""
    handles = _handles(results)
    end(handles)
    handed: Tree = _tree.rebuild(results, tensors_of(handles))
    return handed


def merge_call(merge: Callable[..., Tree], /, *args: Any) -> Tree:
    """Runs `merge(*args)` in the cross-replica context, where it can reduce the per-replica tensors among args.

    Of the tensors that it makes, only those it returns stay valid.
    """
    raw.merge_call(_carried(args))
    return _hand_out(raw.merge_return, merge(*args))


def _carried(value: Any) -> list[raw.Handle]:
    """The tensors within a value. Variables, and anything else, pass as they are."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (tuple, list)):
        return [handle for item in value for handle in _carried(item)]
    return [value.handle] if type(value) is Tensor else []


def reduce(aggregation: Aggregation, value: Tensor, destination: Tensor | None = None) -> Tensor:
    """Combines a value over the replicas, inside `merge_call`. destination is the variable that it is for."""
    target = 0 if destination is None else destination.handle
    return Tensor(raw.reduce(aggregation_code(aggregation), handle_of(value), target))


def batch_reduce(
    aggregation: Aggregation, values: Sequence[Tensor], destinations: Sequence[Tensor] = ()
) -> list[Tensor]:
    """`reduce` for several values, in one collective."""
    targets = [destination.handle for destination in destinations]
    return tensors_of(raw.batch_reduce(aggregation_code(aggregation), handles_of(values), targets))


def broadcast(value: Tensor, destination: Tensor | None = None) -> Tensor:
    """The first replica's value, inside `merge_call`. `th.broadcast_to` changes a shape."""
    return Tensor(raw.broadcast(handle_of(value), 0 if destination is None else destination.handle))


def all_reduce(aggregation: Aggregation, values: Tree) -> Tree:
    """Combines a tensor, or several in one collective, over the replicas. It has a gradient."""
    result: Tree = _tree.rebuild(values, tensors_of(raw.all_reduce(aggregation_code(aggregation), _handles(values))))
    return result


class TPUContext(NamedTuple):
    """A step that becomes one accelerator program on every core. Its name is "training" or "inference"."""

    name: str
    replicas: int


def enclosing_tpu_context() -> TPUContext | None:
    """The TPU context around the caller, however deeply it is nested, if there is one."""
    context = Record(raw.enclosing_tpu_context())
    return TPUContext(context.string("name"), context.integer("replicas")) if context.handle else None


def outside(fun: Callable[..., Tree], /, *args: Any) -> Tree:
    """Runs `fun(*args)` outside the TPU context: its ops run on the host, between device programs.

    Of the tensors that it makes, only those it returns stay valid.
    """
    raw.outside_begin()
    return _hand_out(raw.outside_end, fun(*args))
