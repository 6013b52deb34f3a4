"""Options: the annotated fields of a class, or the keyword-only parameters of a function."""

import copy
import dataclasses
import inspect
import math
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from . import _docs
from ._option_types import OptionType, option_type
from ._record import Record

REQUIRED: Any = dataclasses.MISSING

# The host reads a job's null as "use the default", unless the option names a value for it. So an option that may be
# None, but has another default, names one of these, and the plugin gets None in its place.
_FOR_NONE: dict[str, Any] = {
    "string": "none",
    "int": -(2**31),
    "float": -(2**31),
    "ints": [],
    "floats": [],
    "strings": [],
}


@dataclass(frozen=True)
class Settings:
    """What `th.option` was given."""

    default: Any
    described: dict[str, Any]


def option(
    default: Any = REQUIRED,
    *,
    doc: str | None = None,
    min: float | None = None,
    max: float | None = None,
    above: float | None = None,
    below: float | None = None,
    example: Any = None,
    null: Any = None,
) -> Any:
    """A field's default, with more about the option: `rate: float = th.option(0.1, min=0, below=1)`.

    Args:
        default: Without one, the job must set the option.
        min: With max, inclusive bounds on each number. above and below are exclusive ones.
        example: The value that `trainhost plugin test` uses.
        null: The value that a job's null stands for.
    """
    given = {"doc": doc, "min": min, "max": max, "above": above, "below": below, "example": example, "null": null}
    return Settings(default, {key: value for key, value in given.items() if value is not None})


class Option:
    def __init__(self, name: str, annotation: Any, value: Any, doc: str) -> None:
        found = option_type(annotation)
        if found is None:
            raise TypeError(
                f"the option {name} cannot have the type {inspect.formatannotation(annotation)}; use bool, int, float, "
                "str, a Literal, a list or tuple of numbers or strings, a class of such fields, or one of those | None. "
                "A field that is no option starts with _ or is a ClassVar, and state belongs in th.variable"
            )
        settings = value if isinstance(value, Settings) else Settings(value, {})
        self.name = name
        self.type: OptionType = found
        self.default = None if settings.default is REQUIRED and found.is_optional else settings.default
        self.fields = options_of(found.record_class) if found.record_class else []
        self.for_none: Any = None
        self.description = {"name": name, "type": found.name, "doc": doc, **settings.described}
        self._describe_values()

    def _describe_values(self) -> None:
        described = self.description
        described["choices"] = [choice for choice in self.type.choices if isinstance(choice, str)]
        if self.type.record_class:
            self._describe_record()
        elif self.default is REQUIRED:
            described["required"] = True
            described.setdefault("example", self._example())
        elif self.default is not None:
            self._describe_default()

    def _describe_record(self) -> None:
        """A default such as Clipping(rmax=3) gives the fields' defaults."""
        if self.default is not REQUIRED and self.default is not None:
            if self.type.is_optional:
                raise TypeError(f"a job could not set the option {self.name} to None; make None its default")
            self.fields = options_of(self.type.record_class, self.default)
        self.description["fields"] = [field.description for field in self.fields]
        examples = {
            field.name: field.description["example"] for field in self.fields if "required" in field.description
        }
        if self.default is REQUIRED and examples:
            self.description.update(required=True, example=self.description.get("example", examples))

    def _describe_default(self) -> None:
        numbers = self.default if isinstance(self.default, (list, tuple)) else [self.default]
        if all(not isinstance(number, float) or math.isfinite(number) for number in numbers):  # JSON has no infinity.
            self.description["default"] = self.default
        if not self.type.is_optional or "null" in self.description:
            return
        is_restricted = self.description.keys() & {"min", "above"} or self.type.choices
        if self.type.name not in _FOR_NONE or (self.type.name in ("int", "float") and is_restricted):
            raise TypeError(
                f"a job could not set the option {self.name} to None; "
                "make None its default, or leave out None and say with th.option(null=VALUE) what null stands for"
            )
        self.for_none = self.description["null"] = _FOR_NONE[self.type.name]
        if self.type.name == "string" and self.type.choices and self.for_none not in self.type.choices:
            self.description["choices"].append(self.for_none)

    def _example(self) -> Any:
        """A small value within the bounds."""
        if self.type.choices:
            return self.type.choices[0]
        if self.type.element not in ("int", "float"):
            return {"bool": True, "layer": {"type": "dense", "units": 2}}.get(self.type.name)
        bounds = self.description
        low = bounds.get("min", bounds.get("above", -math.inf))
        high = bounds.get("max", bounds.get("below", math.inf))
        usual = 2 if self.type.element == "int" else 0.5
        for value in (usual, low + 1, high - 1):
            if low < value < high:
                return value
        return (low + high) // 2 if self.type.element == "int" else (low + high) / 2

    def read(self, record: Record | None) -> Any:
        given = record if record is not None and record.has(self.name) else None
        if self.type.record_class and (given is not None or self.default is REQUIRED):
            return instance_of(self.type.record_class, read_all(self.fields, given and given.record(self.name)))
        if given is None:
            return copy.copy(self.default)
        value = self.type.read(given, self.name)
        stands_for_none = self.for_none is not None and (value == self.for_none or value == ())
        return None if stands_for_none else value


