"""PyTorch has no SOAP, so the matrices have their rule spelled out."""

import torch
from torch import Tensor
from twins import Case, perceptron

RATE, BETA, EPSILON, UPDATE_EVERY = 0.02, 0.95, 1e-3, 2


class Matrix:
    """The state of one matrix. Its lists hold the left side's, and then the right side's."""

    def __init__(self, w: Tensor) -> None:
        self.m, self.v, self.steps = torch.zeros_like(w), torch.zeros_like(w), 0
        self.covariances = [w.new_zeros(n, n) for n in w.shape]
        self.bases = [torch.eye(n, dtype=w.dtype) for n in w.shape]

    def direction(self, g: Tensor) -> Tensor:
        for covariance, basis, gram in zip(self.covariances, self.bases, (g @ g.T, g.T @ g)):
            covariance.lerp_(gram, 1 - BETA)
            if self.steps % UPDATE_EVERY == 0:
                basis.copy_(torch.linalg.qr(covariance @ basis + 0.01 * covariance.max() * basis).Q)
        self.steps += 1
        left, right = self.bases
        self.m.lerp_(g, 1 - BETA)
        self.v.lerp_((left.T @ g @ right) ** 2, 1 - BETA)
        weight = 1 - BETA**self.steps
        return left @ (left.T @ self.m @ right / weight / ((self.v / weight).sqrt() + EPSILON)) @ right.T


class Soap(torch.optim.Adam):
    def __init__(self, parameters: list[Tensor]) -> None:
        super().__init__([w for w in parameters if w.dim() < 2], lr=RATE, betas=(BETA, BETA), eps=EPSILON)
        self.matrices = {w: Matrix(w) for w in parameters if w.dim() == 2}

    @torch.no_grad()
    def step(self) -> None:
        super().step()
        for w, matrix in self.matrices.items():
            w.sub_(RATE * matrix.direction(w.grad))
            w.grad = None


def case() -> Case:
    result = perceptron()
    result.optimizer = Soap
    result.atol = 1e-5
    return result
