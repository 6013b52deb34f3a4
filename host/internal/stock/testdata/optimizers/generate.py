"""Writes expected.json: what Keras 3's optimizers, and Shampoo's formula in NumPy, make of the same gradients.

KERAS_BACKEND=torch python generate.py
"""

import json
import math
from pathlib import Path
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

STEPS = 5
# A kernel of four axes, a vector, a wide matrix, a tall one and a table.
SHAPES = {
    "conv/kernel": (2, 1, 2, 3),
    "vector/bias": (3,),
    "wide/kernel": (2, 4),
    "tall/kernel": (4, 2),
    "table/embeddings": (5, 3),
}
RATE = {"learning_rate": 0.1}
CASES: list[dict[str, Any]] = [
    {"type": "adafactor"},
    {
        "type": "adafactor",
        "learning_rate": 0.6,
        "weight_decay": 0.2,
        "beta_2_decay": -0.5,
        "epsilon_1": 0.01,
        "epsilon_2": 0.3,
        "clip_threshold": 0.5,
        "relative_step": False,
    },
    {"type": "lamb"},
    {"type": "lamb", **RATE, "weight_decay": 0.5, "beta_1": 0.6, "beta_2": 0.8, "epsilon": 0.1},
    {"type": "muon"},
    {"type": "muon", **RATE, "nesterov": False, "momentum": 0.7, "rms_rate": 0, "exclude_layers": ["tall"]},
    {"type": "muon", **RATE, "ns_steps": 3, "muon_a": 3, "muon_b": -3, "muon_c": 1, "exclude_embeddings": False},
    {"type": "muon", **RATE, "weight_decay": 0.3, "adam_weight_decay": 0.6, "adam_lr_ratio": 0.5, "rms_rate": 0.4},
    {"type": "muon", **RATE, "adam_beta_1": 0.6, "adam_beta_2": 0.8, "epsilon": 0.1},
    {"type": "shampoo", **RATE, "epsilon": 0.1, "update_every": 1, "weight_decay": 0.3},
    {"type": "shampoo", **RATE, "epsilon": 0.1, "update_every": 3, "max_side": 3, "graft": "sgd"},
    {"type": "shampoo", **RATE, "epsilon": 0.1, "update_every": 2, "max_side": 4, "graft": "adagrad"},
    {"type": "shampoo", **RATE, "epsilon": 0.1, "update_every": 2, "beta_1": 0.6, "beta_2": 0.8, "graft": "adam"},
]


def wave(shape: tuple[int, ...], step: int) -> Array:
    """The starting value at step -1, and then the gradients."""
    position = np.arange(1, math.prod(shape) + 1)
    return np.sin(position**2 * (step + 2.0)).reshape(shape)


def gradient(name: str, step: int) -> Array:
    """Each step looks up two rows of the table, and none its last."""
    g = wave(SHAPES[name], step)
    if name == "table/embeddings":
        g[[row for row in range(5) if row not in (step % 4, (step + 1) % 4)]] = 0
    return g


def by_keras(name: str, kind: str, options: dict[str, Any]) -> Array:
    layer, own = name.split("/")
    with keras.name_scope(layer):
        w = keras.Variable(wave(SHAPES[name], -1), dtype="float32", name=own)
    if options.get("rms_rate") == 0:
        options = options | {"rms_rate": None}
    optimizer = getattr(keras.optimizers, kind.capitalize())(**options)
    for step in range(STEPS):
        optimizer.apply([keras.ops.convert_to_tensor(gradient(name, step), "float32")], [w])
    return np.asarray(keras.ops.convert_to_numpy(w), np.float64)


def gathered(terms: list[Array], beta: float) -> Array:
    """The sum for a beta of 1, and else the moving average without its bias."""
    if beta == 1:
        return np.asarray(np.sum(terms, axis=0))
    return np.asarray(np.average(terms, axis=0, weights=beta ** np.arange(len(terms))[::-1]))


def inverse_root(seen: list[Array], options: dict[str, Any]) -> Array:
    """The preconditioner of the rows, after these gradients."""
    is_diagonal = len(seen[0]) > options.get("max_side", 1024)
    if not is_diagonal:
        seen = seen[: len(seen) - (len(seen) - 1) % options["update_every"]]
    covariance = gathered([g @ g.T for g in seen], options.get("beta_2", 1))
    values, vectors = np.linalg.eigh(np.diag(np.diag(covariance)) if is_diagonal else covariance)
    return np.asarray(vectors * (values + options["epsilon"]) ** -0.25 @ vectors.T)


def by_shampoo(name: str, options: dict[str, Any]) -> Array:
    columns = SHAPES[name][-1]
    w = wave(SHAPES[name], -1).reshape(-1, columns)
    seen = []
    for step in range(STEPS):
        seen.append(gradient(name, step).reshape(-1, columns))
        mean = gathered(seen, options.get("beta_1", 0))
        direction = inverse_root(seen, options) @ mean @ inverse_root([g.T for g in seen], options)
        if "graft" in options:
            squares = gathered([g**2 for g in seen], 0.999 if options["graft"] == "adam" else 1)
            grafted = mean if options["graft"] == "sgd" else mean / (np.sqrt(squares) + 1e-7)
            direction *= np.linalg.norm(grafted) / np.linalg.norm(direction)
        w = w - options["learning_rate"] * (direction + options.get("weight_decay", 0) * w)
    return w


def line(case: dict[str, Any]) -> str:
    kind, options = case["type"], {key: value for key, value in case.items() if key != "type"}
    weights = {}
    for name in SHAPES:
        w = by_shampoo(name, options) if kind == "shampoo" else by_keras(name, kind, options)
        weights[name] = w.round(7).ravel().tolist()
    return json.dumps({"optimizer": case, "weights": weights})


if __name__ == "__main__":
    Path(__file__).with_name("expected.json").write_text("[\n" + ",\n".join(map(line, CASES)) + "\n]\n")
