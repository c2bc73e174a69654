"""Audio chunks to a transcript, which is sent as it grows and then whole."""

import asyncio
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO

import numpy as np
from pydantic import Field
from wyoming.asr import Transcribe, Transcript, TranscriptChunk, TranscriptStart, TranscriptStop
from wyoming.audio import AudioChunk, AudioStop
from wyoming.event import Event

from sayso_common.audio.pcm import Converter, from_pcm, to_pcm
from sayso_gateway.backends import Origin
from sayso_gateway.context import Context
from sayso_gateway.errors import invalid, over_limit
from sayso_gateway.schemas import Fields, Name
from sayso_gateway.wyoming.info import RECOGNISER
from sayso_gateway.wyoming.peer import Peer, answer_while_receiving
from sayso_proto.v1 import speech_pb2 as pb

# Home Assistant waits for the final text alone, so readings on the way must leave the processor free.
_INTERVAL_MS = 1500
_MOST_KEYWORDS = 1000


class _Request(Fields):
    name: Name = RECOGNISER
    language: Name = ""
    transcript_names: list[Name] = Field(default_factory=list)
    transcript_terms: list[Name] = Field(default_factory=list)


class _Format(Fields):
    rate: int = Field(ge=8000, le=192_000)
    width: int = Field(ge=2, le=4)
    channels: int = Field(ge=1, le=8)


class _Inflow:
    """Audio that is still arriving. A file keeps it, in case the call must move to another backend."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._is_open = True
        self._changed = asyncio.Event()
        self.size = 0

    def add(self, data: bytes) -> None:
        self._file.seek(self.size)
        self.size += self._file.write(data)
        self._changed.set()

    def close(self) -> None:
        self._is_open = False
        self._changed.set()

    async def follow(self, unit: int) -> AsyncGenerator[bytes]:
        """From the start, in pieces that are multiples of `unit`."""
        position = 0
        while (units := (self.size - position) // unit) or self._is_open:
            if units:
                self._file.seek(position)
                piece = self._file.read(min(units, 1 << 14) * unit)
                position += len(piece)
                yield piece
            else:
                self._changed.clear()
                await self._changed.wait()


async def listen(first: Event, peer: Peer, context: Context, origin: Origin) -> None:
    """`first` is a `transcribe`, which a client may leave out, or else the start of the audio."""
    request = _Request.parse(first.data if Transcribe.is_type(first.type) else {})
    while not first.type.startswith("audio-"):
        first = await peer.receive()
    form = _Format.parse(first.data)
    language = re.split("[-_]", request.language)[0].lower()
    settings = pb.TranscribeSettings(
        model=context.model(request.name),
        languages=[language] if language not in ("", "auto") else [],
        keywords=[*request.transcript_names, *request.transcript_terms][:_MOST_KEYWORDS],
        live=pb.Live(interval_ms=_INTERVAL_MS),
    )

    async def receive(audio: _Inflow) -> None:
        event, limit = first, context.settings.max_upload_bytes
        while not AudioStop.is_type(event.type):
            if AudioChunk.is_type(event.type):
                if _Format.parse(event.data) != form:
                    raise invalid("rate", "The audio's rate, width and channels must not change.")
                audio.add(event.payload or b"")
            if audio.size > limit:
                raise over_limit(
                    "audio", f"The audio is over the limit of {limit} bytes (--max-upload-bytes)."
                )
            event = await peer.receive()
        audio.close()

    async def answer(audio: _Inflow) -> None:
        await peer.send(TranscriptStart(language=language or None))
        settled = final = ""
        replies = context.backends.transcribe(settings, partial(_mono, audio, form), origin, live=True)
        async with aclosing(replies):
            async for reply in replies:
                settled += reply.delta.text
                final += reply.segment.text
                if reply.delta.text or reply.delta.guess:  # Each chunk replaces the one before it.
                    await peer.send(TranscriptChunk((settled + reply.delta.guess).strip()))
        await peer.send(Transcript(final.strip(), language=reply.done.language or None))
        await peer.send(TranscriptStop())

    with SpooledTemporaryFile(1 << 20) as file:
        audio = _Inflow(file)
        await answer_while_receiving(answer(audio), receive(audio))


async def _mono(audio: _Inflow, form: _Format, rate: int) -> AsyncGenerator[bytes]:
    converter = Converter(form.rate, rate)
    async for data in audio.follow(form.width * form.channels):
        top_bits = np.frombuffer(data, np.uint8).reshape(-1, form.width)[:, -2:]
        yield to_pcm(converter.convert(from_pcm(top_bits.tobytes()).reshape(-1, form.channels).mean(1)))
    yield to_pcm(converter.flush())
