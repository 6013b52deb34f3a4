"""The application that componentize-py initializes: an interpreter with the standard library in its memory, and no plugin.

This is the only code of a build that runs outside trainhost's sandbox. All the rest comes from the host, through `read`.
"""

import gc
import importlib
import marshal
import os
import sys
import zlib
from array import array
from importlib.machinery import PathFinder
from types import ModuleType

import wit_world

LIBRARY_ROOT = "/python"
# These need a screen, a terminal, processes or C libraries, or are only documentation.
LEFT_OUT = {
    "__pycache__", "antigravity.py", "config-3.14-wasm32-wasi", "ctypes", "curses", "ensurepip", "idlelib",
    "pydoc_data", "site-packages", "tkinter", "turtle.py", "turtledemo", "venv",
}  # fmt: skip
# What the SDK, tracebacks and most plugins import. Compiling it here spares every build the time.
PRELOADED = """
    __future__ abc annotationlib array ast bisect cmath collections.abc contextlib copy dataclasses difflib enum
    functools heapq importlib.util inspect itertools json linecache math numbers operator random re string struct
    textwrap traceback types typing unicodedata warnings
""".split()
# What plugins often import, with its own imports. Compiled ahead, it takes little of the top level's time.
PRECOMPILED = """
    argparse.py datetime.py decimal.py fnmatch.py fractions.py gettext.py glob.py hashlib.py logging/__init__.py
    pathlib/__init__.py pathlib/_os.py pickle.py pprint.py statistics.py threading.py
""".split()
# In the order in which they import each other.
RUNTIME = ["trainhost_importer", "trainhost_tracebacks", "trainhost_hooks"]


def pack_library() -> dict[str, bytes]:
    packed = {}
    for folder, folders, names in os.walk(LIBRARY_ROOT):
        folders[:] = sorted(set(folders) - LEFT_OUT)
        for name in sorted(set(names) - LEFT_OUT):
            if name.endswith(".py"):
                path = f"{folder}/{name}"
                with open(path, "rb") as file:
                    packed[path.removeprefix(LIBRARY_ROOT + "/")] = zlib.compress(file.read())
    return packed


def compile_library(path: str) -> bytes:
    code = compile(zlib.decompress(library[path]), f"{LIBRARY_ROOT}/{path}", "exec", dont_inherit=True)
    return zlib.compress(marshal.dumps(code))


def read(path: str) -> bytes | None:
    """Asks the host for a file of the build. A folder's path ends in a slash, and it reads as empty."""
    key = path.encode()
    size = wit_world.get_string(0, key, 0, 0, 0)
    if size < 0:
        return None
    content = array("B", [0]) * size
    wit_world.get_string(0, key, 0, *content.buffer_info())
    return content.tobytes()


class WitWorld(wit_world.WitWorld):
    def trainhost_build(self) -> None:
        """Imports the SDK when it is first called, and the plugin the second time."""
        if "trainhost_hooks" in sys.modules:
            sys.modules["trainhost_hooks"].import_plugin()
            return
        for name in RUNTIME:
            module = sys.modules[name] = ModuleType(name)
            exec(compile(read(name + ".py") or b"", f"/runtime/{name}.py", "exec"), vars(module))
        module.import_sdk()

    def trainhost_describe(self) -> None:
        sys.modules["trainhost_hooks"].describe()

    def trainhost_call(self, call: int) -> None:
        sys.modules["trainhost_hooks"].call(call)

    def trainhost_backtrace(self) -> str:
        return sys.modules["trainhost_hooks"].backtrace()


if sys.flags.hash_randomization:
    raise RuntimeError("the seed of Python's hashes is not fixed")
sys.dont_write_bytecode = True
for preloaded in PRELOADED:
    importlib.import_module(preloaded)
library = pack_library()
bytecode = {path: compile_library(path) for path in PRECOMPILED if path in library}
gc.collect()


def forget_files() -> None:
    """Leaves nothing that points at componentize-py's folders, which are gone once it has finished."""
    sys.meta_path.remove(PathFinder)  # type: ignore[arg-type]
    sys.path.clear()
    sys.path_importer_cache.clear()
    os.environ.clear()
