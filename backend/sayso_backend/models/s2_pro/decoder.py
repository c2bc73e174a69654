"""The codec's decoder: frames of codes to samples, a chunk at a time."""

import math
from collections.abc import Sequence

from sayso_backend.decoding.streaming import MOST_FRAMES
from sayso_backend.engine.cache.pool import Batch, KVPool
from sayso_backend.engine.dtypes import Array
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import WeightGroup, Weights
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.codec import BatchTails, Causal, CausalConv, CausalUpsample, ConvNeXt, Snake, Tails
from sayso_backend.models.s2_pro.codec_parts import DILATIONS, Quantizer, ResidualUnit, WindowedStack, strides
from sayso_backend.models.s2_pro.config import CODEC


class UpsamplingBlock:
    def __init__(self, weights: Weights, width: int, stride: int) -> None:
        self.snake = Snake(weights / 0, width)
        self.up = CausalUpsample(weights / "1.conv", width, width // 2, stride, history=1)
        self.units = [ResidualUnit(weights / i, width // 2, d) for i, d in enumerate(DILATIONS, 2)]

    def __call__(self, x: Tensor, tails: Tails) -> Tensor:
        x = self.up(self.snake(x), tails)
        for unit in self.units:
            x = unit(x, tails)
        return x


class Decoder:
    def __init__(self, file: ModelFile, codebooks: int, *, fused: bool) -> None:
        self.sample_rate = file.size(f"{CODEC}.sample_rate")
        if not 8000 <= self.sample_rate <= 192000:
            raise file.error("its sample rate is not that of S2 Pro's codec")
        group = WeightGroup(file, "codec_decoder")
        inner, layers = group.weights / "c.quantizer", group.weights / "c.decoder.model"
        self.stack = WindowedStack.over_frames(inner / "post_module", MOST_FRAMES, fused=fused)
        width = self.stack.width
        self.quantizer = Quantizer(file, codebooks, width)

        self.rates: dict[Causal, int] = {}  # steps a frame, at each convolution
        self.stretches: list[tuple[CausalUpsample, ConvNeXt]] = []
        rate = 1
        for index, stride in enumerate(strides(file, "quantizer_downsample_factor")[::-1]):
            up = CausalUpsample(inner / "upsample" / index / "0.conv", width, width, stride, history=0)
            convnext = ConvNeXt(inner / "upsample" / index / 1, width, "dwconv.conv")
            self.stretches.append((up, convnext))
            self.rates[convnext] = (rate := rate * stride)
        self.conv_in = CausalConv(layers / "0.conv", width, None)
        self.rates[self.conv_in], width = rate, self.conv_in.outputs
        self.blocks: list[UpsamplingBlock] = []
        for index, stride in enumerate(strides(file, "decoder_rates"), 1):
            self.blocks.append(block := UpsamplingBlock(layers / index / "block", width, stride))
            self.rates |= {block.up: rate} | {unit.conv1: rate * stride for unit in block.units}
            rate, width = rate * stride, width // 2
        self.snake = Snake(layers / (len(self.blocks) + 1), width)
        self.conv_out = CausalConv(layers / (len(self.blocks) + 2) / "conv", width, 1)
        self.frame_samples = self.rates[self.conv_out] = rate  # the file's `frame_length` is a quarter of it
        self.reach = math.ceil(sum(layer.history / rate for layer, rate in self.rates.items()))

        self.codebook_count, window = codebooks, self.stack.window
        tails = [layer.inputs * layer.history for layer in self.rates]
        self.pool = KVPool(group, self.stack.stack.rows(window + MOST_FRAMES), state=tails, reach=window)

    def embed(self, positions: Array, codes: Array) -> Sequence[Array]:
        return (self.quantizer.decode(codes),)

    def skim(self, graph: Graph, batch: Batch, *inputs: Tensor) -> Tensor:
        return self.stack(inputs[0], batch)

    def decode(self, graph: Graph, batch: Batch, *inputs: Tensor) -> Tensor:
        x, tails = self.skim(graph, batch, *inputs), BatchTails(batch, self.rates)
        for up, convnext in self.stretches:
            x = convnext(up(x, tails), tails)
        x = self.conv_in(x, tails)
        for block in self.blocks:
            x = block(x, tails)
        return self.conv_out(self.snake(x), tails).tanh().reshape(self.frame_samples, -1)
