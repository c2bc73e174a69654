"""Dates and years."""

import re

from sayso_backend.text.characters import LIST_MARK
from sayso_backend.text.locales.schema import Locale, Table, noun
from sayso_backend.text.rules import Match, Rule, after, any_of, follows
from sayso_backend.text.written.abbreviations import full_stop
from sayso_backend.text.written.measures import Units
from sayso_backend.text.written.numbers import END, Numbers
from sayso_backend.text.written.ordinals import ordinal_form

_START = r"(?<![\w/$€£¥#])(?<!\d[.,:-])"
_DAY = r"(?:3[01]|[12]\d|0?[1-9])"
_MONTH = r"(?:1[012]|0?[1-9])"
_YEAR = r"(?:1\d|2[01])\d\d"
_ERA = r" ?(?:A-D|B-C|BCE|C-E|[vn]\. ?Chr|[ad]\. ?C)"


def _names(names: Table) -> dict[str, str]:
    """Each full name, by its short and its full form in small letters."""
    return {written.lower(): name for short, name in names.items() for written in (short, name)}


def _full(names: Table) -> str:
    return f"(?i:{any_of(set(names.values()))})"


def _either(names: Table) -> str:
    return rf"(?:{_full(names)}\b|(?i:{any_of(names)})\b\.?)"


def date(
    numbers: Numbers, day: int, month: int, year: str, *, month_first: bool, match: Match | None = None
) -> str:
    """A day of 0 leaves the month and the year. `match` is the date in its sentence."""
    templates = numbers.locale.dates
    name = list(dict.fromkeys(numbers.locale.months.values()))[month - 1]
    said_year = (
        numbers.year(int(year)) if len(year) > 2 else numbers.padded(year, numbers.locale.words.get("oh", ""))
    )
    if not day:
        return templates["month year"].format(month=name, year=said_year)
    month_first = month_first and "month first" in templates
    said = _with_day(numbers, _day(numbers, day, match), name, month_first, match)
    template = templates["year"] if month_first else templates["day first year"]
    return template.format(date=said, year=said_year) if year else said


def _day(numbers: Numbers, day: int, match: Match | None) -> str:
    if numbers.locale.ordinal_days or day == 1:
        return numbers.ordinal(day, (match and ordinal_form(numbers.locale, match)) or "date")
    return numbers.cardinal(day)


def _with_day(numbers: Numbers, day: str, month: str, month_first: bool, match: Match | None) -> str:
    said = numbers.locale.dates["month first" if month_first else "day first"].format(day=day, month=month)
    return said.removeprefix("the ") if match and follows(match, r"\b[Tt]he ") else said


def day_and_month_names(locale: Locale) -> list[Rule]:
    """Ranges of them, and short weekdays. "Sun" and "Jan" are words too, so they count only in a date."""
    days, to = _names(locale.weekdays), locale.words["to"]
    month = _either(locale.months)

    def span(names: dict[str, str]) -> Rule:
        one = rf"((?i:{any_of(names)}))\b"
        return (
            rf"\b{one}\.? ?[-–] ?{one}(\.(?!\W*$))?",
            lambda m: f"{names.get(m[1].lower(), m[1])} {to} {names.get(m[2].lower(), m[2])}",
        )

    short = any_of(locale.weekdays)
    return [
        span(days),
        span(_names(locale.months)),
        (
            rf"\b({short})\b(?:\.(?= \d)|\.?(?=,? (?:\d\d?\S{{0,2}} (?:\w\w )?)?{month}|,? \d\d?[./]\d))",
            lambda m: (
                m[0]
                if m[1].lower() in _names(locale.months) and follows(m, r"\d (?:\w\w )?")
                else locale.weekdays[m[1]]
            ),
        ),
    ]