def options_of(owner: Callable[..., Any], defaults: object = None) -> list[Option]:
    """The options of a class or a function. An instance of the class may give other defaults."""
    docs = _docs.option_docs(owner)
    declared = _fields_of(owner) if isinstance(owner, type) else _parameters_of(owner)
    options = []
    for name, annotation, value in declared:
        if defaults is not None:
            own = defaults.get(name, value) if isinstance(defaults, dict) else getattr(defaults, name)
            value = own if isinstance(own, Settings) else Settings(own, getattr(value, "described", {}))
        options.append(Option(name, annotation, value, docs.get(name, "")))
    return options


def _fields_of(owner: type) -> list[tuple[str, Any, Any]]:
    annotations = typing.get_type_hints(owner)
    for name, value in vars(owner).items():
        if isinstance(value, Settings) and name not in annotations:
            raise TypeError(f"the option {name} needs an annotation, as in `{name}: float = th.option(...)`")
    return [
        (name, annotation, _default_of(owner, name))
        for name, annotation in annotations.items()
        if not name.startswith("_") and typing.ClassVar not in (annotation, typing.get_origin(annotation))
    ]


def _default_of(owner: type, name: str) -> Any:
    if hasattr(owner, "_field_defaults"):  # a NamedTuple
        return owner._field_defaults.get(name, REQUIRED)
    field = vars(owner).get(name)
    if not isinstance(field, dataclasses.Field):
        field = getattr(owner, "__dataclass_fields__", {}).get(name)
    if field is None:
        return getattr(owner, name, REQUIRED)
    return field.default if field.default_factory is dataclasses.MISSING else field.default_factory()


def _parameters_of(function: Callable[..., Any]) -> list[tuple[str, Any, Any]]:
    annotations = typing.get_type_hints(function)
    declared = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY:
            default = REQUIRED if parameter.default is parameter.empty else parameter.default
            declared.append((name, annotations.get(name, type(default)), default))
    return declared


def read_all(options: list[Option], record: Record | None) -> dict[str, Any]:
    return {option.name: option.read(record) for option in options}


def instance_of(owner: Any, values: dict[str, Any]) -> Any:
    if issubclass(owner, (tuple, dict)):  # a NamedTuple or a TypedDict
        return owner(**values)
    instance = object.__new__(owner)
    initialize(instance, values)
    return instance


def initialize(instance: object, values: dict[str, Any]) -> None:
    for name, value in values.items():
        object.__setattr__(instance, name, value)
    if hasattr(instance, "__post_init__"):
        instance.__post_init__()
