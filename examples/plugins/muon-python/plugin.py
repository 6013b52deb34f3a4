"""Muon (Jordan et al., 2024), scaled as in "Muon is Scalable for LLM Training" (Liu et al., 2025).

So it shares a learning rate and a weight decay with the AdamW that trains the vectors.
"""

import math

import trainhost as th


@th.optimizer(learning_rate=0.001)
class muon:
    """Steps along the orthogonalized momentum of matrices and kernels, and by AdamW elsewhere."""

    momentum: float = th.option(0.95, min=0, below=1)
    """How much of the momentum each step keeps."""
    nesterov: bool = True
    """Whether to orthogonalize the next momentum instead."""
    ns_steps: int = th.option(5, min=1, max=100)
    """The number of Newton-Schulz iterations."""
    weight_decay: float = th.option(0.0, min=0)
    """Decoupled weight decay."""
    orthogonalize: bool = True
    """Turn it off in a group to train embeddings and the last layer by AdamW too."""
    beta_1: float = th.option(0.9, min=0, below=1)
    """How much of the mean gradient each AdamW step keeps."""
    beta_2: float = th.option(0.95, min=0, below=1)
    """How much of the mean squared gradient each AdamW step keeps."""
    epsilon: float = th.option(1e-7, above=0)
    """Added to the denominators."""

    def update(self, w: th.Variable, grad: th.Tensor, rate: th.Tensor) -> None:
        is_matrix = w.ndim >= 2 and 1 < w.shape[-1] < w.size
        direction = self.by_muon(w, grad) if self.orthogonalize and is_matrix else self.by_adam(w, grad)
        w.assign_sub(rate * (direction + self.weight_decay * w))

    def by_muon(self, w: th.Variable, grad: th.Tensor) -> th.Tensor:
        m = w.slot("momentum").move_toward(grad, 1 - self.momentum)
        if self.nesterov:
            m = th.lerp(grad, m, self.momentum)
        matrix = m.reshape(-1, w.shape[-1])  # A convolution's [height, width, in, out] has height * width * in rows.
        # This gives the update the root mean square that AdamW's usually has.
        return 0.2 * math.sqrt(max(matrix.shape)) * self.newton_schulz(matrix).reshape(w.shape)

    def newton_schulz(self, x: th.Tensor) -> th.Tensor:
        """Takes the singular values of a matrix to about 1, and keeps its singular vectors."""
        if x.shape[0] > x.shape[1]:  # The wide side keeps x @ x.T small.
            return self.newton_schulz(x.T).T
        a, b, c = 3.4445, -4.7750, 2.0315
        x = x / (th.linalg.matrix_norm(x) + self.epsilon)
        for _ in range(self.ns_steps):
            gram = x @ x.T
            x = a * x + (b * gram + c * (gram @ gram)) @ x
        return x

    def by_adam(self, w: th.Variable, grad: th.Tensor) -> th.Tensor:
        t = th.step() + 1
        m = w.slot("m").move_toward(grad, 1 - self.beta_1) / (1 - self.beta_1**t)
        v = w.slot("v").move_toward(grad**2, 1 - self.beta_2) / (1 - self.beta_2**t)
        return m / (th.sqrt(v) + self.epsilon)
