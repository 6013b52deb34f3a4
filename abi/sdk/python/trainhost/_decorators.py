"""The decorators that make a class or a function a component of the module.

A class's annotated fields are its options, and so are a function's keyword-only parameters. Each decorator works bare,
as `@th.layer`, or with the declarations that its TypedDict lists, as `@th.layer(outputs=["output", "state"])`.
"""

import difflib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict, TypeVar, Unpack, dataclass_transform, overload

from . import _habits, _hooks
from ._architecture import Task
from ._component import Component, Input, describe_input, register

Target = TypeVar("Target", bound=Callable[..., Any])


class Declarations(TypedDict, total=False):
    name: str
    """The component's name, in place of the class's."""


class TracedDeclarations(Declarations, total=False):
    inputs: Mapping[str, Input]
    """More about some inputs, by their parameters' names. A method lists the columns of the data that it reads."""
    variables: Sequence[str]
    """The variables that it may create, so that a job's keys such as kernel_initializer are checked early."""
    per_replica_statistics: bool
    """A row's result depends on the other rows of its replica, as in batch norm."""
    surrogate_gradient: bool
    """The gradient is not the derivative, on purpose."""
    random_inference: bool
    """It draws random numbers in inference, on purpose."""


class LayerDeclarations(TracedDeclarations, total=False):
    outputs: Sequence[str]
    """The names of its results, if it has several."""


class MetricDeclarations(TracedDeclarations, total=False):
    better: Literal["higher", "lower"]
    """Which way early stopping wants it to go."""


class OptimizerDeclarations(Declarations, total=False):
    learning_rate: float
    """The default rate."""
    sparse: bool
    """update_all wants `Target.sparse`."""
    lazy_sparse: bool
    """The sparse rule skips the rows without a gradient on purpose, as in lazy Adam."""


class MethodDeclarations(TracedDeclarations, total=False):
    own_loss: bool
    """It computes its own losses, so a job with it needs none."""
    example_job: str
    """If it needs a particular model: the YAML of the job's keys that `trainhost plugin test` trains it with."""


class ArchitectureDeclarations(Declarations, total=False):
    class_names: Mapping[Task, str]
    """Required: for each task that it has, the name of transformers' class, such as GPT2LMHeadModel."""
    base_prefix: str
    """transformers' base_model_prefix, which a checkpoint may leave out of its names."""
    positions_option: str
    """The option that holds its number of positions."""
    reserved_positions: int
    """How many of those no token can have."""


def _decorate(kind: str, allowed: Any, complete: Callable[[Component], None], target: Any, declared: Any) -> Any:
    known = sorted(allowed.__optional_keys__)
    for key in declared:
        if key not in known:
            close = difflib.get_close_matches(key, known, 1)
            hint = f"did you mean {close[0]}?" if close else f"it takes {', '.join(known)}, and options are fields"
            raise TypeError(f"@th.{kind} has no argument {key}; {hint}")

    def decorate(target: Any) -> Any:
        component = Component(kind, target, declared.get("name"))
        component.description.update(declared)
        complete(component)
        register(component)
        return target

    return decorate if target is None else decorate(target)


def _complete_layer(component: Component) -> None:
    component.find_main("x", "forward", "__call__")
    if not component.parameters():
        component.expect_parameters("x", 1)
    component.describe_inputs(component.description.get("inputs"))
    component.description.setdefault("outputs", ["output"])
    component.hooks["forward"] = _hooks.layer


def _complete_loss(component: Component) -> None:
    component.find_main("predictions, labels", "forward", "loss", "__call__")
    component.expect_parameters("predictions, labels", 1, 2)
    _habits.check_order(component, _habits.COMPARISON)
    component.describe_inputs(component.description.get("inputs"))
    component.hooks["forward"] = _hooks.loss


def _complete_metric(component: Component) -> None:
    component.find_main("predictions, labels", "forward", "measure", "tally", "__call__")
    if component.main != "tally":
        component.expect_parameters("predictions, labels", 1, 2)
        component.hooks["forward"] = _hooks.metric
    elif component.has("result"):
        component.expect_parameters("predictions, labels, mask", 1, 3)
        component.description.update(tally=True, requires=["tally"])
        component.hooks.update(tally=_hooks.tally, result=_hooks.result)
    else:
        raise TypeError(f"the metric {component.name} tallies, so it needs a method result(self, tally)")
    _habits.check_order(component, _habits.COMPARISON)
    component.describe_inputs(component.description.get("inputs"), 2)


def _add_optional_hook(component: Component, method: str, hook: str, run: Callable[..., None]) -> None:
    if component.has(method):
        component.hooks[hook] = run
        component.description["hooks"] = [hook]


def _complete_optimizer(component: Component) -> None:
    if any(option.name in ("learning_rate", "lr") for option in component.options):
        raise TypeError(
            "the host reads learning_rate itself, and gives it to update as rate; "
            "remove the field, and write its default as @th.optimizer(learning_rate=0.001)"
        )
    component.find_main("w, grad, rate", "update", "update_all")
    if component.has("update_all"):  # It may well call update itself.
        component.main = "update_all"
        component.expect_parameters("targets", 1)
    else:
        component.expect_parameters("w, grad, rate", 3)
        _habits.check_order(component, _habits.UPDATE)
    component.description.setdefault("sparse", component.has("update_sparse"))
    component.hooks["update"] = _hooks.update
    _add_optional_hook(component, "evaluation_weight", "evaluation_weights", _hooks.evaluation_weights)


