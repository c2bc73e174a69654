"""The CUDA kernels as nodes of a graph. Each function gives None where ggml's operations are to do the work.

ggml replays a whole graph with one launch, and a kernel of ours cuts it in two. So they are used only where
the work is large.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from sayso_backend.engine.dtypes import DType
from sayso_backend.engine.kernels.cuda import structures
from sayso_backend.engine.kernels.node import Operands
from sayso_backend.engine.kernels.steps import AS_IT_IS, Activation, After, Before
from sayso_backend.engine.kernels.structures import Prologue
from sayso_backend.engine.memory import Stored
from sayso_backend.engine.tensor import Operand, Tensor

FEWEST_ROWS = 128
FEWEST_POOL_ROWS, _MOST_POOL_QUERIES = 4096, 64
_MOST_TAPS = 64
_ALIGNMENT = 16  # bytes, which a thread loads at once
_MATRIX_TYPES = DType.F16, DType.BF16, DType.Q8_0
_ACTIVATIONS = Activation.NONE, Activation.LEAKY_RELU, Activation.GELU, Activation.SILU, Activation.GLU


def steps(x: Tensor, before: Before, *, half: bool = False) -> Tensor | None:
    if not (_takes(x, before) and (before.epsilon or before.activation.is_gate)):
        return None
    if x.shape[2:] == (1, 1):
        return _steps(x, before, half=half)
    return _steps(x.reshape(x.width, -1), before, half=half).reshape(-1, *x.shape[1:])


def product(x: Tensor, weight: Operand, before: Before, bias: Operand | None, after: After) -> Tensor | None:
    """`[inputs, length]` to `[outputs, length]`."""
    inputs, outputs = before.width_after(x), weight.shape[-1]
    if not (isinstance(weight, Stored) and weight.dtype in _MATRIX_TYPES):
        return None
    fits = math.prod(weight.shape[:-1]) == inputs and outputs % 8 == 0 and x.shape[2:] == (1, 1)
    fits &= after.fits(bias, outputs, x.length) and after.activation in _ACTIVATIONS
    if not (fits and _takes(x, before) and all(map(_is_aligned, _tensors(bias, *after.residuals)))):
        return None

    if not (before == AS_IT_IS and x.dtype is DType.F16 and x.is_contiguous):
        x = _steps(x, before, half=True)
    node = Operands(x.graph)
    call = structures.MultiplyCall(x=node.view(x), matrix=node.view(_widened(x.graph.read(weight))))
    call.inputs, call.outputs, call.length, call.y_is_half = inputs, outputs, x.length, after.half
    y = node.custom("multiply", call, DType.F16 if after.half else DType.F32, outputs, x.length)
    if not (bias or after.activation or after.gain != 1 or any(after.residuals)):
        return y

    node = Operands(x.graph)
    first = Prologue(shift=node.floats(bias), gain=1, slope=after.slope, activation=after.activation)
    residuals = tuple(map(node.floats, filter(None, after.residuals)))
    call_after = structures.StepsCall(before=first, residuals=residuals, gain=after.gain)
    return _add_steps(node, call_after, y, outputs, half=after.half)


def attend(queries: Tensor, keys: Tensor, values: Tensor, scale: float, mask: Tensor | None) -> Tensor | None:
    """For `Tensor.attend`, which has checked the operands. The result has the type of the queries."""
    operands = queries, keys, values
    if not (keys.dtype is values.dtype is DType.F16 and all(map(_is_aligned, operands)) and scale > 0):
        return None
    node, (width, length, heads, batch) = Operands(queries.graph), queries.shape
    call = structures.AttendCall(width=width, queries=length, heads=heads, batch=batch)
    call.x, call.keys, call.values = map(node.view, operands)
    call.length, call.key_heads, call.scale = *keys.shape[1:3], scale
    if queries.dtype is DType.F16:
        is_plain = mask is None and width == 64 and keys.shape[2] == heads
        return node.custom("attention", call, DType.F16, width, heads, length, batch) if is_plain else None
    if not (mask and batch == 1 and reads_visible_rows(width, keys.length, length)):
        return None
    call.mask, call.visible = node.view(mask), node.view(visible_keys(mask))
    return node.custom("pooled_attention", call, DType.F32, width, heads, length)


def has_relative_attention(x: Tensor, head_width: int) -> bool:
    return x.graph.cuda_kernels and head_width in (64, 128) and x.length >= FEWEST_ROWS


def attend_by_offset(
    queries: Tensor, keys: Tensor, values: Tensor, offsets: Tensor, biases: Sequence[Operand], present: Tensor
) -> Tensor:
    """As the CPU's, but for a batch, and in F16 apart from the biases and `present`."""
    node, (width, length, heads, batch) = Operands(queries.graph), queries.shape
    plain = structures.AttendCall(width=width, length=length, heads=heads, batch=batch, scale=width**-0.5)
    plain.x, plain.keys, plain.values = map(node.view, (queries, keys, values))
    call = structures.RelativeCall(attention=plain, offsets=node.view(offsets), present=node.floats(present))
    call.key_bias, call.offset_bias = map(node.floats, biases)
    return node.custom("relative_attention", call, DType.F16, width, heads, length, batch)


