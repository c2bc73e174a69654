"""Text to IPA, in the form that Piper's and Kokoro's voices were trained on.

espeak-ng drops punctuation, and this release does not tell which mark ended a clause. It does tell how far
it has read, so the mark is looked up in the text, and clauses end exactly where espeak-ng ends them.
"""

import functools
import re
import textwrap
from collections.abc import Iterator

from anyascii import anyascii

from sayso_backend.errors import InvalidRequest
from sayso_backend.text import espeak
from sayso_backend.text.homographs import homographs
from sayso_backend.text.languages import language_code
from sayso_backend.text.scripts import romanized

# NUL would end the text, and U+0001 opens an embedded command. Surrogates cannot be encoded.
NOT_TEXT = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff]+")
_LANGUAGE_SWITCH = re.compile(r"\([^()]*\)")
# Piper's voices learnt no mark for an ellipsis, a danda or CJK punctuation, so those leave only a space.
_MARKS = dict(zip(".,?!:;،؟؛—–", ".,?!:;,?;;;", strict=True))
# espeak-ng silently drops what overflows its buffers: 200 phonemes for a word, 1,000 for a clause.
_LONG_WORD = re.compile(r"[^\s\u3400-\u9fff]{40,}")  # it parts Han characters by itself
_LONG_NUMBER = re.compile(r"\d{21,}")
# It gathers "a.b.c." into one word without checking the length, and a long chain crashes the process.
_DOTTED_CHAIN = re.compile(r"(?<!\.)(?:\.++[^.]{1,4}+(?=\.)){10,}")
# So does a hyphen between punctuation and a foreign letter, with the Hindi voice.
_STRAY_HYPHEN = re.compile(
    r"(?<=[!-,./:-@\[-`{-~«»\u2010-\u205e\u3001-\u301f\uff01-\uff65])-+(?=[^\x00-\x7f])"
)
_PHONEME_INPUT = re.compile(r"(?<=\[)(?=\[)")
_RARE_LATIN = re.compile(r"[\u00c0-\u02af\u1e00-\u1eff]")
_WORD_PIECE = 16
_LONGEST_LETTER_IPA = 5
_MAX_CLAUSE_IPA = 550
_CLOSERS = " )]}\"'”’»"


def phonemize(text: str, voice: str, *, tie: str = "", pipers: bool = False) -> str:
    """IPA with stress marks, words separated by spaces, and the marks , . ? ! : ; kept in place.

    `tie` is the character to put inside phonemes of several letters. `pipers` uses Piper's espeak-ng.
    """
    voice_file = _known_voice_file(voice)
    text = NOT_TEXT.sub(" ", romanized(text, voice)).strip()
    text = _RARE_LATIN.sub(lambda match: _sayable(match[0], voice_file), text)
    text = _PHONEME_INPUT.sub(" ", text)
    text = _STRAY_HYPHEN.sub(" ", text)
    text = _DOTTED_CHAIN.sub(lambda match: match[0].replace(".", " "), text)
    text = _LONG_NUMBER.sub(lambda match: " ".join(match[0]), text)
    text = _LONG_WORD.sub(lambda match: " ".join(textwrap.wrap(match[0], _WORD_PIECE)), text)
    if language_code(voice) == "en":
        text = _with_homographs(text)
    return " ".join(_clauses(text, voice_file, tie, pipers))


def phonemize_names(names: str, voice: str, *, tie: str = "") -> str:
    """The IPA of a word that is given in espeak-ng's phoneme names."""
    return "".join(ipa for ipa, _ in espeak.clauses(f"[[{names}]]", _known_voice_file(voice), tie)).strip()


def espeak_voice(language: str) -> str | None:
    """The voice for a language tag such as "en", "en-US" or "pt_BR", or None if espeak-ng has none."""
    parts = language.strip().lower().replace("_", "-").split("-", 8)
    tags = ("-".join(parts[:count]) for count in range(len(parts), 0, -1))
    return next((tag for tag in tags if _voice_file(tag)), None)


def _known_voice_file(voice: str) -> str:
    if (file := _voice_file(voice.lower())) is None:
        raise InvalidRequest(f"There is no pronunciation for the language {voice[:40]!r}.", param="language")
    return file


def _voice_file(voice: str) -> str | None:
    file = espeak.voices().get(voice)
    return file if file and _speaks(file) else None


@functools.cache
def _speaks(voice_file: str) -> bool:
    """A few voices are listed although their dictionaries are not shipped. They say nothing at all."""
    return any(ipa for ipa, _ in espeak.clauses("a 1", voice_file, ""))


@functools.lru_cache(maxsize=1024)
def _sayable(letter: str, voice_file: str) -> str:
    """One letter that a voice lacks, such as ł in English, makes it spell out the whole word."""

    def length(word: str) -> int:
        return len(_LANGUAGE_SWITCH.sub("", espeak.clauses(word, voice_file, "")[0][0]))

    is_spelt = letter.isalpha() and length(f"ba{letter}ana") > length("batana") + _LONGEST_LETTER_IPA
    return anyascii(letter) if is_spelt else letter


def _with_homographs(text: str) -> str:
    parts, done = [], 0
    for word in homographs(text):
        parts += [text[done : word.start].removesuffix("-"), f" [[{word.sound}]]"]
        done = word.end + text.startswith("-", word.end)
        parts.append(" " * (done - word.end))
    return "".join(parts) + text[done:]


def _clauses(text: str, voice_file: str, tie: str, pipers: bool) -> Iterator[str]:
    start = 0
    clauses = espeak.clauses(text, voice_file, tie, pipers=pipers)
    for number, (ipa, read) in enumerate(clauses, 1):
        end = read if number == len(clauses) else read - 1  # it looks one character into the next clause
        clause, start = text[start:end].strip(), end
        ipa = _LANGUAGE_SWITCH.sub("", ipa).strip()
        if len(ipa.replace(tie, "")) > _MAX_CLAUSE_IPA and (middle := len(clause) // 2):
            cut = clause.rfind(" ", middle // 2, middle) + 1 or middle
            yield from _clauses(clause[:cut], voice_file, tie, pipers)
            yield from _clauses(clause[cut:], voice_file, tie, pipers)
        elif ipa:
            yield ipa + _closing_mark(clause)


def _closing_mark(clause: str) -> str:
    clause = clause.rstrip(_CLOSERS)
    if clause.endswith("..."):
        return ""
    run = clause[len(clause.rstrip("?!")) :]  # of "?!", the first counts
    return _MARKS.get(run[:1] or clause[-1:], "")
