"""Levels as the `ffmpeg` program measures them."""

import re
import subprocess
from typing import NamedTuple


class Levels(NamedTuple):
    loudness: float  # LUFS
    true_peak: float  # dBTP
    rms: float  # dB


def levels(source, *input_options):
    """`source` is a path or a file's bytes."""
    data = source if isinstance(source, bytes) else None
    filters = "ebur128=peak=true:framelog=verbose,volumedetect"
    command = [
        "ffmpeg",
        *input_options,
        "-i",
        "-" if data else source,
        "-vn",
        "-af",
        filters,
        "-f",
        "null",
        "-",
    ]
    report = subprocess.run(command, input=data, capture_output=True, check=True).stderr.decode()
    return Levels(
        *(float(re.findall(rf"\b{name}: +(\S+)", report)[-1]) for name in ("I", "Peak", "mean_volume"))
    )
