"""A LoRA step of a Llama in JAX, with random weights of the shapes in its config.json."""

import json
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array, lax
from jax import numpy as jnp

from .job import Job, Step
from .with_jax import Tree, attend, compute_dtype, cross_entropy, make_step


def random_weights(config: dict[str, Any], lora: dict[str, Any]) -> tuple[Tree, Tree]:
    """Returns the frozen weights and the adapters."""
    random = np.random.default_rng(0)
    width, inner = config["hidden_size"], config["intermediate_size"]
    shared = width // config["num_attention_heads"] * config["num_key_value_heads"]
    shapes = {"q_proj": (width, width), "k_proj": (width, shared), "v_proj": (width, shared), "o_proj": (width, width)}
    shapes |= {"gate_proj": (width, inner), "up_proj": (width, inner), "down_proj": (inner, width)}

    def normal(*shape: int) -> Any:
        return 0.02 * random.standard_normal(shape, np.float32)

    frozen, adapters = {"embeddings": normal(config["vocab_size"], width), "norm": np.ones(width, np.float32)}, {}
    for block in range(config["num_hidden_layers"]):
        frozen |= {f"{block}/{name}": normal(*shape) for name, shape in shapes.items()}
        frozen |= {f"{block}/{name}": np.ones(width, np.float32) for name in ("first_norm", "second_norm")}
        for name in lora["targets"]:
            adapters[f"{block}/{name}/a"] = normal(shapes[name][0], lora["rank"])
            adapters[f"{block}/{name}/b"] = np.zeros((lora["rank"], shapes[name][1]), np.float32)
    return frozen, adapters


def rotate(x: Array, theta: float) -> Array:
    """Applies rotary positions to [batch, length, heads, width]."""
    half = x.shape[-1] // 2
    angles = jnp.arange(x.shape[1])[:, None, None] * theta ** (-jnp.arange(half) / half)
    a, b, cos, sin = x[..., :half], x[..., half:], jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1).astype(x.dtype)


def build(job: Job) -> Step:
    config = json.loads((Path(job["pretrained"]["from"]) / "config.json").read_text())
    lora, dtype = job["pretrained"]["lora"], compute_dtype(job)
    head = config["hidden_size"] // config["num_attention_heads"]

    def loss(adapters: Tree, stats: Tree, frozen: Tree, ids: Array) -> tuple[Array, Tree]:
        def linear(name: str, x: Array) -> Array:
            y = x @ frozen[name].astype(dtype)
            if f"{name}/a" not in adapters:
                return y
            down, up = adapters[f"{name}/a"].astype(dtype), adapters[f"{name}/b"].astype(dtype)
            return y + lora["alpha"] / lora["rank"] * (x @ down @ up)

        def norm(name: str, x: Array) -> Array:
            scale = lax.rsqrt((x * x).mean(-1, keepdims=True) + config["rms_norm_eps"])
            return (x * scale * frozen[name]).astype(dtype)

        x, theta = frozen["embeddings"][ids], config["rope_theta"]
        for block in range(config["num_hidden_layers"]):
            h = norm(f"{block}/first_norm", x)
            q, k, v = (linear(f"{block}/{part}_proj", h).reshape(*ids.shape, -1, head) for part in "qkv")
            mixed = attend(rotate(q, theta), rotate(k, theta), v, is_causal=True)
            x += linear(f"{block}/o_proj", mixed.reshape(x.shape))
            h = norm(f"{block}/second_norm", x)
            gated = jax.nn.silu(linear(f"{block}/gate_proj", h)) * linear(f"{block}/up_proj", h)
            x += linear(f"{block}/down_proj", gated)
        logits = norm("norm", x) @ frozen["embeddings"].astype(dtype).T
        return cross_entropy(logits[:, :-1], ids[:, 1:]), stats

    frozen, adapters = random_weights(config, lora)
    ids = np.random.default_rng(0).integers(0, 256, (job["train"]["batch_size"], job["data"]["max_length"]))
    return make_step(job, loss, adapters, {}, frozen, ids)
