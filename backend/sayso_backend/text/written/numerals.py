"""Ordinals and Roman numerals."""

import re

from sayso_backend.text.characters import LIST_MARK
from sayso_backend.text.locales.schema import Locale
from sayso_backend.text.roman import roman_value
from sayso_backend.text.rules import Match, Rule, any_of, follows
from sayso_backend.text.written.abbreviations import full_stop
from sayso_backend.text.written.numbers import START, Numbers

_ROMAN = r"(?P<numeral>[IVXLCDM]++)(?![\w&]|-\w|'(?!s\b)|\.[A-Z])"
# What follows the numeral I, but hardly ever the English pronoun.
_AFTER_NUMERAL = re.compile(
    r"[.,:;?!)]|'s\b| *$| (?:of|is|and|in|to|began|ended|has|covers|reigned|trials?)\b"
)
_NOT_NUMERALS = (
    "XL",
    "XXL",
    "XXX",
    "LI",
    "LIV",
    "CV",
    "CD",
    "DC",
    "MD",
    "MC",
    "MM",
    "CM",
    "CC",
    "DI",
    "MI",
    "CI",
)
_ALSO_WORDS = (
    *_NOT_NUMERALS,
    "MIX",
    "DIV",
    "CLI",
    "MCI",
    "DVI",
    "MMC",
    "CDI",
    "CCC",
    "MMM",
    "CIV",
    "DCC",
    "LX",
    "LV",
)


def ordinal_form(locale: Locale, match: Match) -> str:
    """The form that the words before an ordinal ask for, if they do."""
    return next(
        (form for context, form in locale.ordinal_contexts if follows(match, rf"(?i:\b(?:{context})) ")), ""
    )


def _agreeing(numbers: Numbers, number: int, form: str, match: Match) -> str:
    """An ordinal in the form that its suffix or context gives, adjusted to the noun after it."""
    gender = numbers.next_gender(match)
    forms = numbers.locale.ordinals
    return numbers.ordinal(number, f"{form} before {gender}" if f"{form} before {gender}" in forms else form)


def ordinals(numbers: Numbers) -> list[Rule]:
    locale = numbers.locale

    def suffixed(match: Match) -> str:
        number = int(re.sub(r"\D", "", match[1]))
        return _agreeing(numbers, number, locale.ordinal_suffixes[match[2]], match) if number else match[0]

    def dotted(match: Match) -> str:
        form = ordinal_form(locale, match)
        if full_stop(match) and not form:
            return match[0]
        return _agreeing(numbers, int(match[1]), form or "bare", match) + full_stop(match)

    group = "," if locale.decimal == "." else r"\."
    table: list[Rule] = [
        (
            rf"{START}(\d{{1,6}}(?:{group}\d{{3}}){{0,2}})\.?({any_of(locale.ordinal_suffixes)})(?!\w)",
            suffixed,
        )
    ]
    if locale.stops.dotted_ordinals:
        table.append(
            (
                rf"{START}(\d{{1,3}}|1000)(?:\.(?![\d.])|{LIST_MARK}(?= (?:Jahrhundert|Platz|Kapitel)\b))",
                dotted,
            )
        )
    return table


def roman_numerals(numbers: Numbers) -> list[Rule]:
    locale = numbers.locale
    dot = r"\.?" if locale.stops.dotted_ordinals else ""

    def is_pronoun(match: Match) -> bool:
        return (
            locale.cldr == "en"
            and match["numeral"] == "I"
            and not _AFTER_NUMERAL.match(match.string, match.end())
        )

    def numbered(match: Match) -> str:
        label, numeral = match["label"], match["numeral"]
        is_letter = numeral in ("C", "D", "L", "M", "CD", "DC", "MD")
        is_war = label.lower() == "war"
        if (
            is_letter
            or not roman_value(numeral)
            or (is_pronoun(match) and not (is_war and follows(match, "(?i:world) ")))
        ):
            return match[0]
        if numeral == "X" and label.islower() and locale.cldr == "en":
            return match[0]
        return f"{label} {numbers.cardinal(roman_value(numeral))}"

    def ruler(match: Match) -> str:
        name, numeral = match["name"], match["numeral"]
        number, rest = roman_value(numeral), match.string[match.end() :]
        is_initial = len(numeral) == 1 and re.match(r"\. [A-Z]", rest)
        has_surname = bool(match["surname"])
        is_titled = " " in name or follows(match, r"\b(?:King|Queen|Pope) ")
        if (
            not 0 < number < 40
            or is_initial
            or (is_pronoun(match) and not is_titled)
            or (has_surname and len(numeral) == 1)
        ):
            return match[0]
        name += match["surname"] or ""
        if number > locale.ruler_ordinals:
            return f"{name} {numbers.cardinal(number)}"
        gender = "f" if re.fullmatch(r".*(?:a|beth|Isabel|rine|Marie)", match["name"]) else "m"
        template = locale.words.get(f"ruler {gender}", locale.words["ruler"])
        form = gender
        if (
            "ruler oblique" in locale.words
            and gender == "m"
            and follows(match, r"\b(?:von|mit|unter|bei|nach|zu) (?:[A-Z]\w+ )?")
        ):
            template, form = locale.words["ruler oblique"], "oblique"
        return f"{name} {template.format(numbers.ordinal(number, form))}{full_stop(match)}"

    def suffixed(match: Match) -> str:
        number = roman_value(match[1])
        is_word = len(match[1]) == 1 and match[0] not in ("Ier", "Ire", "Ière", "Ve", "Xe")
        return match[0] if is_word or not number else f"{number}{match[2]}"

    def alone(match: Match) -> str:
        numeral = match["numeral"]
        number, gender = roman_value(numeral), numbers.next_gender(match)
        after_name = follows(match, r"\b[A-Z][a-z]+ ") and not follows(match, r"\b(?:An|The|Size|Malcolm) ")
        if not number or numeral in _ALSO_WORDS or (len(numeral) < 4 and not set(numeral) <= set("IVX")):
            return match[0]
        if dot and match[0].endswith(".") and not full_stop(match) and len(numeral) > 1:
            return f"{number}."
        if locale.ordinal_numerals and gender and (len(numeral) > 1 or follows(match, r"\b[a-zà]{1,5}[ ']")):
            is_letter = len(numeral) == 1 and not re.match(r" (?:[A-Z]|s[eé]c)", match.string[match.end() :])
            return match[0] if is_letter else _agreeing(numbers, number, gender, match)
        is_sequel = after_name and not follows(match, r"^\W*\w+ (?<![yY] )") if numeral == "V" else after_name
        if (
            len(numeral) == 1
            and not (numeral == "V" and is_sequel and not match.string.startswith(".", match.end()))
        ) or (numeral in ("IV", "XX", "XI", "VI") and not after_name and match.string.strip(" .") != numeral):
            return match[0]
        return (numbers.year(number) if number > 1000 else numbers.cardinal(number)) + match[0][
            len(numeral) :
        ]

    suffixes = any_of(
        suffix for suffix in locale.ordinal_suffixes if locale.cldr == "fr" or not suffix.isascii()
    )
    return [
        (rf"\b(?P<label>(?i:{locale.numbered})) {_ROMAN}", numbered),
        (rf"\b(?P<name>{locale.rulers})(?P<surname>(?: [A-Z]\.)? [A-Z][a-z]+)?? {_ROMAN}{dot}", ruler),
        (rf"\b([IVX][IVXL]*+)({suffixes})(?!\w)", suffixed),
        (rf"(?<![\w&./-]){_ROMAN}{dot}", alone),
    ]
