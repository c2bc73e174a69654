"""Text to speech, and how a text will be read."""

import base64
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from sayso_gateway import pronunciations
from sayso_gateway.audio.encode import Encoder, open_encoder
from sayso_gateway.backends import Origin
from sayso_gateway.bodies import FIELD_BYTES, read_json
from sayso_gateway.context import Context
from sayso_gateway.errors import ApiError, invalid, over_limit
from sayso_gateway.replies import EventStream, Stream, event
from sayso_gateway.schemas import SpeechFields
from sayso_gateway.voices.speaking import Pieces, timed_words
from sayso_proto.v1 import speech_pb2 as pb

router = APIRouter(tags=["Audio"])

Event = dict[str, Any]

# An escaped surrogate pair, the longest way to write one character in JSON.
_JSON_BYTES_PER_CHAR = 12
_MEDIA_TYPES = [
    *(f"audio/{kind}" for kind in ("mpeg", "opus", "aac", "flac", "wav", "pcm", "pcmu", "pcma")),
    "text/event-stream",
]
_BODY = {
    "requestBody": {"required": True, "content": {"application/json": {"schema": SpeechFields.openapi()}}}
}


@router.post(
    "/v1/audio/speech",
    response_class=Response,
    responses={
        200: {"description": "The audio, as it is made.", "content": {kind: {} for kind in _MEDIA_TYPES}}
    },
    openapi_extra=_BODY,
)
async def create_speech(request: Request) -> Response:
    """Speaks a text."""
    context, fields = Context.of(request), await _fields(request)
    if fields.word_times and fields.stream_format != "sse":
        raise invalid("word_times", '`word_times` travel in events, so set `stream_format` to "sse".')

    async def chunks(encoder: Encoder) -> AsyncGenerator[bytes]:
        async with aclosing(_encoded(fields, context, request.state.origin, encoder)) as parts:
            async for message, audio in parts:
                reply.headers.update(_fallback_header(message.fallback))
                yield audio

    async def events() -> AsyncGenerator[bytes]:
        async with aclosing(speech_events(fields, context, request.state.origin)) as made:
            async for each in made:
                reply.headers.update(_fallback_header(each.get("voice_fallback", "")))
                yield event(each)

    # The headers go out with the first chunk.
    reply: Stream
    if fields.stream_format == "sse":
        reply = EventStream(events())
    else:
        reply = Stream(chunks(encoder := _encoder(fields)), encoder.media_type)
    return reply


@router.post("/v1/audio/reading", openapi_extra=_BODY)
async def create_reading(request: Request) -> JSONResponse:
    """Tells how a speech request would be read, sentence by sentence. It makes no audio."""
    context, fields = Context.of(request), await _fields(request)
    reading = await context.speaker.read(_backend_request(fields, context), request.state.origin)
    sentences = [
        {"text": each.text, "phonemes": each.phonemes, "language": each.language, "voice": each.voice}
        for each in reading.sentences
    ]
    return JSONResponse({"sentences": sentences}, headers=_fallback_header(reading.fallback))


async def speech_events(
    fields: SpeechFields, context: Context, origin: Origin, pieces: Pieces | None = None
) -> AsyncGenerator[Event]:
    """The speech of `fields.input`, followed by `pieces` if there are any."""
    notes: Event = {}  # wait for a delta, since an encoder may hold back the audio that they came with
    async with aclosing(_encoded(fields, context, origin, _encoder(fields), pieces)) as parts:
        async for message, audio in parts:
            if message.words:
                notes.setdefault("words", []).extend(timed_words(message.words))
            if message.fallback:
                notes["voice_fallback"] = message.fallback
            if audio or (notes and not message.HasField("audio")):
                text, progress = base64.b64encode(audio).decode(), round(message.progress, 4)
                yield {"type": "speech.audio.delta", "audio": text, "progress": progress, **notes}
                notes = {}
            if message.HasField("flushed"):
                yield {"type": "speech.audio.flushed"}
    read, made = message.done.input_tokens, message.done.output_tokens
    usage = {"input_tokens": read, "output_tokens": made, "total_tokens": read + made}
    cut = {"cut_segments": message.done.cut_segments} if message.done.cut_segments else {}
    yield {"type": "speech.audio.done", "usage": usage, **cut}


async def _fields(request: Request) -> SpeechFields:
    limit = Context.of(request).settings.max_text_chars
    too_long = f"`input` is over the limit of {limit} characters (--max-text-chars)."
    refusal = over_limit("input", too_long, status=413)
    fields = SpeechFields.parse(await read_json(request, limit * _JSON_BYTES_PER_CHAR + FIELD_BYTES, refusal))
    if len(fields.input) > limit:
        raise over_limit("input", too_long)
    if not fields.input.strip():
        raise invalid("input", "`input` has nothing to speak.")
    return fields


def _backend_request(fields: SpeechFields, context: Context) -> pb.SynthesizeRequest:
    return pb.SynthesizeRequest(
        model=context.model(fields.model),
        text=fields.input,
        voice=fields.voice if isinstance(fields.voice, str) else fields.voice.id,
        speed=fields.speed,
        seed=None if fields.seed is None else fields.seed % 2**64,
        language=fields.language,
        instructions=fields.instructions,
        pronunciations=pronunciations.merge(context.pronunciations, fields.pronunciations),
        sample_rate=fields.sample_rate,
        word_times=fields.word_times,
        literal=fields.literal,
        loudness=fields.loudness,
        true_peak=fields.true_peak,
    )


def _encoder(fields: SpeechFields) -> Encoder:
    return open_encoder(fields.response_format, fields.sample_rate, fields.bitrate)


async def _encoded(
    fields: SpeechFields, context: Context, origin: Origin, encoder: Encoder, pieces: Pieces | None = None
) -> AsyncGenerator[tuple[pb.SynthesizeResponse, bytes]]:
    """Each of the backend's messages, with the audio that the encoder gives for it."""
    messages = await context.speaker.speak(_backend_request(fields, context), origin, pieces)
    async with aclosing(messages):
        async for message in messages:
            if message.HasField("done"):
                message.progress = 1
                yield message, await encoder.finish()
                _check_whole(message.done, fields.allow_cut)
            else:
                yield message, message.audio.pcm and await encoder.encode(message.audio.pcm)


def _check_whole(done: pb.SynthesisDone, allow_cut: bool) -> None:
    """Called after the audio has gone out: a reply that ended normally would pass for the whole text."""
    if done.cut_segments and not allow_cut:
        message = (
            f"The model ran away in {done.cut_segments} part(s) of the text and was cut off, so words may be "
            "missing or repeated. Try another `seed`, or accept such audio with `allow_cut`."
        )
        raise ApiError(500, message, code="generation_cut", retry=True)


def _fallback_header(fallback: str) -> dict[str, str]:
    return {"x-voice-fallback": re.sub(r"[^ -~]", "?", fallback)} if fallback else {}
