"""Functions that rearrange elements."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from . import ops
from ._dtypes import int32
from ._operands import along, as_ints, asarray, axes_of, axis_of, promoted, with_length
from ._tensor import Ints, Operand, Shape, Tensor


def reshape(x: Tensor, /, shape: Ints, *, copy: bool | None = None) -> Tensor:
    """The same elements in another shape. One length may be -1, for what is left."""
    x, shape = asarray(x), as_ints(shape)
    if -1 in shape and 0 in shape:
        # On a replica with no rows the -1 of (batch, -1) could be anything. It gets what it has with one row.
        rest = math.prod(n or 1 for n in x.shape) // math.prod(n for n in shape if n > 0)
        shape = with_length(shape, shape.index(-1), rest)
    return ops.reshape(x, shape)


def permute_dims(x: Tensor, /, axes: Sequence[int]) -> Tensor:
    """Reorders axes: axis i of the result is axis axes[i] of x."""
    x = asarray(x)
    if len(axes) != x.ndim:
        raise ValueError(f"the order {tuple(axes)} has {len(axes)} axes, but the tensor's shape is {x.shape}")
    order, unchanged = axes_of(axes, x.ndim), tuple(range(x.ndim))
    if order == unchanged:
        return x
    result = ops.transpose(x, order)
    if order[:-2] == unchanged[:-2]:
        result.transpose_of = x
    return result


def transpose(x: Tensor, /, axes: Sequence[int] | None = None) -> Tensor:
    """`permute_dims`, which by default reverses the axes."""
    return permute_dims(x, range(x.ndim)[::-1] if axes is None else axes)


def swapaxes(x: Tensor, axis1: int, axis2: int, /) -> Tensor:
    """x with two axes swapped."""
    order = list(range(x.ndim))
    axis1, axis2 = axis_of(axis1, x.ndim), axis_of(axis2, x.ndim)
    order[axis1], order[axis2] = axis2, axis1
    return permute_dims(x, order)


def matrix_transpose(x: Tensor, /) -> Tensor:
    """x with its last two axes swapped."""
    return swapaxes(x, -2, -1)


def moveaxis(x: Tensor, source: Ints, destination: Ints, /) -> Tensor:
    """Moves axes to new positions. The others keep their order."""
    sources, destinations = axes_of(source, x.ndim), axes_of(destination, x.ndim)
    if len(sources) != len(destinations):
        raise ValueError(f"the axes {source} cannot move to {destination}; give one position for each")
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for position, axis in sorted(zip(destinations, sources)):
        order.insert(position, axis)
    return permute_dims(x, order)


def expand_dims(x: Tensor, /, axis: Ints = 0) -> Tensor:
    """x with axes of length 1 at these positions of the result."""
    x = asarray(x)
    shape = list(x.shape)
    for position in sorted(axes_of(axis, x.ndim + len(as_ints(axis)))):
        shape.insert(position, 1)
    return ops.reshape(x, shape)


def squeeze(x: Tensor, /, axis: Ints | None = None) -> Tensor:
    """x without these axes of length 1. By default it loses all of them, and so also a batch of one row."""
    axes = [i for i, n in enumerate(x.shape) if n == 1] if axis is None else axes_of(axis, x.ndim)
    if any(x.shape[i] != 1 for i in axes):
        raise ValueError(f"axis {axis} of shape {x.shape} cannot be squeezed, as its length is not 1")
    return ops.reshape(x, [n for i, n in enumerate(x.shape) if i not in axes])


def broadcast_shapes(*shapes: Sequence[int]) -> Shape:
    """The shape that tensors of these shapes broadcast to."""
    result = []
    for lengths in itertools.zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1):
        others = set(lengths) - {1}
        if len(others) > 1:
            raise ValueError(f"the shapes {' and '.join(str(tuple(shape)) for shape in shapes)} do not broadcast")
        result.append(others.pop() if others else 1)
    return tuple(result[::-1])


def broadcast_to(x: Operand, /, shape: Ints) -> Tensor:
    """Repeats x to fill a shape."""
    x, shape = asarray(x), as_ints(shape)
    return x if x.shape == shape else ops.broadcast_to(x, shape)


def broadcast_arrays(*arrays: Tensor) -> tuple[Tensor, ...]:
    """The tensors in their common shape."""
    shape = broadcast_shapes(*(x.shape for x in arrays))
    return tuple(broadcast_to(x, shape) for x in arrays)


def concat(arrays: Sequence[Tensor], /, axis: int | None = 0) -> Tensor:
    """Joins tensors along an axis that they have. None flattens them first."""
    parts = promoted(*arrays)
    if axis is None:
        return ops.concat(*(part.flatten() for part in parts), axis=0)
    return ops.concat(*parts, axis=axis)


def stack(arrays: Sequence[Operand], /, axis: int = 0) -> Tensor:
    """Joins tensors of one shape along a new axis."""
    return ops.concat(*(expand_dims(part, axis) for part in promoted(*arrays)), axis=axis)


def unstack(x: Tensor, /, axis: int = 0) -> tuple[Tensor, ...]:
    """The slices of x along an axis, which they lose."""
    x, axis = along(x, axis)
    shape = with_length(x.shape, axis)
    return tuple(ops.reshape(ops.slice(x, axis, begin=i, end=i + 1), shape) for i in range(x.shape[axis]))


def split(x: Tensor, indices_or_sections: Ints, /, axis: int = 0) -> list[Tensor]:
    """Cuts x into a number of equal parts, or at a list of positions, as in NumPy and JAX."""
    x, axis = along(x, axis)
    length = x.shape[axis]
    if not isinstance(indices_or_sections, int):
        cuts = [0, *indices_or_sections, length]
    elif indices_or_sections > 0 and length % indices_or_sections == 0:
        cuts = [i * length // indices_or_sections for i in range(indices_or_sections + 1)]
    else:
        raise ValueError(
            f"axis {axis} of shape {x.shape} does not split into {indices_or_sections} equal parts; "
            "give the number of parts, not their size, or a list of the positions to cut at"
        )
    return [take_slice(x, axis, slice(begin, end)) for begin, end in itertools.pairwise(cuts)]


def take_slice(x: Tensor, axis: int, part: slice) -> Tensor:
    """x[part] along an axis."""
    length = x.shape[axis]
    positions = range(length)[part]
    count = len(positions)
    if positions == range(length):
        return x
    if count == 0:
        return ops.slice(x, axis, end=0)
    if positions.step == 1 or count == 1:
        return ops.slice(x, axis, begin=positions[0], end=positions[0] + count)
    if positions.step < 0:
        return ops.reverse(take_slice(x, axis, slice(positions[-1], positions[0] + 1, -positions.step)), axis)
    # One column of rows that have `step` elements is faster than a gather, and so is its gradient.
    begin = min(positions.start, length - count * positions.step)
    if begin < 0:
        return ops.gather(x, asarray(positions), axis=axis)
    window = take_slice(x, axis, slice(begin, begin + count * positions.step))
    rows = ops.reshape(window, with_length(x.shape, axis, count, positions.step))
    column = positions.start - begin
    return ops.reshape(ops.slice(rows, axis + 1, begin=column, end=column + 1), with_length(x.shape, axis, count))


def flip(x: Tensor, /, axis: Ints | None = None) -> Tensor:
    """x with the positions along these axes, or all, in the opposite order."""
    x = asarray(x)
    for one in axes_of(axis, x.ndim):
        x = ops.reverse(x, one)
    return x


def roll(x: Tensor, /, shift: Ints, axis: Ints | None = None) -> Tensor:
    """Moves elements along axes. Those that leave at one end come in at the other."""
    x = asarray(x)
    if axis is None:
        return ops.reshape(roll(x.flatten(), shift, 0), x.shape)
    axes = as_ints(axis)
    shifts = [shift] * len(axes) if isinstance(shift, int) else shift
    if len(shifts) != len(axes):
        raise ValueError(f"the shifts {shift} do not fit the axes {axis}; give one shift, or one for each axis")
    for distance, one in zip(shifts, axes):
        cut = -distance % max(x.shape[axis_of(one, x.ndim)], 1)
        x = ops.concat(*split(x, [cut], one)[::-1], axis=one)
    return x


def repeat(x: Tensor, repeats: Ints, /, axis: int | None = None) -> Tensor:
    """Repeats each element along an axis, all as often or each its own number of times."""
    if isinstance(repeats, Tensor):
        raise TypeError("the result's shape would depend on a tensor's values; give repeats as an int or a list")
    x, axis = along(x, axis)
    length, counts = x.shape[axis], as_ints(repeats)
    if len(counts) == 1:
        copies = ops.broadcast_to(expand_dims(x, axis + 1), with_length(x.shape, axis, length, counts[0]))
        return ops.reshape(copies, with_length(x.shape, axis, length * counts[0]))
    if len(counts) != length or any(count < 0 for count in counts):
        raise ValueError(f"repeats must be one count or {length} counts, none negative, not {repeats}")
    return ops.gather(x, asarray([i for i, count in enumerate(counts) for _ in range(count)], int32), axis=axis)


def tile(x: Tensor, repetitions: Ints, /) -> Tensor:
    """Repeats all of x along each axis."""
    counts = as_ints(repetitions)
    x = ops.reshape(x, (1,) * (len(counts) - x.ndim) + x.shape)
    for axis, count in enumerate(counts, x.ndim - len(counts)):
        if count != 1:
            length = x.shape[axis]
            copies = ops.broadcast_to(expand_dims(x, axis), with_length(x.shape, axis, count, length))
            x = ops.reshape(copies, with_length(x.shape, axis, count * length))
    return x


def pad(x: Tensor, pad_width: int | Sequence[Any], /, *, constant_values: float = 0) -> Tensor:
    """Surrounds x with a constant. pad_width is a count, a pair (before, after), or a pair for each axis."""
    pairs = [pad_width] if isinstance(pad_width, int) or isinstance(pad_width[0], int) else pad_width
    counts = [(pair, pair) if isinstance(pair, int) else tuple(pair) for pair in pairs]
    if len(counts) not in (1, x.ndim) or any(len(pair) != 2 for pair in counts):
        raise ValueError(f"pad_width must have a pair (before, after) for each axis of {x.shape}, not {pad_width}")
    counts *= x.ndim // len(counts)
    return ops.pad(x, [count for pair in counts for count in pair], value=constant_values)
