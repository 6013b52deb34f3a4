import torch
from torch import Tensor
from torch.nn import functional
from twins import ROWS, Case, Weights, dense, dense_weights

LENGTH = 7
CHANNELS = 5


def scan_weights(layer: str, state: int, selective: bool) -> Weights:
    weights = {f"{layer}/log_a": torch.randn(CHANNELS, state) / 2, f"{layer}/d": torch.randn(CHANNELS) / 2}
    for name, units in {"delta": CHANNELS, "b": state, "c": state}.items():
        weights[f"{layer}/{name}_bias"] = torch.randn(units) / 2
        if selective:
            weights[f"{layer}/{name}_kernel"] = torch.randn(CHANNELS, units) / 4
    return weights


def selective_scan(weights: Weights, layer: str, x: Tensor) -> Tensor:
    def project(name: str, t: int) -> Tensor:
        bias, kernel = weights[f"{layer}/{name}_bias"], weights.get(f"{layer}/{name}_kernel")
        return bias.expand(len(x), -1) if kernel is None else x[:, t] @ kernel + bias

    a = -weights[f"{layer}/log_a"].exp()
    h = x.new_zeros(len(x), *a.shape)
    outputs = []
    for t in range(LENGTH):
        delta = functional.softplus(project("delta", t))
        decay = torch.einsum("bc,cn->bcn", delta, a).exp()
        h = decay * h + torch.einsum("bc,bn,bc->bcn", delta, project("b", t), x[:, t])
        outputs.append(torch.einsum("bcn,bn->bc", h, project("c", t)))
    return torch.stack(outputs, dim=1) + weights[f"{layer}/d"] * x


def loss(weights: Weights, x: Tensor, y: Tensor) -> Tensor:
    x = selective_scan(weights, "fixed", selective_scan(weights, "selective", x))
    return functional.cross_entropy(dense(weights, "logits", x).flatten(0, 1), y.flatten())


def case() -> Case:
    weights = (
        scan_weights("selective", 4, True) | scan_weights("fixed", 2, False) | dense_weights("logits", CHANNELS, 3)
    )
    return Case(torch.randn(ROWS, LENGTH, CHANNELS), torch.randint(3, (ROWS, LENGTH)), weights, loss)
