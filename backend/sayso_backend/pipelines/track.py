"""The audio of one request on its way out: at one rate, whatever the voices and their pace."""

from collections.abc import Iterable

import numpy as np

from sayso_backend.engine.dtypes import Floats
from sayso_backend.pipelines import Replies
from sayso_backend.pipelines.loudness import Leveller
from sayso_common.audio.pcm import Converter, to_pcm
from sayso_proto.v1 import speech_pb2 as pb

MESSAGE_SAMPLES = 1 << 16


class Track:
    def __init__(self, request: pb.SynthesizeRequest, rate: int, replies: Replies) -> None:
        self._rate = rate
        self._replies = replies
        self._leveller = Leveller(rate, request)
        self._converter: Converter | None = None
        self._source = (rate, 1.0)  # the rate and tempo that the converter takes
        self._volume = 1.0
        self._converted = 0  # samples
        self._next = pb.SynthesizeResponse()  # what the next audio is to carry
        self.position = 0.0  # seconds of all that was added, some of which the filters may still hold
        self.seconds = 0.0  # that were sent
        self.progress = 0.0

    def prepare(self, rate: int, tempo: float, volume: float = 1.0) -> None:
        """Says what the next samples are like."""
        if (rate, tempo) != self._source:
            self.drain()
        self._source, self._volume = (rate, tempo), volume

    def add(self, samples: Floats) -> None:
        rate, tempo = self._source
        self._converter = self._converter or Converter(rate, self._rate, tempo)
        self.position += len(samples) / rate / tempo
        self._level(self._converter.convert(samples))

    def add_silence(self, seconds: float) -> None:
        """Seconds before the change of tempo."""
        self.add(np.zeros(round(seconds * self._source[0]), np.float32))

    def note(self, words: Iterable[pb.SpokenWord] = (), fallback: str = "") -> None:
        self._next.words.extend(words)
        self._next.fallback = f"{self._next.fallback} {fallback}".strip()

    def end_sentence(self) -> None:
        self._send(self._leveller.settle())
        if self._next.words:
            self._send_piece(np.empty(0, np.float32))

    def drain(self) -> None:
        """Takes what the converter holds back. More may be added."""
        if converter := self._converter:
            self._converter = None
            self._level(converter.flush())
            self.position = self._converted / self._rate

    def finish(self) -> None:
        self.drain()
        self._send(self._leveller.flush())

    def _level(self, samples: Floats) -> None:
        self._converted += len(samples)
        self._send(self._leveller.level(samples, self._volume))

    def _send(self, samples: Floats) -> None:
        self.seconds += len(samples) / self._rate
        for start in range(0, len(samples), MESSAGE_SAMPLES):
            self._send_piece(samples[start : start + MESSAGE_SAMPLES])

    def _send_piece(self, samples: Floats) -> None:
        message, self._next = self._next, pb.SynthesizeResponse()
        message.audio.pcm, message.audio.sample_rate = to_pcm(samples), self._rate
        message.progress = self.progress
        self._replies.send(message)
