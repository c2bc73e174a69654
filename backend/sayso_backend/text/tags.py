"""The first step: SSML, HTML and [pause:1s] leave the input, which may arrive in any pieces.

An input that opens with <speak> is one XML document, and must be well formed. In any other text, "&" and "<"
are ordinary characters, and each SSML tag is parsed by itself.
"""

import bisect
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn
from xml.parsers import expat

from sayso_backend.errors import InvalidRequest, LimitExceeded
from sayso_backend.text.characters import PARAGRAPH_BREAK, SENTENCE_BREAK, visible
from sayso_backend.text.ssml import Elements, Excess, Fault, seconds
from sayso_backend.text.traced import Traced

MAX_TAG = 2000  # characters

_DOCUMENT = re.compile(
    r"[\s\ufeff]*+(?P<declaration><\?xml\s[^<>]*+>)?(?:\s|<!--[^<>]*+>)*+<(?:speak[\s/>]|(?i:!doctype\s++"
    r"(?!ht)\w[^>]))"
)
_MAYBE_DOCUMENT = re.compile(
    r"[\s\ufeff]*+(?:<\?xml\s[^<>]*+>)?(?:\s|<!--[^<>]*+>)*+(?:<(?:[?!][^<>]*|\w{0,5}))?"
)
# An attribute must have a value, or "a <b and c> d" would be a tag.
_TAG = re.compile(
    r"""<(?P<closes>/?)(?P<name>[A-Za-z][\w:-]*+)"""
    r"""(?P<attributes>(?:\s++[\w:-]++\s*+=\s*+(?:"[^"<>]*+"|'[^'<>]*+'|[^\s<>"']++))*+)\s*+/?>"""
    r"|\[(?i:pause: ?(?P<pause>\d*\.?\d+ ?(?:m?s)?))\]"
    r"|<!--(?s:(?!<!--).)*?-->|<!(?i:doctype)[^<>]*+>|<\?xml\s[^<>]*+>"
    r"|(?P<colour>\x1b\[[0-9;]{0,20}m)"  # of a terminal
    r"|(?P<broken><(?:break|say-as|phoneme|prosody|lang|voice|sub)\s++[\w:-]++=[^<>]*+>)"
)
_TAG_BEGUN = re.compile(
    r"""</?(?:[A-Za-z][\w:-]*+\s*+(?:[\w:-]++\s*+(?:=[^<>]*+)?|/)?)?"""
    r"|<(?:!-?|!--(?s:(?!<!--).)*+|![A-Za-z][^<>]*+|\?[^<>]*+)"
    r"|\[(?i:p?a?u?s?e?(?::[\d. ms]*+)?)|\x1b(?:\[[0-9;]{0,20})?"
)
_OPENING = re.compile(r"<(?![^/!?A-Za-z])|\[(?![^pP])|\x1b")
_NEWLINE = re.compile(r"\r\n?|\n")
_REFERENCE = re.compile(rb"&#?\w+;")
_SSML = ("say-as", "sub", "phoneme", "prosody", "lang", "voice")
_HTML = {
    **dict.fromkeys(
        str.split("p div h1 h2 h3 h4 h5 h6 ul ol dl table blockquote pre hr section article title"),
        PARAGRAPH_BREAK,
    ),
    **dict.fromkeys(str.split("br li tr dt dd thead tbody details summary"), SENTENCE_BREAK),
    **dict.fromkeys(
        str.split(
            "a abbr audio b body cite code del em emphasis font head html i img ins kbd mark s small span "
            "speak strong sub sup td th u"
        ),
        "",
    ),
}


