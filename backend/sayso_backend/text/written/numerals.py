"""Roman numerals."""

import re

from sayso_backend.text.locales.schema import word_set
from sayso_backend.text.roman import roman_value
from sayso_backend.text.rules import Match, Rule, after, follows
from sayso_backend.text.written.abbreviations import full_stop, letters
from sayso_backend.text.written.numbers import Numbers
from sayso_backend.text.written.ordinals import agreeing

_ROMAN = r"(?P<numeral>[IVXLCDM]++)(?![\w&]|-\w|'(?!s\b)|\.[A-Z])"
_LETTERS = word_set("C D L M CD DC MD")  # even after "part" or "type"
_NEED_A_NAME = word_set("IV VI XI XX XXX")  # alone, these are more often letters
_QUEEN = re.compile(r".*(?:a|beth|Isabel|rine|Marie)")


def roman_numerals(numbers: Numbers) -> list[Rule]:
    locale = numbers.locale
    dot = r"\.?" if locale.stops.dotted_ordinals else ""

    def is_word(match: Match) -> bool:
        return bool(re.match(locale.numeral_as_word, match.string[match.start("numeral") :]))

    def numbered(match: Match) -> str:
        label, numeral = match["label"], match["numeral"]
        number = roman_value(numeral)
        if not number or numeral in _LETTERS or (is_word(match) and not follows(match, "(?i:world) ")):
            return match[0]
        return f"{label} {numbers.cardinal(number)}"

    def ruler(match: Match) -> str:
        name, numeral = match["name"] + (match["surname"] or ""), match["numeral"]
        number = roman_value(numeral)
        is_initial = len(numeral) == 1 and (match["surname"] or re.match(r"\. [A-Z]", after(match)))
        if not 0 < number < 40 or is_initial or (is_word(match) and " " not in match["name"]):
            return match[0]
        if number > locale.ruler_ordinals:
            return f"{name} {numbers.cardinal(number)}"
        form = "f" if _QUEEN.fullmatch(match["name"]) else "m"
        if form == "m" and follows(match, rf"\b(?:{locale.before_oblique}) (?:[A-Z]\w+ )?"):
            form = "oblique"
        template = locale.words.get(f"ruler {form}", locale.words["ruler"])
        return f"{name} {template.format(numbers.ordinal(number, form))}{full_stop(match)}"

    def suffixed(match: Match) -> str:
        number = roman_value(match[1])
        return f"{number}{match[2]}" if number else match[0]

    def letter(match: Match) -> str:
        """One letter is a numeral only before a century or a name, or as the V of a sequel."""
        number, gender = roman_value(match["numeral"]), numbers.next_gender(match)
        is_ranking = follows(match, r"\b[a-zà]{1,5}[ ']") and re.match(r" (?:[A-Z]|s[eé]c)", after(match))
        if locale.ordinal_numerals and gender and number <= 10 and is_ranking:
            return agreeing(numbers, number, gender, match)
        is_sequel = number == 5 and follows(match, r"\b(?:Rocky|[A-Z][a-z]+ [A-Z][a-z]+) ")
        return numbers.cardinal(5) if is_sequel and "." not in match[0] + after(match)[:1] else match[0]

    def alone(match: Match) -> str:
        numeral = match["numeral"]
        number, ending = roman_value(numeral), match[0][len(numeral) :]
        if len(numeral) == 1:
            return letter(match)
        if not number or (len(numeral) < 4 and not set(numeral) <= set("IVX")):
            return match[0]
        if ending and not full_stop(match):
            return f"{number}."
        if locale.ordinal_numerals and (gender := numbers.next_gender(match)):
            return agreeing(numbers, number, gender, match)
        after_name = follows(match, r"\b(?!An |The )[A-Z][a-z]+ ")
        if numeral in _NEED_A_NAME and not after_name and match.string.strip(" .") != numeral:
            return letters(numeral, "-") + ending  # or espeak-ng would say "Roman four"
        return (numbers.year(number) if number > 1000 else numbers.cardinal(number)) + ending

    return [
        (rf"\b(?P<label>(?i:{locale.numbered})) {_ROMAN}", numbered),
        (rf"\b(?P<name>{locale.rulers})(?P<surname>(?: [A-Z]\.)? [A-Z][a-z]+)?? {_ROMAN}{dot}", ruler),
        (rf"\b([IVX][IVXL]*+)({locale.numeral_suffixes})(?!\w)", suffixed),
        (rf"(?<![\w&./-]){_ROMAN}{dot}", alone),
        (r"(?<![^\s(])(?:i{2,3}|iv|vi{1,3}|ix|xi{1,3})(?=\))", lambda m: str(roman_value(m[0].upper()))),
    ]
