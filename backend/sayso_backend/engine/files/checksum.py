"""Checksums of model files. They are there to notice damage, so the hash is a fast one.

A converted file carries its own, in its metadata: XXH3-128 of the whole file, with the checksum's digits
taken as zeros.
"""

import hashlib
from itertools import groupby
from pathlib import Path

import xxhash

from sayso_backend.engine.files.mapping import Mapping

CHECKSUM_KEY = "sayso.checksum"
_ALGORITHM = "xxh3-128:"
BLANK = _ALGORITHM + "0" * 32

_PROBES, _PROBE_BYTES = 256, 512
# Trained weights have no run of zeros that is both this long and this large a share of their file.
_HOLE_BYTES, _HOLE_SHARE = 1 << 19, 0.02


def checksum(path: Path, head: bytes = b"") -> str:
    """Of a file, with `head` in place of its first bytes."""
    with path.open("rb", buffering=0) as file:
        file.seek(len(head))
        return _ALGORITHM + hashlib.file_digest(file, lambda: xxhash.xxh3_128(head)).hexdigest()


def header_checksum(file: Mapping) -> str:
    return xxhash.xxh3_128_hexdigest(_head(file))


def stated_checksum(file: Mapping) -> str:
    """Empty for a file from another converter, or from before Sayso wrote one."""
    stated = file.header.metadata.get(CHECKSUM_KEY)
    return stated if isinstance(stated, str) and stated.startswith(_ALGORITHM) else ""


def actual_checksum(file: Mapping) -> str:
    """What a file that states one should state."""
    return checksum(file.path, _head(file).replace(stated_checksum(file).encode(), BLANK.encode(), 1))


def seal(path: Path) -> None:
    """Fills in the checksum of a file that has just been written."""
    with Mapping(path) as file:
        position, value = file.data.find(stated_checksum(file).encode(), 0), actual_checksum(file)
    with path.open("rb+") as output:
        output.seek(position)
        output.write(value.encode())


def has_hole(file: Mapping) -> bool:
    """Whether a stretch of the weights is zeros, as a copy cut short leaves. It reads only samples."""
    size = len(file.data) - file.header.data_start
    if size < _HOLE_BYTES:
        return False
    step, probe = size // _PROBES, bytearray(_PROBE_BYTES)

    def is_blank(index: int) -> bool:
        file.read_into(memoryview(probe), file.header.data_start + index * step)
        return not any(probe)

    runs = (len(list(run)) for blank, run in groupby(range(_PROBES), is_blank) if blank)
    return (max(runs, default=0) - 1) * step >= max(_HOLE_BYTES, _HOLE_SHARE * size)


def _head(file: Mapping) -> bytes:
    return file.data[: file.header.data_start]
