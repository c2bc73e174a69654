"""A long convolution on a GPU, with no unfolded copy of its input.

With channels first, the inputs of one output step are adjacent, and those of every `taps`-th step lie end to
end. So each of the `taps` phases is an ordinary matrix, and one batched product takes them all. Dilation d is
d interleaved sequences, which are first laid end to end, as are the streams of a batch.
"""

from sayso_backend.engine.devices.binding import ggml
from sayso_backend.engine.dtypes import DType
from sayso_backend.engine.tensor import Tensor


def convolve_by_phase(x: Tensor, matrix: Tensor, dilation: int) -> Tensor:
    """`[inputs, length, batch]` through `[inputs * taps, outputs]`, to a view `[outputs, steps, batch]`."""
    graph, (inputs, length, batch, _) = x.graph, x.shape
    taps, each = matrix.width // inputs, -(-length // dilation)
    span = each * dilation  # of one stream
    count = -(-span * batch // taps)  # steps of a phase
    numbers = graph.node(ggml.ggml_arange, 0.0, float(span * (batch + 1)), 1.0)

    # Rows that are left unwritten reach only outputs that are left unread.
    places = (
        numbers.strided((1, dilation, each, batch), (each, 1, span)).reshape(span, batch).narrow(0, 0, length)
    )
    rows = graph.scratch(matrix.dtype, inputs, (count + 1) * taps)
    rows = rows.put(places.reshape(-1).cast(DType.I32), x.reshape(inputs, -1))
    y = rows.strided((matrix.width, count, taps), (matrix.width, inputs)).project(matrix)

    steps = numbers.strided((1, each, dilation, batch + 1), (dilation, 1, span)).reshape(-1)
    by_phase = steps.narrow(0, 0, count * taps).reshape(taps, count).permute(1, 0).reshape(-1)
    ordered = graph.scratch(DType.F32, y.width, span * (batch + 1))
    ordered = ordered.put(by_phase.cast(DType.I32), y.reshape(y.width, -1))
    return ordered.strided((y.width, length - dilation * (taps - 1), batch), (y.width, y.width * span))