def _complete_method(component: Component) -> None:
    component.find_main("", "step")
    component.expect_parameters("", 0)
    columns = component.description.get("inputs", {})
    component.description["inputs"] = [describe_input(name, details) for name, details in columns.items()]
    component.hooks["step"] = _hooks.step
    _add_optional_hook(component, "evaluation_weight", "evaluation_weights", _hooks.evaluation_weights)


def _complete_architecture(component: Component) -> None:
    if not component.description.get("class_names"):
        raise TypeError(
            'an architecture needs its tasks, as in @th.architecture(class_names={"causal_lm": "MyForCausalLM"})'
        )
    component.find_main("task, tokens", "forward", "__call__")
    component.expect_parameters("task, tokens", 2)
    component.description["tasks"] = sorted(component.description["class_names"])
    component.hooks["forward"] = _hooks.architecture
    _add_optional_hook(component, "gguf", "gguf", _hooks.gguf)


@overload
def layer(target: Target, /) -> Target: ...
@overload
def layer(**declared: Unpack[LayerDeclarations]) -> Callable[[Target], Target]: ...
@dataclass_transform(kw_only_default=True)
def layer(target: Any = None, /, **declared: Any) -> Any:
    """Makes a layer of a class with `forward(self, x)`.

    The parameters are its inputs: one that defaults to None may be left out, and `*inputs` may repeat. The first axis
    is one replica's share of the batch, and may be empty. It returns a tensor, or a tuple for the declared outputs, in
    which None leaves one out. Floats are cast to the compute dtype.
    """
    return _decorate("layer", LayerDeclarations, _complete_layer, target, declared)


@overload
def loss(target: Target, /) -> Target: ...
@overload
def loss(**declared: Unpack[TracedDeclarations]) -> Callable[[Target], Target]: ...
@dataclass_transform(kw_only_default=True)
def loss(target: Any = None, /, **declared: Any) -> Any:
    """Makes a loss of a class with `forward(self, predictions, labels)`, or with no labels if it takes no target.

    It returns a loss for each row, or for each position of each row, which the host reduces. For class numbers,
    declare `inputs={"labels": th.Input(dtype="int")}`.
    """
    return _decorate("loss", TracedDeclarations, _complete_loss, target, declared)


@overload
def metric(target: Target, /) -> Target: ...
@overload
def metric(**declared: Unpack[MetricDeclarations]) -> Callable[[Target], Target]: ...
@dataclass_transform(kw_only_default=True)
def metric(target: Any = None, /, **declared: Any) -> Any:
    """Makes a metric of a class with `forward(self, predictions, labels)`, or with no labels if it takes no target.

    It returns values for each row, which the host averages, or a sum and a count. Any other metric has
    `tally(self, predictions, labels, mask)`, which returns a `Tally`, and `result(self, tally)`, which returns a
    scalar. The mask is false where a label is ignored or padding, and must not count.
    """
    return _decorate("metric", MetricDeclarations, _complete_metric, target, declared)


@overload
def optimizer(target: Target, /) -> Target: ...
@overload
def optimizer(**declared: Unpack[OptimizerDeclarations]) -> Callable[[Target], Target]: ...
@dataclass_transform(kw_only_default=True)
def optimizer(target: Any = None, /, **declared: Any) -> Any:
    """Makes an optimizer of a class with `update(self, w, grad, rate)`, the rule for one variable.

    The gradient is already summed over the replicas, accumulated, unscaled and clipped. The class may also have:

        update_sparse(self, w, grad: Sparse, rate)    the rule for a gradient of some rows
        update_all(self, targets: list[Target])       all variables at once, in place of update
        evaluation_weight(self, w)                    what to evaluate and save in place of w, or None
    """
    return _decorate("optimizer", OptimizerDeclarations, _complete_optimizer, target, declared)


@overload
def method(target: Target, /) -> Target: ...
@overload
def method(**declared: Unpack[MethodDeclarations]) -> Callable[[Target], Target]: ...
@dataclass_transform(kw_only_default=True)
def method(target: Any = None, /, **declared: Any) -> Any:
    """Makes a method of a class with `step(self)`, which owns the training step and returns the loss to log.

    The plain step is `loss = th.call_model(loss=True).loss` and `th.minimize(loss)`. The class may also have
    `evaluation_weight`, as an optimizer may.
    """
    return _decorate("method", MethodDeclarations, _complete_method, target, declared)


@overload
def architecture(target: Target, /) -> Target: ...
@overload
def architecture(**declared: Unpack[ArchitectureDeclarations]) -> Callable[[Target], Target]: ...
@dataclass_transform(kw_only_default=True)
def architecture(target: Any = None, /, **declared: Any) -> Any:
    """Makes a pretrained model of a class with `forward(self, task, tokens)`, which returns the logits.

    Its name is the model_type of config.json, and its options are the keys that it reads from there. Its variables have
    the names and layouts of the checkpoint's tensors. It may also have `gguf(self, file: GGUFFile)`.
    """
    return _decorate("architecture", ArchitectureDeclarations, _complete_architecture, target, declared)
