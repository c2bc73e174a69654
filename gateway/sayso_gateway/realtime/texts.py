"""What a response is to say, and how much of it has been said."""

import asyncio
import bisect
from array import array
from collections.abc import AsyncGenerator, Iterable

from sayso_common.growing_text import GrowingText
from sayso_gateway.errors import over_limit
from sayso_proto.v1 import speech_pb2 as pb


class ResponseText(GrowingText):
    """The text in the pieces that it came in. They are kept, in case the call must move."""

    def __init__(self, limit: int) -> None:
        super().__init__()
        self.is_open = True
        self._limit = limit
        self._flushes: list[int] = []  # places in the text
        self._changed = asyncio.Event()
        self._end_seconds, self._end_places = array("d"), array("L")  # of each word that has a time

    def add(self, piece: str, param: str) -> None:
        if len(self) + len(piece) > self._limit:
            raise over_limit(
                param, f"The text is over the limit of {self._limit} characters (--max-text-chars)."
            )
        self.append(piece)
        self._changed.set()

    def flush(self) -> None:
        if self._flushes[-1:] != [len(self)]:
            self._flushes.append(len(self))
            self._changed.set()

    def close(self) -> None:
        self.is_open = False
        self._changed.set()

    async def pieces(self) -> AsyncGenerator[pb.SynthesizeStreamRequest]:
        """From the start, until the text is closed."""
        sent = flushes = 0
        while True:
            is_flush_due = flushes < len(self._flushes)
            if sent < (end := self._flushes[flushes] if is_flush_due else len(self)):
                yield pb.SynthesizeStreamRequest(text=self[sent:end])
                sent = end
            elif is_flush_due:
                yield pb.SynthesizeStreamRequest(flush=pb.Flush())
                flushes += 1
            elif self.is_open:
                self._changed.clear()
                await self._changed.wait()
            else:
                return

    def add_times(self, words: Iterable[pb.SpokenWord]) -> None:
        for word in words:
            self._end_seconds.append(word.end)
            self._end_places.append(word.offset + word.length)

    def said_by(self, seconds: float) -> int:
        """The length of the text up to the last word that is complete by then, with its punctuation."""
        if not (count := bisect.bisect_right(self._end_seconds, seconds)):
            return 0
        return self.past_punctuation(self._end_places[count - 1])
