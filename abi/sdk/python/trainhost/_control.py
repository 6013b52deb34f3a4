"""Loops and branches that run at every step. Python's own `for` and `if` run once, while the plugin is traced."""

from collections.abc import Callable
from typing import Any, TypeVar

from . import _tree, raw
from ._dtypes import FLOATS, DType, bool_, result_type
from ._manipulation import broadcast_shapes, broadcast_to
from ._op import handles_of, tensors_of
from ._operands import asarray, astype
from ._tensor import Operand, Shape, Tensor

Carry = TypeVar("Carry")
Result = TypeVar("Result")


class _Carries:
    """A loop's carries, which keep their dtypes and shapes from turn to turn.

    One that starts as a Python number has no type of its own. If the body gives it a wider one, the loop is closed
    unused and traced again with that type, as in JAX.
    """

    def __init__(self, tree: Any) -> None:
        self.tree = tree
        self.given = _tree.leaves(tree)
        self.first = [asarray(leaf) for leaf in self.given]

    def rebuild(self, handles: list[raw.Handle]) -> Any:
        return _tree.rebuild(self.tree, tensors_of(handles))

    def leaves_of(self, next_tree: Any) -> list[Operand]:
        before, after = _tree.form(self.tree), _tree.form(next_tree)
        if before != after:
            raise TypeError(f"the carry starts as {before}, but the loop's body returns {after} for it")
        return _tree.leaves(next_tree)

    def widenings(self, nexts: list[Operand]) -> dict[int, tuple[DType, Shape]]:
        """The wider types that some carries need, by position."""
        types = {}
        for at, (given, first, leaf) in enumerate(zip(self.given, self.first, nexts)):
            if not isinstance(given, Tensor):
                wide = result_type(first, leaf), broadcast_shapes(first.shape, asarray(leaf).shape)
                if wide != (first.dtype, first.shape):
                    types[at] = wide
        return types

    def widen(self, types: dict[int, tuple[DType, Shape]]) -> None:
        for at, (dtype, shape) in types.items():
            self.first[at] = broadcast_to(asarray(self.given[at], dtype), shape)

    def fit(self, nexts: list[Operand]) -> list[Tensor]:
        """Floats take their carry's dtype, since float32 weights promote a 16-bit state."""
        fitted = []
        for first, leaf in zip(self.first, nexts):
            is_kept = isinstance(leaf, Tensor) and (leaf.dtype not in FLOATS or first.dtype not in FLOATS)
            fitted.append(asarray(leaf, None if is_kept else first.dtype))
        return fitted


def scan(
    f: Callable[[Carry, Any], tuple[Carry, Any]],
    carry: Carry,
    xs: Any = None,
    reverse: bool = False,
    *,
    length: int | None = None,
) -> tuple[Carry, Any]:
    """A loop with a gradient, as `jax.lax.scan`. It returns the last carry, and the outputs stacked along axis 0.

    `f(carry, x)` gets a slice of xs along axis 0, and returns the next carry and an output. Each of those is a tensor,
    None, or tuples, lists and dicts of them. Without xs, length is the number of turns. With reverse the loop starts
    at the end, and each output stays at the position of its slice.

    f is traced once. It cannot write variables, combine replicas, add losses or write summaries.
    """
    if not isinstance(reverse, bool):
        raise TypeError(f"reverse must be True or False, not {reverse!r}; give the number of turns as length=")
    if length is None and not _tree.leaves(xs):
        raise TypeError("a scan needs xs to go along, or a length")
    return _scan(lambda state, x, _: f(state, x), carry, xs, length or 0, reverse)


