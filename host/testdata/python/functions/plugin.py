"""Stores the result of every case in a variable, for compare.py. It checks dtypes and error messages itself."""

import math
import re

import cases

import trainhost as th
from trainhost import _hints


def store(name, value):
    """The name has the dtype, since a bool is stored as a number."""
    stored = th.int32 if value.dtype == th.bool else value.dtype
    th.variable(f"{name}_{value.dtype}", value.shape, dtype=stored, trainable=False).assign(value)


def unknown(name, values):
    """Keeps the host from folding constants, so that its kernels compute the cases."""
    given = th.asarray(values)
    stored = given.astype(th.int32) if given.dtype == th.bool else given
    return th.variable(name, initializer=stored, dtype=stored.dtype, trainable=False).astype(given.dtype)


def message_of(case, names):
    try:
        eval(case, names)
    except Exception as error:
        if isinstance(error, TypeError):
            _hints.explain(error)
        return f"{type(error).__name__}: {error}"
    return "no error"


def check_dtypes_and_mistakes(names):
    names = {**names, "h": names["v"].astype(th.float16), "g": names["v"].astype(th.bfloat16), "n": names["j"].astype(th.int64)}
    wrong = []
    for dtype, text in cases.DTYPES.items():
        wrong += [f"{case} is {got}" for case in cases.cases(text) if (got := eval(case, names).dtype) != dtype]
    for case, pattern in cases.MISTAKES.items():
        if not re.search(pattern, message := message_of(case, names)):
            wrong.append(f"{case} gives {message}")
    assert not wrong, "\n".join(wrong)


@th.layer
def all_cases(rows):
    if not th.training():
        return rows
    names = {"__name__": __name__, "xp": th, "math": math} | {name: unknown(name, values) for name, values in cases.INPUTS.items()}
    for number, case in enumerate(cases.SMOOTH + cases.VALUES):
        try:
            result = eval(case.split("=>")[0], names)
        except Exception as error:
            raise ValueError(f"in {case}") from error
        store(f"value_{number}", result)
        if number < len(cases.SMOOTH):
            total = th.sum(result.flatten() * cases.weights(result.size))
            for name in cases.float_inputs(case):
                store(f"gradient_{number}_{name}", th.gradients(total, names[name]))
    check_dtypes_and_mistakes(names)
    return rows
