"""Plugins as someone would write them who knows NumPy or JAX, and has seen only the first two."""

import trainhost as th


@th.optimizer(learning_rate=0.001)
class signum:
    momentum: float = 0.9

    def update(self, w: th.Variable, grad: th.Tensor, rate: th.Tensor) -> None:
        average = w.slot("average")
        w.assign_sub(rate * th.sign(average.assign(self.momentum * average.read() + (1 - self.momentum) * grad)))


@th.layer
class running_sum:
    units: int = 8

    def forward(self, x: th.Tensor) -> th.Tensor:  # [batch, time, width]
        kernel = th.variable("kernel", (x.shape[-1], self.units), initializer="glorot_uniform").read()
        steps = th.permute_dims(x @ th.astype(kernel, x.dtype), (1, 0, 2))
        last, _ = th.scan(lambda total, row: (th.tanh(total + row), None), th.zeros_like(steps[0, ...]), steps)
        return last


@th.layer
class gru:
    units: int
    return_sequences: bool = False
    go_backwards: bool = False

    def forward(self, x):
        batch, _, width = x.shape
        n = self.units
        kernel = th.variable("kernel", (width, 3 * n), initializer="glorot_uniform").read()
        recurrent = th.variable("recurrent_kernel", (n, 3 * n), initializer="orthogonal").read()
        bias = th.variable("bias", (2, 3 * n), initializer="zeros").read()

        def step(h, p):
            q = h @ recurrent + bias[1]
            z = th.sigmoid(p[:, :n] + q[:, :n])
            r = th.sigmoid(p[..., n : 2 * n] + q[..., n : 2 * n])
            h = z * h + (1 - z) * th.tanh(p[:, -n:] + r * q[:, -n:])
            return h, h

        steps = th.moveaxis(x @ kernel + bias[0, :], 1, 0)
        last, hs = th.scan(step, th.zeros((batch, n), dtype=x.dtype), steps, reverse=self.go_backwards)
        if not self.return_sequences:
            return last
        return th.permute_dims(hs[::-1] if self.go_backwards else hs, (1, 0, 2))


@th.optimizer(learning_rate=0.001)
class lamb:
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-7

    def update(self, w, grad, rate):
        m, v = w.slot("m"), w.slot("v")
        t = th.step() + 1
        mean = m.assign(self.beta_1 * m.read() + (1 - self.beta_1) * grad) / (1 - self.beta_1**t)
        square = v.assign(self.beta_2 * v + (1 - self.beta_2) * grad**2) / (1 - th.pow(self.beta_2, t))
        update = mean / (th.sqrt(square) + self.epsilon)
        above, below = th.linalg.vector_norm(w.read()), (update * update).sum() ** 0.5
        w.assign_sub(rate * th.where((above > 0) & (below > 0), above / below, 1.0) * update)
