"""Each of these must be refused, with the place in this file."""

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