def has_depthwise(x: Tensor, taps: Tensor, then: Before) -> bool:
    if not x.graph.cuda_kernels:
        return False
    fits = taps.width % 4 == 0 and math.prod(taps.shape[1:]) <= _MOST_TAPS
    fits &= then.activation in _ACTIVATIONS and then.gain == 1 and not then.epsilon
    return fits and math.prod(x.shape[1:]) >= FEWEST_ROWS and (x.width == 1 or _is_aligned(x))


def reads_visible_rows(head_width: int, keys: int, queries: int) -> bool:
    """Whether masked attention of this size skips the rows that a query does not see."""
    return head_width in (64, 128) and keys >= FEWEST_POOL_ROWS and queries <= _MOST_POOL_QUERIES


def has_bilstm(recurrent: Stored) -> bool:
    return recurrent.dtype in _MATRIX_TYPES and recurrent.shape[0] in range(64, 513, 64)


def bilstm(gates: Tensor, recurrent: Stored, shares: Tensor) -> Tensor:
    """Both directions' `[8 * width, positions]` to their outputs, for the sequences of a `Ragged`."""
    node, width = Operands(gates.graph), recurrent.shape[0]
    call = structures.BiLstmCall(x=node.floats(gates), shares=node.floats(shares))
    call.matrices = node.view(_widened(gates.graph.read(recurrent)))
    call.width, call.length, call.sequences = width, gates.length, shares.shape[2]
    return node.custom("bilstm", call, DType.F32, 2 * width, gates.length)


def _takes(x: Tensor, before: Before) -> bool:
    fits = before.fits(x) and before.width_after(x) % 8 == 0 and before.activation in _ACTIVATIONS
    fits &= x.dtype in (DType.F32, DType.F16) and math.prod(x.shape[1:]) >= FEWEST_ROWS
    return fits and all(map(_is_aligned, _tensors(x, before.scale, before.shift)))


def _tensors(*operands: Operand | None) -> list[Tensor]:
    """Those that may be views."""
    return [each for each in operands if isinstance(each, Tensor)]


def _is_aligned(x: Tensor) -> bool:
    described = x.handle.contents
    offsets = described.view_offs, *described.nb[1:]
    return x.has_dense_rows and not any(each % _ALIGNMENT for each in offsets)


def _steps(x: Tensor, before: Before, *, half: bool) -> Tensor:
    call = structures.StepsCall(before=before.describe(node := Operands(x.graph)), gain=1)
    return _add_steps(node, call, x, before.width_after(x), half=half)


def _add_steps(node: Operands, call: structures.StepsCall, x: Tensor, width: int, *, half: bool) -> Tensor:
    call.x, call.width, call.length = node.view(x), width, x.length
    call.x_is_half, call.y_is_half = x.dtype is DType.F16, half
    return node.custom("steps", call, DType.F16 if half else DType.F32, width, x.length)


def _widened(matrix: Tensor) -> Tensor:
    if matrix.dtype is DType.F16:
        return matrix
    node, count = Operands(matrix.graph), math.prod(matrix.shape)
    call = structures.WidenCall(x=node.view(matrix), count=count, is_q8=matrix.dtype is DType.Q8_0)
    return node.custom("widen", call, DType.F16, count)


def visible_keys(mask: Tensor) -> Tensor:
    """Listed once, for all the layers that have this mask."""
    node, kept = Operands(mask.graph), mask.graph.kept
    if mask not in kept:
        call = structures.VisibleCall(mask=node.view(mask), length=mask.width, queries=mask.length)
        kept[mask] = node.custom("visible", call, DType.I32, 1 + mask.width, mask.length)
    listed: Tensor = kept[mask]
    return listed
