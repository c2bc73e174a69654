"""The frame-rate block that both prosody and the decoder are made of."""

import math

import numpy as np

from sayso_backend.engine.group import Weights
from sayso_backend.engine.kernels.steps import Activation, Before, plus
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.basic import Linear, channel_moments
from sayso_backend.layers.conv import Conv, gather
from sayso_backend.models.kokoro.config import STYLE_WIDTH

EPSILON = 1e-5
SLOPE = 0.2


class Modulation:
    """A scale and a shift for each channel, predicted from the style."""

    def __init__(self, weights: Weights, channels: int) -> None:
        self.fc = Linear(weights / "fc", STYLE_WIDTH, 2 * channels)

    def __call__(self, x: Tensor, style: Tensor) -> Tensor:
        """With each step normalised."""
        scale, shift = self.fc(style).split(2)
        return Before(scale=scale, shift=shift, epsilon=EPSILON)(x)

    def over_time(self, x: Tensor, style: Tensor, activation: Activation = Activation.LEAKY_RELU) -> Before:
        """Adaptive instance normalisation of `x`, in which each channel is normalised, and an activation."""
        mean, variance = channel_moments(x)
        scale, shift = self.fc(style).split(2)
        scale = scale / variance.affine(1, EPSILON).sqrt()
        return Before(activation, SLOPE, scale=scale, shift=shift - mean * scale)


def _interleave(even: Tensor, odd: Tensor) -> Tensor:
    return even.concat(odd, axis=0).reshape(even.width, -1)


class Doubler:
    """A depthwise transposed convolution with 3 taps and stride 2."""

    def __init__(self, weights: Weights, channels: int) -> None:
        self.kernel = weights.take("weight", channels, 3)
        self.bias = weights.take("bias", channels)

    def __call__(self, x: Tensor) -> Tensor:
        early, middle, late = (x.graph.read(self.kernel).narrow(1, tap, 1) for tap in range(3))
        following = gather(x, np.arange(x.length) + 1)
        return _interleave(x * middle, x * late + following * early) + self.bias


class StyledBlock:
    """Two convolutions, each after adaptive instance normalisation, beside a shortcut."""

    def __init__(self, weights: Weights, inputs: int, outputs: int, *, doubles: bool = False) -> None:
        self.norm1 = Modulation(weights / "norm1", inputs)
        self.pool = Doubler(weights / "pool", inputs) if doubles else None
        self.conv1 = Conv(weights / "conv1", inputs, outputs)
        self.norm2 = Modulation(weights / "norm2", outputs)
        self.conv2 = Conv(weights / "conv2", outputs, outputs)
        self.shortcut = (
            Linear(weights / "conv1x1", inputs, outputs, bias=False) if inputs != outputs else None
        )

    def __call__(self, x: Tensor, style: Tensor) -> Tensor:
        first = self.norm1.over_time(x, style)
        y = self.conv1(self.pool(first(x))) if self.pool else self.conv1(x, before=first)
        x = self.shortcut(x) if self.shortcut else x
        x = _interleave(x, x) if self.pool else x
        x.graph.pause()
        y = self.conv2(y, before=self.norm2.over_time(y, style), after=plus(x))
        x.graph.pause()
        return y * math.sqrt(0.5)
