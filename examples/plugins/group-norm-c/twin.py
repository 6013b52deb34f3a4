import torch
from torch import Tensor
from torch.nn.functional import group_norm
from twins import Case, Weights, dense_weights, perceptron


def norms(weights: Weights, x: Tensor) -> Tensor:
    x = group_norm(x, 4, weights["flat/gamma"], eps=0.001).reshape(-1, 4, 2, 6)
    x = group_norm(x.movedim(-1, 1), 3, weights["last/gamma"], weights["last/beta"], eps=0.001).movedim(1, -1)
    return group_norm(x.tanh(), 2, weights["first/gamma"], weights["first/beta"], eps=0.01).flatten(1)


def case() -> Case:
    result = perceptron(norms)
    result.weights = dense_weights("hidden", 5, 48) | dense_weights("logits", 48, 3)
    for name, channels in {
        "flat/gamma": 48,
        "last/gamma": 6,
        "last/beta": 6,
        "first/gamma": 4,
        "first/beta": 4,
    }.items():
        result.weights[name] = torch.randn(channels) / 4 + name.endswith("gamma")
    return result
