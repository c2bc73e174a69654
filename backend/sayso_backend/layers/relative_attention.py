"""Attention with Transformer-XL's relative positions (Dai et al., 2019), a tile of queries at a time.

No tensor grows with the square of the length, and a tile is multiplied only with the offsets that it has.
"""

from dataclasses import dataclass

import numpy as np

from sayso_backend.engine.dtypes import DType, Floats
from sayso_backend.engine.group import Weights
from sayso_backend.engine.kernels.attention import attend_by_offset
from sayso_backend.engine.kernels.cuda import nodes as cuda
from sayso_backend.engine.kernels.steps import After
from sayso_backend.engine.ops.signal import repeat
from sayso_backend.engine.tensor import Tensor, Tracer
from sayso_backend.layers.attention import merge_heads, split_heads
from sayso_backend.layers.conformer import Projection, Shape, overwrite
from sayso_backend.layers.encoder import Positions

TILE = 128  # queries
_MOST_UNTILED = 512  # on a GPU
HIDDEN = 2.0**30  # taken from a score. It is finite, since a padded query may see no key at all


def offset_rows(length: int, reach: int | None) -> int:
    return 2 * (length if reach is None else min(length, reach + TILE))


def sinusoids(offsets: range, width: int) -> Floats:
    """`(offsets, width)`. An offset is how far a key lies before its query."""
    rates = 1e4 ** -(np.arange(0, width, 2) / width)
    angles = np.array(offsets, np.float32)[:, None] * rates.astype(np.float32)
    table = np.empty((len(offsets), width), np.float32)
    np.sin(angles, out=table[:, 0::2])
    np.cos(angles, out=table[:, 1::2])
    return table


def offset_table(length: int, width: int, reach: int | None) -> Floats:
    """`(2n, width)`, for the offsets from n - 1 down to -n."""
    count = offset_rows(length, reach) // 2
    return sinusoids(range(count - 1, -count - 1, -1), width)


@dataclass(frozen=True)
class Offsets(Positions):
    width: int
    reach: int | None

    def table(self, length: int) -> Floats:
        return offset_table(length, self.width, self.reach)

    def table_in(self, graph: Tracer, length: int) -> Tensor:
        rates = np.repeat(1e4 ** -(np.arange(0, self.width, 2) / self.width), 2).astype(np.float32)
        offsets = graph.constant(np.arange(length - 1, -length - 1, -1, dtype=np.float32)[:, None])
        to_cosines = graph.constant(np.tile(np.array([0, np.pi / 2], np.float32), self.width // 2))
        return (repeat(offsets, self.width) * graph.constant(rates) + to_cosines).sin()


class RelativeAttention:
    """With a `reach`, a query sees only the keys that are at most that far from it."""

    def __init__(self, weights: Weights, shape: Shape, reach: int | None) -> None:
        width, self.head_width, self.reach = shape.width, shape.width // shape.heads, reach
        self.q, self.k, self.v, self.out = (
            Projection(weights / f"linear_{name}", width, width, bias=shape.bias)
            for name in ("q", "k", "v", "out")
        )
        self.offsets = Projection(weights / "linear_pos", width, width, bias=False)
        self.biases = [weights.take(f"pos_bias_{name}", self.head_width, shape.heads) for name in "uv"]

    def __call__(self, x: Tensor, positions: Tensor, present: Tensor) -> Tensor:
        """`positions` is an `offset_table`."""
        if self.reach is None and cuda.has_relative_attention(x, self.head_width):
            return self._fused(x, positions, present)
        if present.shape[2] > 1 or not (x.graph.on_cpu or self.reach or x.length > _MOST_UNTILED):
            return self._at_once(x, positions, present)
        head, reach = self.head_width, x.length if self.reach is None else self.reach
        queries = self.q(x)
        keys, values, offsets = (
            split_heads(each, head) for each in (self.k(x), self.v(x), self.offsets(positions))
        )
        if self.reach is None and (
            mixed := attend_by_offset(split_heads(queries, head), keys, values, offsets, self.biases, present)
        ):
            return self.out(mixed.reshape(x.width, -1))
        keys, values, offsets = keys.contiguous(), values.permute(1, 0).contiguous(), offsets.contiguous()
        key_bias, offset_bias = (x.graph.read(bias).reshape(head, 1, -1) for bias in self.biases)
        padding = present.affine(HIDDEN, -HIDDEN).reshape(-1)

        def tile(start: int, end: int) -> Tensor:
            first = max(0, start - reach)
            seen = min(x.length, end + reach) - first
            asking = split_heads(queries.narrow(1, start, end - start), head).contiguous()
            scores = (asking + key_bias).project(keys.narrow(1, first, seen), precise=True)
            scores += self._by_offset(asking + offset_bias, offsets, end - 1 - first, seen)
            chances = (scores + padding.narrow(0, first, seen)).softmax(head**-0.5)
            return merge_heads(chances.project(values.narrow(0, first, seen), precise=True))

        return self.out(overwrite(queries, TILE, tile))

    def _fused(self, x: Tensor, positions: Tensor, present: Tensor) -> Tensor:
        """For CUDA: one sequence or a batch, whose scores never reach the device's memory."""

        def heads(projection: Projection, rows: Tensor, batch: int) -> Tensor:
            projected = projection(rows, after=After(half=True)).cast(DType.F16)
            return projected.reshape(self.head_width, -1, rows.length // batch, batch).permute(0, 2, 1)

        queries, keys, values = (heads(each, x, present.shape[2]) for each in (self.q, self.k, self.v))
        offsets = heads(self.offsets, positions, 1)
        mixed = cuda.attend_by_offset(queries, keys, values, offsets, self.biases, present)
        return self.out(mixed.reshape(x.width, -1))

    def _at_once(self, x: Tensor, positions: Tensor, present: Tensor) -> Tensor:
        """For a GPU: a batch of sequences, with no tiles and every key in reach."""
        head, (_, length, batch, _) = self.head_width, present.shape
        queries, keys, values = (
            each(x).reshape(head, -1, length, batch) for each in (self.q, self.k, self.v)
        )
        for_keys, for_offsets = ((queries + bias).permute(0, 2, 1) for bias in self.biases)
        scores = for_keys.project(keys.permute(0, 2, 1), precise=True)
        scores += self._by_offset(for_offsets, split_heads(self.offsets(positions), head), length - 1, length)
        chances = (scores + present.affine(HIDDEN, -HIDDEN).reshape(length, 1, 1, batch)).softmax(head**-0.5)
        mixed = chances.project(values.permute(2, 0, 1).contiguous(), precise=True)
        return self.out(mixed.permute(0, 2, 1).reshape(x.width, -1))

    def _by_offset(self, asking: Tensor, offsets: Tensor, largest: int, seen: int) -> Tensor:
        """Scores `[seen, queries, heads, batch]`, if the last query is `largest` after the first key."""
        _, count, heads, batch = asking.shape
        span = seen + count  # one more than there are offsets, which keeps the size a round one
        scores = asking.project(offsets.narrow(1, offsets.length // 2 - 1 - largest, span), precise=True)
        if self.reach is not None:
            too_far = abs(largest - np.arange(span)) > self.reach
            scores -= asking.graph.constant(too_far * np.float32(HIDDEN))
        # Each query's offsets begin one earlier in its row than those of the query before.
        return scores.strided(
            (seen, count, heads, batch), (span - 1, span * count, span * count * heads), count - 1
        )
