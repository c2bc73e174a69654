"""A text that arrives in pieces."""

import io
import re

_CLOSING_MARKS = re.compile(r"[^\w\s<\[]*")
_OPENING_MARKS = "¿¡\"'“‘«(「『"
_MOST_MARKS = 8


class GrowingText:
    """Appending and slicing cost only what they touch, where a `str` would be copied whole for each piece."""

    def __init__(self) -> None:
        self._buffer = io.StringIO(newline="")
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, part: slice) -> str:
        start, stop, _ = part.indices(self._length)
        self._buffer.seek(start)
        return self._buffer.read(max(0, stop - start))

    def append(self, piece: str) -> None:
        self._buffer.seek(self._length)
        self._length += self._buffer.write(piece)

    def before_punctuation(self, start: int) -> int:
        """The start of a word, moved back over the marks that open it."""
        before = self[max(0, start - _MOST_MARKS) : start]
        return start - len(before) + len(before.rstrip(_OPENING_MARKS))

    def past_punctuation(self, end: int) -> int:
        """The end of a word, moved on over the marks that close it."""
        marks = _CLOSING_MARKS.match(self[end : end + _MOST_MARKS])
        return end + len(marks[0]) if marks else end
