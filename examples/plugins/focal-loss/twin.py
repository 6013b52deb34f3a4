from torch import Tensor
from twins import Case, Weights, dense, perceptron


def loss(weights: Weights, x: Tensor, y: Tensor) -> Tensor:
    p = dense(weights, "logits", dense(weights, "hidden", x).tanh()).softmax(-1).gather(1, y[:, None])
    return (-0.75 * (1 - p) ** 1.5 * p.log()).mean()


def case() -> Case:
    result = perceptron()
    result.loss = loss
    return result
