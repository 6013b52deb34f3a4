"""The two calls that the host makes into a module."""

import json

from . import _call, _hints, _kernel, _tensor, raw
from ._component import components
from ._record import Record


def describe() -> None:
    if not components:
        raise LookupError("the plugin has no component; decorate a class with @th.layer, @th.optimizer or the like")
    described = [component.description for component in components.values()]
    raw.describe(json.dumps({"abi_minor": raw.MINOR, "components": described}, allow_nan=False))


def call(record: raw.Handle) -> None:
    current = Record(record)
    _call.begin(current)
    _tensor.restart_numbers()
    hook = current.string("hook")
    try:
        if hook == "kernel":
            _kernel.run(current)
        else:
            component = components[current.string("component")]
            component.hooks[hook](component, current)
    except TypeError as error:
        _hints.explain(error)
        raise
