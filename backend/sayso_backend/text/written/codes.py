"""Digits that are no amount: telephone numbers, codes, versions, room numbers and model names."""

import re

from sayso_backend.text.rules import Match, Rule, any_of, follows
from sayso_backend.text.written.abbreviations import letters
from sayso_backend.text.written.numbers import END, START, Numbers

_START = r"(?<![\w$€£+])(?<!\w[.,/-])"
_NOT_AMOUNT = r"(?![\w%]|[.,:/-]\d| ?[%€$£])"
_PART = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_]+|-")
_STATES_THAT_ARE_WORDS = ("AL", "CO", "DE", "HI", "ID", "IN", "LA", "MD", "ME", "MS", "OH", "OK", "OR")


def telephone(numbers: Numbers, written: str) -> str:
    def group(digits: str) -> str:
        if not numbers.locale.phone_pairs or (len(digits) > 3 and len(digits) % 2):
            return numbers.digits(digits)
        return ", ".join(map(numbers.padded, [digits] if len(digits) < 4 else re.findall("..", digits)))

    plus = f"{numbers.locale.words['plus']} " if "+" in written else ""
    said = [group(digits) for digits in re.findall(r"\d+", written)]
    if numbers.locale.cldr == "en" and re.match(r"(?:\+?1\W{1,2}|\()?800\D", written):
        said[written.lstrip("+")[0] == "1"] = "eight hundred"
    return plus + ", ".join(said)


def codes(numbers: Numbers) -> list[Rule]:
    locale = numbers.locale
    words = locale.words
    cue = rf"(?i:\b(?:{locale.before_code})\b\.?(?:[ :#]++(?:{locale.code_fillers})\b\.?){{0,3}})[ :#]++"

    def phone(match: Match) -> str:
        return telephone(numbers, match[0])

    def cued(match: Match) -> str:
        """Unless it counts something: "call 100 people"."""
        counts = re.match(rf" (?:{locale.counted})\b", match.string[match.end() :])
        is_short = len(match[0]) <= 4
        if not follows(match, cue) or len(match[0]) < 3 or (counts and (is_short or match[0].endswith("00"))):
            return match[0]
        return numbers.digits(match[0]) if match[0].isdecimal() and len(match[0]) < 8 else phone(match)

    def paired(match: Match) -> str:
        before = follows(match, rf"(?i:\b(?:{locale.before_pairs})) (?:#|{words['number']} )?")
        after = re.match(locale.after_pairs, match.string[match.end() :])
        if not (before or after):
            return match[0]
        said = numbers.digits(match[0]) if len(match[0]) > 4 else numbers.pairs(match[0])
        return said + " " * match.string[match.end() : match.end() + 1].isalpha()

    def dotted(match: Match) -> str:
        parts = match[0].split(".")
        if re.fullmatch(numbers.pattern, match[0]) and not (len(parts) == 4 and follows(match, r"IP\b.*")):
            return match[0]
        if len(parts) == 4:
            return f" {words['dot']} ".join(numbers.digits(part) if len(part) > 2 else part for part in parts)
        return f" {words['.']} ".join(parts)

    def postcode(match: Match) -> str:
        is_one = follows(match, r"(?:\d[a-z]?,|\bD-) ?") and re.match(
            locale.postcode, match.string[match.end() :]
        )
        return numbers.digits(match[0]) if is_one else match[0]

    return [
        (
            r"(?<![\w+])\(?\+(?=(?:[ .()/-]{0,3}\d){8})\d++\)?(?:[ .-]?\(\d{1,5}\)|[ ./-]?\d{1,10}\b){0,7}",
            phone,
        ),
        (rf"{_START}(?:{locale.phone}){_NOT_AMOUNT}", phone),
        (
            rf"{_START}(?=(?:[ ()/-]{{0,3}}\d){{8}})(?:\(0\d{{1,5}}\) ?\d++|0\d++)(?:(?: ?[/-] ?"
            rf"| )\d++)*+{_NOT_AMOUNT}",
            phone,
        ),
        (
            rf"{_START}(?:\d++(?:-\d++){{2,}}+|\d{{4}}(?: \d{{4}}){{3}}){_NOT_AMOUNT}",
            lambda m: ", ".join(map(numbers.digits, re.findall(r"\d+", m[0]))),
        ),
        (rf"{_START}\d++(?:[ -]\d{{2,}}+)*+{_NOT_AMOUNT}", cued),
        (rf"{_START}[1-9]\d{{2,4}}(?=[A-Z]?{END})", paired),
        (rf"(?<!\w)\d{{5}}{END}", postcode),
        (r"\b[vV](?=\d+\.\d)", f"{words['version']} "),
        (rf"{START}\d++(?:\.\d++){{2,}}+(?!,\d)|(?<=[^\W\d])\d++(?:\.\d++){{2,}}+", dotted),
    ]


def states(numbers: Numbers) -> list[Rule]:
    """A state's postal abbreviation after a town, or before its ZIP code."""
    names = numbers.locale.states

    def said(match: Match) -> str:
        after_town = follows(match, r"\b[A-Z][a-z]+, ") and match[1] not in _STATES_THAT_ARE_WORDS
        if not (after_town or (match[2] and follows(match, r"\b[A-Z][a-z]+\.?,? "))):
            return match[0]
        return names.get(match[1], match[1]) + (f" {telephone(numbers, match[2])}" if match[2] else "")

    return (
        [(rf"\b({any_of([*names, 'DC'])})\b(?![-'])(?:,? (\d{{5}}(?:-\d{{4}})?)\b)?", said)] if names else []
    )


def serials(numbers: Numbers) -> list[Rule]:
    """Words that mix letters and digits: "MP3", "A320", "COVID-19", "7XK42B"."""

    def said(match: Match) -> str:
        parts = _PART.findall(match[0])
        groups = [part for part in parts if part[0].isdecimal()]
        if all(part == "-" or part in groups for part in parts):
            return match[0]
        is_code = len(groups) > 1 and (len(groups) > 2 or max(map(len, groups)) > 2)
        spoken = []
        for before, part, after in zip(["", *parts], parts, [*parts[1:], ""], strict=False):
            if part == "-":
                continue
            if not part[0].isdecimal():
                is_letters = part.isupper() and (len(part) <= 2 or (is_code and len(part) <= 4))
                part = letters(part) + "-" * (part == "A" and bool(after)) if is_letters else part
            elif part.isdecimal() and (
                any(map(str.isupper, match[0])) or (len(after) == 1 and after != "-") or is_code
            ):
                part = _serial_digits(numbers, part, is_code, is_amount=after == "-" and not before)
            joins = before == "-" and spoken and not part[0].isdecimal() and part.islower() and part in parts
            spoken.append(("-" if joins else " ") + part)
        return "".join(spoken)[1:]

    return [(r"(?<![^\W_])(?=[\w-]{0,60}\d)[^\W_]++(?:(?:-|(?<=\d)[.,](?=\d))[^\W_]++)*+", said)]


def _serial_digits(numbers: Numbers, digits: str, is_code: bool, is_amount: bool) -> str:
    if is_code or len(digits) > 4 or (digits[0] == "0" and len(digits) > 1):
        return numbers.digits(digits)
    return numbers.cardinal(int(digits)) if len(digits) <= 2 or is_amount else numbers.pairs(digits)
