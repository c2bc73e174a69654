"""The two clients. Each call streams, so `timeout` bounds a silence and never a whole job."""

from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable
from contextlib import aclosing
from typing import Self, Unpack

import httpx

from sayso import replies, text_stream, wire
from sayso.replies import Item, TranscriptEvent
from sayso.types import (
    Piece,
    Reading,
    Recording,
    Segment,
    SpeechChunk,
    SpeechOptions,
    SubtitleOptions,
    Transcript,
    TranscriptionOptions,
)
from sayso.wire import Json


class Client:
    """Talks to a gateway. `url` and `api_key` default to SAYSO_URL and SAYSO_API_KEY."""

    def __init__(
        self, url: str | None = None, *, api_key: str | None = None, timeout: float | None = 600
    ) -> None:
        self._http = httpx.Client(**wire.connection(url, api_key, timeout))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def speak(self, text: str | Iterable[Piece], **options: Unpack[SpeechOptions]) -> bytes:
        """The whole audio; mp3 unless `response_format` says otherwise."""
        return b"".join(chunk.audio for chunk in self.stream_speech(text, **options))

    def stream_speech(
        self, text: str | Iterable[Piece], **options: Unpack[SpeechOptions]
    ) -> Generator[SpeechChunk]:
        """The audio as it is made. Closing the generator stops the work.

        The text may come in any pieces, such as an LLM's tokens. They are read on another thread.
        """
        if not isinstance(text, str):
            return text_stream.speak(self._http, text, options)
        return self._stream(wire.speech_request(text, options), replies.SpeechReader)

    def reading(self, text: str, **options: Unpack[SpeechOptions]) -> Reading:
        """How `speak` would read the text, sentence by sentence."""
        with replies.transport_errors(self._http.base_url):
            return replies.reading(self._http.post(**wire.reading_request(text, options)))

    def transcribe(self, recording: Recording, **options: Unpack[TranscriptionOptions]) -> Transcript:
        """The transcript of a path, bytes or a binary file."""
        events = self.stream_transcript(recording, **options)
        [transcript] = [event for event in events if isinstance(event, Transcript)]
        return transcript

    def stream_transcript(
        self, recording: Recording, **options: Unpack[TranscriptionOptions]
    ) -> Generator[TranscriptEvent]:
        """Segments and progress as they come, then the whole transcript."""
        with wire.transcription_request(recording, options) as request:
            yield from self._stream(request, replies.TranscriptReader)

    def subtitles(self, segments: Iterable[Segment], **options: Unpack[SubtitleOptions]) -> str:
        """A transcript's segments as SRT, VTT or text. Cues are best if it was made with `finest_times`."""
        with replies.transport_errors(self._http.base_url):
            return replies.plain_text(self._http.post(**wire.subtitles_request(segments, options)))

    def models(self) -> list[Json]:
        return self._list("models", "data")

    def voices(self, model: str | None = None) -> list[Json]:
        return self._list("audio/voices", "voices", model=model or "")

    def add_voice(
        self,
        name: str,
        sample: Recording,
        *,
        transcript: str | None = None,
        consent: str | None = None,
        model: str | None = None,
    ) -> Json:
        """Stores 1 to 40 s of a voice. Give the reply's `id`, or the name, as a request's `voice`.

        The sample may also be an `.s2voice` file. Only `model` then speaks in it.
        """
        with (
            wire.voice_request(name, sample, transcript, consent, model) as request,
            replies.transport_errors(self._http.base_url),
        ):
            return replies.record(self._http.post(**request))

    def delete_voice(self, voice_id: str) -> None:
        with replies.transport_errors(self._http.base_url):
            replies.record(self._http.delete(wire.voice_url(voice_id)))

    def status(self) -> Json:
        return {"backends": self._list("status", "backends")}

    def _list(self, route: str, name: str, **query: str) -> list[Json]:
        with replies.transport_errors(self._http.base_url):
            return replies.field(self._http.get(route, params=query), name)

    def _stream(self, request: Json, kind: type[replies.EventReader[Item]]) -> Generator[Item]:
        with replies.transport_errors(self._http.base_url), self._http.stream("POST", **request) as response:
            if not replies.is_event_stream(response):
                response.read()
                raise replies.refusal(response)
            reader = kind(response)
            for line in response.iter_lines():
                if item := reader.read(line):
                    yield item
            reader.finish()


