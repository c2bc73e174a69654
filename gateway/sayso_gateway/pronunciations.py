"""A user's pronunciation list: `word = spelling` lines, two columns from a spreadsheet, or JSON."""

import csv
import json
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from sayso_common.flags import StartupError
from sayso_gateway.textfiles import decode_text

_SEPARATORS = "=\t;,"
_MOST_TITLE_LINES = 10
_WORD_HEADINGS = ("word", "words", "term", "text")
_SPELLING_HEADINGS = ("pronunciation", "pronunciations", "say", "reading", "spelling")


def read_pronunciations(path: Path) -> dict[str, str]:
    try:
        text = unicodedata.normalize("NFC", decode_text(path.expanduser().read_bytes()))
        entries: dict[str, str] = {}
        for place, word, spelling in _from_json(text) if text.lstrip().startswith("{") else _from_lines(text):
            word, spelling = " ".join(word.split()), " ".join(spelling.split())
            if not (word and spelling):
                raise ValueError(f"{place}: the word or its spelling is empty")
            if entries.setdefault(word, spelling) != spelling:
                raise ValueError(f"{place}: {word!r} already has the spelling {entries[word]!r}")
    except OSError as error:
        raise StartupError(f"pronunciations {path}: {error.strerror}") from None
    except (ValueError, csv.Error) as error:
        raise StartupError(f"pronunciations {path}: {error}") from None
    return entries


def merge(standing: dict[str, str], requested: dict[str, str]) -> dict[str, str]:
    """The request's entry for a word wins, in whatever case either writes it."""
    overridden = {word.casefold() for word in requested}
    return {word: say for word, say in standing.items() if word.casefold() not in overridden} | requested


def _from_json(text: str) -> Iterator[tuple[str, str, str]]:
    for word, spelling in json.loads(text, object_pairs_hook=list):
        if not isinstance(spelling, str):
            raise ValueError(f"the spelling of {word!r} is not a string")
        (word + spelling).encode()  # JSON can hold half a surrogate pair, which gRPC cannot carry.
        yield f"entry {word!r}", word, spelling


def _from_lines(text: str) -> Iterator[tuple[str, str, str]]:
    """Headings say which columns to read, and a title above them is skipped.

    Without any, the first line sets the separator.
    """
    lines = [
        (number, line)
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip().strip(',;\t"') and not line.lstrip().startswith(("#", "sep="))
    ]
    if not lines:
        return
    first, separator, columns = _layout([line for _, line in lines[: _MOST_TITLE_LINES + 1]])
    for number, line in lines[first:]:
        cells = _cells(line, separator)
        pair = [cells[at] for at in columns if at < len(cells)] if columns else list(filter(None, cells))
        if len(pair) != 2:
            raise ValueError(f"line {number}: expected `word {separator} spelling`, found {line[:80]!r}")
        yield f"line {number}", pair[0], pair[1]


def _layout(lines: list[str]) -> tuple[int, str, tuple[int, int] | None]:
    """The index of the first entry, the separator, and the columns if there are headings."""
    for index, line in enumerate(lines):
        for separator in _SEPARATORS:
            if columns := _columns(_cells(line, separator)):
                above = (list(filter(None, _cells(title, separator))) for title in lines[:index])
                if all(len(cells) != 2 or cells[0].endswith(":") for cells in above):  # else they are entries
                    return index + 1, separator, columns
    return 0, next((each for each in _SEPARATORS if len(_cells(lines[0], each)) > 1), "="), None


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _columns(cells: list[str]) -> tuple[int, int] | None:
    """Where the words and their spellings are, if these cells are headings."""
    names = [cell.casefold() for cell in cells]
    words = [names.index(name) for name in (*_WORD_HEADINGS, "spelling") if name in names]
    spellings = [names.index(name) for name in _SPELLING_HEADINGS if name in names]
    return (words[0], spellings[0]) if words and spellings and words[0] != spellings[0] else None
