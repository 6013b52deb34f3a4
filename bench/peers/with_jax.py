"""JAX, with the whole step under one jit and its state donated."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array, lax
from jax import numpy as jnp
from numpy.typing import NDArray

from .job import Job, Layer, Step, is_mixed, is_on_gpu, run_model

Tree = dict[str, Any]
# The parameters, the moving statistics, the optimizer's two slots, and the step count.
State = tuple[Tree, Tree, Tree, Tree, Array]


def compute_dtype(job: Job) -> Any:
    """Also chooses the device, and keeps float32 from being rounded to TF32, as trainhost does."""
    jax.config.update("jax_platforms", "cuda" if is_on_gpu(job) else "cpu")
    jax.config.update("jax_default_matmul_precision", None if is_mixed(job) else "highest")
    return jnp.bfloat16 if is_mixed(job) else jnp.float32


def attend(q: Array, k: Array, v: Array, is_causal: bool) -> Array:
    has_kernel = jax.default_backend() == "gpu" and q.dtype == jnp.bfloat16
    return jax.nn.dot_product_attention(q, k, v, is_causal=is_causal, implementation="cudnn" if has_kernel else "xla")


def cross_entropy(logits: Array, labels: Array) -> Array:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits.astype(jnp.float32)), labels[..., None], -1).mean()


class Pass:
    """One forward pass. It adds the parameters that are missing."""

    def __init__(self, params: Tree, stats: Tree, dtype: Any) -> None:
        self.params, self.stats, self.dtype = params, dict(stats), dtype
        self.random = np.random.default_rng(0)

    def param(self, name: str, shape: tuple[int, ...], fill: float | None = None) -> Any:
        if name not in self.params:
            value = self.random.normal(0, np.prod(shape[:-1]) ** -0.5, shape) if fill is None else np.full(shape, fill)
            self.params[name] = value.astype(np.float32)
        return self.params[name]

    def linear(self, name: str, layer: Layer, x: Array) -> Array:
        if layer["type"] == "dense":
            x = x @ self.param(f"{name}/kernel", (x.shape[-1], layer["units"])).astype(x.dtype)
        else:
            size, stride, groups = layer["kernel_size"], layer.get("strides", 1), layer.get("groups", 1)
            x = lax.conv_general_dilated(
                x,
                self.param(f"{name}/kernel", (size, size, x.shape[-1] // groups, layer["filters"])).astype(x.dtype),
                (stride, stride),
                layer.get("padding", "valid").upper(),
                dimension_numbers=("NHWC", "HWIO", "NHWC"),
                feature_group_count=groups,
            )
        if not layer.get("use_bias", True):
            return x
        return x + self.param(f"{name}/bias", x.shape[-1:], 0).astype(x.dtype)

    def batch_norm(self, name: str, layer: Layer, x: Array) -> Array:
        axes, momentum = tuple(range(x.ndim - 1)), layer.get("momentum", 0.99)
        x = x.astype(jnp.float32)
        mean = x.mean(axes)
        variance = jnp.maximum((x * x).mean(axes) - mean * mean, 0)
        self.stats[name] = momentum * self.stats.get(name, 0) + (1 - momentum) * jnp.stack([mean, variance])
        scale = lax.rsqrt(variance + 1e-3) * self.param(f"{name}/gamma", mean.shape, 1)
        return ((x - mean) * scale + self.param(f"{name}/beta", mean.shape, 0)).astype(self.dtype)

    def layer_norm(self, name: str, x: Array) -> Array:
        gamma, beta = self.param(f"{name}/gamma", x.shape[-1:], 1), self.param(f"{name}/beta", x.shape[-1:], 0)
        return (jax.nn.standardize(x.astype(jnp.float32), epsilon=1e-3) * gamma + beta).astype(self.dtype)

    def attention(self, name: str, layer: Layer, x: Array) -> Array:
        width = x.shape[-1]
        joined = x @ self.param(f"{name}/into", (width, 3 * width)).astype(x.dtype)
        q, k, v = (part.reshape(*x.shape[:2], layer["num_heads"], -1) for part in jnp.split(joined, 3, -1))
        mixed = attend(q, k, v, layer.get("causal", False)).reshape(x.shape)
        return mixed @ self.param(f"{name}/out", (width, width)).astype(x.dtype)

    def apply(self, index: int, layer: Layer, inputs: list[Array]) -> Array:
        x = inputs[0]
        match layer["type"]:
            case "dense" | "conv2d":
                return self.linear(str(index), layer, x)
            case "batch_norm":
                return self.batch_norm(str(index), layer, x)
            case "layer_norm":
                return self.layer_norm(str(index), x)
            case "embedding":
                table = self.param(str(index), (layer["input_dim"], layer["output_dim"]))
                return jnp.asarray(table)[x].astype(self.dtype)
            case "plain_positions":
                return x + self.param(str(index), x.shape[1:]).astype(x.dtype)
            case "plain_attention":
                return self.attention(str(index), layer, x)
            case "gelu":
                return jax.nn.gelu(x, approximate=False)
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


def build(job: Job, rows: NDArray[Any], labels: NDArray[Any]) -> Step:
    dtype = compute_dtype(job)

    def loss(params: Tree, stats: Tree, x: Array, y: Array) -> tuple[Array, Tree]:
        forward = Pass(params, stats, dtype)
        x = x.astype(dtype) if x.dtype == jnp.float32 else x
        return cross_entropy(run_model(job, x, forward.apply), y), forward.stats

    params: Tree = {}
    _, stats = jax.eval_shape(lambda x, y: loss(params, {}, x, y), rows, labels)
    return make_step(job, loss, params, stats, rows, labels)


def make_step(job: Job, loss: Callable[..., tuple[Array, Tree]], params: Tree, stats: Tree, *inputs: Any) -> Step:
    """loss maps the parameters, the moving statistics and the inputs to its value and the new statistics."""
    spec = job["optimizer"]

    def update(state: State, *inputs: Any) -> tuple[State, Array]:
        params, stats, m, v, t = state
        (value, stats), grads = jax.value_and_grad(loss, has_aux=True)(params, stats, *inputs)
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

    state = (jax.device_put(params), zeros_like(stats), zeros_like(params), zeros_like(params), jnp.zeros(()))
    compiled, placed = jax.jit(update, donate_argnums=0), jax.device_put(inputs)

    def step() -> Array:
        nonlocal state
        state, value = compiled(state, *placed)
        return value

    return step
