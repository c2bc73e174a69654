"""Whole numbers in the languages for which CLDR has spell-out rules and Sayso has no data of its own."""

import functools

from unicode_rbnf import RbnfEngine
from unicode_rbnf.engine import RbnfError

from sayso_backend.text.rules import Match, Rewriter, rules

# Here the counter after a number decides how it is read, which the voice's own dictionary knows.
_COUNTERS = ("ja", "ko", "yue", "zh")
# Elsewhere a year is read as any number is, or in a case that only the sentence can tell.
_YEARS_IN_HUNDREDS = ("af", "da", "fo", "is", "lb", "nl", "nn", "no", "sv")


@functools.lru_cache(maxsize=16)
def cardinals(language: str) -> Rewriter:
    """A number that touches a mark or a letter is left to espeak-ng, which knows what those mean."""
    language = "no" if language == "nb" else language
    if language in _COUNTERS or language not in RbnfEngine.get_supported_languages():
        return rules()
    engine = RbnfEngine.for_language(language)

    def spelled(match: Match) -> str:
        number = int(match[0].replace(" ", ""))
        is_year = language in _YEARS_IN_HUNDREDS and len(match[0]) == 4 and 1100 <= number <= 1999
        try:
            return engine.format_number(number, ruleset_names=["spellout-numbering" + "-year" * is_year]).text
        except RbnfError:
            return str(number)

    number = r"[1-9]\d{0,2}(?: \d{3}){1,3}+|[1-9]\d{0,8}|0"
    return rules((rf"(?<![^\s(\"])(?<!\d )(?:{number})(?=[,;!?)\"]*(?:$| (?!\d))|\.$)", spelled))
