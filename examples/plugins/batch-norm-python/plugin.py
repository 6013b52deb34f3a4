"""Batch normalization: y = gamma (x - mean) / sqrt(variance + epsilon) + beta.

Training uses the batch's statistics and folds them into moving ones, which inference uses. Each replica keeps its own
moving statistics, so updating them takes no communication; evaluation and the saved model see their mean.
"""

import math
from typing import Literal, NamedTuple

import trainhost as th


class Statistics(NamedTuple):
    """Each channel's, in float32."""

    mean: th.Tensor
    variance: th.Tensor
    samples: th.Tensor
    """How many values each mean is of."""


@th.layer(
    inputs={"x": th.Input(shape=(3, 2, 4))},
    variables=["gamma", "beta", "moving_mean", "moving_variance"],
    per_replica_statistics=True,
)
class batch_norm:
    """Normalizes each channel by the batch's statistics in training, and by their moving averages in inference.

    Args:
        momentum: How much of the moving statistics each batch keeps.
        epsilon: Added to the variance.
        center: Whether to add the variable beta.
        scale: Whether to multiply by the variable gamma.
        axis: The axis, or axes, of the channels. The last one unless set.
        data_format: Another way to give the axis: NHWC is the last, NCHW is 1.
        fused: Whether to use the host's batch_norm op where it applies. The result is the same.
        unbiased_moving_variance: Whether the moving variance takes the batch's times n / (n - 1), as PyTorch's does.
        synchronized: Whether to use the statistics of the global batch, not of each replica's share.
    """

    momentum: float = th.option(0.99, min=0, max=1)
    epsilon: float = th.option(0.001, above=0)
    center: bool = True
    scale: bool = True
    axis: list[int] | None = None
    data_format: Literal["NHWC", "NCHW"] | None = None
    fused: bool = True
    unbiased_moving_variance: bool = False
    synchronized: bool = False

    def forward(self, x: th.Tensor) -> th.Tensor:
        axes = self.channel_axes(x.ndim)
        others = [axis for axis in range(x.ndim) if axis not in axes]
        spread = [length if axis in axes else 1 for axis, length in enumerate(x.shape)]  # broadcasts against x
        shape = spread if len(axes) > 1 else [x.shape[axes[0]]]  # as Keras stores it

        gamma = th.variable("gamma", shape, "ones") if self.scale else th.ones(shape)
        beta = th.variable("beta", shape, "zeros") if self.center else th.zeros(shape)
        moving_mean = moving_statistic("moving_mean", shape, "zeros")
        moving_variance = moving_statistic("moving_variance", shape, "ones")

        # One cast serves the statistics and the output. Their gradients nearly cancel, so they must meet in float32.
        wide = x.astype(th.float32)

        def normalize(mean: th.Tensor, variance: th.Tensor) -> th.Tensor:
            factor = gamma * th.rsqrt(variance + self.epsilon)
            return (wide - mean.reshape(spread)) * factor.reshape(spread) + beta.reshape(spread)

        if not th.training() or not th.trainable():
            return normalize(moving_mean, moving_variance)

        samples = th.asarray(math.prod(x.shape[axis] for axis in others), th.float32)
        if self.fused and len(axes) == 1 and not self.synchronized:
            y, mean, variance = th.ops.batch_norm(x, gamma, beta, axis=axes[0], epsilon=self.epsilon)
        else:
            mean, variance = (moment.reshape(shape) for moment in th.ops.moments(wide, axes=others))
            if self.synchronized:
                mean, variance, samples = over_replicas(Statistics(mean, variance, samples))
            y = normalize(mean, variance)

        if len(x) > 0 or self.synchronized:  # A replica without rows has nothing to learn from.
            if self.unbiased_moving_variance:
                variance = variance * (samples / th.maximum(samples - 1, 1))
            moving_mean.move_toward(mean, 1 - self.momentum)
            moving_variance.move_toward(variance, 1 - self.momentum)
        return y

    def channel_axes(self, ndim: int) -> list[int]:
        if self.axis is not None and self.data_format is not None:
            raise ValueError("give axis or data_format, not both")
        given = self.axis or [1 if self.data_format == "NCHW" else -1]
        if not all(0 < abs(axis) < ndim for axis in given):
            raise ValueError(
                f"the channels cannot be on the axes {given} of an input with {ndim}, whose first is the batch"
            )
        return sorted({axis % ndim for axis in given})


def moving_statistic(name: str, shape: list[int], initializer: str) -> th.Variable:
    return th.variable(
        name,
        shape,
        initializer,
        synchronization="replica_local",
        aggregation="mean",
        collections=["moving_statistics"],
    )


def over_replicas(local: Statistics) -> Statistics:
    """Takes the variance about the global mean, since E[x^2] - E[x]^2 is useless in float32 when the mean is large."""
    total, samples = th.all_reduce("sum", (local.mean * local.samples, local.samples))
    mean = total / samples
    squares = th.all_reduce("sum", (local.variance + (local.mean - mean) ** 2) * local.samples)
    return Statistics(mean, squares / samples, samples)
