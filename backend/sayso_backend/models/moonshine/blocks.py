"""Products and attention, as Moonshine's encoders and decoder use them. Shapes are in ggml's order.

Heads of 36, 40 or 52 elements and rows of 620 suit no fast kernel. Zeros widen them, and change no result.
"""

from functools import partial

import numpy as np

from sayso_backend.engine.dtypes import Array, DType
from sayso_backend.engine.group import Weights
from sayso_backend.engine.kv_cache import bucket, mask_of
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.conv import convolve, taps_major
from sayso_backend.models.moonshine.config import Rotary, Stack

HEAD_STEP = 64  # suits every device
_LANES = 16  # of a CPU's widest vector, which holds twice as many in BF16


def _widened(values: Array, width: int) -> Array:
    return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, width - values.shape[-1])])


class Dense:
    """A linear map. Only if its rows need widening is it copied from the file."""

    def __init__(self, weights: Weights, inputs: int, outputs: int, *, bias: bool = False) -> None:
        source = weights.find("weight", inputs, outputs)
        self.width = width = bucket(inputs, 2 * _LANES if source.dtype is DType.BF16 else _LANES)
        if width == inputs:
            self.weight = weights.take("weight", inputs, outputs)
        else:
            self.weight = weights.derive(source, partial(_widened, width=width), source.dtype, width, outputs)
        self.bias = weights.take("bias", outputs) if bias else None

    def __call__(self, x: Tensor) -> Tensor:
        x = widen(x, self.width).project(self.weight)
        return x + self.bias if self.bias else x


class StridedConv:
    def __init__(
        self, weights: Weights, inputs: int, outputs: int, taps: int, stride: int, *, causal: bool = False
    ) -> None:
        source, width = weights.find("weight", taps, inputs, outputs), bucket(inputs, _LANES)
        dtype = DType.F32 if source.dtype is DType.F32 else DType.F16
        self.kernel = weights.derive(
            source, lambda k: _widened(taps_major(k), width), dtype, width, taps, outputs
        )
        self.bias = weights.take("bias", outputs)
        self.stride = stride
        self.padding = (taps - 1 if causal else 0, 0)

    def __call__(self, x: Tensor) -> Tensor:
        kernel, bias = x.graph.read(self.kernel), x.graph.read(self.bias)
        return convolve(widen(x, kernel.width), kernel, bias, padding=self.padding, stride=self.stride)


class Projections:
    """The four matrices of one attention."""

    def __init__(self, weights: Weights, stack: Stack) -> None:
        inner = stack.heads * stack.head_width
        self.q, self.k, self.v = (Dense(weights / name, stack.width, inner) for name in "qkv")
        self.out = Dense(weights / "out", inner, stack.width)
        self._head_width = stack.head_width

    def heads(self, x: Tensor, *matrices: Dense) -> list[Tensor]:
        """`[head width, heads, length]` through each of these, or through `q`, `k` and `v`."""
        matrices = matrices or (self.q, self.k, self.v)
        x = widen(x, min(each.width for each in matrices))
        return [each(x).reshape(self._head_width, -1, x.length) for each in matrices]


def rotate(heads: Tensor, positions: Tensor, rotary: Rotary) -> Tensor:
    return heads.rotate(positions, rotary.base, adjacent=True, first=rotary.width)


def widen(x: Tensor, step: int = HEAD_STEP) -> Tensor:
    return x.pad(0, spare) if (spare := -x.width % step) else x


def widen_many(heads: Tensor) -> Tensor:
    """For many queries at once, which a CPU takes well with fewer zeros."""
    return widen(heads, _LANES if heads.graph.on_cpu else HEAD_STEP)


def attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    """All are `[head width, heads, length, batch]`, the last two widened. Gives a row for each query."""
    width, heads = queries.shape[:2]
    if not queries.graph.on_cpu:  # GPU kernels read F16, and would otherwise convert outside the budget
        keys, values = keys.cast(DType.F16), values.cast(DType.F16)
    q, k, v = (each.permute(0, 2, 1) for each in (widen(queries, keys.width), keys, values))
    return q.attend(k, v, width**-0.5, mask).narrow(0, 0, width).reshape(width * heads, -1)


def padding_mask(queries: int, length: int, padded: int) -> Array:
    """`(queries, padded)`: every query sees the first `length` keys."""
    return np.broadcast_to(mask_of(np.arange(padded) < length), (queries, padded))


def padded_rows(rows: Array, length: int) -> Array:
    return np.pad(rows, ((0, length - len(rows)), (0, 0)))