def _scan(body: Callable[[Any, Any, Tensor], Any], carry: Any, xs: Any, length: int, reverse: bool) -> tuple[Any, Any]:
    carries, sequences = _Carries(carry), handles_of(_tree.leaves(xs))
    while True:
        turn, current, slices = raw.scan_begin(handles_of(carries.first), sequences, length, int(reverse))
        result = body(carries.rebuild(current), _tree.rebuild(xs, tensors_of(slices)), Tensor(turn))
        if not isinstance(result, (tuple, list)) or len(result) != 2:
            raise TypeError(
                f"a scan's function must return (carry, output), not {_tree.form(result)}; output may be None"
            )
        nexts = carries.leaves_of(result[0])
        wider = carries.widenings(nexts)
        if not wider:
            break
        raw.scan_end(current, [])
        carries.widen(wider)
    outputs = [asarray(leaf) for leaf in _tree.leaves(result[1])]
    last, stacked = raw.scan_end(handles_of(carries.fit(nexts)), handles_of(outputs))
    return carries.rebuild(last), _tree.rebuild(result[1], tensors_of(stacked))


def fori_loop(lower: int, upper: int, body: Callable[[Tensor, Carry], Carry], carry: Carry) -> Carry:
    """Runs `carry = body(i, carry)` for each i from lower up to upper. It is a scan, so it has a gradient."""
    if isinstance(lower, Tensor) or isinstance(upper, Tensor):
        raise TypeError("the bounds of fori_loop must be Python integers; use th.while_loop for tensors")

    def turn(state: Carry, _: None, number: Tensor) -> tuple[Carry, None]:
        return body(number + lower if lower else number, state), None

    last: Carry = _scan(turn, carry, None, max(upper - lower, 0), False)[0]
    return last


def while_loop(
    condition: Callable[[Carry], Tensor], body: Callable[[Carry], Carry], carry: Carry, *, max_turns: int
) -> Carry:
    """Runs `carry = body(carry)` while `condition(carry)` is true, but at most max_turns times.

    The carry and the body are as in `scan`. No gradient can pass through it.
    """
    carries = _Carries(carry)
    while True:
        holds = astype(condition(_tree.rebuild(carry, carries.first)), bool_)
        current = raw.while_begin(holds.handle, handles_of(carries.first), max_turns)
        nexts = carries.leaves_of(body(carries.rebuild(current)))
        wider = carries.widenings(nexts)
        if not wider:
            break
        raw.while_end(holds.handle, current)
        carries.widen(wider)
    fitted = carries.fit(nexts)
    holds = astype(condition(_tree.rebuild(carry, fitted)), bool_)
    last: Carry = carries.rebuild(raw.while_end(holds.handle, handles_of(fitted)))
    return last


def cond(
    pred: Operand, true_fun: Callable[..., Result], false_fun: Callable[..., Result] | None = None, *operands: Any
) -> Result:
    """`true_fun(*operands)` if a scalar is true at run time, and else `false_fun(*operands)`, as `jax.lax.cond`.

    Both are traced, and only the one taken runs, so they may write variables. They return tensors of the same types,
    perhaps in tuples, lists and dicts. Without false_fun, true_fun must return None.
    """
    otherwise: Callable[..., Any] = (lambda *_: None) if false_fun is None else false_fun
    if not callable(true_fun) or not callable(otherwise):
        raise TypeError("the branches of th.cond are functions, such as `lambda: x`; th.where chooses between tensors")
    if not isinstance(pred, Tensor):
        return (true_fun if pred else otherwise)(*operands)
    raw.if_begin(astype(pred, bool_).handle)
    first = true_fun(*operands)
    raw.if_else(handles_of(_tree.leaves(first)))
    second = otherwise(*operands)
    if _tree.form(first) != _tree.form(second):
        raise TypeError(f"the first branch returns {_tree.form(first)}, but the second {_tree.form(second)}")
    results = tensors_of(raw.if_end(handles_of(_tree.leaves(second))))
    for at, pair in enumerate(zip(_tree.leaves(first), _tree.leaves(second))):
        if not any(isinstance(leaf, Tensor) for leaf in pair):  # The host takes two numbers for floats.
            results[at] = astype(results[at], result_type(*pair))
    chosen: Result = _tree.rebuild(first, results)
    return chosen
