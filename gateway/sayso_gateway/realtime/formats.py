"""The socket's audio formats: 16-bit PCM, and the two laws of G.711."""

import av

from sayso_common.audio.pcm import Converter, Floats, from_pcm
from sayso_gateway.audio.encode import compand
from sayso_gateway.realtime.schemas import Format

_LAWS = {"audio/pcmu": "mulaw", "audio/pcma": "alaw"}


def _codec(form: Format) -> av.AudioCodecContext | None:
    if form.type not in _LAWS:
        return None
    codec = av.CodecContext.create(f"pcm_{_LAWS[form.type]}", "r")
    assert isinstance(codec, av.AudioCodecContext)
    codec.sample_rate, codec.layout, codec.format = form.sample_rate, "mono", "s16"
    return codec


class Decoder:
    """One stream, whose pieces may end in the middle of a sample."""

    def __init__(self, form: Format, rate: int) -> None:
        self.form = form
        self._codec = _codec(form)
        self._converter = Converter(form.sample_rate, rate)
        self._odd_byte = b""

    def decode(self, data: bytes) -> Floats:
        if self._codec:
            data = b"".join(frame.to_ndarray().tobytes() for frame in self._codec.decode(av.Packet(data)))
        data = self._odd_byte + data
        whole = len(data) - len(data) % 2
        self._odd_byte = data[whole:]
        return self._converter.convert(from_pcm(data[:whole]))


def encode(form: Format, pcm: bytes) -> bytes:
    """`pcm` is at the format's rate."""
    return compand(pcm, _LAWS[form.type]) if form.type in _LAWS else pcm
