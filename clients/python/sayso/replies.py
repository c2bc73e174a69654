"""What the two clients make of a reply: its events, its JSON or its error."""

import base64
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Generic, TypeVar

import httpx

from sayso.types import (
    Progress,
    Reading,
    ReadSentence,
    SaysoError,
    Segment,
    SpeechChunk,
    SpokenWord,
    Stretch,
    Transcript,
    Turn,
    Word,
)
from sayso.wire import Json

Item = TypeVar("Item")
Record = TypeVar("Record", ReadSentence, Segment, SpokenWord, Stretch, Turn, Word)
TranscriptEvent = Segment | Progress | Transcript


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


def plain_text(response: httpx.Response) -> str:
    if response.is_success and response.headers.get("content-type", "").startswith("text/plain"):
        return response.text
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
        main: Json = next(iter(done["languages"]), {})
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
