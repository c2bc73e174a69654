"""A book from whatever the command was given."""

import re
from pathlib import Path

from sayso.books.book import MAX_COVER_BYTES, MAX_TEXT_BYTES, Book
from sayso.books.epub import read_epub
from sayso.books.manuscripts import read_manuscript
from sayso_gateway.textfiles import decode_text

_MARKDOWN = (".md", ".markdown")
_COVERS = ("cover.jpg", "cover.jpeg", "cover.png")


def read_source(path: Path, encoding: str | None) -> Book:
    """Raises ValueError, with the cause, if it is no book."""
    if path.is_dir():
        book = _read_folder(path, encoding)
    elif path.suffix.lower() == ".epub":
        with path.open("rb") as file:
            book = read_epub(file)
    else:
        book, cover = read_manuscript(_text(path, encoding), is_markdown=path.suffix.lower() in _MARKDOWN)
        if cover:
            # A manuscript from someone else must not put any picture on this machine into the audiobook.
            if not (path.parent / cover).resolve().is_relative_to(path.parent.resolve()):
                raise ValueError(f"its cover, {cover}, lies outside its folder; name it with --cover")
            book.cover = read_cover(path.parent / cover)
    book.title = book.title or (path.resolve().name if path.is_dir() else path.stem)
    return book


def read_cover(path: Path) -> bytes:
    return _read(path, MAX_COVER_BYTES)


def _read_folder(folder: Path, encoding: str | None) -> Book:
    book = Book([])
    for path in sorted(folder.iterdir(), key=_natural_order):
        suffix = path.suffix.lower()
        if path.name.lower() in _COVERS:
            book.cover = read_cover(path)
        elif suffix in (*_MARKDOWN, ".txt") and not path.name.startswith("."):
            try:
                part, _ = read_manuscript(
                    _text(path, encoding), is_markdown=suffix != ".txt", one_chapter=True
                )
            except ValueError as error:
                raise ValueError(f"{path.name}: {error}") from None
            [chapter] = part.chapters
            chapter.title = chapter.title or re.sub(r"^\d+[ ._-]+", "", path.stem).replace("_", " ")
            book.chapters.append(chapter)
    if not book.chapters:
        raise ValueError("the folder has no .md or .txt files")
    return book


def _natural_order(path: Path) -> list[str | int]:
    """Chapter 2 comes before chapter 10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path.stem.casefold())]


def _text(path: Path, encoding: str | None) -> str:
    return decode_text(_read(path, MAX_TEXT_BYTES), encoding)


def _read(path: Path, limit: int) -> bytes:
    with path.open("rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise ValueError(f"{path.name} is over the limit of {limit} bytes")
    return data
