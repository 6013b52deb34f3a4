"""Refuses habits from other libraries that would train wrongly here, with no error."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from ._component import Component
from ._tensor import Tensor
from ._variable import Variable

_LABELS = {"label", "labels", "target", "targets", "truth", "y", "y_true", "true"}
_PREDICTIONS = {"logits", "output", "outputs", "pred", "prediction", "predictions", "preds", "probs", "y_hat", "y_pred"}
_WEIGHTS = {"p", "param", "parameter", "params", "var", "variable", "w", "weight"}
_GRADIENTS = {"g", "grad", "gradient", "grads"}
_RATES = {"learning_rate", "lr", "rate"}

COMPARISON = (_PREDICTIONS, _LABELS)
UPDATE = (_WEIGHTS, _GRADIENTS, _RATES)


def check_order(component: Component, roles: Sequence[set[str]]) -> None:
    """The host passes arguments by position, so Keras's (y_true, y_pred) would get each in place of the other."""
    names = [parameter.name for parameter in component.parameters()[: len(roles)]]
    places = {name: place for place, role in enumerate(roles) for name in role}
    misplaced = [at for at, name in enumerate(names) if places.get(name, at) != at]
    # One name alone may mean something else, as y does in (y, target).
    if len(misplaced) < 2:
        return
    ordered = sorted(names, key=lambda name: places.get(name, names.index(name)))
    if ordered != names:
        raise TypeError(
            f"{component.name} takes ({', '.join(names)}), but the host passes them in the order ({', '.join(ordered)})"
        )


def check_not_all_pairs(component: Component, result: Any, predictions: Tensor, labels: Tensor) -> None:
    """For predictions and labels that have one number a row."""
    rows = len(predictions)
    if rows > 1 and isinstance(result, Tensor) and result.shape[:2] == (rows, rows):
        raise TypeError(
            f"{component.located()} returns the shape {result.shape} for predictions of {predictions.shape} and labels "
            f"of {labels.shape}, so it pairs each row with all others; give both one shape before they meet"
        )


def _attributes(instance: Any) -> dict[str, Any]:
    attributes: dict[str, Any] = {}
    for owner in (*reversed(type(instance).__mro__), instance):
        attributes.update(getattr(owner, "__dict__", {}))
    return {
        f"self.{name}": getattr(instance, name, None) if inspect.ismemberdescriptor(value) else value
        for name, value in attributes.items()
        if not name.startswith("__")
    }


def _numbers(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if type(value) in (int, float)}


def _is_computed(value: Any, depth: int = 3) -> bool:
    """Whether it is, or holds, a tensor other than a variable or its value."""
    if isinstance(value, Tensor):
        return not isinstance(value, Variable) and not value.is_read
    items = value.values() if isinstance(value, dict) else value if isinstance(value, (list, tuple)) else ()
    return depth > 0 and any(_is_computed(item, depth - 1) for item in items)


def _lost_state(component: Component, name: str, advice: str) -> TypeError:
    return TypeError(f"{component.located()} changes {name}, but it is traced once and not run at each step; {advice}")


@contextmanager
def _unchanged(component: Component, read: Callable[[], dict[str, Any]]) -> Iterator[None]:
    before = read()
    numbers, held = _numbers(before), {name for name, value in before.items() if _is_computed(value)}
    yield
    for name, now in read().items():
        is_recounted = name in numbers and not isinstance(now, Tensor) and now != numbers[name]
        if is_recounted or (name not in held and _is_computed(now)):
            raise _lost_state(
                component, name, "count steps with th.step(), keep state in w.slot(name), and pass tensors as arguments"
            )


def stateless_optimizer(component: Component, optimizer: Any) -> AbstractContextManager[None]:
    """What an update leaves in self is gone at the next step."""
    return _unchanged(component, lambda: _attributes(optimizer))


def stateless_module(component: Component) -> AbstractContextManager[None]:
    """So is what it leaves in a global."""
    return _unchanged(component, lambda: component.function().__globals__)


@contextmanager
def stateless_layer(component: Component, layer: Any) -> Iterator[None]:
    """A layer may keep its tensors in self for one call. But a number that becomes one was meant as a running value."""
    numbers = _numbers(_attributes(layer))
    yield
    for name, now in _attributes(layer).items():
        if name in numbers and _is_computed(now):
            raise _lost_state(component, name, "keep state in th.variable(name, shape, trainable=False)")


def check_writes(component: Component, weights: Sequence[Variable], has_returned: bool) -> None:
    """`w = w - step` and `m += grad` make new tensors, and change nothing that lasts."""
    is_idle = not any(one.is_written for w in weights for one in (w, *w.slots))
    if has_returned and not any(w.is_written for w in weights):
        raise TypeError(
            f"{component.located()} returns a value, which the host does not use, and never writes w; "
            "end with w.assign_sub(step) or w.assign(value)"
        )
    if is_idle and any(w.is_used for w in weights):
        raise TypeError(
            f"{component.located()} computes with w and never writes it; end with w.assign_sub(step) or w.assign(value)"
        )
    slots = [slot for w in weights for slot in w.slots]
    written = {slot.name for slot in slots if slot.is_written}
    for slot in slots:
        if slot.is_used and slot.starts_uniform and slot.name not in written:
            raise TypeError(
                f'{component.located()} computes with the slot "{slot.name}" and never writes it, so it would keep its '
                f'first value; `=` and `+=` only make new tensors; write w.slot("{slot.name}").assign(...)'
            )
