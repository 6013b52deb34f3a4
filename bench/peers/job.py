"""What the peers share: a job file's layers, and the walk over them."""

from collections.abc import Callable
from typing import Any, TypeVar

Job = dict[str, Any]
Layer = dict[str, Any]
# A step returns once its work is done.
Step = Callable[[], object]
T = TypeVar("T")


def random_batch(job: Job) -> tuple[Any, Any]:
    """Returns NumPy arrays. The benchmark's own Python reads this module too, and need not have NumPy."""
    import numpy as np

    _, shape, classes = job["data"]["train"].split(":")
    rows, random = job["train"]["batch_size"], np.random.default_rng(0)
    return random.random((rows, *map(int, shape.split("x"))), np.float32), random.integers(0, int(classes), rows)


def run_model(job: Job, x: T, apply: Callable[[int, Layer, list[T]], T]) -> T:
    """Returns the model's output, where apply(index, layer, inputs) computes one layer."""
    named = {"input": x}
    for index, layer in enumerate(job["model"]):
        inputs = [named[name] for name in layer["inputs"]] if "inputs" in layer else [x]
        x = named[layer.get("name", "")] = apply(index, layer, inputs)
    return x
