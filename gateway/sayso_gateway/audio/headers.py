"""Files that are whole, and whose headers are missing or tell less than the truth."""

import re
import struct
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import av
import numpy as np

Peek = Callable[[int, int], bytes]  # from a position and a count

_HEADERLESS = {
    "mulaw": ".ulaw .mulaw .ul .mu .pcmu audio/basic audio/pcmu audio/x-mulaw",
    "alaw": ".alaw .al .pcma audio/pcma audio/x-alaw audio/x-alaw-basic",
}
_SIGNATURE = re.compile(
    rb"RIFF|RF64|riff|FORM|\.snd|caff|fLaC|OggS|ID3[\2-\4]|NIST|\x1aE\xdf\xa3|....ftyp", re.DOTALL
)
_TRAILER = re.compile(rb"\0?(ID3|TAG|APETAGEX|RIFF)")
_MOST_CHUNKS = 1000  # before the audio's


def headerless_format(name: str, content_type: str, head: bytes) -> str | None:
    """Telephone audio, which only its name or type can tell."""
    labels = {PurePath(name).suffix.lower(), content_type.partition(";")[0].strip().lower()}
    found = (kind for kind, known in _HEADERLESS.items() if labels & set(known.split()))
    return None if _SIGNATURE.match(head) else next(found, None)


@dataclass(frozen=True)
class _Chunks:
    """How a container lays out its chunks: each is a name, a size and a body."""

    first: int
    name_bytes: int
    size_field: struct.Struct
    alignment: int
    audio: bytes
    size_has_header: bool = False

    def at(self, peek: Peek, position: int) -> tuple[bytes, int, int]:
        """A chunk's name, and the start and the end of its body."""
        length = self.name_bytes + self.size_field.size
        header = peek(position, length).ljust(length, b"\0")
        (size,) = self.size_field.unpack_from(header, self.name_bytes)
        return header[:4], position + length, position + size + length * (not self.size_has_header)


_CONTAINERS = {
    b"RIFF": _Chunks(12, 4, struct.Struct("<I"), 2, b"data"),
    b"FORM": _Chunks(12, 4, struct.Struct(">I"), 2, b"SSND"),
    b"caff": _Chunks(8, 4, struct.Struct(">Q"), 1, b"data"),
    b"riff": _Chunks(40, 16, struct.Struct("<Q"), 8, b"data", size_has_header=True),
}


def true_size(peek: Peek, file_size: int) -> tuple[int, bytes] | None:
    """Where the audio's size is written and what it should be, if a recorder stopped updating it."""
    if (chunks := _CONTAINERS.get(peek(0, 4))) is None:
        return None
    position = chunks.first
    for _ in range(_MOST_CHUNKS):
        name, start, end = chunks.at(peek, position)
        if name == chunks.audio:
            break
        position = end + -end % chunks.alignment
    else:
        return None
    if end + chunks.alignment >= file_size or _TRAILER.match(peek(end, 9)):
        return None
    for following in (end, end + -end % chunks.alignment):
        name, _, reach = chunks.at(peek, following)
        if re.fullmatch(rb"[A-Za-z_(][ -~]{3}", name) and reach <= file_size + chunks.alignment:
            return None
    size = file_size - (position if chunks.size_has_header else start)
    return position + chunks.name_bytes, chunks.size_field.pack(min(size, 256**chunks.size_field.size - 1))


def float_scale(packets: Iterable["av.Packet[Any]"], codec: str) -> float:
    """What stands for full scale. Programs write integers' values into float files without scaling them."""
    dtype = np.dtype(f"{'<' if codec.endswith('le') else '>'}f{4 if '32' in codec else 8}")
    blocks = (np.frombuffer(packet, dtype, packet.size // dtype.itemsize) for packet in packets)  # type: ignore[call-overload]
    peaks = np.fromiter((np.abs(block[np.isfinite(block)]).max(initial=0) for block in blocks), float)
    if not peaks.any():
        return 1.0
    level = float(np.quantile(peaks[peaks > 0], 0.95, method="lower"))  # A few wild values decide nothing.
    if level <= 4:
        return 1.0
    return next(
        (scale for scale in (2.0**15, 2.0**23, 2.0**31) if scale / 512 < level <= scale * 1.01), level
    )
