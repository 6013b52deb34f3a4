"""Each of these but the last two must be refused, with the place in this file."""

from __future__ import annotations

import trainhost as th


@th.optimizer(learning_rate=0.1)
class returns:
    def update(self, w, grad, rate):
        return w - rate * grad


@th.optimizer(learning_rate=0.1)
class counts:
    t: int = 0

    def update(self, w, grad, rate):
        self.t += 1
        w.assign_sub(rate * grad / self.t)


@th.layer
def branches(x):
    return x if x.sum() > 0 else -x


@th.layer
def misfits(x):
    return x + th.ones(5)


@th.layer
def forgets(x):
    th.tanh(x)


@th.optimizer(learning_rate=0.1)
def rebinds(w, grad, rate):
    w = w - rate * grad


@th.optimizer(learning_rate=0.1)
def in_place(w, grad, rate):
    momentum = w.slot("momentum").read()
    momentum += grad
    w.assign_sub(rate * momentum)


@th.optimizer(learning_rate=0.1)
class remembers:
    def __post_init__(self):
        self.state = {}

    def update_all(self, targets):
        for w, grad, rate, *_ in targets:
            self.state[w.name] = 0.9 * self.state.get(w.name, 0) + grad
            w.assign_sub(rate * self.state[w.name])


steps = 0


@th.optimizer(learning_rate=0.1)
def counts_globally(w, grad, rate):
    global steps
    steps += 1
    w.assign_sub(rate * grad / steps)


@th.layer
class averages:
    _mean = 0.0

    def forward(self, x):
        self._mean = 0.9 * self._mean + 0.1 * x.mean(0)
        return x - self._mean


@th.loss
def undeclared(logits, labels):
    return -(th.one_hot(labels, 2) * th.log_softmax(logits)).sum(-1)


@th.loss
def pairs(predictions, labels):
    return (predictions[:, 0] - labels) ** 2


@th.layer
def defines_keras_loss(x):
    th.loss(name="keras")(lambda y_true, y_pred: y_pred - y_true)


@th.layer
def defines_swapped_update(x):
    th.optimizer(name="swapped")(lambda w, lr, grad: None)


@th.layer
def defines_own_rate(x):
    th.optimizer(name="own_rate")(lambda w, grad, rate, *, lr=0.1: None)


# These only come close, and must train.


@th.loss
def squares(predictions, labels):
    return (predictions - labels) ** 2


@th.optimizer(learning_rate=0.1)
class sound:
    def update(self, w, grad, rate):
        self.start = w.slot("start", w).read()
        w.slot("unused").read()
        if w.ndim > 1:
            w.slot("sum").assign_add(grad)
            w.assign_sub(rate * (w.slot("sum") + w - self.start))