class Tags:
    def __init__(self, *, literal: bool) -> None:
        self._literal = literal
        self._elements = Elements()
        self.cues = self._elements.cues
        self._held = ""
        self._offset = 0  # of the first character held
        self._line_starts = [0]
        self._last_fed = ""  # character
        self._return_at = -2  # the offset of the last "\r" that was handed on
        self._fresh = not literal  # a document may still open
        self._document: _Document | None = None

    def feed(self, piece: str, *, flush: bool = False, last: bool = False) -> Traced:
        self._count_lines(piece)
        self._held += piece
        if self._fresh and not self._choose(flush):
            return self._elements.taken()
        with self._placing():
            if self._document:
                self._feed_document(self._document, flush, last)
            else:
                self._feed_text(flush)
                if last:
                    self._elements.end_all(self._offset)
        return self._elements.taken()

    def _count_lines(self, piece: str) -> None:
        offset = self._offset + len(self._held)
        if self._last_fed + piece[:1] == "\r\n":
            self._line_starts.pop()
        self._last_fed = piece[-1:] or self._last_fed
        self._line_starts += [offset + match.end() for match in _NEWLINE.finditer(piece)]

    @contextmanager
    def _placing(self) -> Iterator[None]:
        try:
            yield
        except Fault as fault:
            offset = self._document.offset if self._document else self._offset
            line = bisect.bisect(self._line_starts, offset)
            place = f"line {line}, column {offset - self._line_starts[line - 1] + 1}"
            if isinstance(fault, Excess):
                raise LimitExceeded(f"The input passes a limit at {place}: {fault}.", param="text") from None
            raise InvalidRequest(f"The SSML is faulty at {place}: {fault}.", param="text") from None

    def _choose(self, flush: bool) -> bool:
        """Settle whether the input is a document, if it can be told yet."""
        may_wait = not flush or not self._held.strip()
        if opening := _DOCUMENT.match(self._held, 0, MAX_TAG):
            # The text is already decoded, and may follow blank lines, so its declaration has nothing to say.
            skipped = opening.end("declaration") if opening["declaration"] else self._held.index("<")
            self._advance(skipped)
            self._document = _Document(self._elements, self._offset)
        elif may_wait and len(self._held) < MAX_TAG and _MAYBE_DOCUMENT.fullmatch(self._held):
            return False
        self._fresh = False
        return True

    def _feed_document(self, document: "_Document", flush: bool, last: bool) -> None:
        text = self._held
        self._advance(len(text))
        document.feed(text, last)
        if flush and document.is_whole:
            self._document, self._fresh = None, True

    def _feed_text(self, flush: bool) -> None:
        start = 0
        while not self._literal and (opening := _OPENING.search(self._held, start)):
            start = opening.start()
            if tag := _TAG.match(self._held, start, start + MAX_TAG):
                self._pass(start)
                start = 0
                if self._obey(tag):
                    self._advance(len(tag[0]))
                    continue
            elif not flush and len(self._held) - start < MAX_TAG and _TAG_BEGUN.fullmatch(self._held, start):
                self._pass(start)
                return
            start += 1
        self._pass(len(self._held))

    def _advance(self, count: int) -> None:
        self._held = self._held[count:]
        self._offset += count

    def _pass(self, count: int) -> None:
        """Hand on the first characters held as text."""
        text = Traced.written(self._held[:count], self._offset)
        if text.text[:1] == "\n" and self._return_at == self._offset - 1:
            text = text[1:]
        if text.text[-1:] == "\r":
            self._return_at = self._offset + count - 1
        self._elements.text(visible(text.sub(_NEWLINE, "\n")))
        self._advance(count)

    def _obey(self, tag: re.Match[str]) -> bool:
        """Act on a tag in ordinary text. False if it is only a word in angle brackets."""
        elements, offset = self._elements, self._offset
        name = (tag["name"] or "").lower()
        if tag["pause"]:
            elements.pause(seconds(tag["pause"] + "s" * tag["pause"][-1].isdigit()), offset)
        elif tag["closes"] and name in (*_SSML, "break"):
            elements.end(name, offset)
        elif tag["broken"] or name == "break" or (name in _SSML and _is_ssml(name, tag["attributes"])):
            elements.start(name, _attributes(tag[0]), offset)
            if name == "break" or tag[0].endswith("/>"):
                elements.end(name, offset)
        elif name in _HTML or re.match(r"(?:amazon|mstts|google):", name):
            said = ", " if name in ("td", "th") and not tag["closes"] else _HTML.get(name, "")
            elements.text(Traced.standing_for(said, (offset, offset + 1)))
        elif name:
            return False
        elif not tag["colour"]:
            elements.text(Traced.written(" ", offset))
        return True


