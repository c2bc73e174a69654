"""Storing and deleting voices."""

from contextlib import aclosing
from typing import Any

from fastapi import APIRouter, Request

from sayso_gateway.backends import BackendError
from sayso_gateway.bodies import read_voice_form
from sayso_gateway.context import Context
from sayso_gateway.errors import ApiError, invalid, over_limit
from sayso_gateway.schemas import LONGEST_TRANSCRIPT, VoiceFields
from sayso_gateway.threads import off_loop
from sayso_gateway.voices.samples import LARGEST_BYTES, decode_sample, no_speech, open_sample, require_speech
from sayso_gateway.voices.store import ID, Voice, new_voice
from sayso_proto.v1 import speech_pb2 as pb

router = APIRouter(tags=["Models and voices"])

_S2VOICE_MAGIC = b"S2VOICE\0"
_LARGEST_VOICE_FILE = 1 << 20  # 40 s of codes take 35 kB


def _documentation() -> dict[str, Any]:
    schema = VoiceFields.openapi()
    meaning = "1 to 40 s of one person speaking, or an `.s2voice` file."
    sample = {"type": "string", "format": "binary", "description": meaning}
    schema["properties"]["audio_sample"] = sample
    schema["required"].append("audio_sample")
    return {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}}


def describe(voice: Voice) -> dict[str, Any]:
    return {
        "id": voice.id,
        "object": "audio.voice",
        "name": voice.name,
        "created_at": voice.created_at,
        "type": "audio_sample",
        "transcript": voice.transcript,
    }


@router.post("/v1/audio/voices", openapi_extra=_documentation())
async def create_voice(request: Request) -> dict[str, Any]:
    """Stores a sample of a voice, for any model that can clone."""
    context = Context.of(request)
    limit = min(context.settings.max_upload_bytes, LARGEST_BYTES)
    refusal = over_limit("audio_sample", f"The sample is over the limit of {limit} bytes.", status=413)
    given, content = await read_voice_form(request, limit, refusal)
    fields = VoiceFields.parse(given)
    if ID.fullmatch(fields.name):
        raise invalid("name", "A voice's name cannot have the form of an id.")
    if content is None:
        raise invalid(
            "audio_sample", "`audio_sample` is required, as a file (with curl: -F audio_sample=@PATH)."
        )
    if content.startswith(_S2VOICE_MAGIC):
        voice, content = await _import(request, fields, content)
    else:
        await decode_sample(content, "audio_sample")  # a sample that no model could use is refused now
        await require_speech(content)
        if not (transcript := fields.transcript or await _transcribe(request, content)):
            raise no_speech()
        voice = new_voice(fields.name, transcript=transcript, consent=fields.consent)
    await off_loop(lambda: context.voices.add(voice, content))
    return describe(voice)


@router.delete("/v1/audio/voices/{voice_id}")
async def delete_voice(request: Request, voice_id: str) -> dict[str, Any]:
    """Deletes a stored voice, with its sample and its encodings."""
    if not await off_loop(lambda: Context.of(request).voices.delete(voice_id)):
        message = f"There is no stored voice with the id {voice_id[:100]!r}."
        raise ApiError(404, message, code="voice_not_found", param="id")
    return {"id": voice_id, "object": "audio.voice.deleted", "deleted": True}


async def _import(request: Request, fields: VoiceFields, content: bytes) -> tuple[Voice, bytes]:
    """A file of codes, with no audio, as a voice of one model and its encoding."""
    context = Context.of(request)
    if fields.transcript:
        raise invalid("transcript", "An .s2voice file holds its own transcript.")
    if len(content) > _LARGEST_VOICE_FILE:
        raise over_limit("audio_sample", f"An .s2voice file has at most {_LARGEST_VOICE_FILE} bytes.")
    asked = pb.EncodeVoiceRequest(model=context.model(fields.model or "s2-pro"), voice_file=content)
    try:
        reply = await context.backends.encode_voice(asked, request.state.origin)
    except BackendError as error:
        if error.field == "voice_file":
            error.param = "audio_sample"
        raise
    voice = new_voice(
        fields.name, transcript=reply.transcript, consent=fields.consent, only_model=asked.model
    )
    return voice, reply.encoding


async def _transcribe(request: Request, content: bytes) -> str:
    context = Context.of(request)
    settings = pb.TranscribeSettings(model=context.model("whisper-1"))
    text = ""
    try:
        async with open_sample(content) as recording:
            messages = context.backends.transcribe(settings, recording.pcm, request.state.origin, live=False)
            async with aclosing(messages):
                async for message in messages:
                    text = "" if message.HasField("admitted") else text + message.segment.text
    except BackendError as error:
        problem = f"The sample could not be transcribed; give its `transcript` instead. {error}"
        raise ApiError(
            error.status, problem, code=error.code, param="transcript", retry=error.retry
        ) from None
    return text.strip()[:LONGEST_TRANSCRIPT]
