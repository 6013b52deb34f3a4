import torch
from torch import Tensor
from torch.nn import functional
from twins import ROWS, Case, Weights


def conv_norm(weights: Weights, block: str, suffix: str, x: Tensor, stride: int = 1) -> Tensor:
    kernel, norm = weights[f"{block}/conv{suffix}/kernel"], f"{block}/bn{suffix}"
    y = functional.conv2d(x, kernel.permute(3, 2, 0, 1), stride=stride, padding=len(kernel) // 2)
    with torch.no_grad():  # PyTorch's own moving variance would be the unbiased one.
        weights[f"{norm}/moving_mean"].lerp_(y.mean((0, 2, 3)), 0.1)
        weights[f"{norm}/moving_variance"].lerp_(y.var((0, 2, 3), correction=0), 0.1)
    return functional.batch_norm(
        y,
        None,
        None,
        weights[f"{norm}/gamma"],
        weights[f"{norm}/beta"],
        training=True,
        eps=1e-3,
    )


def loss(weights: Weights, x: Tensor, y: Tensor) -> Tensor:
    x = x.permute(0, 3, 1, 2)
    x = (
        conv_norm(weights, "down", "2", conv_norm(weights, "down", "1", x, 2).relu())
        + conv_norm(weights, "down", "_shortcut", x, 2)
    ).relu()
    x = (conv_norm(weights, "same", "2", conv_norm(weights, "same", "1", x).relu()) + x).relu()
    return functional.cross_entropy(x.mean((2, 3)), y)


def case() -> Case:
    weights: Weights = {}
    convolutions = [
        ("down", "1", 3, 2),
        ("down", "2", 3, 3),
        ("down", "_shortcut", 1, 2),
        ("same", "1", 3, 3),
        ("same", "2", 3, 3),
    ]
    for block, suffix, size, channels in convolutions:
        weights[f"{block}/conv{suffix}/kernel"] = torch.randn(size, size, channels, 3) / size
        for name, start in {
            "gamma": 1,
            "beta": 0,
            "moving_mean": 0,
            "moving_variance": 1,
        }.items():
            weights[f"{block}/bn{suffix}/{name}"] = start + torch.randn(3) / 10
    return Case(torch.randn(ROWS, 5, 5, 2), torch.randint(3, (ROWS,)), weights, loss)
