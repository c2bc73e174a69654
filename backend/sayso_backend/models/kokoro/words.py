"""One English word in Kokoro's alphabet: from the lexicon, from a stem that is in it, or as letters."""

import re
from collections.abc import Sequence

from sayso_backend.models.kokoro.lexicon import look_up

VOWELS = "AIOQWYaiuæɑɒɔəɛɜɪʊʌᵻ"
_LONGEST_INITIALISM = 4  # espeak-ng judges whether longer ones can be said as words
_FLAPPED = re.compile("(?<=[AIOWYiuæɑəɛɪɹʊʌ])t$")


def word_sound(word: str, roles: Sequence[str], accent: str) -> str | None:
    """`roles` are the keys of a lexicon entry that apply, best first. None leaves the word to espeak-ng."""
    sound = _listed(word, roles, accent)
    if sound is None and word.isupper() and word.isalpha():
        sound = _listed(word.lower(), roles, accent) if len(word) > 2 else None
        if sound is None and len(word) <= _LONGEST_INITIALISM:
            return letters(word, accent)
    if sound is None:
        sound = _inflected(word, roles, accent)
    return sound if sound is None or word.islower() else stressed(sound, "ˈ" if word.isupper() else "ˌ")


def letters(word: str, accent: str) -> str:
    """Their names, with the stress on the last."""
    *names, last = (_listed(letter, (), accent) or "" for letter in word.upper() if letter.isalpha())
    return "".join(names).replace("ˈ", "ˌ") + last


def stressed(sound: str, mark: str) -> str:
    """With at least this much stress."""
    if "ˈ" in sound or "ˌ" in sound:
        return sound if "ˈ" in sound else sound.replace("ˌ", mark)
    return re.sub(f"(?=[{VOWELS}])", mark, sound, count=1)


def compound(parts: Sequence[str], *, initial: bool) -> list[str]:
    """If most parts are stressed, the lighter half give way, but not the `initial` letter of "e-mail"."""
    if initial and len(parts) == 2:
        return [parts[0], _weakened(parts[1])]
    if sum("ˈ" in part for part in parts) <= (len(parts) + 1) // 2:
        return list(parts)

    def weight(index: int) -> tuple[bool, int]:
        return "ˈ" in parts[index], len(parts[index]) + len(re.findall("[AIOQWYʤʧ]", parts[index]))

    lighter = set(sorted(range(len(parts)), key=weight)[: len(parts) // 2])
    return [_weakened(part) if index in lighter else part for index, part in enumerate(parts)]


def _weakened(sound: str) -> str:
    return sound.replace("ˌ", "").replace("ˈ", "ˌ") if "ˈ" in sound else sound


def _listed(word: str, roles: Sequence[str], accent: str) -> str | None:
    if (entry := look_up(word, accent)) is None:
        return None
    roles = ("NOUN",) if word.isupper() else roles  # shouting has been put in lower case by now
    return entry[next((role for role in roles if role in entry), "DEFAULT")] or letters(word, accent)


def _inflected(word: str, roles: Sequence[str], accent: str) -> str | None:
    """A regular form of a listed word."""
    weak = "ᵻ" if accent == "us" else "ɪ"
    if match := re.fullmatch(r"(.+)'s|(.+[^s])s", word):
        stem = match[1] or match[2]
        stems = (
            [stem] if match[1] else [stem, re.sub("(?<=..)ie$", "y", stem), re.sub("(?<=...)e$", "", stem)]
        )
        if sound := word_sound(stem, roles, accent) if stem.isupper() else _first(stems, roles, accent):
            return sound + (f"{weak}z" if sound[-1] in "szʃʒʧʤ" else "s" if sound[-1] in "ptkfθ" else "z")
    elif match := re.fullmatch(r"(..+)(ed|ing)", word):
        stem, ending = match.groups()
        stems = [stem + "e", stem] if ending == "ed" else [stem, stem + "e", re.sub(r"(.)\1$", r"\1", stem)]
        if sound := _first([each for each in stems if len(each) > 2], ("VERB",), accent):
            flapped = _FLAPPED.sub("ɾ", sound) if accent == "us" else sound
            if ending == "ed":
                voiceless = sound[-1] in "pkfθʃsʧ"
                return f"{flapped}{weak}d" if sound[-1] in "td" else sound + ("t" if voiceless else "d")
            if accent == "us" or sound[-1] not in "əː":  # a silent r would come back
                return stressed(flapped + "ɪŋ", "ˌ")
    return None


def _first(stems: Sequence[str], roles: Sequence[str], accent: str) -> str | None:
    return next(filter(None, (_listed(stem, roles, accent) for stem in stems)), None)
