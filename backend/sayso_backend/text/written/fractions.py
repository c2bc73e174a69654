"""Fractions, and other numbers with a slash between them."""

import unicodedata

from sayso_backend.text.locales.schema import noun
from sayso_backend.text.rules import Match, Rule, after, any_of, follows
from sayso_backend.text.written.measures import Units
from sayso_backend.text.written.numbers import START, Numbers


def fraction(numbers: Numbers, above: int, below: int, gender: str = "m") -> str:
    """`gender` is that of the noun after it, with which a half agrees."""
    locale = numbers.locale
    if (above, below) == (1, 2) and gender and f"half {gender}" in locale.fractions:
        return locale.fractions[f"half {gender}"]
    entry = locale.parts.get(str(below)) or locale.part(
        below, numbers.cardinal(below), numbers.ordinal(below)
    )
    return numbers.counted(str(above), noun(entry))


def fractions(numbers: Numbers, units: Units) -> list[Rule]:
    locale = numbers.locale
    words, templates = locale.words, locale.fractions

    def said(match: Match) -> str:
        whole, above, below = match["whole"], int(match["above"]), int(match["below"])
        is_rating = follows(match, rf"(?i:\b(?:{locale.before_rating})):?(?: \w{{1,3}})? ") or after(
            match
        ).startswith(" stars")
        is_fraction = 0 < above < below or (below in range(2, 10) and above < 100)
        if is_rating or not is_fraction or (whole and above >= below):
            between = words["out of" if is_rating else "over"]
            start, end = match.start("above") - match.start(), match.end("below") - match.start()
            return f"{match[0][:start]}{above} {between} {below}{match[0][end:]}"
        unit = units[match["unit"]] if match["unit"] else None
        is_half = (above, below) == (1, 2)
        if not whole and not unit:
            return fraction(numbers, above, below, numbers.next_gender(match))
        part = fraction(numbers, above, below, "")
        if not whole:
            assert unit
            template = (
                templates.get(f"half of {unit.gender}", templates["half of m"])
                if is_half
                else templates["of"]
            )
            return numbers.polished(template.format(fraction=part, unit=unit.one))
        gender = unit.gender if unit else numbers.next_gender(match)
        if above == 1 and "one in mixed" in templates:
            part = f"{templates['one in mixed']} {part.partition(' ')[2]}"
        if is_half:
            part = templates.get(f"and a half {gender}", templates.get("and a half m", part))
        template = templates["mixed of" if unit else "mixed"]
        counted = numbers.counted(whole, unit) if unit else ""
        return numbers.polished(
            template.format(
                whole=numbers.cardinal(int(whole), gender),
                fraction=part,
                units=unit and unit.many,
                counted=counted,
            )
        )

    def sign(match: Match) -> str:
        return " " * follows(match, r"\d") + unicodedata.normalize("NFKC", match[0]).replace("⁄", "/")

    def season(match: Match) -> str:
        follows_on = int(match[2]) in (int(match[1]) + 1, (int(match[1]) + 1) % 100)
        return f"{match[1]} {match[2]}" if follows_on else match[0]

    ending = any_of([*locale.ordinal_suffixes, "ths", "rds"])
    return [
        (r"[¼-¾⅐-⅞]|(?<=\d)⁄", lambda m: "/" if m[0] == "⁄" else sign(m)),
        (rf"{START}24/7\b(?!/)", "24 7"),
        (rf"{START}([12]\d{{3}})/(\d\d|\d{{4}})\b", season),
        (
            rf"{START}(?<!/)(?:(?P<whole>\d{{1,4}})[ -])?(?P<above>\d{{1,4}})/(?P<below>\d{{1,6}}){ending}?"
            rf"(?: ?(?P<unit>{units.pattern}|{any_of(units.by_name)})(?![\w']))?(?![\w/]|[.,]\d)",
            said,
        ),
        (r"(?<=\d) / (?=\d)", " ÷ "),
        (r"(?<=\d[.,]\d)/(?=(?:5|10)\b)", f" {words['out of']} "),
        (r"(?<=\d)/(?=\d)", f" {locale.separators['/']} "),
    ]
