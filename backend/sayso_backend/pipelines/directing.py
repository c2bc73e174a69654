"""Who says each sentence of a text, and in which language."""

import asyncio
import itertools
import re
from collections import deque
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Protocol

from sayso_backend.capabilities import Cloner, Style, Synthesizer
from sayso_backend.capabilities.synthesis import Phonetic, Run
from sayso_backend.errors import InvalidRequest, LimitExceeded
from sayso_backend.text.detection import detect_language
from sayso_backend.text.languages import language_code, language_name
from sayso_backend.text.script import Manner, Pause, Sentence
from sayso_backend.text.scripts import can_read
from sayso_backend.text.sentences import Reader, manners, prose, read
from sayso_common.growing_text import GrowingText
from sayso_proto.v1 import speech_pb2 as pb

MOST_VOICES = 32  # with their languages, in one text: each may be a download
_OPENING_CHARS = 2000  # of a text that is arriving, after which its language stays as it is
_Ending = Literal["", "flush", "close"]
_ROUGH_SENTENCE = re.compile(r"[^.!?。！？\n<>]+")


@dataclass(frozen=True)
class Role:
    """A voice, and the language that it is to speak."""

    model: Synthesizer[Any]
    name: str = ""
    speaker: str = ""
    blend: tuple[tuple[Path, float], ...] = ()
    language: str = ""  # empty for its own
    locale: str = ""  # the tag by which its text is written out; empty leaves that to the model
    fallback: str = ""  # why it speaks in another's place


class Casting(Protocol):
    first: Role  # for the request's own voice and language
    detects: bool  # whether the text's language may choose another voice

    async def role(self, voice: str, language: str, usual: str) -> Role:
        """`usual` stands in for an empty `language`, unless the voice has one of its own."""

    def advice(self, language: str, *, has_failed: bool = False) -> str:
        """A sentence that names a voice for the language, of another model if this one `has_failed`."""


@dataclass(frozen=True, eq=False)
class Part:
    """A role that its model has accepted."""

    role: Role
    style: Style
    locale: str


@dataclass(frozen=True)
class Line:
    part: Part
    sentence: Sentence

    def runs(self, *, words: bool = False) -> list[Run]:
        model, text, style = self.part.role.model, self.sentence.text, self.part.style
        if not isinstance(model, Phonetic):
            return [Run("", symbols) for symbols in model.tokenize(text, style)]
        sounds = [(word.start, word.end, word.phonemes) for word in self.sentence.words if word.phonemes]
        return model.spell(text, style, sounds, words=words)


Lines = AsyncIterator[Line | Pause]


