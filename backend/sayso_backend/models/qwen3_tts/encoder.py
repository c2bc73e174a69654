"""The codec's encoder, which is Mimi's: samples to frames of codes."""

import math

import numpy as np

from sayso_backend.engine.dtypes import Array, Floats
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import StatePool, WeightGroup, Weights
from sayso_backend.engine.kv_cache import causal_mask
from sayso_backend.engine.leases import Hold, Lease
from sayso_backend.engine.memory import Block
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.codec import CausalConv, Codebook, Pointwise, Tails, conv_kernel
from sayso_backend.layers.conv import convolve, gather
from sayso_backend.layers.transformer import Transformer, Uncached
from sayso_backend.models.qwen3_tts.config import CODEC
from sayso_backend.models.qwen3_tts.decoder import codec_stack

CHUNK_STEPS = 16  # of the transformer, that the convolutions make at once; it bounds their memory
STEPS_PER_FRAME = 2


class DownsamplingBlock:
    """The file numbers its layers as the maker's list does, activations included."""

    def __init__(self, weights: Weights, index: int, width: int, stride: int) -> None:
        unit = weights / "res" / (3 * index + 1) / "blk"
        self.conv1 = CausalConv(unit / 1, width, None)
        self.conv2 = Pointwise(unit / 3, self.conv1.outputs, width)
        self.down = CausalConv(weights / "conv" / (3 * index + 3), width, 2 * width, stride=stride)

    def __call__(self, x: Tensor, tails: Tails) -> Tensor:
        x = self.conv2(self.conv1(x.elu(), tails).elu()) + x
        return self.down(x.elu(), tails)


class Quantizer:
    def __init__(self, weights: Weights, width: int, codebooks: int, size: int) -> None:
        self.project = Pointwise(weights / "input_proj", width, None)
        self.codebooks = [Codebook(weights / index, self.project.outputs, size) for index in range(codebooks)]

    def __call__(self, x: Tensor) -> list[Tensor]:
        left, codes = self.project(x), []
        for codebook in self.codebooks:
            code, left = codebook(left)
            codes.append(code)
        return codes


class EncoderState:
    def __init__(self, block: Block, encoder: "Encoder") -> None:
        inner = (conv for each in encoder.blocks for conv in (each.conv1, each.down))
        self.tails = Tails(block, [encoder.conv_in, *inner, encoder.conv_out])


class Encoder:
    def __init__(self, file: ModelFile, codebooks: int, size: int, most_frames: int, *, fused: bool) -> None:
        self.group = group = WeightGroup(file, "codec_encoder")
        weights, config = group.weights / "tok_enc", codec_stack(file, "encoder", fused=fused)
        strides = file.integers(f"{CODEC}.encoder.upsampling_ratios")[::-1]
        if min(strides, default=0) < 1:
            raise file.error("its encoder's strides are not positive")
        self.conv_in = CausalConv(weights / "conv.0", 1, None)
        width = self.conv_in.outputs
        self.blocks = [DownsamplingBlock(weights, i, width << i, stride) for i, stride in enumerate(strides)]
        last = weights / "conv" / (3 * len(strides) + 2)
        self.conv_out = CausalConv(last, width << len(strides), config.width)
        self.stack = Transformer(weights / "blk", config)
        self.halve = conv_kernel(weights / "downsample", config.width, config.width)
        self.semantic = Quantizer(weights / "vq_semantic", config.width, 1, size)
        self.acoustic = Quantizer(weights / "vq_acoustic", config.width, codebooks - 1, size)

        self.chunk = CHUNK_STEPS * math.prod(strides)
        self.pool = StatePool(group, lambda block: EncoderState(block, self))
        group.expect(self.convolve, self.pool.example, np.empty((self.chunk, 1), np.float32))
        steps = most_frames * STEPS_PER_FRAME
        group.expect(self.quantize, np.empty((steps, config.width), np.float32), *whole_sequence(steps))

    async def encode(self, hold: Hold, samples: Floats) -> Array:
        """`(frames, codebooks)`"""
        async with hold.lease(self.pool, "prefill") as lease:
            features = await self.features(lease, samples)
            _, *codes = await lease.run(self.quantize, features, *whole_sequence(len(features)))
        return np.concatenate(codes).T

    async def features(self, lease: Lease[EncoderState], samples: Floats) -> Floats:
        lease.clear()
        chunks = (samples[start : start + self.chunk, None] for start in range(0, len(samples), self.chunk))
        return np.concatenate([(await lease.run(self.convolve, lease.state, chunk))[0] for chunk in chunks])

    def convolve(self, graph: Graph, state: EncoderState, samples: Tensor) -> Tensor:
        x = self.conv_in(samples, state.tails)
        for block in self.blocks:
            x = block(x, state.tails)
        return self.conv_out(x.elu(), state.tails)

    def quantize(self, graph: Graph, x: Tensor, positions: Tensor, mask: Tensor) -> list[Tensor]:
        """The frames' latents, then the codes of each codebook."""
        x = self.stack(x, Uncached(positions, mask), pausing=True)
        before, after = self.halve.shape[1] - STEPS_PER_FRAME, -x.length % STEPS_PER_FRAME
        x = gather(x, np.pad(np.arange(x.length), (before, after), "edge"))
        x = convolve(x, graph.read(self.halve), None, padding=(0, 0), stride=STEPS_PER_FRAME)
        return [x, *self.semantic(x), *self.acoustic(x)]


def whole_sequence(steps: int) -> tuple[Array, Array]:
    """The maker's configuration names a sliding window, which its default attention does not apply."""
    positions = np.arange(steps, dtype=np.int32)
    return positions, causal_mask(positions, steps)
