"""A component for each part of the ABI that no example uses. Each must pass the conformance suite."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple

import trainhost as th


class Bounds(NamedTuple):
    low: float = -1.0
    high: float | None = None


@dataclass
class Schedule:
    steps: list[int] = field(default_factory=lambda: [1, 2])
    bounds: Bounds = Bounds(high=3.0)


class Shared:
    inherited: int = 5
    """From a base class."""


@th.layer
class options(Shared):
    """Prints its options.

    This paragraph is for readers of the source.

    Args:
        required: Has no default,
            and two lines.
    """

    required: int
    flag: bool = False
    word: Literal["a", "b"] = "a"
    pair: tuple[int, int] = (1, 2)
    either: int | Sequence[int] = 3
    padding: Literal["same"] | list[int] = "same"
    names: tuple[str, ...] = ()
    limit: float = math.inf
    activation: Literal["tanh"] | None = "tanh"
    clip: float | None = 10
    schedule: Schedule
    absent: Bounds | None = None
    constant: ClassVar[int] = 1

    def forward(self, x: th.Tensor) -> th.Tensor:
        print(*vars(self).values())
        return x


@th.layer(outputs=["total", "first"])
def several(x: th.Tensor, *rest: th.Tensor, with_first: bool = True) -> tuple[th.Tensor, th.Tensor | None]:
    return sum(rest, x), x if with_first else None


@th.layer
class nested:
    inner: th.InnerLayer

    def forward(self, x: th.Tensor) -> th.Tensor:
        gate = th.sigmoid(th.call_layer("dense", "gate", x, units=x.shape[-1], bias_initializer="ones"))
        th.add_loss(0.01 * gate.astype(th.float32).mean(-1))
        th.summary("open", gate.mean(-1))
        th.histogram_summary("gate", gate)
        th.image_summary("picture", gate[:, None, :])
        result: th.Tensor = self.inner("inner", options(required=1, schedule=Schedule()).forward(x) * gate)
        return result


@th.layer
def centered(x: th.Tensor) -> th.Tensor:
    """Uses both contexts, and counts in both kinds of variable."""
    average = th.create_variable("average", x.shape[1:], trainable=False)
    rows = th.variable("rows", dtype=th.int64, synchronization="replica_local", aggregation="sum")

    def merge(totals: dict[str, th.Tensor]) -> th.Tensor:
        assert th.in_cross_replica_context()
        total = th.reduce("sum", totals["x"], average)
        (count,) = th.batch_reduce("sum", [totals["rows"]])
        return average.move_toward(th.broadcast(total / count), 0.5)

    if th.training() and th.trainable():
        rows.assign_add(th.local_rows())
        th.merge_call(merge, {"x": x.astype(th.float32).sum(0), "rows": th.local_rows()})
    return x - average


@th.kernel
def arctangent(run: th.KernelRun) -> None:
    assert run.attributes == b"\xff"
    run.outputs[0].write(map(math.atan, run.inputs[0].read()))


@arctangent.gradient
def arctangent_gradient(run: th.KernelRun) -> None:
    run.outputs[0].write(g / (1 + x * x) for x, g in zip(run.inputs[0].read(), run.result_gradients[0].read()))


@th.layer
def on_the_host(x: th.Tensor) -> th.Tensor:
    context = th.enclosing_tpu_context()
    assert context is None or context.replicas == th.replica_count()
    return th.outside(lambda: arctangent(x, outputs=[x], attributes=b"\xff"))[0]


@th.layer
def inner_step(x: th.Tensor) -> th.Tensor:
    """A gradient for a weight, which must be that of the global batch."""
    w = th.variable("w", x.shape[-1], th.initializers.uniform(0.5, 1.5))
    slope = th.grad(lambda w: th.sum(th.tanh(x * w)))(w) if th.training() else 0
    return x * (w - 0.01 * slope)


@th.metric(inputs={"labels": th.Input(dtype="int")}, better="higher")
class balanced_accuracy:
    def tally(self, logits: th.Tensor, labels: th.Tensor, mask: th.Tensor) -> th.Tally:
        assert th.label_kind() == "class_numbers"
        is_class = (labels[..., None] == th.arange(logits.shape[-1])) & mask[..., None]
        is_right = is_class & (logits.argmax(-1) == labels)[..., None]
        return th.Tally(totals=[is_right.sum(0), is_class.sum(0)])

    def result(self, tally: th.Tally) -> th.Tensor:
        right, seen = tally.totals
        return th.mean(right / th.maximum(seen, 1))


@th.loss
def spread(predictions: th.Tensor) -> th.Tensor:
    return th.var(predictions, axis=-1)


@th.optimizer(learning_rate=0.1)
class sparse_adagrad:
    def update(self, w: th.Variable, grad: th.Tensor, rate: th.Tensor) -> None:
        w.assign_sub(rate * grad * th.rsqrt(w.slot("squares", 0.1).assign_add(grad**2)))

    def update_sparse(self, w: th.Variable, grad: th.Sparse, rate: th.Tensor) -> None:
        squares = w.slot("squares", 0.1).scatter_add(grad.indices, grad.values**2)
        w.scatter_sub(grad.indices, rate * grad.values * th.rsqrt(th.maximum(squares[grad.indices], 0.1)))


@th.optimizer(learning_rate=0.1)
class normalized:
    """Steps by the gradient over its global norm, and evaluates with an average that moves every other step."""

    def update_all(self, targets: list[th.Target]) -> None:
        norm = th.sqrt(sum(th.sum(target.grad**2) for target in targets) + 1e-12)
        for w, grad, rate, _, _ in targets:
            assert w.name
            average = w.slot("average", w)
            w.assign_sub(rate * grad / norm)
            th.cond(th.step() % 2 == 0, lambda: [average.move_toward(w, 0.5), None][1])

    def evaluation_weight(self, w: th.Variable) -> th.Tensor:
        return w.slot("average", w)


@th.method
class sam:
    rho: float = 0.05

    def step(self) -> th.Tensor:
        first = th.call_model(loss=True)
        slopes = th.weight_gradients(first.loss, first.variables)
        scale = self.rho / (th.sqrt(sum(th.sum(slope**2) for slope in slopes)) + 1e-12)
        moved = {w: w + th.stop_gradient(scale * slope) for w, slope in zip(first.variables, slopes)}
        second = th.call_model(loss=True, weights=moved, discard_writes=True, random_as=first)
        th.apply_gradients(moved.keys(), th.weight_gradients(second.loss, moved.values()))
        return first.loss


@th.architecture(class_names={"causal_lm": "BigramForCausalLM"})
class bigram:
    vocab_size: int = th.option(min=2, example=7)

    def forward(self, task: th.Task, tokens: th.Tokens) -> th.Tensor:
        return th.variable("table.weight", (self.vocab_size, self.vocab_size), th.initializers.normal)[tokens.ids]

    def gguf(self, file: th.GGUFFile) -> None:
        file.set("general.architecture", "bigram")
        file.set("bigram.causal", True)
        file.add("token_embd.weight", "table.weight", transpose=True, rows=range(self.vocab_size))
        file.add_constant("rope_freqs.weight", [1, 0.5])
