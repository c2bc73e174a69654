"""Convolution with half the multiplications, by Toom-Cook's method as Winograd applied it.

A tile of 4 outputs of a 4-tap filter is a product of polynomials, which their values at 7 points
decide: 7 multiplications in place of 16. A longer filter is a sum of 4-tap ones, each a tile later
than the last, so they share the input's values at those points. Rounding errors grow about
threefold, which F16 can afford and BF16 cannot.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from sayso_backend.engine.dtypes import Array, Floats

TILE = 4


@dataclass(frozen=True, eq=False)
class Points:
    """The method for one length of filter, as dense matrices."""

    of_inputs: Floats  # (points, points)
    to_outputs: Floats  # (TILE, points)
    of_taps: Floats  # (points, parts, taps)


def _powers(points: int, terms: int) -> Array:
    """Evaluates a polynomial. Points spread evenly round the projective line keep errors small."""
    angles = np.pi * np.arange(points)[:, None] / points
    return np.asarray(np.sin(angles) ** np.arange(terms) * np.cos(angles) ** np.arange(terms)[::-1])


@cache
def points_for(taps: int, most_terms: int = TILE) -> Points:
    """A filter of up to `most_terms` taps stays in one part."""
    terms = taps if taps <= most_terms else TILE
    parts, count = -(-taps // terms), TILE + terms - 1
    of_taps = (_powers(count, terms) @ np.eye(parts * terms, taps).reshape(parts, terms, taps)).swapaxes(0, 1)
    matrices = np.linalg.inv(_powers(count, count)).T, _powers(count, TILE).T, of_taps
    return Points(*(np.ascontiguousarray(each, np.float32) for each in matrices))
