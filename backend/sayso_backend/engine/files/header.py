"""The header of a GGUF file, read without trusting it.

The `gguf` package's reader takes seconds over a vocabulary, and ggml's own may abort on a damaged
file. This one checks every count against the bytes that remain, and decodes text lists on demand.
"""

import mmap
import struct
from dataclasses import dataclass
from typing import TypeAlias

MAGIC = b"GGUF"
_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_LENGTH = struct.Struct("<Q")
_MAX_ENTRIES = 1 << 16
_MAX_ARRAY = 1 << 22
_FOREIGN = {
    b"lmgg": "it is in whisper.cpp's older ggml format",
    b"PK\x03\x04": "it is a zip archive, perhaps a PyTorch checkpoint",
    b"vers": "it is a Git LFS pointer, not the file itself",
    b"<!DO": "it is a web page",
}

Bytes: TypeAlias = bytes | mmap.mmap


class BadHeader(ValueError):
    """The message completes "cannot use FILE: ..."."""


@dataclass(frozen=True)
class TextList:
    """A list of strings whose bounds were checked, still in the file."""

    data: Bytes
    start: int
    count: int

    def read(self) -> list[str]:
        cursor = _Cursor(self.data, self.start)
        return [cursor.string() for _ in range(self.count)]


Value: TypeAlias = int | float | bool | str | tuple[int | float, ...] | TextList


@dataclass(frozen=True)
class TensorEntry:
    shape: tuple[int, ...]  # fastest axis first
    type_id: int
    offset: int  # from the start of the tensor data


@dataclass(frozen=True)
class Header:
    metadata: dict[str, Value]
    tensors: dict[str, TensorEntry]
    data_start: int


class _Cursor:
    def __init__(self, data: Bytes, position: int) -> None:
        self.data = data
        self.position = position

    def skip(self, size: int) -> int:
        start = self.position
        self.position += size
        if self.position > len(self.data):
            raise BadHeader("it is truncated: the header runs past the end of the file")
        return start

    def numbers(self, code: str, count: int) -> tuple[int, ...]:
        start = self.skip(struct.calcsize("<" + code) * count)
        return struct.unpack_from(f"<{count}{code}", self.data, start)

    def number(self, code: str) -> int:
        return self.numbers(code, 1)[0]

    def skip_string(self) -> int:
        return self.skip(_LENGTH.unpack_from(self.data, self.skip(8))[0])

    def string(self) -> str:
        start = self.skip_string()
        return self.data[start : self.position].decode(errors="replace")

    def value(self, key: str) -> Value:
        kind = self.number("I")
        if kind in _NUMBERS:
            return self.number(_NUMBERS[kind])
        if kind == _STRING:
            return self.string()
        if kind == _ARRAY:
            kind, count = self.number("I"), self.number("Q")
            if count > _MAX_ARRAY:
                raise BadHeader(f"metadata {key!r:.80} claims {count} items")
            if kind in _NUMBERS:
                return self.numbers(_NUMBERS[kind], count)
            if kind == _STRING:
                texts = TextList(self.data, self.position, count)
                for _ in range(count):
                    self.skip_string()
                return texts
        raise BadHeader(f"metadata {key!r:.80} has unknown type {kind}")

    def tensor(self, name: str) -> TensorEntry:
        rank = self.number("I")
        if rank > 4:
            raise BadHeader(f"tensor {name!r:.80} has {rank} axes")
        shape = self.numbers("Q", rank) or (1,)
        if 0 in shape:
            raise BadHeader(f"tensor {name!r:.80} has an axis of length 0")
        return TensorEntry(shape, self.number("I"), self.number("Q"))


def read_header(data: Bytes) -> Header:
    if data[:4] != MAGIC:
        hint = _FOREIGN.get(data[:4])
        raise BadHeader("it is not a GGUF file" + (f": {hint}" if hint else ""))
    cursor = _Cursor(data, len(MAGIC))
    if (version := cursor.number("I")) not in (2, 3):
        raise BadHeader(f"GGUF version {version} is not supported (little-endian 2 and 3 are)")
    tensor_count, key_count = cursor.numbers("Q", 2)
    if max(tensor_count, key_count) > _MAX_ENTRIES:
        raise BadHeader(f"the header claims {tensor_count} tensors and {key_count} metadata keys")

    metadata = {(key := cursor.string()): cursor.value(key) for _ in range(key_count)}
    tensors = {(name := cursor.string()): cursor.tensor(name) for _ in range(tensor_count)}
    if (len(metadata), len(tensors)) != (key_count, tensor_count):
        raise BadHeader("a tensor or metadata name appears twice")

    alignment = metadata.get("general.alignment", 32)
    if not isinstance(alignment, int) or alignment < 32 or alignment.bit_count() != 1:
        raise BadHeader("its alignment is not a power of two of at least 32")
    for name, tensor in tensors.items():
        if tensor.offset % alignment:
            raise BadHeader(f"tensor {name!r:.80} is not aligned")
    return Header(metadata, tensors, cursor.position + -cursor.position % alignment)
