"""Trees: tensors within nested tuples, lists, dicts and dataclasses, as in JAX. None is an empty tree."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

from ._op import describe
from ._tensor import Operand, Tensor


def map_leaves(change: Callable[[Operand], Any], tree: Any) -> Any:
    """A tree of the same form. Dicts are visited in the order of their keys, so that equal ones line up."""
    if tree is None:
        return None
    if isinstance(tree, (Tensor, int, float)):
        return change(tree)
    if isinstance(tree, dict):
        changed = {key: map_leaves(change, tree[key]) for key in sorted(tree, key=repr)}
        return {key: changed[key] for key in tree}
    if isinstance(tree, (tuple, list)):
        items = [map_leaves(change, item) for item in tree]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    if dataclasses.is_dataclass(tree):
        result = copy.copy(tree)
        for field in dataclasses.fields(tree):
            object.__setattr__(result, field.name, map_leaves(change, getattr(tree, field.name)))
        return result
    raise TypeError(f"expected tensors, perhaps within tuples, lists, dicts or dataclasses, but got {describe(tree)}")


def leaves(tree: Any) -> list[Operand]:
    found: list[Operand] = []
    map_leaves(found.append, tree)
    return found


def rebuild(tree: Any, new_leaves: list[Any]) -> Any:
    remaining = iter(new_leaves)
    return map_leaves(lambda _: next(remaining), tree)


def form(tree: Any) -> str:
    """A tree's form as text, such as "(tensor, None)". A list has that of a tuple."""
    if dataclasses.is_dataclass(tree):
        tree = {field.name: getattr(tree, field.name) for field in dataclasses.fields(tree)}
    if isinstance(tree, dict):
        return "{" + ", ".join(f"{key!r}: {form(tree[key])}" for key in sorted(tree, key=repr)) + "}"
    if isinstance(tree, (tuple, list)):
        return "(" + ", ".join(form(item) for item in tree) + ")"
    return "None" if tree is None else "tensor"
