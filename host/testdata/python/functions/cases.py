"""Expressions that the plugin evaluates with xp = trainhost, and compare.py with xp = numpy.

After `=>` stands NumPy's spelling, where it has another. Each case is a line, or a part of one between semicolons.
"""

import itertools
import math
import random

draw = random.Random(0).random


def uniform(shape, low=-2.0, high=2.0):
    """Numbers that float32 holds exactly."""
    if not shape:
        return round((low + (high - low) * draw()) * 2**16) / 2**16
    return [uniform(shape[1:], low, high) for _ in range(shape[0])]


INPUTS = {
    "x": uniform((2, 3, 4)),
    "y": uniform((3, 4)),
    "v": uniform((4,)),
    "s": 1.5,
    "positive": uniform((3, 4), 0.1, 3),
    "unit": uniform((3, 4), -0.9, 0.9),
    "m": uniform((2, 3, 3)),
    "big": uniform((3, 4, 5, 2)),
    "line": [float(n) for n in range(7)],
    "edge": [0.0, -0.0, 2**-30, -(2**-12), 0.25, 1.0, -1.0, 2.5, -30.0, 1024.0, 2.0**100, math.inf, -math.inf, math.nan],
    "i": [[3, -7, 0, 12], [-1, 5, 8, -4], [2, 2, -9, 6]],
    "j": [2, -3, 5, 1],
    "k": [1, 0, -1],
    "b": [[True, False, True, True], [False, False, False, False], [True, True, True, True]],
    "c": [True, False, False, True],
}


def cases(text):
    return [case.strip() for line in text.splitlines() for case in line.split(";") if case.strip()]


def each(names, *templates):
    return [template.replace("NAME", name) for name in names.split() for template in templates]


