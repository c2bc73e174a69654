"""Numbers to words, on CLDR's spell-out rules."""

import functools
import re

from unicode_rbnf import RbnfEngine

from sayso_backend.text.locales.schema import Locale, Noun, Respellings
from sayso_backend.text.rules import Match, Rule, after, follows

START = r"(?<!\w)(?<!\d[.,])"  # of a number
END = r"(?!\w|[.,:/]\d)"
_MOST_DIGITS = 15  # CLDR has no words for more
_INDIAN = r"[1-9]\d?(?:,\d\d)+,\d{3}"
_NEXT_WORD = re.compile(r" ([^\W\d_]+)\b(?!')")


@functools.cache
def _engine(name: str) -> RbnfEngine:
    return RbnfEngine.for_language(name)


@functools.lru_cache(maxsize=1024)
def _by_cldr(name: str, rule_set: str, number: int) -> str:
    return _engine(name).format_number(number, ruleset_names=[f"spellout-{rule_set}"]).text


def _respelled(said: str, rows: Respellings) -> str:
    for pattern, template in rows:
        said = re.sub(pattern, template, said)
    return said


class Numbers:
    def __init__(self, locale: Locale) -> None:
        self.locale = locale
        self._group = "," if locale.decimal == "." else "."
        point, group = re.escape(locale.decimal), re.escape(self._group)
        self._group += "," * locale.either_mark
        marks = ".," if locale.either_mark else f".{locale.decimal}"
        lead = r"[1-9]\d{0,2}"
        forms = [
            rf"{lead}(?:(?:{group}\d{{3}})++|(?: \d{{3}}(?!\d))++|(?:'\d{{3}})++)(?!\d)(?:[.,]\d++"
            rf"(?<!{group}\d))?",
            rf"{_INDIAN}(?!\d)(?:\.\d++)?",
            # The other convention, where it cannot be misread.
            rf"{lead}(?:{point}\d{{3}})++(?:{group}\d++|(?<=\d{{3}}{point}\d{{3}})(?!\d))",
            rf"\d++(?:[{marks}]\d++)?",
        ]
        if locale.decimal == ".":
            forms.append(r"(?<![\w.])\.\d++")
        self.pattern = f"(?:{'|'.join(forms)})"

    def _spelled(self, number: int, rule_set: str, cldr: str = "") -> str:
        return self.polished(_by_cldr(cldr or self.locale.cldr, rule_set, number))

    def polished(self, said: str) -> str:
        return _respelled(said, self.locale.polish)

    def cardinal(self, number: int, gender: str = "") -> str:
        said = self._spelled(number, self.locale.cardinals.get(gender, self.locale.cardinals["m"]))
        return _respelled(said, self.locale.feminine_polish) if gender == "f" else said

    def ordinal(self, number: int, form: str = "m") -> str:
        return self._spelled(number, self.locale.ordinals.get(form, self.locale.ordinals["m"]))

    def year(self, number: int) -> str:
        if 2000 <= number < 2010:
            return self.cardinal(number)
        return self._spelled(number, self.locale.years)

    def digits(self, text: str) -> str:
        return " ".join(self.cardinal(int(digit)) for digit in text if digit.isdecimal())

    def padded(self, digits: str, zero: str = "") -> str:
        """A number whose leading zeros are said: "zero five"."""
        rest = digits.lstrip("0")
        return " ".join(
            [zero or self.cardinal(0)] * (len(digits) - len(rest))
            + [self.cardinal(int(rest or 0))][: len(rest)]
        )

    def pairs(self, digits: str) -> str:
        """Three or four digits as English labels things: "two fourteen". Other languages say the amount."""
        words = self.locale.words
        if "oh" not in words or digits.endswith("000"):
            return self.cardinal(int(digits))
        rest = words["hundred"] if digits.endswith("00") else self.padded(digits[-2:], words["oh"])
        return f"{self.cardinal(int(digits[:-2]))} {rest}"

    def parts(self, written: str) -> tuple[str, str, str]:
        """The whole digits, the decimal mark and the decimal places of a match of `pattern`."""
        marks = re.findall(r"\D", written)
        whole, mark, places = written.rpartition(marks[-1]) if marks else (written, "", "")
        is_group = mark in " '" or marks.count(mark) > 1
        if is_group or (len(marks) == 1 and re.fullmatch(rf"[1-9]\d{{0,2}}[{self._group}]\d{{3}}", written)):
            whole, mark, places = written, "", ""
        return re.sub(r"\D", "", whole), mark, places

    def number(self, written: str, gender: str = "") -> str:
        whole, mark, places = self.parts(written)
        if len(whole) > _MOST_DIGITS or (len(whole) > 1 and int(whole[0]) == 0):
            said = self.digits(whole)
        elif self.locale.cldr == "en" and re.match(_INDIAN, written):
            said = self._spelled(int(whole), "cardinal", "en_IN")
        else:
            said = whole and self.cardinal(int(whole), "" if mark else gender)
        if not mark:
            return said
        as_number = len(places) <= self.locale.decimals_as_number
        places = self.padded(places) if as_number else self.digits(places)
        return f"{said} {self.locale.words[mark]} {places}".lstrip()

    def counted(self, written: str, thing: Noun, *, singular: bool = False) -> str:
        """A number and its noun, agreeing with each other."""
        whole, mark, _ = self.parts(written)
        whole = whole.lstrip("0")
        is_one = whole in ("", "1") if self.locale.singular_below_two else whole == "1" and not mark
        name = thing.one if is_one or singular else thing.many
        if whole.endswith("000000") and not mark and thing.gender:
            name = self.of(name)
        return self.polished(
            f"{self.number(written if mark else written.lstrip('0') or '0', thing.gender)} {name}"
        )

    def of(self, name: str) -> str:
        """A noun as it stands after "million"."""
        return self.polished(f"{self.locale.words['of']} {name}".lstrip())

    def next_gender(self, match: Match) -> str:
        """The gender of the noun after a match, judged by its ending; "" if no noun follows."""
        word = _NEXT_WORD.match(match.string, match.end())
        if not word or word[1].lower() in self.locale.function_words or word[1] in self.locale.words.values():
            return ""
        return self.gender(word[1])

    def gender(self, name: str) -> str:
        if re.fullmatch(self.locale.feminine, name.lower()):
            return "f"
        return "n" if re.fullmatch(self.locale.neuter, name.lower()) else "m"

    def is_attributive(self, match: Match) -> bool:
        """As in "a $5 bill" or "a 10 km run", where the unit stays singular."""
        return self.locale.attributive and follows(match, r"\b[Aa]n? ") and bool(self.next_gender(match))