def dates(numbers: Numbers) -> list[Rule]:
    locale = numbers.locale
    months, words = _names(locale.months), locale.words
    order = list(dict.fromkeys(locale.months.values()))
    month = _either(locale.months)
    link = rf"(?:{locale.dates['link']} )?" if "link" in locale.dates else ""
    suffix = (
        f"[.{LIST_MARK}]?" if locale.stops.dotted_ordinals else rf"(?:\.?{any_of(locale.ordinal_suffixes)})?"
    )
    days = rf"(?P<first>{_DAY}){suffix}(?: ?[-–] ?(?P<last>{_DAY}){suffix})?"

    def name(match: Match) -> str:
        return months.get(match["month"].rstrip(".").lower(), match["month"])

    def is_word(match: Match) -> bool:
        """A small "may" or "mar" is a word, unless a year follows."""
        written = match["month"]
        is_usual = written[0].isupper() or written == name(match) or written.endswith(".")
        is_common = written in ("may", "march", "mar", "set", "out", "ago", "sept", "gen", "mag", "dez")
        return not is_usual and is_common and not re.match(r"[^.]{0,8}\d{4}", after(match))

    def numeric(match: Match) -> str:
        first, second, year = int(match["first"]), int(match["second"]), match.groupdict().get("year") or ""
        month_first = second > 12 or (locale.month_first and first <= 12 and "." not in match[0])
        day, number = (second, first) if month_first else (first, second)
        if number > 12:
            return match[0]
        return date(numbers, day, number, year, month_first=month_first, match=match) + full_stop(match)

    def yearless(match: Match) -> str:
        is_padded = re.fullmatch(r"0\d/\d\d|\d\d/0\d", match[0])
        is_date = is_padded or follows(match, rf"(?i:\b(?:{locale.before_date})) ")
        is_share = re.match(r" (?:of|d[aeiou]\w{0,3})\b", after(match))
        return numeric(match) if is_date and not is_share else match[0]

    def named(match: Match, month_first: bool) -> str:
        if is_word(match):
            return match[0]
        said = f" {words['to']} ".join(
            _day(numbers, int(day), match) for day in match.group("first", "last") if day
        )
        said = _with_day(numbers, said, name(match), month_first, match)
        if "year link" in locale.dates and re.match(rf" {_YEAR}{END}", after(match)):
            return f"{said} {locale.dates['year link']}"
        return said + full_stop(match)

    def hyphenated(match: Match) -> str:
        if name(match) not in order:  # a look-alike letter, such as the long s
            return match[0]
        number = order.index(name(match)) + 1
        return date(numbers, int(match["day"]), number, match["year"], month_first=False, match=match)

    both = rf"{_START}(?P<first>{_DAY})(?P<mark>[-/.])(?P<second>{_DAY})(?P=mark)"
    table: list[Rule] = [
        (
            r"(?<=\d{4}-\d\d-\d\d)T(\d\d:[\d:]{2,5})(?:\.\d+)?(Z?)",
            lambda m: f" {words['at']} {m[1]}{' UTC' * len(m[2])}",
        ),
        (r"(\d[/.]\d{4}) ?[-–] ?(?=\d\d?[/.]\d)", rf"\1 {words['to']} "),
        (
            rf"(?<=\d)({suffix}) ?[-–] ?(?={_full(locale.months)} \d|{any_of(locale.months)}\.? \d)",
            rf"\1 {words['to']} ",
        ),
        (rf"({_full(locale.months)}) ?[-–] ?(?={_DAY}{suffix} {link}{month})", rf"\1 {words['to']} "),
        (
            rf"{_START}({_YEAR})([-/.])({_MONTH})\2({_DAY}){END}(?!-\d)",
            lambda m: date(numbers, int(m[4]), int(m[3]), m[1], month_first=locale.month_first, match=m),
        ),
        (rf"{both}(?P<year>{_YEAR}|(?<=/)\d\d|(?<=\d\d[-.]\d\d[-.])\d\d){END}(?!-\d)", numeric),
        (rf"{_START}(?P<day>{_DAY})([-/])(?P<month>{month})\2(?P<year>{_YEAR}|\d\d){END}", hyphenated),
        (rf"{_START}(?P<first>{_DAY})/(?P<second>{_DAY}){END}", yearless),
        (
            rf"{_START}({_MONTH})/((?:19|20)\d\d)(?<!\b\d/2000){END}",
            lambda m: date(numbers, 0, int(m[1]), m[2], month_first=False),
        ),
        (
            rf"{_START}{days} ?{link}(?P<month>{month})(?!,? {_DAY}\b(?![:.]\d| ?[ap]\.?m| ?h|\d))",
            lambda m: named(m, False),
        ),
    ]
    if locale.stops.dotted_ordinals:
        dotted = rf"{_START}(?P<first>{_DAY})[.{LIST_MARK}] ?(?P<second>{_MONTH})\."
        table.append((rf"{dotted}(?: ?(?P<year>{_YEAR}|(?<! )\d\d){END}|(?!\d))", numeric))
    if "month first" in locale.dates:
        table.append((rf"\b(?P<month>{month}) {days}{END}", lambda m: named(m, True)))
    table.append((rf"\b(?P<month>{month})(?=,? {link}(?:{_YEAR}|'\d\d)\b)", name))
    return table


def decades(numbers: Numbers) -> list[Rule]:
    """Numbers that take an ending: "the 1980s", "die 80er", "3-fach"."""
    locale = numbers.locale

    def plural(match: Match) -> str:
        number = int(match[1])
        if len(match[1]) == 2 and follows(match, r"\b(?:for|every|after|within|took|wait|of|a) "):
            return match[0]  # seconds
        said = numbers.year(number) if number > 1000 else numbers.cardinal(number).removeprefix("one ")
        return said[:-1] + "ies" if said.endswith("y") else said + "s"

    def joined(match: Match) -> str:
        number = int(match[1])
        stem = numbers.year(number) if match[2].startswith("er") else numbers.cardinal(number, "m")
        return stem + match[2]

    table: list[Rule] = [(rf"{_START}(\d{{1,6}})-?({locale.suffixes})\b", joined)]
    if "decade" in locale.words:
        table.append((r"(?<![\w.,])'?([12]\d\d0|100|[1-9]0)'?s\b", plural))
    return table


def years(numbers: Numbers, units: Units) -> list[Rule]:
    """Four digits are a year after a word that says so, or if they are recent and count nothing."""
    locale = numbers.locale
    if locale.years == "numbering":
        return []
    cue = rf"(?i:\b(?:{locale.before_year}|{_full(locale.months)}))[ -]|\(|(?:th|st|nd|rd), "

    amounts = {*units.by_name, *(noun(entry.split(",")[0]).many for entry in locale.currencies.values())}

    def year(match: Match) -> str:
        number, rest = int(match[0]), after(match)
        counts = re.match(rf" (?:{locale.counted})\b", rest)
        is_recent = 1900 < number < 2040 and number % 50 and re.split(r"\W+", f"{rest} ")[1] not in amounts
        is_year = follows(match, cue) or re.match(_ERA, rest) or is_recent or (number >= 1300 and not counts)
        return numbers.year(number) if is_year else match[0]

    return [
        (rf"(?<![\w/$€£¥#])(?<!\d[.,:])(?:1\d|20)\d\d{END}", year),
        (r"(?<![\w'])'(\d\d)\b(?!')", lambda m: numbers.padded(m[1], locale.words.get("oh", ""))),
    ]
