"""A user's own list of words and phrases, each with what to say in its place."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from sayso_backend.errors import InvalidRequest, LimitExceeded
from sayso_backend.text.characters import INSERT, MARKS, UNSPACED, plain, speakable, visible
from sayso_backend.text.ssml import Cue, Phonetic
from sayso_backend.text.traced import Traced

MAX_ENTRIES = 10_000
MAX_KEY_CHARS = 100
MAX_VALUE_CHARS = 1_000
# Replacements may add GROWTH_ALLOWANCE characters, plus GROWTH_FACTOR for each one read so far. A list that
# blows the text up is thus refused where it first does so, which is seldom after any audio was made.
GROWTH_ALLOWANCE = 10_000
GROWTH_FACTOR = 4

# "Nguyen" is a whole word in "Nguyen's", but "don" is not one in "don't".
_TOKEN = re.compile(rf"(?:[^\W_{UNSPACED}]|[{MARKS}])+(?:'[tT]\b)?|(?<=\w)'(?i:s|d|m|ll|re|ve)\b|.")
_STOP = re.compile(r"\w[\w.]*[.!?](?!\S)")
_IPA = re.compile(r"/ ?([^/]*[^/ ]) ?/")


@dataclass(slots=True)
class _Node:
    """One step of a trie over case-folded tokens, so that the time taken ignores the list's length."""

    following: dict[str, "_Node"] = field(default_factory=dict)
    values: dict[str, str] = field(default_factory=dict)  # by the key as it was written


class Pronunciations:
    """Applies one list to the successive sentences of one text."""

    def __init__(self, entries: Mapping[str, str]) -> None:
        if len(entries) > MAX_ENTRIES:
            raise _too_much(f"There are {len(entries):,} pronunciations; the limit is {MAX_ENTRIES:,}.")
        self._root = _Node()
        self._room = GROWTH_ALLOWANCE
        self.stops: set[str] = set()  # words such as "dr." and "yahoo!", whose mark belongs to a key
        for key, value in entries.items():
            self._add(key, value)

    def apply(self, text: Traced, cues: dict[int, Cue]) -> Traced:
        """A key whose value is IPA gives way to a sign, and is added to `cues`."""
        if not self._root.following:
            return text
        self._room += GROWTH_FACTOR * len(text)
        tokens = list(_TOKEN.finditer(text.text))
        folded = [token[0].casefold() for token in tokens]
        spoken = []
        index = done = 0
        while index < len(tokens):
            following, values = self._longest(folded, index)
            if values:
                start, end = tokens[index].start(), tokens[following - 1].end()
                spoken += [text[done:start], self._said(text, start, end, values, cues)]
                done = end
            index = following
        return Traced.joined([*spoken, text[done:]])

    def _said(
        self, text: Traced, start: int, end: int, values: dict[str, str], cues: dict[int, Cue]
    ) -> Traced:
        written, span = text.text[start:end], text[start:end].span
        value = values.get(written, values.get(written.lower(), next(iter(values.values()))))
        self._spend(len(value) - len(written))
        if ipa := _IPA.fullmatch(value):
            if span[0] in cues:  # several words of an alias or a formula share one place
                return text[start:end]
            cues[span[0]] = Phonetic(written if speakable(written) else ipa[1], ipa[1])
            value = INSERT
        # A key such as ".NET" or "+" can touch its neighbours, which the value must not run into.
        before = " " if text.text[start - 1 : start].isalnum() and not written[0].isalnum() else ""
        after = " " if text.text[end : end + 1].isalnum() and not written[-1].isalnum() else ""
        return Traced.standing_for(before + value + after, span)

    def _add(self, key: str, value: str) -> None:
        if len(key) > MAX_KEY_CHARS or len(value) > MAX_VALUE_CHARS:
            raise _too_much(
                f"The pronunciation of {key[:40]!r} is too long: the limits are {MAX_KEY_CHARS} characters "
                f"for a word or phrase and {MAX_VALUE_CHARS:,} for what is said in its place."
            )
        key = _plain(key)
        if not key:
            raise InvalidRequest("A pronunciation needs a word or phrase to replace.", param="pronunciations")
        self.stops.update(stop.casefold() for stop in _STOP.findall(key))
        node = self._root
        for token in _TOKEN.findall(key):
            node = node.following.setdefault(token.casefold(), _Node())
        node.values[key] = _plain(value)

    def _longest(self, folded: list[str], start: int) -> tuple[int, dict[str, str]]:
        """The end and values of the longest key at `start`; with no such key, one token and no values."""
        node = self._root
        end, values = start + 1, node.values
        for index in range(start, len(folded)):
            if folded[index] not in node.following:
                break
            node = node.following[folded[index]]
            if node.values:
                end, values = index + 1, node.values
        return end, values

    def _spend(self, added: int) -> None:
        self._room -= added
        if self._room < 0:
            raise _too_much(
                f"The pronunciations make the text more than {GROWTH_FACTOR + 1} times as long. Shorten them."
            )


def _plain(text: str) -> str:
    if text.isascii() and text.isprintable():  # most are, and a list can be long
        return " ".join(text.split())
    return plain(visible(Traced.written(text))).text.strip()


def _too_much(message: str) -> LimitExceeded:
    return LimitExceeded(message, param="pronunciations")
