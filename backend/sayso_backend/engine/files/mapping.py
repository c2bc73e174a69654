"""Read-only file mappings, with the hints that the operating system offers."""

import mmap
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from sayso_backend.engine.files.header import BadHeader, Header, read_header
from sayso_backend.errors import ModelFileError

# Linux cuts one read-ahead request to the disk's window, which may be this small.
_READ_AHEAD_BYTES = 128 << 10


class Stamp(NamedTuple):
    """What the system says of a file. It changes whenever the file is written or replaced."""

    inode: int
    size: int
    written_ns: int
    changed_ns: int  # unlike the former, a copy cannot set it back

    @classmethod
    def of(cls, path: Path | str) -> "Stamp | None":
        """None if there is no such file."""
        try:
            status = Path(path).stat()
        except OSError:
            return None
        return cls(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    def was_overwritten(self, path: Path | str) -> bool:
        """In place, which changes what a mapping shows. Renaming another file over it does not."""
        now = Stamp.of(path)
        return now is not None and now.inode == self.inode and now[:3] != self[:3]


class Mapping:
    """A GGUF file, mapped. Only the pages of its header have been touched."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._file = path.open("rb", buffering=0)
            if os.fstat(self._file.fileno()).st_size == 0:
                raise self.error("it is empty")
            self.data = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
            self.header: Header = read_header(self.data)
        except OSError as fault:
            raise self.error(fault.strerror or str(fault)) from None
        except BadHeader as fault:
            Mapping.close(self)
            raise self.error(str(fault)) from None
        self.advise("MADV_DONTDUMP")
        self.advise("MADV_HUGEPAGE")

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """For a file that was only looked at. Windows can neither rename nor delete one that is mapped."""
        self.data.close()
        self._file.close()

    def error(self, cause: str) -> ModelFileError:
        return ModelFileError(f"cannot use {self.path}: {cause}")

    @property
    def architecture(self) -> str:
        name = self.header.metadata.get("general.architecture")
        if not isinstance(name, str):
            raise self.error("it names no architecture")
        return name

    def check_whole(self) -> None:
        """Touching a mapped page that the file has lost would kill the process."""
        if os.fstat(self._file.fileno()).st_size < len(self.data):
            raise self.error("it was truncated after it was opened")

    def read_into(self, target: memoryview, offset: int) -> None:
        """Copy bytes out, where possible without faulting their pages into this process."""
        if not hasattr(os, "preadv"):
            target[:] = memoryview(self.data)[offset : offset + len(target)]
        elif os.preadv(self._file.fileno(), [target], offset) != len(target):
            raise self.error("it was truncated after it was opened")

    def advise(self, hint: str, start: int = 0, end: int | None = None) -> None:
        """Give the `mmap.MADV_*` hint of this name, if the system has it."""
        if hasattr(mmap, hint):
            start -= start % mmap.PAGESIZE
            with suppress(OSError):
                self.data.madvise(getattr(mmap, hint), start, (end or len(self.data)) - start)


def warm_page_cache(path: Path) -> None:
    """Have the system read a file ahead, at no cost to this process's memory."""
    with suppress(OSError), path.open("rb", buffering=0) as file:
        if hasattr(os, "posix_fadvise"):
            for offset in range(0, path.stat().st_size, _READ_AHEAD_BYTES):
                os.posix_fadvise(file.fileno(), offset, _READ_AHEAD_BYTES, os.POSIX_FADV_WILLNEED)
        else:
            while file.read(_READ_AHEAD_BYTES):
                pass


def drop_page_cache(path: Path) -> None:
    if hasattr(os, "posix_fadvise"):
        with suppress(OSError), path.open("rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
