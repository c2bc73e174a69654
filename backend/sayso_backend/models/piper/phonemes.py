"""A sentence to a Piper voice's symbols, as Piper itself makes them."""

import functools
import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace

from sayso_backend.capabilities.synthesis import Run
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.errors import InvalidRequest
from sayso_backend.models.spelling import spelt
from sayso_backend.text import espeak
from sayso_backend.text.alignment import pieces
from sayso_backend.text.ipa import VOWELS, Overrides, overrides
from sayso_backend.text.languages import language_code, language_name
from sayso_backend.text.phonemes import espeak_voice, phonemize

PAD, BEGIN, END = "_^$"

# Piper's build of espeak-ng reads these languages differently from the release. Without that build, rules
# make up the difference where it is regular.
_VOWEL = f"[{VOWELS}]"
_GLIDE = re.compile(f"(?:(?<=i)|(?<=iː))(?= ?[ˈˌ]?{_VOWEL})"), "ʲ"
_TAP = re.compile(f"(?<!{_VOWEL})(?<!{_VOWEL}ː)r(?!ɾ)|r(?!ɾ|[ˈˌ]?{_VOWEL})"), "ɾ"
_REVISIONS = {
    "es": [_GLIDE, (re.compile(r"(?<=\bsˈe)r\b"), "ɾ")],
    "eu": [_GLIDE],
    "it": [_GLIDE, _TAP],
    "pt": [],
    "sv": [],
    "zh": [],
}
_ARABIC_LETTER, _ARABIC_VOWEL = re.compile("[\u0621-\u064a]"), re.compile("[\u064b-\u0652]")
_TASHKEEL_THRESHOLD = 0.8  # Piper's


class Alphabet:
    def __init__(self, file: ModelFile, symbol_count: int) -> None:
        self.language = file.text("piper.espeak_voice")
        self._ids = dict(zip(file.texts("piper.phonemes"), file.integers("piper.phoneme_ids"), strict=False))
        clusters = file.texts("piper.vowel_clusters") if file.has("piper.vowel_clusters") else []
        if not (
            {PAD, BEGIN, END, *clusters} <= self._ids.keys()
            and all(0 <= i < symbol_count for i in self._ids.values())
        ):
            raise file.error("its phonemes do not agree with its embedding table")
        self._phonemes = self._ids.keys() - {PAD, BEGIN, END}
        self._symbol = re.compile("|".join([*map(re.escape, sorted(clusters, key=len, reverse=True)), "."]))

    def voice_for(self, language: str) -> str:
        """The espeak-ng voice. A voice learnt one accent's phonemes, and keeps them for its own language."""
        code = language_code(language)
        if not language or code == language_code(self.language):
            return self.language
        if code in ("ja", "zh"):  # espeak-ng names kanji as letters, and other voices learnt no tones
            message = f"this voice cannot speak {language_name(code)}; `kokoro` can"
            raise InvalidRequest(message, param="language")
        if (voice := espeak_voice(language)) is None:
            raise InvalidRequest(f"espeak-ng has no language {language!r:.40}", param="language")
        return voice

    def spell(self, sentence: str, voice: str, ipa: Overrides, limit: int, *, words: bool) -> list[Run]:
        def pronounce(text: str) -> str:
            return as_piper_reads(_vowelled(text) if voice == self.language == "ar" else text, voice)

        given = overrides(sentence, ipa, voice)
        found = spelt(pieces(sentence, pronounce, given, words=words), self._phonemes, limit, self._encode)
        return [replace(run, phonemes=run.phonemes.replace("c\u0327", "ç")) for run in found]

    def _encode(self, run: str) -> tuple[list[int], list[int]]:
        """A pad goes between every two symbols. A sound starts in the pad before it."""
        symbols = self._symbol.findall(run)
        places = [2 * number + 1 for number, symbol in enumerate([*symbols, END]) for _ in symbol]
        padded = [self._ids[each] for symbol in (BEGIN, *symbols) for each in (symbol, PAD)]
        return [*padded, self._ids[END]], places


def as_piper_reads(text: str, voice: str) -> str:
    code = language_code(voice)
    pipers = code in _REVISIONS and espeak.piper_folder() is not None
    ipa = phonemize(text, voice, pipers=pipers)
    for pattern, replacement in () if pipers else _REVISIONS.get(code, ()):
        ipa = pattern.sub(replacement, ipa)
    return unicodedata.normalize("NFD", ipa)


def _vowelled(text: str) -> str:
    """Arabic is written without its short vowels, and the voices were trained with them."""
    if len(_ARABIC_VOWEL.findall(text)) * 3 >= len(_ARABIC_LETTER.findall(text)):
        return text
    return _diacritizer()(text)


@functools.cache
def _diacritizer() -> Callable[[str], str]:
    try:
        from piper.tashkeel import TashkeelDiacritizer
    except ImportError:
        message = "this voice needs Arabic with its vowel marks; write them, or install Sayso's `piper` extra"
        raise InvalidRequest(f"{message} (pip install '.[piper]'), which adds them", param="input") from None
    return functools.partial(TashkeelDiacritizer(), taskeen_threshold=_TASHKEEL_THRESHOLD)
