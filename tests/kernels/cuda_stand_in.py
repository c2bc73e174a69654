"""numpy in place of the CUDA kernels, so that a machine with no GPU tests all that leads up to them."""

import ctypes
from types import SimpleNamespace

import numpy as np

from sayso_backend.engine.devices.binding import ggml
from sayso_backend.engine.dtypes import DType, dequantize
from sayso_backend.engine.kernels.cuda import structures
from sayso_backend.engine.kernels.steps import Activation
from tests.support.engines import PretendGpu


def array(view, dtype, *shape):
    """`shape` is in ggml's order."""
    strides = np.dtype(dtype).itemsize, *view.strides[: len(shape) - 1]
    address = ctypes.c_void_p.from_address(view.data).value
    described = {"shape": shape[::-1], "strides": strides[::-1], "typestr": np.dtype(dtype).str}
    return np.asarray(SimpleNamespace(__array_interface__=described | {"data": (address, False)}))


def floats(is_half):
    return np.float16 if is_half else np.float32


def sigmoid(x):
    return 0.5 + 0.5 * np.tanh(x / 2)


def activate(x, before):
    return {
        Activation.NONE: lambda: x,
        Activation.LEAKY_RELU: lambda: np.where(x > 0, x, x * before.slope),
        Activation.GELU: lambda: x * sigmoid(np.sqrt(8 / np.pi) * (x + 0.044715 * x**3)),
        Activation.SILU: lambda: x * sigmoid(x),
        Activation.GLU: lambda: np.hsplit(x, 2)[0] * sigmoid(np.hsplit(x, 2)[1]),
    }[before.activation]()


def steps(call):
    before, size = call.before, (call.width, call.length)
    is_gate = before.activation == Activation.GLU
    x = array(call.x, floats(call.x_is_half), call.width * (1 + is_gate), call.length).astype(np.float32)
    if before.epsilon:
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + before.epsilon)
    x = x * before.gain * (array(before.scale, np.float32, call.width) if before.scale.data else 1)
    x += array(before.shift, np.float32, call.width) if before.shift.data else 0
    x = activate(x, before)
    x = x * call.gain * (array(before.present, np.float32, 1, call.length) if before.present.data else 1)
    x = sum((array(each, np.float32, *size) for each in call.residuals if each.data), x)
    array(call.y, floats(call.y_is_half), *size)[:] = x


def widen(call):
    dtype = DType.Q8_0 if call.is_q8 else DType.BF16
    stored = array(call.x, np.uint8, dtype.nbytes([call.count]))
    array(call.y, np.float16, call.count)[:] = dequantize(stored[None], dtype, call.count)[0]


def multiply(call):
    x = array(call.x, np.float16, call.inputs * call.length).reshape(-1, call.inputs)
    matrix = array(call.matrix, np.float16, call.inputs * call.outputs).reshape(-1, call.inputs)
    y = array(call.y, floats(call.y_is_half), call.outputs, call.length)
    y[:] = x.astype(np.float32) @ matrix.T.astype(np.float32)


def visible(call):
    lists = array(call.y, np.int32, 1 + call.length, call.queries)
    for listed, row in zip(lists, array(call.mask, np.float16, call.length, call.queries), strict=True):
        keys = np.flatnonzero(row > -np.inf)
        listed[: 1 + len(keys)] = len(keys), *keys


