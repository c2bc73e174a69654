"""Whisper's features, which later recognisers took over: log-mel frames, a hundred a second."""

import numpy as np

from sayso_backend.engine.dtypes import Floats
from sayso_backend.engine.kernels.mel import whisper_mel
from sayso_backend.engine.writer import Writer
from sayso_backend.layers.spectrogram import hann_window, mel_filters, mel_power

SAMPLE_RATE, FFT_SIZE, HOP = 16000, 400, 160
FILTERS = "frontend.mel_filterbank"
_WINDOW = hann_window(FFT_SIZE)


def log_mel(samples: Floats, filters: Floats, length: int) -> Floats:
    """`(length // HOP, mels)`, of the samples and then silence up to that length."""
    if (mel := whisper_mel(samples, length, _WINDOW, HOP, filters)) is not None:
        return mel
    padded = np.pad(samples, (0, min(FFT_SIZE, length - len(samples))))
    power = mel_power(padded, _WINDOW, HOP, filters)[: length // HOP]
    return compressed(np.pad(power, ((0, length // HOP - len(power)), (0, 0))))


def compressed(mel_power: Floats) -> Floats:
    """To a log scale from about -1 to 1, with a floor 80 dB under the loudest."""
    mel = np.log10(np.maximum(mel_power, 1e-10))
    scaled: Floats = (np.maximum(mel, mel.max() - 8) + 4) / 4
    return scaled


def front_end_metadata(mels: int, normalize: str) -> dict[str, bool | int | float | str]:
    """For converters. transcribe.cpp's families each have their own name for `compressed`."""
    settings: dict[str, bool | int | float | str] = {
        "type": "mel",
        "num_mels": mels,
        "sample_rate": SAMPLE_RATE,
        "n_fft": FFT_SIZE,
        "win_length": FFT_SIZE,
        "hop_length": HOP,
        "window": "hann_periodic",
        "normalize": normalize,
        "dither": 0.0,
        "pre_emphasis": 0.0,
        "f_min": 0.0,
        "f_max": SAMPLE_RATE / 2,
        "pad_mode": "reflect",
        "center": True,
        "mel_norm": "slaney",
        "chunk_length": 30,
        "n_samples": 30 * SAMPLE_RATE,
        "nb_max_frames": 30 * SAMPLE_RATE // HOP,
    }
    return {f"stt.frontend.{key}": value for key, value in settings.items()}


def front_end_tensors(mels: int) -> dict[str, Floats]:
    return {FILTERS: mel_filters(SAMPLE_RATE, FFT_SIZE, mels), "frontend.window": _WINDOW}


def describe_front_end(writer: Writer, mels: int, normalize: str) -> None:
    """Both of those, for a converter that has its own `Writer`."""
    writer.describe(front_end_metadata(mels, normalize))
    for name, values in front_end_tensors(mels).items():
        writer.add(name, values)
