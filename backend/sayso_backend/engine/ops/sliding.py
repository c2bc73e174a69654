"""A matrix product over overlapping rows: convolution on a CPU with no unfolded copy."""

import numpy as np

from sayso_backend.engine.devices.binding import ggml
from sayso_backend.engine.dtypes import Array, DType
from sayso_backend.engine.tensor import Tensor, require


def can_slide(x: Tensor, matrix: Tensor) -> bool:
    return x.graph.on_cpu and matrix.dtype.block == 1


def rearranged(x: Tensor, steps: Array, dtype: DType) -> Tensor:
    """The given steps of a sequence, converted to `dtype` in the same pass. Those outside it are zeros.

    No step may be named twice.
    """
    graph = x.graph
    inside = (steps >= 0) & (steps < x.length)
    targets = np.full(x.length, len(steps), np.int32)  # a spare row takes the steps that are not wanted
    targets[steps[inside]] = np.flatnonzero(inside)
    rows = graph.scratch(dtype, x.width, len(steps) + 1).put(graph.constant(targets), x)
    if len(outside := np.flatnonzero(~inside).astype(np.int32)):
        rows = rows.put(
            graph.constant(outside), graph.constant(np.zeros((len(outside), x.width), np.float32))
        )
    return rows.narrow(1, 0, len(steps))


def slide(x: Tensor, matrix: Tensor, stride: int) -> Tensor:
    """`[n, length]` through `[n * taps, m]`, each output from `taps` adjacent steps, `stride` apart.

    A batch of matrices shares the outputs out in equal runs, giving `[m, outputs, batch]`.

    ggml's CPU code takes the length of its dot products from the matrix and the distance between
    rows from `x`, and never compares them. So `x` claims the matrix's width while the node is made,
    and the stride's afterwards, which also keeps it contiguous, as the fast kernels demand.
    """
    require(can_slide(x, matrix) and x.dtype is matrix.dtype and matrix.is_contiguous, "slide", matrix, x)
    taps = matrix.width // x.width
    batches, step = matrix.shape[2], x.width * stride
    count = ((x.length - taps) // stride + 1) // batches
    rows = x.strided((matrix.width, count, batches), (step, step * count))
    product = matrix.apply(ggml.ggml_mul_mat, rows.handle)
    rows.handle.contents.ne[0] = step
    return product
