"""The twin of gated.go."""

import trainhost as th


@th.layer
class gated:
    """A residual block with RMS normalization and a gated hidden layer."""

    hidden: int = 512

    def forward(self, x: th.Tensor) -> th.Tensor:
        def kernel(name: str, rows: int, columns: int) -> th.Tensor:
            return th.astype(th.variable(name, (rows, columns), initializer="glorot_uniform").read(), x.dtype)

        width = x.shape[-1]
        normalized = x / th.sqrt(th.mean(x * x, axis=-1, keepdims=True) + 1e-6)
        gate = th.tanh(normalized @ kernel("gate", width, self.hidden))
        return x + (gate * (normalized @ kernel("up", width, self.hidden))) @ kernel("down", self.hidden, width)


@th.optimizer(learning_rate=0.001)
class signum:
    """Steps by the sign of the gradients' moving average."""

    momentum: float = 0.9

    def update(self, w: th.Variable, grad: th.Tensor, rate: th.Tensor) -> None:
        average = w.slot("average")
        w.assign_sub(rate * th.sign(average.assign(self.momentum * average.read() + (1 - self.momentum) * grad)))
