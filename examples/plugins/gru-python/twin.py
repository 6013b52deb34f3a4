import torch
from torch import Tensor
from twins import Case, Weights, dense_weights, perceptron

UNITS = 6


def in_pytorch_order(gates: Tensor) -> Tensor:
    z, r, h = gates.chunk(3, dim=-1)
    return torch.cat([r, z, h], dim=-1)


def gru(weights: Weights, x: Tensor) -> Tensor:
    bias = in_pytorch_order(weights["memory/bias"])
    parameters = {
        "weight_ih_l0": in_pytorch_order(weights["memory/kernel"]).T,
        "weight_hh_l0": in_pytorch_order(weights["memory/recurrent_kernel"]).T,
        "bias_ih_l0": bias[0],
        "bias_hh_l0": bias[1],
    }
    layer = torch.nn.GRU(4, UNITS, batch_first=True).double()
    states, _ = torch.func.functional_call(layer, parameters, x.reshape(-1, 5, 4).flip(1))
    return states.flatten(1)


def case() -> Case:
    result = perceptron(gru)
    result.weights = dense_weights("hidden", 5, 20) | dense_weights("logits", 5 * UNITS, 3)
    for name, rows in {"kernel": 4, "recurrent_kernel": UNITS, "bias": 2}.items():
        result.weights[f"memory/{name}"] = torch.randn(rows, 3 * UNITS) / 2
    return result
