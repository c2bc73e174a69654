"""The inputs behind `recorded.npz`.

It holds what fish-speech's code (3dd1f85, in F32, its RoPE tables too) made of them with the weights of
`weights.TINY`, and the layout of the file that s2.cpp's exporter (2c33261) made from those weights.
Both programs are under a non-commercial licence, so no test runs them; `record.py` makes the record.
"""

import struct
from dataclasses import dataclass

import numpy as np

from tests.qwen3_tts.cases import sample as sample_at_24_khz
from tests.s2_pro.weights import CODEBOOKS, TINY

FRAMES = 60
TEXT = "It's 12 o'clock [laughs], café time."


@dataclass(frozen=True)
class Case:
    transcript: str = ""  # of `sample`, if its voice is cloned
    greedy: bool = True  # otherwise it draws with `noise`
    ending: float = 0.1


CASES = {
    "plain": Case(),
    "cloned": Case("What the sample says."),
    "tagged": Case("<|speaker:1|>A tag of its own.", greedy=False),
    "ends": Case(greedy=False, ending=2.0),
}


def sample(seconds=6.3, seed=1):
    """At 44.1 kHz. By default it outlasts both of the codec's attention windows, and ends within a frame."""
    return sample_at_24_khz(seconds * 44100 / 24000, seed)


def noise():
    """Gumbel noise for each frame and draw, by rank."""
    uniform = np.random.RandomState(5).random_sample((FRAMES, CODEBOOKS + 1, 1, 30))
    return -np.log(-np.log(uniform)).astype(np.float32)


def long_codes():
    """More frames than the decoder's window, with codes beyond the smaller codebooks."""
    return np.random.RandomState(6).randint(0, TINY.codes, (171, CODEBOOKS)).astype(np.int32)


def s2voice(codes, transcript, *, version=1, rate=44100):
    text, data = transcript + b"\0", codes.T.astype("<i4").tobytes()
    sizes = struct.pack(
        "<IiiiiQQ", version, codes.shape[1], len(codes), rate, TINY.codes, len(text), len(data)
    )
    return b"S2VOICE\0" + sizes + text + data
