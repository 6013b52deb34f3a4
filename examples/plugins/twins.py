"""Runs the PyTorch twins of the example plugins, and writes their testdata folders.

    python examples/plugins/twins.py [FOLDER]...

A folder's twin.py has a function case() that returns a Case. Its job.yaml describes the same training, with

    data: {train: testdata/data.safetensors, shuffle: false}
    train: {batch_size: 8, steps: 6, init: testdata/init.safetensors}
"""

import json
import runpy
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional

ROOT = Path(__file__).parent
BATCH_SIZE = 8
STEPS = 6
ROWS = 21  # Each epoch ends in a short batch.

Weights = dict[str, Tensor]


def sgd(parameters: list[Tensor]) -> torch.optim.Optimizer:
    """optimizer: {type: sgd, learning_rate: 0.1}"""
    return torch.optim.SGD(parameters, lr=0.1)


def unchanged(_optimizer: torch.optim.Optimizer) -> None:
    """Leaves the weights as training left them."""


@dataclass
class Case:
    """A short training. Floats are stored as float32, and PyTorch computes in float64."""

    x: Tensor
    y: Tensor
    weights: Weights
    """The starting values, under the names and in the layouts that trainhost uses."""
    loss: Callable[[Weights, Tensor, Tensor], Tensor]
    """The mean loss of a batch."""
    optimizer: Callable[[list[Tensor]], torch.optim.Optimizer] = sgd
    finish: Callable[[torch.optim.Optimizer], None] = unchanged
    """Puts the optimizer's evaluation weights in place."""
    rtol: float = 1e-5
    atol: float = 1e-6


def dense_weights(layer: str, inputs: int, units: int) -> Weights:
    return {f"{layer}/kernel": torch.randn(inputs, units) / inputs**0.5, f"{layer}/bias": torch.randn(units) / 10}


def dense(weights: Weights, layer: str, x: Tensor) -> Tensor:
    return x @ weights[f"{layer}/kernel"] + weights[f"{layer}/bias"]


def perceptron(between: Callable[[Weights, Tensor], Tensor] = lambda _, x: x.tanh()) -> Case:
    """The layers {type: dense, name: hidden, units: 6}, between, and {type: dense, name: logits, units: 3}."""

    def loss(weights: Weights, x: Tensor, y: Tensor) -> Tensor:
        return functional.cross_entropy(dense(weights, "logits", between(weights, dense(weights, "hidden", x))), y)

    weights = dense_weights("hidden", 5, 6) | dense_weights("logits", 6, 3)
    return Case(torch.randn(ROWS, 5), torch.randint(3, (ROWS,)), weights, loss)


def load(folder: str) -> Case:
    """The case of an example, with the same random numbers each time."""
    torch.manual_seed(0)
    make: Callable[[], Case] = runpy.run_path(str(ROOT / folder / "twin.py"))["case"]
    return make()


def widen(tensor: Tensor) -> Tensor:
    return tensor.float().double() if tensor.is_floating_point() else tensor


def save(tensors: Weights, path: Path) -> None:
    save_file(
        {name: (t.float() if t.is_floating_point() else t).detach().contiguous() for name, t in tensors.items()}, path
    )


def record(folder: str) -> None:
    case, out = load(folder), ROOT / folder / "testdata"
    out.mkdir(exist_ok=True)
    save({"x": case.x, "y": case.y}, out / "data.safetensors")
    save(case.weights, out / "init.safetensors")
    weights = {name: widen(value).requires_grad_() for name, value in case.weights.items()}
    optimizer = case.optimizer(list(weights.values()))
    batches = list(zip(widen(case.x).split(BATCH_SIZE), widen(case.y).split(BATCH_SIZE)))
    losses = []
    for step in range(STEPS):
        optimizer.zero_grad()
        loss = case.loss(weights, *batches[step % len(batches)])
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    case.finish(optimizer)
    save(weights, out / "expected.safetensors")
    (out / "expected.json").write_text(json.dumps({"losses": losses, "rtol": case.rtol, "atol": case.atol}) + "\n")


if __name__ == "__main__":
    for argument in sys.argv[1:] or [str(twin.parent) for twin in sorted(ROOT.glob("*/twin.py"))]:
        record(Path(argument).name)
