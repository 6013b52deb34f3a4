"""What an architecture gets and uses: its tokens, its caches, and the description of a GGUF file."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from . import raw
from ._op import handle_of
from ._record import Record
from ._tensor import Tensor

Task: TypeAlias = Literal["causal_lm", "classification"]


class Tokens(NamedTuple):
    """A batch of texts. The batch may be empty."""

    ids: Tensor
    """int32 [batch, time], padded on the right with 0."""
    mask: Tensor
    """bool [batch, time], false at padding."""
    positions: Tensor
    """int32 [time]. It counts up from 0, or in generation from the number of tokens that are already cached."""
    types: Tensor
    """int32 [batch, time]: transformers' token_type_ids."""


def cache(name: str, x: Tensor, axis: int) -> Tensor:
    """x, whose axis runs over `Tokens.positions`.

    In generation it stores x at those positions, and returns all that the cache of that name has room for, from
    position 0 on. The caller masks what lies past each position.
    """
    return Tensor(raw.cache(name, handle_of(x), axis))


class GGUFFile:
    """Gathers a file's metadata and tensors, in the hook `gguf`. The host adds the tokenizer and picks the dtypes."""

    def __init__(self, call: Record) -> None:
        self._call = call

    def set(self, key: str, value: str | float) -> None:
        """Adds metadata, of which general.architecture is required. An int is stored as uint32."""
        self._call.put("metadata", {"key": key, "value": value, "is_bool": isinstance(value, bool)})

    def add(self, name: str, variable: str, *, transpose: bool = False, rows: Sequence[int] | None = None) -> None:
        """Adds a variable under llama.cpp's name. rows then picks entries of its first axis, in that order."""
        self._call.put("tensors", {"name": name, "variable": variable, "transpose": transpose, "rows": rows})

    def add_constant(self, name: str, values: Sequence[float]) -> None:
        """Adds a vector of constants."""
        self._call.put("tensors", {"name": name, "values": [float(value) for value in values]})