# These have their gradients compared too, with central differences.
SMOOTH = cases("""
    x + y; 2 - x; x * v; 3 / positive; x / positive; -x; +x; abs(x); x ** 2; x ** 3; positive ** 0.5; positive ** -0.5
    positive ** y; 2 ** x; positive ** -1; x % 0.75; xp.pow(positive, 1.5); x * i; i / positive; x * b; x + [1, 2, 3, 4]
    xp.clip(x, -1, 1); xp.clip(x, min=v); xp.clip(x, max=0.5); xp.where(b, x, 0); xp.where(c, 1.5, y); xp.acosh(positive + 1)
    xp.asinh(0 * x); xp.atan(x - x); xp.expm1(x / 100); xp.logaddexp(x, x); xp.real(x); xp.conj(x)
    x @ y.T; y @ v; v @ y.T; v @ v; x @ v; v @ x.mT; x.mT @ x; y.T @ x; m @ x; x.T; x.mT; (x @ x.mT).mT @ m; x @ j
    xp.tensordot(x, y); xp.tensordot(x, y, axes=0); xp.tensordot(x, big, axes=((1, 2), (0, 1))); xp.vecdot(x, y)
    xp.vecdot(x, y, axis=-2); xp.dot(x, y.T); xp.dot(x, x.mT); xp.dot(s, v); xp.outer(v, y); xp.einsum("abc,bc->ac", x, y)
    xp.reshape(x, (4, -1)); x.reshape(-1); x.reshape(6, 4); x.reshape((3, 8)); x.flatten(); x.ravel(); x.flatten(1) => x.reshape(2, 12)
    xp.permute_dims(x, (2, 0, -2)); x.transpose(); x.transpose(1, 0, 2); x.transpose(0, 2) => x.swapaxes(0, 2); y.transpose(1, 0)
    xp.moveaxis(big, (0, 1), (-1, 0)); xp.moveaxis(x, -1, 0); xp.swapaxes(x, 0, -1); xp.matrix_transpose(x)
    xp.expand_dims(y, axis=-1); xp.expand_dims(y, axis=(0, -2)); xp.squeeze(x[:1], axis=0); x[:1, :1].squeeze()
    xp.broadcast_to(v, (2, 4)); xp.broadcast_arrays(v, x)[0]; xp.concat([y, positive]); xp.concat((x, x), axis=-1)
    xp.concat([x, v], axis=None); xp.concat([y, i]); xp.stack([y, positive]); xp.stack([y, positive], axis=-1)
    xp.unstack(x, axis=1)[2]; xp.split(x, 2, axis=-1)[1]; xp.split(x, [1, -1], axis=2)[1]; [*x][1]; xp.asarray([v, 2 * v])
    xp.asarray([[s, 1], [2, s]]); xp.flip(x); xp.flip(x, axis=1); xp.roll(x, 5); xp.roll(x, -1, axis=1); xp.roll(x, (1, 6), axis=(0, 2))
    xp.roll(x, 3, axis=(1, 2)); xp.repeat(y, 2); xp.repeat(x, 3, axis=1); xp.repeat(y, [2, 0, 1], axis=0); xp.tile(y, (2,))
    xp.tile(v, (2, 1, 3)); xp.pad(y, 1); xp.pad(y, (1, 2)); xp.pad(y, ((0, 1), (2, 0)), constant_values=7)
    xp.tril(x); xp.triu(x, k=1); xp.tril(y, k=-1); xp.full((2, 2), s); xp.meshgrid(v, line)[0]; xp.meshgrid(v, line, v)[1]
    xp.meshgrid(v, line, indexing="ij")[1]; xp.take(x, k, axis=1); xp.take(v, k); xp.take_along_axis(y, k[:, None], axis=1)
    xp.sort(x); xp.sort(x, axis=0); xp.sort(x, descending=True) => -xp.sort(-x); xp.top_k(x, 2)[0] => -xp.sort(-x)[..., :2]
    xp.var(x, axis=1, correction=1); xp.std(x, axis=(0, 2), correction=1); xp.prod(x * b, axis=1); xp.diff(x); xp.diff(x, axis=1, n=2)
    xp.diff(y, prepend=0.5, append=y); xp.cumsum(x); xp.cumprod(y, axis=1)
    xp.linalg.vector_norm(x); xp.linalg.vector_norm(x, axis=(0, 2), keepdims=True); xp.linalg.norm(x); xp.linalg.norm(x, axis=-1)
    xp.linalg.norm(y, 1); xp.linalg.norm(v, 1); xp.linalg.norm(x, "nuc", (0, 2), True); xp.linalg.diagonal(x)
    xp.linalg.diagonal(x, offset=2)
    xp.linalg.trace(x, offset=-1); xp.diag(v); xp.diag(v, 1); xp.diag(v, -2); xp.diag(y); xp.linalg.cross(m, m[0, 0])
    xp.linalg.cross(x, y * y, axis=-2); xp.linalg.det(m); xp.linalg.slogdet(m).logabsdet; xp.linalg.inv(m); xp.linalg.solve(m, x)
    xp.linalg.solve(m, y[:, 0]); xp.linalg.cholesky(x @ x.mT); xp.linalg.cholesky(x @ x.mT, upper=True); xp.linalg.eigvalsh(m + m.mT)
    abs(xp.linalg.eigh(m + m.mT).eigenvectors); xp.linalg.svdvals(x); abs(xp.linalg.svd(x).Vh); abs(xp.linalg.svd(x.mT).U)
    abs(xp.linalg.svd(x, full_matrices=False).Vh); abs(xp.linalg.qr(x.mT).R); abs(xp.linalg.qr(x.mT, mode="complete").Q)
    abs(xp.linalg.qr(x.mT, mode="complete").R); xp.linalg.pinv(x); xp.linalg.outer(v, line)
    xp.sigmoid(x) => 1 / (1 + xp.exp(-x)); xp.relu(x) => xp.maximum(x, 0); xp.softplus(x) => xp.logaddexp(x, 0)
    xp.rsqrt(positive) => positive ** -0.5
    xp.silu(x) => x / (1 + xp.exp(-x)); xp.leaky_relu(x, 0.2) => xp.maximum(x, 0.2 * x); xp.elu(x) => xp.where(x > 0, x, xp.expm1(x))
    xp.gelu(x) => x * (1 + xp.vectorize(math.erf)(x / 2 ** 0.5)) / 2; xp.log_sigmoid(x) => -xp.logaddexp(-x, 0)
    xp.lerp(x, y, 0.25) => 0.75 * x + 0.25 * y
    xp.gelu(x, True) => x * (1 + xp.tanh((2 / xp.pi) ** 0.5 * (x + 0.044715 * x ** 3))) / 2
    xp.softmax(x, 1) => xp.exp(x) / xp.exp(x).sum(1, keepdims=True); xp.logsumexp(x, axis=1) => xp.log(xp.exp(x).sum(1))
    xp.log_softmax(v) => v - xp.log(xp.exp(v).sum())
    x.at[1, ::2].set(v) => changed(x, xp.s_[1, ::2], v); x.at[..., -1].set(0) => changed(x, xp.s_[..., -1], 0)
    v.at[[3, 0, 3, -1]].set(y[0]) => changed(v, [3, 0, 3, -1], y[0]); v.at[[1, 1]].add(s) => v + [0, 2 * s, 0, 0]
    xp.scan(lambda t, r: (t * r, t), xp.ones(4), y)[1] => xp.cumulative_prod(y, axis=0, include_initial=True)[:-1]
    xp.scan(lambda t, r: (t + r, t + r), 0, y, reverse=True)[1] => xp.cumsum(y[::-1], 0)[::-1]
    xp.scan(lambda t, r: ({2: t[2] + r[0], 1: t[1] * r[2]["c"]}, None), {1: s, 2: v}, [y, None, {"c": v[:3]}])[0][1] => s * v[:3].prod()
    xp.scan(lambda t, _: (t * s, [t, None]), 1.0, length=3)[1][0] => s ** xp.arange(3)
    xp.fori_loop(1, 3, lambda n, t: t + n * y[n], v) => v + y[1] + 2 * y[2]
    xp.cond(s > 0, lambda a: (a * 2, None), lambda a: (a, None), y)[0] => 2 * y; xp.cond(s < 0, lambda: xp.sqrt(-s), lambda: s * s) => s * s
    xp.grad(lambda a: xp.sum(a * y))(y) => y; xp.grad(lambda a, b: a["p"] * b ** 3, argnums=(0, 1))({"p": s}, s)[1] => 3 * s ** 3
    xp.grad(xp.grad(xp.atan))(v) => -2 * v / (1 + v * v) ** 2; xp.grad(lambda a: (v @ a, 7), has_aux=True)(y.T)[0] => xp.tile(v, (3, 1)).T
    xp.value_and_grad(xp.sin)(s)[0] => xp.sin(s); xp.gradients(xp.sum(y * y), [y])[0] => 2 * y
""")
SMOOTH += each("exp expm1 sin cos tanh sinh cosh asinh atan square negative positive abs", "xp.NAME(x)")
SMOOTH += each("log log1p log2 log10 sqrt reciprocal", "xp.NAME(positive)")
SMOOTH += each("asin acos atanh tan", "xp.NAME(unit)")
SMOOTH += each("add subtract multiply divide atan2 hypot logaddexp maximum minimum copysign", "xp.NAME(x, y)", "xp.NAME(0.5, y)")
SMOOTH += each("sum mean prod max min var std", "x.NAME()", "x.NAME(1)", "xp.NAME(x, axis=(0, -1), keepdims=True)", "xp.NAME(v, axis=0)")
SMOOTH += each("cumulative_sum cumulative_prod", "xp.NAME(line + v[0])", "xp.NAME(x, axis=1, include_initial=True)")
SMOOTH += each("1 3 -1 0.5 xp.inf -xp.inf", "xp.linalg.vector_norm(x, axis=1, ord=NAME)")
SMOOTH += each("'fro' 'nuc' 1 -1 2 -2 xp.inf -xp.inf", "xp.linalg.matrix_norm(x, ord=NAME, keepdims=True)")
SMOOTH += each("0 1 5 -2", "xp.linalg.matrix_power(m, NAME)")
SMOOTH += cases("x[1]; x[:, ::-1]; x[..., 1::2]; x[..., ::3]; x[:, k]; x[k, :, k]; x[None, ..., -1, None]")

