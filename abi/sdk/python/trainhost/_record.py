"""Records: the host's maps of lists, in which named values cross the ABI."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from . import _tensor, raw


class Record:
    __slots__ = ("handle",)

    def __init__(self, handle: raw.Handle) -> None:
        self.handle = handle

    @staticmethod
    def of(fields: Mapping[str, Any]) -> Record:
        record = Record(raw.new_record())
        for key, value in fields.items():
            record.put(key, value)
        return record

    def put(self, key: str, value: Any) -> None:
        """Appends a value, or each of a list, to a field. None adds nothing."""
        if isinstance(value, int):
            raw.put_int(self.handle, key, int(value))
        elif isinstance(value, float):
            raw.put_float(self.handle, key, value)
        elif isinstance(value, (str, bytes)):
            raw.put_string(self.handle, key, value)
        elif isinstance(value, (list, tuple, range)):
            self._put_list(key, list(value))
        elif isinstance(value, (_tensor.Tensor, Record)):
            raw.put_handle(self.handle, key, value.handle)
        elif isinstance(value, Mapping):
            raw.put_handle(self.handle, key, Record.of(value).handle)
        elif value is not None:
            raise TypeError(f"{key} cannot be a {type(value).__name__}; give a number, a string, a list or a dict")

    def _put_list(self, key: str, values: list[Any]) -> None:
        if all(isinstance(value, int) for value in values):
            raw.put_ints(self.handle, key, [int(value) for value in values])
        elif all(isinstance(value, (int, float)) for value in values):
            raw.put_floats(self.handle, key, [float(value) for value in values])
        else:
            for value in values:
                self.put(key, value)

    def put_all(self, key: str, values: list[Any]) -> None:
        """Is `put` for values that are no numbers. An empty list leaves the field absent."""
        for value in values:
            self.put(key, value)

    def has(self, key: str) -> bool:
        return raw.field_type(self.handle, key) != raw.FIELD_ABSENT

    def positions(self, key: str) -> range:
        return range(raw.count(self.handle, key))

    def integer(self, key: str, index: int = 0) -> int:
        return raw.get_int(self.handle, key, index)

    def number(self, key: str, index: int = 0) -> float:
        return raw.get_float(self.handle, key, index)

    def data(self, key: str, index: int = 0) -> bytes:
        length, _ = raw.get_string(self.handle, key, index, 0)
        return raw.get_string(self.handle, key, index, length)[1]

    def string(self, key: str, index: int = 0) -> str:
        return self.data(key, index).decode()

    def handles(self, key: str) -> list[raw.Handle]:
        return [raw.get_handle(self.handle, key, index) for index in self.positions(key)]

    def record(self, key: str) -> Record:
        return Record(raw.get_handle(self.handle, key, 0))

    def tensor(self, key: str) -> _tensor.Tensor:
        return _tensor.Tensor(raw.get_handle(self.handle, key, 0))

    def tensors(self, key: str) -> list[_tensor.Tensor]:
        return [_tensor.Tensor(handle) for handle in self.handles(key)]
