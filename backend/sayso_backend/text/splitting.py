"""Where sentences end, and where to cut one that is too long.

The splitter is our own because it must work on text that is still arriving: at each mark it says yes, no, or
"wait", and no later text can change a yes or a no. No block is longer than `WINDOW` characters, which keeps
the time of every later step linear whatever its patterns do inside a block.
"""

import re
import unicodedata
from collections.abc import Callable, Set
from dataclasses import dataclass

from sayso_backend.text.characters import MANNER, PARAGRAPH_BREAK, PAUSE, SENTENCE_BREAK, SUPERSCRIPTS
from sayso_backend.text.locales.schema import Stops
from sayso_backend.text.markup import CITATION
from sayso_backend.text.script import Ending
from sayso_backend.text.traced import EMPTY, Traced

WINDOW = 1000

_QUOTES = "\"'”’“‘)»«」』）"
_CLOSERS = rf"[{_QUOTES}\]]*+"
_MARK = re.compile(rf"[.!?؟…‼⁉。！？।॥۔።։{SENTENCE_BREAK}{PARAGRAPH_BREAK}{PAUSE}{MANNER}]")
_LINK_END = r"\[\[\d{1,3}\]\]|(?<=\])\([^\s()]*+\)"
_STOP = re.compile(
    rf"(?P<mark>[.!?؟…‼⁉]++)(?P<closers>(?:[{_QUOTES}\]*_~`{SUPERSCRIPTS}]|{CITATION}|{_LINK_END})*+)"
)
_UNSPACED_STOP = re.compile(rf"[。！？।॥۔።։]++{_CLOSERS}")
_CLOSER_BEGUN = re.compile(r"(?:\[[^\[\]]{0,40}|【[^【】]{0,81}|\[\[\d{0,3}\]?|(?<=\])\([^\s()]*+)?")
_SIGN = re.compile(f"[{SENTENCE_BREAK}{PARAGRAPH_BREAK}{PAUSE}{MANNER}]")
_MANNER = re.compile(rf"{MANNER}++[.,;:!?…。！？，、]*+")
_NEXT = re.compile(r""" *+(?P<quote>»?) *+["'“‘„«(\[*_¿¡]*+(?P<word>\w*+)""")
_LAST_WORD = re.compile(r"[^\W_][\w.]*$")
_DOTTED = re.compile(r"(?:[^\W\d]{1,2}\.)+[^\W\d]{1,2}")
_ORDINAL = re.compile(r"\d{1,3}|\d\d?\.\d\d?|[IVX]+")
_IN_LINK = re.compile(r"\]\([^\s()]++ \"[^\"]*+$")
# Places to end a full window, best first. The first cannot fall inside a date, a price or a title.
_CUTS = [re.compile(rf".*(?:{place})") for place in (r"[a-z]{4},?(?= [a-z]{4})|[，、]", r"\S(?= )")]
_OPEN_LINK = re.compile(r"\[[^\[\]]*(?:\]\([^()]*)?$")
_CLAUSE_MARK = re.compile(rf".*(?:[,;:،؛]{_CLOSERS}(?= )|[，、；：]|\)(?= ))")


@dataclass(frozen=True)
class Block:
    text: Traced
    ends: Ending | None  # None: the next block carries straight on


class _Wait(Exception):
    """The answer depends on text that has not come yet."""