VALUES = cases("""
    i + j; i - 3; i * 0.5; i / j; i // j; i % j; -7 // j; 7 % j; i ** 2; i ** 3; j ** abs(j); 2 ** abs(j); k ** 101; 0.9 ** (j + 1)
    x // 0.75
    x < y; x <= 0; 1 > x; x >= v; i == 2; i != j; i < 0.5; b == c; b & c; b | c; b ^ c; ~b; True & c; b * c; b + c; 1 - b; b * 2.5; b < c
    i & j; i | j; i ^ j; ~i; i << abs(j); i >> abs(j); i >> 31; 1 << abs(j); i & 6; i @ j; i.T @ i; xp.where(i, 1, 2); xp.where(c, b, False)
    xp.clip(i, 0, 5); xp.astype(x, xp.int32); xp.astype(i, xp.bool); xp.astype(b, xp.float32); x.astype(int); xp.sqrt(4); xp.sign(i)
    xp.floor(i)
    xp.zeros((2, 0)); xp.zeros(3, dtype=xp.int32); xp.ones((), dtype=xp.bool); xp.full((2,), 7); xp.full(2, True); xp.full_like(i, 4)
    xp.zeros_like(b); xp.ones_like(x); xp.ones_like(x, dtype=xp.int32); xp.empty((2, 3)) * 0 => xp.zeros((2, 3)); xp.asarray([])
    xp.asarray([[1, 2.5]])
    xp.arange(4); xp.arange(2, 9, 3); xp.arange(5, 0, -2); xp.arange(0, 1, 0.25); xp.arange(3.0); xp.arange(3, 1)
    xp.arange(3, dtype=xp.float32)
    xp.linspace(0, 1, 5); xp.linspace(-1, 1, 4, endpoint=False); xp.linspace(2, 3, 1); xp.eye(3); xp.eye(2, 4, k=1, dtype=xp.int32)
    xp.tril(b)
    xp.sum(i); xp.sum(b, axis=0); xp.mean(i, axis=1); xp.mean(b); xp.prod(i, axis=0); xp.max(i); xp.min(b, axis=1); xp.sum(x, axis=())
    xp.sum(s)
    xp.sum(i, dtype=xp.float32); xp.prod(x[:0], axis=0); xp.sum(x[:0], axis=0); xp.cumulative_sum(j); xp.cumulative_prod(j); xp.cumsum(c)
    xp.argsort(i, stable=True); xp.argsort(x, axis=0); xp.argsort(i, descending=True) => xp.argsort(-i, stable=True); xp.sort(b)
    xp.sort(edge)
    xp.searchsorted(line, 3 * y); xp.searchsorted(line, i, side="right"); xp.searchsorted(line, edge); xp.isin(i, j)
    xp.isin(i, [2, 3], invert=True)
    xp.one_hot(abs(k), 3) => xp.eye(3)[abs(k)]; xp.nan_to_num(edge, posinf=9, neginf=-9); xp.linalg.vector_norm(i, ord=0)
    xp.linalg.vector_norm(0 * v)
    xp.linalg.slogdet(m).sign; xp.linalg.det(xp.ones((3, 3))); xp.linalg.det(i[:, :3]); xp.linalg.matrix_rank(x)
    xp.linalg.matrix_rank(xp.ones((3, 4)))
    xp.linalg.pinv(xp.ones((3, 4))); xp.floor(xp.log2(2 ** xp.arange(30))); xp.floor(xp.log10(10.0 ** xp.arange(8)))
    x[:0].reshape(0, -1) => xp.zeros((0, 12)); x[:0].reshape(0, 3, 2, -1) => xp.zeros((0, 3, 2, 2)); x[:0, ::2, k]
    xp.grad(xp.linalg.vector_norm)(0 * v) => 0 * v; xp.grad(lambda a: a * xp.stop_gradient(a))(v) => v
    xp.grad(xp.custom_gradient(lambda a, b: (a * b, lambda g: (3 * g, None))), (0, 1))(v, v)[0] => xp.full(4, 3.0)
    xp.while_loop(lambda t: t[0] < 40, lambda t: (t[0] * s, t[1] + 1), (1, 0), max_turns=99)[1] => 10
    xp.while_loop(lambda t: t > 0, lambda t: t + 1, s, max_turns=3) => s + 3; xp.cond(s > 0, lambda: 1, lambda: 2) => 1
    xp.scan(lambda t, r: (t + r, None), 0, j)[0] => j.sum(); xp.scan(lambda t, r: (t, r), None, y[:0])[1] => y[:0]
""")
VALUES += each("isnan isinf isfinite sign floor ceil round trunc logical_not", "xp.NAME(edge)")
VALUES += each("expm1 log2 log10 sinh cosh asinh acosh atanh atan asin acos", "xp.NAME(edge)")
VALUES += each("atan2 copysign", "xp.NAME(edge[:, None], edge[:-1])")
VALUES += each("hypot logaddexp", "xp.NAME(edge[:, None], edge)")
VALUES += each("logical_and logical_or logical_xor maximum minimum", "xp.NAME(b, c)", "xp.NAME(i, j)")
VALUES += each("any all count_nonzero argmax argmin", "xp.NAME(i)", "xp.NAME(b, axis=1)", "xp.NAME(x, axis=0, keepdims=True)")
VALUES += each("argmax argmin", "xp.NAME(x, keepdims=True)")

