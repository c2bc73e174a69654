"""Convolution with half the multiplications, by Toom-Cook's method as Winograd applied it.

A tile of 4 outputs of a 4-tap filter is a product of polynomials, which their values at 7 points
decide: 7 multiplications in place of 16. A longer filter is a sum of 4-tap ones, each a tile later
than the last, so they share the input's values at those points. Rounding errors grow about
threefold, which F16 can afford and BF16 cannot.
"""

from functools import cache

import numpy as np

from sayso_backend.engine.dtypes import Array, DType
from sayso_backend.engine.group import Weights
from sayso_backend.engine.kernels.products import Filter, Points, product
from sayso_backend.engine.kernels.steps import (
    AS_IT_IS,
    NO_MORE,
    After,
    Before,
)
from sayso_backend.engine.ops.signal import mix_rows
from sayso_backend.engine.ops.sliding import can_slide, rearranged, slide
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.conv import convolve, gather

TILE = 4
_PADDING_STEP = 32  # paddings are rounded up to this, so that convolutions share their indices


def _powers(points: int, terms: int) -> Array:
    """Evaluates a polynomial. Points spread evenly round the projective line keep errors small."""
    angles = np.pi * np.arange(points)[:, None] / points
    return np.asarray(np.sin(angles) ** np.arange(terms) * np.cos(angles) ** np.arange(terms)[::-1])


def _layout(taps: int) -> tuple[int, int]:
    """The short filters that make up a kernel, and the points that each needs."""
    return -(-taps // TILE), TILE + min(taps, TILE) - 1


def transform_kernel(kernel: Array) -> Array:
    """For converters: PyTorch's `(outputs, inputs, taps)` as `(points, outputs, parts * inputs)`."""
    outputs, inputs, taps = kernel.shape
    parts, points = _layout(taps)
    terms = points - TILE + 1
    short = np.pad(kernel, ((0, 0), (0, 0), (0, parts * terms - taps))).reshape(outputs, inputs, parts, terms)
    return np.asarray(short @ _powers(points, terms).T).transpose(3, 0, 2, 1).reshape(points, outputs, -1)


@cache
def _method(taps: int) -> Points:
    _, points = _layout(taps)
    of_inputs, to_outputs = np.linalg.inv(_powers(points, points)).T, _powers(points, TILE).T
    of_taps = transform_kernel(np.eye(taps)[:, None]).transpose(0, 2, 1)
    return Points(*(np.ascontiguousarray(each, np.float32) for each in (of_inputs, to_outputs, of_taps)))


class WinogradConv:
    """Keeps the length and the channels, and has no bias.

    Its kernel is stored as `transform_kernel` makes it or, in BF16, as a plain one.
    """

    def __init__(self, weights: Weights, channels: int, taps: int, dilation: int) -> None:
        self.parts, self.points = _layout(taps)
        at_points = weights.find("weight", None, None, None).dtype is not DType.BF16
        shape = (self.parts * channels, channels, self.points) if at_points else (channels, taps, channels)
        self.kernel = weights.take("weight", *shape)
        self.dilation = dilation
        self.reach = dilation * (taps - 1) // 2
        self._method = _method(taps)
        self._how = Filter(
            taps, (self.reach, self.reach), dilation=dilation, points=self._method, at_points=at_points
        )

    def __call__(self, x: Tensor, *, before: Before = AS_IT_IS, after: After = NO_MORE) -> Tensor:
        how = self._how
        if fused := product(x, self.kernel, how, before, None, after):
            return fused
        if not how.at_points:
            return convolve(
                x, self.kernel, None, padding=how.padding, dilation=how.dilation, before=before, after=after
            )
        margin = self.reach + 2 * TILE * self.dilation
        margin += -margin % _PADDING_STEP
        padded = gather(before.plain(x), np.arange(-margin, x.length + margin))
        return after.plain(self._plain(padded, margin, x.length), None)

    def _plain(self, padded: Tensor, start: int, length: int) -> Tensor:
        """The sequence is `length` steps from `start`. Zeros must follow for `reach` steps and two tiles."""
        # Dilation d is d interleaved sequences, or phases. The product sees them end to end.
        width, phases = padded.width, self.dilation
        tiles = -(-length // (TILE * phases)) + self.parts - 1
        step = width * phases
        shape = (width, self.points, phases, tiles)
        windows = padded.strided(shape, (step, width, step * TILE), (start - self.reach) * width)
        values = mix_rows(windows, self._method.of_inputs, (3, 2, 1))  # [width, tiles, phases, points]

        kernel, values = padded.graph.read(self.kernel), values.reshape(width, -1)
        if can_slide(values, kernel):
            products = slide(
                rearranged(values, np.arange(values.length + self.parts - 1), kernel.dtype), kernel, 1
            )
        else:
            unfolded = (width * self.parts, phases * tiles - self.parts + 1, self.points)
            products = (
                values.strided(unfolded, (width, step * tiles)).contiguous().project(kernel, precise=True)
            )

        shape = (width, self.points, phases, tiles - self.parts + 1)
        products = products.strided(shape, (width * products.length, width * tiles, width))
        y = mix_rows(products, self._method.to_outputs, (2, 1, 3))
        return y.reshape(width, -1).narrow(1, 0, length)
