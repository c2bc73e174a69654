"""Requests and replies, apart from how they travel: what the two clients share."""

import base64
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, Generic, TypeVar
from urllib.parse import quote

import httpx

from sayso.types import (
    Progress,
    Reading,
    ReadSentence,
    Recording,
    SaysoError,
    Segment,
    SpeechChunk,
    SpeechOptions,
    SpokenWord,
    Stretch,
    Transcript,
    TranscriptionOptions,
    Turn,
    Word,
)

Json = dict[str, Any]
Item = TypeVar("Item")
Record = TypeVar("Record", ReadSentence, Segment, SpokenWord, Stretch, Turn, Word)
TranscriptEvent = Segment | Progress | Transcript

DEFAULT_URL = "http://127.0.0.1:8000"


def connection(url: str | None, api_key: str | None, timeout: float | None) -> Json:
    """Arguments for an httpx client."""
    url = (url or os.environ.get("SAYSO_URL") or DEFAULT_URL).strip().rstrip("/").removesuffix("/v1")
    # A gateway reads the same variable, where it may list several keys.
    key = (api_key or os.environ.get("SAYSO_API_KEY", "").partition(",")[0]).strip()
    try:
        base_url = httpx.URL(f"{url}/v1/" if "://" in url else f"http://{url}/v1/")
    except httpx.InvalidURL as error:
        raise SaysoError(f"{url!r} is not a URL: {error}") from None
    return {
        "base_url": base_url,
        "headers": {"authorization": f"Bearer {key}".encode()} if key else {},
        "timeout": httpx.Timeout(timeout, connect=10),
        # A proxy from the environment would not reach this machine's loopback.
        "trust_env": base_url.host not in ("127.0.0.1", "::1", "localhost"),
    }


def speech_request(text: str, options: SpeechOptions) -> Json:
    fields = {**options, "input": text, "stream_format": "sse"}
    body = json.dumps(fields, default=dict)
    return {"url": "audio/speech", "content": body, "headers": {"content-type": "application/json"}}


def reading_request(text: str, options: SpeechOptions) -> Json:
    return speech_request(text, options) | {"url": "audio/reading"}


@contextmanager
def transcription_request(recording: Recording, options: TranscriptionOptions) -> Iterator[Json]:
    given: Json = {name: value for name, value in options.items() if value is not None}
    route = "audio/translations" if given.pop("translate", False) else "audio/transcriptions"
    fields: Json = {"stream": "true", **_take_detail(given)}
    with ExitStack() as files:
        if known := given.pop("known_speakers", None):
            given["known_speaker_names"] = known.keys()
            given["known_speaker_references"] = [_data_url(sample, files) for sample in known.values()]
        for name, value in given.items():
            if isinstance(value, str | int | float):
                fields[name] = value
            elif name == "chunking_strategy":
                fields[name] = json.dumps(dict(value))
            else:
                fields[f"{name}[]"] = list(value)
        file = _upload_name(recording), _uploadable(recording, files)
        yield {"url": route, "data": fields, "files": {"file": file}}


def _take_detail(given: Json) -> Json:
    """Removes the switches that choose how much the reply tells, and returns the fields that they mean."""
    turns_only, segment_times = given.pop("turns_only", False), given.pop("segment_times", True)
    word_times, finest_times = given.pop("word_times", False), given.pop("finest_times", False)
    if turns_only:
        return {"response_format": "rttm"}
    if word_times or finest_times:
        granularity = "word" if word_times else "finest"
        return {"response_format": "verbose_json", "timestamp_granularities[]": granularity}
    is_labelled = given.get("diarize") or given.get("channels") == "separate"
    return {"response_format": "verbose_json" if segment_times or is_labelled else "json"}


def _upload_name(recording: Recording) -> str:
    """Only the suffix is sent, by which a file with no header is known."""
    name = recording if isinstance(recording, str | os.PathLike) else getattr(recording, "name", "")
    suffix = Path(name).suffix if isinstance(name, str | os.PathLike) else ""
    return "upload" + suffix * suffix.isascii()


def _data_url(recording: Recording, files: ExitStack) -> str:
    source = _uploadable(recording, files)
    if not isinstance(source, bytes):
        source.seek(0)
        source = source.read()
    return "data:application/octet-stream;base64," + base64.b64encode(source).decode()


@contextmanager
def voice_request(
    name: str, sample: Recording, transcript: str | None, consent: str | None, model: str | None
) -> Iterator[Json]:
    fields = {"name": name, "transcript": transcript or "", "consent": consent or ""}
    fields |= {"model": model} if model else {}
    with ExitStack() as files:
        parts = {"audio_sample": ("upload", _uploadable(sample, files))}
        yield {"url": "audio/voices", "data": fields, "files": parts}


def voice_url(voice_id: str) -> str:
    return "audio/voices/" + quote(voice_id, safe="").replace(".", "%2E")


