"""The Conformer (Gulati et al., 2020), under the tensor names of transcribe.cpp.

Sequences are `[width, length]`, padded to a bucket. `present` is `[1, length]`: 1, or 0 for padding.
Several may lie end to end, with padding between them, and `present` is then `[1, length, sequences]`.
Each bias and activation is the only reader of its operand, so ggml's allocator computes it in place.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sayso_backend.engine.group import Weights
from sayso_backend.engine.kernels.channels import depthwise
from sayso_backend.engine.kernels.steps import AS_IT_IS, NO_MORE, Activation, After, Before, plus
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.basic import LayerNorm, linear

_BATCH_NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class Shape:
    width: int
    heads: int
    hidden: int  # of the feed-forward modules
    taps: int
    bias: bool


class Attention(Protocol):
    """Conformers differ mostly in how this knows positions."""

    def __call__(self, x: Tensor, positions: Tensor, present: Tensor) -> Tensor: ...


def overwrite(rows: Tensor, step: int, compute: Callable[[int, int], Tensor]) -> Tensor:
    """Replace each run of `step` rows by `compute(start, end)`, in place and in order."""
    if rows.length <= step:
        return compute(0, rows.length)
    for start in range(0, rows.length, step):
        end = min(start + step, rows.length)
        rows = rows.put(rows.graph.constant(np.arange(start, end, dtype=np.int32)), compute(start, end))
    return rows


class Projection:
    """A linear map, or a pointwise convolution if its shape begins with the one tap."""

    def __init__(self, weights: Weights, *shape: int, bias: bool) -> None:
        self.weight = weights.take("weight", *shape)
        self.bias = weights.take("bias", shape[-1]) if bias else None

    def __call__(self, x: Tensor, *, before: Before = AS_IT_IS, after: After = NO_MORE) -> Tensor:
        return linear(x, self.weight, self.bias, before=before, after=after, tolerant=True)


class FeedForward:
    def __init__(self, weights: Weights, shape: Shape) -> None:
        self.up = Projection(weights / "linear1", shape.width, shape.hidden, bias=shape.bias)
        self.down = Projection(weights / "linear2", shape.hidden, shape.width, bias=shape.bias)

    def __call__(self, x: Tensor, *, before: Before = AS_IT_IS, after: After = NO_MORE) -> Tensor:
        return self.down(self.up(x, before=before, after=After(Activation.SILU)), after=after)


class Convolution:
    def __init__(self, weights: Weights, shape: Shape) -> None:
        width, bias = shape.width, shape.bias
        self.up = Projection(weights / "pointwise1", 1, width, 2 * width, bias=bias)
        self.taps = weights.take("depthwise.weight", shape.taps, 1, width)
        self.bias = weights.take("depthwise.bias", width) if bias else None
        self.batch_norm = [
            weights.take(f"bn.{name}", width) for name in ("weight", "bias", "running_mean", "running_var")
        ]
        self.down = Projection(weights / "pointwise2", 1, width, width, bias=bias)

    def __call__(
        self, x: Tensor, present: Tensor, *, before: Before = AS_IT_IS, after: After = NO_MORE
    ) -> Tensor:
        taps, then = x.graph.read(self.taps).permute(2, 0, 1), self._batch_norm(x)
        gated = Before(Activation.GLU, present=present.reshape(1, -1))(self.up(x, before=before))
        return self.down(depthwise(gated, taps, then) or then(gated.depthwise(taps)), after=after)

    def _batch_norm(self, x: Tensor) -> Before:
        """With the depthwise convolution's bias, and the activation."""
        gain, shift, mean, variance = map(x.graph.read, self.batch_norm)
        gain = gain / variance.affine(1, _BATCH_NORM_EPSILON).sqrt()
        mean = mean - self.bias if self.bias else mean
        return Before(Activation.SILU, scale=gain, shift=shift - mean * gain)


class ConformerBlock:
    def __init__(self, weights: Weights, shape: Shape, attention: Attention) -> None:
        self.norms = [
            LayerNorm(weights / f"norm_{name}", shape.width) for name in ("ff1", "attn", "conv", "ff2", "out")
        ]
        self.first, self.last = (FeedForward(weights / name, shape) for name in ("ff1", "ff2"))
        self.attention = attention
        self.convolution = Convolution(weights / "conv", shape)

    def __call__(self, x: Tensor, positions: Tensor, present: Tensor) -> Tensor:
        norms = self.norms
        x = self.first(x, before=norms[0].then(), after=plus(x, gain=0.5))
        x = self.attention(norms[1](x), positions, present) + x
        x = self.convolution(x, present, before=norms[2].then(), after=plus(x))
        x = self.last(x, before=norms[3].then(), after=plus(x, gain=0.5))
        return norms[4](x)
