"""How much of a stream its listener has in hand, if they play it from the moment that it begins."""

import math
from time import monotonic

import numpy as np

from sayso_backend.engine.dtypes import Floats

# A first frame takes over two steps. If it took longer than this many frames last, the second may be late.
_SAFE_START = 2
_MOST_HELD = 4  # frames
_SETTLED = 32  # frames. A stream that has gained nothing by then is on a device that cannot keep up


class Playback:
    def __init__(self, frame_seconds: float, *, is_playing: bool) -> None:
        """If an earlier sentence `is_playing`, there is taken to be plenty in hand."""
        self._frame_seconds = frame_seconds
        self._began = monotonic()
        self._wanted = 0  # frames, for the first piece
        self._plays_from = math.inf
        self._is_ahead = is_playing
        self.sent = _SETTLED * is_playing  # frames
        self.held: list[Floats] = []

    def add(self, piece: Floats, *, may_hold: bool) -> Floats | None:
        """What to send, given the next `(frames, samples)`. A slow start is held until a few are ready."""
        now = monotonic()
        if not self.sent:
            self._wanted = self._wanted or math.ceil((now - self._began) / self._frame_seconds / _SAFE_START)
            self.held.append(piece)
            if may_hold and len(self.held) < min(self._wanted, _MOST_HELD):
                return None
            piece, self.held, self._plays_from = np.concatenate(self.held), [], now
        self.sent += len(piece)
        return piece

    def can_wait_for(self, frames: int) -> bool:
        """Whether pieces of so many frames will come in time. Once they do, they are taken to go on so."""
        if not self._is_ahead:
            in_hand = self.sent - (monotonic() - self._plays_from) / self._frame_seconds if self.sent else 0
            self._is_ahead = in_hand >= frames or self.sent >= _SETTLED
        return self._is_ahead
