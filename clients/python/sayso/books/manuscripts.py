"""Books written as Markdown or as plain text."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml
from markdown_it import MarkdownIt

from sayso.books.book import Book, Chapter, Passage, paragraph

_FRONT_MATTER = re.compile(r"(?s)\s*---[ \t]*\n(?=[\w-]+:)(.{,20000}?)\n(?:---|\.\.\.)[ \t]*(?:\n|$)")
_GUTENBERG_MARK = re.compile(r"(?im)^\*{3} ?(?:START|END) OF TH(?:E|IS) PROJECT GUTENBERG.*$")
_HEADER_FIELD = re.compile(r"(?m)^(Title|Author): +(.+)$")
_PART = r"(?i:part|book|volume|teil|partie|livre|parte|libro)"
_CHAPTER = r"(?i:chapter|kapitel|chapitre|cap[ií]tulo|capitolo|hoofdstuk|глава|letter|stave)"
_NUMBER = (
    r"(?:\d+|[IVXLC]+|(?i:(?:the )?(?:(?:twen|thir|for|fif|six|seven|eigh|nine)ty[- ]?)?(?:one|two|three"
    r"|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|\w+ty|first|second|third|\w+th|last"
    r"|premier|primero)))"
)
_HEADING = re.compile(
    rf"(?:(?:{_PART}|{_CHAPTER}) {_NUMBER}|(?i:prologue|epilogue|preface|foreword|introduction|afterword))"
    r"(?:\.|(?:\s*[.:–—-]+\s*|\s+(?![a-z]))\S.*)?|[IVXLC]+\.?|\d{1,3}\.|第\w{1,8}[章回].*"
    r"|(?i:(?:table of )?contents|dedication|copyright|index)\.?"
)
_LONGEST_HEADING = 100


@dataclass(frozen=True)
class _Block:
    passage: Passage
    level: int = 0  # of a heading
    title: str = ""


def read_manuscript(text: str, *, is_markdown: bool, one_chapter: bool = False) -> tuple[Book, str]:
    """The book, and the path of its cover if it names one. Any text with `#` headings counts as Markdown."""
    fields: dict[str, Any] = {}
    if front := _FRONT_MATTER.match(text):
        fields, text = _front_matter(front[1]), text[front.end() :]
    before = after = ""
    if len(parts := _GUTENBERG_MARK.split(text)) == 3:
        before, text, after = parts
        fields = {name.lower(): value for name, value in _HEADER_FIELD.findall(before)} | fields
    blocks = list(_markdown(text))
    if not any(block.level for block in blocks) or not (is_markdown or re.search(r"(?m)^#{1,6} \S", text)):
        blocks = list(_plain(text))
    headings = [block for block in blocks if block.level]
    if one_chapter:
        title = _words(fields.get("title")) or (headings[0].title if headings else "")
        return Book([Chapter(title, [block.passage for block in blocks])]), ""

    levels = Counter(block.level for block in headings)
    title = _words(fields.get("title"))
    if len(levels) > 1 and headings[0].level == min(levels) and levels[min(levels)] == 1:
        title = title or headings[0].title
        del headings[0]
    top = min((block.level for block in headings), default=0)
    opening = {top}
    if any(block.level == top and re.match(rf"{_PART} {_NUMBER}\b", block.title) for block in headings):
        opening.add(top + 1)
    chapters = [_licence(before), Chapter()]
    for block in blocks:
        if block.level and block.level in opening:
            chapters.append(Chapter(block.title))
        chapters[-1].passages.append(block.passage)
    _mark_listed(chapters)
    book = Book([*chapters, _licence(after)], title, _words(fields.get("author")))
    return book, _words(fields.get("cover") or fields.get("cover-image"))


def _front_matter(source: str) -> dict[str, Any]:
    try:
        fields = yaml.load(source, yaml.BaseLoader)  # It builds only strings, lists and mappings.
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"its front matter is not YAML: {' '.join(str(error).split())}") from None
    return {name.lower(): value for name, value in fields.items()} if isinstance(fields, dict) else {}


def _words(value: Any) -> str:
    return ", ".join(
        each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)
    )


def _licence(text: str) -> Chapter:
    return Chapter("Project Gutenberg's notice", [paragraph(text, literal=True)], "apparatus")


def _mark_listed(chapters: list[Chapter]) -> None:
    """A heading with nothing under it is a line of the contents, if it names a chapter or comes again."""
    last = {chapter.title.casefold(): chapter for chapter in chapters}
    for chapter in (each for each in chapters if each.title and not each.has_prose):
        if last[chapter.title.casefold()] is not chapter or re.match(rf"{_CHAPTER} ", chapter.title):
            chapter.role = "apparatus"


def _markdown(text: str) -> Iterator[_Block]:
    """Each block goes to the server as it is written, so it is read as any request's Markdown is."""
    lines = text.split("\n")
    parser = MarkdownIt("commonmark")
    tokens = MarkdownIt("commonmark").disable(["code", "inline"]).parse(text)
    for index, token in enumerate(tokens):
        if token.level or not token.map:
            continue
        # Three dashes under a paragraph are more often a scene break than an underline.
        if token.type == "heading_open" and len(source := tokens[index + 1].content) <= 2 * _LONGEST_HEADING:
            source = re.sub(r"\s*\{[#.-][^{}]*\}$", "", source)  # Pandoc's attributes
            inline = parser.parseInline(source)[0].children or []
            title = "".join(each.content for each in inline if each.type in ("text", "code_inline"))
            yield _Block(Passage("heading", source), int(token.tag[1]), title)
        else:
            yield _Block(paragraph("\n".join(lines[slice(*token.map)])))


def _plain(text: str) -> Iterator[_Block]:
    text = re.sub(r"(?m)^[ \t]+$", "", text.replace("\f", "\n\n"))
    for block in re.split(r"\n{2,}", text.strip()):
        lines = [line.strip() for line in block.split("\n")]
        headings = [len(line) <= _LONGEST_HEADING and _HEADING.fullmatch(line) for line in lines]
        if headings[0] and len(lines) == 2 and not headings[1] and _is_subtitle(lines[1]):
            lines = [f"{lines[0].rstrip('.:')}: {lines[1]}"]
        start = 0
        for index, line in enumerate(lines):
            # Within a block, a line stands alone only after a finished sentence or another such line.
            alone = index == start or not lines[index - 1][-1:].isalnum()
            passage = Passage("heading", line) if headings[index] else paragraph(line)
            if passage.kind == "paragraph" or not alone:
                continue
            if start < index:
                yield _Block(paragraph("\n".join(lines[start:index])))
            yield _Block(passage, 1, line) if headings[index] else _Block(passage)
            start = index + 1
        if start < len(lines):
            yield _Block(paragraph("\n".join(lines[start:])))


def _is_subtitle(line: str) -> bool:
    return len(line) <= _LONGEST_HEADING and (line[-1:].isalnum() or line.isupper())
