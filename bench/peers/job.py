"""What the peers share: a job file's layers, and the walk over them."""

from collections.abc import Callable
from typing import Any, TypeVar

Job = dict[str, Any]
Layer = dict[str, Any]
# A step may return before its work is done. It then gives its loss, and to read that waits for the work.
Step = Callable[[], Any]
T = TypeVar("T")


def is_on_gpu(job: Job) -> bool:
    return bool(job.get("strategy", {}).get("device") == "cuda")


def is_mixed(job: Job) -> bool:
    return bool(job["train"].get("precision") == "mixed_bfloat16")


def data_shape(job: Job) -> tuple[tuple[int, ...], int]:
    """Returns the shape of a row, and the number of classes."""
    _, shape, classes = job["data"]["train"].split(":")
    return tuple(map(int, shape.split("x"))), int(classes)


def reads_tokens(job: Job) -> bool:
    """Reports whether a job's random rows stand for tokens, with a label for each."""
    return str(job["data"]["train"]).startswith("random:") and job["model"][0]["type"] == "embedding"


def random_batch(job: Job) -> tuple[Any, Any]:
    """Returns NumPy arrays. The benchmark's own Python reads this module too, and need not have NumPy."""
    import numpy as np

    shape, classes = data_shape(job)
    rows, random = job["train"]["batch_size"], np.random.default_rng(0)
    if reads_tokens(job):
        return random.integers(0, classes, (rows, *shape)), random.integers(0, classes, (rows, *shape))
    return random.random((rows, *shape), np.float32), random.integers(0, classes, rows)


def run_model(job: Job, x: T, apply: Callable[[int, Layer, list[T]], T]) -> T:
    """Returns the model's output, where apply(index, layer, inputs) computes one layer."""
    named = {"input": x}
    for index, layer in enumerate(job["model"]):
        inputs = [named[name] for name in layer["inputs"]] if "inputs" in layer else [x]
        x = named[layer.get("name", "")] = apply(index, layer, inputs)
    return x
