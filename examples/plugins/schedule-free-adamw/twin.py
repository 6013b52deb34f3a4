import torch
from torch import Tensor
from twins import Case, perceptron


class ScheduleFreeAdamW(torch.optim.Optimizer):
    """Keeps all three sequences, as the paper states the algorithm."""

    def __init__(self, parameters: list[Tensor]) -> None:
        super().__init__(parameters, {})
        self.rates: list[float] = []
        for y in parameters:
            self.state[y] = {
                "x": y.detach().clone(),
                "z": y.detach().clone(),
                "v": torch.zeros_like(y),
            }

    @torch.no_grad()
    def step(self) -> None:
        t = len(self.rates) + 1
        rate = 0.02 * min(1, t / 3)
        self.rates.append(rate)
        for y, state in self.state.items():
            v = state["v"].lerp_(y.grad**2, 1 - 0.95) / (1 - 0.95**t)
            z = state["z"].sub_(y.grad / (v.sqrt() + 1e-8) + 0.1 * y, alpha=rate)
            x = state["x"].lerp_(z, rate**2 / sum(r**2 for r in self.rates))
            y.copy_(0.1 * z + 0.9 * x)


@torch.no_grad()
def use_average(optimizer: torch.optim.Optimizer) -> None:
    for y, state in optimizer.state.items():
        y.copy_(state["x"])


def case() -> Case:
    result = perceptron()
    result.optimizer, result.finish = ScheduleFreeAdamW, use_average
    return result
