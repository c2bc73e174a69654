"""A bidirectional LSTM. One small graph takes a few steps in both directions, and is replayed."""

import numpy as np

from sayso_backend.engine.dtypes import Floats
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import Weights
from sayso_backend.engine.kernels.products import lstm_steps
from sayso_backend.engine.leases import Lease
from sayso_backend.engine.memory import Stored
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.basic import Linear

_STEPS = 32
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


class BiLstm:
    """Weights are forward then backward."""

    def __init__(self, weights: Weights, inputs: int, hidden: int) -> None:
        self.hidden = hidden
        self.input = Linear(weights / "input", inputs, 2 * 4 * hidden)
        self.recurrent = weights.take("recurrent.weight", hidden, 4 * hidden, 2)
        state = np.empty((2, 1, hidden), np.float32)
        weights.group.expect(self._project, np.empty((_PROJECTED, inputs), np.float32))
        weights.group.expect(self._advance, np.empty((_STEPS, 2, 1, 4 * hidden), np.float32), state, state)

    async def __call__(self, lease: Lease[None], x: Floats) -> Floats:
        """`(length, inputs)` to `(length, 2 * hidden)`."""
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

    def _project(self, graph: Graph, x: Tensor) -> Tensor:
        return self.input(x)

    def _advance(self, graph: Graph, gates: Tensor, hidden: Tensor, cell: Tensor) -> Tensor:
        return advance(gates, hidden, cell, self.recurrent)
