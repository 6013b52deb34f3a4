import torch
from torch import Tensor
from twins import Case, perceptron


class Lion(torch.optim.Optimizer):
    def __init__(self, parameters: list[Tensor]) -> None:
        super().__init__(parameters, {})

    @torch.no_grad()
    def step(self) -> None:
        for w in self.param_groups[0]["params"]:
            m = self.state[w].setdefault("momentum", torch.zeros_like(w))
            w.mul_(1 - 0.01 * 0.1).sub_(w.grad.lerp(m, 0.9).sign(), alpha=0.01)
            m.lerp_(w.grad, 1 - 0.99)


def case() -> Case:
    result = perceptron()
    result.optimizer = Lion
    return result
