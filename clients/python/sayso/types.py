"""What the client takes and returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from os import PathLike
from typing import IO, Final, Literal, TypedDict

Recording = str | PathLike[str] | bytes | IO[bytes]


class Control(Enum):
    FLUSH = "Speak all that has come, whether or not its sentence is finished."


FLUSH: Final = Control.FLUSH
Piece = str | Control | None  # Of a text that is still being written. None stands for no text.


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
    response_format: Literal["mp3", "opus", "aac", "flac", "wav", "pcm", "mulaw", "alaw"] | None
    speed: float | None
    seed: int | None
    language: str | None
    instructions: str | None
    sample_rate: int | None
    bitrate: int | str | None
    pronunciations: Mapping[str, str] | None
    allow_cut: bool | None
    word_times: bool | None
    literal: bool | None
    loudness: float | None
    true_peak: float | None


class TranscriptionOptions(TypedDict, total=False):
    """Fields of the transcription request, and some switches. None leaves one to the server."""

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
    diarize: bool | None
    diarization_model: str | None
    speakers: int | None
    min_speakers: int | None
    max_speakers: int | None
    known_speakers: Mapping[str, Recording] | None  # Names, each with 2 to 10 s of that person's speech.
    channels: Literal["mixed", "separate"] | None
    channel: int | None
    audio_track: int | None
    turns_only: bool  # Find who spoke when, and no words.
    translate: bool
    word_times: bool
    finest_times: bool  # Word times, if the model has them.
    segment_times: bool  # False lets a model that has no times of its own hear longer windows.


class SubtitleOptions(TypedDict, total=False):
    """How a transcript is laid out. None leaves a field to the server."""

    response_format: Literal["srt", "vtt", "text"] | None
    cues: Literal["broadcast", "segments"] | None
    max_line_chars: int | None
    max_lines: int | None


@dataclass(frozen=True)
class SpokenWord:
    """`text[offset : offset + length]` is heard from `start` to `end`, in seconds."""

    word: str
    start: float
    end: float
    offset: int
    length: int


@dataclass(frozen=True)
class SpeechChunk:
    audio: bytes
    progress: float  # Share of the text spoken so far, from 0 to 1.
    words: tuple[SpokenWord, ...] = ()  # With `word_times`: the next words, no later than their audio.
    voice_fallback: str | None = None  # Why another voice speaks than the one that fits the language.


@dataclass(frozen=True)
class ReadSentence:
    text: str  # With numbers, dates and abbreviations written out.
    phonemes: str
    language: str
    voice: str


@dataclass(frozen=True)
class Reading:
    sentences: tuple[ReadSentence, ...]
    voice_fallback: str | None = None


@dataclass(frozen=True)
class Word:
    word: str
    start: float
    end: float
    speaker: str | None = None


@dataclass(frozen=True)
class Segment:
    """Times are in seconds. Joined as they are, the segments' texts give the transcript."""

    text: str
    start: float
    end: float
    words: tuple[Word, ...] = ()
    speaker: str | None = None
    channel: int | None = None
    language: str | None = None  # Where several are allowed.


@dataclass(frozen=True)
class Turn:
    """A stretch in which one person speaks. Different people's turns may overlap."""

    start: float
    end: float
    speaker: str
    channel: int | None = None


@dataclass(frozen=True)
class Stretch:
    start: float
    end: float
    channel: int | None = None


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
    turns: tuple[Turn, ...] = ()
    untranscribed: tuple[Stretch, ...] = ()  # Where speech was heard, and the model gave no words.
    languages: tuple[str, ...] = ()  # All that were spoken, the most spoken first.
    language_probability: float | None = None  # How sure the detection of `language` is.
