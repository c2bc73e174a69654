"""Operations that treat each channel of a sequence by itself."""

from typing import Any

from sayso_backend.engine.dtypes import DType
from sayso_backend.engine.kernels.cuda import nodes as cuda
from sayso_backend.engine.kernels.cuda.structures import ChannelsCall
from sayso_backend.engine.kernels.node import Node, Operands, has_kernels
from sayso_backend.engine.kernels.steps import Before, is_row
from sayso_backend.engine.kernels.structures import DepthwiseCall, MomentsCall
from sayso_backend.engine.tensor import Tensor

_MOMENT_ROWS = 512  # in one piece of work


def moments(x: Tensor) -> tuple[Tensor, Tensor] | None:
    """The mean and the variance of each channel of `[channels, length]`."""
    if not (has_kernels(x.graph) and x.shape[2:] == (1, 1)):
        return None
    node, parts = Node(x.graph), -(-x.length // _MOMENT_ROWS)
    call = MomentsCall(x=node.floats(x), width=x.width, length=x.length, parts=parts)
    rows = node.add("moments", call, x.width, 2 + 2 * parts)
    return rows.narrow(1, 0, 1), rows.narrow(1, 1, 1)


def depthwise(x: Tensor, taps: Tensor, then: Before, *, stride: int = 1, dilation: int = 1) -> Tensor | None:
    """As `Tensor.depthwise`, and `then` the given steps. An `x` of one channel feeds them all."""
    channels, across, down, batch = taps.shape
    fits = x.width in (1, channels) and batch == x.shape[3] == across % 2 == down % 2 == 1
    fits &= is_row(then.scale, channels) and is_row(then.shift, channels)
    on_cuda = cuda.has_depthwise(x, taps, then)
    if not ((on_cuda or has_kernels(x.graph)) and fits) or then.activation.is_gate or then.present:
        return None
    node, taps = (Operands if on_cuda else Node)(x.graph), taps.cast(DType.F32)
    kind: type[Any] = ChannelsCall if on_cuda else DepthwiseCall
    call = kind(x=node.floats(x), taps=node.view(taps), then=then.describe(node), channels=channels)
    call.channel_step = taps.handle.contents.nb[0] // DType.F32.nbytes([1])
    call.inputs, call.across, call.down = x.shape[:3]
    call.taps_across, call.taps_down, call.stride, call.dilation = across, down, stride, dilation
    shape = channels, *(-(-size // stride) for size in x.shape[1:3])
    if isinstance(node, Node):
        return node.add("depthwise", call, *shape)
    return node.custom("depthwise", call, DType.F32, *shape)