BOUNDS = ["", "0", "2", "-2", "9", "-9"]
VALUES += [f"line[{start}:{stop}:{step}]" for start in BOUNDS for stop in BOUNDS for step in ["", "2", "3", "-1", "-2", "-4"]]
PARTS = ["-1", "1:", "None", "...", "k", "[[0], [1]]"]
VALUES += [f"big[{', '.join(parts)}]" for parts in itertools.product(PARTS, repeat=3) if parts.count("...") < 2]
VALUES += cases("big[()]; s[...]; s[None]; big[[]]; big[k[0]]; big[k[0], :, k]; big[:, 1, k, k]; big[range(2), ..., 1]; b[k, ::-2]")

# Here NumPy would use 64 bits. h is float16, g bfloat16, and n int64.
DTYPES = {
    "float32": "h + g; h * v; g * s; j * 0.5; n / 2; n * v; 0.9 ** (n + 1); xp.sqrt(n); xp.mean(n); "
    "xp.where(c, h, v); h @ v; xp.stack([h, g])",
    "float16": "h * 2.5; 1 - h; h * j; h * n; h * c; xp.sum(h); xp.var(h); xp.atan(h); xp.linalg.vector_norm(h); xp.clip(h, v); xp.prod(h)",
    "bfloat16": "g / 3; g ** 2; xp.where(c, g, 0); xp.expm1(g); xp.scan(lambda t, r: (t * r, None), g, y)[0]; xp.zeros_like(g)",
    "int64": "n + j; n // 2; n * c; xp.sum(n); n ** 2; xp.step() + 1; xp.fori_loop(0, 2, lambda _, t: t + n, 0)",
    "int32": "j + 1; c + 1; xp.argmax(h); xp.sum(c)",
}

