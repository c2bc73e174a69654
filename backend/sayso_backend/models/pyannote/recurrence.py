"""A bidirectional LSTM over many windows at once, which makes each of its steps a matrix product."""

import numpy as np

from sayso_backend.engine.dtypes import DType, Floats
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import Weights
from sayso_backend.engine.leases import Lease
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.basic import Linear
from sayso_backend.layers.lstm import advance

STEPS = 19  # in one graph; a window's 589 frames are 31 times this


class BatchedLstm:
    """Weights are forward then backward."""

    def __init__(self, weights: Weights, inputs: int, most_windows: int) -> None:
        self.recurrent = weights.take("recurrent", None, None, 2)
        self.hidden = self.recurrent.shape[0]
        self.inputs = [
            Linear(weights / "inputs" / direction, inputs, 4 * self.hidden) for direction in (0, 1)
        ]
        x, state = np.empty((STEPS, most_windows, inputs), np.float32), self._zeros(most_windows)
        weights.group.expect(self._advance, x, x, state, state)

    async def __call__(self, lease: Lease[None], x: Floats) -> Floats:
        """`(frames, windows, inputs)` to `(frames, windows, 2 * hidden)`."""
        y = np.empty((*x.shape[:2], 2, self.hidden), np.float32)
        hidden = cell = self._zeros(x.shape[1])
        for start in range(0, len(x), STEPS):
            part = slice(start, start + STEPS)
            (states,) = await lease.run(self._advance, x[part], x[::-1][part], hidden, cell)
            y[part, :, 0], y[::-1][part, :, 1] = states[:-1].swapaxes(0, 1)
            hidden, cell = states[-2:]
        return y.reshape(*x.shape[:2], -1)

    def _zeros(self, windows: int) -> Floats:
        return np.zeros((2, windows, self.hidden), np.float32)

    def _advance(
        self, graph: Graph, forward: Tensor, backward: Tensor, hidden: Tensor, cell: Tensor
    ) -> Tensor:
        width = 4 * self.hidden * hidden.length  # of one step in one direction
        gates = graph.scratch(DType.F32, 2 * width, STEPS)
        for half, linear, x in zip(gates.split(2), self.inputs, (forward, backward), strict=True):
            half.assign(linear(x.reshape(x.width, -1)).reshape(width, STEPS))
        return advance(gates.reshape(4 * self.hidden, -1, 2, STEPS), hidden, cell, self.recurrent)
