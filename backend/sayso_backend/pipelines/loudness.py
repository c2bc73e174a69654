"""Speech at a target loudness (ITU-R BS.1770) and under a true-peak ceiling, while it streams.

FFmpeg's `ebur128` measures and its `alimiter` limits. Its `loudnorm` would do both, but holds 3 s back
even at the end of a sentence, and a speaker that waits for text cannot wait for that.
"""

import numpy as np

from sayso_common.audio.pcm import Filters, Floats
from sayso_proto.v1 import speech_pb2 as pb

_BLOCK_SECONDS = 4  # the most audio that is held back
_RAMP_SECONDS = 0.02
_TOLERANCE = 0.2  # LU by which the speech so far may miss the target
_MOST_GAIN = 40.0  # dB; what needs more is noise
_CORRECTIONS = np.arange(0, 12, 0.2)  # dB by which one block may leave the steady gain
_TRIALS = 16
# A reading is the loudness of 400 ms, and there are ten a second.
_REMEMBERED_READINGS = 3000
_ABSOLUTE_GATE, _RELATIVE_GATE = -70, -10
_PEAK_MARGIN = 0.5  # dB that peaks may regain when the limited audio returns to its own rate


class Leveller:
    """Levels one stream, without moving a sample in time. With no target, samples pass straight through.

    The gain is the one that would have suited all the speech so far, so sentences keep their differences.
    A block leaves it only as far as it must to keep the whole on target, wherever the stream may end.
    """

    def __init__(self, rate: int, request: pb.SynthesizeRequest) -> None:
        self._rate = rate
        self._target = request.loudness
        self._limiter: Filters | None = None
        if not request.HasField("loudness"):
            return
        # Audiobook shops want peaks under -3 dB, and louder speech needs the room above that.
        usual = float(np.clip(self._target + 14.5, -3.5, -1.5))
        limit = _factor((request.true_peak if request.HasField("true_peak") else usual) - _PEAK_MARGIN)
        self._limit = f"alimiter=limit={limit}:attack=3:release=30:level=0:latency=1"
        # Oversampling shows the limiter the peaks that lie between samples.
        # At a telephone's rate, so much of the speech lies at the band's edge that it takes two passes.
        oversampled = [f"aresample={4 * rate}", self._limit, f"aresample={rate}"]
        self._limiter = Filters(rate, *oversampled * (2 if rate < 16_000 else 1))
        self._held = self._volumes = np.empty(0, np.float32)
        self._unread = np.empty(0, np.float32)  # the end of the output, which the next readings overlap
        self._made = np.empty(0, np.float32)  # readings of the output
        self._given = np.empty(0, np.float32)  # the same, less the gain that each had
        self._gain = 0.0

    def level(self, samples: Floats, volume: float = 1.0) -> Floats:
        """`volume` is a factor on top of the target, for a passage that is meant to stand out."""
        if self._limiter is None:
            return samples if volume == 1 else samples * np.float32(volume)
        self._held = np.concatenate([self._held, samples])
        self._volumes = np.concatenate([self._volumes, np.full(len(samples), volume, np.float32)])
        size = _BLOCK_SECONDS * self._rate
        blocks = [self._release(size) for _ in range(len(self._held) // size)]
        return np.concatenate([samples[:0], *blocks])

    def settle(self) -> Floats:
        """What is held, at the end of a sentence."""
        return self._release(len(self._held)) if self._limiter else np.empty(0, np.float32)

    def flush(self) -> Floats:
        """The rest. The stream is then over."""
        rest = self.settle()
        return np.concatenate([rest, self._limiter.flush()]) if self._limiter else rest

    def _release(self, count: int) -> Floats:
        assert self._limiter
        block, self._held = np.split(self._held, [count])
        volumes, self._volumes = np.split(self._volumes, [count])
        if not count:
            return block
        previous = self._gain if len(self._made) else None
        self._choose_gain(block)
        gains = np.full(count, _factor(self._gain), np.float32)
        if previous is not None:
            ramp = min(count, round(_RAMP_SECONDS * self._rate))
            gains[:ramp] = np.linspace(_factor(previous), gains[0], ramp)
        return self._limiter.convert(block * gains * volumes)

    def _choose_gain(self, block: Floats) -> None:
        """By trial, since the limiter takes back a part of any gain."""
        hop = self._rate // 10
        for _ in range(_TRIALS):
            tried = self._gain
            limiter = Filters(self._rate, self._limit)
            heard = np.concatenate([self._unread, limiter.convert(block * _factor(tried)), limiter.flush()])
            readings = _readings(heard, self._rate) - tried
            self._gain = self._gain_for(readings)
            if abs(self._gain - tried) < _TOLERANCE:
                break
        self._unread = heard[max(0, len(heard) // hop - 3) * hop :]
        self._given = np.concatenate([self._given, readings])[-_REMEMBERED_READINGS:]
        self._made = np.concatenate([self._made, readings + self._gain])[-_REMEMBERED_READINGS:]

    def _gain_for(self, readings: Floats) -> float:
        if not (readings > self._target - _MOST_GAIN).any():
            return self._gain

        def miss(gain: float) -> float:
            return _integrated(np.concatenate([self._made, readings + gain])) - self._target

        steady = self._target - _integrated(np.concatenate([self._given, readings]))
        gains = steady - np.sign(miss(steady)) * _CORRECTIONS
        return float(min(_MOST_GAIN, next((gain for gain in gains if abs(miss(gain)) <= _TOLERANCE), steady)))


def _factor(decibels: float) -> float:
    return float(10 ** (decibels / 20))


def _readings(samples: Floats, rate: int) -> Floats:
    """In LUFS. Audio that is too short for one reading is filled up with silence."""
    meter = Filters(rate, "ebur128=metadata=1")
    frames = meter.frames(np.pad(samples, (0, max(0, 4 * (rate // 10) - len(samples)))))
    return np.array([frame.metadata["lavfi.r128.M"] for frame in frames][3:], np.float32)


def _integrated(readings: Floats) -> float:
    """The loudness of a whole, in which pauses do not count."""
    loudness = float(_ABSOLUTE_GATE - _RELATIVE_GATE)
    for _ in ("absolute", "relative"):
        if len(readings := readings[readings > loudness + _RELATIVE_GATE]):
            loudness = float(10 * np.log10(np.mean(10 ** (readings / 10))))
    return loudness