class Splitter:
    def __init__(self, kept: Set[str]) -> None:
        self._kept = kept  # words whose mark never ends a sentence
        self._held = EMPTY
        self._searched = 0  # no mark before this offset ends a block

    def feed(self, text: Traced) -> None:
        self._held += text

    def block(self, stops: Stops, *, flush: bool) -> Block | None:
        """The next block, once its end is certain."""
        text = self._held.text[:WINDOW]
        full = len(text) == WINDOW
        found: tuple[int, Ending] | None = None
        while not found and (mark := _MARK.search(text, self._searched)):
            try:
                found = self._end(text, mark.start(), stops, complete=flush and not full)
            except _Wait:
                break
        if found:
            return self._take(*found)
        if full:
            return self._take(_cut(text), None)
        return self._take(len(text), "sentence") if flush and text else None

    def _take(self, end: int, ends: Ending | None) -> Block:
        block, self._held, self._searched = Block(self._held[:end], ends), self._held[end:], 0
        return block

    def _end(self, text: str, at: int, stops: Stops, complete: bool) -> tuple[int, Ending] | None:
        """The end of the block, if the mark `at` makes one."""

        def seen(offset: int) -> int:
            if offset == len(text) and not complete:
                raise _Wait
            return offset

        if text[at] in (SENTENCE_BREAK, PARAGRAPH_BREAK):
            return at + 1, "paragraph" if text[at] == PARAGRAPH_BREAK else "sentence"
        if text[at] == PAUSE:
            return at + 1, "clause"
        if manner := _MANNER.match(
            text, at
        ):  # punctuation after a closing tag belongs to the words before it
            return seen(manner.end()), "sentence" if re.search("[.!?。！？]", manner[0]) else "clause"
        if stop := _UNSPACED_STOP.match(text, at):
            return seen(stop.end()) if re.search('[「『（“"(]', text[:at]) else at + 1, "sentence"
        stop = _STOP.match(text, at)
        assert stop
        end = stop.end()
        if not complete and _CLOSER_BEGUN.fullmatch(text, end):
            raise _Wait
        if (text[end : end + 1] in ("", " ") or _SIGN.match(text, end)) and not _IN_LINK.search(text, 0, at):
            following = _NEXT.match(text, end)
            assert following

            def word(whole: bool) -> str:
                seen(following.end() if whole else following.start("word"))
                return following["word"] if whole else following["word"][:1]

            if stops.spaced_quotes and not word(False).islower() and following["quote"]:
                return following.end("quote"), "sentence"
            if self._is_end(stop, stops, word):
                return end, "sentence"
        self._searched = end
        return None

    def _is_end(self, stop: re.Match[str], stops: Stops, next_word: Callable[[bool], str]) -> bool:
        """`next_word` gives the first letter of the next word, or all of it. Each call may mean waiting."""
        lead = stop.string[max(0, stop.start() - 60) : stop.start()]
        word = match[0] if (match := _LAST_WORD.search(lead[-20:])) else ""
        if (word + stop["mark"]).casefold() in self._kept:
            return False
        quoted = any(closer in _QUOTES for closer in stop["closers"])
        if quoted or stop["mark"].startswith(("..", "…")):
            return not next_word(False).islower()  # "Why?" she asked.
        if stop["mark"] != ".":
            return not (stops.spaced_quotes and next_word(False).islower())
        if not word:  # it may be one of three spaced dots
            next_word(False)
            return not stop.string.startswith(" .", stop.end())
        if re.search(stops.ordinary, lead):
            return True
        if re.search(stops.usually_last, lead):
            return next_word(False).isupper() and not re.fullmatch(stops.carries_on, next_word(True))
        if word in stops.never_last and not re.search(stops.street, lead):
            return False
        if word.lower() in stops.before_numbers and word not in stops.maybe_last and len(word) > 1:
            return next_word(False).isupper() and not re.fullmatch("[IVX]+", next_word(True))
        is_initial = len(word) == 1 and word.isalpha()
        is_ordinal = stops.dotted_ordinals and _ORDINAL.fullmatch(word)
        is_listed = word in stops.maybe_last or word in stops.never_last
        if is_initial or is_ordinal or is_listed or _DOTTED.fullmatch(word):
            if not next_word(False).isupper():
                return False
            following = next_word(True)
            return following in stops.openers and not re.match(rf" +{following}\.", stop.string[stop.end() :])
        # Other languages shorten more words than a list can hold.
        return not (stops.unlisted and (len(word) <= 4 or word.isdigit()) and next_word(False).islower())


def _cut(window: str) -> int:
    cut = next((match.end() for place in _CUTS if (match := place.match(window, WINDOW // 2))), WINDOW)
    opened = _OPEN_LINK.search(window, WINDOW // 10, cut)
    return opened.start() if opened else cut


def clause_end(text: str, start: int, limit: int) -> int:
    """The best place after `start`, and up to `limit`, for a cut: a clause mark, a space, or any letter."""
    clause = _CLAUSE_MARK.match(text, start + (limit - start) // 4, limit)  # an early mark leaves a scrap
    if clause:
        return clause.end()
    if (space := text.rfind(" ", start, limit + 1)) > start:
        return space
    if limit - 1 > start and unicodedata.category(text[limit]).startswith("M"):
        return limit - 1  # an accent or vowel sign stays with its letter
    return limit
