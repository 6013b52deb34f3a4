"""What a layer can do besides computing: call other layers, add losses, write summaries and handle masks."""

from typing import Any

from . import raw
from ._elementwise import where
from ._op import handle_of, handles_of
from ._record import Record
from ._tensor import Operand, Tensor


def _call(component: str, name: str, options: Record, inputs: tuple[Tensor, ...]) -> Any:
    result = Record(raw.call_component(component, name, options.handle, handles_of(inputs)))
    outputs = [Tensor(handle) for handle in result.handles("outputs") if handle]
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def call_layer(component: str, name: str, /, *inputs: Tensor, **options: Any) -> Any:
    """Runs a layer of any loaded module, as in `th.call_layer("dense", "gate", x, units=8)`.

    It returns the layer's output, or a tuple if it gives several. Its variables are called LAYER/name/VARIABLE, and
    two calls by one name share them. The options may include a job's keys for variables, such as bias_initializer.
    """
    return _call(component, name, Record.of(options), inputs)


class InnerLayer:
    """The type of an option that holds another layer, which a job writes as {type: lstm, units: 8}."""

    def __init__(self, options: Record) -> None:
        self._options = options
        self.type = options.string("type")
        self.name = options.string("name") if options.has("name") else None

    def flag(self, name: str) -> bool:
        """Whether the layer has a bool option of that name, which is true."""
        return raw.field_type(self._options.handle, name) == raw.FIELD_INT and self._options.integer(name) != 0

    def __call__(self, name: str, /, *inputs: Tensor) -> Any:
        """Runs the layer under a name, as `call_layer` does."""
        return _call(self.type, name, self._options, inputs)


def add_loss(value: Tensor) -> None:
    """Adds to the loss the mean, over the global batch, of a scalar or of values per row."""
    raw.add_loss(handle_of(value))


def summary(name: str, value: Operand) -> None:
    """Writes the mean of value, over the global batch, to the metrics of each step as LAYER/name."""
    raw.summary(name, handle_of(value))


def image_summary(name: str, images: Tensor) -> None:
    """Shows the first images in TensorBoard, at intervals. Floats go from 0 to 1, and integers to 255."""
    raw.image_summary(name, handle_of(images))


def histogram_summary(name: str, values: Tensor) -> None:
    """Shows the distribution of values over the global batch in TensorBoard, at intervals."""
    raw.histogram_summary(name, handle_of(values))


def debug_print(label: str, value: Tensor) -> None:
    """Logs the start of a tensor's values when the step runs, a limited number of times."""
    raw.debug_print(label, handle_of(value))


def mask_of(x: Tensor) -> Tensor | None:
    """x's mask, if it has one: bools in the shape of its first axes, which are false at padding."""
    handle = raw.mask_of(handle_of(x))
    return Tensor(handle) if handle else None


def with_mask(x: Tensor, mask: Tensor | None) -> Tensor:
    """x with that mask in place of its own, or with none."""
    return Tensor(raw.with_mask(handle_of(x), 0 if mask is None else handle_of(mask)))


def split_mask(x: Tensor) -> tuple[Tensor, Tensor | None]:
    """x without its mask, and the mask. A layer that mixes positions starts so, and keeps the padding out itself."""
    return with_mask(x, None), mask_of(x)


def fill_masked(x: Tensor, mask: Tensor | None, value: Operand) -> Tensor:
    """x with a value wherever the mask, which lines up with x's first axes, is false."""
    if mask is None:
        return x
    return where(mask.reshape(mask.shape + (1,) * (x.ndim - mask.ndim)), x, value)
