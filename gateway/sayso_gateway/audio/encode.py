"""Mono s16 audio into one stream of a response format, piece by piece."""

import struct
from dataclasses import dataclass, field

import av
from av.audio.stream import AudioStream

from sayso_gateway.errors import invalid
from sayso_gateway.threads import off_loop

_UNKNOWN_SIZE = 0xFFFFFFFF
_TELEPHONE_RATE = 8000
_LAWS = {"mulaw": "audio/pcmu", "alaw": "audio/pcma"}


@dataclass(frozen=True)
class _Codec:
    container: str
    name: str
    options: dict[str, str] = field(default_factory=dict)


_CODECS = {
    # Bare frames, with no tag or length header, so that replies can be joined end to end.
    "mp3": _Codec("mp3", "libmp3lame", {"id3v2_version": "0", "write_xing": "0"}),
    # In microseconds. By default the muxer holds a whole second back.
    "opus": _Codec("ogg", "libopus", {"page_duration": "20000"}),
    "aac": _Codec("adts", "aac"),
    "flac": _Codec("flac", "flac", {"metadata_header_padding": "0"}),
}


class Encoder:
    """Passes samples through, after an optional header."""

    def __init__(self, media_type: str, header: bytes = b"") -> None:
        self.media_type = media_type
        self._header = header

    async def encode(self, pcm: bytes) -> bytes:
        header, self._header = self._header, b""
        return header + pcm

    async def finish(self) -> bytes:
        return await self.encode(b"")


class _Compander(Encoder):
    def __init__(self, law: str, rate: int) -> None:
        super().__init__(_LAWS[law] + ("" if rate == _TELEPHONE_RATE else f";rate={rate}"))
        self._law = law

    async def encode(self, pcm: bytes) -> bytes:
        return compand(pcm, self._law)


class _Sink:
    """Has no `seek`, so that a muxer writes each byte once."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, data: bytes) -> int:
        self._pieces.append(bytes(data))
        return len(data)

    def take(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


class _Compressor(Encoder):
    def __init__(self, name: str, rate: int, bitrate: int | None) -> None:
        super().__init__(f"audio/{'mpeg' if name == 'mp3' else name}")
        codec = _CODECS[name]
        self._rate = rate
        self._samples = 0
        self._sink = _Sink()
        options = {"flush_packets": "1", **codec.options}
        self._container = av.open(self._sink, "w", format=codec.container, container_options=options)
        stream = self._container.add_stream(codec.name, rate=rate, layout="mono")
        assert isinstance(stream, AudioStream)
        if bitrate:
            stream.bit_rate = bitrate
        self._stream = stream

    async def encode(self, pcm: bytes) -> bytes:
        return await off_loop(lambda: self._encode(pcm)) if pcm else b""

    async def finish(self) -> bytes:
        return await off_loop(self._finish)

    def _encode(self, pcm: bytes) -> bytes:
        frame = pcm_frame(pcm, self._rate)
        frame.pts = self._samples
        self._samples += frame.samples
        self._container.mux(self._stream.encode(frame))
        return self._sink.take()

    def _finish(self) -> bytes:
        if self._samples < self._rate // 10:  # A file of a frame or two is not recognised as audio.
            head = self._encode(bytes(2 * (self._rate // 10 - self._samples)))
        else:
            head = b""
        self._container.mux(self._stream.encode(None))
        self._container.close()
        return head + self._sink.take()


def pcm_frame(pcm: bytes, rate: int) -> av.AudioFrame:
    frame = av.AudioFrame("s16", "mono", len(pcm) // 2)
    frame.planes[0].update(pcm)
    frame.sample_rate = rate
    return frame


def wav_header(rate: int) -> bytes:
    layout = struct.pack("<IHHIIHH", 16, 1, 1, rate, rate * 2, 2, 16)
    size = struct.pack("<I", _UNKNOWN_SIZE)
    return b"RIFF" + size + b"WAVEfmt " + layout + b"data" + size


def compand(pcm: bytes, law: str) -> bytes:
    """G.711's `mulaw` or `alaw`: one byte for each sample, whatever the rate."""
    if not pcm:
        return b""
    codec = av.CodecContext.create(f"pcm_{law}", "w")
    assert isinstance(codec, av.AudioCodecContext)
    codec.sample_rate, codec.layout, codec.format = _TELEPHONE_RATE, "mono", "s16"
    return b"".join(map(bytes, codec.encode(pcm_frame(pcm, _TELEPHONE_RATE))))


def open_encoder(name: str, rate: int, bitrate: int | None) -> Encoder:
    bitrate = checked_bitrate(name, rate, bitrate)
    if name in _LAWS:
        return _Compander(name, rate)
    if name == "pcm":
        # Open WebUI reads the parameters; without them every client assumes 24 kHz.
        return Encoder("audio/pcm" if rate == 24_000 else f"audio/pcm;rate={rate};channels=1")
    if name == "wav":
        return Encoder("audio/wav", wav_header(rate))
    return _Compressor(name, rate, bitrate)


def checked_bitrate(name: str, rate: int, asked: int | None) -> int | None:
    """Refuses a rate or a bitrate that the format cannot give, where a codec would pick another."""
    if name not in ("mp3", "opus", "aac"):
        if asked:
            kind = "has 8 bits a sample" if name in _LAWS else "is lossless"
            raise invalid("bitrate", f"{name} {kind} and takes no `bitrate`.")
        return None
    rates = av.Codec(_CODECS[name].name, "w").audio_rates
    if rates and rate not in rates:
        choices = ", ".join(str(choice) for choice in sorted(rates) if choice >= 8000)
        raise invalid("sample_rate", f"{name} takes a `sample_rate` of {choices}.")
    return _bitrate(name, rate, asked)


def _bitrate(name: str, rate: int, asked: int | None) -> int:
    if name == "mp3":
        if rate >= 32_000:  # MPEG-1; the rates below are MPEG-2's, then MPEG-2.5's.
            kilobits = [32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320]
        else:
            kilobits = [8, 16, 24, 32, 40, 48, 56, 64] + [80, 96, 112, 128, 144, 160] * (rate >= 16_000)
        if asked and asked not in [1000 * choice for choice in kilobits]:
            choices = ", ".join(f"{choice}k" for choice in kilobits)
            raise invalid("bitrate", f"mp3 at {rate} Hz takes a `bitrate` of {choices}.")
        return asked or (128_000 if rate >= 32_000 else 64_000)
    low, high = (6000, 256_000) if name == "opus" else (8000, 6 * rate)  # AAC holds 6 bits a sample.
    if asked and not low <= asked <= high:
        raise invalid("bitrate", f"{name} at {rate} Hz takes a `bitrate` from {low} to {high}.")
    return asked or min(high, 48_000 if name == "opus" else 64_000)
