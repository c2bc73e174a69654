"""Text, whole or in chunks, to `audio-start`, `audio-chunk`s and `audio-stop`."""

import codecs
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial

from pydantic import BaseModel, Field, field_validator
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.event import Event
from wyoming.tts import SynthesizeChunk, SynthesizeStop, SynthesizeStopped

from sayso_gateway.backends import Origin
from sayso_gateway.context import Context
from sayso_gateway.errors import ApiError, over_limit
from sayso_gateway.schemas import Fields, Name, whole_characters
from sayso_gateway.wyoming.info import SPEAKER
from sayso_gateway.wyoming.peer import Inflow, Peer, answer_while_receiving
from sayso_proto.v1 import speech_pb2 as pb

_CHUNK_BYTES = 4096  # Small players have small buffers.


class _Voice(BaseModel):
    name: Name | None = None  # `model/voice`, or a voice of the default model
    language: Name | None = None


class _Text(Fields):
    text: str = ""
    voice: _Voice = Field(default_factory=_Voice)
    text_format: Name = ""

    _whole_characters = field_validator("text", mode="before")(whole_characters)


async def speak(event: Event, peer: Peer, context: Context, origin: Origin) -> None:
    await _send_speech(_request(event, context), peer, context, origin)


async def speak_chunks(start: Event, peer: Peer, context: Context, origin: Origin) -> None:
    async def receive(text: Inflow) -> None:
        characters = 0
        # For older servers, clients also send the whole text in a `synthesize`, which must not be spoken.
        while not SynthesizeStop.is_type((event := await peer.receive()).type):
            if SynthesizeChunk.is_type(event.type):
                chunk = _Text.parse(event.data).text
                _check_length(characters := characters + len(chunk), context)
                text.add(chunk.encode())

    await answer_while_receiving(
        partial(_send_speech, _request(start, context), peer, context, origin), receive
    )
    await peer.send(SynthesizeStopped())


def _request(event: Event, context: Context) -> pb.SynthesizeRequest:
    fields = _Text.parse(event.data)
    _check_length(len(fields.text), context)
    model, _, voice = (fields.voice.name or "").rpartition("/")
    return pb.SynthesizeRequest(
        model=context.model(model or SPEAKER),
        text=fields.text,
        voice=voice,
        language=(fields.voice.language or "").replace("_", "-"),
        literal=fields.text_format == "text",
        pronunciations=context.pronunciations,
    )


def _check_length(characters: int, context: Context) -> None:
    if characters > (limit := context.settings.max_text_chars):
        raise over_limit("text", f"The text is over the limit of {limit} characters (--max-text-chars).")


async def _pieces(text: Inflow) -> AsyncGenerator[pb.SynthesizeStreamRequest]:
    decoder = codecs.getincrementaldecoder("utf-8")()
    async for data in text.follow():
        yield pb.SynthesizeStreamRequest(text=decoder.decode(data))


async def _send_speech(
    request: pb.SynthesizeRequest, peer: Peer, context: Context, origin: Origin, text: Inflow | None = None
) -> None:
    rate = 0
    async with aclosing(
        await context.speaker.speak(request, origin, text and partial(_pieces, text))
    ) as replies:
        async for reply in replies:
            if (pcm := reply.audio.pcm) and not rate:
                await peer.send(AudioStart(rate := reply.audio.sample_rate, 2, 1))
            for start in range(0, len(pcm), _CHUNK_BYTES):
                await peer.send(AudioChunk(rate, 2, 1, pcm[start : start + _CHUNK_BYTES]))
    if reply.done.cut_segments:
        message = "The model ran away and was cut off, so words may be missing or repeated."
        raise ApiError(500, message, code="generation_cut")
    await peer.send(AudioStop())
