"""A sample of a voice, or another program's file of one, to the form that a model reads."""

from typing import Protocol, runtime_checkable

import numpy as np

from sayso_backend.capabilities import Cloner
from sayso_backend.engine.leases import Hold
from sayso_backend.errors import InvalidRequest
from sayso_backend.pipelines import Replies
from sayso_common.audio.pcm import Converter, from_pcm
from sayso_proto.v1 import speech_pb2 as pb


@runtime_checkable
class Importer(Protocol):
    def import_voice(self, content: bytes) -> tuple[bytes, str]:
        """The encoding and the transcript, from the file in which another program keeps a voice."""


class Cloning:
    def __init__(self, model: Cloner, request: pb.EncodeVoiceRequest, replies: Replies) -> None:
        self._model = model
        self._request = request
        self._replies = replies
        self.groups = () if request.voice_file else model.voice_groups
        self.audio_seconds = len(request.sample.pcm) / 2 / (request.sample.sample_rate or 1)

    async def run(self, hold: Hold) -> None:
        self._replies.send(self._imported() if self._request.voice_file else await self._encoded(hold))

    def _imported(self) -> pb.EncodeVoiceResponse:
        if not isinstance(self._model, Importer):
            raise InvalidRequest(f"{self._request.model} reads no voice files", param="model")
        encoding, transcript = self._model.import_voice(self._request.voice_file)
        return pb.EncodeVoiceResponse(encoding=encoding, transcript=transcript)

    async def _encoded(self, hold: Hold) -> pb.EncodeVoiceResponse:
        sample = self._request.sample
        converter = Converter(sample.sample_rate, self._model.sample_rate)
        samples = np.concatenate([converter.convert(from_pcm(sample.pcm)), converter.flush()])
        encoding = await self._model.encode_voice(hold, samples, self._request.transcript)
        return pb.EncodeVoiceResponse(encoding=encoding)
