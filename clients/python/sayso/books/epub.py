"""EPUB 2 and 3: the spine gives the order, and the table of contents the chapters."""

import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import IO
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from sayso.books.archive import Archive, damaged
from sayso.books.book import MAX_COVER_BYTES, Book, Chapter
from sayso.books.xhtml import Document

_CONTAINER = "META-INF/container.xml"
_ENCRYPTION = "META-INF/encryption.xml"
# Words of EPUB 3's `epub:type`, of ARIA's `doc-` roles, and of EPUB 2's guide.
_APPARATUS = {"cover", "titlepage", "title-page", "halftitlepage", "seriespage", "dedication"}
_APPARATUS |= {"copyright-page", "imprint", "colophon", "footnotes", "endnotes", "rearnotes"}
_APPARATUS |= {"toc", "landmarks", "page-list", "pagelist", "loi", "lot", "index"}
_TEXT = {"chapter", "part", "prologue", "epilogue", "preface", "foreword", "introduction"}
_START = {"text", "bodymatter"}
_APPARATUS_NAME = re.compile(
    r"(?i)(?<![a-z])(?:cover|(?:half)?title(?:page)?|copyright|toc|contents|dedication)\b"
)


@dataclass(frozen=True)
class _Mark:
    """An entry of the table of contents, which has a title, or a landmark, which has types."""

    fragment: str
    title: str = ""
    types: frozenset[str] = frozenset()


def read_epub(file: IO[bytes]) -> Book:
    archive = Archive(file)
    if _ENCRYPTION in archive:
        references = archive.xml(_ENCRYPTION).iterfind(".//{*}CipherReference")
        archive.lock({_resolve("", each.get("URI", ""))[0] for each in references})
    root = archive.xml(_CONTAINER).find(".//{*}rootfile")
    if root is None:
        raise damaged(f"{_CONTAINER} names no package")
    package = _Package(archive, root.get("full-path", ""))
    return Book(package.chapters(), *package.title_and_author(), package.cover())


def _resolve(base: str, href: str) -> tuple[str, str]:
    """A member's name and a fragment. Nothing outside the archive is ever opened."""
    path, _, fragment = href.partition("#")
    name = posixpath.normpath(posixpath.join(posixpath.dirname(base), unquote(path))) if path else base
    return name.lstrip("/"), unquote(fragment)


def _text(element: Element | None) -> str:
    return "" if element is None else " ".join("".join(element.itertext()).split())


