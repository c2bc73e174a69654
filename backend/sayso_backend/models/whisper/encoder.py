"""Whisper's encoder. Shapes are in ggml's order."""

import numpy as np

from sayso_backend.engine.dtypes import DType
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import WeightGroup, Weights
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.attention import split_heads
from sayso_backend.layers.basic import LayerNorm
from sayso_backend.layers.conv import convolve
from sayso_backend.models.whisper.blocks import Attention, FeedForward
from sayso_backend.models.whisper.config import Config, Stack


class StemConv:
    def __init__(self, weights: Weights, inputs: int, outputs: int, stride: int) -> None:
        self.kernel = weights.take("weight", 3, inputs, outputs)  # PyTorch's layout, taps first
        self.bias = weights.take("bias", outputs)
        self.stride = stride

    def __call__(self, x: Tensor) -> Tensor:
        kernel, bias = x.graph.read(self.kernel).permute(1, 0), x.graph.read(self.bias)
        return convolve(x, kernel, bias, padding=(1, 1), stride=self.stride).gelu()


class EncoderBlock:
    def __init__(self, weights: Weights, stack: Stack) -> None:
        self.norm = LayerNorm(weights / "norm_attn", stack.width)
        self.attn = Attention(weights / "attn", stack)
        self.ffn = FeedForward(weights, stack)

    def __call__(self, x: Tensor) -> Tensor:
        h = self.norm(x)
        keys, values = self.attn.k(h), self.attn.v(h)
        if x.graph.on_cpu:  # it reads a head's rows again for every 64 queries
            keys, values = (split_heads(each, self.attn.head_width).contiguous() for each in (keys, values))
        else:  # GPU kernels read F16, and would otherwise convert outside the budget
            keys, values = keys.cast(DType.F16), values.cast(DType.F16)
        x = x + self.attn(h, keys, values)
        return x + self.ffn(x)


class Encoder:
    def __init__(self, file: ModelFile, config: Config, name: str) -> None:
        self.group = WeightGroup(file, name)
        weights, stack = self.group.weights / "enc", config.encoder
        self.conv1 = StemConv(weights / "conv.0", config.mels, stack.width, stride=1)
        self.conv2 = StemConv(weights / "conv.1", stack.width, stack.width, stride=2)
        self.positions = weights.take("pos_emb.weight", stack.width, stack.positions)
        self.blocks = [
            EncoderBlock((weights / "blocks").stacked(index), stack) for index in range(stack.layers)
        ]
        self.norm = LayerNorm(weights / "final_norm", stack.width)
        self.group.expect(self.encode, np.empty((2 * stack.positions, config.mels), np.float32))

    def encode(self, graph: Graph, mel: Tensor) -> Tensor:
        """`[mels, 2 * positions]` to `[width, positions]`."""
        x = self.conv2(self.conv1(mel))
        x = x + graph.read(self.positions).narrow(1, 0, x.length)
        for block in self.blocks:
            graph.pause()
            x = block(x)
        return self.norm(x)
