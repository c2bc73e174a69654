"""What SSML's elements mean. They become signs in the text, and cues that are kept under their offsets."""

import re
from dataclasses import dataclass, replace

from sayso_backend.text.characters import INSERT, MANNER, PARAGRAPH_BREAK, PAUSE, SENTENCE_BREAK
from sayso_backend.text.script import Manner, Pause
from sayso_backend.text.traced import Traced

MAX_DEPTH = 32
MAX_PAUSE_SECONDS = 300  # in all
MAX_CONTENT = 1000  # characters inside say-as, sub or phoneme
RATES = (0.25, 4.0)
MAX_VOLUME = 10.0  # +20 dB

_BREAKS = {
    "p": PARAGRAPH_BREAK,
    "paragraph": PARAGRAPH_BREAK,
    "s": SENTENCE_BREAK,
    "sentence": SENTENCE_BREAK,
}
_NEEDED = {"say-as": "interpret-as", "sub": "alias", "phoneme": "ph", "lang": "xml:lang"}
_REPLACED = ("say-as", "sub", "phoneme")
_UNSPOKEN = ("desc", "metadata")
_STRENGTHS = {"none": 0.0, "x-weak": 0.1, "weak": 0.25, "medium": 0.5, "strong": 0.75, "x-strong": 1.25}
_RATES = {"x-slow": 0.5, "slow": 0.75, "medium": 1.0, "fast": 1.25, "x-fast": 1.5, "default": 1.0}
_VOLUMES = {
    "silent": 0.0,
    "x-soft": 0.25,
    "soft": 0.5,
    "medium": 1.0,
    "loud": 1.4,
    "x-loud": 2.0,
    "default": 1.0,
}
_QUANTITY = re.compile(r"([+-]?)(\d{1,9}(?:\.\d{0,9})?|\.\d{1,9}) ?(m?s|%|db|)")
_LANGUAGE = re.compile(r"[A-Za-z]{2,3}(?:[-_][A-Za-z0-9]{1,8}){0,4}")


class Fault(Exception):
    """Faulty markup. Whoever drives `Elements` adds the place."""


class Excess(Fault):
    """Markup past a limit."""


@dataclass(frozen=True)
class SayAs:
    text: str
    kind: str
    format: str


@dataclass(frozen=True)
class Phonetic:
    text: str
    phonemes: str


Cue = Pause | Manner | SayAs | Phonetic


@dataclass(frozen=True)
class _Element:
    name: str
    attributes: dict[str, str]
    manner: Manner


class Elements:
    """Takes the tags and text of one input in order."""

    def __init__(self) -> None:
        self.cues: dict[int, Cue] = {}
        self._open: list[_Element] = []
        self._output: list[Traced] = []
        self._gathering: _Element | None = None  # the element whose content will be replaced or dropped
        self._content: list[Traced] = []
        self._content_size = 0
        self._paused = 0.0

    @property
    def depth(self) -> int:
        return len(self._open)

    def taken(self) -> Traced:
        """The text that is ready since the last call."""
        output, self._output = self._output, []
        return Traced.joined(output)

    def text(self, text: Traced) -> None:
        if not self._gathering:
            self._output.append(text)
        elif self._gathering.name in _REPLACED:
            self._content.append(text)
            self._content_size += len(text)
            if self._content_size > MAX_CONTENT:
                raise Excess(f"<{self._gathering.name}> may hold at most {MAX_CONTENT:,} characters")

    def pause(self, seconds: float, offset: int) -> None:
        self._paused += seconds
        if self._paused > MAX_PAUSE_SECONDS:
            raise Excess(f"the pauses add up to more than {MAX_PAUSE_SECONDS} seconds")
        self._sign(PAUSE, offset, Pause("clause", seconds))

    def start(self, name: str, attributes: dict[str, str], offset: int) -> None:
        if self.depth == MAX_DEPTH:
            raise Excess(f"elements may be nested at most {MAX_DEPTH} deep")
        if name in _NEEDED and _NEEDED[name] not in attributes:
            raise Fault(f"<{name}> needs the attribute {_NEEDED[name]}")
        if name == "phoneme" and attributes.get("alphabet", "ipa").lower() != "ipa":
            raise Fault('<phoneme> takes only alphabet="ipa"')
        outer = self._manner
        element = _Element(name, attributes, outer if self._gathering else _manner(outer, name, attributes))
        self._open.append(element)
        if self._gathering:
            return
        if name == "break":
            self.pause(_break_seconds(attributes), offset)
        self._boundary(name, outer, offset)
        if name in _REPLACED or name in _UNSPOKEN:
            self._gathering = element

    def end(self, name: str, offset: int) -> None:
        """Close `name` and whatever is still open inside it. A tag that closes nothing is ignored."""
        if any(element.name == name for element in self._open):
            while self._close(offset) != name:
                pass

    def end_all(self, offset: int) -> None:
        while self._open:
            self._close(offset)

    @property
    def _manner(self) -> Manner:
        return self._open[-1].manner if self._open else Manner()

    def _close(self, offset: int) -> str:
        element = self._open.pop()
        if element is self._gathering:
            self._replace(element, offset)
        if not self._gathering:
            self._boundary(element.name, element.manner, offset)
        return element.name

    def _boundary(self, name: str, manner_before: Manner, offset: int) -> None:
        if name in _BREAKS:
            self._output.append(Traced.written(_BREAKS[name], offset))
        if self._manner != manner_before:
            self._sign(MANNER, offset, self._manner)

    def _sign(self, sign: str, offset: int, cue: Cue, length: int = 1) -> None:
        while offset in self.cues:  # one tag can close several elements; its own characters give the room
            offset += 1
        self.cues[offset] = cue
        self._output.append(Traced.standing_for(sign, (offset, offset + length)))

    def _replace(self, element: _Element, offset: int) -> None:
        content = Traced.joined(self._content)
        self._gathering, self._content, self._content_size = None, [], 0
        written = " ".join(re.sub("[\ue000-\ue004]", " ", content.text).split())
        start, end = offset, offset + 1
        if inner := re.search(r"\S(?:.*\S)?", content.text, re.DOTALL):
            start, end = content[slice(*inner.span())].span
        attributes = element.attributes
        if element.name == "sub":
            self._output.append(Traced.standing_for(attributes["alias"], (start, end)))
        elif element.name == "phoneme":
            phonemes = attributes["ph"].strip(" /")
            self._sign(INSERT, start, Phonetic(written or phonemes, phonemes), end - start)
        elif element.name == "say-as":
            kind, form = (attributes.get(key, "").strip().lower() for key in ("interpret-as", "format"))
            self._sign(INSERT, start, SayAs(written, kind, form), end - start)


