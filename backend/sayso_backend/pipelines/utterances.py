"""Sentences as a model takes them: runs of symbols, each with its pace, its pause and its words."""

from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sayso_backend.capabilities import Autoregressive, Style
from sayso_backend.capabilities.synthesis import Phonetic, Run
from sayso_backend.engine.dtypes import Floats
from sayso_backend.pipelines.directing import Line, Lines, Part, Role
from sayso_backend.text.script import Pause, Word

SLOWEST, FASTEST = 0.25, 4.0


@dataclass(frozen=True)
class Utterance:
    role: Role
    style: Style
    tempo: float  # the share of the speed that the model leaves to a filter
    run: Run
    progress: float = 1.0
    volume: float = 1.0
    pause: Pause | None = None  # before it
    words: Sequence[Word] = ()  # that begin in it; without durations, those of a sentence that ends in it
    opens_sentence: bool = True

    def word_times(self, symbol_times: Floats) -> Iterator[tuple[Word, float, float]]:
        """Written words and said ones need not match one to one, so times are read off by character."""
        places = [place for letters, _ in self.run.words for place in (letters.start, letters.stop)]
        times = symbol_times[[at for _, symbols in self.run.words for at in (symbols.start, symbols.stop)]]
        for word in self.words:
            # Each end is looked up from inside the word, since two words may touch.
            start, end = np.interp([word.start + 1e-6, word.end - 1e-6], places, times)
            yield word, float(start), float(end)


def paced(part: Part, run: Run, speed: float) -> Utterance:
    speed = min(max(speed, SLOWEST), FASTEST)
    own = float(np.clip(speed, *part.role.model.speeds))
    return Utterance(part.role, replace(part.style, speed=own), speed / own, run)


class Phrasing:
    """One text's lines as utterances. A pause waits here for the utterance that follows it."""

    def __init__(self, speed: float, word_times: bool) -> None:
        self._speed = speed
        self._word_times = word_times
        self._pause: Pause | None = None
        self._timed = -1  # the offset of the latest word, which a cut in a long sentence may divide

    async def utterances(self, lines: Lines) -> AsyncIterator[Utterance]:
        async for line in _passages(lines):
            if isinstance(line, Pause):
                self._pause = _joined(self._pause, line)
                continue
            sentence, runs = line.sentence, line.runs(words=self._word_times)
            left = [word for word in sentence.words if self._word_times and word.offset > self._timed]
            self._timed = left[-1].offset if left else self._timed
            for run in runs:
                if isinstance(line.part.role.model, Phonetic):
                    reach = run.words[-1][0].stop if run.words else 0
                    count = sum(word.start < reach for word in left)
                else:
                    count = len(left) if run is runs[-1] else 0
                yield replace(
                    paced(line.part, run, self._speed * sentence.manner.rate),
                    progress=sentence.progress,
                    volume=sentence.manner.volume,
                    pause=self.take_pause() if run is runs[0] else Pause("clause"),
                    words=left[:count],
                    opens_sentence=run is runs[0],
                )
                del left[:count]

    def take_pause(self) -> Pause | None:
        pause, self._pause = self._pause, None
        return pause


def _joined(first: Pause | None, second: Pause) -> Pause:
    """Two pauses meet where a sentence had nothing that the voice could say."""
    if first is None or first.seconds is None:
        return second
    return replace(second, seconds=first.seconds + (second.seconds or 0))


async def _passages(lines: Lines) -> Lines:
    """Where a model invents its voice anew each time, sentences are joined for as long as it takes them."""
    passage: Line | None = None
    between: Pause | None = None
    async for line in lines:
        if passage and isinstance(line, Pause) and line.seconds is None:
            between = line
            continue
        if passage and isinstance(line, Line) and (longer := _continued(passage, line)):
            passage, between = longer, None
            continue
        for held in (passage, between):
            if held:
                yield held
        passage = between = None
        if isinstance(line, Line) and _invents_voice(line.part):
            passage = line
        else:
            yield line
    for held in (passage, between):
        if held:
            yield held


def _invents_voice(part: Part) -> bool:
    return isinstance(part.role.model, Autoregressive) and part.role.model.invents_voice(part.style)


def _continued(passage: Line, line: Line) -> Line | None:
    first, second = passage.sentence, line.sentence
    if line.part is not passage.part or first.manner != second.manner:
        return None
    longer = Line(
        line.part, replace(second, text=f"{first.text} {second.text}", words=first.words + second.words)
    )
    return longer if len(longer.runs()) == 1 else None
