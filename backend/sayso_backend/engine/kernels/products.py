"""Linear maps and convolutions, with the steps before and after them."""

from __future__ import annotations

import ctypes
import math
from dataclasses import dataclass

from sayso_backend.engine.devices.binding import ggml
from sayso_backend.engine.dtypes import DType, Floats
from sayso_backend.engine.kernels import structures
from sayso_backend.engine.kernels.node import Node, has_kernels
from sayso_backend.engine.kernels.packing import is_mapped, packed_address
from sayso_backend.engine.kernels.steps import After, Before
from sayso_backend.engine.memory import Stored
from sayso_backend.engine.tensor import Operand, Tensor


@dataclass(frozen=True, eq=False)
class Points:
    """Winograd's method for one length of filter, as dense matrices."""

    of_inputs: Floats  # (points, points)
    to_outputs: Floats  # (tile, points)
    of_taps: Floats  # (points, parts, taps)


@dataclass(frozen=True)
class Filter:
    """How a convolution reads its weights, which are `[inputs, taps, outputs]`. By default, a linear map."""

    taps: int = 1
    padding: tuple[int, int] = (0, 0)
    stride: int = 1
    dilation: int = 1
    taps_first: bool = False  # they are `[taps, inputs, outputs]`, as in PyTorch
    tolerant: bool = False  # a linear map's results are as good with 8-bit operands
    points: Points | None = None
    at_points: bool = False  # they are `[parts * inputs, outputs, points]`

    def steps(self, length: int) -> int:
        return (length + sum(self.padding) - self.dilation * (self.taps - 1) - 1) // self.stride + 1


def product(
    x: Tensor, weight: Operand, how: Filter, before: Before, bias: Operand | None, after: After
) -> Tensor | None:
    """`[inputs, length]` to `[outputs, steps]`."""
    if not (has_kernels(x.graph) and isinstance(weight, Stored) and x.shape[2:] == (1, 1) and before.fits(x)):
        return None
    # Packed weights take no more memory than stored ones, and are coarser only where that is allowed.
    if weight.dtype not in (DType.F16, DType.BF16) and not (how.tolerant and weight.dtype is DType.Q8_0):
        return None
    points, taps = how.points.of_taps.shape[:2] if how.points else (1, how.taps)
    inputs, stored_taps = before.width_after(x), taps if how.at_points else how.taps
    outer = 2 if how.at_points else 1
    outputs, steps = weight.shape[-outer], how.steps(x.length)
    if math.prod(weight.shape[:-outer]) != inputs * stored_taps or steps < 1:
        return None
    if not after.fits(bias, outputs, steps):
        return None

    node = Node(x.graph)
    matrix = structures.Matrix(
        stored=node.view(x.graph.read(weight)),
        to_float=ctypes.cast(ggml.ggml_get_type_traits(weight.dtype).contents.to_float, ctypes.c_void_p),
        mapped_bytes=weight.dtype.nbytes(weight.shape) if is_mapped(weight) else 0,
        inputs=inputs,
        outputs=outputs,
        taps=taps,
        points=points,
        stored_taps=stored_taps,
        tap_step=1 if how.taps_first else inputs,
        input_step=stored_taps if how.taps_first else 1,
        coarse=how.tolerant and how.taps == 1,
    )
    matrix.stored.strides[0] = weight.dtype.nbytes([inputs * stored_taps])
    if how.points and not how.at_points:
        matrix.tap_mix = how.points.of_taps.ctypes.data
    form, size = (node.route, points, matrix.coarse), node.library.sayso_packed_bytes(ctypes.byref(matrix))
    matrix.packed = packed_address(x.graph, weight, form, size)
    call = structures.ProductCall(
        x=node.floats(x),
        matrix=matrix,
        before=before.describe(node),
        after=after.describe(node, bias),
        length=x.length,
        steps=steps,
        stride=how.stride,
        dilation=how.dilation,
        padding=how.padding[0],
    )
    if how.points:
        x.graph.kept[how.points] = None
        call.to_points, call.from_points = how.points.of_inputs.ctypes.data, how.points.to_outputs.ctypes.data
    return node.add("winograd" if how.points else "product", call, outputs, steps)
