"""torch.optim.Muon iterates in bfloat16 and refuses convolutions, so the matrices have their rule spelled out."""

import torch
from torch import Tensor
from torch.nn import functional
from twins import ROWS, Case, Weights, dense, dense_weights

RATE, DECAY = 0.02, 0.1


def orthogonalize(matrix: Tensor) -> Tensor:
    """The Newton-Schulz iteration, as the polynomial that it applies to the singular values."""
    u, s, vh = torch.linalg.svd(matrix / (matrix.norm() + 1e-7), full_matrices=False)
    for _ in range(5):
        s = 3.4445 * s - 4.7750 * s**3 + 2.0315 * s**5
    return u * s @ vh


class Muon(torch.optim.AdamW):
    def __init__(self, parameters: list[Tensor]) -> None:
        super().__init__(
            [w for w in parameters if w.dim() < 2],
            lr=RATE,
            betas=(0.9, 0.95),
            eps=1e-7,
            weight_decay=DECAY,
        )
        self.momenta = {w: torch.zeros_like(w) for w in parameters if w.dim() >= 2}

    @torch.no_grad()
    def step(self) -> None:
        super().step()
        for w, m in self.momenta.items():
            matrix = w.grad.lerp(m.lerp_(w.grad, 0.05), 0.95).flatten(0, -2)
            w.mul_(1 - RATE * DECAY).sub_(
                orthogonalize(matrix).view_as(w),
                alpha=RATE * 0.2 * max(matrix.shape) ** 0.5,
            )
            w.grad = None


def loss(weights: Weights, x: Tensor, y: Tensor) -> Tensor:
    features = functional.conv2d(
        x.permute(0, 3, 1, 2),
        weights["conv/kernel"].permute(3, 2, 0, 1),
        weights["conv/bias"],
    )
    return functional.cross_entropy(dense(weights, "logits", features.tanh().flatten(1)), y)


def case() -> Case:
    weights = {
        "conv/kernel": torch.randn(3, 3, 2, 4) / 4,
        "conv/bias": torch.randn(4) / 10,
    } | dense_weights("logits", 4, 6)
    return Case(torch.randn(ROWS, 3, 3, 2), torch.randint(6, (ROWS,)), weights, loss, Muon)
