"""Samples on their way in and out: 16-bit PCM, sample rates and tempo."""

import gc
import weakref
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import av.filter

Floats: TypeAlias = NDArray[np.float32]

_FULL_SCALE = 32768
_FRAME_SAMPLES = 8192  # Filters size all their buffers by the longest frame that they are given.


def from_pcm(pcm: bytes) -> Floats:
    samples: Floats = np.frombuffer(pcm, "<i2") * np.float32(1 / _FULL_SCALE)
    return samples


def join_as_floats(pieces: Sequence[NDArray[Any]]) -> Floats:
    """A new array, from pieces that are all 16-bit PCM or all floats."""
    samples: Floats = np.concatenate(pieces, dtype=np.float32)
    if pieces[0].dtype.kind == "i":
        samples *= np.float32(1 / _FULL_SCALE)
    return samples


def to_pcm(samples: Floats) -> bytes:
    return np.rint(samples * _FULL_SCALE).clip(-_FULL_SCALE, _FULL_SCALE - 1).astype("<i2").tobytes()


class Filters:
    """A mono stream through FFmpeg's filters, each as `name=options`. With none, FFmpeg is not loaded."""

    def __init__(self, rate: int, *filters: str) -> None:
        self._rate = rate
        self._position = 0
        self._graph = None
        if not filters:
            return
        import av.filter

        self._graph = graph = av.filter.Graph()
        graph.threads = 1  # or each stream starts a pool of them
        graph.link_nodes(
            graph.add_abuffer(sample_rate=rate, format="flt", layout="mono", time_base=Fraction(1, rate)),
            *(graph.add(*each.split("=", 1)) for each in filters),
            graph.add("aformat", "sample_fmts=flt"),
            graph.add("abuffersink"),
        ).configure()
        weakref.finalize(self, _release, graph)

    def convert(self, samples: Floats) -> Floats:
        return _joined(self.frames(samples)) if self._graph is not None and len(samples) else samples

    def frames(self, samples: Floats) -> list["av.AudioFrame"]:
        """What comes out for these samples, with the metadata that the filters add."""
        import av

        assert self._graph is not None
        for start in range(0, len(samples), _FRAME_SAMPLES):
            piece = np.ascontiguousarray(samples[None, start : start + _FRAME_SAMPLES])
            frame = av.AudioFrame.from_ndarray(piece, format="flt", layout="mono")
            frame.sample_rate, frame.pts = self._rate, self._position
            self._position += frame.samples
            self._graph.push(frame)
        return self._drain()

    def flush(self) -> Floats:
        """What the filters held back. The stream is then over."""
        if self._graph is not None:
            self._graph.push(None)
        return _joined(self._drain())

    def _drain(self) -> list["av.AudioFrame"]:
        frames = []
        with suppress(BlockingIOError, EOFError):
            while self._graph is not None:
                frames.append(cast("av.AudioFrame", self._graph.pull()))
        return frames


class Converter(Filters):
    """Changes a stream's rate, and its tempo at unchanged pitch."""

    def __init__(self, source_rate: int, target_rate: int, tempo: float = 1.0) -> None:
        # One atempo is good from 0.5 to 2.
        tempos = [] if tempo == 1 else [tempo] if 0.5 <= tempo <= 2 else [tempo**0.5] * 2
        rates = [] if source_rate == target_rate else [f"aformat=sample_fmts=flt:sample_rates={target_rate}"]
        super().__init__(source_rate, *(f"atempo={each}" for each in tempos), *rates)


def _release(graph: "av.filter.Graph") -> None:
    """A graph and its filters refer to each other, so their buffers would wait for a full collection."""
    for filters in gc.get_referents(graph):
        if isinstance(filters, dict | list):
            filters.clear()


def _joined(frames: list["av.AudioFrame"]) -> Floats:
    return np.concatenate([np.empty(0, np.float32), *(frame.to_ndarray()[0] for frame in frames)])
