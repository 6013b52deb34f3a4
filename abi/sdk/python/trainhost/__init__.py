"""The Python SDK for trainhost plugins.

    import trainhost as th

    @th.layer
    class scale:
        factor: float = 2.0

        def forward(self, x: th.Tensor) -> th.Tensor:
            return self.factor * x

A plugin only describes its mathematics. The host calls it once for each shape and mode, derives the gradient, and
replays the fused graph natively at every step. So tensors have no values, and all lasting state belongs in variables.

Tensors and functions follow the Python array API standard. `th.ops` has the host's own ops, which promote nothing.
"""

import math as _math
from typing import TYPE_CHECKING as _TYPE_CHECKING

# The first import is _tensor, which the others need and which reaches them only at run time.
from . import _tensor, _dtypes, _hints, _indexing, initializers, linalg, ops  # noqa: F401
from ._activations import (
    elu, gelu, leaky_relu, log_sigmoid, log_softmax, one_hot, relu, sigmoid, silu, softmax, softplus,
)  # fmt: skip
from ._architecture import GGUFFile, Task, Tokens, cache
from ._bitwise import bitwise_and, bitwise_invert, bitwise_left_shift, bitwise_or, bitwise_right_shift, bitwise_xor
from ._call import compute_dtype, global_step, has_op, step, trainable, training
from ._component import Input
from ._control import cond, fori_loop, scan, while_loop
from ._creation import (
    arange, eye, full, full_like, linspace, meshgrid, ones, ones_like, random_normal, random_uniform, tril, triu, zeros,
    zeros_like,
)  # fmt: skip
from ._decorators import architecture, layer, loss, method, metric, optimizer
from ._dtypes import DType, bfloat16, can_cast, finfo, float16, float32, iinfo, int32, int64, isdtype, result_type
from ._elementwise import (
    abs, add, ceil, clip, copysign, cos, divide, equal, erf, exp, floor, floor_divide, greater, greater_equal, isfinite,
    isinf, isnan, lerp, less, less_equal, log, log1p, logical_and, logical_not, logical_or, logical_xor, maximum,
    minimum, multiply, nan_to_num, negative, not_equal, positive, pow, reciprocal, remainder, round, rsqrt, sign,
    signbit, sin, sqrt, square, subtract, tanh, trunc, where,
)  # fmt: skip
from ._gradients import custom_gradient, grad, gradients, stop_gradient, value_and_grad
from ._hooks import Sparse, Tally, Target, activation, label_kind, positive_class
from ._indexing import take, take_along_axis
from ._kernel import Buffer, Kernel, KernelRun, kernel
from ._layers import (
    InnerLayer, add_loss, call_layer, debug_print, fill_masked, histogram_summary, image_summary, mask_of, split_mask,
    summary, with_mask,
)  # fmt: skip
from ._manipulation import (
    broadcast_arrays, broadcast_shapes, broadcast_to, concat, expand_dims, flip, matrix_transpose, moveaxis, pad,
    permute_dims, repeat, reshape, roll, split, squeeze, stack, swapaxes, tile, transpose, unstack,
)  # fmt: skip
from ._method import (
    ModelResult, apply_gradients, batch_mean, call_model, column, column_mask, input_gradients, minimize, model_state,
    model_variables, weight_gradients,
)  # fmt: skip
from ._op import op, op_result
from ._operands import asarray, astype
from ._options import option
from ._products import dot, einsum, matmul, outer, tensordot, vecdot
from ._reductions import (
    all, any, count_nonzero, cumprod, cumsum, cumulative_prod, cumulative_sum, diff, logsumexp, max, mean, min, prod,
    std, sum, var,
)  # fmt: skip
from ._replicas import (
    Aggregation, TPUContext, all_reduce, batch_reduce, broadcast, enclosing_tpu_context, global_rows,
    in_cross_replica_context, local_rows, merge_call, outside, reduce, replica_count, replica_id,
)  # fmt: skip
from ._searching import argmax, argmin, argsort, isin, searchsorted, sort, top_k
from ._tensor import Operand, Tensor
from ._transcendental import (
    acos, acosh, asin, asinh, atan, atan2, atanh, cosh, expm1, hypot, log10, log2, logaddexp, sinh, tan,
)  # fmt: skip
from ._variable import Initializer, Variable, variable

