"""Times of day, and durations that are written like them."""

from sayso_backend.text.rules import Match, Rule, follows
from sayso_backend.text.written.abbreviations import full_stop, letters
from sayso_backend.text.written.measures import Units
from sayso_backend.text.written.numbers import END, Numbers

_START = r"(?<![\w/$€£¥#])(?<!\d[.,:])"
_HOUR = r"(?P<hour>2[0-4]|[01]?\d)"
_MINUTE = r"(?P<minute>[0-5]\d)"
_SECOND = r"(?P<second>[0-5]\d)"
_HALF = r"(?i:[ap]\. ?m\b\.?|[ap]m\b)"
_ZONE = r"(?i:[ecmp][sd]t|gmt|utc|ces?t|bst|jst|mes?z)\b|(?:[ECP]T|IST)\b"


def times(numbers: Numbers, units: Units) -> list[Rule]:
    locale = numbers.locale
    words, templates = locale.words, locale.clock
    # In German "am" is a word, so a language without words for the halves of the day has no such form.
    half = _HALF if "am" in templates else "(?!)"
    sign = rf"(?:{locale.hour_signs})\b"
    ending = rf"(?: ?(?P<half>{half})| ?(?P<sign>{sign}))"
    zone = rf"(?: (?P<zone>{_ZONE}))?"

    def cued(match: Match) -> bool:
        return follows(match, rf"(?i:\b(?:{locale.before_time})) ")

    def clock(match: Match) -> str:
        found = match.groupdict()
        hour, minute, second = (int(found.get(part) or 0) for part in ("hour", "minute", "second"))
        if minute:
            is_late = hour > 12 and "late minutes" in templates
            kind = "early minutes" if minute < 10 else "late minutes" if is_late else "minutes"
        else:
            kind = "bare" if found.get("half") else "whole" if 1 <= hour <= 12 else "late"
        said = templates[kind].format(
            hour=numbers.cardinal(hour, templates.get("gender", "")),
            hours=numbers.counted(str(hour), units["h"]),
            minute=numbers.cardinal(minute, templates.get("minute gender", "")),
        )
        if found.get("sign") and "sign" in templates and not said.endswith((units["h"].one, units["h"].many)):
            said += f" {templates['sign']}"
        if second:
            said += f" {words['and']} {numbers.counted(str(second), units['s'])}"
        if found.get("half"):
            said += " " + templates["am" if found["half"][0] in "aA" else "night" if 8 <= hour < 12 else "pm"]
        if found.get("zone"):
            said += " " + letters(found["zone"], "-")
        return said + full_stop(match)

    def duration(match: Match) -> str:
        if int(match["hour"]) <= 24 and cued(match):
            return match[0]
        parts = zip(match.group("hour", "minute", "second"), ("h", "min", "s"), strict=True)
        *first, last = [numbers.counted(count, units[unit]) for count, unit in parts if int(count)] or [
            match["hour"]
        ]
        return f"{', '.join(first)} {words['and']} {last}" if first else last

    time = rf"\d\d?(?:[:h]\d\d|h|\.\d\d(?=[-– ]+\d\d?\.\d\d ?(?:{half}|{sign})))?(?: ?{half})?"
    table: list[Rule] = [
        (
            rf"{_START}({time}) ?[-–] ?(?=\d\d?(?::\d\d|h|(?:\.\d\d)? ?(?:{half}|{sign})))",
            rf"\1 {words['to']} ",
        ),
        (rf"(?<=\d)\.(?=[0-5]\d {words['to']} \d\d?\.\d\d ?(?:{half}|{sign}))", ":"),
        (rf"{_START}(?P<hour>\d{{1,3}}):{_MINUTE}:{_SECOND}{END}(?! ?(?:{half}|{sign}|{_ZONE}))", duration),
        (rf"{_START}(?P<hour>1[012]|0?[1-9]) ?(?P<half>{half}){zone}", clock),
        (
            rf"{_START}{_HOUR}[:.]{_MINUTE}(?::{_SECOND})?{ending}(?<!\.\d\d hours)(?<!\.\d\d hrs){zone}",
            clock,
        ),
        (rf"{_START}{_HOUR}:{_MINUTE}(?::{_SECOND})?{END}{zone}", clock),
        (r"(?<=\dh)(?=\d\d? ?m)|(?<=\dmin)(?=\d)|(?<=\dm)(?=\d\d?s)", " "),
        (r"(\d ?h \d\d? ?)m\b|(?<=\d)m(?= \d\d?s\b)", r"\1min"),
        (rf"{_START}{_HOUR} ?[hH] ?{_MINUTE}{END}(?! ?min| ?{units.pattern}\b)", clock),
    ]
    if locale.decimal == ",":
        table.append(
            (rf"{_START}{_HOUR}\.{_MINUTE}{END}(?! ?[%€$])", lambda m: clock(m) if cued(m) else m[0])
        )
    return table
