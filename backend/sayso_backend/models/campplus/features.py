"""Kaldi's filter banks, as speaker models read them."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sayso_backend.engine.dtypes import Array, Floats

SAMPLE_RATE, BANDS = 16000, 80
FRAME, HOP = 400, 160
_FFT_SIZE = 512
_LOWEST_HERTZ = 20
_PRE_EMPHASIS = 0.97
_POVEY_WINDOW = (np.hanning(FRAME) ** 0.85).astype(np.float32)


@cache
def _filters() -> Floats:
    """`(bins, bands)`: triangles that are straight on the mel scale."""

    def mel(hertz: Array | float) -> Array:
        return np.asarray(np.log1p(hertz / 700))

    corners = np.linspace(mel(_LOWEST_HERTZ), mel(SAMPLE_RATE / 2), BANDS + 2)
    bins = mel(np.fft.rfftfreq(_FFT_SIZE, 1 / SAMPLE_RATE))
    return np.array(
        [np.interp(bins, each, [0, 1, 0]) for each in sliding_window_view(corners, 3)], np.float32
    ).T


def filter_banks(samples: Floats) -> Floats:
    """`(frames, bands)` of log energies, of the frames that lie wholly within the samples."""
    frames = sliding_window_view(samples, FRAME)[::HOP]
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames[:, 1:] -= _PRE_EMPHASIS * frames[:, :-1]  # the window is zero at the first sample
    spectrum = np.fft.rfft(frames * _POVEY_WINDOW, _FFT_SIZE)
    energies = (spectrum.real**2 + spectrum.imag**2) @ _filters()
    return np.asarray(np.log(np.maximum(energies, np.finfo(np.float32).eps)), np.float32)
