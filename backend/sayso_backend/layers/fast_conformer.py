"""NVIDIA's FastConformer encoder (Rekesh et al., 2023), from samples to a vector for each 80 ms."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np

from sayso_backend.engine.dtypes import Floats
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import Weights
from sayso_backend.engine.kernels.mel import nemo_mel
from sayso_backend.engine.kernels.steps import Before
from sayso_backend.engine.leases import Lease, NoRoom
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.scheduler.stacking import Padded, Stacker
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers import features
from sayso_backend.layers.conformer import ConformerBlock, Shape
from sayso_backend.layers.encoder import Encoder, Stage
from sayso_backend.layers.features import SAMPLE_RATE, MelSpectrum, emphasised, standardised
from sayso_backend.layers.relative_attention import Offsets, RelativeAttention
from sayso_backend.layers.subsampling import FACTOR, Subsampling

FFT_SIZE, WINDOW, HOP = 512, 400, 160
SECONDS_PER_POSITION = FACTOR * HOP / SAMPLE_RATE
_BATCH_FRAMES = 3072 * FACTOR  # on a GPU. More would be no faster, and a short request would wait for them


@dataclass(frozen=True)
class EncoderConfig:
    shape: Shape
    layers: int
    mels: int
    channels: int  # of the subsampling
    scales_input: bool
    reach: int | None = None  # of local attention

    @classmethod
    def read(cls, file: ModelFile, prefix: str, *, bias: bool, scales_input: bool) -> "EncoderConfig":
        """From the keys under a prefix such as `stt.cohere.encoder.`. A file may omit the last two."""
        width, heads, hidden, taps = (
            file.size(prefix + name) for name in ("d_model", "n_heads", "d_ff", "conv_kernel")
        )
        if width % heads or width % 2:
            raise file.error(f"its width of {width} is odd, or does not split into {heads} heads")
        if taps % 2 == 0:
            raise file.error(f"its convolutions have an even number of taps, {taps}")
        return cls(
            Shape(width, heads, hidden, taps, bool(file.integer(prefix + "use_bias", bias))),
            file.size(prefix + "n_layers"),
            file.size("stt.frontend.num_mels"),
            file.size(prefix + "subsampling_channels"),
            bool(file.integer(prefix + "xscaling", scales_input)),
        )


def log_power(
    signal: Floats, mels: int, filters: Floats | None = None, window: Floats | None = None
) -> Floats:
    """`(frames, mels)` of an emphasised signal. Frame t reads `FFT_SIZE` samples from `t * HOP`."""
    frames: Floats = np.log(_spectrum(mels)(signal, filters, window) + np.float32(2**-24))
    return frames


def log_mel(
    samples: Floats, mels: int, filters: Floats | None = None, window: Floats | None = None
) -> Floats:
    """`(frames, mels)` as NeMo makes them: each band has mean 0 and variance 1 over these samples."""
    frames, spectrum = max(2, len(samples) // HOP), _spectrum(mels)
    filters = spectrum.filters if filters is None else filters
    window = spectrum.window if window is None else window
    if (mel := nemo_mel(samples, frames, window, HOP, filters, features.PRE_EMPHASIS)) is not None:
        return mel
    signal = np.pad(emphasised(samples), (FFT_SIZE // 2, FFT_SIZE))
    return standardised(log_power(signal, mels, filters, window)[:frames])


@cache
def _spectrum(mels: int) -> MelSpectrum:
    return MelSpectrum(mels, FFT_SIZE, WINDOW, HOP, taper="hann", scale="slaney", padding=None)


class FastConformer:
    """`subsampling` and then `encoder`, which a family may also call apart. `then` follows the blocks."""

    def __init__(
        self, weights: Weights, config: EncoderConfig, longest_seconds: float, then: Sequence[Stage] = ()
    ) -> None:
        self.config, shape = config, config.shape
        self.subsampling = Subsampling(weights / "pre_encode", config.mels, config.channels, shape.width)
        self.gain = math.sqrt(shape.width) if config.scales_input else 1.0  # between the two
        blocks = [
            ConformerBlock(each, shape, RelativeAttention(each / "attn", shape, config.reach))
            for each in map((weights / "blocks").stacked, range(config.layers))
        ]
        longest = math.ceil(longest_seconds / SECONDS_PER_POSITION)
        offsets = Offsets(shape.width, config.reach)
        self.encoder = Encoder(
            weights.group, [*blocks, *then], shape.width, longest, positions=offsets, gap=shape.gap
        )
        self._stacker = Stacker(self._batch, _BATCH_FRAMES)

    async def __call__(self, lease: Lease[None], mel: Floats) -> Floats:
        """`(frames, mels)` to `(positions, width)`."""
        if lease.group.is_wholly_on_gpu and self.config.reach is None:
            with suppress(NoRoom):
                return await self.batched(lease, mel)
        x = await self.subsampling(lease, mel)
        x *= self.gain
        return await self.encoder.in_parts(lease, x)

    async def batched(self, lease: Lease[None], mel: Floats) -> Floats:
        """In one graph, with whichever other windows are ready. Raises NoRoom if the budget is full."""
        positions = -(-len(mel) // FACTOR)
        frames = self.encoder.batched_length(positions) * FACTOR
        bordered = Padded(mel, (frames, mel.shape[1] + 2), margin=1)
        present = [(np.arange(0, frames, each) < len(mel)).astype(np.float32)[:, None] for each in (2, 4, 8)]
        return (await self._stacker.run(lease, bordered, *present, optional=True))[:positions]

    def _batch(self, graph: Graph, mel: Tensor, *present: Tensor) -> Tensor:
        x = self.subsampling.whole(mel, present[:2])
        return self.encoder.whole(graph, Before(gain=self.gain).plain(x), present[2])
