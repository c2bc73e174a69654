"""Ordinals, in the form that agrees with the words around them."""

import re

from sayso_backend.text.characters import LIST_MARK
from sayso_backend.text.locales.schema import Locale
from sayso_backend.text.rules import Match, Rule, any_of, follows
from sayso_backend.text.written.abbreviations import full_stop
from sayso_backend.text.written.numbers import START, Numbers


def ordinal_form(locale: Locale, match: Match) -> str:
    """The form that the words before an ordinal ask for, if they do."""
    asked = (form for context, form in locale.ordinal_contexts if follows(match, rf"(?i:\b(?:{context})) "))
    return next(asked, "")


def agreeing(numbers: Numbers, number: int, form: str, match: Match) -> str:
    """An ordinal in the form that its suffix or context gives, adjusted to the noun after it."""
    adjusted = f"{form} before {numbers.next_gender(match)}"
    return numbers.ordinal(number, adjusted if adjusted in numbers.locale.ordinals else form)


def ordinals(numbers: Numbers) -> list[Rule]:
    locale = numbers.locale

    def suffixed(match: Match) -> str:
        number = int(re.sub(r"\D", "", match[1]))
        return agreeing(numbers, number, locale.ordinal_suffixes[match[2]], match) if number else match[0]

    def dotted(match: Match) -> str:
        form = ordinal_form(locale, match)
        if full_stop(match) and not form and match.start():
            return match[0]  # "Es waren 20."
        form = form or ("m" if full_stop(match) else "bare")
        return agreeing(numbers, int(match[1]), form, match) + full_stop(match)

    group = "," if locale.decimal == "." else r"\."
    number = rf"{START}(\d{{1,6}}(?:{group}\d{{3}}){{0,2}})"
    table: list[Rule] = [(rf"{number}\.?({any_of(locale.ordinal_suffixes)})(?!\w)", suffixed)]
    if locale.stops.dotted_ordinals:
        dot = rf"\.(?![\d.])|{LIST_MARK}(?= (?:{locale.ranked})\b)"
        table.append((rf"{START}(\d{{1,3}}|1000)(?:{dot})", dotted))
    return table
