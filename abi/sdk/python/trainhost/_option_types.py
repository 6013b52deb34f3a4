"""Maps a field's annotation to one of the ABI's types of option, and reads a value of that type from a record."""

import types
import typing
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from . import raw
from ._layers import InnerLayer
from ._record import Record

_SCALARS: dict[Any, str] = {bool: "bool", int: "int", float: "float", str: "string"}


@dataclass(frozen=True)
class OptionType:
    name: str
    """The ABI's name, such as "float" or "ints"."""
    choices: tuple[Any, ...] = ()
    is_optional: bool = False
    container: type = list
    length: int | None = None
    """That of a tuple such as tuple[int, int]."""
    may_be_single: bool = False
    """A union such as `int | list[int]` gets a list of one as that one."""
    record_class: Any = None

    @property
    def is_list(self) -> bool:
        return self.name in ("ints", "floats", "strings")

    @property
    def element(self) -> str:
        return self.name.removesuffix("s")

    def read(self, record: Record, key: str) -> Any:
        """Reads any value but a record."""
        if self.name == "layer":
            return InnerLayer(record.record(key))
        if self.name == "ints" and raw.field_type(record.handle, key) == raw.FIELD_STRING:
            return record.string(key)
        values = [self._read_one(record, key, index) for index in record.positions(key)]
        if not self.is_list or (self.may_be_single and len(values) == 1):
            return values[0]
        if self.length is not None and len(values) not in (0, self.length):
            if len(values) != 1:
                raise ValueError(f"the option {key} takes one value or {self.length}, not {values}")
            values *= self.length
        return self.container(values)

    def _read_one(self, record: Record, key: str, index: int) -> Any:
        if self.element == "string":
            return record.string(key, index)
        if self.element == "float":
            return record.number(key, index)
        value = record.integer(key, index)
        if self.name == "int" and self.choices and value not in self.choices:  # The host checks only words.
            raise ValueError(f"the option {key} is one of {', '.join(map(str, self.choices))}, not {value}")
        return bool(value) if self.element == "bool" else value


def option_type(annotation: Any) -> OptionType | None:
    """None if no option can have that annotation."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if hasattr(annotation, "__value__"):  # an alias of the statement `type`
        return option_type(annotation.__value__)
    if origin in (typing.Union, types.UnionType):
        return _union(arguments)
    if origin is Literal:
        choices = tuple(choice for choice in arguments if choice is not None)
        kinds = {type(choice) for choice in choices}
        if kinds not in ({str}, {int}):
            return None
        return OptionType(_SCALARS[kinds.pop()], choices, is_optional=None in arguments)
    if origin in (list, tuple, Sequence):
        return _list(origin, arguments)
    if annotation in _SCALARS:
        return OptionType(_SCALARS[annotation])
    if annotation is InnerLayer:
        return OptionType("layer")
    if isinstance(annotation, type) and origin is None and typing.get_type_hints(annotation):
        return OptionType("record", record_class=annotation)
    return None


def _list(origin: Any, arguments: tuple[Any, ...]) -> OptionType | None:
    elements = set(arguments) - {...}
    element = option_type(elements.pop()) if len(elements) == 1 else None
    if element is None or element.name not in ("int", "float", "string") or element.is_optional:
        return None
    length = len(arguments) if origin is tuple and ... not in arguments else None
    words = element.choices if element.name == "string" else ()
    return OptionType(element.name + "s", words, container=tuple if origin is tuple else list, length=length)


def _union(arguments: tuple[Any, ...]) -> OptionType | None:
    members: dict[str, OptionType] = {}
    for argument in arguments:
        if argument is not types.NoneType:
            member = option_type(argument)
            if member is None or member.name in members:
                return None
            members[member.name] = member
    is_optional = types.NoneType in arguments or any(member.is_optional for member in members.values())
    if "float" in members:
        members.pop("int", None)
    words = members["string"].choices if "string" in members else ()
    if words and members.keys() & {"int", "ints"}:
        del members["string"]
        single = members.pop("int", None)
        members["ints"] = replace(members.get("ints", OptionType("ints")), choices=words, may_be_single=bool(single))
    for name in ("int", "float", "string"):
        if name in members and name + "s" in members:
            del members[name]
            members[name + "s"] = replace(members[name + "s"], may_be_single=True)
    return replace(members.popitem()[1], is_optional=is_optional) if len(members) == 1 else None