def _is_ssml(name: str, attributes: str) -> bool:
    """HTML has a <sub> too, and a bare <voice> is a placeholder in someone's manual."""
    return "alias" in attributes if name == "sub" else bool(attributes)


def _cleaned(attributes: dict[str, str]) -> dict[str, str]:
    return {name: visible(Traced.written(value)).text for name, value in attributes.items()}


def _attributes(tag: str) -> dict[str, str]:
    found: dict[str, str] = {}
    parser = expat.ParserCreate("utf-8")
    parser.StartElementHandler = lambda _, attributes: found.update(attributes)
    try:
        parser.Parse(tag.rstrip("/>").encode(errors="surrogatepass") + b"/>", True)
    except expat.ExpatError as error:
        raise Fault(expat.ErrorString(error.code)) from None
    return _cleaned(found)


class _Document:
    """Runs expat over a whole SSML document, and turns its byte positions into offsets of the input."""

    def __init__(self, elements: Elements, offset: int) -> None:
        self.offset = offset  # of the latest event
        self.is_whole = False
        self._elements = elements
        self._byte = 0
        self._rest = bytearray()  # the input from that event on
        self._parser = parser = expat.ParserCreate("utf-8")
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._text
        parser.StartDoctypeDeclHandler = self._doctype
        parser.SkippedEntityHandler = self._refuse_entities
        parser.DefaultHandler = lambda _: self._move(parser.CurrentByteIndex)

    def feed(self, text: str, last: bool) -> None:
        data = text.encode(errors="surrogatepass")
        self._rest += data
        try:
            self._parser.Parse(data, last)
        except expat.ExpatError as error:
            self._move(self._parser.ErrorByteIndex)
            unclosed = last and self._elements.depth
            raise Fault("an element is not closed" if unclosed else expat.ErrorString(error.code)) from None
        if len(self._rest) > 8 * MAX_TAG:  # expat would read an unfinished tag again for every piece
            raise Excess("a tag or comment is too long")

    def _move(self, byte: int) -> None:
        count = max(byte - self._byte, 0)
        self.offset += len(self._rest[:count].decode(errors="replace"))
        del self._rest[:count]
        self._byte += count

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        self._move(self._parser.CurrentByteIndex)
        self._elements.start(name, _cleaned(attributes), self.offset)

    def _end(self, name: str) -> None:
        # An empty element ends where the next thing starts, whose offset is not its to use.
        opened = (
            self.offset if self._rest[: self._parser.CurrentByteIndex - self._byte].endswith(b"/>") else None
        )
        self._move(self._parser.CurrentByteIndex)
        self._elements.end(name, self.offset if opened is None else opened)
        self.is_whole = not self._elements.depth

    def _text(self, text: str) -> None:
        self._move(self._parser.CurrentByteIndex)
        traced = Traced.written(text, self.offset)
        if len(text) == 1 and (reference := _REFERENCE.match(self._rest)):
            traced = Traced.standing_for(text, (self.offset, self.offset + reference.end()))
        self._elements.text(visible(traced).sub(_NEWLINE, " "))

    def _doctype(self, _name: str, _system: str | None, _public: str | None, has_declarations: bool) -> None:
        if has_declarations:
            self._refuse_entities()

    def _refuse_entities(self, *_: object) -> NoReturn:
        self._move(self._parser.CurrentByteIndex)
        raise Fault("entities and other declarations are not allowed")
