"""The decoder, at frame rate, and iSTFTNet's generator, which takes most of the time."""

import numpy as np

from sayso_backend.engine.dtypes import DType
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import Weights
from sayso_backend.engine.ops.signal import snake, sum_rows
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.basic import Linear
from sayso_backend.layers.conv import Conv, Upsample, convolve, gather
from sayso_backend.layers.winograd import WinogradConv
from sayso_backend.models.kokoro.blocks import EPSILON, Modulation, StyledBlock
from sayso_backend.models.kokoro.config import DILATIONS, LANES, WIDTH

_DECODER_WIDTH, _REMINDER_WIDTH = 1024, 64

# ggml pays for each row, so elementwise work sees this many steps as one. Sums split among threads.
_ROW_STEPS, _SUM_PARTS = 8, 8
# Steps of padding, enough for every convolution, so that they share their indices.
_BEFORE, _AFTER = 25, 65


class Decoder:
    def __init__(self, weights: Weights) -> None:
        self.encode = StyledBlock(weights / "encode", WIDTH + LANES, _DECODER_WIDTH)
        self.reminder = Linear(weights / "asr_res.0", WIDTH, _REMINDER_WIDTH)
        inputs = _DECODER_WIDTH + _REMINDER_WIDTH + LANES
        self.blocks = [StyledBlock(weights / "decode" / index, inputs, _DECODER_WIDTH) for index in range(3)]
        self.blocks.append(StyledBlock(weights / "decode.3", inputs, WIDTH, doubles=True))
        self._contours = [
            (weights.take(f"{name}_conv.weight", 1, 3, 1), weights.take(f"{name}_conv.bias", 1))
            for name in ("F0", "N")
        ]

    def decode(self, graph: Graph, content: Tensor, pitch: Tensor, energy: Tensor, style: Tensor) -> Tensor:
        """`[WIDTH, frames]` and two `[2 * frames]` to `[WIDTH, 2 * frames]`."""
        pitch, energy = (
            convolve(contour.reshape(1, -1), graph.read(kernel), graph.read(bias), padding=(1, 1), stride=2)
            for contour, (kernel, bias) in zip((pitch, energy), self._contours, strict=True)
        )
        prosody = pitch.concat(energy, axis=0).pad(0, LANES - 2)
        x = self.encode(content.concat(prosody, axis=0), style)
        reminder = self.reminder(content).concat(prosody, axis=0)
        for block in self.blocks:
            x = block(x.concat(reminder, axis=0), style)
        return x


def _average(rows: Tensor, channels: int, count: int) -> Tensor:
    """Each channel's sum over rows of several steps, divided by `count`."""
    return sum_rows(sum_rows(rows, _SUM_PARTS).reshape(channels, -1), 1) * (1 / count)


class SnakeConv:
    """Adaptive instance normalisation, Snake, and a convolution.

    The converter folds Snake's frequency into the modulation, and its inverse into the kernel.
    A BF16 kernel is a plain one, and any other is Winograd's.
    """

    def __init__(self, weights: Weights, half: int, index: int, channels: int, taps: int) -> None:
        self.modulation = Modulation(weights / f"adain{half}" / index, channels)
        dilation = DILATIONS[index] if half == 1 else 1
        scope = weights / f"convs{half}" / index
        self.conv: Conv | WinogradConv = (
            Conv(scope, channels, channels, dilation)
            if scope.find("weight", None, None, None).dtype is DType.BF16
            else WinogradConv(scope, channels, taps, dilation)
        )

    def __call__(self, x: Tensor, style: Tensor) -> Tensor:
        graph, channels, length = x.graph, x.width, x.length
        total = _BEFORE + length + _AFTER
        steps = np.arange(total + -total % (_ROW_STEPS * _SUM_PARTS)) - _BEFORE
        rows = gather(x, steps).reshape(channels * _ROW_STEPS, -1)

        mean = _average(rows, channels, length)
        variance = (_average(rows.square(), channels, length) - mean.square()).relu()
        scale, shift = self.modulation.fc(style).split(2)
        scale = scale / variance.affine(1, EPSILON).sqrt()
        padded = snake(rows * scale + (shift - mean * scale)).reshape(channels, -1)

        if isinstance(self.conv, Conv):
            y = self.conv(padded.narrow(1, _BEFORE, length))
        else:
            outside = np.flatnonzero((steps < 0) | (steps >= length)).astype(np.int32)
            zeros = graph.constant(np.zeros((len(outside), channels), np.float32))
            y = self.conv(padded.put(graph.constant(outside), zeros), _BEFORE, length)
        graph.pause()
        return y


class ResBlock:
    """Normalisation cancels a bias, so the convolutions' biases matter only at the end, as one sum."""

    def __init__(self, weights: Weights, channels: int, taps: int) -> None:
        self.steps = [
            (SnakeConv(weights, 1, index, channels, taps), SnakeConv(weights, 2, index, channels, taps))
            for index in range(len(DILATIONS))
        ]
        self.bias = weights.take("bias", channels)

    def __call__(self, x: Tensor, style: Tensor) -> Tensor:
        for first, second in self.steps:
            x = x + second(first(x, style), style)
        return x + self.bias


class Stage:
    """Upsamples, adds what it reads from the source, and refines the sum."""

    def __init__(self, weights: Weights, index: int, channels: int, stride: int, source_taps: int) -> None:
        self.upsample = Upsample(weights / "ups" / index, 2 * channels, stride, stride // 2)
        self.source_kernel = weights.take(f"noise_convs.{index}.weight", LANES, None, channels)
        self.source_bias = weights.take(f"noise_convs.{index}.bias", channels)
        self.source_block = ResBlock(weights / "noise_res" / index, channels, source_taps)
        self.blocks = [
            ResBlock(weights / "resblocks" / (3 * index + n), channels, taps)
            for n, taps in enumerate((3, 7, 11))
        ]

    def __call__(self, x: Tensor, source: Tensor, style: Tensor) -> Tensor:
        kernel, bias = x.graph.read(self.source_kernel), x.graph.read(self.source_bias)
        stride = kernel.length // 2
        source = convolve(source, kernel, bias, padding=(stride // 2, stride // 2), stride=max(stride, 1))
        source = self.source_block(source, style)
        x = self.upsample(x.leaky_relu(0.1))
        if x.length < source.length:  # a centred spectrum has one step more, made by reflection
            x = gather(x, abs(np.arange(-1, x.length)))
        x = source + x
        outputs = (block(x, style) for block in self.blocks)
        return sum(outputs, start=next(outputs)) * (1 / len(self.blocks))


class Generator:
    def __init__(self, weights: Weights) -> None:
        self.stages = [Stage(weights, 0, WIDTH // 2, 10, 7), Stage(weights, 1, WIDTH // 4, 6, 11)]
        self.post = Conv(weights / "conv_post", WIDTH // 4, LANES)

    def generate(self, graph: Graph, x: Tensor, source: Tensor, style: Tensor) -> Tensor:
        """The speech's spectrum, as `signal.waveform` takes it, from the source's: `[LANES, steps]`."""
        for stage in self.stages:
            x = stage(x, source, style)
        return self.post(x.leaky_relu(0.01))