# The standard's remaining names.
__array_api_version__ = "2025.12"
__array_namespace_info__ = _dtypes.NamespaceInfo
bool = _dtypes.bool_
e, inf, nan, pi = _math.e, _math.inf, _math.nan, _math.pi
newaxis = None
real = conj = positive
empty, empty_like = zeros, zeros_like

# The ABI's name.
create_variable = variable

# Names that NumPy and PyTorch have for the same functions.
array = asarray
cat = concatenate = concat
clamp = clip
absolute, mod, power = abs, remainder, pow
arccos, arcsin, arctan, arctan2 = acos, asin, atan, atan2
arccosh, arcsinh, arctanh = acosh, asinh, atanh
diag, trace = linalg.diag, linalg.trace

__all__ = [
    "Aggregation", "Buffer", "DType", "GGUFFile", "Initializer", "InnerLayer", "Input", "Kernel", "KernelRun",
    "ModelResult", "Operand", "Sparse", "TPUContext", "Tally", "Target", "Task", "Tensor", "Tokens", "Variable", "abs",
    "absolute", "acos", "acosh", "activation", "add", "add_loss", "all", "all_reduce", "any", "apply_gradients",
    "arange", "arccos", "arccosh", "architecture", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "argmax",
    "argmin", "argsort", "array", "asarray", "asin", "asinh", "astype", "atan", "atan2", "atanh", "batch_mean",
    "batch_reduce", "bfloat16", "bitwise_and", "bitwise_invert", "bitwise_left_shift", "bitwise_or",
    "bitwise_right_shift", "bitwise_xor", "bool", "broadcast", "broadcast_arrays", "broadcast_shapes", "broadcast_to",
    "cache", "call_layer", "call_model", "can_cast", "cat", "ceil", "clamp", "clip", "column", "column_mask",
    "compute_dtype", "concat", "concatenate", "cond", "conj", "copysign", "cos", "cosh", "count_nonzero",
    "create_variable", "cumprod", "cumsum", "cumulative_prod", "cumulative_sum", "custom_gradient", "debug_print",
    "diag", "diff", "divide", "dot", "e", "einsum", "elu", "empty", "empty_like", "enclosing_tpu_context", "equal",
    "erf", "exp", "expand_dims", "expm1", "eye", "fill_masked", "finfo", "flip", "float16", "float32", "floor",
    "floor_divide", "fori_loop", "full", "full_like", "gelu", "global_rows", "global_step", "grad", "gradients",
    "greater", "greater_equal", "has_op", "histogram_summary", "hypot", "iinfo", "image_summary",
    "in_cross_replica_context", "inf", "initializers", "input_gradients", "int32", "int64", "isdtype", "isfinite",
    "isin", "isinf", "isnan", "kernel", "label_kind", "layer", "leaky_relu", "lerp", "less", "less_equal", "linalg",
    "linspace", "local_rows", "log", "log10", "log1p", "log2", "log_sigmoid", "log_softmax", "logaddexp", "logical_and",
    "logical_not", "logical_or", "logical_xor", "logsumexp", "loss", "mask_of", "matmul", "matrix_transpose", "max",
    "maximum", "mean", "merge_call", "meshgrid", "method", "metric", "min", "minimize", "minimum", "mod", "model_state",
    "model_variables", "moveaxis", "multiply", "nan", "nan_to_num", "negative", "newaxis", "not_equal", "one_hot",
    "ones", "ones_like", "op", "op_result", "ops", "optimizer", "option", "outer", "outside", "pad", "permute_dims",
    "pi", "positive", "positive_class", "pow", "power", "prod", "random_normal", "random_uniform", "real", "reciprocal",
    "reduce", "relu", "remainder", "repeat", "replica_count", "replica_id", "reshape", "result_type", "roll", "round",
    "rsqrt", "scan", "searchsorted", "sigmoid", "sign", "signbit", "silu", "sin", "sinh", "softmax", "softplus", "sort",
    "split", "split_mask", "sqrt", "square", "squeeze", "stack", "std", "step", "stop_gradient", "subtract", "sum",
    "summary", "swapaxes", "take", "take_along_axis", "tan", "tanh", "tensordot", "tile", "top_k", "trace", "trainable",
    "training", "transpose", "tril", "triu", "trunc", "unstack", "value_and_grad", "var", "variable", "vecdot",
    "weight_gradients", "where", "while_loop", "with_mask", "zeros", "zeros_like",
]  # fmt: skip

if not _TYPE_CHECKING:  # A type checker would take any name for an attribute.

    def __getattr__(name: str) -> object:
        raise _hints.missing_function(name)
