"""Log-mel features by `native/mel.cpp`. Each function gives None where numpy is to do the work."""

import ctypes

import numpy as np

from sayso_backend.engine.dtypes import Floats
from sayso_backend.engine.kernels import routes
from sayso_backend.engine.kernels.structures import fields


class _Mel(ctypes.Structure):
    _fields_ = [
        *fields(ctypes.c_void_p, "window filters"),
        *fields(ctypes.c_int32, "fft_size length hop mels"),
    ]


def whisper_mel(samples: Floats, length: int, window: Floats, hop: int, filters: Floats) -> Floats | None:
    if length < max(len(samples), 2 * filters.shape[1], hop):
        return None
    return _run("sayso_whisper_mel", samples, length, length // hop, window, hop, filters)


def nemo_mel(
    samples: Floats, frames: int, window: Floats, hop: int, filters: Floats, emphasis: float
) -> Floats | None:
    if not 2 <= frames <= len(samples) // hop:
        return None
    return _run("sayso_nemo_mel", samples, frames, frames, window, hop, filters, emphasis)


def _run(
    name: str,
    samples: Floats,
    extent: int,
    frames: int,
    window: Floats,
    hop: int,
    filters: Floats,
    *more: float,
) -> Floats | None:
    fft_size = 2 * (filters.shape[1] - 1)
    if not (route := routes.chosen()) or len(window) > fft_size:
        return None
    samples, window, filters = (np.ascontiguousarray(each, np.float32) for each in (samples, window, filters))
    mel = _Mel(window.ctypes.data, filters.ctypes.data, fft_size, len(window), hop, len(filters))
    features = np.empty((frames, len(filters)), np.float32)
    kernel = getattr(routes.library(route), name)
    kernel(
        ctypes.byref(mel), samples.ctypes, len(samples), extent, features.ctypes, *map(ctypes.c_float, more)
    )
    return features
