"""Kernels: a plugin's own loops over numbers, for what the ops cannot express."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from . import raw
from ._dtypes import FLOATS, DType, DTypeLike, as_dtype, bfloat16, finfo
from ._op import handles_of, op_result
from ._operands import as_ints
from ._record import Record
from ._tensor import Ints, Tensor

_FORMATS = {"float32": "f", "float16": "e", "bfloat16": "H", "int32": "i", "int64": "q", "bool": "?"}


class Buffer:
    """An array with real values, which stay on the host until they are read."""

    def __init__(self, handle: raw.Handle) -> None:
        self._handle = handle
        self.shape = Tensor(handle).shape
        self.dtype = Tensor(handle).dtype
        self.size = math.prod(self.shape)
        self._layout = struct.Struct(f"<{self.size}{_FORMATS[self.dtype]}")

    def read(self) -> list[float]:
        """The elements in row-major order."""
        values = self._layout.unpack(raw.read_buffer(self._handle, self._layout.size))
        return [_from_bfloat16(bits) for bits in values] if self.dtype is bfloat16 else list(values)

    def write(self, values: Iterable[float]) -> None:
        """Sets all elements of an output."""
        elements = list(values)
        if len(elements) != self.size:
            raise ValueError(f"an output of shape {self.shape} takes {self.size} values, not {len(elements)}")
        if self.dtype in FLOATS:
            elements = _with_infinities(elements, self.dtype)
        if self.dtype is bfloat16:
            elements = [_to_bfloat16(value) for value in elements]
        raw.write_buffer(self._handle, self._layout.pack(*elements))


def _with_infinities(values: list[float], dtype: DType) -> list[float]:
    """struct refuses a number that overflows, where loss scaling counts on an infinity."""
    largest = finfo(dtype).max
    return [value * math.inf if abs(value) > largest else value for value in values]


def _from_bfloat16(bits: int) -> float:
    return float(struct.unpack("<f", struct.pack("<I", bits << 16))[0])


def _to_bfloat16(value: float) -> int:
    bits: int = struct.unpack("<I", struct.pack("<f", value))[0]
    return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16  # to nearest, ties to even


@dataclass(frozen=True)
class KernelRun:
    """What one run of a kernel gets. Its outputs start as zeros.

    A gradient kernel has an output for each input. It also gets the forward kernel's results, and their gradients.
    """

    inputs: list[Buffer]
    outputs: list[Buffer]
    results: list[Buffer]
    result_gradients: list[Buffer]
    attributes: bytes


_Function = Callable[[KernelRun], None]
_functions: dict[str, _Function] = {}


def _register(name: str, function: _Function) -> str:
    """Returns a name that no other kernel has: several files may use the same one."""
    if name in _functions:
        name = f"{name}_{len(_functions)}"
    _functions[name] = function
    return name


class Kernel:
    """A function that `th.kernel` has made an op."""

    def __init__(self, function: _Function) -> None:
        self._name = _register(function.__name__, function)
        self._gradient: str | None = None

    def gradient(self, function: _Function) -> _Function:
        """Decorates the kernel that computes the gradients of this one's inputs."""
        self._gradient = _register(f"{self._name}_gradient", function)
        return function

    def __call__(
        self, *inputs: Tensor, outputs: Sequence[Tensor | tuple[Ints, DTypeLike]], attributes: bytes = b""
    ) -> list[Tensor]:
        """Applies the kernel. outputs has a pair (shape, dtype) for each result, or a tensor that it is like."""
        if isinstance(outputs, Tensor):
            raise TypeError("outputs must be a list, even of one tensor")
        spec = Record.of({"attributes": attributes, "gradient": self._gradient})
        for output in outputs:
            shape, dtype = (output.shape, output.dtype) if isinstance(output, Tensor) else output
            spec.put("outputs", {"shape": as_ints(shape), "dtype": as_dtype(dtype)})
        first = Tensor(raw.kernel(self._name, handles_of(inputs), spec.handle))
        return [op_result(first, index) for index in range(len(outputs))]


def kernel(function: _Function) -> Kernel:
    """Decorates a function at the top level that computes on numbers. It runs in the sandbox at every step.

    That is far slower than ops. It may run in a fresh instance, so it can rely only on its `KernelRun`.
    """
    return Kernel(function)


def run(call: Record) -> None:
    name = call.string("kernel")
    if name not in _functions:
        raise LookupError(f"there is no kernel {name!r} in a fresh instance; define it at the top level of its file")

    def buffers(key: str) -> list[Buffer]:
        return [Buffer(handle) for handle in call.handles(key)]

    keys = ("inputs", "outputs", "results", "result_gradients")
    _functions[name](KernelRun(**{key: buffers(key) for key in keys}, attributes=call.data("attributes")))
