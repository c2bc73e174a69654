"""Speech in whichever voice a request names: a model's own, or a stored one."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing
from typing import Any
from weakref import WeakValueDictionary

from sayso_common.telemetry import Telemetry
from sayso_gateway.backends import BackendError, Backends, Origin
from sayso_gateway.errors import invalid
from sayso_gateway.threads import off_loop
from sayso_gateway.voices.samples import decode_sample
from sayso_gateway.voices.store import Voice, VoiceStore
from sayso_proto.v1 import speech_pb2 as pb

Messages = AsyncGenerator[pb.SynthesizeResponse]
Pieces = Callable[[], AsyncGenerator[pb.SynthesizeStreamRequest]]  # of a text that is still arriving


def timed_words(words: Iterable[pb.SpokenWord]) -> list[dict[str, Any]]:
    return [
        {
            "word": each.word,
            "start": each.start,
            "end": each.end,
            "offset": each.offset,
            "length": each.length,
        }
        for each in words
    ]


class Speaker:
    def __init__(self, store: VoiceStore, backends: Backends, telemetry: Telemetry) -> None:
        self._store = store
        self._backends = backends
        self._telemetry = telemetry
        # Requests that arrive together for a new voice and model share one encoding.
        self._locks: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    async def speak(
        self, request: pb.SynthesizeRequest, origin: Origin, pieces: Pieces | None = None
    ) -> Messages:
        if voice := await self._stored_voice(request):
            return self._cloned(request, voice, origin, pieces)
        return self._backends.synthesize(request, origin, pieces)

    async def read(self, request: pb.SynthesizeRequest, origin: Origin) -> pb.Reading:
        if not (voice := await self._stored_voice(request)):
            return await self._backends.reading(request, origin)
        request.voice, request.voice_encoding = "", await self._encoding(voice, request.model, b"", origin)
        reading = await self._backends.reading(request, origin)
        for sentence in reading.sentences:
            sentence.voice = sentence.voice or voice.id
        return reading

    async def _stored_voice(self, request: pb.SynthesizeRequest) -> Voice | None:
        """A model's own voice wins over a stored one of the same name, so storing changes no request."""
        if not request.voice or self._backends.pools.has_voice(request.model, request.voice):
            return None
        voice = await off_loop(lambda: self._store.find(request.voice))
        if voice and voice.only_model not in ("", request.model):
            raise invalid("voice", f"This voice has no sample, and speaks only with {voice.only_model}.")
        return voice

    async def _cloned(
        self, request: pb.SynthesizeRequest, voice: Voice, origin: Origin, pieces: Pieces | None
    ) -> Messages:
        request.voice = ""
        for may_encode_again in (not voice.only_model, False):
            request.voice_encoding = await self._encoding(
                voice, request.model, request.voice_encoding, origin
            )
            async with aclosing(self._backends.synthesize(request, origin, pieces)) as messages:
                try:
                    first = await anext(messages)
                except BackendError as error:
                    if error.field == "voice_encoding" and may_encode_again:
                        continue  # the model has changed since, or the file was damaged
                    raise
                yield first
                async for message in messages:
                    yield message
                return

    async def _encoding(self, voice: Voice, model: str, refused: bytes, origin: Origin) -> bytes:
        async with self._locks.setdefault((voice.id, model), asyncio.Lock()):
            encoding = await off_loop(lambda: self._store.encoding(voice, model))
            kept = encoding not in (b"", refused)
            if not kept:
                encoding = await self._encode(voice, model, origin)
                await off_loop(lambda: self._store.keep_encoding(voice, model, encoding))
        self._telemetry.record_cache(model, "voice", kept)
        return encoding

    async def _encode(self, voice: Voice, model: str, origin: Origin) -> bytes:
        sample = await decode_sample(await off_loop(lambda: self._store.sample(voice)), "voice")
        request = pb.EncodeVoiceRequest(model=model, sample=sample, transcript=voice.transcript)
        try:
            return (await self._backends.encode_voice(request, origin)).encoding
        except BackendError as error:
            if error.status == 400 and error.field == "model":
                message = f"{model} cannot speak in a stored voice. Choose a model that can clone."
                raise invalid("voice", message) from None
            raise
