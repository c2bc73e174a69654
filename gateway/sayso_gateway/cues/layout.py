"""Where cues and their lines break: the cheapest of all the ways that keep to the limits."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from sayso_gateway.cues.words import Passage, Piece

SHORTEST_SECONDS, LONGEST_SECONDS = 1.0, 7.0
_MOST_PIECES = 64  # in a cue; it bounds the search

_SENTENCE_END = re.compile(r"[.?!…。？！؟।][\"'”’»)」』 ]*$")
_CLAUSE_END = re.compile(r"[,;:—–、，；：،][\"'”’»)」』]*$")
_TITLE = re.compile(r"(Mr|Mrs|Ms|Dr|Prof|St|Sr|Sra|Mme|[A-Z])\.")
_OPENS_CLAUSE = re.compile("and|but|or|so|because|that|which|who|when|where|while|if|although|as")
_LEANS_ON_NEXT = re.compile("an?|the|of|to|in|on|at|for|with|by|from|my|your|his|its|our|their|and|I")

# Costs. A break at the end of a sentence is free.
_AT_CLAUSE, _AT_PAUSE, _BEFORE_CLAUSE, _ANYWHERE, _INSIDE_PHRASE = 3, 6, 7, 11, 16
_EMPTY_CUE = 4  # falls as it fills, which evens out the parts of a sentence
_SENTENCE_WITHIN = 8
_SECOND_OF_SILENCE_WITHIN = 6
_TOO_BRIEF = 40


@dataclass(frozen=True)
class Script:
    line_chars: int
    chars_per_second: float


_ALPHABETIC, _CHINESE, _JAPANESE, _KOREAN = Script(42, 20), Script(16, 9), Script(13, 4), Script(16, 12)


@dataclass(frozen=True)
class Limits:
    max_line_chars: int | None = None  # None leaves it to the script
    max_lines: int = 2

    def script(self, passage: Passage) -> Script:
        """By the letters, since a translation is not written in the language that was spoken."""
        han, kana, hangul = (
            len(re.findall(f"[{each}]", passage.text)) for each in ("㐀-鿿", "ぁ-ヿ", "가-힣")
        )
        script = _ALPHABETIC
        if 4 * (han + kana + hangul) > len(passage.text):
            script = _KOREAN if hangul else _JAPANESE if kana or passage.language == "ja" else _CHINESE
        return Script(self.max_line_chars or script.line_chars, script.chars_per_second)


def break_costs(run: Sequence[Piece]) -> list[int]:
    """Of breaking after each piece."""
    return [*map(_break_cost, run, run[1:]), 0]


def _break_cost(before: Piece, after: Piece) -> int:
    if _TITLE.fullmatch(before.text) or _LEANS_ON_NEXT.fullmatch(before.text):
        return _INSIDE_PHRASE
    if _SENTENCE_END.search(before.text):
        return _AT_CLAUSE if after.text[0].islower() else 0
    if _CLAUSE_END.search(before.text):
        return _AT_CLAUSE
    if after.start - before.end >= 0.3:
        return _AT_PAUSE
    return _BEFORE_CLAUSE if _OPENS_CLAUSE.fullmatch(after.text) else _ANYWHERE


def split(run: Sequence[Piece], indent: int, width: int, most_lines: int, until: float) -> Iterator[slice]:
    """The pieces of each cue. A label takes `indent` of its first line; other speech starts at `until`."""
    breaks = break_costs(run)
    starts = [*(piece.start for piece in run), until]
    best = [(0.0, len(run))] * (len(run) + 1)  # from each piece on: the cost, and the end of its cue
    for first in reversed(range(len(run))):
        lines, used, within, options = 1, indent, 0.0, []
        for last in range(first, min(first + _MOST_PIECES, len(run))):
            piece = run[last]
            used += len(piece.text) + (len(piece.space) if last > first else 0)
            if used > width:
                lines, used = lines + 1, len(piece.text)
            if last > first:
                if lines > most_lines or piece.end - starts[first] > LONGEST_SECONDS:
                    break
                within += _SENTENCE_WITHIN * (not breaks[last - 1])
                within += _SECOND_OF_SILENCE_WITHIN * max(0, piece.start - run[last - 1].end - 0.3)
            empty = 1 - ((lines - 1) * width + used) / (most_lines * width)
            lacking = SHORTEST_SECONDS - (starts[last + 1] - starts[first])
            cost = within + breaks[last] + _EMPTY_CUE * empty**2
            cost += _TOO_BRIEF * (1 + lacking) if lacking > 0 else 0
            options.append((cost + best[last + 1][0], last + 1))
        best[first] = min(options)
    first = 0
    while first < len(run):
        yield slice(first, first := best[first][1])


def lines(cue: Sequence[Piece], indent: int, width: int) -> tuple[str, ...]:
    """As few as will do, of like lengths and broken where the sense allows. The first may be empty."""
    breaks = break_costs(cue)

    def text(first: int, end: int) -> str:
        return "".join(piece.space + piece.text for piece in cue[first:end]).lstrip()

    @cache
    def best(first: int, indent: int) -> tuple[int, float, tuple[str, ...]]:
        if first == len(cue):
            return 0, 0.0, ()
        options = []
        for end in range(first + (not indent), len(cue) + 1):
            line = text(first, end)
            if line and indent + len(line) > width:
                break
            count, cost, rest = best(end, 0)
            slack = (width - indent - len(line)) / width
            cost += 20 * slack**2 + (breaks[end - 1] if line else math.inf)
            options.append((count + 1, cost, (line, *rest)))
        return min(options)

    return best(0, indent)[2]
