"""Bounds on the memory that a file can make FFmpeg take. Its size sets them, and never its header."""

import ctypes
import mmap
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av._core

_BASE_BYTES = 32 << 20
_BYTES_PER_BYTE = 4  # a long film's index is larger in memory than in its file
_NO_LIMIT = 2**31 - 1  # FFmpeg's default
_STATM = Path("/proc/self/statm")

# PyAV does not wrap it. Its own library leads to the copy of FFmpeg that it uses.
_max_alloc = ctypes.CDLL(av._core.__file__).av_max_alloc
_max_alloc.argtypes, _max_alloc.restype = [ctypes.c_size_t], None


def _resident_bytes() -> int:
    """Zero on a system that does not tell, which is left with the bound on each allocation."""
    return int(_STATM.read_bytes().split()[1]) * mmap.PAGESIZE if _STATM.exists() else 0


class Allowance:
    """One open file's. FFmpeg has one limit on an allocation, which follows the largest of these."""

    _open: "set[Allowance]" = set()  # noqa: RUF012 - shared, as FFmpeg's limit is
    _changing = threading.Lock()
    _header_reader = threading.Lock()

    def __init__(self, file_size: int) -> None:
        self._bytes = _BASE_BYTES + _BYTES_PER_BYTE * file_size
        self._ceiling: int | None = None
        self._was_exceeded = False

    @contextmanager
    def reading_header(self) -> Iterator[None]:
        """Many allocations can add up. One file at a time reads its header, so the growth is its own."""
        with self._changing:
            self._open.add(self)
            self._set_limit()
        with self._header_reader:
            self._ceiling = _resident_bytes() + self._bytes
            try:
                yield
            finally:
                self._ceiling = None

    @property
    def is_exceeded(self) -> bool:
        self._was_exceeded |= self._ceiling is not None and _resident_bytes() > self._ceiling
        return self._was_exceeded

    def close(self) -> None:
        with self._changing:
            self._open.discard(self)
            self._set_limit()

    def _set_limit(self) -> None:
        _max_alloc(min(max((each._bytes for each in self._open), default=_NO_LIMIT), _NO_LIMIT))
