"""Shouting. A voice spells out short words in capitals, so those that are no acronyms lose them."""

import re

from sayso_backend.text.locales.schema import Locale, word_set
from sayso_backend.text.roman import roman_value
from sayso_backend.text.rules import Match, Rule, follows

_WORD = r"[A-ZÀ-ÖØ-Þ]++(?:'[A-Z]++)?"
_ACRONYMS = word_set(
    """AI API ATM CEO CFO CIA CPU CTO DIY DNA EU EUR FAQ FBI GPU HIV IBM ID IP IRS NBA NSA NYC OK UAE UFO UI
    UK URL USA USB USD VIP"""
)


def capitals(locale: Locale) -> list[Rule]:
    def is_common(word: str) -> bool:
        return len(word) > 1 and word.lower() in locale.function_words

    def quietened(word: Match) -> str:
        text = word[0]
        is_country = text == "US" and follows(word, r"\bTHE ")
        is_numeral = roman_value(text) and (text == "I" or set(text) <= set("IVX")) and not is_common(text)
        has_vowel = re.search("[AEIOUYÀ-Ý]", text)
        is_letter = len(text) == 1 and text.lower() not in locale.function_words
        keeps = (
            (text in _ACRONYMS and not is_common(text))
            or is_country
            or is_numeral
            or is_letter
            or not has_vowel
        )
        return text if keeps else text.lower()

    def run(match: Match) -> str:
        words = re.findall(_WORD, match[0])
        is_shouted = any(map(is_common, words)) or (
            len(words) > 1 and max(map(len, words)) > 3 and not follows(match, "[a-z],? ")
        )
        if len(words) == 1:  # stress on one word: "do NOT go"
            is_shouted = is_shouted and len(words[0]) > 2
        return re.sub(_WORD, quietened, match[0]) if is_shouted else match[0]

    return [(rf"(?<![\w.&$-]){_WORD}(?:[,:;]? \"?{_WORD}(?![\w&$]|\.\w))*(?![\w&$]|\.\w|-\d)", run)]
