"""Counts a step's nominal floating-point operations: those of its products and convolutions, done the direct way.

A multiplication and its addition count as two. Attention counts every pair of tokens, also those that a mask hides.
"""

from math import prod

from jobs import LORA_LENGTH, LORA_ROWS, Pretrained
from peers.job import Job, Layer, data_shape, run_model

Shape = tuple[int, ...]


def forward(layer: Layer, shape: Shape) -> tuple[Shape, int]:
    """Returns the shape of a layer's output, and its multiplications, for one row."""
    *positions, width = shape
    match layer["type"]:
        case "dense":
            return (*positions, layer["units"]), prod(shape) * layer["units"]
        case "conv2d":
            size, stride = layer["kernel_size"], layer.get("strides", 1)
            lost = 0 if layer.get("padding") == "same" else size - 1
            output = (*((side - lost - 1) // stride + 1 for side in positions), layer["filters"])
            return output, prod(output) * size * size * width // layer.get("groups", 1)
        case "plain_attention":
            return shape, prod(shape) * (4 * width + 2 * positions[0])
        case "plain_lstm" | "lstm":
            units = layer["units"]
            return (*positions, units), prod(positions) * (width + units) * 4 * units
        case "embedding":
            return (*shape, layer["output_dim"]), 0
        case "max_pool2d":
            return (*(side // layer["pool_size"] for side in positions), width), 0
        case "global_avg_pool2d":
            return (width,), 0
        case "flatten":
            return (prod(shape),), 0
        case "add" | "batch_norm" | "gelu" | "layer_norm" | "plain_positions" | "relu":
            return shape, 0
    raise ValueError(f"the operations of the layer {layer['type']!r} are not known")


def of_step(job: Job) -> int:
    """Each product has two more for its gradients, but that which reads the data needs no gradient of its input."""
    counts = []

    def apply(_: int, layer: Layer, inputs: list[Shape]) -> Shape:
        shape, multiplications = forward(layer, inputs[0])
        if multiplications or layer["type"] == "embedding":
            counts.append(multiplications)
        return shape

    run_model(job, data_shape(job)[0], apply)
    return 2 * job["train"]["batch_size"] * (3 * sum(counts) - counts[0])


def of_token(model: Pretrained, keys: int) -> int:
    """Returns the operations of one token's forward pass."""
    return 2 * (model.multiplied_weights + 2 * keys * model.attention_width)


def of_lora_step(model: Pretrained) -> int:
    """A frozen weight has no gradient. The adapters' own products are too small to count."""
    multiplications = 2 * model.multiplied_weights + 3 * 2 * LORA_LENGTH * model.attention_width
    return 2 * LORA_ROWS * LORA_LENGTH * multiplications
