"""Which writing systems a language's voices read, and Latin spellings for words in the others."""

import functools
import itertools
import re
import unicodedata
from collections import Counter

from anyascii import anyascii

from sayso_backend.text.languages import language_code

# By the first word of a letter's Unicode name, with the likeliest language first. Every voice reads Latin.
_LANGUAGES = {
    script: tuple(codes.split(","))
    for script, codes in (
        entry.split("=")
        for entry in """
        ARABIC=ar,fa,ur,ps,sd,ug ARMENIAN=hy,hyw BENGALI=bn,as,bpy CHEROKEE=chr CJK=zh,ja,yue,hak
        CYRILLIC=ru,uk,bg,sr,mk,be,kk,ky,tt,ba,mn,tg,cv,nog,bs DEVANAGARI=hi,mr,ne,sa,kok ETHIOPIC=am,ti
        GEORGIAN=ka GREEK=el,grc GUJARATI=gu GURMUKHI=pa HANGUL=ko HEBREW=he,yi KANA=ja KANNADA=kn KHMER=km
        LAO=lo MALAYALAM=ml MYANMAR=my,shn ORIYA=or SINHALA=si TAMIL=ta TELUGU=te THAANA=dv THAI=th TIBETAN=bo
        """.split()  # noqa: SIM905
    )
}
_OTHER_NAMES = {"HIRAGANA": "KANA", "KATAKANA": "KANA", "IDEOGRAPHIC": "CJK"}
_LETTERS_A_WORD = {"CJK": 1.5, "KANA": 2.5, "THAI": 4, "LAO": 4, "KHMER": 4}  # these have no spaces
_UNVOWELLED = ("ARABIC", "HEBREW")
_PINYIN = {"x": "sh", "q": "ch", "zh": "j"}
# espeak-ng spells out a word that starts in a way that its language's words do not.
_CONSONANT = "(?:[cgkpstz]h|[^aeiou])"
_HARD_START = re.compile(
    rf"^(?![bcfgp][lr]|[dt]r|s[cklmnptw]|[^aeiou]y|[cgkpstz]h[aeiouy])({_CONSONANT})(?![aeiou])"
)


@functools.lru_cache(maxsize=1 << 14)
def script_of(char: str) -> str:
    """The script of a letter or a vowel sign; "" for digits, punctuation and accents."""
    if unicodedata.category(char)[0] not in "LM":
        return ""
    name = re.split("[ -]", unicodedata.name(unicodedata.normalize("NFKC", char)[0], "CJK"))[0]
    if name in ("COMBINING", "MODIFIER", "VARIATION", "SPACE"):
        return ""
    return _OTHER_NAMES.get(name, name)


def languages_in(script: str) -> tuple[str, ...]:
    return _LANGUAGES.get(script, ())


def words_by_script(text: str) -> Counter[str]:
    """About how many words each script has. Chinese characters among kana count as kana."""
    words: Counter[str] = Counter()
    for script, stretch in _stretches(text):
        if script and not _is_symbol(script, stretch):
            words[script] += max(round(len(stretch) / _LETTERS_A_WORD.get(script, len(stretch))), 1)
    if words["KANA"] * 4 > words["CJK"]:
        words["KANA"] += words.pop("CJK", 0)
    return words


def can_read(text: str, language: str) -> bool:
    """False if most of the words are in scripts that the language is not written in."""
    if text.isascii():
        return True
    words, code = words_by_script(text), language_code(language)
    return sum(count for script, count in words.items() if _is_foreign(script, code)) * 2 <= words.total()


def romanized(text: str, language: str) -> str:
    """`text` with its foreign words in Latin letters, spelt so that they can be pronounced."""
    if text.isascii():
        return text
    code = language_code(language)
    return "".join(
        f" {_latin(stretch)} " if _is_foreign(script, code) and not _is_symbol(script, stretch) else stretch
        for script, stretch in _stretches(text)
    )


def _latin(word: str) -> str:
    """A word of any one script."""
    script = script_of(word[0])
    spelt = re.sub("[^a-z]", "", anyascii(word).lower())
    if script == "CJK":
        return re.sub("|".join(_PINYIN), lambda match: _PINYIN[match[0]], spelt)
    if script in _UNVOWELLED:
        return re.sub(f"((?>{_CONSONANT}))(?=[^aeiou])", r"\1a", spelt) + "a" * (len(spelt) == 1)
    return _HARD_START.sub(r"\1e", spelt)


def _stretches(text: str) -> list[tuple[str, str]]:
    letters = itertools.groupby(unicodedata.normalize("NFC", text), script_of)
    return [(script, "".join(stretch)) for script, stretch in letters]


def _is_foreign(script: str, code: str) -> bool:
    return script not in ("", "LATIN") and code not in languages_in(script)


def _is_symbol(script: str, stretch: str) -> bool:
    """A Greek letter on its own is said by name, as in "2 π r"."""
    return script == "GREEK" and len(stretch) == 1
