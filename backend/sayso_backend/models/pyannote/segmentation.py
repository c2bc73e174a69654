"""The network: learnt band-pass filters, two convolutions, four LSTMs, and a class for each frame."""

from collections.abc import Sequence

import numpy as np

from sayso_backend.engine.dtypes import Floats
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import WeightGroup, Weights
from sayso_backend.engine.kernels.steps import Activation, After, Before
from sayso_backend.engine.leases import Hold
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.basic import Linear, channel_moments
from sayso_backend.layers.conv import Conv, convolve
from sayso_backend.models.pyannote import SINC_STRIDE, SINC_TAPS
from sayso_backend.models.pyannote.recurrence import BatchedLstm

SAMPLES, FRAMES, CLASSES = 160_000, 589, 7
MOST_WINDOWS = 24  # in a batch
_SINC_STEPS = (SAMPLES - 251) // SINC_STRIDE + 1
_PADDED = (_SINC_STEPS - 1 + SINC_TAPS) * SINC_STRIDE
_SLOPE, _EPSILON = 0.01, 1e-5


def _pooled(x: Tensor) -> Tensor:
    """The largest of each three steps."""
    largest, *others = x.narrow(1, 0, x.length - x.length % 3).reshape(3 * x.width, -1).split(3)
    for other in others:
        largest = (other - largest).relu() + largest
    return largest


class InstanceNorm:
    """Each channel over the whole window, and the activation after it."""

    def __init__(self, weights: Weights, channels: int) -> None:
        self.scale, self.shift = weights.take("weight", channels), weights.take("bias", channels)

    def __call__(self, x: Tensor) -> Tensor:
        mean, variance = channel_moments(x)
        scale = x.graph.read(self.scale) / variance.affine(1, _EPSILON).sqrt()
        return Before(
            Activation.LEAKY_RELU, _SLOPE, scale=scale, shift=x.graph.read(self.shift) - mean * scale
        )(x)


class Segmentation:
    def __init__(self, file: ModelFile) -> None:
        self.group = WeightGroup(file, "segmentation")
        weights = self.group.weights
        self.gain, self.offset = (
            file.rows(weights.find(f"wave_norm.{part}", 1)).item() for part in ("weight", "bias")
        )
        self.sinc = weights.take("sinc.weight", SINC_STRIDE, SINC_TAPS, None)
        widths, self.convolutions = [self.sinc.shape[2]], []
        for index in range(2):
            self.convolutions.append(convolution := Conv(weights / "convolutions" / index, widths[-1], None))
            widths.append(convolution.outputs)
        self.norms = [InstanceNorm(weights / "norms" / index, width) for index, width in enumerate(widths)]
        width, self.lstms = widths[-1], []
        for index in range(weights.count("lstm.{}.recurrent")):
            self.lstms.append(lstm := BatchedLstm(weights / "lstm" / index, width, MOST_WINDOWS))
            width = 2 * lstm.hidden
        self.group.expect(self._filter, np.empty((_PADDED // SINC_STRIDE, SINC_STRIDE), np.float32))
        self.group.expect(self._classify, np.empty((FRAMES, width), np.float32))
        self.linears = []
        for index in range(2):
            self.linears.append(linear := Linear(weights / "linear" / index, width, None))
            width = linear.outputs
        self.classifier = Linear(weights / "classifier", width, CLASSES)

    async def __call__(self, hold: Hold, windows: Sequence[Floats]) -> Floats:
        """`(windows, SAMPLES)` to the probabilities `(windows, FRAMES, CLASSES)`."""
        count = len(windows)
        x = np.zeros((FRAMES, count + -count % 4, self.convolutions[-1].outputs), np.float32)
        async with hold.lease(self.group, "prefill") as lease:
            for index, window in enumerate(windows):
                wave = np.zeros(_PADDED, np.float32)
                wave[:SAMPLES] = (window - window.mean()) * (
                    self.gain / np.sqrt(window.var() + _EPSILON)
                ) + self.offset
                (x[:, index],) = await lease.run(self._filter, wave.reshape(-1, SINC_STRIDE))
            for lstm in self.lstms:
                x = await lstm(lease, x)
            return np.array([(await lease.run(self._classify, x[:, index]))[0] for index in range(count)])

    def _filter(self, graph: Graph, wave: Tensor) -> Tensor:
        # The engine has no absolute value, and the largest of some squares has the largest root.
        x = _pooled(convolve(wave, self.sinc, None, padding=(0, 0)).square()).sqrt()
        x = self.norms[0](x)
        for convolution, norm in zip(self.convolutions, self.norms[1:], strict=True):
            reach = convolution.reach  # it was trained with no padding
            x = norm(_pooled(convolution(x).narrow(1, reach, x.length - 2 * reach)))
        return x

    def _classify(self, graph: Graph, x: Tensor) -> Tensor:
        for linear in self.linears:
            x = linear(x, after=After(Activation.LEAKY_RELU, _SLOPE))
        return self.classifier(x).softmax()
