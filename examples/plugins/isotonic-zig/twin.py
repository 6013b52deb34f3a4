import torch
from torch import Tensor
from twins import Case, Weights, perceptron


def isotonic(_weights: Weights, x: Tensor) -> Tensor:
    """The min-max formula, which needs no pools: y[i] is the max over j <= i of the min over k >= i of mean(x[j..k])."""
    width = x.shape[1]

    def lowest_mean(j: int, i: int) -> Tensor:
        return torch.stack([x[:, j : k + 1].mean(1) for k in range(i, width)]).amin(0)

    return torch.stack([torch.stack([lowest_mean(j, i) for j in range(i + 1)]).amax(0) for i in range(width)], 1)


def case() -> Case:
    return perceptron(isotonic)
