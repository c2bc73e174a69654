"""Convolution with half the multiplications, by Toom-Cook's method as Winograd applied it.

A tile of 4 outputs of a 4-tap filter is a product of polynomials, which their values at 7 points
decide: 7 multiplications in place of 16. A longer filter is a sum of 4-tap ones, each a tile later
than the last, so they share the input's values at those points. Rounding errors grow about
threefold, which F16 can afford and BF16 cannot.
"""

import numpy as np

from sayso_backend.engine.dtypes import Array
from sayso_backend.engine.group import Weights
from sayso_backend.engine.ops.signal import mix_rows
from sayso_backend.engine.ops.sliding import can_slide, rearranged, slide
from sayso_backend.engine.tensor import Tensor

TILE = 4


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


class WinogradConv:
    """Keeps the length, and has no bias. The caller pads, so that it can share that copy."""

    def __init__(self, weights: Weights, channels: int, taps: int, dilation: int) -> None:
        self.parts, self.points = _layout(taps)
        self.kernel = weights.take("weight", self.parts * channels, channels, self.points)
        self.dilation = dilation
        self.reach = dilation * (taps - 1) // 2
        self._to_points = np.linalg.inv(_powers(self.points, self.points)).T
        self._from_points = _powers(self.points, TILE).T

    def __call__(self, padded: Tensor, start: int, length: int) -> Tensor:
        """The sequence is `length` steps from `start`. Zeros must follow for `reach` steps and two tiles."""
        # Dilation d is d interleaved sequences, or phases. The product sees them end to end.
        width, phases = padded.width, self.dilation
        tiles = -(-length // (TILE * phases)) + self.parts - 1
        step = width * phases
        shape = (width, self.points, phases, tiles)
        windows = padded.strided(shape, (step, width, step * TILE), (start - self.reach) * width)
        values = mix_rows(windows, self._to_points, (3, 2, 1))  # [width, tiles, phases, points]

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
        y = mix_rows(products, self._from_points, (2, 1, 3))
        return y.reshape(width, -1).narrow(1, 0, length)
