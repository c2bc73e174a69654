"""Digits that are no amount: telephone numbers, codes, versions and room numbers."""

import re

from sayso_backend.text.rules import Match, Rule, after, any_of, follows
from sayso_backend.text.written.abbreviations import letters
from sayso_backend.text.written.numbers import END, START, Numbers

_START = r"(?<![\w$€£+])(?<!\w[.,/-])"
_NOT_AMOUNT = r"(?![\w%]|[.,:/-]\d| ?[%€$£])"
_STATES_THAT_ARE_WORDS = ("AL", "CO", "DE", "HI", "ID", "IN", "LA", "MD", "ME", "MS", "OH", "OK", "OR")


def telephone(numbers: Numbers, written: str) -> str:
    def group(digits: str) -> str:
        if not numbers.locale.phone_pairs or (len(digits) > 3 and len(digits) % 2):
            return numbers.digits(digits)
        return ", ".join(map(numbers.padded, [digits] if len(digits) < 4 else re.findall("..", digits)))

    plus = f"{numbers.locale.words['plus']} " if "+" in written else ""
    *first, last = re.findall(r"\d+", written)
    said = [numbers.locale.phone_words.get(digits) or group(digits) for digits in first]
    return plus + ", ".join([*said, group(last)])


def codes(numbers: Numbers) -> list[Rule]:
    locale = numbers.locale
    words = locale.words
    cue = rf"(?i:\b(?:{locale.before_code})\b\.?(?:[ :#]++(?:{locale.code_fillers})\b\.?){{0,3}})[ :#]++"

    def phone(match: Match) -> str:
        return telephone(numbers, match[0])

    def cued(match: Match) -> str:
        """Unless it counts something: "call 100 people"."""
        counts = re.match(rf" (?:{locale.counted})\b", after(match))
        is_short = len(match[0]) <= 4
        if not follows(match, cue) or len(match[0]) < 3 or (counts and (is_short or match[0].endswith("00"))):
            return match[0]
        return numbers.digits(match[0]) if match[0].isdecimal() and len(match[0]) < 8 else phone(match)

    def paired(match: Match) -> str:
        before = follows(match, rf"(?i:\b(?:{locale.before_pairs})) (?:#|{words['number']} )?")
        if not (before or re.match(locale.after_pairs, after(match))):
            return match[0]
        said = numbers.digits(match[0]) if len(match[0]) > 4 else numbers.pairs(match[0])
        return said + " " * after(match)[:1].isalpha()

    def dotted(match: Match) -> str:
        parts = match[0].split(".")
        if re.fullmatch(numbers.pattern, match[0]) and not (len(parts) == 4 and follows(match, r"IP\b.*")):
            return match[0]
        if len(parts) == 4:
            return f" {words['dot']} ".join(numbers.digits(part) if len(part) > 2 else part for part in parts)
        return f" {words['.']} ".join(parts)

    def account(match: Match) -> str:
        groups = (re.findall(r"\d+|[A-Z]+", group) for group in match[0].split())
        return ", ".join(" ".join(numbers.digits(run) or letters(run) for run in runs) for runs in groups)

    def postcode(match: Match) -> str:
        is_one = follows(match, r"\d[a-z]?, ") and re.match(locale.postcode, after(match))
        return numbers.digits(match[0]) if is_one else match[0]

    return [
        (r"\b[A-Z]{2}\d\d(?: [A-Z\d]{4}){3,7}(?: \d{1,3})?\b", account),  # an IBAN
        (
            r"(?<![\w+])\(?\+(?=(?:[ .()/-]{0,3}\d){8})\d++\)?(?:[ .-]?\(\d{1,5}\)|[ ./-]?\d{1,10}\b){0,7}",
            phone,
        ),
        (
            rf"{_START}1-(8\d\d)-(?=[A-Z])",
            lambda m: f"1, {locale.phone_words.get(m[1]) or numbers.digits(m[1])}, ",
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
