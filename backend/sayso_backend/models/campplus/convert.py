"""From 3D-Speaker's checkpoint, or from its export to ONNX.

An export loses most names, and has folded some batch norms into the convolutions before them. Both
files have their layers in the order in which they run, so both are read in that order.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sayso_backend.convert.onnx_graph import OnnxGraph, has_module
from sayso_backend.convert.torch_archive import read_state_dict
from sayso_backend.engine.dtypes import Array, DType
from sayso_backend.engine.writer import Precision, Writer
from sayso_backend.layers.conv import taps_major
from sayso_backend.models.campplus import BLOCKS, FAMILY, FIRST_TAPS, STRIDES

_EPSILON = 1e-5


@dataclass(frozen=True)
class _Layer:
    """A convolution, or a batch norm as a scale and a shift."""

    weight: Array
    bias: Array
    may_fold: bool = False  # a batch norm that reads the convolution before it


def recognises(source: Path) -> bool:
    return source.suffix == ".pt" or has_module(source, "xvector")


def convert(source: Path, target: Path, precision: Precision) -> None:
    layers = deque(_from_checkpoint(source) if source.suffix == ".pt" else _from_onnx(source))
    writer = Writer(target, FAMILY.architecture)
    # Its matrices are narrow, and 8 bits would gain nothing.
    dtype = precision.compute_bound if precision.compute_bound.block == 1 else DType.F16

    def take(rank: int, *, normed: bool = False) -> _Layer:
        layer = layers.popleft()
        if layer.weight.ndim != rank:
            raise ValueError(f"a layer of CAM++ has shape {layer.weight.shape}")
        if normed and layers and layers[0].may_fold:
            norm = layers.popleft()
            return _Layer((layer.weight.T * norm.weight).T, layer.bias * norm.weight + norm.bias)
        return layer

    def add(name: str, weight: Array, bias: Array, dtype: DType = dtype) -> None:
        writer.add(f"{name}.weight", weight, dtype if weight.ndim > 1 else DType.F32)
        writer.add(f"{name}.bias", bias)

    def copy(name: str, rank: int, *, normed: bool = False) -> None:
        layer = take(rank, normed=normed)
        weight = layer.weight
        if rank == 4:  # (outputs, inputs, frequency, time), to taps along frequency over rows of all times
            weight = weight.transpose(0, 2, 3, 1).reshape(len(weight), weight.shape[2], -1)
        elif rank == 3:
            weight = weight[..., 0] if weight.shape[2] == 1 else taps_major(weight)
        add(name, weight, layer.bias)

    first = take(4, normed=True)
    taps = first.weight.transpose(0, 1, 3, 2).reshape(-1, 9)
    add("front.first", np.pad(taps, ((0, 0), (0, FIRST_TAPS - 9))), first.bias, DType.F32)
    for index, stride in enumerate(STRIDES):
        for name in ("first", "second", "shortcut")[: 2 + (stride > 1)]:
            copy(f"front.blocks.{index}.{name}", 4, normed=True)
    copy("front.last", 4, normed=True)
    entry = take(3, normed=True)  # its inputs are channels by bands, and ours bands by channels
    by_band = entry.weight.reshape(len(entry.weight), len(taps), -1, entry.weight.shape[2]).transpose(
        0, 3, 2, 1
    )
    add("entry", by_band.reshape(*by_band.shape[:2], -1), entry.bias)
    for index, (count, _) in enumerate(BLOCKS):
        for layer in range(count):
            copy(f"blocks.{index}.layers.{layer}.norm", 1)
            for name in ("narrow", "local", "squeeze", "excite"):
                copy(f"blocks.{index}.layers.{layer}.{name}", 3, normed=name == "narrow")
        copy(f"blocks.{index}.norm", 1)
        copy(f"blocks.{index}.transit", 3, normed=index == len(BLOCKS) - 1)
    copy("out", 3, normed=True)
    if layers:
        raise ValueError("it has more layers than CAM++")
    writer.close()


def _convolution(weight: Array, bias: Array | None = None) -> _Layer:
    return _Layer(weight, np.zeros(len(weight)) if bias is None else bias)


def _norm(scale: Array, shift: Array, mean: Array, variance: Array, may_fold: bool = True) -> _Layer:
    scale = scale / np.sqrt(variance.astype(np.float64) + _EPSILON)
    return _Layer(scale, shift - mean * scale, may_fold)


def _from_checkpoint(path: Path) -> Iterator[_Layer]:
    tensors = read_state_dict(path)
    modules = dict.fromkeys(name.rpartition(".")[0] for name in tensors)
    for module in sorted(
        modules, key=lambda name: name.startswith("xvector.dense.")
    ):  # stored early, run last
        weight, bias = tensors.get(f"{module}.weight"), tensors.get(f"{module}.bias")
        if (mean := tensors.get(f"{module}.running_mean")) is None:
            yield _convolution(tensors[f"{module}.weight"], bias)
        else:
            scale, shift = (np.ones(1), np.zeros(1)) if weight is None or bias is None else (weight, bias)
            yield _norm(scale, shift, mean, tensors[f"{module}.running_var"])


def _from_onnx(path: Path) -> Iterator[_Layer]:
    graph, is_rectified = OnnxGraph(path), False
    for node in graph.nodes("Conv", "BatchNormalization", "Relu"):
        weights = [graph.weight(name) for name in node.inputs[1:]]
        if node.operation == "Conv":
            yield _convolution(*weights)
        elif node.operation == "BatchNormalization":
            scale, shift, mean, variance = weights
            yield _norm(scale, shift, mean, variance, may_fold=not is_rectified)
        is_rectified = node.operation == "Relu"
