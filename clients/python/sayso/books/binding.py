"""Tracks into one audio file, with the chapters, tags and cover that its format can hold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import accumulate
from pathlib import Path

import av
from av.audio.stream import AudioStream
from av.container import OutputContainer

from sayso.books import timeline
from sayso_gateway.audio.encode import pcm_frame

_PICTURES = {b"\xff\xd8\xff": "mjpeg", b"\x89PNG": "png"}


@dataclass(frozen=True)
class _Container:
    name: str
    codec: str
    takes_cover: bool = False
    options: dict[str, str] = field(default_factory=dict)


_CONTAINERS = {
    "m4b": _Container("mp4", "aac", True, {"movflags": "+faststart", "brand": "M4B "}),
    "m4a": _Container("mp4", "aac", True, {"movflags": "+faststart", "brand": "M4A "}),
    "mp3": _Container("mp3", "libmp3lame", True, {"id3v2_version": "3"}),
    "opus": _Container("ogg", "libopus"),
    "aac": _Container("adts", "aac"),
    "flac": _Container("flac", "flac", True),
    "wav": _Container("wav", "pcm_s16le", options={"rf64": "auto"}),
    "pcm": _Container("s16le", "pcm_s16le"),
    "mulaw": _Container("mulaw", "pcm_mulaw"),
    "alaw": _Container("alaw", "pcm_alaw"),
}


@dataclass(frozen=True)
class Encoding:
    format: str
    rate: int
    bitrate: int | None


@dataclass(frozen=True)
class Cover:
    data: bytes
    codec: str
    width: int
    height: int

    @classmethod
    def of(cls, data: bytes) -> "Cover":
        """Raises ValueError unless it is one of the two kinds of picture that players show."""
        codec = next((codec for mark, codec in _PICTURES.items() if data.startswith(mark)), None)
        if codec is None:
            raise ValueError("it is not a JPEG or PNG picture")
        decoder = av.CodecContext.create(codec, "r")
        assert isinstance(decoder, av.VideoCodecContext)
        decoder.options, decoder.thread_count = {"max_pixels": str(6000 * 6000)}, 1
        try:
            [picture] = decoder.decode(av.Packet(data))
        except (av.FFmpegError, ValueError):
            raise ValueError("the picture is damaged, or has over 36 million pixels") from None
        return cls(data, codec, picture.width, picture.height)


def bind(
    path: Path,
    tracks: Sequence[timeline.Track],
    encoding: Encoding,
    tags: Mapping[str, str],
    cover: Cover | None,
) -> None:
    kind = _CONTAINERS[encoding.format]
    with av.open(f"file:{path}", "w", format=kind.name, container_options=kind.options) as container:
        container.metadata.update({name: value for name, value in tags.items() if value})
        ends = accumulate(track.samples for track in tracks)
        container.set_chapters(
            [
                {
                    "id": index,
                    "start": (end - track.samples) * 1000 // encoding.rate,
                    "end": end * 1000 // encoding.rate,
                    "time_base": Fraction(1, 1000),
                    "metadata": {"title": track.title},
                }
                for index, (track, end) in enumerate(zip(tracks, ends, strict=True))
            ]
        )
        stream = container.add_stream(kind.codec, rate=encoding.rate, layout="mono")
        assert isinstance(stream, AudioStream)
        if encoding.bitrate:
            stream.bit_rate = encoding.bitrate
        if kind.codec == "aac":  # The default's slow search pays only where bits are scarcer than here.
            stream.codec_context.options = {"aac_coder": "fast"}
        if cover and kind.takes_cover:
            _attach(container, cover)
        position = 0
        for pcm in timeline.pcm(tracks):
            frame = pcm_frame(pcm, encoding.rate)
            frame.pts = position
            position += frame.samples
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def _attach(container: OutputContainer, cover: Cover) -> None:
    stream = container.add_mux_stream(cover.codec, width=cover.width, height=cover.height)
    stream.disposition = av.stream.Disposition.attached_pic
    stream.metadata["comment"] = "Cover (front)"
    packet = av.Packet(cover.data)
    packet.stream, packet.pts, packet.dts, packet.time_base = stream, 0, 0, Fraction(1, 1000)
    container.mux(packet)