def plain_numbers(numbers: Numbers) -> list[Rule]:
    """Whatever digits no other rule took."""
    locale = numbers.locale

    def said(match: Match) -> str:
        written = match[0]
        if written.isdecimal() and len(written) > locale.longest_amount and not written.endswith("000"):
            return numbers.digits(written)
        # A number that labels something does not count the word after it: "Kapitel 1 Absatz 2".
        labels = follows(match, rf"(?i:\b(?:{locale.numbered}|{locale.words['number']})) ")
        words = numbers.number(written, "" if labels else numbers.next_gender(match))
        if (
            numbers.parts(written)[0].endswith("000000")
            and (noun := _NEXT_WORD.match(after(match)))
            and numbers.next_gender(match)
        ):
            words += f" {numbers.of(noun[1]).removesuffix(noun[1])}".rstrip()  # "tres millones de habitantes"
        touches = (
            match.string[match.start() - 1 : match.start()].isalpha(),
            after(match)[:1].isalpha(),
        )
        return " " * touches[0] + words + " " * touches[1]

    return [
        (r"(?<=\d),(?=\d+,\d)(?!\d{2,3},\d{2,3})", ", "),
        (numbers.pattern, said),
        (r"(?<=\bd') (?=\w)", ""),
        (r"(?<=[^\W\d]),(?=\w)", ", "),
    ]
