"""PyTorch, with channels last and a fused optimizer."""

from collections.abc import Callable
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from .job import Job, Layer, Step, run_model

FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "add": lambda a, b: a + b,
    "flatten": lambda a: a.permute(0, 2, 3, 1).flatten(1),
    "global_avg_pool2d": lambda a: a.mean((2, 3)),
}


def make_module(layer: Layer, x: Tensor) -> nn.Module:
    kind, bias, width = layer["type"], layer.get("use_bias", True), x.shape[1]
    if kind == "dense":
        return nn.Linear(width, layer["units"], bias)
    if kind == "conv2d":
        size = layer["kernel_size"]
        padding = size // 2 if layer.get("padding") == "same" else 0
        stride, groups = layer.get("strides", 1), layer.get("groups", 1)
        return nn.Conv2d(width, layer["filters"], size, stride, padding, groups=groups, bias=bias)
    if kind == "batch_norm":
        norm = nn.BatchNorm2d if x.dim() == 4 else nn.BatchNorm1d
        return norm(width, 1e-3, 1 - layer.get("momentum", 0.99))
    if kind == "max_pool2d":
        return nn.MaxPool2d(layer["pool_size"])
    if kind == "relu":
        return nn.ReLU(inplace=True)
    raise ValueError(f"this peer has no layer {kind!r}")


def data_parallel(modules: nn.Module, loss: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    """Leaves batch norm's statistics local to each rank, as trainhost does."""
    model = nn.Sequential(modules)
    model.forward = loss
    return nn.parallel.DistributedDataParallel(model, broadcast_buffers=False, gradient_as_bucket_view=True)


def build(
    job: Job, images: NDArray[Any], labels: NDArray[Any], compiled: bool, update_only: bool, distributed: bool = False
) -> Step:
    modules = nn.ModuleDict()

    def apply(index: int, layer: Layer, inputs: list[Tensor]) -> Tensor:
        if layer["type"] in FUNCTIONS:
            return FUNCTIONS[layer["type"]](*inputs)
        if str(index) not in modules:
            modules[str(index)] = make_module(layer, inputs[0]).to(memory_format=torch.channels_last)
        return modules[str(index)](inputs[0])

    def model_loss(x: Tensor, y: Tensor) -> Tensor:
        return nn.functional.cross_entropy(run_model(job, x, apply), y)

    x, y = torch.from_numpy(images).permute(0, 3, 1, 2), torch.from_numpy(labels)
    with torch.no_grad():
        model_loss(x, y)  # makes the modules
    loss = torch.compile(model_loss) if compiled else model_loss
    if distributed:
        loss = data_parallel(modules, loss)
    spec = job["optimizer"]
    optimizer = (
        torch.optim.Adam(modules.parameters(), spec["learning_rate"], fused=True)
        if spec["type"] == "adam"
        else torch.optim.SGD(modules.parameters(), spec["learning_rate"], spec["momentum"], fused=True)
    )

    def step() -> float:
        optimizer.zero_grad()
        value = loss(x, y)
        value.backward()
        optimizer.step()
        return float(value.item())

    if update_only:
        step()  # leaves gradients
        return optimizer.step
    return step
