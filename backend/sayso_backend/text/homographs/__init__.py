"""English words that are spelt alike and said differently, settled by part of speech and by context."""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sayso_backend.text.homographs.grammar import TOKEN, kinds_of, neighbours, table, verb_odds

_TOPIC_REACH = 25  # tokens on either side in which to look for a cue
_PAST = {"past", "ed", "has"}


@dataclass(frozen=True)
class Homograph:
    """One in a sentence. Its sounds are in espeak-ng's phoneme names."""

    start: int
    end: int
    sound: str
    rivals: frozenset[str]  # the sounds that it does not have here


@dataclass(frozen=True)
class _Entry:
    usual: str
    verb: str
    odds: float  # of being a verb, as a logarithm
    cues: list[list[str]]  # each a sound and a pattern


def homographs(sentence: str) -> Iterator[Homograph]:
    matches = list(TOKEN.finditer(sentence))
    tokens = [match[0].lower().replace("’", "'") for match in matches]
    kinds = None
    for index, match in enumerate(matches):
        stem, ending = _stem(tokens[index])
        if not stem:
            continue
        kinds = kinds or kinds_of([match[0] for match in matches])
        entry = _entry(stem)
        odds = entry.odds + verb_odds(tokens[index], kinds, index)
        is_verb = odds > 0 and ending != "'s"
        is_capital = match[0].istitle() and index > 0 and kinds[index - 1] != "stop"
        context = _context(tokens, kinds, index) + " #verb" * is_verb + " #capital" * is_capital
        cued = (sound for sound, pattern in entry.cues if re.search(rf"(?<!\S)(?:{pattern})(?!\S)", context))
        sound = next(cued, entry.verb if is_verb else entry.usual)
        rivals = {entry.usual, entry.verb, *(sound for sound, _ in entry.cues)} - {sound}
        others = frozenset(_inflected(rival, ending) for rival in rivals)
        yield Homograph(*match.span(), _inflected(sound, ending), others)


def readings(word: str) -> tuple[str, str]:
    """A homograph's usual sound, and its sound as a verb."""
    stem, ending = _stem(word.lower())
    entry = _entry(stem)
    return _inflected(entry.usual, ending), _inflected(entry.verb, ending)


def _stem(word: str) -> tuple[str, str]:
    """The listed word that this is a form of, if any, and the ending that it has gained."""
    for ending in ("", "'s", "s", "es" if word.endswith(("sses", "ches", "xes", "shes")) else ""):
        if word.endswith(ending) and (stem := word.removesuffix(ending)) in _entries():
            return stem, ending
    return "", ""


def _context(tokens: Sequence[str], kinds: Sequence[str], index: int) -> str:
    """What the patterns of readings.txt are looked for in."""
    start, end = max(index - _TOPIC_REACH, 0), index + _TOPIC_REACH
    before, after = neighbours(kinds, index)
    words = [*tokens[start:index], "_", *tokens[index + 1 : end], "."]
    is_past = _PAST.intersection(kinds[start:end]) or {"was", "were"}.intersection(words)
    return f"{' '.join(words)} #after-{before[0]} #before-{after[0]}" + ("" if is_past else " #no-past")


def _inflected(sound: str, ending: str) -> str:
    if not ending:
        return sound
    return sound + ("I#z" if sound[-1] in "szSZ" else "s" if sound[-1] in "ptkfT" else "z")


def _entry(word: str) -> _Entry:
    head, *cues = _entries()[word].splitlines()
    usual, *as_verb = head.split()
    verb, odds = as_verb or (usual, "0")
    return _Entry(usual, verb, float(odds), [cue.split(None, 1) for cue in cues])


@functools.cache
def _entries() -> dict[str, str]:
    return {word: rest for word, _, rest in (entry.partition(" ") for entry in table("readings.txt"))}
