"""A gated recurrent unit, with the variables and the formulas of Keras."""

import trainhost as th


@th.layer(inputs={"x": th.Input(shape=(5, 4))}, variables=["kernel", "recurrent_kernel", "bias"])
class gru:
    """A gated recurrent unit over [batch, time, features], with the gates in the order z, r, h. It skips padding."""

    units: int = th.option(min=1, example=3)
    """The width of the state and of the output."""
    return_sequences: bool = False
    """Whether to give the output of every step, or only the last."""
    go_backwards: bool = False
    """Whether to start at the end. A returned sequence is then reversed."""

    def forward(self, x: th.Tensor) -> th.Tensor:
        x, mask = th.split_mask(x)  # [batch, time], or None
        if self.go_backwards:
            x, mask = x[:, ::-1], None if mask is None else mask[:, ::-1]
        batch, _, features = x.shape

        # Products have 16 bits under mixed precision. The bias promotes them, so the gates and the state are float32.
        kernel = th.variable("kernel", (features, 3 * self.units), "glorot_uniform").astype(x.dtype)
        recurrent_kernel = th.variable("recurrent_kernel", (self.units, 3 * self.units), "orthogonal").astype(x.dtype)
        input_bias, recurrent_bias = th.variable("bias", (2, 3 * self.units))

        def step(h: th.Tensor, now: tuple[th.Tensor, th.Tensor | None]) -> tuple[th.Tensor, th.Tensor]:
            projected, is_real = now
            xz, xr, xh = th.split(projected, 3, axis=-1)
            hz, hr, hh = th.split(h.astype(x.dtype) @ recurrent_kernel + recurrent_bias, 3, axis=-1)
            candidate = th.tanh(xh + th.sigmoid(xr + hr) * hh)
            h = th.fill_masked(th.lerp(candidate, h, th.sigmoid(xz + hz)), is_real, h)
            return h, h

        # The inputs' product does not depend on the state, so it is one large product before the loop.
        projected = x.swapaxes(0, 1) @ kernel + input_bias  # [time, batch, 3 units]
        last, states = th.scan(step, th.zeros((batch, self.units)), (projected, None if mask is None else mask.T))
        return th.with_mask(states.swapaxes(0, 1), mask) if self.return_sequences else last
