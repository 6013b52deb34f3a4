import torch
from torch import Tensor
from twins import Case, Weights, dense_weights, perceptron


def recurrence(weights: Weights, x: Tensor) -> Tensor:
    a = weights["memory/decay"].sigmoid()
    states = [torch.zeros_like(a)]
    for step in x.reshape(-1, 5, 11).unbind(1):
        states.append(a * states[-1] + (1 - a) * step)
    return torch.cat(states[1:], dim=1)


def case() -> Case:
    result = perceptron(recurrence)
    result.weights = dense_weights("hidden", 5, 55) | dense_weights("logits", 55, 3) | {"memory/decay": torch.randn(11)}
    return result
