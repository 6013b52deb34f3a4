"""Starting values of variables, with Keras's definitions. Random ones depend only on the seed and the variable's name.

Each is a dict as a job would write it. One without options can also be given by name, as in `initializer="he_normal"`.
"""

from typing import Any


def zeros() -> dict[str, Any]:
    return {"type": "zeros"}


def ones() -> dict[str, Any]:
    return {"type": "ones"}


def constant(value: float = 0.0) -> dict[str, Any]:
    return {"type": "constant", "value": value}


def uniform(minval: float = -0.05, maxval: float = 0.05) -> dict[str, Any]:
    return {"type": "uniform", "minval": minval, "maxval": maxval}


def normal(*, mean: float = 0.0, stddev: float = 0.05) -> dict[str, Any]:
    return {"type": "normal", "mean": mean, "stddev": stddev}


def truncated_normal(*, mean: float = 0.0, stddev: float = 0.05) -> dict[str, Any]:
    """Draws again beyond two deviations."""
    return {"type": "truncated_normal", "mean": mean, "stddev": stddev}


def orthogonal(gain: float = 1.0) -> dict[str, Any]:
    """A matrix [-1, last axis] whose rows or columns are orthogonal and have the length gain."""
    return {"type": "orthogonal", "gain": gain}


def glorot_uniform() -> dict[str, Any]:
    return {"type": "glorot_uniform"}


def glorot_normal() -> dict[str, Any]:
    return {"type": "glorot_normal"}


def he_uniform() -> dict[str, Any]:
    return {"type": "he_uniform"}


def he_normal() -> dict[str, Any]:
    return {"type": "he_normal"}
