"""A bidirectional LSTM over many windows at once, which makes each of its steps a matrix product."""

import numpy as np

from sayso_backend.engine.dtypes import DType, Floats
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import Weights
from sayso_backend.engine.leases import Lease
from sayso_backend.engine.tensor import Tensor

STEPS = 19  # in one graph; a window's 589 frames are 31 times this


class BatchedLstm:
    """Weights are forward then backward. The gates are input, output, forget, and twice the cell's."""

    def __init__(self, weights: Weights, inputs: int, most_windows: int) -> None:
        self.input = weights.take("input", inputs, None, 2)
        self.hidden = self.input.shape[1] // 4
        self.recurrent = weights.take("recurrent", self.hidden, 4 * self.hidden, 2)
        self.bias = weights.take("bias", 4 * self.hidden, 1, 2)
        state = np.empty((2, most_windows, self.hidden), np.float32)
        weights.group.expect(self._advance, np.empty((2, STEPS, most_windows, inputs), np.float32), state, state)

    async def __call__(self, lease: Lease[None], x: Floats) -> Floats:
        """`(frames, windows, inputs)` to `(frames, windows, 2 * hidden)`."""
        y = np.empty((*x.shape[:2], 2, self.hidden), np.float32)
        hidden = cell = np.zeros((2, x.shape[1], self.hidden), np.float32)
        for start in range(0, len(x), STEPS):
            part = slice(start, start + STEPS)
            cell, states = await lease.run(self._advance, np.stack([x[part], x[::-1][part]]), hidden, cell)
            states = states.reshape(STEPS, *cell.shape)
            y[part, :, 0], y[::-1][part, :, 1], hidden = states[:, 0], states[:, 1], states[-1]
        return y.reshape(*x.shape[:2], -1)

    def _advance(self, graph: Graph, x: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        """The last cell state `[hidden, windows, 2]`, and the output of each step as a row."""
        windows = hidden.length
        gates = x.reshape(x.width, -1, 2).project(self.input, precise=True) + self.bias
        states = graph.scratch(DType.F32, self.hidden * windows * 2, STEPS)
        for step in range(STEPS):
            sums = hidden.project(self.recurrent, precise=True) + gates.narrow(1, step * windows, windows)
            admit, show, keep, news = sums.sigmoid().split(4)
            cell = cell * keep + news * admit * 2 - admit
            hidden = (cell * 2).sigmoid().affine(2, -1) * show
            states = states.put(graph.constant(np.array([step], np.int32)), hidden.reshape(-1))
        return cell, states
