"""What the host's calls do: the two stages of a build, and the plugin's exports."""

import gc
import importlib
import os
import random
import sys
from collections.abc import Callable
from typing import NoReturn

import trainhost_base as base
import trainhost_importer as importer
import trainhost_tracebacks as tracebacks
import wit_world

# With these a component turns down options or shapes on purpose. Any other exception is a fault of the plugin,
# which `plugin test` must not excuse.
REFUSALS = (ValueError, NotImplementedError)

# Given up after an exception, so that there is room to report a MemoryError.
reserve = bytearray(2 << 20)
# The traceback of the exception that ended the call.
report: str | None = None
# Each call starts from this state of `random`, so that it traces the same graph for every replica, and in every instance.
random_state = random.Random(0).getstate()


def import_sdk() -> None:
    base.forget_files()
    sys.meta_path.append(importer.Finder())
    sys.modules["_trainhost_host"] = wit_world
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    build(importer.sdk, import_sdk_files)


def import_sdk_files() -> None:
    for path in (base.read("") or b"").decode().split():
        importlib.import_module(path.removesuffix(".py").removesuffix("/__init__").replace("/", "."))


def import_plugin() -> None:
    build(importer.plugin, lambda: importer.import_plugin((base.read("") or b"").decode()))


def build(files: importer.Files, stage: Callable[[], None]) -> None:
    global random_state
    files.is_open = True
    run(stage)
    files.is_open = False
    random_state = random.getstate()
    # What lives now lives for good, and no call should spend its time on finding that out.
    gc.collect()
    gc.freeze()


def describe() -> None:
    run(sys.modules["trainhost._entry"].describe)


def call(record: int) -> None:
    run(lambda: sys.modules["trainhost._entry"].call(record))


def run(work: Callable[[], None]) -> None:
    try:
        random.setstate(random_state)
        work()
    except BaseException as error:
        stop(error)


def stop(error: BaseException) -> NoReturn:
    global report
    reserve.clear()
    try:
        sys.setrecursionlimit(max(sys.getrecursionlimit(), 1000))
        report = tracebacks.of_exception(error)
        if isinstance(error, REFUSALS):
            headline = str(error).partition("\n")[0][:2000] or type(error).__name__
            wit_world.fail(headline.encode(errors="backslashreplace"))
    finally:
        report = report or type(error).__name__
        os._exit(1)


def backtrace() -> str:
    """The host calls this after a failure. Unless that was an exception, the frames that it stopped are still below this one."""
    try:
        reserve.clear()
        sys.setrecursionlimit(sys.getrecursionlimit() + 200)
        text = report or tracebacks.of_stack(sys._getframe())
        return text.encode(errors="backslashreplace").decode()
    except BaseException:
        return ""
