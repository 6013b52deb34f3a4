"""Gradients inside a plugin, and rules of one's own for them."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from . import _tree, ops, raw
from ._dtypes import FLOATS
from ._op import handle_of, handles_of, tensors_of
from ._operands import as_ints, asarray
from ._replicas import all_reduce, in_cross_replica_context
from ._tensor import Ints, Operand, Tensor

Tree = TypeVar("Tree")


def stop_gradient(x: Tree, /) -> Tree:
    """x, through which no gradient flows."""
    result: Tree = _tree.map_leaves(lambda leaf: ops.stop_gradient(asarray(leaf)), x)
    return result


def check_sources(sources: list[Operand]) -> None:
    if any(isinstance(source, Tensor) and source.is_bypassed for source in sources):
        raise ValueError(
            "a source is a transpose that a matrix product has folded into itself; "
            "take the gradient for the tensor before the transpose, or use th.grad"
        )


def gradients(y: Tensor, sources: Tree, /) -> Tree:
    """The gradient of the sum of y for a tensor that y was computed from, or for each of several.

    It is zeros where y does not depend on a source, and has gradients itself. The sum runs over all replicas. For a
    mirrored variable the gradient is that of the global batch, and for any other source that of this replica's copy.
    """
    flat = _tree.leaves(sources)
    check_sources(flat)
    result: Tree = _tree.rebuild(sources, tensors_of(raw.gradients(handle_of(y), handles_of(flat))))
    return result


def value_and_grad(fun: Callable[..., Any], argnums: Ints = 0, has_aux: bool = False) -> Callable[..., tuple[Any, Any]]:
    """A function that returns both what `fun` and what `grad(fun)` return."""

    @functools.wraps(fun)
    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        positions = as_ints(argnums)
        originals = _tree.map_leaves(asarray, [args[position] for position in positions])
        # The copies are apart from any other use of the same tensors, which fun must see as constants.
        sources = _tree.map_leaves(_copy, originals)
        arguments = list(args)
        for position, source in zip(positions, sources):
            arguments[position] = source
        value = fun(*arguments, **kwargs)
        y = asarray(value[0] if has_aux else value)
        parts = zip(_tree.leaves(originals), _tree.leaves(gradients(y, sources)))
        result = _tree.rebuild(sources, [_total(asarray(x), y, asarray(part)) for x, part in parts])
        return value, result[0] if isinstance(argnums, int) else tuple(result)

    return both


def _copy(x: Operand) -> Tensor:
    x = asarray(x)
    if x.dtype not in FLOATS:
        raise TypeError(f"only floats have gradients, and an argument is {x.dtype}; convert it with th.astype")
    return x * 1


def _total(x: Tensor, y: Tensor, gradient: Tensor) -> Tensor:
    """Adds up the replicas' gradients of a mirrored variable, as `gradients` would for the read itself."""
    is_shared = x.is_read and x.is_mirrored and not in_cross_replica_context()
    return all_reduce("sum", gradient) if is_shared and not (y.is_mirrored and gradient.is_mirrored) else gradient


def grad(fun: Callable[..., Any], argnums: Ints = 0, has_aux: bool = False) -> Callable[..., Any]:
    """A function that returns the gradient of the sum of fun's result for some of its arguments, as `jax.grad`.

    With has_aux, fun returns a pair, and the function returns the gradient and the pair's second part.
    """

    @functools.wraps(fun)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, result = value_and_grad(fun, argnums, has_aux)(*args, **kwargs)
        return (result, value[1]) if has_aux else result

    return gradient


def custom_gradient(fun: Callable[..., tuple[Tree, Callable[..., Any]]]) -> Callable[..., Tree]:
    """Decorates a function that returns its result and a rule for the gradient, as `tf.custom_gradient`.

        @th.custom_gradient
        def quantize(x):
            return th.round(x), lambda upstream: upstream

    The rule gets the result's gradient, and returns that of each positional argument, or None. Nothing else gets a
    gradient, so pass the weights that should learn as arguments too.
    """

    @functools.wraps(fun)
    def apply(*args: Any, **kwargs: Any) -> Tree:
        args = _tree.map_leaves(asarray, args)
        pair = fun(*args, **kwargs)
        if not isinstance(pair, tuple) or len(pair) != 2 or not callable(pair[1]):
            raise TypeError(f"{fun.__name__} must return its result and a function for the gradient")
        result, rule = pair
        outputs = handles_of(_tree.leaves(result))
        upstream = raw.gradient_begin(handles_of(_tree.leaves(args)), outputs)
        given = rule(_tree.rebuild(result, tensors_of(upstream)))
        outputs = raw.gradient_end(_gradient_handles(args, given), outputs)
        ruled: Tree = _tree.rebuild(result, tensors_of(outputs))
        return ruled

    return apply


def _gradient_handles(args: tuple[Any, ...], given: Any) -> list[raw.Handle]:
    if len(args) == 1 and (given is None or _tree.form(given) == _tree.form(args[0])):
        given = (given,)
    if not isinstance(given, (tuple, list)) or len(given) != len(args):
        raise TypeError(
            f"the rule must return a gradient or None for each of {len(args)} arguments, not {_tree.form(given)}"
        )
    handles = []
    for arg, gradient in zip(args, given):
        handles += [0] * len(_tree.leaves(arg)) if gradient is None else handles_of(_tree.leaves(gradient))
    return handles
