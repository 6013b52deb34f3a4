"""PyTorch, with channels last and a fused optimizer."""

from collections.abc import Callable
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from .job import Job, Layer, Step, is_mixed, is_on_gpu, run_model

FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "add": lambda a, b: a + b,
    "flatten": lambda a: a.permute(0, 2, 3, 1).flatten(1),
    "global_avg_pool2d": lambda a: a.mean((2, 3)),
}


def choose_device(job: Job) -> str:
    """Keeps float32 from being rounded to TF32, as trainhost does."""
    if not is_on_gpu(job):
        return "cpu"
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    return "cuda"


def multiply_with_onednn() -> None:
    """PyTorch gives float32 products to MKL, which on some of AMD's CPUs runs at half of oneDNN's rate."""

    def forward(self: nn.Linear, x: Tensor) -> Tensor:
        return nn.functional.linear(x.contiguous().to_mkldnn(), self.weight, self.bias).to_dense()

    nn.Linear.forward = forward


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, causal: bool) -> None:
        super().__init__()
        self.heads, self.causal = heads, causal
        self.into, self.out = nn.Linear(width, 3 * width, bias=False), nn.Linear(width, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in self.into(x).chunk(3, -1))
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=self.causal)
        return self.out(mixed.transpose(1, 2).flatten(2))


class Positions(nn.Module):
    def __init__(self, shape: torch.Size) -> None:
        super().__init__()
        self.table = nn.Parameter(0.02 * torch.randn(shape))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.table


class States(nn.LSTM):
    """An LSTM that gives only the state of every step."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x)[0]


def make_module(layer: Layer, x: Tensor) -> nn.Module:
    bias, width = layer.get("use_bias", True), x.shape[1 if x.dim() == 4 else -1]
    match layer["type"]:
        case "dense":
            return nn.Linear(width, layer["units"], bias)
        case "conv2d":
            size = layer["kernel_size"]
            padding = size // 2 if layer.get("padding") == "same" else 0
            stride, groups = layer.get("strides", 1), layer.get("groups", 1)
            return nn.Conv2d(width, layer["filters"], size, stride, padding, groups=groups, bias=bias)
        case "batch_norm":
            norm = nn.BatchNorm2d if x.dim() == 4 else nn.BatchNorm1d
            return norm(width, 1e-3, 1 - layer.get("momentum", 0.99))
        case "layer_norm":
            return nn.LayerNorm(width, 1e-3)
        case "max_pool2d":
            return nn.MaxPool2d(layer["pool_size"])
        case "relu":
            return nn.ReLU(inplace=True)
        case "gelu":
            return nn.GELU()
        case "embedding":
            return nn.Embedding(layer["input_dim"], layer["output_dim"])
        case "plain_attention":
            return Attention(width, layer["num_heads"], layer.get("causal", False))
        case "plain_positions":
            return Positions(x.shape[1:])
        case "plain_lstm" | "lstm":
            return States(width, layer["units"], batch_first=True)
    raise ValueError(f"this peer has no layer {layer['type']!r}")


def data_parallel(modules: nn.Module, loss: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    """Leaves batch norm's statistics local to each rank, as trainhost does."""
    model = nn.Sequential(modules)
    model.forward = loss
    return nn.parallel.DistributedDataParallel(model, broadcast_buffers=False, gradient_as_bucket_view=True)


def build(
    job: Job, rows: NDArray[Any], labels: NDArray[Any], compiled: bool, update_only: bool, distributed: bool = False
) -> Step:
    modules, device = nn.ModuleDict(), choose_device(job)

    def apply(index: int, layer: Layer, inputs: list[Tensor]) -> Tensor:
        if layer["type"] in FUNCTIONS:
            return FUNCTIONS[layer["type"]](*inputs)
        if str(index) not in modules:
            modules[str(index)] = make_module(layer, inputs[0]).to(device, memory_format=torch.channels_last)
        return modules[str(index)](inputs[0])

    def model_loss(x: Tensor, y: Tensor) -> Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=is_mixed(job)):
            return nn.functional.cross_entropy(run_model(job, x, apply).flatten(0, -2), y.flatten())

    x, y = torch.from_numpy(rows).to(device), torch.from_numpy(labels).to(device)
    if x.dim() == 4:
        x = x.permute(0, 3, 1, 2)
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

    def step() -> Tensor:
        optimizer.zero_grad()
        value = loss(x, y)
        value.backward()
        optimizer.step()
        return value.detach()

    if update_only:
        step()  # leaves gradients
        return optimizer.step
    return step
