"""A bidirectional LSTM. One small graph takes a few steps in both directions, and is replayed.

With the CUDA kernels, one graph takes a batch of whole sequences.
"""

from contextlib import suppress

import numpy as np

from sayso_backend.engine.dtypes import Floats
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import Weights
from sayso_backend.engine.kernels.cuda import nodes as cuda
from sayso_backend.engine.kernels.products import lstm_steps
from sayso_backend.engine.leases import Lease, NoRoom
from sayso_backend.engine.memory import Stored
from sayso_backend.engine.scheduler.batcher import Batcher
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.basic import Linear
from sayso_backend.layers.ragged import Packer, Ragged, blank

_STEPS = 32
_WIDTHS = 1, 16  # sequences in a graph on a GPU
_PROJECTED = 256  # steps whose inputs go through one product


def advance(gates: Tensor, hidden: Tensor, cell: Tensor, recurrent: Stored) -> Tensor:
    """Steps of an LSTM, from states `[width, batch, directions]`.

    `gates` is `[4 * width, batch, directions, steps]`, in ONNX's order: input, output, forget, cell.
    The result is `[width, batch, directions, steps + 1]`: each step's output, and then the last cell state.
    """
    if fused := lstm_steps(gates, hidden, cell, recurrent):
        return fused
    width, states = hidden.width, None
    for step in range(gates.shape[3]):
        sums = hidden.project(recurrent) + gates.narrow(3, step, 1)
        admit, show, keep = sums.narrow(0, 0, 3 * width).sigmoid().split(3)
        cell = cell * keep + sums.narrow(0, 3 * width, width).tanh() * admit
        hidden = cell.tanh() * show
        states = states.concat(hidden, axis=3) if states else hidden
    assert states
    return states.concat(cell, axis=3)


def _side_by_side(sequences: list[Floats], width: int) -> Floats:
    """`(graphs, steps, directions, width, inputs)`"""
    length, inputs = max(map(len, sequences)), sequences[0].shape[1]
    both = np.zeros((length + -length % _STEPS, 2, width, inputs), np.float32)
    for index, x in enumerate(sequences):
        both[: len(x), 0, index], both[: len(x), 1, index] = x, x[::-1]
    return both.reshape(-1, _STEPS, *both.shape[1:])


def _apart(outputs: list[Floats], lengths: list[int]) -> list[Floats]:
    joined = np.concatenate(outputs)
    each = (joined[:length, :, index] for index, length in enumerate(lengths))
    return [np.concatenate([both[:, 0], both[::-1, 1]], axis=1) for both in each]


class BiLstm:
    """Weights are forward then backward."""

    def __init__(self, weights: Weights, inputs: int, hidden: int, longest: int = 512) -> None:
        """Sequences of up to `longest` steps can go whole."""
        self.group, self.hidden = weights.group, hidden
        self.input = Linear(weights / "input", inputs, 2 * 4 * hidden)
        self.recurrent = weights.take("recurrent.weight", hidden, 4 * hidden, 2)
        state = np.empty((2, 1, hidden), np.float32)
        weights.group.expect(self._project, np.empty((_PROJECTED, inputs), np.float32))
        weights.group.expect(self._advance, np.empty((_STEPS, 2, 1, 4 * hidden), np.float32), state, state)
        self._batcher = Batcher(self._abreast)
        self._longest = longest
        self._packer = Packer(self.group, self._whole, blank(longest, inputs), gpu_only=True)

    async def __call__(self, lease: Lease[None], x: Floats) -> Floats:
        """`(length, inputs)` to `(length, 2 * hidden)`."""
        if self._goes_whole and len(x) <= self._longest:
            return (await self._packer.run(lease, x))[0]
        if not lease.group.placement.device.is_cpu:
            return await self._batcher.submit(lease, x, None, 1 / _WIDTHS[-1])
        length = len(x)
        gates = np.zeros((length + -length % _STEPS, 2, 1, 4 * self.hidden), np.float32)
        x = np.pad(x, ((0, len(gates) - length), (0, 0)))
        for start in range(0, len(x), _PROJECTED):
            (projected,) = await lease.run(self._project, x[start : start + _PROJECTED])
            gates[start : start + _PROJECTED] = projected.reshape(-1, *gates.shape[1:])
        gates[:length, 1] = gates[:length, 1][::-1]  # so the padding comes last in both directions

        hidden = cell = np.zeros((2, 1, self.hidden), np.float32)
        outputs = []
        for start in range(0, length, _STEPS):
            (states,) = await lease.run(self._advance, gates[start : start + _STEPS], hidden, cell)
            hidden, cell = states[-2:]
            outputs.append(states[:-1, :, 0])
        forward, backward = np.concatenate(outputs)[:length].swapaxes(0, 1)
        return np.concatenate([forward, backward[::-1]], axis=1)

    async def warm_up(self, lease: Lease[None]) -> None:
        """Build a GPU's graph of each width."""
        if self._goes_whole:
            await self._packer.warm_up(lease)
            return
        with suppress(NoRoom):
            for width in _WIDTHS:
                await self._abreast(lease, [np.zeros((1, self.input.weight.shape[0]), np.float32)] * width)

    @property
    def _goes_whole(self) -> bool:
        return self.group.has_cuda_kernels and cuda.has_bilstm(self.recurrent)

    def _whole(self, graph: Graph, x: Tensor, ragged: Ragged) -> Tensor | None:
        return cuda.bilstm(self.input(x), self.recurrent, ragged.shares) if self._goes_whole else None

    async def _abreast(self, lease: Lease[None], sequences: list[Floats]) -> list[Floats]:
        """A step takes a GPU no longer for many sequences than for one."""
        width = next(width for width in _WIDTHS if width >= len(sequences))
        hidden = cell = np.zeros((2, width, self.hidden), np.float32)
        outputs = []
        for inputs in await lease.hold.on_host(_side_by_side, sequences, width, for_batch=True):
            (states,) = await lease.run(self._read, inputs, hidden, cell, optional=width > 1)
            hidden, cell = states[-2:]
            outputs.append(states[:-1])
        return await lease.hold.on_host(_apart, outputs, list(map(len, sequences)), for_batch=True)

    def _read(self, graph: Graph, x: Tensor, hidden: Tensor, cell: Tensor) -> Tensor:
        """From `[inputs, sequences, directions, steps]`."""
        assert self.input.bias
        x = x.permute(0, 1, 3, 2)
        weight, bias = graph.read(self.input.weight), graph.read(self.input.bias)
        gates = x.reshape(x.width, -1, 2).project(weight.reshape(x.width, -1, 2)) + bias.reshape(-1, 1, 2)
        return advance(gates.reshape(-1, *x.shape[1:]).permute(0, 1, 3, 2), hidden, cell, self.recurrent)

    def _project(self, graph: Graph, x: Tensor) -> Tensor:
        return self.input(x)

    def _advance(self, graph: Graph, gates: Tensor, hidden: Tensor, cell: Tensor) -> Tensor:
        return advance(gates, hidden, cell, self.recurrent)