class Director:
    """One text: either `whole`, or through `feed`, `flush` and `close`. Making it checks the first voice."""

    def __init__(self, request: pb.SynthesizeRequest, casting: Casting) -> None:
        self._request = request
        self._casting = casting
        self.main = self._checked(casting.first, request.voice_encoding)
        self.text = GrowingText()
        self._parts: dict[tuple[str, str, str], Part] = {}  # by what was asked of the casting
        self._is_doubtful = casting.detects
        self._voice_languages: dict[str, str] = {}
        self._reader: Reader | None = None
        self._has_spoken = False

    @property
    def fallbacks(self) -> list[str]:
        """Of the voices cast so far."""
        roles = (part.role for part in (self.main, *self._parts.values()))
        return list(dict.fromkeys(role.fallback for role in roles if role.fallback))

    async def whole(self) -> Lines:
        text = self._request.text
        self.text.append(text)
        await self._detect(text)
        parts = {self.main} | {
            await self._cast(each) for each in manners(text, literal=self._request.literal)
        }
        if "<phoneme" in text or not all(_seems_readable(part, text) for part in parts):
            await self._rehearse(text)
        for item in read(text, **self._options()):
            async for line in self._lines(item):
                yield line

    def feed(self, piece: str) -> Lines:
        self.text.append(piece)
        return self._arriving(piece, "")

    def flush(self) -> Lines:
        return self._arriving("", "flush")

    def close(self) -> Lines:
        return self._arriving("", "close")

    async def _arriving(self, piece: str, ending: _Ending) -> Lines:
        self._reader = self._reader or Reader(**self._options())
        items = _read_on(self._reader, piece, ending)
        while item := next(items, None):
            if isinstance(item, Sentence):
                if await self._learns_language(item):
                    items = self._read_anew(self._extent(item).start if self._has_spoken else 0, ending)
                    continue
                self._has_spoken = True
            async for line in self._lines(item):
                yield line

    async def _learns_language(self, sentence: Sentence) -> bool:
        """Whether a sentence of arriving text turns out to have been written out in the wrong language."""
        main, known = self.main, len(self._voice_languages)
        await self._detect(self.text[:_OPENING_CHARS] if self._is_doubtful else "")
        self._is_doubtful &= len(self.text) < _OPENING_CHARS
        await self._cast(sentence.manner)
        return self.main is not main or len(self._voice_languages) > known

    def _read_anew(self, start: int, ending: _Ending) -> Iterator[Sentence | Pause]:
        """From the sentence at `start`. A new reader passes over the text before it, for its markup."""
        self._reader = Reader(**self._options())
        if start:
            deque(_read_on(self._reader, self.text[:start], "flush"), maxlen=0)
        items = _read_on(self._reader, self.text[start:], ending)
        return itertools.dropwhile(lambda item: isinstance(item, Pause), items)  # which has been given

    async def _detect(self, text: str) -> None:
        if self._is_doubtful and (language := detect_language(prose(text, literal=self._request.literal))):
            self._is_doubtful = False
            if language != "en":
                self.main = await self._part("", language)

    async def _cast(self, manner: Manner) -> Part:
        if not (manner.voice or manner.language):
            return self.main
        part = await self._part(
            manner.voice, manner.language, manner.outer_language or self.main.role.language
        )
        if not part.role.language:  # it speaks its own
            self._voice_languages[manner.voice] = part.locale
        return part

    async def _rehearse(self, text: str) -> None:
        """Meets every refusal and download before there is any audio."""
        for item in read(text, **self._options()):
            async for line in self._lines(item):
                if isinstance(line, Line) and any(word.phonemes for word in line.sentence.words):
                    line.runs()
            await asyncio.sleep(0)

    async def _lines(self, item: Sentence | Pause) -> Lines:
        if isinstance(item, Pause):
            yield item
            return
        part = await self._cast(item.manner)
        if _reads(part, item.text) or not (language := detect_language(item.text)):
            yield Line(part, item)
        elif part is self.main and self._casting.detects:
            part = await self._part("", language)
            for again in self._read_again(item, part):
                yield again if isinstance(again, Pause) else Line(part, again)
        else:
            message = (
                f"{part.role.name or 'this voice'} cannot read {item.text!r:.60}, which seems to be "
                f"{language_name(language)}. {self._casting.advice(language)}"
            )
            raise InvalidRequest(message.strip(), param="text")

    def _read_again(self, sentence: Sentence, part: Part) -> Iterator[Sentence | Pause]:
        """A sentence in another script had its numbers written out in the language of its neighbours."""
        extent = self._extent(sentence)
        if "<" in (written := self.text[extent]):
            yield sentence
            return
        for item in read(written, **self._options(part)):
            if isinstance(item, Sentence):
                words = tuple(replace(word, offset=word.offset + extent.start) for word in item.words)
                item = replace(sentence, text=item.text, words=words)
            yield item

    def _extent(self, sentence: Sentence) -> slice:
        """Where it was written, with the punctuation around it."""
        first, last = sentence.words[0], sentence.words[-1]
        start = self.text.before_punctuation(first.offset)
        return slice(start, self.text.past_punctuation(last.offset + last.length))

    async def _part(self, voice: str, language: str, usual: str = "") -> Part:
        """An empty voice is the request's."""
        if (key := (voice, language, usual)) not in self._parts:
            if len(self._parts) >= MOST_VOICES:
                message = f"a text may have at most {MOST_VOICES} voices and languages"
                raise LimitExceeded(message, param="text")
            role = await self._casting.role(voice or self._request.voice, language, usual)
            self._parts[key] = self._checked(role, b"" if voice else self._request.voice_encoding)
        return self._parts[key]

    def _checked(self, role: Role, encoding: bytes) -> Part:
        if encoding and not isinstance(role.model, Cloner):
            raise InvalidRequest("this model cannot speak in a cloned voice", param="voice")
        style = Style(role.speaker, role.language, self._request.instructions, 1.0, role.blend, encoding)
        try:
            spoken = role.model.check_style(style)
        except InvalidRequest as fault:
            if fault.param != "language":
                raise
            advice = self._casting.advice(language_code(role.language), has_failed=True)
            message = f"{str(fault).rstrip('.')}. {advice}" if advice else str(fault)
            raise InvalidRequest(message, param="language") from None
        return Part(role, style, role.locale or spoken)

    def _options(self, part: Part | None = None) -> dict[str, Any]:
        return {
            "language": (part or self.main).locale,
            "pronunciations": self._request.pronunciations,
            "literal": self._request.literal,
            "voice_languages": self._voice_languages,
        }


def _reads(part: Part, text: str) -> bool:
    return not isinstance(part.role.model, Phonetic) or can_read(text, part.locale)


def _seems_readable(part: Part, text: str) -> bool:
    """A quick look at a text as it is written. Letters are doubled, since one alone may be a symbol."""
    if text.isascii() or all(_reads(part, letter * 2) for letter in set(text)):
        return True
    return all(_reads(part, found[0]) for found in _ROUGH_SENTENCE.finditer(text))


def _read_on(reader: Reader, piece: str, ending: _Ending) -> Iterator[Sentence | Pause]:
    yield from reader.feed(piece)
    if ending:
        yield from reader.close() if ending == "close" else reader.flush()
