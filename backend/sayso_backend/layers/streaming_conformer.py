"""The cache-aware FastConformer (Noroozi et al., 2024), which encodes each position once, as audio arrives.

Its convolutions are causal, and a position attends to its own chunk and to a few before it. A whole
recording is encoded in the same way, with many chunks to a step.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from sayso_backend.engine.dtypes import Array, DType, Floats
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import Weights
from sayso_backend.engine.kv_cache import bucket
from sayso_backend.engine.leases import Lease, NoRoom
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.conformer import Macaron, Projection, Shape
from sayso_backend.layers.fast_conformer import EncoderConfig
from sayso_backend.layers.relative_attention import HIDDEN, sinusoids
from sayso_backend.layers.streams import Carry, Piece, Stepper, Tail, step_length

STEP, _GPU_STEP = 112, 384  # the most positions of a stream in one graph
_FAST_ROW = 16  # ggml's fast products need rows of a multiple of this


@dataclass(frozen=True)
class Context:
    """A position sees its `chunk`, and as many whole chunks before it as fit in `before` positions."""

    before: int
    chunk: int

    def mask(self, start: int, real: int, count: int, seen: int) -> Floats:
        """`(1, count, seen)`, for queries from `start` and for the keys that end with the last of them."""
        queries, keys = np.arange(start, start + count), np.arange(start + count - seen, start + count)
        back = queries[:, None] // self.chunk - keys // self.chunk
        sees = (back >= 0) & (back <= self.before // self.chunk) & (keys >= 0) & (keys < start + real)
        return np.where(sees, 0, -HIDDEN).astype(np.float32)[None]


class ChunkedAttention:
    """Transformer-XL's, where only a few offsets occur. Those are projected once, when the weights load."""

    def __init__(self, weights: Weights, shape: Shape, offsets: range) -> None:
        width, heads, self.head_width = shape.width, shape.heads, shape.width // shape.heads
        self.q, self.k, self.v, self.out = (
            Projection(weights / f"linear_{name}", width, width, bias=shape.bias)
            for name in ("q", "k", "v", "out")
        )
        self.biases = [weights.take(f"pos_bias_{name}", self.head_width, heads) for name in "uv"]
        self.furthest = offsets[0]

        def projected(matrix: Array) -> Array:
            return (sinusoids(offsets, width) @ matrix.T).reshape(len(offsets), heads, -1).swapaxes(0, 1)

        source = weights.find("linear_pos.weight", width, width)
        self.offsets = weights.derive(source, projected, DType.F32, self.head_width, len(offsets), heads)

    def __call__(self, carry: Carry, mask: Tensor, x: Tensor) -> Tensor:
        head, (seen, count, _, streams) = self.head_width, mask.shape
        queries = self.q(x).reshape(head, -1, count, streams)
        keys, values = (carry(each(x)) for each in (self.k, self.v))
        keys, values = (
            each.reshape(head, -1, each.length, streams).narrow(2, each.length - seen, seen)
            for each in (keys, values)
        )
        for_keys, for_offsets = ((queries + bias).permute(0, 2, 1).contiguous() for bias in self.biases)
        scores = for_keys.project(keys.permute(0, 2, 1), precise=True) + self._by_offset(for_offsets, seen)
        chances = (scores + mask).softmax(head**-0.5)
        mixed = chances.project(values.permute(2, 0, 1).contiguous(), precise=True)
        return self.out(mixed.permute(0, 2, 1).reshape(x.width, -1))

    def _by_offset(self, asking: Tensor, seen: int) -> Tensor:
        """Scores `[seen, queries, heads, streams]`. Offsets that the mask hides get zeros."""
        _, count, heads, streams = asking.shape
        scores, zero = asking.project(self.offsets, precise=True), max(self.furthest, seen - 1)
        before = zero - self.furthest
        scores = scores.pad(before, max(0, zero + count - before - scores.width))
        # Each query's offsets begin one earlier in its row than those of the query before.
        steps = scores.width - 1, scores.width * count, scores.width * count * heads
        return scores.strided((seen, count, heads, streams), steps, zero - seen + count)


class StreamingConformer:
    """The blocks, which follow `CausalSubsampling`. A stream may use any of the `contexts`."""

    def __init__(self, weights: Weights, config: EncoderConfig, contexts: Sequence[Context]) -> None:
        self.config, shape = config, config.shape
        self.before, chunk = max(each.before for each in contexts), max(each.chunk for each in contexts)
        furthest = self.before + chunk - 1
        offsets = range(furthest, furthest - bucket(furthest + chunk, _FAST_ROW), -1)
        self.blocks = [
            (Macaron(each, shape), ChunkedAttention(each / "attn", shape, offsets))
            for each in map((weights / "blocks").stacked, range(config.layers))
        ]
        self.stepper = Stepper(self._step, step_length(max(STEP, chunk)))
        largest = np.zeros((self.stepper.most, shape.width), np.float32)
        self.stepper.expect(weights.group, ConformerStream(self, contexts[0]).piece(largest, is_last=False))

    def _step(self, graph: Graph, attended: Carry, convolved: Carry, x: Tensor, mask: Tensor) -> Tensor:
        x = x.reshape(x.width, -1)
        x = x * math.sqrt(x.width) if self.config.scales_input else x
        for block, attention in self.blocks:
            graph.pause()
            x = block.around(
                x, partial(attention, attended, mask), partial(block.convolution.causal, convolved)
            )
        return x


class ConformerStream:
    """One sequence's way through the blocks. It remembers their last keys, values and convolved rows."""

    def __init__(self, encoder: StreamingConformer, context: Context) -> None:
        self._encoder, self._context, shape = encoder, context, encoder.config.shape
        width = encoder.config.layers * shape.width
        self._tails = Tail(bucket(max(1, encoder.before), _FAST_ROW), 2 * width), Tail(shape.taps - 1, width)
        self.length = 0

    async def encode(self, lease: Lease[None], x: Floats, *, is_last: bool = False) -> Floats:
        """The next subsampled positions, `(n, width)`. Unless they are the last, they are whole chunks."""
        assert is_last or len(x) % self._context.chunk == 0
        outputs = [x[:0]]
        while len(x):
            outputs.append(await self._step(lease, x, is_last))
            x, self.length = x[len(outputs[-1]) :], self.length + len(outputs[-1])
        return np.concatenate(outputs)

    async def _step(self, lease: Lease[None], x: Floats, is_last: bool) -> Floats:
        stepper = self._encoder.stepper

        def first(most: int) -> Piece:
            count = len(x) if len(x) <= most else most - most % self._context.chunk
            return self.piece(x[:count], is_last=is_last and count == len(x))

        if lease.group.is_wholly_on_gpu:
            with suppress(NoRoom):
                return await stepper.step(lease, first(max(_GPU_STEP, stepper.most)))
        return await stepper.step(lease, first(stepper.most))

    def piece(self, x: Floats, *, is_last: bool) -> Piece:
        count = step_length(len(x))
        seen = min(self._tails[0].length + count, bucket(self._encoder.before + count, _FAST_ROW))
        inputs = (
            np.pad(x, ((0, count - len(x)), (0, 0))),
            self._context.mask(self.length, len(x), count, seen),
        )
        return Piece(count, len(x), inputs, self._tails, is_last)
