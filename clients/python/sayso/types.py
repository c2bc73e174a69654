"""What the client takes and returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import IO, Literal, TypedDict

Recording = str | PathLike[str] | bytes | IO[bytes]


class SaysoError(Exception):
    """A request failed. `status` is None if the fault was not an HTTP status, such as a broken stream."""

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        code: str | None = None,
        param: str | None = None,
        request_id: str | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.param = param
        self.request_id = request_id


class SpeechOptions(TypedDict, total=False):
    """Fields of the speech request. None leaves one to the server."""

    model: str | None
    voice: str | None
    response_format: Literal["mp3", "opus", "aac", "flac", "wav", "pcm"] | None
    speed: float | None
    seed: int | None
    language: str | None
    instructions: str | None
    sample_rate: int | None
    bitrate: int | str | None
    pronunciations: Mapping[str, str] | None
    allow_cut: bool | None


class TranscriptionOptions(TypedDict, total=False):
    """Fields of the transcription request, and three switches. None leaves one to the server."""

    model: str | None
    language: str | None
    languages: Sequence[str] | None
    prompt: str | None
    keywords: Sequence[str] | None
    temperature: float | None
    chunking_strategy: str | Mapping[str, str | float] | None
    max_window_seconds: float | None
    beam_size: int | None
    sequential: bool | None
    translate: bool
    word_times: bool
    segment_times: bool  # False lets a model that has no times of its own hear longer windows.


@dataclass(frozen=True)
class SpeechChunk:
    audio: bytes
    progress: float  # Share of the text spoken so far, from 0 to 1.


@dataclass(frozen=True)
class Word:
    word: str
    start: float
    end: float


@dataclass(frozen=True)
class Segment:
    """Times are in seconds. Joined as they are, the segments' texts give the transcript."""

    text: str
    start: float
    end: float
    words: tuple[Word, ...] = ()


@dataclass(frozen=True)
class Progress:
    seconds: float  # Of the recording, finished so far.
    duration: float | None  # As the file declares it, if it does.


@dataclass(frozen=True)
class Transcript:
    text: str
    language: str | None  # ISO 639 code; None if there was no speech.
    duration: float
    segments: tuple[Segment, ...]
    cut_windows: int = 0  # Stretches in which the model ran away, so that words may be missing or repeated.
