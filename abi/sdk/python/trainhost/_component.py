"""A component: a class or a function with its options, its description and the hooks that the host can call."""

import dataclasses
import difflib
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from . import _docs, _options
from ._record import Record


@dataclass(frozen=True, kw_only=True)
class Input:
    """Says more about one of a component's inputs.

    Args:
        dtype: What the input must hold.
        shape: An example of one row, without the batch axis, for `trainhost plugin test`.
        min: With max, the range of the example's values.
    """

    dtype: Literal["float", "int", "any"] = "float"
    shape: Sequence[int] | None = None
    min: float | None = None
    max: float | None = None


class Component:
    def __init__(self, kind: str, target: Any, name: str | None) -> None:
        if not isinstance(target, type) and not inspect.isfunction(target):
            raise TypeError(
                f"@th.{kind} decorates a class or a function; to name it, write @th.{kind}(name={target!r})"
            )
        self.target: Any = target
        self.name: str = name or target.__name__
        self.options = _options.options_of(target)
        self.hooks: dict[str, Callable[[Component, Record], None]] = {}
        self.main = ""
        self.description: dict[str, Any] = {
            "name": self.name,
            "kind": kind,
            "doc": _docs.summary_of(target),
            "options": [option.description for option in self.options],
        }
        if isinstance(target, type):
            self._give_constructor()

    def _give_constructor(self) -> None:
        """Lets one component use another as a plain object, as in `dense(units=4).forward(x)`."""
        constructor = self.target.__init__
        is_inherited = getattr(constructor, "__module__", None) == __name__
        if constructor is not object.__init__ and not is_inherited and not dataclasses.is_dataclass(self.target):
            raise TypeError(
                f"{self.name} has an __init__, which the host cannot call; declare its options as annotated fields, "
                "such as `units: int = 8`, check them in __post_init__, and create variables in the hook that uses them"
            )

        def __init__(instance: object, **given: Any) -> None:
            values = _options.read_all(self.options, None)
            for name in given.keys() - values.keys():
                raise TypeError(f"{self.name} has no option {name!r}")
            values.update(given)
            for name in (name for name, value in values.items() if value is _options.REQUIRED):
                raise TypeError(f"{self.name} needs the option {name!r}")
            _options.initialize(instance, values)

        self.target.__init__ = __init__

    def has(self, method: str) -> bool:
        return isinstance(self.target, type) and any(method in vars(base) for base in self.target.__mro__)

    def find_main(self, signature: str, *names: str) -> None:
        """Picks the method that does the component's work: the first of these that the class has."""
        self.main = next((name for name in names if self.has(name)), "")
        if self.main or not isinstance(self.target, type):
            return
        own = [name for name, value in vars(self.target).items() if callable(value) and not name.startswith("_")]
        close = difflib.get_close_matches(names[0], own, 1) or (own if len(own) == 1 else [])
        hint = f"; did you mean {close[0]} for that?" if close else ""
        raise TypeError(
            f"the {self.description['kind']} {self.name} needs a method {_header(names[0], signature)}{hint}"
        )

    def function(self) -> Any:
        """The main method, without its decorators."""
        return inspect.unwrap(getattr(self.target, self.main) if self.main else self.target)

    def located(self) -> str:
        """The name, with the main method's file and line, for an error that arises after that method has returned."""
        code = self.function().__code__
        return f"{self.name} ({code.co_filename.rpartition('/')[2]}, line {code.co_firstlineno})"

    def parameters(self) -> list[inspect.Parameter]:
        """The positional ones of the main method."""
        function = getattr(self.target, self.main) if self.main else self.target
        parameters = list(inspect.signature(function).parameters.values())
        if self.main and inspect.isfunction(inspect.getattr_static(self.target, self.main)):
            del parameters[:1]  # self
        return [p for p in parameters if p.kind not in (p.KEYWORD_ONLY, p.VAR_KEYWORD)]

    def expect_parameters(self, signature: str, *counts: int) -> None:
        parameters = self.parameters()
        if len(parameters) not in counts and not any(p.kind is p.VAR_POSITIONAL for p in parameters):
            wanted = _header(self.main, signature) if self.main else f"{self.name}({signature})"
            raise TypeError(f"{self.name} has the wrong number of parameters; write {wanted}")

    def describe_inputs(self, details: Mapping[str, Input] | None, count: int | None = None) -> None:
        """The inputs are the main method's parameters, or the first `count` of them."""
        parameters = {parameter.name: parameter for parameter in self.parameters()[:count]}
        details = {} if details is None else details
        if not isinstance(details, Mapping) or not details.keys() <= parameters.keys():
            raise TypeError(
                f"inputs must be a dict of th.Input by the names of {self.name}'s inputs: {', '.join(parameters)}"
            )
        self.description["inputs"] = []
        for name, parameter in parameters.items():
            if name == "training" or parameter.default not in (parameter.empty, None):
                raise TypeError(
                    f"the parameter {name} of {self.name} would be an input tensor; "
                    "declare an option as an annotated field, and ask th.training() for the mode"
                )
            described = describe_input(name, details.get(name, Input()))
            described.update(optional=parameter.default is None, variadic=parameter.kind is parameter.VAR_POSITIONAL)
            self.description["inputs"].append(described)

    def configured(self, record: Record) -> Any:
        """An instance with the options in a record. A function stands for an instance, with its options bound."""
        values = _options.read_all(self.options, record.record("options"))
        if isinstance(self.target, type):
            return _options.instance_of(self.target, values)
        return lambda *inputs: self.target(*inputs, **values)

    def run(self, record: Record, *arguments: Any) -> Any:
        """Calls the main method."""
        return self.run_on(self.configured(record), *arguments)

    def run_on(self, instance: Any, *arguments: Any) -> Any:
        return getattr(instance, self.main or "__call__")(*arguments)


def _header(method: str, signature: str) -> str:
    return f"{method}(self, {signature})" if signature else f"{method}(self)"


def describe_input(name: str, details: Input) -> dict[str, Any]:
    return {"name": name, **dataclasses.asdict(details)}


components: dict[str, Component] = {}


def register(component: Component) -> None:
    if component.name in components:
        raise ValueError(f"there are two components called {component.name}; rename one, or give its decorator a name=")
    components[component.name] = component
