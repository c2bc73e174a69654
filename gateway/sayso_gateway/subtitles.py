"""SubRip and WebVTT, in which a transcript's text can only ever be text."""

import html
import re
from collections.abc import Iterable, Iterator
from typing import Protocol

from sayso_gateway import cues as broadcast

# SubRip has no escapes. An invisible word joiner keeps a player from seeing a tag or a time line.
_SRT_MARKUP = re.compile(r"<(?=[/A-Za-z])|\{(?=\\|[A-Za-z]:)|--(?=>)")


class Cue(Protocol):
    """Any timed text, which is shown whole and on one line."""

    @property
    def start(self) -> float: ...
    @property
    def end(self) -> float: ...
    @property
    def text(self) -> str: ...


def srt(cues: Iterable[Cue | broadcast.Cue]) -> str:
    blocks = []
    for number, (times, cue) in enumerate(_timed(cues, ","), 1):
        first, *rest = cue.lines
        plain = _SRT_MARKUP.sub("\\g<0>\u2060", "\n".join([(cue.label + first).rstrip(), *rest]))
        blocks.append(f"{number}\n{times}\n{plain}\n\n")
    return "".join(blocks)


def vtt(cues: Iterable[Cue | broadcast.Cue]) -> str:
    blocks = ["WEBVTT\n\n"]
    for times, cue in _timed(cues, "."):
        # After a name that ends in two hyphens, the tag's own bracket would make an arrow.
        voice = cue.speaker and f"<v {html.escape(cue.speaker, quote=False)}>".replace("-->", "-- >")
        text = html.escape("\n".join(filter(None, cue.lines)), quote=False)
        blocks.append(f"{times}\n{voice}{text}\n\n")
    return "".join(blocks)


def _timed(cues: Iterable[Cue | broadcast.Cue], point: str) -> Iterator[tuple[str, broadcast.Cue]]:
    """Each cue that has text. Players need starts in order and ends after them."""
    start = 0
    for given in cues:
        cue = (
            given
            if isinstance(given, broadcast.Cue)
            else broadcast.Cue.whole(given.start, given.end, given.text)
        )
        if any(cue.lines):
            start = max(start, round(cue.start * 1000))
            end = max(start + 1, round(cue.end * 1000))
            yield f"{_clock(start, point)} --> {_clock(end, point)}", cue


def _clock(ms: int, point: str) -> str:
    return f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}{point}{ms % 1000:03}"
