"""Short-time spectra and mel filters, on the host."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sayso_backend.engine.dtypes import Array, Floats

_BLOCK_FRAMES = 512


def hann_window(length: int) -> Floats:
    return np.hanning(length + 1)[:-1].astype(np.float32)


def power_spectrum(samples: Floats, window: Floats, hop: int) -> Floats:
    """`(frames, len(window) // 2 + 1)`. Frames are centred on multiples of `hop`; the ends are mirrored."""
    return _power(_frames(samples, len(window), hop) * window)


def mel_power(samples: Floats, window: Floats, hop: int, filters: Floats) -> Floats:
    """`power_spectrum` through `(mels, bins)` filters, in blocks: the whole spectrum never exists."""
    frames = _frames(samples, len(window), hop)
    blocks = np.split(frames, range(_BLOCK_FRAMES, len(frames), _BLOCK_FRAMES))
    return np.concatenate([_power(block * window) @ filters.T for block in blocks])


def _frames(samples: Floats, length: int, hop: int) -> Floats:
    return sliding_window_view(np.pad(samples, length // 2, mode="reflect"), length)[::hop]


def _power(frames: Floats) -> Floats:
    spectrum = np.fft.rfft(frames)
    return np.asarray(spectrum.real**2 + spectrum.imag**2, np.float32)


@cache
def mel_filters(sample_rate: int, fft_size: int, mels: int) -> Floats:
    """`(mels, bins)` triangles of equal area on Slaney's scale: linear to 1 kHz, then logarithmic."""
    growth = np.log(6.4) / 27
    points = np.linspace(0, 15 + np.log(sample_rate / 2000) / growth, mels + 2)
    corners: Array = np.where(points < 15, points * 200 / 3, 1000 * np.exp(growth * (points - 15)))
    bins = np.fft.rfftfreq(fft_size, 1 / sample_rate)
    triangles = [np.interp(bins, hz, [0, 2 / (hz[2] - hz[0]), 0]) for hz in sliding_window_view(corners, 3)]
    return np.array(triangles, np.float32)
