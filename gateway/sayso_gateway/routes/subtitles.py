"""A transcript that a client holds, and may have edited, as text or subtitles."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from pydantic import BeforeValidator, Field

from sayso_gateway import documents
from sayso_gateway.bodies import read_json
from sayso_gateway.cues import Limits, Passage, TimedWord
from sayso_gateway.errors import over_limit
from sayso_gateway.schemas import CueFields, Fields, Name, whole_characters
from sayso_gateway.threads import off_loop

router = APIRouter()

_LARGEST_BYTES = 12 << 20  # twelve hours, with word times
_MOST_CHARACTERS = 1_000_000

Seconds = Annotated[float, Field(ge=0, le=1e7)]
Text = Annotated[str, BeforeValidator(whole_characters)]


class WordFields(Fields):
    word: Text
    start: Seconds
    end: Seconds


class SegmentFields(Fields):
    text: Text
    start: Seconds
    end: Seconds
    speaker: Name | None = None
    channel: int | None = None
    language: Name | None = None
    words: list[WordFields] = Field([], fail_fast=True)

    def passage(self) -> Passage:
        words = [TimedWord(word.word, word.start, word.end) for word in self.words]
        voice = documents.voice_label(self.speaker, self.channel)
        return Passage(self.start, self.end, self.text, words, voice, self.language or "")


class SubtitleFields(CueFields):
    segments: list[SegmentFields] = Field(
        description="In order, each with any leading space.", fail_fast=True
    )
    response_format: Literal["text", "srt", "vtt"] = "srt"


def render(passages: list[Passage], kind: str, fields: CueFields, duration: float = float("inf")) -> str:
    if kind == "text":
        return documents.text(passages)
    limits = Limits(fields.max_line_chars, fields.max_lines) if fields.cues == "broadcast" else None
    return documents.subtitled(passages, "srt" if kind == "srt" else "vtt", limits, duration)


def plain_reply(text: str) -> Response:
    return PlainTextResponse(text, headers={"x-content-type-options": "nosniff"})


def _documentation() -> dict[str, Any]:
    return {
        "requestBody": {
            "required": True,
            "content": {"application/json": {"schema": SubtitleFields.openapi()}},
        },
        "responses": {"200": {"description": "The file.", "content": {"text/plain": {}}}},
    }


@router.post("/v1/audio/subtitles", openapi_extra=_documentation())
async def create_subtitles(request: Request) -> Response:
    """Lays out segments as text, SRT or VTT. No model runs."""
    too_long = over_limit("segments", "The transcript is over 12 MiB or a million characters.", status=413)
    given = await read_json(request, _LARGEST_BYTES, too_long)
    fields = await off_loop(lambda: SubtitleFields.parse(given))
    if sum(len(segment.text) for segment in fields.segments) > _MOST_CHARACTERS:
        raise too_long
    passages = [segment.passage() for segment in fields.segments]
    return plain_reply(await off_loop(lambda: render(passages, fields.response_format, fields)))
