"""What the rules need to know about a language, and the notation in which it is written down."""

import re
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field

Table = Mapping[str, str]
Respellings = tuple[tuple[str, str], ...]  # (pattern, template) rows, applied in order
NEVER = "(?!)"  # a pattern that matches nothing


def table(rows: str) -> dict[str, str]:
    """Read "written=said; written=said". Several written forms may share a row: "lb|lbs=pound(s)"."""
    pairs = (" ".join(row.split()).rpartition("=") for row in rows.split(";") if row.strip())
    return {written: said for forms, _, said in pairs for written in forms.split("|")}


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


@dataclass(frozen=True)
class Noun:
    one: str
    many: str
    gender: str  # "m", "f", or "" for a noun before which a number is said as in counting


def noun(entry: str) -> Noun:
    """Read "hertz", "meter(s)", "f(oo/ee)t" or "f:Stunde(n)". A noun is masculine by default."""
    gender, colon, name = entry.rpartition(":")
    ending = r"\((?:([^()/]*)/)?([^()]*)\)"
    return Noun(re.sub(ending, r"\1", name), re.sub(ending, r"\2", name), gender if colon else "m")


@dataclass(frozen=True, kw_only=True)
class Stops:
    """Which dots end a sentence. Patterns are searched for in the text that leads up to the dot."""

    never_last: Set[str] = frozenset()  # abbreviations that need a word after them: "Dr.", "e.g."
    maybe_last: Set[str] = frozenset()  # these end a sentence only before one of `openers`: "Inc."
    before_numbers: Set[str] = frozenset()  # "No.", "fig."
    openers: Set[str] = frozenset()  # words that have a capital only at the start of a sentence
    usually_last: str = NEVER  # abbreviations that end a sentence before any capital but `carries_on`: "etc."
    carries_on: str = NEVER
    ordinary: str = NEVER  # what only looks like an abbreviation: "plan B."
    street: str = NEVER  # where one of `never_last` names a street: "12 Elm Dr."
    dotted_ordinals: bool = False  # "3." is "third"
    spaced_quotes: bool = False  # « Pourquoi ? »
    unlisted: bool = True  # a short word before a small letter is taken for an abbreviation


@dataclass(frozen=True, kw_only=True, eq=False)
class Locale:
    """One language's data. A pattern that describes what comes before something is matched up to it."""

    cldr: str  # the name of its CLDR spell-out rules
    regions: Mapping[str, Mapping[str, object]] = field(
        default_factory=dict
    )  # fields that differ, by "GB IE"
    stops: Stops
    respellings: Respellings = ()  # forms that only this language has, rewritten before any other rule
    words: Table  # the small words that rules put between numbers
    function_words: Set[str]  # common words that are no nouns, so a number before one counts nothing

    decimal: str  # the decimal mark; the other of "." and "," groups digits
    either_mark: bool = False  # both conventions are in use, and ",500" always groups thousands
    cardinals: Table  # CLDR rule sets by gender, with "" for counting
    ordinals: Table  # by form; "m" is the default
    years: str = "numbering"  # the rule set for years
    polish: Respellings = ()  # applied to numbers once they are words
    feminine_polish: Respellings = ()  # agreement that CLDR lacks: "doscientas mil"
    decimals_as_number: int = 0  # up to this many decimal places are read as one number
    singular_below_two: bool = False
    attributive: bool = False  # "a 5 dollar bill"
    longest_amount: int = 12  # digits; a longer run without grouping is a code
    feminine: str = NEVER  # nouns, by their ending
    neuter: str = NEVER
    counted: str = NEVER  # a word that makes the number before it an amount, and no year
    suffixes: str = NEVER  # what joins a number in one word: "3fach"
    scales: Table  # "million" and its short forms, as nouns

    ordinal_suffixes: Table = field(default_factory=dict)  # to the form that each asks for
    ordinal_contexts: Respellings = ()  # (what comes before, form), where the suffix does not tell
    ranked: str = NEVER  # nouns before which the "1." that opens a line is an ordinal, and no list item
    before_rating: str  # makes "4/5" a mark or a place in a series
    parts: Table  # denominators, as nouns, that `part` does not give
    part: Callable[[int, str, str], str]  # a denominator from its value, its cardinal and its ordinal
    fractions: Table  # templates

    months: Table  # by their short forms, in order
    weekdays: Table
    month_first: bool = False  # in 3/4/2021
    ordinal_days: bool = False  # otherwise only the first of the month is an ordinal
    dates: Table  # templates
    before_date: str  # makes "3/4" a date
    before_year: str = NEVER
    before_time: str
    hour_signs: str = NEVER  # may follow a time of day: "Uhr"
    clock: Table  # templates, and the words for a.m. and p.m.

    currencies: Table  # by ISO code: the unit and its hundredth, as nouns
    currency_signs: Table = field(default_factory=dict)  # to ISO codes, besides the international ones
    prefixes: Table  # of the SI
    units: Table  # nouns
    compass: Table

    before_code: str  # words after which digits are read one by one
    code_fillers: str  # words that may stand between those and the digits
    phone: str = NEVER  # a national telephone number
    phone_words: Table = field(default_factory=dict)  # groups with a reading of their own, before the last
    phone_pairs: bool = False
    before_pairs: str = NEVER  # numbers that are read in twos: "room 214"
    after_pairs: str = NEVER
    postcode: str = NEVER  # what follows five digits that are one: the town of "10115 Berlin"
    states: Table = field(default_factory=dict)  # postal abbreviations, after a town

    numbered: str  # nouns that take a Roman numeral
    rulers: str  # names that do
    ruler_ordinals: int  # the highest such numeral that is an ordinal
    numeral_as_word: str = NEVER  # from the numeral on: the pronoun I
    numeral_suffixes: str = "[ºª]"  # those of `ordinal_suffixes` that a Roman numeral takes
    before_oblique: str = NEVER  # prepositions that decline a ruler's numeral
    ordinal_numerals: bool = False  # a Roman numeral before a noun is an ordinal: "XX secolo"

    titles: Table  # before a name, with or without their dot
    linking: Table  # never last in a sentence
    before_numbers: Table
    abbreviations: Table  # with a dot
    undotted: Table
    symbols: Table
    separators: Table  # in addresses
