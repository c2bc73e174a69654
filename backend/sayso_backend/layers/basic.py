"""Linear maps and normalisation."""

from __future__ import annotations

from sayso_backend.engine.group import Weights
from sayso_backend.engine.kernels.channels import moments
from sayso_backend.engine.kernels.products import Filter, product
from sayso_backend.engine.kernels.steps import AS_IT_IS, NO_MORE, Activation, After, Before
from sayso_backend.engine.ops.signal import mean_row
from sayso_backend.engine.tensor import Operand, Tensor


def linear(
    x: Tensor,
    weight: Operand,
    bias: Operand | None = None,
    *,
    before: Before = AS_IT_IS,
    after: After = NO_MORE,
    tolerant: bool = False,
) -> Tensor:
    """The last axis of `weight` is the outputs. A `tolerant` map does as well with 8-bit operands."""
    if fused := product(x, weight, Filter(tolerant=tolerant), before, bias, after):
        return fused
    matrix = x.graph.read(weight)
    matrix = matrix if matrix.shape[2:] == (1, 1) else matrix.reshape(before.width_after(x), -1)
    return after.plain(before.plain(x).project(matrix), bias)


class Linear:
    def __init__(
        self,
        weights: Weights,
        inputs: int | None,
        outputs: int | None,
        *,
        bias: bool = True,
        tolerant: bool = False,
    ) -> None:
        self.weight = weights.take("weight", inputs, outputs)
        self.outputs = self.weight.shape[1]
        self.bias = weights.take("bias", self.outputs) if bias else None
        self.tolerant = tolerant

    def __call__(self, x: Tensor, *, before: Before = AS_IT_IS, after: After = NO_MORE) -> Tensor:
        return linear(x, self.weight, self.bias, before=before, after=after, tolerant=self.tolerant)


class LayerNorm:
    def __init__(self, weights: Weights, width: int, epsilon: float = 1e-5, *, bias: bool = True) -> None:
        self.weight = weights.take("weight", width)
        self.bias = weights.take("bias", width) if bias else None
        self.epsilon = epsilon

    def then(self, activation: Activation = Activation.NONE, slope: float = 0) -> Before:
        """The norm and an activation, as steps that a product can take before its own."""
        return Before(activation, slope, scale=self.weight, shift=self.bias, epsilon=self.epsilon)

    def __call__(self, x: Tensor) -> Tensor:
        return self.then()(x)


def channel_moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the variance of each channel of `[channels, length]`."""
    if fused := moments(x):
        return fused
    mean = mean_row(x)
    return mean, mean_row((x - mean).square())


class RMSNorm:
    def __init__(self, weights: Weights, width: int, epsilon: float) -> None:
        self.weight = weights.take("weight", width)
        self.epsilon = epsilon

    def __call__(self, x: Tensor) -> Tensor:
        return x.rms_normalize(self.epsilon) * self.weight