def _uploadable(recording: Recording, files: ExitStack) -> bytes | IO[bytes]:
    if isinstance(recording, bytes):
        return recording
    if isinstance(recording, str | os.PathLike):
        recording = files.enter_context(Path(recording).open("rb"))  # noqa: SIM115
    if recording.seekable():
        return recording
    copy = files.enter_context(TemporaryFile())  # noqa: SIM115 - httpx would give a pipe's length as 0.
    shutil.copyfileobj(recording, copy)
    copy.flush()
    return copy


@contextmanager
def transport_errors(url: httpx.URL) -> Iterator[None]:
    try:
        yield
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.UnsupportedProtocol) as error:
        message = f"Cannot reach {url} ({error}). Is `sayso serve` running there?"
        raise SaysoError(message, code="connection_failed") from error
    except httpx.HTTPError as error:
        raise SaysoError(
            f"The reply broke off: {str(error) or type(error).__name__}", code="incomplete"
        ) from error


def _failure(error: Json, response: httpx.Response) -> SaysoError:
    return SaysoError(
        error["message"],
        status=None if response.is_success else response.status_code,
        code=error.get("code"),
        param=error.get("param"),
        request_id=response.headers.get("x-request-id"),
    )


def refusal(response: httpx.Response) -> SaysoError:
    """The error for a reply, already read, that is not what was asked for."""
    try:
        return _failure(response.json()["error"], response)
    except (ValueError, KeyError, TypeError):
        message = (
            f"{response.url} gave an unexpected reply (HTTP {response.status_code}). Is it a Sayso gateway?"
        )
        return _failure({"message": message}, response)


def field(response: httpx.Response, name: str) -> list[Json]:
    """The list under `name` in a JSON reply."""
    try:
        return list(response.json()[name])
    except (ValueError, KeyError, TypeError):
        raise refusal(response) from None


def record(response: httpx.Response) -> Json:
    """A JSON reply that describes one thing."""
    with suppress(ValueError, TypeError):
        if response.is_success and "id" in (fields := response.json()):
            return dict(fields)
    raise refusal(response)


def is_event_stream(response: httpx.Response) -> bool:
    return response.is_success and response.headers.get("content-type", "").startswith("text/event-stream")


class EventReader(Generic[Item]):
    """Turns the lines of one event stream into items, and knows whether it came to its end."""

    def __init__(self, response: httpx.Response) -> None:
        self._response = response
        self._done = False

    def read(self, line: str) -> Item | None:
        if line.startswith(": progress "):
            return self._item("progress", json.loads(line.removeprefix(": progress ")))
        if not line.startswith("data: {"):
            return None
        try:
            event = json.loads(line.removeprefix("data: "))
        except ValueError:
            raise self._incomplete() from None
        return self.take(event)

    def take(self, event: Json) -> Item | None:
        if event.get("error"):
            raise _failure(event["error"], self._response)
        self._done |= event["type"].endswith(".done")
        return self._item(event["type"], event)

    def finish(self) -> None:
        if not self._done:
            raise self._incomplete()

    def _incomplete(self) -> SaysoError:
        return _failure(
            {"message": "The reply ended before it was complete.", "code": "incomplete"}, self._response
        )

    def _item(self, kind: str, event: Json) -> Item | None:
        raise NotImplementedError


class SpeechReader(EventReader[SpeechChunk]):
    def _item(self, kind: str, event: Json) -> SpeechChunk | None:
        if kind != "speech.audio.delta":
            return None
        audio, words = base64.b64decode(event["audio"]), _all(SpokenWord, event.get("words", ()))
        fallback = event.get("voice_fallback") or self._response.headers.get("x-voice-fallback")
        return SpeechChunk(audio, event["progress"], words, fallback)


class TranscriptReader(EventReader[TranscriptEvent]):
    def __init__(self, response: httpx.Response) -> None:
        super().__init__(response)
        self._segments: list[Segment] = []

    def _item(self, kind: str, event: Json) -> TranscriptEvent | None:
        match kind:
            case "progress":
                return Progress(event["seconds"], event["duration"])
            case "transcript.text.delta":
                words = _all(Word, event.get("words", ()))
                self._segments += _all(Segment, [{**event, "text": event["delta"], "words": words}])
                return self._segments[-1]
            case "transcript.text.done":
                return self._transcript(event)
        return None

    def _transcript(self, done: Json) -> Transcript:
        main = next(iter(done["languages"]), {})
        return Transcript(
            done["text"],
            main.get("code"),
            done["duration"],
            tuple(self._segments),
            done.get("cut_windows", 0),
            turns=_all(Turn, done.get("turns", ())),
            untranscribed=_all(Stretch, done.get("untranscribed", ())),
            languages=tuple(language["code"] for language in done["languages"]),
            language_probability=main.get("probability"),
        )


def reading(response: httpx.Response) -> Reading:
    return Reading(_all(ReadSentence, field(response, "sentences")), response.headers.get("x-voice-fallback"))


def _all(kind: type[Record], entries: Iterable[Json]) -> tuple[Record, ...]:
    """Fields that a newer server adds are left out."""
    names = kind.__dataclass_fields__.keys()
    return tuple(kind(**{name: entry[name] for name in names & entry.keys()}) for entry in entries)
