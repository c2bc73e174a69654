"""Text, whole or in chunks, to `audio-start`, `audio-chunk`s and `audio-stop`."""

from contextlib import aclosing

from pydantic import BaseModel, Field, field_validator
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.event import Event
from wyoming.tts import Synthesize, SynthesizeChunk, SynthesizeStop, SynthesizeStopped

from sayso_gateway.backends import Origin
from sayso_gateway.context import Context
from sayso_gateway.errors import ApiError
from sayso_gateway.realtime.texts import ResponseText
from sayso_gateway.schemas import Fields, Name, whole_characters
from sayso_gateway.voices.speaking import Messages
from sayso_gateway.wyoming.info import SPEAKER
from sayso_gateway.wyoming.peer import Peer, answer_while_receiving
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
    text = ResponseText(context.settings.max_text_chars)
    fields = _Text.parse(event.data)
    text.add(fields.text, "text")
    request = _request(fields, context)
    if Synthesize.is_type(event.type):
        request.text = fields.text
        await _send_speech(await context.speaker.speak(request, origin), peer)
        return
    replies = await context.speaker.speak(request, origin, text.pieces)
    await answer_while_receiving(_send_speech(replies, peer), _receive_chunks(peer, text))
    await peer.send(SynthesizeStopped())


async def _receive_chunks(peer: Peer, text: ResponseText) -> None:
    # For older servers, clients also send the whole text in a `synthesize`, which must not be spoken.
    while not SynthesizeStop.is_type((event := await peer.receive()).type):
        if SynthesizeChunk.is_type(event.type):
            text.add(_Text.parse(event.data).text, "text")
    text.close()


def _request(fields: _Text, context: Context) -> pb.SynthesizeRequest:
    model, _, voice = (fields.voice.name or "").rpartition("/")
    return pb.SynthesizeRequest(
        model=context.model(model or SPEAKER),
        voice=voice,
        language=(fields.voice.language or "").replace("_", "-"),
        literal=fields.text_format == "text",
        pronunciations=context.pronunciations,
    )


async def _send_speech(replies: Messages, peer: Peer) -> None:
    rate = 0
    async with aclosing(replies):
        async for reply in replies:
            if (pcm := reply.audio.pcm) and not rate:
                await peer.send(AudioStart(rate := reply.audio.sample_rate, 2, 1))
            for start in range(0, len(pcm), _CHUNK_BYTES):
                await peer.send(AudioChunk(rate, 2, 1, pcm[start : start + _CHUNK_BYTES]))
    if reply.done.cut_segments:
        message = "The model ran away and was cut off, so words may be missing or repeated."
        raise ApiError(500, message, code="generation_cut")
    await peer.send(AudioStop())
