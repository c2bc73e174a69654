"""A book as it will be read aloud, and the rules that make one from the sections of any source."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal

MAX_TEXT_BYTES = 50_000_000
MAX_COVER_BYTES = 20_000_000
PASSAGE_CHARS = 2000  # about two minutes, which is the most that an edit or a crash costs

# `page` is a page number, and `scene` a scene break. Neither is spoken.
Kind = Literal["heading", "paragraph", "sentences", "scene", "page"]

_PAGE = re.compile(
    r"\d{1,3}|(?:[-–—\[({] ?)?(?:(?i:page|pg\.?|p\.) ?)?\d{1,4} ?[-–—\])}]|(?i:page) \d+( of \d+)?"
)
_ORNAMENT = re.compile(r"[^\w.…?!]*|[\W_]{3,}")
_APPARATUS = re.compile(
    r"(?i)(?:(?:front |back )?cover(?: page)?|(?:half[- ]?)?title[- ]?page|half[- ]?title|dedication|imprint"
    r"|copyright(?: page| notice| ©.*)?|(?:table of )?contents|toc|colophon|index|(?:also|other books) by .*"
    r"|list of (?:illustrations|figures|tables)|inhalt(?:sverzeichnis)?|impressum|table des matières|sommaire"
    r"|[ií]ndice|sumário|目次|目录)[.:]?"
)
_PREFACE = re.compile(
    r"(?i)\b(?:preface|foreword|introduction|prologue|epigraph|vorwort|pr[éeó](?:face|logo))\b"
)
# Places to end a passage that is too long, best first. The first cannot follow an abbreviation.
_CUTS = [
    re.compile(rf"(?s).*(?:{place})")
    for place in (r"[^\W\d_]{5}[.!?][\"'”’»]?(?=\s+[^\sa-z])|[。！？][」』”]?", r"\n", r"[,;:](?=\s)", r"\s")
]


@dataclass(frozen=True)
class Passage:
    """What one request speaks. `sentences` is a part of a paragraph that goes on."""

    kind: Kind
    text: str = ""
    literal: bool = False  # The text holds no markup, whatever it looks like.


@dataclass
class Chapter:
    title: str = ""
    passages: list[Passage] = field(default_factory=list)
    # What the source says that this is. `front` lies before the main text, and may yet be a preface.
    role: Literal["", "apparatus", "front", "text"] = ""

    @property
    def has_prose(self) -> bool:
        return any(passage.kind in ("paragraph", "sentences") for passage in self.passages)


@dataclass
class Book:
    chapters: list[Chapter]
    title: str = ""
    author: str = ""
    cover: bytes = b""
    skipped: list[str] = field(default_factory=list)


def paragraph(text: str, *, literal: bool = False) -> Passage:
    """Tells prose from a page number and from the ornament of a scene break."""
    line = " ".join(text.split())
    if _PAGE.fullmatch(line):
        return Passage("page", line, literal)
    return Passage("scene") if _ORNAMENT.fullmatch(line) else Passage("paragraph", text.strip(), literal)


def prepare(book: Book, *, everything: bool) -> Book:
    """Leaves out what a narrator would, unless `everything` is wanted, and bounds each passage's length."""
    sections = [each for each in book.chapters if any(passage.text for passage in each.passages)]
    unread = set() if everything else _apparatus(sections)
    skipped = [sections[index].title or "an untitled page" for index in sorted(unread)]
    chapters: list[Chapter] = []
    pages = 0
    for section in (each for index, each in enumerate(sections) if index not in unread):
        passages = section.passages
        if everything:
            passages = [replace(each, kind="paragraph") if each.kind == "page" else each for each in passages]
        pages += sum(each.kind == "page" for each in passages)
        passages = [part for each in _without_pages(passages) for part in _bounded(each)]
        if any(each.text for each in passages):
            chapters.append(Chapter(section.title, passages))
    if len(chapters) > 1 and not chapters[0].title and not chapters[0].has_prose:  # the book's own title
        chapters[1].passages[:0] = chapters[0].passages
        del chapters[0]
    if not chapters:
        raise ValueError(
            "it has no text to read" + " outside its front matter (see --everything)" * bool(skipped)
        )
    for number, chapter in enumerate(chapters, 1):
        chapter.title = " ".join(chapter.title.split())[:200] or (book.title if number == 1 else str(number))
    return replace(book, chapters=chapters, skipped=skipped + [f"{pages} page number(s)"] * bool(pages))


def _apparatus(sections: list[Chapter]) -> set[int]:
    """A title counts only outside the main text: a novel may have a chapter called "Cover"."""
    found: set[int] = set()
    main = []
    for index, section in enumerate(sections):
        if section.role == "apparatus":
            found.add(index)
        elif section.role == "text" or not _APPARATUS.fullmatch(section.title.strip()):
            if _PREFACE.search(section.title):
                continue
            if section.role == "front":
                found.add(index)
            elif section.title or section.role:
                main.append(index)
    for index, section in enumerate(sections):
        within = bool(main) and main[0] <= index <= main[-1]
        if not within and _APPARATUS.fullmatch(section.title.strip()):
            found.add(index)
    if len(sections) > 1 and not sections[0].title and _is_imprint(sections[0]):
        found.add(0)
    return found


def _is_imprint(section: Chapter) -> bool:
    text = " ".join(passage.text for passage in section.passages)
    return len(text) < PASSAGE_CHARS and bool(
        re.search(r"(?i)©|copyright \(?c?\)? ?\d|rights reserved|ISBN", text)
    )


def _without_pages(passages: list[Passage]) -> Iterator[Passage]:
    """Joins a sentence that a page number had cut in two."""
    held: list[Passage] = []
    for before, passage in pairwise([Passage("scene"), *passages]):
        if passage.kind == "page":
            continue
        runs_on = (
            before.kind == "page" and passage.kind == "paragraph" and held and held[-1].kind == "paragraph"
        )
        if not (runs_on and (held[-1].text[-1].isalpha() or passage.text[0].islower())):
            yield from _joined(held)
            held = []
        held.append(passage)
    yield from _joined(held)


def _joined(passages: list[Passage]) -> Iterable[Passage]:
    return [replace(passages[0], text=" ".join(each.text for each in passages))] if passages else []


def _bounded(passage: Passage) -> Iterator[Passage]:
    text, start = passage.text, 0
    while len(text) - start > PASSAGE_CHARS:
        limit = start + PASSAGE_CHARS
        matches = (cut.match(text, start + PASSAGE_CHARS // 4, limit) for cut in _CUTS)
        end = next((match.end() for match in matches if match), limit)
        yield replace(passage, kind="sentences", text=text[start:end].strip())
        start = end
    yield replace(passage, text=text[start:].strip())
