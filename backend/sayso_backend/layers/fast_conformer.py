"""NVIDIA's FastConformer encoder (Rekesh et al., 2023), from samples to a vector for each 80 ms."""

import math
from dataclasses import dataclass

import numpy as np

from sayso_backend.engine.dtypes import Floats
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import Weights
from sayso_backend.engine.kv_cache import bucket
from sayso_backend.engine.leases import Lease, NoRoom
from sayso_backend.engine.scheduler.stacking import Stacker
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.conformer import ConformerBlock, Shape
from sayso_backend.layers.relative_attention import (
    RelativeAttention,
    offset_rows,
    offset_table,
    offset_table_in,
)
from sayso_backend.layers.spectrogram import mel_filters, mel_power
from sayso_backend.layers.subsampling import FACTOR, Subsampling

SAMPLE_RATE, FFT_SIZE, WINDOW, HOP, PRE_EMPHASIS = 16000, 512, 400, 160, 0.97
SECONDS_PER_POSITION = FACTOR * HOP / SAMPLE_RATE

# Positions times blocks in one graph. Between graphs, another request can have the compute buffer.
GRAPH_WORK = 4096
BATCH_POSITIONS, _BATCH_STEP = 6144, 64  # on a GPU: of the windows of one graph, and what each is padded to


@dataclass(frozen=True)
class EncoderConfig:
    shape: Shape
    layers: int
    mels: int
    channels: int  # of the subsampling
    scales_input: bool
    reach: int | None  # of local attention


def log_mel(samples: Floats, mels: int) -> Floats:
    """`(frames, mels)` as NeMo makes them: each band has mean 0 and variance 1 over these samples."""
    signal = np.pad(samples, (2 * HOP, FFT_SIZE))  # so the frames at the ends see zeros, and no mirror
    signal[2 * HOP + 1 :][: len(samples) - 1] -= np.float32(PRE_EMPHASIS) * samples[:-1]
    window = np.pad(np.hanning(WINDOW), (FFT_SIZE - WINDOW) // 2).astype(np.float32)
    power = mel_power(signal, window, HOP, mel_filters(SAMPLE_RATE, FFT_SIZE, mels))
    mel: Floats = np.log(power[2:][: max(2, len(samples) // HOP)] + 2**-24)
    mel -= mel.mean(axis=0, dtype=np.float64)
    mel /= mel.std(axis=0, ddof=1) + 1e-5
    return mel


def padded_length(positions: int) -> int:
    """Little padding, since it costs as much as speech. Long attention needs a multiple of 16 to be fast."""
    return bucket(positions, 8 if positions <= 128 else max(16, 2 ** (positions.bit_length() - 6)))


class FastConformer:
    def __init__(self, weights: Weights, config: EncoderConfig, longest_seconds: float) -> None:
        self.config, shape = config, config.shape
        self.subsampling = Subsampling(weights / "pre_encode", config.mels, config.channels, shape.width)
        self.blocks = [
            ConformerBlock(each, shape, RelativeAttention(each / "attn", shape, config.reach))
            for each in map((weights / "blocks").stacked, range(config.layers))
        ]
        length = padded_length(math.ceil(longest_seconds / SECONDS_PER_POSITION))
        rows = ((length, shape.width), (offset_rows(length, config.reach), shape.width), (length, 1))
        inputs = [np.broadcast_to(np.float32(0), each) for each in rows]
        for span in self._spans(length)[:1] + self._spans(length)[-1:]:  # they may be on different devices
            weights.group.expect(self._through, span, *inputs)
        self._stacker = Stacker(self._batch, BATCH_POSITIONS * FACTOR)

    async def __call__(self, lease: Lease[None], mel: Floats) -> Floats:
        """`(frames, mels)` to `(positions, width)`."""
        if lease.group.placement.device.is_cpu or lease.group.is_split or self.config.reach is not None:
            return await self._in_parts(lease, mel)
        return await self.batched(lease, mel)

    async def batched(self, lease: Lease[None], mel: Floats) -> Floats:
        """In one graph, with whichever other windows are ready, if the budget has room."""
        positions = -(-len(mel) // FACTOR)
        length = bucket(
            positions + max(1, self.config.shape.taps // 2), _BATCH_STEP
        )  # no tap reaches the next
        bordered = np.pad(mel, ((1, length * FACTOR - len(mel) - 1), (1, 1)))
        present = [
            (np.arange(0, length * FACTOR, each) < len(mel)).astype(np.float32)[:, None] for each in (2, 4, 8)
        ]
        try:
            return (await self._stacker.run(lease, bordered, *present, optional=True))[:positions]
        except NoRoom:
            return await self._in_parts(lease, mel)

    def _batch(self, graph: Graph, mel: Tensor, *present: Tensor) -> Tensor:
        x = self.subsampling.whole(mel, present[:2])
        x = x * math.sqrt(x.width) if self.config.scales_input else x
        offsets = offset_table_in(graph, present[2].length, x.width)
        return self._through(graph, range(len(self.blocks)), x, offsets, present[2])

    async def _in_parts(self, lease: Lease[None], mel: Floats) -> Floats:
        x = await self.subsampling(lease, mel)
        positions, width = x.shape
        if self.config.scales_input:
            x *= math.sqrt(width)
        length = padded_length(positions)
        x = np.pad(x, ((0, length - positions), (0, 0)))
        offsets = offset_table(length, width, self.config.reach)
        present = (np.arange(length) < positions).astype(np.float32)[:, None]
        for span in self._spans(length):
            (x,) = await lease.run(self._through, span, x, offsets, present)
        return x[:positions]

    def _spans(self, length: int) -> list[range]:
        layers, step = range(len(self.blocks)), max(1, GRAPH_WORK // length)
        return [layers[first : first + step] for first in layers[::step]]

    def _through(self, graph: Graph, span: range, x: Tensor, offsets: Tensor, present: Tensor) -> Tensor:
        for index in span:
            graph.pause()
            x = self.blocks[index](x, offsets, present)
        return x
