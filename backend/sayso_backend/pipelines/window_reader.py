"""Getting all of one window's words out of a model that may run away, stop early or skip a sentence."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from sayso_backend.capabilities import DraftCounts, Recognizer, Task, Transcript
from sayso_backend.engine.leases import Hold
from sayso_backend.pipelines import coverage
from sayso_backend.pipelines.windows import Window
from sayso_common.audio.silero import FRAME_SECONDS

# If a model stops with more speech than this left in its window, the rest is given to it again.
_LEFT_OVER_SECONDS = 0.4
# With a prompt and this much left, it may have skipped the start, and given later words the start's times.
_SUSPECT_LEFT_OVER_SECONDS = 2.0
_SHORTEST_HALVED_SECONDS = 6.0  # a longer window whose decode was cut is tried again in halves
_MOST_ROUNDS = 4  # of cutting around skipped speech
_LONGEST_WORD_SECONDS = 2.0  # a gap among words that is no longer may be one of them, drawn out


@dataclass(frozen=True)
class Part:
    window: Window
    transcript: Transcript
    missed: tuple[tuple[float, float], ...] = ()  # seconds of the recording


class WindowReader:
    def __init__(self, model: Recognizer[Any], *, detects: bool, checks: bool) -> None:
        """Where voice detection `detects` speech, it can also have the text checked against it."""
        self._model, self._detects, self._checks = model, detects, detects and checks
        self.drafts = DraftCounts()

    async def read(
        self,
        hold: Hold,
        window: Window,
        heard: Any,
        task: Task,
        previous: Transcript | None = None,
        rounds: int = 0,
    ) -> list[Part]:
        """Its transcript, in several parts if some had to be read again. `heard` may be None."""
        parts: list[Part] = []
        left = [window]
        while left:
            if (part := left.pop(0)) is not window or heard is None:
                heard = await self._model.listen(hold, part.samples)
            prompted = bool(task.prompt or previous)
            asked = replace(
                task,
                speech_until=part.speech_end - part.start - _LEFT_OVER_SECONDS if self._detects else 0,
                wants_word_times=partial(coverage.needs_word_times, part, prompted) if self._checks else None,
            )
            transcript = await self._model.write(hold, heard, asked, previous)
            self.drafts += transcript.drafts
            if transcript.cut and part.end - part.start > _SHORTEST_HALVED_SECONDS:
                left[:0] = [half for half in part.halves() if half.speech_seconds]
                continue
            if transcript.segments:
                task = replace(task, languages=(transcript.language,))
            rest = part.after(transcript.covered)
            if self._checks and prompted and rest.speech_seconds > _SUSPECT_LEFT_OVER_SECONDS:
                parts += await self.read(hold, part, heard, replace(task, prompt=""), rounds=rounds)
                continue
            if rest.speech_seconds > _LEFT_OVER_SECONDS:
                left.insert(0, rest)
                part = part.before(transcript.covered)
            parts += await self._checked(hold, Part(part, transcript), task, prompted, rounds)
            previous = last_with_text(parts) or previous
        return parts

    async def _checked(self, hold: Hold, part: Part, task: Task, prompted: bool, rounds: int) -> list[Part]:
        window, transcript = part.window, part.transcript
        if not self._checks or transcript.cut:
            return [part]
        if coverage.is_noise(window, transcript):
            return [Part(window, replace(transcript, segments=[]))]
        gap = coverage.find_gap(window, transcript.segments)
        if not (gap or (prompted and coverage.is_crowded(window, transcript.segments))):
            return [part]
        pieces = window.cut_around(*gap) if gap else [window]
        if rounds < _MOST_ROUNDS and (prompted or len(pieces) > 1):
            plain, again = replace(task, prompt="", draft=()), []
            for piece in pieces:
                again += await self.read(hold, piece, None, plain, rounds=rounds + 1)
            if prompted or _letters(again) >= _letters([part]):
                again[0] = replace(again[0], transcript=_with_language_of(transcript, again[0].transcript))
                return again
            return [replace(part, missed=tuple(stretch for each in again for stretch in each.missed))]
        start, end = (window.start + frame * FRAME_SECONDS for frame in gap or (0, 0))
        is_lost = not transcript.segments or end - start > _LONGEST_WORD_SECONDS
        return [replace(part, missed=((start, min(end, window.end)),)) if is_lost else part]


def last_with_text(parts: list[Part]) -> Transcript | None:
    return next((part.transcript for part in reversed(parts) if part.transcript.segments), None)


def _letters(parts: list[Part]) -> int:
    return sum(coverage.letters(segment.text) for part in parts for segment in part.transcript.segments)


def _with_language_of(first: Transcript, second: Transcript) -> Transcript:
    """A second reading is told the language, so only the first knows how sure that is."""
    return replace(second, language_probability=first.language_probability) if first.segments else second
