"""A transducer's greedy search with many steps in one graph, for a GPU, where a round trip costs most.

Every window takes every step, predictor included, and keeps the predictor's new state only if it wrote a
token. The rule for moving on is a table that the graph looks its choices up in.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np

from sayso_backend.decoding.heads.networks import Networks, side_by_side
from sayso_backend.decoding.heads.reading import Move, Reading
from sayso_backend.engine.dtypes import Array, DType, Floats
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.leases import Lease
from sayso_backend.engine.scheduler.steps import gpu_width
from sayso_backend.engine.tensor import Tensor

STEPS = 32  # in one graph, between which windows join and leave
_TDT_PACE = 3  # positions that a graph is given for each step; a window that outruns them waits for the next
_WAIT = Move(0, 0, 0, False)


class Unrolled:
    def __init__(self, networks: Networks) -> None:
        self._networks, config = networks, networks.config
        self._span = STEPS * (_TDT_PACE if config.durations else 1)
        # After the row for waiting: for each count of tokens here, each duration, the blank and a token.
        choices = list(product(range(config.max_symbols), range(len(config.durations) or 1), (False, True)))
        self._rows_per_count = len(choices) // config.max_symbols
        self._moves = [_WAIT, *(config.move(count, is_token, index) for count, index, is_token in choices)]
        writes = [False, *(is_token for *_, is_token in choices)]
        self._table = np.array(
            [
                (m.advance, self._first_row(m.written_here), w)
                for m, w in zip(self._moves, writes, strict=True)
            ],
            np.float32,
        )
        networks.group.expect(self.search, 1, *self._inputs([], 1))  # more steps reuse the same memory

    async def advance(self, lease: Lease[Any], readings: Sequence[Reading]) -> None:
        count, empty = gpu_width(len(readings)), lease.group.placement.device.host_array
        inputs = await lease.hold.on_host(self._inputs, readings, count, empty, for_batch=True)
        states, records, sums = await lease.run(self.search, STEPS, *inputs, optional=len(readings) > 1)
        tokens, chances, rows = records[: len(readings)].reshape(-1, STEPS, 3).transpose(2, 0, 1)
        tokens, rows = tokens.astype(np.int32), rows.astype(np.int32)
        self._networks.group.check_numbers(chances, sums)
        advances, _, writes = self._table[rows].astype(np.int32).transpose(2, 0, 1)
        columns = np.log(chances), advances.cumsum(1) - advances
        for index, reading in enumerate(readings):
            written = (each[index][writes[index] > 0].tolist() for each in (tokens, *columns, rows))
            for token, logprob, offset, row in zip(*written, strict=True):
                reading.write(token, logprob, reading.position + offset, self._moves[row])
            reading.position += int(advances[index].sum())
            reading.state, reading.written_here = states[index], self._moves[rows[index, -1]].written_here

    def search(
        self, graph: Graph, steps: int, audio: Tensor, states: Tensor, places: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each window's state; for each of its steps the token, its chance and the row of the table; and a
        sum for each position of audio, since the joint network's ReLU would hide what is not a number."""
        networks, count, hidden = self._networks, states.length, self._networks.config.hidden
        table = graph.constant(self._table * np.array([1, 1, count], np.float32))
        own = graph.constant(np.arange(count, dtype=np.float32)[:, None])
        audio, embedding = networks.from_audio(audio), graph.read(networks.embedding)
        last, position, end, first_row = places.split(4)
        states, records = embedding.take(_indices(last)).concat(states, 0), None
        for _ in range(steps):
            embedded, *state = states.split(states.width // hidden)
            text, following = networks.through(embedded, state)
            token, chance, *duration = networks.choice(networks.join(audio.take(_indices(position)), text))
            # Among values that are not numbers, a GPU finds the largest at index -1.
            token = token.cast(DType.F32).relu()
            row = token.affine(-1, networks.blank).is_positive() + first_row
            row = row + duration[0].cast(DType.F32).relu() * 2 if duration else row
            row = row * (end - position).is_positive()
            advance, first_row, to_written = table.take(_indices(row)).split(3)
            position = position + advance
            written = side_by_side([embedding.take(_indices(token)), *following])
            states = states.concat(written, 1).take(_indices(own + to_written))
            records = side_by_side([records, token, chance, row] if records else [token, chance, row])
        assert records
        return states.narrow(0, hidden, states.width - hidden), records, audio.sum()

    def _first_row(self, written_here: int) -> int:
        return 1 + written_here * self._rows_per_count

    def _inputs(
        self, readings: Sequence[Reading], count: int, empty: Callable[..., Array] = np.empty
    ) -> tuple[Floats, Floats, Floats]:
        """The windows' next positions end to end, with room for the last to overshoot. Padding only waits."""
        networks, span = self._networks, self._span
        rows = count * span + max((1, *networks.config.durations))
        audio = empty((rows, networks.width), np.float32)
        audio.fill(0)
        states, places = np.zeros((count, len(networks.start)), np.float32), np.zeros((count, 4), np.float32)
        for index, reading in enumerate(readings):
            start, part = index * span, reading.unheard[:span]
            audio[start : start + len(part)], states[index] = part, reading.state
            places[index] = reading.last, start, start + len(part), self._first_row(reading.written_here)
        return audio, states, places


def _indices(column: Tensor) -> Tensor:
    return column.reshape(-1).cast(DType.I32)
