"""One language's rules, in the order in which they apply."""

import functools
import re

from sayso_backend.text.locales.schema import Locale
from sayso_backend.text.rules import rules
from sayso_backend.text.traced import Traced
from sayso_backend.text.written.abbreviations import abbreviations, number_labels
from sayso_backend.text.written.addresses import addresses
from sayso_backend.text.written.capitals import capitals
from sayso_backend.text.written.codes import codes, states
from sayso_backend.text.written.dates import dates, day_and_month_names, decades, years
from sayso_backend.text.written.fractions import fractions
from sayso_backend.text.written.measures import Units, measures
from sayso_backend.text.written.money import money
from sayso_backend.text.written.numbers import Numbers, plain_numbers
from sayso_backend.text.written.numerals import roman_numerals
from sayso_backend.text.written.ordinals import ordinals
from sayso_backend.text.written.serials import serials
from sayso_backend.text.written.symbols import arithmetic, ranges, signs, symbols
from sayso_backend.text.written.times import times

_DIGIT = re.compile(r"[\d¼-¾⅐-⅞²³¹⁰-₉]")


class Speller:
    def __init__(self, locale: Locale) -> None:
        self.numbers = numbers = Numbers(locale)
        units = Units(locale)
        self._first = rules(
            *addresses(locale),
            *states(numbers),
            *capitals(locale),
            *locale.respellings,
            *number_labels(locale),
            *day_and_month_names(locale),
            *roman_numerals(numbers),
        )
        # The order matters: "1984" is a year only if no earlier rule took it for a price, a length or a code.
        self._digits = rules(
            *dates(numbers),
            *times(numbers, units),
            *codes(numbers),
            *signs(numbers),
            *money(numbers, units),
            *ranges(locale),
            *fractions(numbers, units),
            *decades(numbers),
            *measures(numbers, units),
            *ordinals(numbers),
            *arithmetic(locale),
            *serials(numbers),
            *years(numbers, units),
            *plain_numbers(numbers),
        )
        self._last = rules(*abbreviations(locale), *symbols(locale))

    def spell_out(self, text: Traced) -> Traced:
        text = self._first(text)
        return self._last(self._digits(text) if _DIGIT.search(text.text) else text)


@functools.cache
def speller(locale: Locale) -> Speller:
    return Speller(locale)
