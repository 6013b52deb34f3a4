"""Writes logits.safetensors: what PyTorch makes of two images of noise. Takes the weights of timm/resnet18.a1_in1k."""

import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file

Weights = dict[str, torch.Tensor]


def noise() -> torch.Tensor:
    """The test's own generator, in NHWC order."""
    state, values = 1, []
    for _ in range(2 * 224 * 224 * 3):
        state = (state * 1664525 + 1013904223) % 2**32
        values.append((state >> 24) / 64 - 2)
    return torch.tensor(values).reshape(2, 224, 224, 3)


def conv_norm(w: Weights, x: torch.Tensor, conv: str, norm: str, stride: int) -> torch.Tensor:
    kernel = w[f"{conv}.weight"]
    x = F.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
    return F.batch_norm(x, *(w[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")))


def resnet18(w: Weights, x: torch.Tensor) -> torch.Tensor:
    x = F.max_pool2d(conv_norm(w, x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
        shrinks = f"{block}.downsample.0.weight" in w
        y = conv_norm(w, x, f"{block}.conv1", f"{block}.bn1", 2 if shrinks else 1).relu()
        y = conv_norm(w, y, f"{block}.conv2", f"{block}.bn2", 1)
        if shrinks:
            x = conv_norm(w, x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = (x + y).relu()
    return F.linear(x.mean((2, 3)), w["fc.weight"], w["fc.bias"])


if __name__ == "__main__":
    logits = resnet18(load_file(sys.argv[1]), noise().permute(0, 3, 1, 2))
    save_file({"logits": logits}, Path(__file__).with_name("logits.safetensors"))
