"""What Whisper may write next, under the grammar `(<start time> text <end time>)* <end>`."""

from collections.abc import Sequence

import numpy as np

from sayso_backend.engine.dtypes import Array, Floats
from sayso_backend.engine.ops.sampling import BANNED
from sayso_backend.engine.tensor import Tensor
from sayso_backend.models.whisper.config import SECONDS_PER_POSITION
from sayso_backend.models.whisper.vocabulary import Vocabulary

LATEST_FIRST_TIMESTAMP = round(1.0 / SECONDS_PER_POSITION)
STATE_SIZE = 4


class Grammar:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._size = len(vocabulary.names)
        self._tail = np.arange(vocabulary.end, self._size) - vocabulary.first_timestamp  # the end, and on

    def state(self, written: Sequence[int], last_position: int, speech_until: int = 0) -> Sequence[int]:
        """Whether text may follow, whether the end may, and the earliest and the latest time that may.

        The model leaves a segment that might run past the window for the next one: it opens it, and ends.
        One that opens before the position `speech_until` must be written instead.
        """
        zero = self._vocabulary.first_timestamp
        times = [token - zero for token in written if token >= zero]
        if not times:
            return False, False, 0, min(LATEST_FIRST_TIMESTAMP, last_position)
        if written[-1] < zero:  # within a segment, which cannot be empty of time
            return True, True, min(times[-1] + 1, last_position), last_position
        if len(times) % 2:  # a segment has just opened
            return True, len(times) == 1 or times[-1] >= speech_until, 1, 0
        return False, True, times[-1], last_position  # one has just closed

    def bans(self, states: Array) -> Sequence[Floats]:
        """For each token: on all text, and on each of the tokens from the end on."""
        allowed = (self._tail >= states[:, 2:3]) & (self._tail <= states[:, 3:])
        allowed[:, 0] = states[:, 1]
        return [np.where(each, np.float32(0), np.float32(BANNED)) for each in (states[:, :1], allowed)]

    def constrain(self, logits: Tensor, text_ban: Tensor, tail_bans: Tensor) -> Tensor:
        """Timestamps split their probability among neighbours, so they compete with the rest as one."""
        end, zero = self._vocabulary.end, self._vocabulary.first_timestamp
        tail = logits.narrow(0, end, self._size - end) + tail_bans
        ending, times = tail.narrow(0, 0, 1), tail.narrow(0, zero - end, self._size - zero)
        text = logits + logits.graph.constant(self._text_bans())
        best_text = text.pick(text.argmax().reshape(1, -1)) + text_ban
        beats_text, beats_end = (
            (times - each).clamp(-80, 1).exp().sum().affine(1, -1).is_positive()
            for each in (best_text, ending)
        )
        must_be_time = beats_text * beats_end * BANNED
        scores = text + (text_ban + must_be_time)
        rest = tail.narrow(0, 1, tail.width - 1)
        scores.narrow(0, end, tail.width).assign((ending + must_be_time).concat(rest, 0))
        return scores

    def _text_bans(self) -> Floats:
        """On all that is not text, and on the text that is never written."""
        bans = np.zeros(self._size, np.float32)
        bans[self._vocabulary.end :] = bans[list(self._vocabulary.never)] = BANNED
        return bans
