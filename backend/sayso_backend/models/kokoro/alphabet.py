"""espeak-ng's IPA, respelt in the alphabet that Kokoro was trained on.

That alphabet has one symbol for each diphthong and affricate, and fewer sounds for English.
"""

import re

from sayso_backend.text.phonemes import phonemize

TIE = "^"


def _table(pairs: str) -> dict[str, str]:
    return dict(pair.split("=") for pair in pairs.split())


_EVERYWHERE = "a^ɪ=I a^ʊ=W e^ɪ=A ɔ^ɪ=Y d^ʒ=ʤ t^ʃ=ʧ ^= "
_ENGLISH = _EVERYWHERE + "e=A o=ɔ ɐ=ə ɚ=əɹ ə^l=ᵊl r=ɹ x=k ç=k ɬ=l ɾ=T ʔ=t ʲ= \u0303= "
_SPELLINGS = {
    "en-us": _table(_ENGLISH + "o^ʊ=O ɜː=ɜɹ ɜːɹ=ɜɹ ɪə=iə ː="),
    "en-gb": _table(_ENGLISH + "ə^ʊ=Q e^ə=ɛː iə=ɪə i^ə=ɪə"),
}
_OTHER_SPELLINGS = _table(_EVERYWHERE + "o^ʊ=O ə^ʊ=Q d^z=ʣ t^s=ʦ s^s=S -=")
_PAIRS = re.compile("a(?=[ɪʊ])|[eɔ](?=ɪ)|[oə](?=ʊ)|d(?=ʒ)|t(?=ʃ)|e(?=ə)")
# What a dictionary of the other accent writes, and British ones for the vowel of "dress".
_ACCENTS = {"en-us": _table("əʊ=oʊ ɒ=ɑ eə=ɛ eɪ=eɪ e=ɛ"), "en-gb": _table("oʊ=əʊ æ=a eə=eə eɪ=eɪ e=ɛ")}


def respell(ipa: str, language: str) -> str:
    """`ipa` has ties inside phonemes of several letters. The longest match wins."""
    if language in _SPELLINGS:
        ipa = re.sub("ʔˌ?n\u0329", "tn", ipa)
        ipa = re.sub("(\\S)\u0329", r"ᵊ\1", ipa)  # a syllabic consonant
        ipa = re.sub("ʲ(?=[oə])", "j", ipa)
    return _replaced(ipa, _SPELLINGS.get(language, _OTHER_SPELLINGS))


def respell_untied(ipa: str, language: str) -> str:
    """For a caller's own IPA."""
    if language in _ACCENTS:
        ipa = _replaced(ipa, _ACCENTS[language])
    ipa = ipa.replace("c\u0327", "ç")
    return respell(_PAIRS.sub(rf"\g<0>{TIE}", ipa), language)


def by_espeak(text: str, language: str) -> str:
    return respell(phonemize(text, language, tie=TIE), language)


def _replaced(text: str, table: dict[str, str]) -> str:
    pattern = "|".join(map(re.escape, sorted(table, key=len, reverse=True)))
    return re.sub(pattern, lambda match: table[match[0]], text)
