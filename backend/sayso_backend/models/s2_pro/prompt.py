"""A segment's prompt, as the maker lays it out, and its state while frames are made.

It is a chat of three turns. The system's holds a cloned voice's transcript and codes, the user's holds
the text, and the assistant's is left open. Each part is tokenised by itself, as the maker does.
"""

import re
from collections import deque
from collections.abc import Sequence

import numpy as np

from sayso_backend.engine.dtypes import Array, Floats
from sayso_backend.engine.ops.sampling import Draws
from sayso_backend.models.s2_pro.config import Config
from sayso_backend.models.s2_pro.network import DualAR
from sayso_backend.models.s2_pro.voices import Clone
from sayso_backend.text.byte_pairs import TokenizerFile

CONTROLS = "<|im_start|>", "<|im_end|>", "<|voice|>"
_TASK = "convert the provided text to speech"  # the words that the model was trained on
_SPEAKER_TAG = re.compile(r"<\|speaker:\d+\|>")  # ordinary text to the tokenizer


def lay_out(config: Config, tokenizer: TokenizerFile, clone: Clone | None, text: Sequence[int]) -> Array:
    """`(positions, 1 + codebooks)`: each position's token, then its codes or zeros."""
    encode, (start, end, voice) = tokenizer.encode, tokenizer.controls
    before, codes = [start, *encode("system\n")], np.empty((0, config.codebooks), np.int32)
    if clone:
        said = (
            clone.transcript if _SPEAKER_TAG.search(clone.transcript) else f"<|speaker:0|>{clone.transcript}"
        )
        before += (
            encode(f"{_TASK} reference to the following:\n\nText:\n") + encode(said) + encode("\n\nSpeech:\n")
        )
        codes = clone.codes
    else:
        before += encode(_TASK)
    next_turn = [end, *encode("\n"), start]
    after = [*next_turn, *encode("user\n"), *text, *next_turn, *encode("assistant\n"), voice]

    rows = np.zeros((len(before) + len(codes) + len(after), 1 + config.codebooks), np.int32)
    rows[:, 0] = [*before, *(codes[:, 0] + config.first_semantic), *after]
    rows[len(before) : len(before) + len(codes), 1:] = codes
    return rows


class Script:
    def __init__(self, network: DualAR, rows: Array, limit: int, draws: Draws) -> None:
        self.rows, self.limit = rows, limit
        self.keys = tuple(row.tobytes() for row in rows)
        sound = np.flatnonzero(rows[:, 1:].any(axis=1))
        self.lasting = int(sound[-1]) + 1 if len(sound) else 0
        self._network, self._noise = network, draws.steps(*network.noise_shape)
        self._last = rows[-1]
        self._recent: deque[int] = deque(maxlen=network.config.sampling.recent_frames)
        self._frames = 0

    def prompt(self, start: int, end: int) -> tuple[Floats]:
        return (self._network.embed(self.rows[start:end]),)

    def inputs(self) -> Sequence[Array]:
        recent = np.zeros((1, self._network.config.codebook_size + 1), np.float32)
        recent[0, list(self._recent)] = 1
        return self._last[None], recent, next(self._noise).swapaxes(0, 1)

    def accept(self, outputs: Sequence[Array]) -> Array | None:
        (codes,), config = outputs[0], self._network.config
        if codes[0] == config.codebook_size:
            return None
        if self._frames:  # the maker's window of recent codes leaves out the very first
            self._recent.append(int(codes[0]))
        self._frames += 1
        self._last = np.concatenate([codes[:1] + config.first_semantic, codes])
        return np.asarray(codes)
