"""Finds modules where there is no file system: the plugin's come from the host while it is built, and stay in memory."""

import ast
import contextlib
import importlib
import linecache
import marshal
import sys
import warnings
import zlib
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from importlib.util import decode_source, module_from_spec, resolve_name
from types import ModuleType

import trainhost_base as base

# A file's name in a traceback is its path after one of these. The author's files have no prefix.
SDK_ROOT = "/sdk/"
LIBRARY_ROOT = base.LIBRARY_ROOT + "/"

ARRAYS = "use `import trainhost as th`, whose tensors and functions follow NumPy's, and `math` for plain numbers"
LAYERS = "use `import trainhost as th`, which has tensors, variables, gradients and the stock layers"
INSTEAD = {
    **dict.fromkeys(["numpy", "scipy", "cupy", "numba", "einops"], ARRAYS),
    **dict.fromkeys(["torch", "jax", "flax", "optax", "tensorflow", "keras", "mlx"], LAYERS),
}
NEVER_TRUE = {"__name__ == '__main__'", "'__main__' == __name__", "TYPE_CHECKING", "typing.TYPE_CHECKING", "False"}


class Files:
    """The files under one root. Those that were asked for while it was open can still be read afterwards."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.is_open = False
        self.known: dict[str, bytes | None] = {}

    def read(self, path: str) -> bytes | None:
        if self.is_open and path not in self.known:
            self.known[path] = base.read(path)
        return self.known.get(path)

    def locate(self, name: str) -> str | None:
        """Returns the path of a module's file."""
        stem = name.replace(".", "/")
        return next((path for path in (stem + "/__init__.py", stem + ".py") if self.read(path) is not None), None)


class Library(Files):
    def read(self, path: str) -> bytes | None:
        return zlib.decompress(base.library[path]) if path in base.library else None


sdk, plugin, library = Files(SDK_ROOT), Files(""), Library(LIBRARY_ROOT)


class Loader:
    def __init__(self, files: Files, path: str) -> None:
        self.files, self.path = files, path

    def spec(self, name: str) -> ModuleSpec:
        is_package = self.path.endswith("/__init__.py")
        spec = ModuleSpec(name, self, origin=self.files.root + self.path, is_package=is_package)  # type: ignore[arg-type]
        spec.has_location = True
        return spec

    def get_source(self, name: str) -> str:
        return decode_source(self.files.read(self.path) or b"")

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if self.files is library and self.path in base.bytecode:
            exec(marshal.loads(zlib.decompress(base.bytecode[self.path])), vars(module))
            return
        filename = self.files.root + self.path
        code = compile(self.files.read(self.path) or b"", filename, "exec", dont_inherit=True)
        if self.files is not library:
            # An entry without a time is never checked against the disk.
            lines = [line + "\n" for line in self.get_source(module.__name__).split("\n")]
            linecache.cache[filename] = (0, None, lines, filename)
        exec(code, vars(module))


class Finder:
    """Looks beside the plugin first and then in the standard library, as Python does for a script."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        top = name.partition(".")[0]
        for files in [sdk] if top == "trainhost" else [plugin, library]:
            if found := files.locate(name):
                return Loader(files, found).spec(name)
        if plugin.read(name.replace(".", "/") + "/") is not None:
            return ModuleSpec(name, None, is_package=True)
        return None


def advice(name: str) -> str | None:
    """Says what to do about a module that was not found."""
    top = name.partition(".")[0]
    if top in INSTEAD:
        return f"A plugin cannot import {top}; {INSTEAD[top]}."
    if top in sys.stdlib_module_names:
        return "That part of the standard library does not exist in WebAssembly."
    if top in sys.modules:
        return None
    return (
        "A plugin can import trainhost, the standard library, and the files in or below its folder that its import"
        " statements name. Packages from pip are not available."
    )


def import_plugin(path: str) -> None:
    """Runs a plugin's top level, and fetches what its functions may import later."""
    name = path.removesuffix(".py")
    if not name.isidentifier() or name in sys.modules or name in sys.stdlib_module_names:
        # The name stays with the module that others expect by it.
        name, plugin.known[path] = "__plugin__", None
    source = Files("")
    source.known[path] = base.read(path)
    taken = set(sys.modules) | set(sys.builtin_module_names)
    later = fetch_imports(path, source.known[path] or b"", taken, {path})
    loader = Loader(source, path)
    module = sys.modules[name] = module_from_spec(loader.spec(name))
    loader.exec_module(module)
    for imported in later:
        # Otherwise each instance would compile it, within the time of a hook. A failure comes again where it is imported.
        with contextlib.suppress(Exception):
            importlib.import_module(imported)


def fetch_imports(path: str, source: bytes, taken: set[str], seen: set[str]) -> list[str]:
    """Fetches the plugin's files that a file imports, and theirs, without running any. Returns the library's modules."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, path)
    except (SyntaxError, ValueError):
        return []  # Importing the file reports that, and its warnings.
    from_library = []
    for name in imported_names(tree, package=path.rpartition("/")[0].replace("/", ".")):
        if name.partition(".")[0] == "trainhost":
            continue
        found = plugin.locate(name)
        if found and name in taken:
            raise ImportError(f"{path} imports {name}, and the standard library's is already loaded; rename {found}")
        if found and found not in seen:
            seen.add(found)
            from_library += fetch_imports(found, plugin.read(found) or b"", taken, seen)
        elif not found and name not in taken and library.locate(name):
            from_library.append(name)
        elif not found:
            plugin.read(name.replace(".", "/") + "/")
    return from_library


def reachable(tree: ast.AST) -> Iterator[ast.AST]:
    """Is `ast.walk` without the code that never runs in a plugin, whose imports must stay out of the module."""
    pending = [tree]
    for node in pending:
        yield node
        if isinstance(node, ast.If) and ast.unparse(node.test) in NEVER_TRUE:
            pending.extend(node.orelse)
        else:
            pending.extend(ast.iter_child_nodes(node))


def imported_names(tree: ast.AST, package: str) -> Iterator[str]:
    """Yields each name that an import statement may load as a module, parents first."""
    for node in reachable(tree):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            with contextlib.suppress(ImportError):
                parent = resolve_name("." * node.level + (node.module or ""), package)
                names = [parent if alias.name == "*" else f"{parent}.{alias.name}" for alias in node.names]
        for name in names:
            parts = name.split(".")
            yield from (".".join(parts[: i + 1]) for i in range(len(parts)))
