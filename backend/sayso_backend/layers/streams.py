"""Encoders that take audio piece by piece. What a stream must remember stays on the host between steps, so
it holds nothing on the device while it waits, and streams that are ready together share a graph.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sayso_backend.engine.dtypes import Array, DType, Floats
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import WeightGroup
from sayso_backend.engine.kv_cache import bucket
from sayso_backend.engine.leases import Lease
from sayso_backend.engine.ops.signal import repeat
from sayso_backend.engine.powers import power_of_two_from, power_of_two_within
from sayso_backend.engine.scheduler.batcher import Batcher
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.encoder import BATCH_POSITIONS


def step_length(positions: int) -> int:
    """What a step is padded to."""
    return power_of_two_from(positions) if positions <= 16 else bucket(positions, 16)


@dataclass
class Tail:
    """The last rows of some of a stream's sequences, side by side. Before its first step they are zeros."""

    length: int
    width: int
    rate: int = 1  # rows to a position
    rows: Floats | None = None

    def append(self, rows: Floats) -> None:
        earlier = np.zeros((self.length, self.width), np.float32) if self.rows is None else self.rows
        self.rows = np.concatenate([earlier[len(rows) :], rows])


class _Tails(NamedTuple):
    """A tail of each stream of a batch, as a graph's argument."""

    length: int
    streams: int
    rows: Any  # [width, length, streams], or None for zeros
    kept: Any  # the new rows that go back to the host, or None if the streams end here


class Carry:
    """A tail in a graph. Each call takes its next columns, so the sequences must come in a fixed order."""

    def __init__(self, tails: _Tails) -> None:
        self._tails, self._column = tails, 0
        self.kept: list[Tensor] = []

    def __call__(self, x: Tensor) -> Tensor:
        """`[width, count * streams]` to `[width, tail + count, streams]`."""
        (length, streams, rows, kept), graph, width = self._tails, x.graph, x.width
        if kept:
            self.kept.append(x.take(kept))
        if rows:
            past: Tensor = rows.narrow(0, self._column, width)
        else:
            zeros = graph.constant(np.zeros(width, np.float32))
            past = repeat(zeros, length * streams).reshape(width, length, streams)
        self._column += width
        x = x.reshape(width, -1, streams)
        if not graph.on_cpu:
            return past.concat(x, 1)
        # A CPU concatenates one element at a time, on one thread.
        places = np.arange(length + x.length, dtype=np.int32)
        joined = graph.scratch(DType.F32, width, len(places) * streams).reshape(width, -1, streams)
        return joined.put(graph.constant(places[:length]), past).put(graph.constant(places[length:]), x)


@dataclass(frozen=True)
class Piece:
    """One stream's share of a step."""

    count: int  # positions, of which the first `real` are not padding
    real: int
    inputs: Sequence[Array]
    tails: Sequence[Tail] = ()
    is_last: bool = False


class Stepper:
    """Runs `function(graph, *carries, *inputs)`, which gives `[width, count * streams]`.

    Each input has the streams on one more axis. On a CPU, a graph takes up to `most` positions.
    """

    def __init__(self, function: Callable[..., Tensor], most: int) -> None:
        self._function, self.most = function, most
        self._batcher = Batcher(self._run)

    def expect(self, group: WeightGroup, piece: Piece) -> None:
        """Name a piece of `most` positions, whose tails are then filled as if it were not the first."""
        for tail in piece.tails:
            tail.rows = np.broadcast_to(np.float32(0), (tail.length, tail.width))
        group.expect(self._graph, *_arguments([piece]))

    async def step(self, lease: Lease[Any], piece: Piece) -> Floats:
        """`(real, width)`. Its tails move on only if it succeeds. Beyond `most`, it may raise NoRoom."""
        kind = piece.count, piece.is_last, *(tail.rows is None for tail in piece.tails)
        share = piece.count / (BATCH_POSITIONS if lease.group.is_wholly_on_gpu else self.most)
        output, *kept = await self._batcher.submit(lease, piece, kind, share)
        for tail, rows in zip(piece.tails, kept, strict=False):
            tail.append(rows[-piece.real * tail.rate :])
        return output[: piece.real]

    async def _run(self, lease: Lease[Any], pieces: list[Piece]) -> list[Sequence[Floats]]:
        """A GPU takes them in powers of two, so that a few graphs serve every count."""
        results: list[Sequence[Floats]] = []
        while left := pieces[len(results) :]:
            batch = left[: power_of_two_within(len(left))] if lease.group.is_wholly_on_gpu else left
            arguments = await lease.hold.on_host(_arguments, batch, for_batch=True)
            is_larger = len(batch) > 1 or batch[0].count > self.most
            output, *columns = await lease.run(self._graph, *arguments, optional=is_larger)
            lease.group.check_numbers(output)
            joined = [output, *(_side_by_side(columns, tail.width) for tail in batch[0].tails if columns)]
            results += zip(*(np.split(each, len(batch)) for each in joined), strict=True)
        return results

    def _graph(self, graph: Graph, *arguments: _Tails | Tensor) -> list[Tensor]:
        carries = [Carry(each) for each in arguments if isinstance(each, _Tails)]
        output = self._function(graph, *carries, *arguments[len(carries) :])
        return [output, *(rows for carry in carries for rows in carry.kept)]


def _arguments(pieces: Sequence[Piece]) -> list[_Tails | Array]:
    first, arguments = pieces[0], list[_Tails | Array]()
    for index, tail in enumerate(first.tails):
        rows = [each for piece in pieces if (each := piece.tails[index].rows) is not None]
        count = first.count * tail.rate
        last = np.arange(-min(count, tail.length), 0, dtype=np.int32)
        kept = [at * count + (last + piece.real * tail.rate).clip(0) for at, piece in enumerate(pieces)]
        past = _stacked(rows) if rows else None
        arguments.append(
            _Tails(tail.length, len(pieces), past, None if first.is_last else np.concatenate(kept))
        )
    return arguments + [_stacked(each) for each in zip(*(piece.inputs for piece in pieces), strict=True)]


def _stacked(arrays: Sequence[Array]) -> Array:
    return np.stack(arrays) if len(arrays) > 1 else arrays[0][None]


def _side_by_side(columns: list[Array], width: int) -> Floats:
    """Takes as many of the first columns as have that width together."""
    taken = []
    while width:
        taken.append(columns.pop(0))
        width -= taken[-1].shape[1]
    return np.hstack(taken)
