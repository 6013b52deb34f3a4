"""NumPy's indexing.

Integers, slices, None and the ellipsis become slices and one reshape. Integer arrays become one gather: their axes are
brought together and flattened, and their values combined into positions along that axis.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, TypeAlias

from . import ops
from ._creation import zeros
from ._dtypes import INTEGERS, bool_, int32
from ._elementwise import where
from ._hints import FOR_INTEGERS
from ._manipulation import broadcast_shapes, broadcast_to, moveaxis, take_slice
from ._op import describe
from ._operands import along, asarray, numbers
from ._tensor import Operand, Tensor

_Part: TypeAlias = int | slice | EllipsisType | Tensor | None
Index: TypeAlias = _Part | Sequence[Any]


def _part_of(item: Any) -> _Part:
    if isinstance(item, slice):
        if any(isinstance(bound, Tensor) for bound in (item.start, item.stop, item.step)):
            raise TypeError("a slice's bounds cannot be tensors, as shapes are static; use th.ops.dynamic_slice")
        return item
    if item is None or item is ... or (isinstance(item, int) and not isinstance(item, bool)):
        return item
    if not isinstance(item, (Tensor, list, tuple, range)):
        raise IndexError(f"an index is an integer, a slice, None, ... or an integer array, not {describe(item)}")
    return _positions(item)


def _positions(indices: Any) -> Tensor:
    tensor = asarray(indices)
    if tensor.dtype is bool_:
        raise IndexError(
            "indexing by bools would give a shape that depends on their values; "
            "keep the shape, as in th.where(mask, x, 0), and count with th.sum(mask)"
        )
    if tensor.size == 0:
        return asarray(tensor, int32)
    if tensor.dtype not in INTEGERS:
        raise IndexError(f"indices must be integers, not {tensor.dtype}; {FOR_INTEGERS}")
    return tensor


def _parts_of(index: Index) -> list[_Part]:
    return [_part_of(item) for item in (index if isinstance(index, tuple) else [index])]


def _from_start(indices: Tensor, length: int) -> Tensor:
    """Counts negative indices from the end. One that is out of range stays as it is, for the host to report."""
    return where((indices < 0) & (indices >= -length), indices + length, indices)


def _spell_out(parts: list[_Part], x: Tensor) -> list[_Part]:
    """Puts slices in place of the ellipsis, which stands at the end unless it is written."""
    count = sum(part is not None and part is not ... for part in parts)
    if count > x.ndim:
        raise IndexError(f"there are {count} indices for a tensor of shape {x.shape}")
    ellipses = [at for at, part in enumerate(parts) if part is ...]
    if len(ellipses) > 1:
        raise IndexError("an index can have only one ellipsis")
    at = ellipses[0] if ellipses else len(parts)
    return [*parts[:at], *[slice(None)] * (x.ndim - count), *parts[at + 1 :]]


def get(x: Tensor, index: Index) -> Tensor:
    """x[index]"""
    parts = _parts_of(index)
    shape: list[int] = []
    arrays: dict[int, Tensor] = {}  # by their axes in shape
    axis = 0
    for part in _spell_out(parts, x):
        if part is None:
            shape.append(1)
            continue
        length = x.shape[axis]
        if isinstance(part, slice):
            x = take_slice(x, axis, part)
            shape.append(len(range(length)[part]))
        elif isinstance(part, Tensor):
            arrays[len(shape)] = _from_start(part, length)
            shape.append(length)
        elif isinstance(part, int):
            if not -length <= part < length:
                raise IndexError(f"index {part} is out of range for axis {axis}, of length {length}")
            x = take_slice(x, axis, slice(part, part + 1 or None))
        axis += 1
    x = ops.reshape(x, shape)
    if not arrays:
        return x
    # NumPy's rule: the arrays' shape replaces their axes if those are adjacent, and otherwise comes first.
    advanced = [at for at, part in enumerate(parts) if isinstance(part, (int, Tensor))]
    is_adjacent = advanced[-1] - advanced[0] == len(advanced) - 1
    return _gather(x, arrays, min(arrays) if is_adjacent else 0)


def _gather(x: Tensor, arrays: dict[int, Tensor], first: int) -> Tensor:
    x = moveaxis(x, list(arrays), range(first, first + len(arrays)))
    if len(arrays) == 1:
        return ops.gather(x, *arrays.values(), axis=first)
    broadcast_shapes(*(indices.shape for indices in arrays.values()))
    end = first + len(arrays)
    lengths = x.shape[first:end]
    positions: Operand = 0
    for length, indices in zip(lengths, arrays.values()):
        # This gather checks the range. Without it, an index past its axis would pick from the next row.
        positions = positions * length + ops.gather(ops.iota(length), indices)
    return ops.gather(ops.reshape(x, (*x.shape[:first], math.prod(lengths), *x.shape[end:])), positions, axis=first)


def take(x: Tensor, indices: Tensor | Sequence[int], /, axis: int | None = None) -> Tensor:
    """The slices of x at indices along an axis. None flattens x first."""
    x, axis = along(x, axis)
    return ops.gather(x, _from_start(_positions(indices), x.shape[axis]), axis=axis)


def take_along_axis(x: Tensor, indices: Tensor, /, axis: int = -1) -> Tensor:
    """From each line of x along an axis, the elements at that line's indices."""
    x, axis = along(x, axis)
    return ops.take_along_axis(x, _from_start(_positions(indices), x.shape[axis]), axis=axis)


@dataclass
class Updater:
    """`x.at`, and with an index `x.at[index]`."""

    x: Tensor
    index: Index = ...

    def __getitem__(self, index: Index) -> "Updater":
        return Updater(self.x, index)

    def _updates(self, values: Operand) -> tuple[Tensor, Tensor]:
        """The positions in the flattened tensor, and a value for each."""
        positions = get(ops.reshape(ops.iota(self.x.size), self.x.shape), self.index)
        return positions.flatten(), broadcast_to(asarray(values, self.x.dtype), positions.shape).flatten()

    def add(self, values: Operand) -> Tensor:
        """A copy with values added at the index. Those of a repeated position add up."""
        positions, values = self._updates(values)
        flat, values = numbers(self.x.flatten(), values)
        return ops.index_add(flat, positions, values).reshape(self.x.shape).astype(self.x.dtype)

    def set(self, values: Operand) -> Tensor:
        """A copy with values at the index. Of those for a repeated position, the last one counts."""
        positions, values = self._updates(values)
        count = len(positions)
        if count == 0:
            return self.x
        order = ops.argsort(positions)
        positions = ops.gather(positions, order)
        is_last = positions != ops.pad(positions[1:], (0, 1), value=-1)
        # For each element, 1 + the number of the value that it takes, or 0.
        sources = ops.index_add(zeros(self.x.size, int32), positions, where(is_last, order + 1, 0))
        taken = ops.gather(values, ops.maximum(sources - 1, 0))
        return where(sources > 0, taken, self.x.flatten()).reshape(self.x.shape)
