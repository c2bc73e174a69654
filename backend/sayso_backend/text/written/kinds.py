"""The kinds of SSML's <say-as>."""

import re

from sayso_backend.text.roman import roman_value
from sayso_backend.text.ssml import SayAs
from sayso_backend.text.written.abbreviations import letters
from sayso_backend.text.written.codes import telephone
from sayso_backend.text.written.dates import date
from sayso_backend.text.written.fractions import fraction
from sayso_backend.text.written.numbers import Numbers


def interpreted(cue: SayAs, numbers: Numbers) -> str:
    """The content with whatever its kind settles written out. The ordinary rules see to the rest."""
    text = cue.text
    if cue.kind in ("cardinal", "number", "ordinal"):
        text = str(roman_value(text) or text)
    match cue.kind, cue.format:
        case ("characters" | "spell-out" | "verbatim" | "letters", _):
            return " ".join(_character(part, numbers) for part in re.findall(r"[^\W\d_]+|\S", text))
        case ("digits" | "number_digit", _) | ("number", "digits"):
            return re.sub(r"\d+", lambda m: f" {numbers.digits(m[0])} ", text).strip()
        case ("telephone", _):
            return re.sub(r"\+?\(?\d(?:[\d ()./-]*\d)?", lambda m: telephone(numbers, m[0]), text)
        case ("ordinal", _) | ("number", "ordinal") if re.fullmatch(r"\d{1,9}\.?", text):
            return numbers.ordinal(int(text.rstrip(".")))
        case ("cardinal" | "number", _) if found := re.fullmatch(rf"(-?)0*({numbers.pattern})", text):
            return f"{numbers.locale.words['minus']} " * len(found[1]) + numbers.number(found[2])
        case ("fraction", _) if found := re.fullmatch(r"(\d{1,6})/([2-9]|[1-9]\d{1,5})", text):
            return fraction(numbers, int(found[1]), int(found[2]), "")
        case ("fraction", _):
            return text.replace("+", " ")
        case ("date", order):
            return _date(text, order, numbers) or text
        case ("expletive" | "bleep", _):
            return ""
    return text


def _character(part: str, numbers: Numbers) -> str:
    if part.isdecimal():
        return numbers.digits(part)
    if part.isalpha():
        return letters(part, "-") + "-" * (part[-1] in "aA")
    return numbers.locale.separators.get(part, part)


def _date(text: str, order: str, numbers: Numbers) -> str:
    """`order` is a format such as "dmy" or "yyyymmdd"."""
    order = "".join(dict.fromkeys(re.findall("[dmy]", order)))
    fields = re.findall(r"\d+", text)
    if re.fullmatch(r"\d{8}", text):
        order = order or "ymd"
        fields = list(re.findall("".join(r"(\d{4})" if key == "y" else r"(\d\d)" for key in order), text)[0])
    if len(fields) != len(order) or not fields or max(map(len, fields)) > 4 or re.search(r"[^\W\d]", text):
        return ""
    values = dict(zip(order, fields, strict=True))
    day, month = int(values.get("d", 0)), int(values.get("m", 0))
    if order in ("y", "d"):
        return numbers.ordinal(day) if order == "d" else numbers.year(int(fields[0]))
    if not 1 <= month <= 12 or day > 31:
        return ""
    return date(numbers, day, month, values.get("y", ""), month_first=not order.startswith("d")).strip()
