"""A passage as the pieces between which a line may break, each with its times."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

_BLANKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
_NEVER_OPENS_A_LINE = "ーぁぃぅぇぉっゃゅょァィゥェォッャュョ々"
_FARTHEST_WORD = 200  # characters by which a word may follow the one before it


class TimedWord(NamedTuple):
    text: str
    start: float
    end: float


@dataclass(frozen=True)
class Passage:
    """What one speaker says. `words` give times to parts of `text`; the rest is spread evenly."""

    start: float
    end: float
    text: str
    words: Sequence[TimedWord] = ()
    speaker: str = ""
    language: str = ""
    opens_cue: bool = False  # it shares no cue with what came before, such as its heading


@dataclass(frozen=True)
class Piece:
    text: str
    start: float
    end: float
    space: str  # what stands before it within a line


def one_line(text: str) -> str:
    return _BLANKS.sub(" ", text).strip()


def is_ideographic(character: str) -> bool:
    """Of Chinese or Japanese, which have no spaces."""
    return unicodedata.east_asian_width(character) in "WF" and not "가" <= character <= "힣"


def pieces(passage: Passage, widest: int) -> Iterator[Piece]:
    """Only a word of more than `widest` characters is cut."""
    text = one_line(passage.text)
    places, times = _anchors(text, passage)

    def time(place: int, after: int) -> float:
        after = min(max(after, 1), len(places) - 1)
        share = (place - places[after - 1]) / max(1, places[after] - places[after - 1])
        return times[after - 1] + share * (times[after] - times[after - 1])

    for first, end in _spans(text, widest, places):
        spaced = text[first - 1] == " " if first else not is_ideographic(text[0])
        start, stop = time(first, bisect_right(places, first)), time(end, bisect_left(places, end))
        yield Piece(text[first:end], start, stop, " " * spaced)


def _anchors(text: str, passage: Passage) -> tuple[list[int], list[float]]:
    """Places in the text, and their times: the start and the end of the passage and of each word in it."""
    places, times = [0], [passage.start]
    for word in passage.words:
        spelling = one_line(word.text)
        found = text.find(spelling, places[-1], places[-1] + _FARTHEST_WORD + len(spelling))
        if spelling and found >= 0:
            start = max(word.start, times[-1])
            places += [found, found + len(spelling)]
            times += [start, max(start, word.end)]
    return [*places, len(text)], [*times, max(passage.end, times[-1])]


def _spans(text: str, widest: int, places: Sequence[int]) -> Iterator[tuple[int, int]]:
    for word in re.finditer(r"\S+( [!?:;»]+(?= |$))?", text):  # French sets these marks apart
        first = word.start()
        for place in range(first + 1, word.end()):
            in_timed_word = bisect_left(places, place) % 2 == 0 and places[bisect_left(places, place)] > place
            if place - first == widest or (not in_timed_word and _may_break(text[place - 1], text[place])):
                yield first, place - (text[place - 1] == " ")
                first = place + (text[place] == " ")
        yield first, word.end()


def _may_break(before: str, after: str) -> bool:
    if not (is_ideographic(before) or is_ideographic(after)) or " " in (before, after):
        return False
    opens = ("Ps", "Pi")
    kind = unicodedata.category(after)
    clings = after in _NEVER_OPENS_A_LINE or (kind[0] in "PMC" and kind not in opens)
    return not clings and unicodedata.category(before) not in opens
