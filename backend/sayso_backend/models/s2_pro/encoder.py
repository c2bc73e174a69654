"""The codec's encoder: samples to latents. All of it is causal, so one graph takes them a chunk at a time."""

import math
from collections.abc import Sequence

import numpy as np

from sayso_backend.engine.dtypes import Array, Floats
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import StatePool, WeightGroup, Weights
from sayso_backend.engine.leases import Hold
from sayso_backend.engine.memory import Block
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.codec import CausalConv, ConvNeXt, Downsample, Snake, Tails
from sayso_backend.layers.transformer import Cached
from sayso_backend.models.s2_pro.codec_parts import DILATIONS, ResidualUnit, WindowedStack, strides

CHUNK_FRAMES = 8
STEP_WINDOW = 512  # of the transformer after the convolutions; the file has no key for it


class DownsamplingBlock:
    def __init__(self, weights: Weights, width: int, stride: int) -> None:
        self.units = [ResidualUnit(weights / i, width, d) for i, d in enumerate(DILATIONS)]
        self.snake = Snake(weights / 3, width)
        self.down = CausalConv(weights / "4.conv", width, 2 * width, stride=stride)

    def __call__(self, x: Tensor, tails: Tails) -> Tensor:
        for unit in self.units:
            x = unit(x, tails)
        return self.down(self.snake(x), tails)


class EncoderState:
    def __init__(self, block: Block, encoder: "Encoder") -> None:
        self.steps, self.frames = encoder.step_stack.new_cache(block), encoder.frame_stack.new_cache(block)
        units = (unit.conv1 for each in encoder.blocks for unit in each.units)
        downs, convnexts = (each.down for each in encoder.blocks), (each for _, each in encoder.squeezes)
        self.tails = Tails(block, [encoder.conv_in, *units, *downs, encoder.conv_out, *convnexts])


class Encoder:
    def __init__(self, file: ModelFile, width: int, frame_samples: int, *, fused: bool) -> None:
        self.group = group = WeightGroup(file, "codec_encoder")
        layers, inner = group.weights / "c.encoder.block", group.weights / "c.quantizer"
        rates, factors = strides(file, "encoder_rates"), strides(file, "quantizer_downsample_factor")
        if math.prod(rates + factors) != frame_samples:
            raise file.error("the strides of its codec's encoder and decoder do not agree")
        self.frame_samples, self.chunk_steps = frame_samples, CHUNK_FRAMES * math.prod(factors)

        self.conv_in = CausalConv(layers / "0.conv", 1, None)
        self.blocks = [
            DownsamplingBlock(layers / (index + 1) / "block", self.conv_in.outputs << index, stride)
            for index, stride in enumerate(rates)
        ]
        last = layers / len(rates) / "block.5"
        self.step_stack = WindowedStack(last, "transformer", STEP_WINDOW, self.chunk_steps, fused=fused)
        self.snake = Snake(layers / (len(rates) + 1), self.step_stack.width)
        self.conv_out = CausalConv(layers / (len(rates) + 2) / "conv", self.step_stack.width, width)
        self.squeezes = [
            (
                Downsample(inner / "downsample" / index / "0.conv", width, factor),
                ConvNeXt(inner / "downsample" / index / 1, width, "dwconv.conv"),
            )
            for index, factor in enumerate(factors)
        ]
        self.frame_stack = WindowedStack.over_frames(inner / "pre_module", CHUNK_FRAMES, fused=fused)

        self.pool = StatePool(group, lambda block: EncoderState(block, self))
        chunk = np.empty((CHUNK_FRAMES * frame_samples, 1), np.float32)
        group.expect(self.encode, self.pool.example, chunk, *self._places(0))

    async def latents(self, hold: Hold, samples: Floats) -> Floats:
        """`(frames, width)`. Silence completes the last frame."""
        size = CHUNK_FRAMES * self.frame_samples
        parts: list[Array] = []
        async with hold.lease(self.pool, "prefill") as lease:
            lease.clear()
            for index, chunk in enumerate(np.pad(samples, (0, -len(samples) % size)).reshape(-1, size, 1)):
                parts += await lease.run(self.encode, lease.state, chunk, *self._places(index))
        self.group.check_numbers(latents := np.concatenate(parts))
        return latents[: math.ceil(len(samples) / self.frame_samples)]

    def encode(self, graph: Graph, state: EncoderState, samples: Tensor, *places: Tensor) -> Tensor:
        x = self.conv_in(samples, state.tails)
        for block in self.blocks:
            x = block(x, state.tails)
        x = self.conv_out(self.snake(self.step_stack(x, Cached(state.steps, *places[:3]))), state.tails)
        for down, convnext in self.squeezes:
            x = convnext(down(x), state.tails)
        return self.frame_stack(x, Cached(state.frames, *places[3:]))

    def _places(self, chunk: int) -> Sequence[Array]:
        steps = self.step_stack.place(chunk * self.chunk_steps, self.chunk_steps)
        return *steps, *self.frame_stack.place(chunk * CHUNK_FRAMES, CHUNK_FRAMES)