class AsyncClient:
    """`Client`, for asyncio."""

    def __init__(
        self, url: str | None = None, *, api_key: str | None = None, timeout: float | None = 600
    ) -> None:
        self._http = httpx.AsyncClient(**wire.connection(url, api_key, timeout))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._http.aclose()

    async def speak(
        self, text: str | Iterable[Piece] | AsyncIterable[Piece], **options: Unpack[SpeechOptions]
    ) -> bytes:
        return b"".join([chunk.audio async for chunk in self.stream_speech(text, **options)])

    def stream_speech(
        self, text: str | Iterable[Piece] | AsyncIterable[Piece], **options: Unpack[SpeechOptions]
    ) -> AsyncGenerator[SpeechChunk]:
        if not isinstance(text, str):
            return text_stream.speak_async(self._http, text, options)
        return self._stream(wire.speech_request(text, options), replies.SpeechReader)

    async def reading(self, text: str, **options: Unpack[SpeechOptions]) -> Reading:
        with replies.transport_errors(self._http.base_url):
            return replies.reading(await self._http.post(**wire.reading_request(text, options)))

    async def transcribe(self, recording: Recording, **options: Unpack[TranscriptionOptions]) -> Transcript:
        events = self.stream_transcript(recording, **options)
        [transcript] = [event async for event in events if isinstance(event, Transcript)]
        return transcript

    async def stream_transcript(
        self, recording: Recording, **options: Unpack[TranscriptionOptions]
    ) -> AsyncGenerator[TranscriptEvent]:
        with wire.transcription_request(recording, options) as request:
            async with aclosing(self._stream(request, replies.TranscriptReader)) as events:
                async for event in events:
                    yield event

    async def subtitles(self, segments: Iterable[Segment], **options: Unpack[SubtitleOptions]) -> str:
        with replies.transport_errors(self._http.base_url):
            return replies.plain_text(await self._http.post(**wire.subtitles_request(segments, options)))

    async def models(self) -> list[Json]:
        return await self._list("models", "data")

    async def voices(self, model: str | None = None) -> list[Json]:
        return await self._list("audio/voices", "voices", model=model or "")

    async def add_voice(
        self,
        name: str,
        sample: Recording,
        *,
        transcript: str | None = None,
        consent: str | None = None,
        model: str | None = None,
    ) -> Json:
        with (
            wire.voice_request(name, sample, transcript, consent, model) as request,
            replies.transport_errors(self._http.base_url),
        ):
            return replies.record(await self._http.post(**request))

    async def delete_voice(self, voice_id: str) -> None:
        with replies.transport_errors(self._http.base_url):
            replies.record(await self._http.delete(wire.voice_url(voice_id)))

    async def status(self) -> Json:
        return {"backends": await self._list("status", "backends")}

    async def _list(self, route: str, name: str, **query: str) -> list[Json]:
        with replies.transport_errors(self._http.base_url):
            return replies.field(await self._http.get(route, params=query), name)

    async def _stream(self, request: Json, kind: type[replies.EventReader[Item]]) -> AsyncGenerator[Item]:
        with replies.transport_errors(self._http.base_url):
            async with self._http.stream("POST", **request) as response:
                if not replies.is_event_stream(response):
                    await response.aread()
                    raise replies.refusal(response)
                reader = kind(response)
                async for line in response.aiter_lines():
                    if item := reader.read(line):
                        yield item
                reader.finish()
