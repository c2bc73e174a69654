"""When cues are shown: with their words, one at a time, and for long enough to be read."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from sayso_gateway.cues import layout
from sayso_gateway.cues.layout import LONGEST_SECONDS, SHORTEST_SECONDS, Limits, Script
from sayso_gateway.cues.words import Passage, Piece, one_line, pieces

_LONGEST_PAUSE_SECONDS = 1.5  # within a cue
# To last a second, a cue may open this early, and then keep the next one waiting for this long.
_EARLIEST_SECONDS, _LATEST_SECONDS = 0.25, 1.0
_SHORTEST_EVER_SECONDS = 0.05
_LABEL_MARK = ": "


@dataclass(frozen=True)
class Cue:
    start: float
    end: float
    lines: tuple[str, ...]  # the first leaves room for `label`, and may be empty
    speaker: str = ""
    label: str = ""  # the speaker as it is shown before the words, shortened if it must be

    @classmethod
    def whole(cls, start: float, end: float, text: str, speaker: str = "") -> "Cue":
        """On one line, however long."""
        speaker = one_line(speaker)
        return cls(start, end, (one_line(text),), speaker, speaker and speaker + _LABEL_MARK)


@dataclass
class _Run:
    """One speaker's words, with no long pause and nobody else's between them."""

    speaker: str
    script: Script
    label: str
    pieces: list[Piece] = field(default_factory=list)


def broadcast_cues(passages: Iterable[Passage], limits: Limits, duration: float = math.inf) -> list[Cue]:
    """Passages come in order of their starts. No cue is lengthened for reading past `duration`."""
    runs = list(_runs(passages, limits))
    spoken = []
    for run, until in zip(runs, [*(run.pieces[0].start for run in runs[1:]), math.inf], strict=False):
        indent, width = len(run.label), run.script.line_chars
        for part in layout.split(run.pieces, indent, width, limits.max_lines, max(until, run.pieces[-1].end)):
            own = run.pieces[part]
            cue = Cue(own[0].start, own[-1].end, layout.lines(own, indent, width), run.speaker, run.label)
            spoken.append((cue, len(run.label + " ".join(cue.lines)) / run.script.chars_per_second))
    spoken.sort(key=lambda pair: pair[0].start)  # the two sides of a call may talk at once
    return list(_shown(spoken, duration))


def _runs(passages: Iterable[Passage], limits: Limits) -> Iterator[_Run]:
    run = None
    reached: dict[str, float] = {}  # a speaker's words keep their order, whatever their times say
    for passage in passages:
        speaker, script = one_line(passage.speaker), limits.script(passage)
        # With one line, the label must share it with a word.
        room = script.line_chars if limits.max_lines > 1 else script.line_chars // 2
        room -= len(_LABEL_MARK)
        label = speaker and (speaker if len(speaker) <= room else speaker[: room - 1] + "…") + _LABEL_MARK
        widest = script.line_chars - len(label) * (limits.max_lines == 1)
        for index, piece in enumerate(pieces(passage, widest)):
            start = reached[speaker] = max(piece.start, reached.get(speaker, 0))
            pause = start - run.pieces[-1].end if run else 0
            stands_apart = pause > _LONGEST_PAUSE_SECONDS or (passage.opens_cue and not index)
            if not run or (run.speaker, run.script) != (speaker, script) or stands_apart:
                if run:
                    yield run
                run = _Run(speaker, script, label)
            run.pieces.append(replace(piece, start=start, end=max(start, piece.end)))
    if run:
        yield run


def _shown(spoken: list[tuple[Cue, float]], duration: float) -> Iterator[Cue]:
    """From cues with the times of their words, each with the seconds that reading it takes."""
    free = talk_ends = 0.0
    for index, (cue, reading) in enumerate(spoken, 1):
        following = spoken[index][0] if index < len(spoken) else Cue(math.inf, math.inf, ())
        talk_ends = max(talk_ends, cue.end)
        # Two that are spoken at once share the time.
        due = max(following.start, (following.start + min(cue.end, following.end)) / 2)
        start = max(free, min(cue.start, max(due - SHORTEST_SECONDS, cue.start - _EARLIEST_SECONDS)))
        end = min(max(talk_ends, min(start + reading, duration)), due, start + LONGEST_SECONDS)
        end = max(end, min(start + SHORTEST_SECONDS, due + _LATEST_SECONDS), start + _SHORTEST_EVER_SECONDS)
        yield replace(cue, start=start, end=(free := end))
