"""The languages that Kokoro speaks, and where each gets its phonemes."""

import functools
from collections.abc import Iterable

from sayso_backend.errors import InvalidRequest
from sayso_backend.models.kokoro import east_asian, lexicon
from sayso_backend.models.kokoro.alphabet import by_espeak, respell_untied
from sayso_backend.models.kokoro.english import english_pieces
from sayso_backend.text.alignment import Piece, pieces
from sayso_backend.text.ipa import Overrides, overrides
from sayso_backend.text.languages import language_code

# A voice's name starts with a letter for its language.
VOICE_LANGUAGES = {
    "a": "en-US", "b": "en-GB", "e": "es", "f": "fr-FR", "h": "hi", "i": "it", "p": "pt-BR",
    "j": "ja", "z": "zh",
}  # fmt: skip
_ESPEAK_VOICES = {"en": "en-us", "es": "es", "fr": "fr-fr", "hi": "hi", "it": "it", "pt": "pt-br"}


def espeak_language(requested: str, own: str) -> str:
    """ "ja", "zh" or an espeak-ng voice, for a request's language or else for the Kokoro voice's `own`."""
    tag = (requested or own).strip().lower().replace("_", "-")
    code, param = language_code(tag), "language" if requested else "voice"
    if code == "en":
        accent = tag if tag in ("en-us", "en-gb") else own.lower()
        return "en-gb" if accent == "en-gb" else "en-us"
    if code in _ESPEAK_VOICES:
        return _ESPEAK_VOICES[code]
    if code in east_asian.PACKAGES:
        east_asian.require(code, param)
        return code
    spoken = "English, Spanish, French, Hindi, Italian, Portuguese, Japanese and Chinese"
    raise InvalidRequest(f"kokoro cannot speak {tag!r:.40}; it speaks {spoken}", param=param)


def pronounced(sentence: str, language: str, ipa: Overrides = (), *, words: bool = False) -> Iterable[Piece]:
    """`language` is what `espeak_language` gives."""
    given = [(a, b, respell_untied(sound, language)) for a, b, sound in overrides(sentence, ipa, language)]
    if language in east_asian.PACKAGES:
        english = functools.partial(pronounce, language="en-us")
        return pieces(sentence, lambda text: east_asian.read(text, language, english), given, words=words)
    if language_code(language) == "en" and lexicon.folder():
        return english_pieces(sentence, language, given)
    return pieces(sentence, lambda text: by_espeak(text, language), given, words=words)


def pronounce(text: str, language: str) -> str:
    return "".join(piece.phonemes for piece in pronounced(text, language))
