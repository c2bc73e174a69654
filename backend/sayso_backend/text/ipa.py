"""IPA as dictionaries write it, to IPA as espeak-ng writes it, which is what the voices learnt."""

import re
import unicodedata
from collections.abc import Sequence

from sayso_backend.text.languages import language_code

Overrides = Sequence[tuple[int, int, str]]  # the start and end of some characters, and their IPA

VOWELS = "aeiouyæɐɑɒɔəɘɚɛɜɝɞɤɨɪɯɵɶʉʊʌʏøœᵻ"
# Look-alikes from the keyboard, ligatures, and marks of syllables, ties and optional sounds.
_PLAIN = str.maketrans(
    {"g": "ɡ", "'": "ˈ", "’": "ˈ", ",": "ˌ", ":": "ː", "ʤ": "dʒ", "ʧ": "tʃ", "ʦ": "ts", "ʣ": "dz", "ɝ": "ɜː"}
    | dict.fromkeys("./[]()-‿\u0361\u035c\u032f\u032c")
)
_ENGLISH = str.maketrans({"r": "ɹ", "ɫ": "l"})
_POSSESSIVE = re.compile(r"['’]s\b")
_STRESS = re.compile(f"([ˈˌ])([^{VOWELS}ˈˌ ]+)(?=[{VOWELS}])")
_UNSTRESSED = re.compile(f"(?<![^ ])([^{VOWELS}ˈˌ ]*)([{VOWELS}][^ˈˌ ]*)(?![^ ])")


def overrides(sentence: str, ipa: Overrides, language: str) -> list[tuple[int, int, str]]:
    """In espeak-ng's manner. In English, each takes in an 's that follows it."""
    found = []
    for start, end, written in ipa:
        sound = _for_espeak(written, language)
        if language_code(language) == "en" and sound and _POSSESSIVE.match(sentence, end):
            sound += "ɪz" if sound[-1] in "szʃʒ" else "s" if sound[-1] in "ptkfθ" else "z"
            end += 2
        found.append((start, end, sound))
    return found


def _for_espeak(ipa: str, language: str) -> str:
    """Stress goes right before the vowel. A word that marks none is stressed on its first."""
    ipa = " ".join(unicodedata.normalize("NFD", ipa).translate(_PLAIN).split())
    if language_code(language) == "en":
        ipa = ipa.translate(_ENGLISH)
    if "ˈ" not in ipa:
        ipa = _UNSTRESSED.sub(r"\1ˈ\2", ipa)
    return _STRESS.sub(r"\2\1", ipa)
