"""Speech to text, in the language spoken or in English."""

from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack
from functools import partial
from pathlib import PurePath
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from sayso_gateway import documents, speakers
from sayso_gateway.audio.decode import Recording
from sayso_gateway.bodies import Upload, read_upload
from sayso_gateway.context import Context
from sayso_gateway.errors import invalid
from sayso_gateway.replies import EventStream, comment, event
from sayso_gateway.routes import subtitles
from sayso_gateway.schemas import Chunking, TranscriptionFields
from sayso_gateway.threads import off_loop
from sayso_gateway.transcripts import Transcript
from sayso_proto.v1 import speech_pb2 as pb

router = APIRouter(tags=["Audio"])
router.include_router(subtitles.router)

Messages = AsyncGenerator[pb.TranscribeResponse]

_MOST_STRETCHES = 100  # in a header


def _documentation() -> dict[str, Any]:
    schema = TranscriptionFields.openapi()
    named = {name + "[]" * (spec.get("type") == "array"): spec for name, spec in schema["properties"].items()}
    file = {"type": "string", "format": "binary", "description": "Audio or video, recognised by its content."}
    schema |= {"properties": {"file": file, **named}, "required": ["file"]}
    replies: dict[str, Any] = {"application/json": {}, "text/plain": {}, "text/event-stream": {}}
    return {
        "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}},
        "responses": {"200": {"description": "The transcript.", "content": replies}},
    }


@router.post("/v1/audio/transcriptions", openapi_extra=_documentation())
async def create_transcription(request: Request) -> Response:
    """Writes down what a recording says."""
    return await _transcribe(request, translate=False)


@router.post("/v1/audio/translations", openapi_extra=_documentation())
async def create_translation(request: Request) -> Response:
    """Writes what a recording says in English."""
    return await _transcribe(request, translate=True)


async def _transcribe(request: Request, *, translate: bool) -> Response:
    limit = Context.of(request).settings.max_upload_bytes
    async with AsyncExitStack() as resources:
        upload = await resources.enter_async_context(read_upload(request, limit))
        return await transcribe_upload(request, upload, translate=translate, resources=resources.pop_all())


async def transcribe_upload(
    request: Request, upload: Upload, *, translate: bool, resources: AsyncExitStack | None = None
) -> Response:
    """The reply to OpenAI's fields. `resources` are closed once the upload is no longer needed."""
    context = Context.of(request)
    async with resources or AsyncExitStack() as resources:
        fields = _parse(upload.fields)
        settings = _backend_settings(
            fields, context.model(fields.model), translate, await speakers.diarization(fields)
        )
        recording = Recording(
            upload.file,
            context.settings.max_audio_seconds,
            track=fields.audio_track,
            name=upload.name,
            content_type=upload.content_type,
        )
        resources.callback(recording.close)
        await recording.open()
        channels = speakers.channels(fields, recording.channels)
        if fields.channels == "separate":
            settings.channels = len(channels)

        audio = partial(recording.pcm, channels=channels)
        messages = context.backends.transcribe(settings, audio, request.state.origin, live=fields.stream)
        resources.push_async_callback(messages.aclose)
        words = bool({"word", "finest"} & {*fields.timestamp_granularities})
        transcript = Transcript(translate, words, bool(fields.include), settings.HasField("diarization"))
        if fields.stream:
            return EventStream(
                _events(messages, transcript, fields, recording.declared_seconds, resources.pop_all())
            )
        async for message in messages:
            if message.HasField("admitted"):
                transcript.segments, transcript.turns = [], []
            elif message.HasField("segment"):
                transcript.segments.append(message.segment)
            elif message.HasField("turn"):
                transcript.turns.append(message.turn)
    reply = await off_loop(lambda: _reply(transcript, message.done, fields, PurePath(upload.name).stem))
    reply.headers.update(_warnings(message.done))
    return reply


def _parse(given: dict[str, Any]) -> TranscriptionFields:
    """Also refuses the combinations that could only give something other than what was asked."""
    fields = TranscriptionFields.parse(given)
    if fields.language and fields.languages:
        raise invalid("languages", "Give `language` or `languages`, not both.")
    if "word" in fields.timestamp_granularities and fields.response_format != "verbose_json":
        raise invalid("timestamp_granularities", "Word times need `response_format=verbose_json`.")
    if fields.include and fields.response_format != "json" and not fields.stream:
        raise invalid("include", "`logprobs` needs `response_format=json`.")
    if fields.stream and fields.response_format in ("srt", "vtt"):
        raise invalid("stream", f"{fields.response_format} cannot be sent as events; leave `stream` out.")
    return fields


def _backend_settings(
    fields: TranscriptionFields, model: str, translate: bool, diarization: pb.Diarization | None
) -> pb.TranscribeSettings:
    lays_out_cues = fields.response_format in ("srt", "vtt") and fields.cues == "broadcast"
    return pb.TranscribeSettings(
        model=model,
        languages=[code for code in [fields.language, *fields.languages] if code not in ("", "auto")],
        prompt=fields.prompt,
        keywords=fields.keywords,
        temperature=fields.temperature,
        beam_size=fields.beam_size,
        sequential=fields.sequential,
        translate=translate,
        word_times="word" in fields.timestamp_granularities,
        segment_times=fields.response_format not in ("json", "text") or bool(fields.timestamp_granularities),
        finest_times=lays_out_cues or "finest" in fields.timestamp_granularities,
        max_window_seconds=fields.max_window_seconds,
        voice_activity=_voice_activity(fields.chunking_strategy) if fields.chunking_strategy else None,
        diarization=diarization,
    )


def _voice_activity(chunking: Chunking) -> pb.VoiceActivity:
    return pb.VoiceActivity(
        disabled=chunking.type == "none",
        threshold=chunking.threshold,
        prefix_padding_ms=chunking.prefix_padding_ms,
        silence_duration_ms=chunking.silence_duration_ms,
    )


def _reply(
    transcript: Transcript, done: pb.TranscriptionDone, fields: TranscriptionFields, name: str
) -> Response:
    match fields.response_format:
        case "json":
            return JSONResponse(transcript.json(done))
        case "verbose_json":
            return JSONResponse(transcript.verbose_json(done))
        case "diarized_json":
            return JSONResponse(transcript.diarized_json(done))
        case "rttm":
            return subtitles.plain_reply(documents.rttm(name, transcript.turns))
        case kind:
            return subtitles.plain_reply(subtitles.render(transcript.passages, kind, fields, done.seconds))


def _warnings(done: pb.TranscriptionDone) -> dict[str, str]:
    """As headers, since text and subtitles have no room for them."""
    stretches = (f"{each.start:.2f}-{each.end:.2f}" for each in done.untranscribed[:_MOST_STRETCHES])
    warnings = {"x-cut-windows": str(done.cut_windows or ""), "x-untranscribed": ",".join(stretches)}
    return {name: value for name, value in warnings.items() if value}


async def _events(
    messages: Messages,
    transcript: Transcript,
    fields: TranscriptionFields,
    duration: float | None,
    resources: AsyncExitStack,
) -> AsyncGenerator[bytes]:
    async with resources:
        async for message in messages:
            match message.WhichOneof("event"):
                case "admitted" | "progress":
                    yield comment(
                        "progress", {"seconds": round(message.progress.seconds, 3), "duration": duration}
                    )
                case "turn":
                    transcript.turns.append(message.turn)
                case "segment" if fields.response_format == "diarized_json":
                    yield b"".join(map(event, transcript.diarized_events(message.segment)))
                case "segment":
                    yield event(transcript.delta_event(message.segment))
                case "done":
                    yield event(transcript.done_event(message.done))
