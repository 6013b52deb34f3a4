"""JAX, with the whole step under one jit and its state donated."""

from typing import Any

import jax
import numpy as np
from jax import Array, lax
from jax import numpy as jnp
from numpy.typing import NDArray

from .job import Job, Layer, Step, run_model

Tree = dict[str, Any]
# The parameters, the moving statistics, the optimizer's two slots, and the step count.
State = tuple[Tree, Tree, Tree, Tree, Array]


class Pass:
    """One forward pass. It adds the parameters that are missing."""

    def __init__(self, params: Tree, stats: Tree) -> None:
        self.params, self.stats = params, dict(stats)
        self.random = np.random.default_rng(0)

    def param(self, name: str, shape: tuple[int, ...], fill: float | None = None) -> Any:
        if name not in self.params:
            value = self.random.normal(0, np.prod(shape[:-1]) ** -0.5, shape) if fill is None else np.full(shape, fill)
            self.params[name] = value.astype(np.float32)
        return self.params[name]

    def linear(self, name: str, layer: Layer, x: Array) -> Array:
        if layer["type"] == "dense":
            x = x @ self.param(f"{name}/kernel", (x.shape[-1], layer["units"]))
        else:
            size, stride, groups = layer["kernel_size"], layer.get("strides", 1), layer.get("groups", 1)
            x = lax.conv_general_dilated(
                x,
                self.param(f"{name}/kernel", (size, size, x.shape[-1] // groups, layer["filters"])),
                (stride, stride),
                layer.get("padding", "valid").upper(),
                dimension_numbers=("NHWC", "HWIO", "NHWC"),
                feature_group_count=groups,
            )
        return x + self.param(f"{name}/bias", x.shape[-1:], 0) if layer.get("use_bias", True) else x

    def batch_norm(self, name: str, layer: Layer, x: Array) -> Array:
        axes, momentum = tuple(range(x.ndim - 1)), layer.get("momentum", 0.99)
        mean = x.mean(axes)
        variance = jnp.maximum((x * x).mean(axes) - mean * mean, 0)
        self.stats[name] = momentum * self.stats.get(name, 0) + (1 - momentum) * jnp.stack([mean, variance])
        scale = lax.rsqrt(variance + 1e-3) * self.param(f"{name}/gamma", mean.shape, 1)
        return (x - mean) * scale + self.param(f"{name}/beta", mean.shape, 0)

    def apply(self, index: int, layer: Layer, inputs: list[Array]) -> Array:
        x = inputs[0]
        match layer["type"]:
            case "dense" | "conv2d":
                return self.linear(str(index), layer, x)
            case "batch_norm":
                return self.batch_norm(str(index), layer, x)
            case "max_pool2d":
                window = (1, layer["pool_size"], layer["pool_size"], 1)
                return lax.reduce_window(x, -jnp.inf, lax.max, window, window, "VALID")
            case "relu":
                return jax.nn.relu(x)
            case "add":
                return x + inputs[1]
            case "flatten":
                return x.reshape(len(x), -1)
            case "global_avg_pool2d":
                return x.mean((1, 2))
        raise ValueError(f"this peer has no layer {layer['type']!r}")


def zeros_like(tree: Tree) -> Tree:
    return {name: jnp.zeros(value.shape, value.dtype) for name, value in tree.items()}


def build(job: Job, images: NDArray[Any], labels: NDArray[Any]) -> Step:
    spec = job["optimizer"]

    def loss(params: Tree, stats: Tree, x: Array, y: Array) -> tuple[Array, Tree]:
        forward = Pass(params, stats)
        logits = jax.nn.log_softmax(run_model(job, x, forward.apply))
        return -jnp.take_along_axis(logits, y[:, None], 1).mean(), forward.stats

    def update(state: State, x: Array, y: Array) -> tuple[State, Array]:
        params, stats, m, v, t = state
        (value, stats), grads = jax.value_and_grad(loss, has_aux=True)(params, stats, x, y)
        t, rate = t + 1, spec["learning_rate"]
        if spec["type"] == "adam":
            m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, grads)
            v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, grads)
            rate = rate * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
            params = jax.tree.map(lambda p, m, v: p - rate * m / (jnp.sqrt(v) + 1e-7), params, m, v)
        else:
            m = jax.tree.map(lambda m, g: spec["momentum"] * m - rate * g, m, grads)
            params = jax.tree.map(jnp.add, params, m)
        return (params, stats, m, v, t), value

    params: Tree = {}
    _, stats = jax.eval_shape(lambda x, y: loss(params, {}, x, y), images, labels)
    state = (jax.device_put(params), zeros_like(stats), zeros_like(params), zeros_like(params), jnp.zeros(()))
    compiled, x, y = jax.jit(update, donate_argnums=0), jax.device_put(images), jax.device_put(labels)

    def step() -> float:
        nonlocal state
        state, value = compiled(state, x, y)
        return float(value)

    return step