# What each expression must raise.
MISTAKES = {
    "1 if s > 0 else 2": "TypeError: .*th.where.*th.cond",
    "max(s, 0)": "th.maximum",
    "math.sqrt(s)": "cannot become a Python number.*th.sqrt",
    "range(j[0])": "th.fori_loop",
    "f'{s:.3f}'": "th.debug_print",
    "x[x > 0]": "IndexError: indexing by bools.*th.where",
    "x[2]": "IndexError: index 2 is out of range for axis 0, of length 2",
    "x[0, 0, 0, 0]": r"4 indices for a tensor of shape \(2, 3, 4\)",
    "x[v]": "indices must be integers",
    "x[k, j]": "do not broadcast",
    "x[j[0]:]": "dynamic_slice",
    "x.__setitem__(0, 1)": r"x.at\[index\].set",
    "[*s]": "no axes",
    "x @ y": r"ValueError: the shapes \(2, 3, 4\) and \(3, 4\) do not fit",
    "x > 0 & x": "parentheses",
    "x + None": "but got None",
    "j ** -1": "write -1.0",
    "j + 2 ** 31": "OverflowError: 2147483648 does not fit int32",
    "xp.sum(x, axis=3)": "no axis 3",
    "xp.sum(x, dim=1)": "write axis=",
    "x.mean(1, keepdim=True)": "keepdims",
    "x.size(0)": r"x.shape\[axis\]",
    "y.transpose(0, 1)": "write x.T",
    "xp.max(x, y)": "th.maximum",
    "xp.split(x, 3, axis=-1)": "number of parts",
    "xp.asarray([[1], [1, 2]])": "one shape",
    "xp.zeros(2, dtype='float64')": "no dtype; there are float32",
    "xp.sigmod": r"AttributeError: .*did you mean th.sigmoid\?",
    "x.resahpe": r"did you mean reshape\?",
    "x.softmax": "use th.softmax",
    "x.mul_": "assign_sub",
    "xp.float64": "use th.float32",
    "xp.nn": "th.sigmoid",
    "xp.conv2d": "use th.ops.conv2d",
    "xp.vector_norm": "use th.linalg.vector_norm",
    "xp.linalg.nrom": r"did you mean th.linalg.norm\?",
    "xp.nonzero": "shapes are static",
    "xp.variable('w').__isub__(1)": "assign_sub",
    "xp.variable('w', initial_value=1)": "initializer",
    "xp.gradients(v @ (t := y.T), t)": "use th.grad",
    "xp.grad(xp.sum)(i)": "only floats have gradients",
    "xp.cond(s > 0, x, y)": "functions.*th.where",
    "xp.scan(lambda t, r: (t, r), s, y, 3)": "length=",
    "xp.layer(type('a', (), {'foward': lambda self, x: x}))": r"needs a method forward\(self, x\); did you mean foward",
    "xp.layer(output=['a'])": r"did you mean outputs\?",
    "xp.layer(type('a', (), {'__init__': lambda self: None}))": "annotated fields",
    "xp.layer(type('a', (), {'__annotations__': {'w': dict}}))": "the option w cannot have the type dict",
    "xp.layer(type('a', (), {'forward': lambda self, x, training=False: x}))": r"th.training\(\)",
    "xp.optimizer(type('a', (), {'update': lambda self, w, grad: None}))": r"write update\(self, w, grad, rate\)",
    "xp.optimizer(type('a', (), {'__annotations__': {'learning_rate': float}}))": r"@th.optimizer\(learning_rate=",
}


def weights(size):
    """What each element counts for in the sum that is differentiated."""
    return [math.cos(n) for n in range(size)]


def float_inputs(case):
    """The names of the float inputs that a case uses."""
    words = set("".join(letter if letter.isalnum() or letter == "." else " " for letter in case.split("=>")[0]).split())
    return sorted({word.split(".")[0] for word in words} & {"x", "y", "v", "s", "positive", "unit", "m"})