def attention(call, seen=None):
    x = array(call.x, floats(not call.mask.data), call.width, call.queries, call.heads, call.batch)
    length = call.length if seen is None else seen.max() + 1
    keys, values = (
        array(each, np.float16, call.width, length, call.key_heads, call.batch)
        for each in (call.keys, call.values)
    )
    y = array(
        call.y, x.dtype if seen is None else np.float16, call.width, call.heads, call.queries, call.batch
    )
    for query in range(call.queries) if call.mask.data else [slice(None)]:
        rows, bias = slice(None), 0
        if call.mask.data:
            listed = array(call.visible, np.int32, 1 + call.length, call.queries)[query]
            rows = listed[1 : 1 + listed[0]]
            bias = array(call.mask, np.float16, call.length, call.queries)[query, rows]
            query, rows = slice(query, query + 1), rows if seen is None else seen[rows]
        k, v = (
            each[:, :, rows].astype(np.float32).repeat(call.heads // call.key_heads, 1)
            for each in (keys, values)
        )
        scores = x[:, :, query].astype(np.float32) @ k.mT * call.scale + bias
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        y[:, query] = (weights @ v / weights.sum(-1, keepdims=True)).swapaxes(1, 2)


def relative_attention(call):
    plain = call.attention
    width, length, heads, batch = plain.width, plain.length, plain.heads, plain.batch
    x, keys, values = (
        array(each, np.float16, width, length, heads, batch).astype(np.float32)
        for each in (plain.x, plain.keys, plain.values)
    )
    offsets = array(call.offsets, np.float16, width, 2 * length, heads).astype(np.float32)
    u, v = (array(each, np.float32, width, heads)[:, None] for each in (call.key_bias, call.offset_bias))
    query, key = np.indices((length, length))
    scores = (x + u) @ keys.mT + ((x + v) @ offsets.mT)[..., query, length - 1 - query + key]
    present = array(call.present, np.float32, 1, length, batch).reshape(batch, 1, 1, length)
    scores = np.where(present, scores * plain.scale, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    mixed = weights @ values / weights.sum(-1, keepdims=True)
    array(call.y, np.float16, width, heads, length, batch)[:] = mixed.swapaxes(1, 2)


def depthwise(call):
    channels, then, apart = call.channels, call.then, call.dilation
    x = array(call.x, np.float32, call.inputs, call.across, call.down)
    x = np.pad(x, ((call.taps_down // 2 * apart,) * 2, (call.taps_across // 2 * apart,) * 2, (0, 0)))
    reach = (channels - 1) * call.channel_step + 1
    taps = array(call.taps, np.float32, reach, call.taps_across, call.taps_down)[..., :: call.channel_step]
    y = sum(
        x[j * apart :, i * apart :][: call.down : call.stride, : call.across : call.stride] * taps[j, i]
        for j, i in np.ndindex(call.taps_down, call.taps_across)
    )
    y = y * (array(then.scale, np.float32, channels) if then.scale.data else 1)
    y += array(then.shift, np.float32, channels) if then.shift.data else 0
    array(call.y, np.float32, *y.shape[::-1])[:] = activate(y, then)


def block(call):
    heard = call.attention
    tokens, head, heads, key_heads = heard.queries, heard.width, heard.heads, heard.key_heads

    def vector(view, width):
        return array(view, np.float32, width) if view.data else 1

    def normalize(x, weight):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + call.epsilon) * vector(weight, x.shape[-1])

    def project(x, matrix, outputs):
        stored = array(matrix, np.uint8, DType.Q8_0.nbytes(x.shape[1:]), outputs)
        return x @ dequantize(stored, DType.Q8_0, x.shape[1]).T

    def rotated(x, norm):
        x = normalize(x, norm) if norm.data else x
        angles = array(call.positions, np.int32, tokens)[:, None, None] * call.base ** -(
            np.arange(0, head, 2) / head
        )
        first, second = (
            (np.s_[..., ::2], np.s_[..., 1::2])
            if call.adjacent
            else (np.s_[..., : head // 2], np.s_[..., head // 2 :])
        )
        turned = (x[first] + 1j * x[second]) * np.exp(1j * angles)
        x[first], x[second] = turned.real, turned.imag
        return x

    x, rows = array(call.x, np.float32, call.width, tokens), array(call.rows, np.int32, tokens)
    normed = normalize(x, call.attention_norm)
    queries, keys, values = (
        project(normed, matrix, count * head).reshape(tokens, count, head)
        for matrix, count in ((call.query, heads), (call.key, key_heads), (call.value, key_heads))
    )
    array(heard.x, np.float32, head, tokens, heads)[:] = rotated(queries, call.query_norm).swapaxes(0, 1)
    for cache, new in ((heard.keys, rotated(keys, call.key_norm)), (heard.values, values)):
        array(cache, np.float16, head, rows.max() + 1, key_heads)[:, rows] = new.swapaxes(0, 1)
    attention(heard, array(call.seen, np.int32, heard.length) if call.seen.data else np.arange(heard.length))
    mixed = array(heard.y, np.float16, head, heads, tokens).reshape(tokens, -1).astype(np.float32)
    x = x + project(mixed, call.output, call.width) * vector(call.attention_scale, call.width) * call.gain
    normed = normalize(x, call.feed_forward_norm)
    gates = project(normed, call.gate, call.inner)
    branch = project(gates * sigmoid(gates) * project(normed, call.up, call.inner), call.down, call.width)
    array(call.y, np.float32, call.width, tokens)[:] = (
        x + branch * vector(call.feed_forward_scale, call.width) * call.gain
    )


def bilstm(call):
    width, length = call.width, call.length
    x = array(call.x, np.float32, 8 * width, length).reshape(length, 2, 4, width)
    matrices = array(call.matrices, np.float16, 8 * width * width).reshape(2, 4, width, width)
    y = array(call.y, np.float32, 2 * width, length)
    y[:] = 0
    for (shares,) in array(call.shares, np.float32, length, 1, call.sequences):
        for backward, matrix in enumerate(matrices.astype(np.float32)):
            hidden = cell = np.zeros(width, np.float32)
            for position in np.flatnonzero(shares)[:: -1 if backward else 1]:
                admit, show, keep, news = x[position, backward] + matrix @ hidden
                cell = cell * sigmoid(keep) + np.tanh(news) * sigmoid(admit)
                y[position].reshape(2, width)[backward] = hidden = np.tanh(cell) * sigmoid(show)


class Library:
    def __init__(self):
        self._kernels = {}
        for name, kernel, kind in (
            ("steps", steps, structures.StepsCall),
            ("widen", widen, structures.WidenCall),
            ("multiply", multiply, structures.MultiplyCall),
            ("block", block, structures.BlockCall),
            ("bilstm", bilstm, structures.BiLstmCall),
            ("relative_attention", relative_attention, structures.RelativeCall),
            ("depthwise", depthwise, structures.ChannelsCall),
            ("visible", visible, structures.VisibleCall),
            ("attention", attention, structures.AttendCall),
            ("pooled_attention", attention, structures.AttendCall),
        ):
            self._kernels[token := len(self._kernels) + 1] = kernel, kind
            setattr(self, f"sayso_{name}", token)

    def sayso_run(self, address, backend):
        program = structures.Program.from_address(address)
        for part in program.parts[: program.count]:
            if part.launch:
                kernel, kind = self._kernels[part.launch]
                kernel(kind.from_address(part.operand))
            else:
                ggml.ggml_backend_graph_compute(backend, ggml.ggml_cgraph.from_address(part.operand))


class PretendCuda(PretendGpu):
    has_cuda_kernels = True

    def __init__(self):
        super().__init__(limits=())
