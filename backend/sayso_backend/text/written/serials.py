"""Words that mix letters and digits: "MP3", "A320", "COVID-19", "7XK42B"."""

import re

from sayso_backend.text.rules import Match, Rule, follows
from sayso_backend.text.written.abbreviations import letters
from sayso_backend.text.written.numbers import Numbers

_SERIAL = r"(?<![^\W_])(?=[\w-]{0,60}\d)[^\W_]++(?:(?:-|(?<=\d)[.,](?=\d))[^\W_]++)*+"
_PART = re.compile(r"(?P<digits>\d+(?:[.,]\d+)*)|[A-Z]+(?![a-z])|[^\W\d_]+|(?<=\d)-(?![a-z])|-(?=\d)")


def serials(numbers: Numbers) -> list[Rule]:
    def said(match: Match) -> str:
        written = match[0]
        if not any(map(str.isalpha, written)):
            return written
        groups = re.findall(r"\d+(?:[.,]\d+)*", written)
        is_code = len(groups) > 2 or (len(groups) == 2 and max(map(len, groups)) > 2)
        is_code = (
            is_code
            or follows(match, "#")
            or bool(re.fullmatch(r"[A-Z]{2,}-(?!(?:19|20)\d\d$)\d{3,}", written))
        )
        is_label = is_code or re.search(r"[A-Z](?![a-z])|\d[a-z]$", written)

        def part(found: Match) -> str:
            text = found[0]
            if text.isdecimal() and is_label:
                text = _digits(numbers, text, is_code)
            elif text.isupper() and len(text) <= (4 if is_code else 2):
                text = letters(text) + "-" * (text == "A")
            elif text == "-":
                return " "
            return f" {text} "

        return " ".join(_PART.sub(part, written).split()).replace(" - ", "-")

    return [(_SERIAL, said)]


def _digits(numbers: Numbers, digits: str, is_code: bool) -> str:
    if is_code or len(digits) > 4 or (int(digits[0]) == 0 and len(digits) > 1):
        return numbers.digits(digits)
    return numbers.cardinal(int(digits)) if len(digits) <= 2 else numbers.pairs(digits)
