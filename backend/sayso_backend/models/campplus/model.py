"""The network: residual convolutions over frequency and time, dense blocks over time, and statistics."""

import numpy as np

from sayso_backend.capabilities import ModelOptions
from sayso_backend.engine.dtypes import DType, Floats
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import WeightGroup, Weights
from sayso_backend.engine.kernels.steps import NO_MORE, Activation, After, Before
from sayso_backend.engine.leases import Hold
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.ops.signal import mix_rows
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.basic import Linear, channel_moments
from sayso_backend.layers.conv import Conv, convolve, gather
from sayso_backend.models.campplus import BLOCKS, FIRST_TAPS, STRIDES
from sayso_backend.models.campplus.features import BANDS, FRAME, HOP, SAMPLE_RATE, filter_banks

FRAMES = 300  # that every clip is repeated to fill, so that one graph serves and nothing needs a mask
_CONTEXT = 100  # positions that share a gate
_RELU = After(Activation.LEAKY_RELU)


class PlaneConv:
    """Over `[channels, bands, frames]`. Rows join adjacent times, and the taps run along the bands."""

    def __init__(self, weights: Weights, channels: int, stride: int = 1, size: int = 3) -> None:
        self.kernel = weights.take("weight", channels * size, size, channels)
        self.bias = weights.take("bias", channels)
        self.stride, self.size = stride, size

    def __call__(self, x: Tensor, bands: int, after: After = NO_MORE) -> Tensor:
        """Each frame has `bands`, and may have further rows that mean nothing. So has the result."""
        channels, rows, frames, _ = x.shape
        reach = self.size // 2
        time = np.arange(frames)[:, None, None] + np.arange(-reach, reach + 1)
        band = np.arange(-reach, bands + reach)[:, None]
        steps = np.where((band >= 0) & (band < bands), time * rows + band, -1)
        joined = gather(x.reshape(channels, -1), steps).reshape(channels * self.size, -1)
        y = convolve(joined, self.kernel, self.bias, padding=(0, 2 * reach), stride=self.stride, after=after)
        return y.reshape(channels, -1, frames)


class Residual:
    def __init__(self, weights: Weights, channels: int, stride: int) -> None:
        self.first = PlaneConv(weights / "first", channels, stride)
        self.second = PlaneConv(weights / "second", channels)
        self.shortcut = PlaneConv(weights / "shortcut", channels, stride, size=1) if stride > 1 else None

    def __call__(self, x: Tensor, bands: int) -> Tensor:
        left = bands // self.first.stride
        y = self.second(self.first(x, bands, _RELU), left).narrow(1, 0, left)
        return (y + (self.shortcut(x, bands) if self.shortcut else x)).relu()


