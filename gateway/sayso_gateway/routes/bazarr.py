"""The two routes of whisper-asr-webservice, which Bazarr's Whisper provider calls."""

from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, closing
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from fastapi import APIRouter, Request, Response

from sayso_common.audio.pcm import Converter, from_pcm, to_pcm
from sayso_common.audio.silero import SAMPLE_RATE
from sayso_gateway.audio.decode import Recording
from sayso_gateway.audio.encode import wav_header
from sayso_gateway.bodies import Upload, read_upload
from sayso_gateway.context import Context
from sayso_gateway.routes.transcription import transcribe_upload
from sayso_gateway.schemas import Advice, Fields, Name
from sayso_proto.v1 import speech_pb2 as pb

router = APIRouter(tags=["Bazarr"])

_FORMATS = {"txt": "text", "srt": "srt", "vtt": "vtt", "json": "verbose_json"}
_EXCERPT_BYTES = 30 * 2 * SAMPLE_RATE
# A film may open with minutes of music, or with a few words in another language.
_EXCERPTS_WITH_SPEECH = 3


class _Query(Fields):
    model: Name = "whisper-1"
    encode: bool = True  # False means that the file is bare 16-bit mono samples at 16 kHz.
    task: Literal["transcribe", "translate"] = "transcribe"
    language: Name = ""
    initial_prompt: Advice = ""
    output: Literal["txt", "srt", "vtt", "json"] = "txt"
    word_timestamps: bool = False


@asynccontextmanager
async def _upload(request: Request, query: _Query) -> AsyncIterator[Upload]:
    async with read_upload(request, Context.of(request).settings.max_upload_bytes, "audio_file") as upload:
        if not query.encode:  # A header takes the place of the first 1.4 ms, which spares a copy of the file.
            upload.file.seek(0)
            upload.file.write(wav_header(SAMPLE_RATE))
        yield upload


@router.post("/asr")
async def asr(request: Request) -> Response:
    """Transcribes or translates the part `audio_file`."""
    query = _Query.parse(request.query_params)
    fields = {
        "model": query.model,
        "language": query.language,
        "prompt": query.initial_prompt,
        "response_format": _FORMATS[query.output],
        "timestamp_granularities": ["word"] * (query.word_timestamps and query.output == "json"),
    }
    async with _upload(request, query) as upload:
        return await transcribe_upload(
            request, replace(upload, fields=fields), translate=query.task == "translate"
        )


@router.post("/detect-language")
async def detect_language(request: Request) -> dict[str, Any]:
    """The language that is spoken most at the start of the part `audio_file`. Empty if nobody speaks."""
    context, query = Context.of(request), _Query.parse(request.query_params)
    settings = pb.TranscribeSettings(model=context.model(query.model))
    heard: list[pb.TranscriptionDone] = []
    async with _upload(request, query) as upload:
        limit = context.settings.max_audio_seconds
        with closing(
            Recording(upload.file, limit, name=upload.name, content_type=upload.content_type)
        ) as recording:
            await recording.open()
            async with aclosing(_excerpts(recording)) as excerpts:
                while len(heard) < _EXCERPTS_WITH_SPEECH and (pcm := await anext(excerpts, None)):
                    replies = context.backends.transcribe(
                        settings, partial(_audio, pcm), request.state.origin, live=False
                    )
                    *others, last = [reply async for reply in replies]
                    if last.done.language and any(reply.segment.text for reply in others):
                        heard.append(last.done)
    votes: Counter[tuple[str, str]] = Counter()
    for done in heard:
        votes[done.language, done.language_name] += done.output_tokens
    if not votes:
        return {}
    [((code, name), count)] = votes.most_common(1)
    return {
        "detected_language": name,
        "language_code": code,
        "confidence": round(count / max(1, votes.total()), 3),
    }


async def _excerpts(recording: Recording) -> AsyncGenerator[bytes]:
    held = b""
    async with aclosing(recording.pcm(SAMPLE_RATE)) as pieces:
        async for piece in pieces:
            if len(held := held + piece) >= _EXCERPT_BYTES:
                yield held
                held = b""
    yield held


async def _audio(pcm: bytes, rate: int) -> AsyncGenerator[bytes]:
    yield to_pcm(Converter(SAMPLE_RATE, rate).convert(from_pcm(pcm)))
