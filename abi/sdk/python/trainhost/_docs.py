"""Reads the documentation of a component and of its options from docstrings."""

import ast
import inspect
import itertools
import re
import textwrap

_SECTION = re.compile(r"^(?:Args|Arguments|Attributes|Options|Parameters):[ \t]*\n((?:[ \t]+.*\n?|\n)*)", re.MULTILINE)
_ENTRY = re.compile(r"^(\w+)(?: \(.*?\))?:(.*(?:\n[ \t]+.*)*)", re.MULTILINE)


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _docstring(owner: object) -> str:
    text = inspect.cleandoc(owner.__doc__ or "")
    is_generated = text.startswith(f"{getattr(owner, '__name__', '')}(")  # by @dataclass
    return "" if is_generated else text


def summary_of(owner: object) -> str:
    """The first paragraph of a docstring."""
    return _one_line(_SECTION.sub("", _docstring(owner)).split("\n\n")[0])


def option_docs(owner: object) -> dict[str, str]:
    """What a section such as `Args:` says of each option, or the string below its field, in any base class too."""
    docs: dict[str, str] = {}
    for holder in reversed(owner.__mro__[:-1]) if isinstance(owner, type) else [owner]:
        for section in _SECTION.findall(_docstring(holder)):
            docs.update((name, _one_line(text)) for name, text in _ENTRY.findall(textwrap.dedent(section)))
        if isinstance(holder, type):
            docs.update(_strings_below_fields(holder))
    return docs


def _strings_below_fields(holder: type) -> dict[str, str]:
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(holder))).body[0]
    except (OSError, TypeError, SyntaxError):  # A class that was made at run time has no source.
        return {}
    docs = {}
    for pair in itertools.pairwise(getattr(definition, "body", [])):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                docs[name] = _one_line(text)
    return docs