class Front:
    def __init__(self, weights: Weights) -> None:
        self.first = Linear(weights / "first", FIRST_TAPS, None)
        channels = self.first.outputs
        self.blocks = [
            Residual(weights / "blocks" / at, channels, stride) for at, stride in enumerate(STRIDES)
        ]
        self.last = PlaneConv(weights / "last", channels, stride=2)

    def __call__(self, features: Tensor) -> Tensor:
        """From `[bands, frames]` within a border of zeros, to `[channels * bands / 8, frames]`."""
        width, frames = features.width, features.length - 2
        patches = features.strided((3, 3, BANDS, frames), (width, 1, width)).reshape(9, -1)
        x = self.first(patches.pad(0, FIRST_TAPS - 9), after=_RELU).reshape(-1, BANDS, frames)
        for block in self.blocks:
            x = block(x, x.length)
            x.graph.pause()
        return self.last(x, x.length, _RELU).narrow(1, 0, x.length // 2).reshape(-1, frames)


def _norm(weights: Weights, width: int) -> Before:
    """A batch norm, and the ReLU after it."""
    return Before(
        Activation.LEAKY_RELU, scale=weights.take("weight", width), shift=weights.take("bias", width)
    )


class DenseLayer:
    def __init__(self, weights: Weights, width: int, dilation: int) -> None:
        self.norm = _norm(weights / "norm", width)
        self.narrow = Linear(weights / "narrow", width, None)
        self.local = Conv(weights / "local", self.narrow.outputs, None, dilation)
        self.squeeze = Linear(weights / "squeeze", self.narrow.outputs, None)
        self.excite = Linear(weights / "excite", self.squeeze.outputs, self.local.outputs)

    def __call__(self, x: Tensor, pooling: Floats, owners: Tensor) -> Tensor:
        x = self.narrow(x, before=self.norm, after=_RELU)
        context = mix_rows(x, pooling)
        gates = self.excite(self.squeeze(context, after=_RELU), after=After(Activation.SIGMOID))
        return self.local(x) * gates.take(owners)


class DenseBlock:
    """Each layer reads all that came before it, and adds a few channels."""

    def __init__(self, weights: Weights, width: int, count: int, dilation: int) -> None:
        self.layers = []
        for index in range(count):
            self.layers.append(layer := DenseLayer(weights / "layers" / index, width, dilation))
            width += layer.local.outputs
        self.width = width
        self.norm = _norm(weights / "norm", width)
        self.transit = Linear(weights / "transit", width, None)

    def __call__(self, x: Tensor) -> Tensor:
        graph = x.graph
        # A gate reads the mean of the whole clip plus that of its own stretch.
        owner = np.arange(x.length, dtype=np.int32) // _CONTEXT
        owned = owner == np.unique(owner)[:, None]
        pooling = owned / owned.sum(axis=1, keepdims=True) + 1 / x.length
        stack, filled = graph.scratch(DType.F32, self.width, x.length), 0
        for layer in self.layers:
            stack.narrow(0, filled, x.width).assign(x)
            filled += x.width
            x = layer(stack.narrow(0, 0, filled), pooling, graph.constant(owner))
        stack.narrow(0, filled, x.width).assign(x)
        graph.pause()
        return self.transit(stack, before=self.norm)


class CamPlusPlus:
    sample_rate = SAMPLE_RATE
    clip_samples = (FRAMES - 1) * HOP + FRAME

    def __init__(self, file: ModelFile) -> None:
        self.groups = [group := WeightGroup(file, "embedding")]
        weights = group.weights
        self.front = Front(weights / "front")
        self.entry = weights.take("entry.weight", self.front.first.outputs * BANDS // 8, 5, None)
        width = self.entry.shape[2]
        self.entry_bias = weights.take("entry.bias", width)
        self.blocks = []
        for index, (count, dilation) in enumerate(BLOCKS):
            self.blocks.append(block := DenseBlock(weights / "blocks" / index, width, count, dilation))
            width = block.transit.outputs
        self.out = Linear(weights / "out", 2 * width, None)
        group.expect(self._embed, np.empty((FRAMES + 2, BANDS + 2), np.float32))

    async def embed(self, hold: Hold, samples: Floats) -> Floats:
        """A vector of length 1, from at most `clip_samples` of one voice."""
        features = filter_banks(np.resize(samples, max(FRAME, len(samples))))
        features = np.resize(features - features.mean(axis=0), (FRAMES, BANDS))
        async with hold.lease(self.groups[0], "prefill") as lease:
            ((vector,),) = await lease.run(self._embed, np.pad(features, 1))
        return np.asarray(vector / np.linalg.norm(vector), np.float32)

    def _embed(self, graph: Graph, features: Tensor) -> Tensor:
        x = convolve(self.front(features), self.entry, self.entry_bias, padding=(2, 2), stride=2, after=_RELU)
        for block in self.blocks:
            x = block(x)
        mean, variance = channel_moments(x.relu())
        deviation = (variance.relu() * (x.length / (x.length - 1))).sqrt()
        return self.out(mean.concat(deviation, axis=0))


def load(file: ModelFile, options: ModelOptions) -> CamPlusPlus:
    return CamPlusPlus(file)
