"""Cutting a recording of any length into windows, at pauses, with the silence between them left out."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from sayso_backend.engine.dtypes import Array, Floats
from sayso_backend.engine.kernels.silero import Detector
from sayso_backend.pipelines.backlog import Backlog
from sayso_common.audio.silero import (
    FRAME,
    FRAME_SECONDS,
    LENIENT_LEAD_SECONDS,
    LENIENT_THRESHOLD,
    LONG_SILENCE_SECONDS,
    SAMPLE_RATE,
    SHORTEST_SPEECH,
    Booster,
)

BLOCK = 128 * FRAME  # detected at once; fixed, so that the sizes of the client's messages do not matter
_LIVE_BLOCK = 4 * FRAME  # the least that is detected at once, of audio that is still being spoken
_TRAILING_SECONDS = 0.9
_SURE = 0.95  # speech seldom scores less for long, and laughter or music seldom more
_BRIEFEST_PAUSE_SECONDS, _LEAST_PIECE_SECONDS = 0.1, 0.5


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
    sure: Array = field(default_factory=lambda: np.zeros(0, bool))  # and whether that is beyond doubt

    @property
    def end(self) -> float:
        return self.start + len(self.samples) / SAMPLE_RATE

    def after(self, seconds: float) -> "Window":
        cut = round(seconds * SAMPLE_RATE)
        frames = slice(cut // FRAME, None)
        return Window(
            self.start + cut / SAMPLE_RATE, self.samples[cut:], self.speech[frames], self.sure[frames]
        )

    def before(self, seconds: float) -> "Window":
        cut = round(seconds * SAMPLE_RATE)
        return Window(self.start, self.samples[:cut], self.speech[: cut // FRAME], self.sure[: cut // FRAME])

    def between(self, *cuts: int | None) -> list["Window"]:
        """The parts from each of these frames to the next. None is the end."""
        return [
            (self if last is None else self.before(last * FRAME_SECONDS)).after((first or 0) * FRAME_SECONDS)
            for first, last in pairwise(cuts)
        ]

    def halves(self) -> list["Window"]:
        """Cut at the quietest moment of its middle third."""
        frames = len(self.samples) // FRAME
        return self.between(0, self._quietest(frames // 3, 2 * frames // 3), None)

    def pauses(self, seconds: float, *, edges: bool = False) -> Array:
        """`(n, 2)`: the frames of those that last so long. With `edges`, any silence at its ends too."""
        runs = _runs(~self.speech)
        at_edge = (runs[:, 0] == 0) | (runs[:, 1] == len(self.speech))
        return runs[np.where(at_edge, edges, runs[:, 1] - runs[:, 0] >= _frames(seconds))]

    def sureness(self, start: int, end: int) -> float:
        """The share of the speech in these frames that is beyond doubt."""
        return float(self.sure[start:end].sum() / max(1, self.speech[start:end].sum()))

    def cut_around(self, start: int, end: int) -> list["Window"]:
        """Into what is before these frames, in them and after them; or else at its longest pause."""
        pauses = self.pauses(_BRIEFEST_PAUSE_SECONDS)
        lengths, cuts = pauses[:, 1] - pauses[:, 0], {0}
        for frame in (start, end):
            if min(self.speech[:frame].sum(), self.speech[frame:].sum()) < _frames(_LEAST_PIECE_SECONDS):
                continue
            distances = np.maximum(0, np.maximum(pauses[:, 0] - frame, frame - pauses[:, 1]))
            if (distances < _frames(1)).any():  # a longer pause is worth going further for
                cuts.add(int(pauses[(distances - 2 * np.minimum(lengths, _frames(0.5))).argmin()].mean()))
            else:
                cuts.add(self._quietest(frame - _frames(0.3), frame + _frames(0.3)))
        if len(cuts) == 1 and len(pauses):
            cuts.add(int(pauses[lengths.argmax()].mean()))
        return [piece for piece in self.between(*sorted(cuts), None) if piece.speech_seconds]

    def _quietest(self, start: int, end: int) -> int:
        return _quietest(loudness(self.samples)[:end] + self.speech[:end], start, end)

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
    bounded = np.zeros(len(flags) + 2, bool)
    bounded[1:-1] = flags
    return np.flatnonzero(bounded[1:] != bounded[:-1]).reshape(-1, 2)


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
        self._samples = Backlog()
        self._scores = np.empty(0, np.float32)  # of the frames of `_samples` detected so far
        self._dropped = 0  # frames before `_samples`

    @property
    def position(self) -> float:
        """Seconds that have been put into windows or passed over."""
        return self._dropped * FRAME_SECONDS

    @property
    def unfinished(self) -> Window:
        """The next window, as far as it has come."""
        return Window(self.position, self._joined(0, len(self._scores) * FRAME), self._speech())

    def feed(self, samples: Floats) -> Iterator[Window]:
        joined = np.concatenate([*self._samples.between(0, len(self._samples)), samples])
        self._samples = Backlog()  # of one piece, since live audio is read again and again
        self._samples.append(joined)
        while (waiting := len(self._samples) - len(self._scores) * FRAME) >= self._block:
            self._detect(min(BLOCK, waiting - waiting % FRAME))
            yield from self._cut(ended=False)

    def add(self, samples: Floats, scores: Floats) -> Iterator[Window]:
        """In place of `feed`, for whole blocks that have their scores. Only the last may be short."""
        self._samples.append(samples)
        self._scores = np.concatenate([self._scores, scores])
        if len(samples) % BLOCK == 0:
            yield from self._cut(ended=False)

    def finish(self) -> Iterator[Window]:
        if len(self._samples) > len(self._scores) * FRAME:
            self._detect(BLOCK)
        yield from self._cut(ended=True)

    def _detect(self, count: int) -> None:
        start = len(self._scores) * FRAME
        block = self._joined(start, start + count)
        block = np.pad(block, (0, -len(block) % FRAME))
        scores = self._detector(self._booster(block)) if self._activity.enabled else loudness(block)
        self._scores = np.concatenate([self._scores, scores])

    def _speech(self) -> Array:
        if not self._activity.enabled:
            return np.ones(len(self._scores), bool)
        speech: Array = self._scores >= self._activity.threshold
        for start, end in _runs(speech).tolist():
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
            # A view would keep the audio around it too, which is little only at the end.
            samples = self._joined(0, end * FRAME, may_view=ended)
            window = Window(self.position, samples, speech[:end], self._scores[:end] > _SURE)
            self._drop(end)
            yield window

    def _end(self, speech: Array, ended: bool) -> int | None:
        """The frame at which the window ends, or None if that depends on audio still to come."""
        longest, trailing = self._longest, _frames(_TRAILING_SECONDS)
        pauses = [(start, end) for start, end in _runs(~speech).tolist() if 0 < start < longest]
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
        return _quietest(self._scores, 5 * longest // 6, longest)

    def _joined(self, start: int, end: int, *, may_view: bool = True) -> Floats:
        parts = self._samples.between(start, end)
        return parts[0] if may_view and len(parts) == 1 else np.concatenate([np.empty(0, np.float32), *parts])

    def _drop(self, frames: int) -> None:
        self._samples.drop(frames * FRAME)
        self._scores = self._scores[frames:]
        self._dropped += frames
