"""Cutting a recording of any length into windows, at pauses, with the silence between them left out."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sayso_backend.engine.dtypes import Array, Floats
from sayso_common.audio.silero import (
    FRAME,
    FRAME_SECONDS,
    LENIENT_LEAD_SECONDS,
    LENIENT_THRESHOLD,
    LONG_SILENCE_SECONDS,
    SAMPLE_RATE,
    SHORTEST_SPEECH,
    Booster,
    Detector,
)

BLOCK = 128 * FRAME  # detected at once; fixed, so that the sizes of the client's messages do not matter
_LIVE_BLOCK = 4 * FRAME  # the least that is detected at once, of audio that is still being spoken
_TRAILING_SECONDS = 0.9


@dataclass(frozen=True)
class Activity:
    enabled: bool = True
    threshold: float = LENIENT_THRESHOLD
    lead_seconds: float = LENIENT_LEAD_SECONDS
    pause_seconds: float = 0.2


@dataclass(frozen=True)
class Window:
    start: float  # seconds into the recording
    samples: Floats
    speech: Array  # whether each frame is speech

    @property
    def end(self) -> float:
        return self.start + len(self.samples) / SAMPLE_RATE

    def after(self, seconds: float) -> "Window":
        cut = round(seconds * SAMPLE_RATE)
        return Window(self.start + cut / SAMPLE_RATE, self.samples[cut:], self.speech[cut // FRAME :])

    def halves(self) -> tuple["Window", "Window"]:
        """Cut at the quietest moment of its middle third."""
        frames = len(self.samples) // FRAME
        loudness = np.abs(self.samples[: frames * FRAME]).reshape(frames, FRAME).mean(axis=1)
        cut = _quietest(loudness + self.speech[:frames], frames // 3, 2 * frames // 3)
        first = Window(self.start, self.samples[: cut * FRAME], self.speech[:cut])
        return first, self.after(cut * FRAME_SECONDS)

    @property
    def speech_seconds(self) -> float:
        return float(self.speech.sum()) * FRAME_SECONDS

    @property
    def speech_end(self) -> float:
        return self.end - int(self.speech[::-1].argmax()) * FRAME_SECONDS


def _frames(seconds: float) -> int:
    return round(seconds / FRAME_SECONDS)


def _runs(flags: Array) -> Array:
    """`(n, 2)`: the start and end of each run of True."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def _quietest(levels: Array, start: int, end: int) -> int:
    return start + int(np.convolve(levels[start:end], np.ones(5), "valid").argmin()) + 2


def loudness(samples: Floats) -> Floats:
    """Of each frame. Without detection it stands in for the scores, only to find where to cut."""
    return np.asarray(np.abs(np.pad(samples, (0, -len(samples) % FRAME))).reshape(-1, FRAME).mean(axis=1))


class Windower:
    """Holds little more than one window, however long the recording is."""

    def __init__(self, longest_seconds: float, activity: Activity, *, live: bool = False) -> None:
        self._activity = activity
        self._longest = int(longest_seconds / FRAME_SECONDS)
        self._lead = min(_frames(activity.lead_seconds), self._longest // 4)
        self._block = _LIVE_BLOCK if live else BLOCK
        self._booster = Booster(live=live)
        self._detector = Detector()
        self._samples = np.empty(0, np.float32)
        self._scores = np.empty(0, np.float32)  # of the frames of `_samples` detected so far
        self._dropped = 0  # frames before `_samples`

    @property
    def position(self) -> float:
        """Seconds that have been put into windows or passed over."""
        return self._dropped * FRAME_SECONDS

    @property
    def unfinished(self) -> Window:
        """The next window, as far as it has come."""
        return Window(self.position, self._samples[: len(self._scores) * FRAME], self._speech())

    def feed(self, samples: Floats) -> Iterator[Window]:
        self._samples = np.concatenate([self._samples, samples])
        while (waiting := len(self._samples) - len(self._scores) * FRAME) >= self._block:
            self._detect(min(BLOCK, waiting - waiting % FRAME))
            yield from self._cut(ended=False)

    def add(self, samples: Floats, scores: Floats) -> Iterator[Window]:
        """In place of `feed`, for whole blocks that have their scores. Only the last may be short."""
        self._samples = np.concatenate([self._samples, samples])
        for start in range(0, len(scores), BLOCK // FRAME):
            self._scores = np.concatenate([self._scores, scores[start : start + BLOCK // FRAME]])
            if len(samples) >= start * FRAME + BLOCK:
                yield from self._cut(ended=False)

    def finish(self) -> Iterator[Window]:
        if len(self._samples) > len(self._scores) * FRAME:
            self._detect(BLOCK)
        yield from self._cut(ended=True)

    def _detect(self, count: int) -> None:
        block = self._samples[len(self._scores) * FRAME :][:count]
        block = np.pad(block, (0, -len(block) % FRAME))
        scores = self._detector(self._booster(block)) if self._activity.enabled else loudness(block)
        self._scores = np.concatenate([self._scores, scores])

    def _speech(self) -> Array:
        if not self._activity.enabled:
            return np.ones(len(self._scores), bool)
        speech: Array = self._scores >= self._activity.threshold
        for start, end in _runs(speech):
            speech[start:end] = end - start >= SHORTEST_SPEECH
        return speech

    def _cut(self, *, ended: bool) -> Iterator[Window]:
        while len(self._scores):
            speech = self._speech()
            if not speech.any():
                self._drop(len(speech) if ended else max(0, len(speech) - self._lead - SHORTEST_SPEECH))
                return
            self._drop(lead_in := max(0, int(speech.argmax()) - self._lead))
            speech = speech[lead_in:]
            if (end := self._end(speech, ended)) is None:
                return
            window = Window(self.position, self._samples[: end * FRAME].copy(), speech[:end])
            self._drop(end)
            yield window

    def _end(self, speech: Array, ended: bool) -> int | None:
        """The frame at which the window ends, or None if that depends on audio still to come."""
        longest, trailing = self._longest, _frames(_TRAILING_SECONDS)
        pauses = [(start, end) for start, end in _runs(~speech) if 0 < start < longest]
        for start, end in pauses:
            long = end - start >= _frames(max(LONG_SILENCE_SECONDS, self._activity.pause_seconds))
            if long or (ended and end == len(speech)):
                return int(min(start + trailing, end, longest))
        if len(speech) <= longest:
            return len(speech) if ended else None

        # The window is full. A longer pause is more likely to end a sentence; a later one wastes less.
        shortest = _frames(self._activity.pause_seconds)
        pauses = [
            (start, min(end, longest))
            for start, end in pauses
            if start > longest // 2 and end - start >= shortest
        ]
        if pauses:
            start, end = max(pauses, key=lambda pause: min(pause[1] - pause[0], _frames(1)) * pause[0])
            return int(min(start + trailing, (start + end) // 2))
        return _quietest(self._scores, 2 * longest // 3, longest)

    def _drop(self, frames: int) -> None:
        self._samples = self._samples[frames * FRAME :]
        self._scores = self._scores[frames:]
        self._dropped += frames
