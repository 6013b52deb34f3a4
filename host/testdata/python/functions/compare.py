"""Compares the variables of a saved model with what NumPy gives for the cases, in float64."""

import math
import sys

import cases
import numpy as np
from safetensors.numpy import load_file

STEP = 1e-6


def changed(x, index, values):
    x = x.copy()
    x[index] = values
    return x


def evaluate(case, inputs):
    return np.asarray(eval(case.split("=>")[-1], {"xp": np, "math": math, "changed": changed, **inputs}))


def gradient(case, inputs, name):
    def total(position, step):
        moved = changed(inputs[name], position, inputs[name][position] + step)
        result = evaluate(case, {**inputs, name: moved})
        return result.ravel() @ cases.weights(result.size)

    slopes = [(total(at, STEP) - total(at, -STEP)) / (2 * STEP) for at in np.ndindex(inputs[name].shape)]
    return np.reshape(slopes, inputs[name].shape)


def difference(saved, name, want, rtol, atol):
    dtype = {"f": "float32", "i": "int32", "b": "bool"}[want.dtype.kind]
    got = saved.get(f"cases/{name}_{dtype}")
    if got is None:
        return f"is not {dtype}"
    want = want.astype(dtype)
    if got.shape != want.shape or not np.allclose(got, want, rtol=rtol, atol=atol, equal_nan=True):
        return f"is\n{got}\nand in NumPy\n{want}"
    return None


def main(path):
    saved = load_file(path)
    inputs = {name: np.array(values) for name, values in cases.INPUTS.items()}
    wrong = []
    for number, case in enumerate(cases.SMOOTH + cases.VALUES):
        # The edge cases are single formulas, so they must keep their relative precision near 0.
        atol = 0 if "(edge)" in case else 1e-5
        if problem := difference(saved, f"value_{number}", evaluate(case, inputs), 2e-5, atol):
            wrong.append(f"{case} {problem}")
        for name in cases.float_inputs(case) if number < len(cases.SMOOTH) else []:
            if problem := difference(saved, f"gradient_{number}_{name}", gradient(case, inputs, name), 3e-4, 1e-4):
                wrong.append(f"the gradient of {case} for {name} {problem}")
    sys.exit("\n".join(wrong) or None)


with np.errstate(all="ignore"):
    main(sys.argv[1])
