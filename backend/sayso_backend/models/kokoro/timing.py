"""How many frames each symbol gets, and where a long sentence is cut."""

import bisect

import numpy as np

from sayso_backend.engine.dtypes import Array, Floats

_SCALES = np.arange(4097) / 1024
_LAG = 2  # frames


def paced(durations: Floats, speed: float, most: int) -> Array:
    """Whole frames, at least one a symbol and at most `most` in all.

    Most symbols are a frame or two long, so dividing by the speed and rounding would miss it by far.
    This looks for the scale at which the rounded total is right.
    """

    def frames(scale: float) -> Array:
        return np.asarray(np.round(durations * scale).clip(1), int)

    natural = frames(1)
    wanted = min(round(natural.sum() / speed), most)
    if wanted == natural.sum():
        return natural
    fitting = bisect.bisect_right(_SCALES, wanted, key=lambda scale: frames(scale).sum())
    return frames(_SCALES[max(fitting - 1, 0)])


def onsets(frames: Array, pauses: Array) -> Array:
    """The frame at which each symbol is heard, and then the total. `pauses` is true for the silent symbols.

    Kokoro learnt durations that lag behind its sound, and gives a pause's silence to the phoneme before it.
    """
    ends = frames.cumsum()
    heard = np.where(pauses[1:], np.minimum(frames[:-1], _LAG), np.maximum(frames[:-1] - _LAG, 0))
    return np.concatenate([[0], (ends - frames)[:-1] + heard, ends[-1:]])


def cuts(energy: Floats, most: int) -> list[int]:
    """The bounds of pieces of at most `most` frames, at the quietest frames that leave none short."""
    bounds, least = [0], most // 3
    while len(energy) - bounds[-1] > most:
        earliest, latest = bounds[-1] + least, min(bounds[-1] + most, len(energy) - least)
        bounds.append(earliest + int(energy[earliest:latest].argmin()))
    return [*bounds, len(energy)]
