"""Audio that is waiting to be cut."""

from collections import deque

from sayso_backend.engine.dtypes import Array


class Backlog:
    """Samples in the pieces in which they came. Joining them at each arrival would copy each many times."""

    def __init__(self) -> None:
        self._pieces: deque[Array] = deque()
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def append(self, piece: Array) -> None:
        if len(piece):
            self._pieces.append(piece)
            self._length += len(piece)

    def between(self, start: int, end: int) -> list[Array]:
        """Views of these samples, as far as there are any."""
        parts = []
        for piece in self._pieces:
            if end <= 0:
                break
            if start < len(piece):
                parts.append(piece[max(0, start) : end])
            start, end = start - len(piece), end - len(piece)
        return parts

    def drop(self, count: int) -> None:
        """The first so many, or all that there are."""
        self._length = max(0, self._length - count)
        while self._pieces and count >= len(self._pieces[0]):
            count -= len(self._pieces.popleft())
        if self._pieces:
            self._pieces[0] = self._pieces[0][count:]
