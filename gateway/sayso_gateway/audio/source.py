"""Opening an upload with FFmpeg, which is let do no more than find and decode its audio."""

import io
from functools import cache
from typing import IO, Any

import av
from av.container import InputContainer

from sayso_gateway.audio.allowance import Allowance
from sayso_gateway.audio.headers import headerless_format, true_size
from sayso_gateway.errors import invalid

# Only formats that hold their own audio: a playlist must open nothing else.
_FORMATS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dss,eac3,flac,flv,gsm,matroska,mov,mp3,mpeg,mpegts,mxf,"
    "nistsphere,ogg,tta,voc,w64,wav,wv"
)
# In a frame, of all channels. Codecs take the size of their frames from the header.
DECODER_OPTIONS = {"max_samples": str(1 << 21)}


@cache
def _audio_decoders() -> str:
    """FFmpeg would otherwise decode a picture of every stream, to learn its size."""
    names = []
    for name in av.codecs_available:
        try:
            if av.Codec(name).type == "audio":
                names.append(name)
        except ValueError:  # It can only encode.
            continue
    return ",".join(names)


class Source:
    """The upload as FFmpeg sees it: with no name to guess from, and no exception for a wild seek."""

    def __init__(self, file: IO[bytes], name: str, content_type: str) -> None:
        self._file = file
        self._labels = name, content_type
        self.size = file.seek(0, io.SEEK_END)
        self._position = 0
        self._allowance = Allowance(self.size)
        self._container: InputContainer | None = None
        self._in_boxes = False  # MP4's header is being read.
        self.mended: tuple[int, bytes] | None = None  # A place in the header, and what to read there.

    def open(self) -> InputContainer:
        """From the start. The container before it is closed."""
        self.close()
        self._position, self.mended = 0, true_size(self.peek, self.size)
        head = self.peek(0, 8)
        options = {"format_whitelist": _FORMATS, "codec_whitelist": _audio_decoders()}
        options |= {"protocol_whitelist": "none"}
        if kind := headerless_format(*self._labels, head):
            options |= {"format_whitelist": kind, "sample_rate": "8000"}
        elif head[4:] == b"ftyp":
            kind = "mov"
        self._in_boxes = kind in ("mov", None)
        source: Any = self
        try:
            with self._allowance.reading_header():
                self._container = av.open(
                    source, "r", kind, DECODER_OPTIONS, container_options=options, metadata_errors="ignore"
                )
        except (av.FFmpegError, ValueError):
            pass
        self._in_boxes = False
        if self._allowance.is_exceeded:
            raise invalid("file", "The file's header declares far more than a file of its size can hold.")
        if self._container is None:
            raise invalid(
                "file", "The file is not audio or video in a known format, or its header is damaged."
            )
        return self._container

    def close(self) -> None:
        if self._container:
            self._container.close()
            self._container = None
        self._allowance.close()

    def peek(self, position: int, count: int) -> bytes:
        if position >= self.size:
            return b""
        self._file.seek(position)
        return self._file.read(count)

    def read(self, count: int) -> bytes:
        data = b"" if self._allowance.is_exceeded else self.peek(self._position, count)
        if self._in_boxes:  # Each of these grows an index, so the allowance is checked between them.
            data = data[
                : min((at for box in (b"trak", b"trun") if (at := data.find(box, 1)) > 0), default=count)
            ]
        if self.mended:
            for at, byte in enumerate(self.mended[1], self.mended[0] - self._position):
                data = data[:at] + bytes([byte]) + data[at + 1 :] if 0 <= at < len(data) else data
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = 0) -> int:
        position = offset + (0, self._position, self.size)[whence]
        if not 0 <= position < 2**62:
            return -1
        self._position = position
        return position

    def tell(self) -> int:
        return self._position