def _manner(outer: Manner, name: str, attributes: dict[str, str]) -> Manner:
    manner = outer
    if name == "voice" and (voice := attributes.get("name", "").strip()):
        around = outer.language or outer.outer_language
        manner = replace(manner, voice=voice, language="", outer_language=around)
    if language := attributes.get(
        "xml:lang", attributes.get("language", "") if name == "voice" else ""
    ).strip():
        if not _LANGUAGE.fullmatch(language):
            raise Fault(f"{language[:40]!r} is not a language tag such as en-US")
        manner = replace(manner, language=language)
    if name == "prosody":
        rate = outer.rate * _rate(attributes.get("rate", "default"))
        volume = outer.volume * _volume(attributes.get("volume", "default"))
        if not RATES[0] <= rate <= RATES[1]:
            raise Fault(f"the rate must stay between {RATES[0]:.0%} and {RATES[1]:.0%}")
        if not 0 <= volume <= MAX_VOLUME:
            raise Fault("the volume must stay between silent and +20dB")
        manner = replace(manner, rate=rate, volume=volume)
    return manner


def _quantity(value: str, units: tuple[str, ...], example: str) -> tuple[bool, float, str]:
    """Whether a value has a sign, its number and its unit."""
    match = _QUANTITY.fullmatch(value.strip().lower())
    if not match or match[3] not in units:
        raise Fault(f"{value[:40]!r} is not {example}")
    return bool(match[1]), float(match[1] + match[2]), match[3]


def seconds(value: str) -> float:
    _, number, unit = _quantity(value, ("s", "ms"), "a time such as 500ms or 1.5s")
    if number < 0:
        raise Fault("a pause cannot be negative")
    return number / 1000 if unit == "ms" else number


def _break_seconds(attributes: dict[str, str]) -> float:
    if "time" in attributes:
        return seconds(attributes["time"])
    strength = attributes.get("strength", "medium")
    if strength not in _STRENGTHS:
        raise Fault(f"a break's strength is one of {', '.join(_STRENGTHS)}")
    return _STRENGTHS[strength]


def _rate(value: str) -> float:
    if value in _RATES:
        return _RATES[value]
    signed, number, unit = _quantity(value, ("%", ""), "a rate such as slow, 80% or +20%")
    return signed + (number / 100 if unit else number)


def _volume(value: str) -> float:
    if value in _VOLUMES:
        return _VOLUMES[value]
    signed, number, unit = _quantity(value, ("db", "%", ""), "a volume such as soft or -6dB")
    return float(10 ** (min(number, 100) / 20)) if unit == "db" else signed + number / 100
