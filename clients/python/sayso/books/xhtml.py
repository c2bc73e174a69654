"""One document of an EPUB as passages, with the places in it that links can point to."""

import re
from dataclasses import dataclass, field
from html.parser import HTMLParser

from sayso.books.book import Passage, paragraph

_HEADING = re.compile("h[1-6]")
_BLOCK = re.compile(
    "h[1-6]|address|article|aside|blockquote|body|caption|d[dlt]|div|figcaption|figure|footer|header|hgroup"
    "|li|main|nav|[ou]l|p|pre|section|table|tr"
)
_EMPTY = re.compile("area|base|br|col|embed|hr|img|input|link|meta|param|source|track|wbr")
_UNSPOKEN = {"head", "script", "style", "svg", "rt", "rp", "audio", "video", "template"}
_NOTES = {"noteref", "footnote", "backlink"}
_PAGE_MARK = re.compile(r"(?i)page[-_]?(?:break|num(?:ber)?|no)")
_MAX_DEPTH = 500


@dataclass(frozen=True)
class Link:
    href: str
    text: str
    types: frozenset[str]  # its own, and those of the lists that it lies in


@dataclass
class Document:
    passages: list[Passage] = field(default_factory=list)
    anchors: dict[str, int] = field(default_factory=dict)  # the passage at which each `id` lies
    # Each element that says what it is, with `epub:type` or `role`: its types, and its range of passages.
    divisions: list[tuple[frozenset[str], range]] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)


@dataclass
class _Element:
    tag: str
    types: frozenset[str] = frozenset()
    first_passage: int = 0
    unspoken: bool = False
    in_heading: bool = False
    href: str | None = None
    first_piece: int = 0


def parse(source: str) -> Document:
    """Reads it as HTML, as e-readers do, because many books are not well-formed. No entity is expanded."""
    parser = _Parser()
    try:
        parser.feed(source + "<br>")
    except AssertionError as error:  # how `html.parser` refuses a declaration
        raise ValueError(str(error)) from None
    if parser.rawdata:
        raise ValueError(f"the markup at line {parser.getpos()[0]} is never closed")
    parser.end_all()
    return parser.document


class _Parser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.document = Document()
        self._open = [_Element("")]
        self._pieces: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        if tag in ("p", "li") and self._open[-1].tag == tag:  # HTML may leave their end tags out
            self.handle_endtag(tag)
        if _BLOCK.fullmatch(tag) or tag == "hr":
            self._end_passage()
        parent, passages = self._open[-1], self.document.passages
        if anchor := given.get("id") or given.get("name"):
            self.document.anchors.setdefault(anchor, len(passages))
        if tag == "hr" and not parent.unspoken:
            passages.append(Passage("scene"))
        elif tag in ("br", "td", "th"):
            self.handle_data(" ")
        if _EMPTY.fullmatch(tag):
            return
        if len(self._open) > _MAX_DEPTH:
            raise ValueError(f"its elements nest more than {_MAX_DEPTH} deep")
        types = {*given.get("epub:type", "").split(), *given.get("role", "").replace("doc-", "").split()}
        classes = given.get("class", "").split()
        if "pg-boilerplate" in classes:
            types.add("imprint")
        # A block of such a class may be a page's worth of prose, and `paragraph` knows a number alone.
        is_page = not _BLOCK.fullmatch(tag) and any(map(_PAGE_MARK.fullmatch, [*types, *classes]))
        unspoken = is_page or tag in _UNSPOKEN or bool(types & _NOTES) or ("hidden" in given and tag != "nav")
        self._open.append(
            _Element(
                tag,
                frozenset(types),
                len(passages),
                parent.unspoken or unspoken,
                parent.in_heading or bool(_HEADING.fullmatch(tag)),
                given.get("href") if tag == "a" else None,
                len(self._pieces),
            )
        )

    def handle_endtag(self, tag: str) -> None:
        if tag == self._open[-1].tag or any(element.tag == tag for element in self._open):
            while self._close().tag != tag:
                pass

    def handle_data(self, data: str) -> None:
        if not self._open[-1].unspoken:
            self._pieces.append(data)

    def end_all(self) -> None:
        while len(self._open) > 1:
            self._close()
        self._end_passage()

    def _close(self) -> _Element:
        element = self._open[-1]
        if element.href is not None:
            types = frozenset().union(*(each.types for each in self._open))
            self.document.links.append(Link(element.href, self._text(element.first_piece), types))
        if _BLOCK.fullmatch(element.tag):
            self._end_passage()
            if element.types:
                span = range(element.first_passage, len(self.document.passages))
                self.document.divisions.append((element.types, span))
        return self._open.pop()

    def _text(self, first_piece: int = 0) -> str:
        return " ".join("".join(self._pieces[first_piece:]).replace("\xad", "").split())

    def _end_passage(self) -> None:
        if text := self._text():
            is_heading = self._open[-1].in_heading and any(map(str.isalnum, text))
            passage = Passage("heading", text, True) if is_heading else paragraph(text, literal=True)
            self.document.passages.append(passage)
        self._pieces.clear()
