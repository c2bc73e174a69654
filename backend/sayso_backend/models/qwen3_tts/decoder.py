"""The codec's decoder: frames of codes to samples, a chunk at a time."""

import math
from collections.abc import Sequence

import numpy as np

from sayso_backend.decoding.streaming import MOST_FRAMES
from sayso_backend.engine.cache.pool import Batch, KVPool
from sayso_backend.engine.dtypes import Array
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import WeightGroup, Weights
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.basic import Linear, RMSNorm
from sayso_backend.layers.codec import (
    BatchTails,
    Causal,
    CausalConv,
    CausalUpsample,
    ConvNeXt,
    Pointwise,
    SnakeBeta,
    Tails,
)
from sayso_backend.layers.transformer import Transformer, TransformerConfig
from sayso_backend.models.qwen3_tts.config import CODEC

DILATIONS = (1, 3, 9)


def codec_stack(file: ModelFile, side: str, *, fused: bool) -> TransformerConfig:
    """The transformer of the "encoder" or the "decoder"."""
    prefix, gated = f"{CODEC}.{side}", side == "decoder"
    return TransformerConfig(
        layers=file.size(f"{prefix}.num_hidden_layers"),
        width=file.size(f"{prefix}.hidden_size"),
        feed_forward=file.size(f"{prefix}.intermediate_size"),
        heads=file.size(f"{prefix}.num_attention_heads"),
        kv_heads=file.size(f"{prefix}.num_key_value_heads"),
        head_width=file.size(f"{prefix}.head_dim"),
        rope_base=file.number(f"{prefix}.rope_theta"),
        epsilon=file.number(f"{prefix}.rms_norm_eps" if gated else f"{prefix}.norm_eps"),
        layer_scale=True,
        gated=gated,
        fused=fused,
    )


class ResidualUnit:
    def __init__(self, weights: Weights, width: int, dilation: int) -> None:
        self.act1, self.act2 = SnakeBeta(weights / "act1", width), SnakeBeta(weights / "act2", width)
        self.conv1 = CausalConv(weights / "conv1", width, width, dilation=dilation)
        self.conv2 = Pointwise(weights / "conv2", width, width)

    def __call__(self, x: Tensor, tails: Tails) -> Tensor:
        return self.conv2(self.act2(self.conv1(self.act1(x), tails))) + x


class UpsamplingBlock:
    def __init__(self, weights: Weights, width: int, stride: int) -> None:
        self.snake = SnakeBeta(weights / "snake", width)
        self.up = CausalUpsample(weights / "conv_t", width, width // 2, stride, history=1)
        self.units = [ResidualUnit(weights / "res" / i, width // 2, d) for i, d in enumerate(DILATIONS)]

    def __call__(self, x: Tensor, tails: Tails) -> Tensor:
        x = self.up(self.snake(x), tails)
        for unit in self.units:
            x = unit(x, tails)
            x.graph.pause()
        return x


class Decoder:
    def __init__(self, file: ModelFile, codebooks: int, codebook_size: int, *, fused: bool) -> None:
        self._file = file
        group = WeightGroup(file, "codec_decoder")
        weights, config = group.weights / "tok_dec", codec_stack(file, "decoder", fused=fused)
        latent = file.size(f"{CODEC}.decoder.latent_dim")
        self.sample_rate = file.size(f"{CODEC}.output_sample_rate")
        window = file.size(f"{CODEC}.decoder.sliding_window")
        if not (8000 <= self.sample_rate <= 192000 and window <= 4096):
            raise file.error("its sample rate or its attention window is not that of a Qwen3-TTS codec")

        first = weights.find("vq_first.0.codebook", None, codebook_size)
        width = first.shape[0]
        rest = (weights.find(f"vq_rest.{i}.codebook", width, codebook_size) for i in range(codebooks - 1))
        self.codebooks = [first, *rest]  # read on the host
        self.first_out = Pointwise(weights / "vq_first.output_proj", width, None)
        self.rest_out = Pointwise(weights / "vq_rest.output_proj", width, self.first_out.outputs)
        self.pre_conv = CausalConv(weights / "pre_conv", self.first_out.outputs, latent)
        self.stack_in = Linear(weights / "pre_tfm.input_proj", latent, config.width)
        self.stack = Transformer(weights / "pre_tfm.blk", config)
        self.norm = RMSNorm(weights / "pre_tfm.norm", config.width, config.epsilon)
        self.stack_out = Linear(weights / "pre_tfm.output_proj", config.width, latent)

        self.rates: dict[Causal, int] = {}  # steps a frame, at each convolution after the transformer
        self.stretches: list[tuple[CausalUpsample, ConvNeXt]] = []
        rate = 1
        for index, stride in enumerate(file.integers(f"{CODEC}.decoder.upsampling_ratios")):
            stage = weights / "upsample" / index
            self.stretches.append(
                (CausalUpsample(stage / "conv", latent, latent, stride, 0), ConvNeXt(stage, latent))
            )
            self.rates[self.stretches[-1][1]] = (rate := rate * stride)
        self.conv_in = CausalConv(weights / "dec.0.conv", latent, None)
        self.rates[self.conv_in], width = rate, self.conv_in.outputs
        self.blocks: list[UpsamplingBlock] = []
        for index, stride in enumerate(file.integers(f"{CODEC}.decoder.upsample_rates"), 1):
            self.blocks.append(block := UpsamplingBlock(weights / "dec" / index, width, stride))
            self.rates |= {block.up: rate} | {unit.conv1: rate * stride for unit in block.units}
            rate, width = rate * stride, width // 2
        self.snake = SnakeBeta(weights / "dec" / (len(self.blocks) + 1) / "snake", width)
        self.conv_out = CausalConv(weights / "dec" / (len(self.blocks) + 2) / "conv", width, 1)
        self.frame_samples = self.rates[self.conv_out] = rate
        self.reach = math.ceil(sum(layer.history / rate for layer, rate in self.rates.items()))

        self.codebook_count = codebooks
        self._causal = [self.pre_conv, *self.rates]
        tails = [layer.inputs * layer.history for layer in self._causal]
        self.pool = KVPool(group, self.stack.rows(window + MOST_FRAMES), state=tails, reach=window)

    def embed(self, positions: Array, codes: Array) -> Sequence[Array]:
        first, *rest = map(self._file.rows, self.codebooks, codes.T)
        return first, np.sum(rest, axis=0)

    def skim(self, graph: Graph, batch: Batch, *inputs: Tensor) -> Tensor:
        x = self.pre_conv(
            self.first_out(inputs[0]) + self.rest_out(inputs[1]), BatchTails(batch, self._causal)
        )
        return self.stack_out(self.norm(self.stack(self.stack_in(x), batch)))

    def decode(self, graph: Graph, batch: Batch, *inputs: Tensor) -> Tensor:
        x, tails = self.skim(graph, batch, *inputs), BatchTails(batch, self._causal)
        for up, convnext in self.stretches:
            x = convnext(up(x, tails), tails)
        x = self.conv_in(x, tails)
        for block in self.blocks:
            x = block(x, tails)
        return self.conv_out(self.snake(x), tails).reshape(self.frame_samples, -1)
