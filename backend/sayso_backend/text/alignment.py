"""A sentence's phonemes in pieces that remember their words, with the caller's own IPA set among them."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sayso_backend.text.ipa import VOWELS, Overrides

Span = tuple[int, int]

_BETWEEN = r"\s—…。、，！？；：「」（）"
_EDGE = rf"""[^{_BETWEEN}.,;:!?¡¿"'“”‘’«»„()\[\]–।-]"""
_WORD = re.compile(f"{_EDGE}(?:[^{_BETWEEN}]*{_EDGE})?")
_SOUND = re.compile(r"[^ .,;:!?\"“”()—…](?:.*[^ .,;:!?\"“”()—…])?")
_FIRST_WORD = re.compile(r"^[^ .,;:!?]+")
_VOWEL_FIRST = re.compile(f"[ˈˌ]?[{VOWELS}]")
_NEVER = 1000  # the cost of matching a space with a sound


@dataclass(frozen=True)
class Piece:
    phonemes: str
    word: Span | None = None  # its characters in the sentence; None between words, or if nobody asked
    given: bool = False  # by the caller


def pieces(
    sentence: str, pronounce: Callable[[str], str], ipa: Overrides = (), *, words: bool = False
) -> Iterator[Piece]:
    """A stand-in takes the place of each given word, so that its neighbours sound as they do mid-sentence."""
    start = 0
    for end, following, given in [*ipa, (len(sentence), 0, None)]:
        text = sentence[start:end]
        lead = "papa " if start else ""
        tail = "" if given is None else " appa" if _VOWEL_FIRST.match(given) else " papa"
        phonemes = pronounce(lead + text + tail)
        phonemes = _FIRST_WORD.sub("", phonemes) if lead else phonemes
        phonemes = phonemes[: phonemes.rfind(" ") + 1] if tail else phonemes
        if words:
            spans = [match.span() for match in _WORD.finditer(sentence, start, end)]
            yield from _aligned(phonemes, {(a, b): pronounce(sentence[a:b]) for a, b in spans})
        else:
            yield Piece(phonemes)
        if given is not None:
            yield Piece(given, (end, following), given=True)
        start = following


def _aligned(phonemes: str, alone: dict[Span, str]) -> Iterator[Piece]:
    """Divide `phonemes` among words, knowing how each sounds alone.

    Spaces cannot do it: espeak-ng runs "in the" together, and makes several words of a number.
    """
    alone = {span: sound for span, sound in alone.items() if sound}
    places = _places(" ".join(alone.values()), phonemes)
    starts = np.cumsum([0, *(len(sound) + 1 for sound in alone.values())])[1:-1]
    bounds = [0, *(places[start - 1] for start in starts), len(phonemes)]
    done = 0
    for span, (start, end) in zip(alone, pairwise(bounds), strict=False):
        if sound := _SOUND.search(phonemes, start, end):
            yield Piece(phonemes[done : sound.start()])
            yield Piece(sound[0], span)
            done = sound.end()
    yield Piece(phonemes[done:])


def _places(source: str, target: str) -> list[int]:
    """Where each character of `source` falls in `target`, by the fewest edits."""
    letters = np.array([*map(ord, target)], np.int32)
    steps = np.arange(len(target) + 1, dtype=np.int32)
    prices = {
        char: np.where((letters == 32) == (char == " "), letters != ord(char), _NEVER) for char in set(source)
    }
    costs = np.empty((len(source) + 1, len(steps)), np.int32)
    costs[0] = steps
    for row, char in enumerate(source):
        best = costs[row] + 1
        best[1:] = np.minimum(best[1:], costs[row, :-1] + prices[char])
        costs[row + 1] = np.minimum.accumulate(best - steps) + steps
    places, column = [], len(target)
    for row in reversed(range(len(source))):
        while column and costs[row + 1, column] != costs[row, column - 1] + prices[source[row]][column - 1]:
            if costs[row + 1, column] == costs[row, column] + 1:
                break
            column -= 1
        else:
            column = max(column - 1, 0)
        places.append(column)
    return places[::-1]
