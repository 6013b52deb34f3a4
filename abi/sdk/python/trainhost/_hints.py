"""Says what to write in place of a name from NumPy, JAX, PyTorch or TensorFlow, or of a misspelt one."""

import difflib
import re
import sys
from collections.abc import Iterable


def _table(advice: dict[str, str]) -> dict[str, str]:
    return {name: text for names, text in advice.items() for name in names.split()}


_DATA_DEPENDENT = "its result's shape would depend on values, and shapes are static; keep the shape with th.where"

FOR_INTEGERS = (
    'an input holds floats unless its decorator says inputs={"NAME": th.Input(dtype="int")}, and th.astype converts'
)

_OF_PACKAGE = _table(
    {
        "nonzero argwhere unique unique_all unique_counts unique_inverse unique_values": _DATA_DEPENDENT,
        "float64 double float": "use th.float32, the widest float",
        "half": "use th.float16",
        "int8 int16 uint8 uint16 uint32 uint64 int long": "use th.int32 or th.int64",
        "complex64 complex128 imag fft": "there are no complex numbers",
        "nextafter from_dlpack": "a tensor has no bits while the plugin is traced",
        "nn functional F lax numpy math special activations": "its functions are at the top, as th.sigmoid and th.scan",
        "random rand randn uniform normal bernoulli": "use th.random_uniform(shape) or th.random_normal(shape)",
        "dropout": 'use th.call_layer("dropout", "NAME", x, rate=0.1)',
        "tensor constant convert_to_tensor as_tensor scalar": "use th.asarray",
        "Array ndarray": "use th.Tensor",
        "Parameter parameter param weight add_weight get_variable": "use th.variable(name, shape, initializer)",
        "Module Layer": "decorate a plain class with @th.layer",
        "Optimizer": "decorate a plain class with @th.optimizer",
        "cast": "use th.astype(x, dtype)",
        "norm": "use th.linalg.vector_norm",
        "mul sub div neg": "use an operator",
        "mm bmm": "use the operator @",
        "chunk array_split": "use th.split(x, parts, axis)",
        "unbind": "use th.unstack",
        "unsqueeze": "use th.expand_dims",
        "permute": "use th.permute_dims",
        "hstack vstack": "use th.concat(tensors, axis)",
        "select": "use th.where",
        "gather index_select": "use th.take or th.take_along_axis, or an integer array as an index",
        "reverse": "use th.flip",
        "reduce_sum reduce_mean reduce_max reduce_min amax amin average": "use th.sum, th.mean, th.max or th.min",
        "swish": "use th.silu",
        "expit logistic": "use th.sigmoid",
        "topk": "use th.top_k",
        "identity": "use th.eye",
        "shape": "use x.shape",
        "detach no_grad": "use th.stop_gradient",
        "custom_vjp custom_jvp": "use th.custom_gradient",
        "vmap": "write the function for a whole batch; @ and th.einsum broadcast over leading axes",
        "jit compile function": "leave it out: the host compiles all that a plugin traces",
        "is_training": "use th.training()",
        "iterations": "use th.step()",
        "print": "use th.debug_print for values at run time, and print while tracing",
    }
)

_OF_TENSOR = _table(
    {
        "to type type_as float half bfloat16 int long bool double cast": "use x.astype(dtype), such as th.float32",
        "view": "use x.reshape(shape)",
        "dim rank": "use x.ndim",
        "numel": "use x.size",
        "t": "use x.T",
        "expand expand_as": "use th.broadcast_to(x, shape)",
        "repeat": "use th.repeat for NumPy's meaning, or th.tile for PyTorch's",
        "split": "use th.split(x, parts, axis), which takes the number of parts",
        "unbind": "use th.unstack(x, axis)",
        "masked_fill": "use th.where(mask, value, x)",
        "new_zeros new_ones": "use th.zeros(shape, x.dtype) or th.ones(shape, x.dtype)",
        "clone copy contiguous data": "leave it out: a tensor never changes",
        "add sub mul div mm bmm": "use an operator",
        "numpy cpu": "a tensor has no value while the plugin is traced; th.debug_print shows it at run time",
        "backward grad requires_grad requires_grad_": "the host derives gradients; th.grad gives one inside a plugin",
        "value": "use w.read() for a variable's value",
        "read assign assign_add assign_sub slot": "only a variable has that, and this is a plain tensor",
    }
)

_OF_KEYWORD = _table(
    {
        "dim dims axes": "write axis=",
        "keepdim keep_dims": "write keepdims=",
        "ddof unbiased": "write correction=",
        "p": "write th.linalg.vector_norm(x, ord=...)",
        "a_min a_max": "write min= and max=",
        "initial_value initial init_value value fill fill_value": "write initializer=",
        "init": "write carry= for a loop, and initializer= for a variable",
        "unroll out inplace requires_grad": "leave it out",
    }
)


def _closest(name: str, names: Iterable[str], prefix: str) -> str | None:
    close = difflib.get_close_matches(name, [other for other in names if not other.startswith("_")], 1, 0.7)
    return f"did you mean {prefix}{close[0]}?" if close else None


def _missing(message: str, advice: str | None) -> AttributeError:
    # With a name, the traceback would add a suggestion of its own.
    return AttributeError(f"{message}; {advice}" if advice else message, name=None)


def _elsewhere(name: str) -> str | None:
    """Where the package has a function of that name."""
    package = sys.modules["trainhost"]
    for module, prefix in ((package, "th"), (package.linalg, "th.linalg"), (package.ops, "th.ops")):
        if callable(vars(module).get(name)):
            return f"use {prefix}.{name}"
    return f"use th.initializers.{name}" if name in vars(package.initializers) else None


def missing_function(name: str) -> AttributeError:
    message = f"module 'trainhost' has no attribute {name!r}"
    if name.startswith("_"):
        return _missing(message, None)
    return _missing(
        message, _OF_PACKAGE.get(name) or _elsewhere(name) or _closest(name, sys.modules["trainhost"].__all__, "th.")
    )


def missing_in_linalg(name: str) -> AttributeError:
    advice = _closest(name, sys.modules["trainhost.linalg"].__all__, "th.linalg.")
    return _missing(f"module 'trainhost.linalg' has no attribute {name!r}", advice)


def missing_attribute(tensor: object, kind: str, name: str) -> AttributeError:
    message = f"{kind!r} object has no attribute {name!r}"
    if name.startswith("_"):
        return _missing(message, None)
    if name.endswith("_") and name not in _OF_TENSOR:
        return _missing(message, "nothing changes in place; a variable is written by assign, assign_add and assign_sub")
    return _missing(message, _OF_TENSOR.get(name) or _elsewhere(name) or _closest(name, dir(tensor), ""))


def explain(error: TypeError) -> None:
    """Adds advice to Python's own message about a call that another library would take."""
    message = str(error)
    keyword = re.search(r"unexpected keyword argument '(\w+)'", message)
    advice = _OF_KEYWORD.get(keyword[1]) if keyword and "Did you mean" not in message else None
    if message == "'int' object is not callable":
        advice = "if that is x.size(...), write x.shape[axis]"
    if advice:
        error.args = (f"{message}; {advice}",)