class _Package:
    def __init__(self, archive: Archive, path: str) -> None:
        self._archive, self._path = archive, path
        self._root = archive.xml(path)
        self._items = {item.get("id"): item for item in self._root.iterfind("{*}manifest/{*}item")}

    def title_and_author(self) -> tuple[str, str]:
        roles = {
            meta.get("refines"): _text(meta) for meta in self._root.iterfind(".//{*}meta[@property='role']")
        }
        authors = [
            _text(creator)
            for creator in self._root.iterfind(".//{*}creator")
            if creator.get("{http://www.idpf.org/2007/opf}role", roles.get(f"#{creator.get('id')}", "aut"))
            == "aut"
        ]
        return _text(self._root.find(".//{*}title")), ", ".join(authors)

    def cover(self) -> bytes:
        named = [
            self._items.get(meta.get("content")) for meta in self._root.iterfind(".//{*}meta[@name='cover']")
        ]
        names = [*self._having("cover-image"), *(self._name(item) for item in named if item is not None)]
        return next(
            (self._archive.read(name, MAX_COVER_BYTES) for name in names if name in self._archive), b""
        )

    def chapters(self) -> list[Chapter]:
        spine: dict[str, bool] = {}  # each document, and whether it is in the main order of reading
        for reference in self._root.iterfind("{*}spine/{*}itemref"):
            if (item := self._items.get(reference.get("idref"))) is None:
                raise damaged(f"its spine names {reference.get('idref')!r}, which its manifest lacks")
            if not item.get("media-type", "").startswith("image/"):
                is_list = "nav" in item.get("properties", "").split()
                spine.setdefault(self._name(item), reference.get("linear") != "no" and not is_list)
        self._archive.check(list(spine))
        marks: dict[str, list[_Mark]] = {name: [] for name in spine}
        for name, mark in self._marks():
            marks.get(name, []).append(mark)
        has_contents = any(mark.title for each in marks.values() for mark in each)

        chapters: list[Chapter] = []
        start = None
        for name, is_linear in spine.items():
            for chapter, types, is_listed in _sections(self._archive.document(name), marks[name]):
                looks_like_apparatus = _APPARATUS_NAME.search(posixpath.basename(name).replace("_", " "))
                if not is_linear or (looks_like_apparatus and not (is_listed or chapter.role)):
                    chapter.role = "apparatus"
                if start is None and types & _START:
                    start = len(chapters)
                previous = chapters[-1] if chapters else None
                # Converters cut long chapters into several documents.
                carries_on = has_contents and not (is_listed or chapter.title or types & _START)
                if (
                    carries_on
                    and previous
                    and previous.role != "apparatus"
                    and chapter.role in ("", previous.role)
                ):
                    previous.passages += chapter.passages
                else:
                    chapters.append(chapter)
        for chapter in chapters[: start or 0]:
            chapter.role = chapter.role or "front"
        return chapters

    def _name(self, item: Element) -> str:
        return _resolve(self._path, item.get("href", ""))[0]

    def _having(self, wanted: str) -> list[str]:
        return [
            self._name(item) for item in self._items.values() if wanted in item.get("properties", "").split()
        ]

    def _marks(self) -> Iterator[tuple[str, _Mark]]:
        for reference in self._root.iterfind("{*}guide/{*}reference"):
            name, fragment = _resolve(self._path, reference.get("href", ""))
            yield name, _Mark(fragment, types=frozenset([reference.get("type", "")]))
        is_listed = False
        for base in self._having("nav")[:1]:
            for link in self._archive.document(base).links:
                name, fragment = _resolve(base, link.href)
                if "landmarks" in link.types:
                    yield name, _Mark(fragment, types=link.types - {"landmarks", "frontmatter"})
                elif "toc" in link.types:
                    is_listed = True
                    yield name, _Mark(fragment, link.text)
        lists = [
            item for item in self._items.values() if item.get("media-type") == "application/x-dtbncx+xml"
        ]
        if lists and not is_listed:
            base = self._name(lists[0])
            for point in self._archive.xml(base).iterfind(".//{*}navPoint"):
                if (content := point.find("{*}content")) is not None:
                    name, fragment = _resolve(base, content.get("src", ""))
                    yield name, _Mark(fragment, _text(point.find("{*}navLabel")))


def _sections(document: Document, marks: list[_Mark]) -> Iterator[tuple[Chapter, set[str], bool]]:
    """Cuts a document wherever its role or its chapter changes. Each part has types, and may be listed."""
    count = len(document.passages)
    titles: dict[int, str] = {}
    types: dict[int, set[str]] = {0: set(), count: set()}
    for mark in marks:
        if (place := document.anchors.get(mark.fragment) if mark.fragment else 0) is None:
            continue
        if mark.title:
            titles.setdefault(place, mark.title)
        if mark.title or mark.types & (_APPARATUS | _START):
            types.setdefault(place, set()).update(mark.types)
    for kinds, span in document.divisions:
        if kinds & (_APPARATUS | _TEXT):
            types.setdefault(span.start, set())
            types.setdefault(span.stop, set())
    cuts = sorted(types)
    for kinds, span in document.divisions:
        for cut in cuts[bisect_left(cuts, span.start) : bisect_left(cuts, span.stop)]:
            types[cut] |= kinds
    # A chapter may open with a picture, in a document of its own.
    for start, end in pairwise(cuts) if count else [(0, 0)]:
        passages = document.passages[start:end]
        headings = takewhile(lambda passage: passage.kind == "heading", passages)
        chapter = Chapter(titles.get(start) or ": ".join(each.text for each in headings), passages)
        if types[start] & _APPARATUS:
            chapter.role = "apparatus"
        elif types[start] & _TEXT:
            chapter.role = "text"
        elif "frontmatter" in types[start]:
            chapter.role = "front"
        yield chapter, types[start], start in titles
